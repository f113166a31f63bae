"""An observer that shares its thread with the one that was there before it."""

from __future__ import annotations

from typing import Any

from .._graph import Node, state
from .._numpy_api.tensor import Observer, Tensor
from .._primitive import Primitive


class Watcher(Observer):
    """Observes inside a `with` block, and passes every event on, so that `jit` still sees it."""

    def __enter__(self) -> None:
        self._replaced = state.observer
        self._outer = state.observer or Observer()
        state.observer = self

    def __exit__(self, *exception: object) -> None:
        state.observer = self._replaced

    def created(self, tensor: Tensor) -> None:
        self._outer.created(tensor)

    def operands(self, op: Primitive, args: tuple[Any, ...]) -> tuple[Any, ...]:
        return self._outer.operands(op, args)

    def read(self, tensor: Tensor) -> Node:
        return self._outer.read(tensor)

    def write(self, tensor: Tensor, node: Node) -> None:
        self._outer.write(tensor, node)

    def read_grad(self, tensor: Tensor) -> Tensor | None:
        return self._outer.read_grad(tensor)

    def write_grad(self, tensor: Tensor, gradient: Tensor | None) -> None:
        self._outer.write_grad(tensor, gradient)
