"""A primitive operation, and what happens when one is applied to tensors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from ._graph import (
    LEAVES_ONLY,
    NO_PARAMS,
    NO_SCOPES,
    SEVERED_ONLY,
    Array,
    Node,
    recording,
    state,
    tracing_only,
)
from ._numpy_api.tensor import Tensor, as_tensor, read, wrap

# pullback(g, out, inputs, wanted, **params) gives one cotangent for each input: None where it is
# zero or not wanted. The reverse walk sums away broadcast axes and restores the dtype.
Pullback: TypeAlias = Callable[..., Sequence[Array | None]]
# batch(inputs, batched, **params): inputs flagged in `batched` have a leading batch axis, and so
# must the result.
Batch: TypeAlias = Callable[..., Array]

Totals: TypeAlias = dict[Node, Array]  # cotangents, by node

PRIMITIVES: dict[str, Primitive] = {}
_PYTHON_NUMBERS = (float, int, bool)


class Primitive:
    """Everything about one operation, in one record.

    value       computes it on arrays, as `value(*inputs, **params)`, and changes no input
    pullback    its derivative; None if it has none (comparisons, argmax)
    batch       its rule under `vmap`; None to loop over the examples
    write_back  for a view, `write_back(base, view, **params)` gives the base after a write
    expands     `value` is itself supported NumPy, which the compiler may trace and fuse
    checks      it can raise on bad values, so it must run even if its result is unused

    Called on plain arrays, a primitive just computes. That lets each rule be written once: it gets
    arrays in an ordinary backward pass, and tensors when that pass must be recorded in turn.
    """

    in_place_from = 0  # if set, `pull_in_place` serves first inputs of this many elements or more

    def __init__(
        self,
        name: str,
        value: Callable[..., Array],
        pullback: Pullback | None = None,
        batch: Batch | None = None,
        *,
        write_back: Callable[..., Array] | None = None,
        expands: bool = False,
        checks: bool = False,
        listed: bool = True,
    ) -> None:
        self.name = name
        self.value = value
        self.pullback = pullback
        self.batch = batch
        self.write_back = write_back
        self.expands = expands
        self.checks = checks
        if listed:
            PRIMITIVES[name] = self

    def __repr__(self) -> str:
        return f"<primitive {self.name}>"

    def __call__(self, *args: Any, **params: Any) -> Array:
        for arg in args:
            if isinstance(arg, Tensor):
                break
        else:
            return self.value(*args, **params)

        observer = state.observer
        if observer is not None:
            args = observer.operands(self, args)
        inputs: list[Any] = []
        values = []
        scopes = NO_SCOPES
        has_python_number = False
        for arg in args:
            if isinstance(arg, Tensor):
                node = arg._node if observer is None and arg._view is None else read(arg)
            elif type(arg) in _PYTHON_NUMBERS:  # passed as it is, so NumPy types it weakly
                has_python_number = True
                inputs.append(arg)
                values.append(arg)
                continue
            else:
                node = read(as_tensor(arg))
            inputs.append(node)
            values.append(node.value)
            if node.scopes is not scopes and node.scopes:
                scopes = scopes | node.scopes if scopes else node.scopes

        try:
            value = self.value(*values, **params) if params else self.value(*values)
        except ValueError as error:
            self.explain(error, values)
            raise

        if scopes is not LEAVES_ONLY or state.muted:
            scopes = recording(scopes)
        if self.pullback is None or value.dtype.kind != "f":
            scopes = tracing_only(scopes)
        if scopes <= SEVERED_ONLY:  # nobody will walk back from here, so keep no history
            return wrap(Node(value, scopes))
        if has_python_number:
            _type_numbers(inputs, values, value.dtype)
        return wrap(Node(value, scopes, self, tuple(inputs), params or NO_PARAMS))

    def pull_in_place(
        self, node: Node, g: Array, wanted: list[bool], totals: Totals, owned: Totals
    ) -> list[Array]:
        """The pullback on bare arrays, free to change those that are `owned` by the walk alone."""
        raise NotImplementedError

    def explain(self, error: ValueError, values: list[Array]) -> None:
        """Raise a clearer error than NumPy's, if there is one to give."""


def _type_numbers(inputs: list[Any], values: list[Array], dtype: np.dtype[Any]) -> None:
    """Make a node of each Python number, in the dtype that NumPy computed with."""
    if dtype.kind == "b":  # a comparison: the result does not tell
        dtype = np.result_type(*values)
        dtype = dtype if dtype.kind in "fb" or dtype == np.uint64 else np.dtype(np.int64)
    for position, number in enumerate(inputs):
        if type(number) is not Node:
            try:
                inputs[position] = Node(dtype.type(number))
            except OverflowError:  # NumPy lets `unsigned < -1` through
                inputs[position] = Node(np.float64(number))


def linear(transpose: Callable[..., Array]) -> Pullback:
    """The pullback of an operation linear in its one input, from `transpose(g, x, **params)`."""
    return lambda g, out, inputs, wanted, **params: (transpose(g, inputs[0], **params),)


identity: Primitive = Primitive(
    "identity", lambda x: x, linear(lambda g, x: g), lambda inputs, batched: identity(*inputs)
)
