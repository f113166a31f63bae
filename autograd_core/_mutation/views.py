"""A view remembers how it was taken from its base, so that it follows writes to that base."""

from __future__ import annotations

import weakref
from typing import Any

import numpy as np

from .._core import (
    Array,
    BaseTensor,
    Node,
    Primitive,
    Scopes,
    muting,
    read,
    state,
    tracing_only,
    wrap,
)

# By id, the large tensors that have been written in part. Small slices of them are copies, because
# the next write can be made in place only while nothing shares the memory.
_being_filled: dict[int, weakref.ref[BaseTensor]] = {}


def note_partial_write(base: BaseTensor) -> None:
    if (key := id(base)) not in _being_filled:
        _being_filled[key] = weakref.ref(base, lambda _, table=_being_filled: table.pop(key))  # type: ignore[misc]


class View:
    """The last of the slicing or reshaping operations that lead from `base` to a tensor."""

    __slots__ = ("base", "base_serial", "is_plain", "muted", "op", "params", "previous", "shape")

    def __init__(self, parent: BaseTensor, op: Any, params: dict[str, Any]) -> None:
        self.previous: View | None = parent._view
        self.base: BaseTensor = parent if self.previous is None else self.previous.base
        self.base_serial = read(self.base).serial
        self.op, self.params = op, params
        self.shape = parent.shape  # of what the operation is applied to
        self.muted: Scopes = state.muted
        # Whether all the steps are primitives, so that taking it again has no other effect.
        self.is_plain: bool = type(op) is Primitive and (not parent._view or parent._view.is_plain)

    def steps(self) -> list[View]:
        """All of those operations, starting at the base."""
        found = [self]
        while found[-1].previous is not None:
            found.append(found[-1].previous)
        return found[::-1]

    def is_stale(self) -> bool:
        return read(self.base).serial != self.base_serial

    def apply(self, parent: Array) -> Array:
        """This one step."""
        if "key" in self.params and id(self.base) in _being_filled:
            return self.op(parent, copy=True, **self.params)
        return self.op(parent, **self.params)

    def take(self) -> Array:
        """What the view holds now, as a tensor that does not follow the base."""
        fresh = wrap(read(self.base))
        for step in self.steps():
            with muting(step.muted):  # a view taken under no_grad stays without a gradient
                fresh = step.apply(fresh)
        return fresh

    def current(self, tensor: BaseTensor) -> Node:
        """The node of `tensor`. If its base has changed, the view is taken again."""
        base_node = read(self.base)
        if base_node.serial == self.base_serial:
            return tensor._node
        fresh = self.take()
        fresh._node.name = tensor._node.name
        # A stand-in ends with its trace, and so does a node that a branch or a loop holds.
        entered = tracing_only(fresh._node.scopes - base_node.scopes - tensor._node.scopes)
        if base_node is self.base._node and not entered:
            tensor._node, tensor._held = fresh._node, fresh._held
            self.base_serial = base_node.serial
        return fresh._node


def view(op: Primitive, parent: Array, **params: Any) -> Array:
    """Apply a slicing or reshaping primitive; the result is a view wherever NumPy's would be."""
    if not isinstance(parent, BaseTensor):
        return op(parent, **params)
    step = View(parent, op, params)
    result = step.apply(parent)
    value = result._node.value
    # Only a reshape may copy. A slice is a view even where its node holds a copy.
    if type(value) is np.ndarray and (
        op.name != "reshape" or np.may_share_memory(value, read(parent).value)
    ):
        result._view, result._is_result = step, False
    return result
