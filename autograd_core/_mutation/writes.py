"""Views and writes. Nodes never change: a write points the tensor, or its base, at a new one."""

from __future__ import annotations

from collections.abc import Callable
from sys import getrefcount
from typing import Any

import numpy as np

from .._graph import (
    LEAVES,
    NO_SCOPES,
    PERMANENT,
    Array,
    Node,
    Scopes,
    differentiated,
    muting,
    recording,
    state,
)
from .._numpy_api.tensor import Tensor, as_tensor, leaf_node, point, read, rescope, wrap
from .._ops.slicing import LARGE, is_stepped_over
from .._primitive import Primitive


class View:
    """How a tensor was cut from its base, so that it can be cut again when the base changes."""

    __slots__ = ("base", "base_serial", "muted", "op", "params", "previous")

    def __init__(self, parent: Tensor, op: Primitive, params: dict[str, Any]) -> None:
        self.previous = parent._view
        self.base: Tensor = parent if self.previous is None else self.previous.base
        self.base_serial = read(self.base).serial
        self.op, self.params = op, params
        self.muted: Scopes = state.muted

    def steps(self) -> list[View]:
        """The cuts from the base down to this view."""
        found = [self]
        while found[-1].previous is not None:
            found.append(found[-1].previous)
        return found[::-1]

    def current(self, tensor: Tensor) -> Node:
        base_node = read(self.base)
        if base_node.serial == self.base_serial:
            return tensor._node
        cut = wrap(base_node)
        for step in self.steps():
            with muting(step.muted):  # as when it was first cut, whoever reads it now
                cut = step.op(cut, **step.params)
        cut._node.name = tensor._node.name
        if base_node is self.base._node:  # and not a stand-in that lasts only for one trace
            tensor._node, self.base_serial = cut._node, base_node.serial
        return cut._node


def view(op: Primitive, parent: Array, **params: Any) -> Array:
    """Apply a slicing or reshaping primitive; the result is a view wherever NumPy's would be."""
    result = op(parent, **params)
    if isinstance(parent, Tensor):
        value = result._node.value
        is_slice = "key" in params  # always a view, even where its node holds a copy
        if type(value) is np.ndarray and (
            is_slice or np.may_share_memory(value, read(parent).value)
        ):
            result._view = View(parent, op, params)
            result._is_result = False
    return result


def write(target: Tensor, value: Any, place: Callable[[Tensor, Tensor], Tensor] | None) -> None:
    """Put `value` into `target`: all of it, or the part that `place(old, value)` replaces."""
    value = as_tensor(value)
    if target.dtype.kind != "f" and differentiated(recording(read(value).scopes)):
        raise TypeError(
            f"writing a tracked value into a tensor of {target.dtype} would drop its gradient. "
            "Make the target floating-point, for example with dtype=float."
        )
    node = read(as_tensor(value, target.dtype))
    node = rescope(node, recording(node.scopes)) if node.scopes else Node(node.value)

    base = target if target._view is None else target._view.base
    stays_leaf = base._is_leaf and LEAVES in state.muted
    if base._is_leaf and not stays_leaf and base.grad is not None:
        raise ValueError(
            "this write to a leaf would be recorded, and its .grad would go on referring to the "
            "old values. Update weights inside `with ag.no_grad():`, or write to t.copy()."
        )
    if place is not None or base is not target:
        # The elements that are not written keep their gradient, even under no_grad.
        with muting(PERMANENT if stays_leaf else NO_SCOPES):
            try:
                state.spare = _spare_memory(base, node)
                node = _rewritten_base(target, base, wrap(node), place)
            finally:
                state.spare = None
    point(base, leaf_node(node, base) if stays_leaf else node)


def _references(tensor: Tensor) -> tuple[int, int]:
    return getrefcount(tensor._node), getrefcount(tensor._node.value)


# What `getrefcount` gives for an attribute that nothing else refers to.
UNSHARED = _references(wrap(Node(np.empty(1))))[0]


def is_unshared(tensor: Tensor) -> bool:
    """Whether no graph, view or snapshot refers to this tensor's node or array."""
    return _references(tensor) == (UNSHARED, UNSHARED)


def _spare_memory(base: Tensor, value: Node) -> Array:
    """The array of `base`, if its node dies with this write, which then needs no copy."""
    if base.size < LARGE or state.observer is not None or not is_unshared(base):
        return None
    old = base._node
    dies = is_stepped_over(old) or not recording(old.scopes | value.scopes)
    return old.value if dies and old.value.flags.owndata and old.value.flags.writeable else None


def _rewritten_base(
    target: Tensor, base: Tensor, value: Tensor, place: Callable[[Tensor, Tensor], Tensor] | None
) -> Node:
    steps = [] if target._view is None else target._view.steps()
    parents = [base]
    for step in steps:
        parents.append(step.op(parents[-1], **step.params))
    old = parents.pop()
    new = value if place is None else place(old, value)
    for step in reversed(steps):
        if step.op.write_back is None:
            raise ValueError("a broadcast view is read-only, as in NumPy. Write to t.copy().")
        new = step.op.write_back(parents.pop(), new, **step.params)
    return read(new)
