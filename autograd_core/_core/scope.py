"""Scopes, which say why an operation is recorded, and the modes that a thread can be in."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias


class Scope:
    """One reason to record operations: the user's leaves, or one call of a transform.

    A node belongs to the scopes of its inputs. Each call of a transform has its own scope, which
    keeps nested derivatives apart. `no_grad` and `detach` cut the scopes that differentiate. The
    others only trace, and are never cut. In a scope without data, the values are placeholders
    that have the right shapes and dtypes.
    """

    def __init__(self, name: str, *, differentiates: bool, has_data: bool = True) -> None:
        self.name, self.differentiates, self.has_data = name, differentiates, has_data

    def __repr__(self) -> str:
        return f"<scope {self.name}>"

    def check_backward(self) -> None:
        """Raise if `backward` cannot run inside this scope, or from a value that belongs to it."""

    def is_printing(self) -> bool:
        """Whether the code that it traces is making a message, on which no result can depend."""
        return False

    def note_error(self, error: Exception, needed: Any = None) -> None:
        """Hear of an error that its data caused, or that refused the value of the node `needed`."""


Scopes: TypeAlias = frozenset[Scope]

LEAVES = Scope("requires_grad", differentiates=True)
NO_SCOPES: Scopes = frozenset()
LEAVES_ONLY: Scopes = frozenset({LEAVES})

open_scopes = {LEAVES}  # of all threads
permanent_scopes = {LEAVES}  # those that no transform opens or closes
_markers: set[Scope] = set()


class Marker(Scope):
    """A permanent scope that spreads to results as `LEAVES` does, but keeps no graph for them."""

    def __init__(self, name: str) -> None:
        super().__init__(name, differentiates=True)
        for group in (open_scopes, permanent_scopes, _markers):
            group.add(self)


class _Modes(threading.local):
    """Each field is set by one of the context managers below."""

    transforms: tuple[Scope, ...] = ()  # the running ones, outermost first
    muted: Scopes = NO_SCOPES  # the scopes that this thread does not record for
    observer: Any = None  # an `Observer`, which sees tensors being made, read and written
    call: Any = None  # the function or module that is running, which each new node remembers


state = _Modes()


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


class _Setting:
    """Sets one mode for a block. A generator would cost more than the operations it surrounds."""

    __slots__ = ("_outer", "_value")
    _field: str

    def __init__(self, value: Any) -> None:
        self._value = value

    def __enter__(self) -> None:
        self._outer = getattr(state, self._field)
        setattr(state, self._field, self._value)

    def __exit__(self, *exception: object) -> None:
        setattr(state, self._field, self._outer)


class muting(_Setting):
    """Record for every scope but the given ones."""

    _field = "muted"


class observing(_Setting):
    """Report to the given observer, or to none."""

    _field = "observer"


class calling(_Setting):
    """Attribute new nodes to the given call."""

    _field = "call"


def recording(scopes: Scopes) -> Scopes:
    """Those of `scopes` that an operation run now, in this thread, is recorded for."""
    if not scopes <= open_scopes:
        for scope in tracing_only(scopes - open_scopes):
            raise TypeError(
                f"this tensor was made inside ag.{scope.name} and kept after the call, so it has "
                "no meaningful value. Return it from the function instead of storing it."
            )
        scopes = scopes & open_scopes
    muted = state.muted
    return scopes if muted.isdisjoint(scopes) else scopes - muted


def keeps_graph(scopes: Scopes) -> bool:
    """Whether any of these scopes needs to know how a value was computed."""
    return not scopes <= _markers


def tracing_only(scopes: Scopes) -> Scopes:
    """Those of `scopes` that remain once the gradient is cut."""
    return frozenset([scope for scope in scopes if not scope.differentiates])


def differentiated(scopes: Scopes) -> bool:
    """Whether a gradient can flow back through a node of these scopes."""
    return any(scope.differentiates for scope in scopes - _markers)


def gradient_scopes() -> Scopes:
    """The open scopes that differentiate. Muting them all turns gradients off."""
    return frozenset([scope for scope in tuple(open_scopes) if scope.differentiates])
