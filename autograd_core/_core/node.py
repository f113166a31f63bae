"""The graph: immutable nodes, and the order in which to walk them."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, NoReturn, TypeAlias

import numpy as np

from .scope import NO_SCOPES, Scopes, state

# A NumPy array, a NumPy scalar or a tensor. Rules are written once and run on all three.
Array: TypeAlias = Any

NO_PARAMS: dict[str, Any] = {}
_serials = itertools.count()


@dataclass(slots=True, unsafe_hash=True)
class Spec:
    """The shape and dtype of an array, without its elements."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    ndim = property(lambda self: len(self.shape))
    size = property(lambda self: math.prod(self.shape))
    nbytes = property(lambda self: self.size * self.dtype.itemsize)

    def __array__(self, *args: Any, **options: Any) -> NoReturn:
        raise TypeError(f"only the shape and dtype of this value are known: {self}.")


class Results(tuple[Array, ...]):
    """The value of an operation with several results, or its cotangent.

    In a cotangent, None stands for a result that nothing used.
    """

    shape, dtype, nbytes = None, None, 0

    def __add__(self, other: Any) -> Results:
        pairs = zip(self, other, strict=True)
        return Results(b if a is None else a if b is None else a + b for a, b in pairs)


class Node:
    """One value and how it was made. The value never changes, so neither can a gradient.

    `kept` is what a derivative rule is given for this node. Here it is the value itself; see
    `retention` for the nodes where it may be only a `Spec`. Read shapes and dtypes from it.
    """

    __slots__ = ("call", "inputs", "name", "op", "owner", "params", "scopes", "serial", "value")

    kept: Array
    held: Array = None  # what a tensor on this node must keep alive for it

    def __init__(
        self,
        value: Array,
        scopes: Scopes = NO_SCOPES,
        op: Any = None,
        inputs: tuple[Node, ...] = (),
        params: dict[str, Any] = NO_PARAMS,
    ) -> None:
        self.value = value
        self.scopes = scopes
        self.op = op  # a `Primitive`, or None for leaves and constants
        self.inputs = inputs
        self.params = params
        self.serial = next(_serials)
        self.call = state.call
        self.name: str | None = None
        self.owner: Any = None  # a weak reference to the leaf whose `.grad` this node feeds


Node.kept = vars(Node)["value"]  # a second name for the same slot


def ancestors(roots: Iterable[Node], within: Callable[[Node], bool]) -> list[Node]:
    """The nodes that `roots` reach without leaving `within`, each after all of its inputs."""
    found = [root for root in dict.fromkeys(roots) if within(root)]
    seen = set(found)
    for node in found:  # the list grows as it is read: breadth first, with no recursion
        for source in node.inputs:
            if source not in seen and within(source):
                seen.add(source)
                found.append(source)
    found.sort(key=attrgetter("serial"))  # a node is always made after its inputs
    return found
