"""`call_out`: a call to Python that compiled code makes each time it runs."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .._core import Array, Primitive, Spec, observing, state
from .._numpy_api.arguments import shape_of
from .._numpy_api.tensor import Tensor, as_tensor
from .example_scope import ExampleScope

# With an outside tensor among the inputs, `jit` never treats the result as a constant.
with observing(None):  # this module loads on first use, which may be during a trace
    _ANCHOR = Tensor(0)
# In jit's checking mode: the inputs and result of each eager call, and the inputs to compare.
_checking: ContextVar[tuple[list[Any], list[Any]] | None] = ContextVar("checking", default=None)


def call_out(
    function: Callable[..., Any],
    *inputs: Array,
    shape: int | tuple[int, ...] = (),
    dtype: DTypeLike = np.float64,
) -> Tensor:
    """Call `function(*arrays, out=result)` for its effect, also from inside `ag.jit`.

    The function gets the inputs as read-only arrays, which it must not keep, and fills in all of
    `out`. No gradient flows through it. Compiled code calls it once in each run, in program order
    and before any outside tensor is written. Tracing does not call it, and goes on with zeros.

    >>> import autograd_core as ag
    >>> def report(x, out):
    ...     out[...] = x.max()
    ...     print("the largest is", out)
    >>> doubled = ag.jit(lambda x: 2 * call_out(report, x), backend="numpy")
    >>> float(doubled(np.array([1.0, 3.0])))
    the largest is 3.0
    6.0
    """
    if ExampleScope in map(type, state.transforms):
        raise TypeError("ag.call_out cannot run inside ag.vmap. Call it on the whole batch.")
    op = CallOut(function, shape, dtype)
    op.is_traced = any(scope.name == "jit" for scope in state.transforms)
    result = op(_ANCHOR, *map(as_tensor, inputs))
    op.is_traced = False
    return result


class CallOut(Primitive):
    """Its `value` takes `out=`, so that compiled code can have the result written in place."""

    def __init__(self, function: Callable[..., Any], shape: Any, dtype: DTypeLike) -> None:
        self.function, self.shape, self.dtype = function, shape_of(shape), np.dtype(dtype)
        spec = Spec(self.shape, self.dtype)
        super().__init__("call_out", self._value, lambda *_: spec, checks=True, builtin=False)
        self.is_traced = False

    def _value(self, anchor: Array, *inputs: Array, out: Array = None) -> Array:
        checking = _checking.get()
        if self.is_traced and checking is None:
            return np.zeros(self.shape, self.dtype)
        out = np.empty(self.shape, self.dtype) if out is None else out
        if checking is not None and not self.is_traced and checking[0]:
            eager_inputs, out[...] = checking[0].pop(0)
            checking[1].extend(zip(map(np.array, inputs), eager_inputs, strict=True))
            return out
        arrays = [np.asarray(x).view() for x in inputs]
        for array in arrays:
            array.flags.writeable = False
        self.function(*arrays, out=out)
        if checking is not None and self.is_traced:
            checking[0].append((list(map(np.array, inputs)), out))
        return out


@contextmanager
def calling_once() -> Iterator[list[tuple[Array, Array]]]:
    """A trace in this block makes its calls, and the compiled run after it reuses their results.

    Gives the pairs of compiled and eager inputs.
    """
    pairs: list[tuple[Array, Array]] = []
    token = _checking.set(([], pairs))
    try:
        yield pairs
    finally:
        _checking.reset(token)
