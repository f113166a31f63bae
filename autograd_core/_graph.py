"""The graph: immutable nodes, the scopes they belong to, and the order to walk them in."""

from __future__ import annotations

import itertools
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from operator import attrgetter
from typing import TYPE_CHECKING, Any, TypeAlias

if TYPE_CHECKING:
    from weakref import ref

    from ._numpy_api.labels import Call
    from ._numpy_api.tensor import Observer, Tensor
    from ._primitive import Primitive

# A NumPy array, a NumPy scalar or a Tensor. Rules are written once and run on all three.
Array: TypeAlias = Any


class Scope:
    """One reason to record operations: the user's leaves, or one call of a transform.

    A node belongs to the scopes of its inputs. Each call of a transform has its own scope, which
    is what keeps nested derivatives apart. `no_grad` and `detach` cut the scopes that
    differentiate; those that only trace (`jit`, `vmap`) are never cut.
    """

    def __init__(self, name: str, *, differentiates: bool) -> None:
        self.name = name
        self.differentiates = differentiates

    def __repr__(self) -> str:
        return f"<scope {self.name}>"


class Examples(Scope):
    """The scope of a `vmap`, which numbers its examples so that each can draw its own values."""

    def __init__(self, count: int) -> None:
        super().__init__("vmap", differentiates=False)
        self.count = count
        self.number: Array = None  # a mapped uint64 scalar, set by vmap


Scopes: TypeAlias = frozenset[Scope]

LEAVES = Scope("requires_grad", differentiates=True)
# Marks what would have been tracked had `jit` not dropped its graph, so that backward can refuse.
SEVERED = Scope("severed", differentiates=True)

NO_SCOPES: Scopes = frozenset()
LEAVES_ONLY: Scopes = frozenset({LEAVES})
SEVERED_ONLY: Scopes = frozenset({SEVERED})
PERMANENT: Scopes = LEAVES_ONLY | SEVERED_ONLY

open_scopes: set[Scope] = set(PERMANENT)


class _ThreadState(threading.local):
    muted: Scopes = NO_SCOPES  # scopes that this thread does not record for
    transforms: tuple[Scope, ...] = ()  # running in this thread, outermost first
    outer_muted: tuple[Scopes, ...] = ()  # what each open no_grad block will restore
    call: Call | None = None  # the composite function or module that is running
    observer: Observer | None = None
    spare: Array = None  # memory that the write in progress may reuse, as nothing else can see it


state = _ThreadState()
_serials = itertools.count()
NO_PARAMS: dict[str, Any] = {}


class Node:
    """One value and how it was made. The value never changes, so neither can a gradient."""

    __slots__ = ("call", "inputs", "name", "op", "owner", "params", "scopes", "serial", "value")

    def __init__(
        self,
        value: Array,
        scopes: Scopes = NO_SCOPES,
        op: Primitive | None = None,
        inputs: tuple[Node, ...] = (),
        params: dict[str, Any] = NO_PARAMS,
    ) -> None:
        self.value = value
        self.scopes = scopes
        self.op = op  # None for leaves and constants
        self.inputs = inputs
        self.params = params
        self.serial = next(_serials)
        self.call = state.call
        self.name: str | None = None
        self.owner: ref[Tensor] | None = None  # the leaf whose `.grad` this node feeds


def recording(scopes: Scopes) -> Scopes:
    """Those of `scopes` that an operation run now, in this thread, is recorded for."""
    if not scopes <= open_scopes:
        for scope in scopes - open_scopes:
            if not scope.differentiates:
                raise TypeError(
                    f"this tensor was made inside ag.{scope.name} and kept after the call, so it "
                    "has no meaningful value. Return it from the function instead of storing it."
                )
        scopes = scopes & open_scopes
    muted = state.muted
    return scopes if muted.isdisjoint(scopes) else scopes - muted


def tracing_only(scopes: Scopes) -> Scopes:
    """Those of `scopes` that remain once the gradient is cut."""
    return frozenset(scope for scope in scopes if not scope.differentiates)


def differentiated(scopes: Scopes) -> bool:
    """Whether a gradient can flow back through a node of these scopes."""
    return any(scope.differentiates and scope is not SEVERED for scope in scopes)


@contextmanager
def running(scope: Scope) -> Iterator[Scope]:
    """Keep a transform's scope open while its function runs."""
    outer = state.transforms
    open_scopes.add(scope)
    state.transforms = (*outer, scope)
    try:
        yield scope
    finally:
        state.transforms = outer
        open_scopes.discard(scope)


class muting:  # a class, since a generator would cost more than the operations it surrounds
    """Record for every scope but these, in this thread."""

    __slots__ = ("_outer", "_scopes")

    def __init__(self, scopes: Scopes) -> None:
        self._scopes = scopes

    def __enter__(self) -> None:
        self._outer, state.muted = state.muted, self._scopes

    def __exit__(self, *exception: object) -> None:
        state.muted = self._outer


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
