"""Converts NumPy's flexible arguments into the plain ones that primitives take."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from .._core import NUMBERS, Array, is_complex, is_differentiable, read, state, tracing_only
from .._ops.complex_parts import from_parts
from .._ops.indexing import in_range
from .tensor import Tensor, as_tensor, refuse_traced


def axes_of(axis: Any, ndim: int) -> tuple[int, ...]:
    """An `axis` argument (None, an int or several) as a sorted tuple of non-negative ints."""
    if axis is None:
        return tuple(range(ndim))
    if type(axis) is int and -ndim <= axis < ndim:
        return (axis % ndim,)
    return tuple(sorted(normalize_axis_tuple(axis, ndim)))


def shape_of(shape: Any) -> tuple[int, ...]:
    """A `shape` argument (an int or several) as a tuple of ints."""
    if isinstance(shape, tuple | list) or np.ndim(shape):
        return tuple(map(operator.index, shape))
    return (operator.index(shape),)


def concrete(x: Any, purpose: str) -> Array:
    """The values of `x`, for a use that has no derivative but decides a shape.

    This raises under `jit` and `vmap`, which need fixed shapes. The error names `purpose`.
    """
    if not isinstance(x, Tensor):
        return x
    node = read(x)
    refuse_traced(node, f"{purpose} gives a shape that depends on the data. That")
    return node.value


def is_traced(x: Any) -> bool:
    """Whether `jit` or `vmap` is tracing `x`, so that it has no one value for Python to read."""
    return isinstance(x, Tensor) and bool(tracing_only(read(x).scopes))


def require(condition: Array, message: str) -> None:
    """Raise a ValueError unless `condition` holds everywhere. Unlike `if`, this can be traced."""
    if is_traced(condition):
        in_range(condition.astype(np.int8), low=1, high=2, message=message)
    elif not np.all(concrete(condition, "a check")):
        raise ValueError(message)


def refuse_complex(*values: Any, what: str = "numbers", call: str = "") -> None:
    """Raise if one of these tensors, arrays or numbers is complex.

    The error says `what` they are, and names `call` or else the NumPy function that is running.
    """
    for x in values:
        if type(x) is complex or is_complex(getattr(x, "dtype", None)):
            raise TypeError(
                f"{call or f'np.{state.call.label}'} takes real {what}, not complex ones. Give it "
                "z.real, z.imag or abs(z)."
            )


def on_each_part(function: Callable[[Array], Array], x: Array) -> Array:
    """Apply a function of real values to `x`, or to its real and imaginary parts in turn."""
    return from_parts(function(x.real), function(x.imag)) if is_complex(x.dtype) else function(x)


def on_arrays(function: Callable[..., Any], unwrap: Callable[[Tensor], Any]) -> Callable[..., Any]:
    """A rule that calls NumPy's own `function`, with `unwrap(t)` in place of each tensor `t`."""

    def plain(x: Any) -> Any:
        return unwrap(x) if isinstance(x, Tensor) else x

    return lambda *args, **options: function(
        *map(plain, args), **{name: plain(x) for name, x in options.items()}
    )


def on_metadata(function: Callable[..., Any]) -> Callable[..., Any]:
    """The rule for a function that reads shapes, types and layouts, but no values."""

    def example(x: Tensor) -> Any:
        if x._is_weak:
            return 0j if is_complex(x.dtype) else 0.0
        return x._node.value

    return on_arrays(function, example)


def floating(x: Any) -> Array:
    """`x` as a tensor; integers and booleans become float64."""
    x = as_tensor(x)
    return x if is_differentiable(x.dtype) else x.astype(np.float64)


def broadcasts_to(shape: tuple[int, ...], target: tuple[int, ...]) -> bool:
    pairs = zip(shape[::-1], target[::-1], strict=False)
    return len(shape) <= len(target) and all(n in (1, m) for n, m in pairs)


def operand(x: Any) -> Array:
    """`x` as a tensor, unless it is a Python number, which must stay weakly typed."""
    return x if type(x) in NUMBERS else as_tensor(x)


def index_array(entry: Any) -> Array:
    """An array that is used as an index, as a tensor of integers or booleans."""
    if not isinstance(entry, str | bytes):
        index = as_tensor(entry)
        if index.dtype.kind in "iub":
            return index
        if index.size == 0 and isinstance(entry, list | tuple | range):
            return index.astype(np.intp)
    advice = "Convert it with .astype(int)."
    if isinstance(entry, str):
        advice = "A tensor has no column names: take the column from the frame before the call."
    raise IndexError(
        f"an index must hold integers or booleans, not {getattr(entry, 'dtype', repr(entry))}. "
        + advice
    )


def as_rows(a: Array, axes: tuple[int, ...]) -> Array:
    """`a` with `axes` merged into one, which comes last."""
    kept = [axis for axis in range(a.ndim) if axis not in axes]
    length = math.prod(a.shape[axis] for axis in axes)
    return a.transpose([*kept, *axes]).reshape(*(a.shape[axis] for axis in kept), length)


def on_axis(vector: Array, axis: int, ndim: int) -> Array:
    """A vector reshaped to run along one of `ndim` axes."""
    return vector.reshape([vector.size if other == axis else 1 for other in range(ndim)])


def scalar_if_0d(x: Array) -> Array:
    """Make a 0-d result act as the scalar that NumPy returns, which `+=` does not mutate."""
    return x if x.ndim else x[()]
