"""Making a tensor collect a gradient, or stop passing one on, while it stays what it was."""

import weakref
from typing import Any

import numpy as np

from .._core import (
    LEAVES,
    LEAVES_ONLY,
    NO_SCOPES,
    Array,
    BaseTensor,
    Node,
    ancestors,
    muting,
    permanent_scopes,
    point,
    read,
    rescope,
    wrap,
)
from .views import View


class Owner(weakref.ref[Any]):
    """A leaf's reference to its tensor, which still knows the tensor's role once that is freed."""

    __slots__ = ("role",)

    def __init__(self, tensor: BaseTensor) -> None:
        self.role: str = getattr(tensor, "_role", "input")


def leaf_node(node: Node, owner: BaseTensor) -> Node:
    """A node with the same value, at which `backward` stops and adds into `owner.grad`."""
    others = node.scopes - permanent_scopes
    if others:
        leaf = rescope(rescope(node, others), others | {LEAVES})
    else:
        leaf = Node(node.value, LEAVES_ONLY)
    leaf.owner = Owner(owner)
    return leaf


def _feeds_a_leaf(node: Node) -> bool:
    """Whether a gradient that arrives at `node` can still reach the `.grad` of some tensor."""
    graph = ancestors([node], lambda source: LEAVES in source.scopes)
    owners = (source.owner() for source in graph if source.owner is not None)
    return any(owner is not None and owner._is_leaf for owner in owners)


def _collecting(x: Array, owner: BaseTensor) -> Array:
    """`x`, such that its gradient is added into `owner.grad` as well as passed on."""
    node = read(x)
    if not _feeds_a_leaf(node):  # then its history can go, which keeps a loop of updates linear
        return wrap(leaf_node(node, owner))
    zeros = Node(np.full_like(node.value, -0.0))  # adding -0.0 changes no number, not even -0.0
    with muting(NO_SCOPES):
        return x + wrap(leaf_node(zeros, owner))


class Tracking:
    """What assigning `requires_grad` does. A view repeats it whenever it is taken again."""

    def __init__(self, owner: BaseTensor, wanted: bool) -> None:
        self.owner, self.wanted, self.is_spent = weakref.ref(owner), wanted, False

    def leaf(self) -> BaseTensor | None:
        """The tensor that this makes a leaf, if any."""
        owner = self.owner() if self.wanted else None
        return owner if owner is not None and owner._is_leaf else None

    def __call__(self, x: Array) -> Array:
        if not self.wanted:
            node = read(x)
            return wrap(rescope(node, node.scopes - permanent_scopes))
        leaf = self.leaf()
        return x if leaf is None or self.is_spent else _collecting(x, leaf)

    def write_back(self, base: Array, view: Array) -> Array:
        return view


def set_tracking(tensor: BaseTensor, wanted: bool) -> None:
    """Make `tensor` collect its gradient, or cut it off from `backward`."""
    step, before = Tracking(tensor, wanted), wrap(read(tensor))
    tensor._is_leaf = wanted
    point(tensor, read(step(before)))
    if tensor._view is not None:
        earlier = tensor._view
        tensor._view = View(tensor, step, {})
        if type(earlier.op) is Tracking:  # which this one replaces
            tensor._view.previous = earlier.previous
