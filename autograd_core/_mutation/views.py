"""A view remembers how it was taken from its base, so that it follows writes to that base."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._core import Array, BaseTensor, Node, Primitive, Scopes, muting, read, state, wrap


class View:
    """The last of the slicing or reshaping operations that lead from `base` to a tensor."""

    __slots__ = ("base", "base_serial", "muted", "op", "params", "previous")

    def __init__(self, parent: BaseTensor, op: Any, params: dict[str, Any]) -> None:
        self.previous: View | None = parent._view
        self.base: BaseTensor = parent if self.previous is None else self.previous.base
        self.base_serial = read(self.base).serial
        self.op, self.params = op, params
        self.muted: Scopes = state.muted

    def steps(self) -> list[View]:
        """All of those operations, starting at the base."""
        found = [self]
        while found[-1].previous is not None:
            found.append(found[-1].previous)
        return found[::-1]

    def current(self, tensor: BaseTensor) -> Node:
        """The node of `tensor`. If its base has changed, the view is taken again."""
        base_node = read(self.base)
        if base_node.serial == self.base_serial:
            return tensor._node
        fresh = wrap(base_node)
        for step in self.steps():
            with muting(step.muted):  # a view taken under no_grad stays without a gradient
                fresh = step.op(fresh, **step.params)
        fresh._node.name = tensor._node.name
        if base_node is self.base._node:  # otherwise it is a stand-in, which ends with its trace
            tensor._node, tensor._held = fresh._node, fresh._held
            self.base_serial = base_node.serial
        return fresh._node


def view(op: Primitive, parent: Array, **params: Any) -> Array:
    """Apply a slicing or reshaping primitive; the result is a view wherever NumPy's would be."""
    result = op(parent, **params)
    if isinstance(parent, BaseTensor):
        value = result._node.value
        # Only a reshape may copy. A slice is a view even where its node holds a copy.
        if type(value) is np.ndarray and (
            op.name != "reshape" or np.may_share_memory(value, read(parent).value)
        ):
            result._view = View(parent, op, params)
            result._is_result = False
    return result
