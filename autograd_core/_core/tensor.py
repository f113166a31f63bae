"""A tensor is a mutable handle on an immutable node. A write points it at a new node."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np

from .node import Node
from .scope import state


class BaseTensor:
    """What the engine knows of a tensor. The subclass `Tensor` adds NumPy's interface."""

    __slots__ = ("__weakref__", "_grad", "_held", "_is_leaf", "_is_result", "_node", "_view")

    _node: Node
    _held: Any  # keeps alive a value that the node refers to only weakly
    _grad: Any
    _view: Any  # for a view, finds its node again after its base has been written to
    _is_leaf: bool
    _is_result: bool  # a 0-d result acts as a NumPy scalar: `+=` rebinds it

    # `Tensor` sets these two: the class of every result, and how other data becomes a tensor.
    _public: ClassVar[Any]
    _convert: ClassVar[Any]

    @property
    def shape(self) -> tuple[int, ...]:
        """The length of each axis."""
        return self._node.kept.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        """The NumPy type of the elements."""
        return self._node.kept.dtype


class Observer:
    """Sees every tensor that its thread makes, reads and writes, and may redirect them.

    This base class changes nothing. Code that runs with no observer pays one test for None.
    """

    def created(self, tensor: BaseTensor) -> None:
        pass

    def is_inside(self, tensor: BaseTensor) -> bool:
        """Whether it leaves this tensor's reads and writes alone."""
        return False

    def operands(self, op: Any, args: tuple[Any, ...]) -> tuple[Any, ...]:
        return args

    def read(self, tensor: BaseTensor) -> Node:
        return tensor._node

    def write(self, tensor: BaseTensor, node: Node) -> None:
        tensor._node, tensor._held = node, node.held

    def read_grad(self, tensor: BaseTensor) -> Any:
        return tensor._grad

    def write_grad(self, tensor: BaseTensor, gradient: Any) -> None:
        tensor._grad = gradient


UNOBSERVED = Observer()
_new = object.__new__


def wrap(node: Node) -> Any:
    """A new tensor on `node`."""
    result = _new(BaseTensor._public)
    result._node = node
    result._held = node.held
    result._grad = result._view = None
    result._is_leaf = False
    result._is_result = True
    if state.observer is not None:
        state.observer.created(result)
    return result


def read(tensor: BaseTensor) -> Node:
    """The node that `tensor` stands for now."""
    if tensor._view is not None:
        return tensor._view.current(tensor)
    return tensor._node if state.observer is None else state.observer.read(tensor)


def point(tensor: BaseTensor, node: Node) -> None:
    """Make `tensor` stand for `node`. The node takes its name, so no other tensor may have it."""
    node.name = tensor._node.name
    (state.observer or UNOBSERVED).write(tensor, node)


def get_grad(tensor: BaseTensor) -> Any:
    return tensor._grad if state.observer is None else state.observer.read_grad(tensor)


def set_grad(tensor: BaseTensor, gradient: Any) -> None:
    (state.observer or UNOBSERVED).write_grad(tensor, gradient)
