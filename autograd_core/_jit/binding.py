"""Buffer donation: compiled code updates weights, optimizer state and gradients in place.

A tensor is updated in place only while nothing else can see its memory. Otherwise it gets new
memory, and graphs, views and snapshots keep the old.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from .._compiler.backends.interpreter import Runner
from .._compiler.storage import allocate, is_allocated_here
from .._core import Node, read, wrap
from .._mutation.leaves import Owner
from .._mutation.ownership import is_sole_owner, is_unshared, sole_owner_source
from .._numpy_api.tensor import Tensor
from .arguments import LEAF, SCOPES, role_of
from .conditions import Conditions


class Port(NamedTuple):
    """A slot and the type of what it holds."""

    slot: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    role: str


class State(NamedTuple):
    """An outside tensor, or its `.grad`, with the ports it is read from and written to.

    A `.grad` of None has no port.
    """

    tensor: Tensor
    is_read: bool
    before: Port | None
    is_written: bool
    after: Port | None


class Watched(NamedTuple):
    """A tensor, or its `.grad`, that must stay as it was bound. That may be as None."""

    tensor: Tensor
    is_grad: bool
    is_absent: bool
    is_written: bool


class Binding:
    def __init__(self, values: list[State], grads: list[State], runner: Runner) -> None:
        self.values, self.grads, self.runner = values, grads, runner
        self.serials: list[int | None] = []  # of the bound nodes; empty while nothing is bound
        self.read_copies: list[Any] = []  # contiguous copies of what is only read
        self.written: list[tuple[State, Any]] = []
        self.written_grads: list[tuple[State, Any]] = []
        self.watched = [Watched(s.tensor, False, False, s.is_written) for s in values]
        self.watched += [Watched(s.tensor, True, s.after is None, s.is_written) for s in grads]
        conditions = Conditions()
        self.still_bound = conditions.function(self.add_tests(conditions))

    def add_tests(self, conditions: Conditions) -> str:
        """Add tests that no tensor changed since the last call. Gives source for their arrays."""
        serials, arrays = conditions.name(self.serials), []
        conditions.tests.append(serials)
        for number, state in enumerate(self.watched):
            tensor = conditions.name(state.tensor)
            if state.is_grad:
                tensor += "._grad"
                if state.is_absent:
                    conditions.tests.append(f"{tensor} is None")
                    continue
                conditions.tests.append(sole_owner_source(tensor))
            arrays.append(f"{tensor}._node.value")
            conditions.tests.append(f"{tensor}._node.serial is {serials}[{number}]")
            if state.is_written:
                conditions.tests.append(sole_owner_source(f"{tensor}._node"))
                # The one other reference is in the tuple of arrays that this function gives.
                conditions.tests.append(sole_owner_source(arrays[-1], others=1))
        return f"({', '.join([*arrays, 'None,'])})"

    def bind(self) -> list[Any]:
        """Bind the state afresh, changing no tensor. Gives its arrays, for the caller to hold."""
        self.serials.clear()
        self.read_copies, self.written, self.written_grads, held = [], [], [], []
        for state in self.values:
            assert state.before is not None
            if not state.is_written:
                array = np.require(state.tensor._node.value, requirements=("C", "A"))
                self.read_copies += [array] if array is not state.tensor._node.value else []
            else:
                is_ours = _may_overwrite(state.tensor)
                array = state.tensor._node.value if is_ours else _own_copy(state.tensor._node.value)
                self.written.append((state, array))
            self.runner.bind(state.before.slot, array)
            held.append(array)
        for state in self.grads:
            port = state.before or state.after
            array = None if port is None else _memory_for_grad(state, port)
            if port is not None and array is not None:
                self.runner.bind(port.slot, array)
                held.append(array)
            if state.is_written:
                self.written_grads.append((state, None if state.after is None else array))
            else:
                self.read_copies.append(array)
        return held

    def commit(self, stays_bound: bool) -> None:
        """After a call has succeeded, point the tensors at what it wrote."""
        for (tensor, _, _, _, after), array in self.written:
            assert after is not None
            if array is not tensor._node.value or after.role != role_of(tensor._node):
                repoint(tensor, array, after.role)
        for (tensor, *_), array in self.written_grads:
            if array is None:
                tensor._grad = None
            elif tensor._grad is None or tensor._grad._node.value is not array:
                tensor._grad = wrap(Node(array))
                tensor._grad._is_result = False
        self.written, self.written_grads = [], []
        if stays_bound:
            tensors = [s.tensor for s in self.values] + [s.tensor._grad for s in self.grads]
            self.serials += [None if t is None else t._node.serial for t in tensors] + [None]


def _may_overwrite(tensor: Tensor) -> bool:
    """Whether no graph, view or snapshot could see a change to this tensor's memory."""
    is_plain = type(tensor._node) is Node
    return is_plain and is_allocated_here(tensor._node.value) and is_unshared(tensor)


def _own_copy(value: Any) -> Any:
    copy = allocate(value.shape, value.dtype)
    copy[...] = value
    return copy


def _memory_for_grad(state: State, port: Port) -> Any:
    owner = state.tensor
    is_plain = (
        owner._grad is not None and owner._grad._view is None and not owner._grad._node.scopes
    )
    is_private = is_plain and is_sole_owner(owner, "_grad") and _may_overwrite(owner._grad)
    if is_private and state.is_written:
        return owner._grad._node.value
    if state.before is None or owner._grad is None:
        return allocate(port.shape, port.dtype)
    return _own_copy(read(owner._grad).value)


def repoint(tensor: Tensor, value: Any, role: str) -> None:
    node = Node(value, SCOPES[role])
    node.name, node.owner = tensor._node.name, Owner(tensor) if role == LEAF else None
    tensor._node, tensor._held = node, None
