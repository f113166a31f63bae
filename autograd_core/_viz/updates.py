"""Runs a few updates of an optimizer, and then puts everything back as it was."""

from __future__ import annotations

import random
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from .._capture.follower import following
from .._core import (
    NO_SCOPES,
    Array,
    BaseTensor,
    Marker,
    Node,
    Observer,
    muting,
    observing,
    read,
    state,
)
from .._jit.effects import Effects
from .._numpy_api.tensor import Tensor


@dataclass
class Change:
    """What one update did to one weight. `equations` and `figures` are the optimizer's own."""

    weight: Node  # before the update
    new: Array
    gradient: Array
    equations: list[tuple[str, list[str]]]
    figures: dict[str, Any]
    state: dict[str, Array]
    new_state: dict[str, Array]


def trial_updates(
    compute_loss: Callable[[], Tensor], optimizer: Any, count: int
) -> list[tuple[Node, list[Change]]]:
    """The loss of each update, and its changes."""
    if state.transforms:
        raise TypeError(
            f"updates cannot be stepped through inside ag.{state.transforms[-1].name}. Call it "
            "outside."
        )
    with _undone([compute_loss, optimizer]), muting(NO_SCOPES):
        return [_update(compute_loss, optimizer) for _ in range(count)]


def _update(compute_loss: Callable[[], Tensor], optimizer: Any) -> tuple[Node, list[Change]]:
    optimizer.zero_grad()
    loss = compute_loss()
    if not isinstance(loss, Tensor) or loss.size != 1:
        found = f"shape {loss.shape}" if isinstance(loss, Tensor) else f"a {type(loss).__name__}"
        raise TypeError(
            f"the loss must be a tensor with one number, but it is {found}. Compute it from the "
            "model's output, and take its .mean()."
        )
    if any(isinstance(scope, Marker) for scope in read(loss).scopes):
        raise TypeError(
            "the loss is a result of ag.jit, which keeps no graph to step through. Pass the "
            "uncompiled function."
        )
    if loss.requires_grad:
        loss.backward()
    node, changes = read(loss), []
    explained: Any = getattr(optimizer, "_explain_updates", dict)()
    for weight in optimizer.params:
        if weight.grad is not None:
            equations, figures, kept = explained.get(id(weight), ([], {}, {}))
            gradient = read(weight.grad).value
            change = Change(read(weight), None, gradient, equations, figures, _values(kept), {})
            changes.append((weight, kept, change))
    if not changes:
        raise ValueError(
            "the loss depends on none of the optimizer's parameters, so nothing would be learned. "
            "Make the optimizer from this model's parameters()."
        )
    optimizer.step()
    for weight, kept, change in changes:
        change.new, change.new_state = read(weight).value, _values(kept)
    return node, [change for *_, change in changes]


def _values(tensors: dict[str, Tensor]) -> dict[str, Array]:
    return {name: read(x).value for name, x in tensors.items()}


class _Journal(Observer):
    """Keeps what each tensor from outside was before its first change."""

    def __init__(self) -> None:
        self._made: set[int] = set()
        self._before: dict[int, tuple[BaseTensor, Node, Any, Any]] = {}

    def created(self, tensor: BaseTensor) -> None:
        self._made.add(id(tensor))

    def _keep(self, x: BaseTensor) -> None:
        if id(x) not in self._made:
            self._before.setdefault(id(x), (x, x._node, x._held, x._grad))

    def write(self, tensor: BaseTensor, node: Node) -> None:
        self._keep(tensor)
        super().write(tensor, node)

    def write_grad(self, tensor: BaseTensor, gradient: Any) -> None:
        self._keep(tensor)
        super().write_grad(tensor, gradient)

    def undo(self) -> None:
        for x, *before in self._before.values():
            x._node, x._held, x._grad = before


@contextmanager
def _undone(roots: list[Any]) -> Iterator[None]:
    """Takes back the block's changes to tensors, random generators and what `roots` lead to."""
    journal, reads = _Journal(), Effects(roots)
    reads.generators.add_numpys_global()
    reads.generators.add(random)
    try:
        with observing(journal), following(reads):
            yield
    finally:
        for place in reads.places.values():  # merely reading one of these can add to it
            place.is_ours |= isinstance(place.holder, defaultdict)
        reads.undo()
        reads.generators.rewind()
        journal.undo()
