"""`ag.keep_effects`: a function whose Python side effects must happen in every call."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any, NoReturn, ParamSpec, TypeVar

from .._capture.follower import following
from .._capture.places import Place
from .._capture.reads import Reads
from .._capture.silence import unnoticed
from .._capture.stack import makes_a_message
from .._core import BaseTensor, state
from .._ir.tracing import TracingScope
from .._numpy_api.warning import warn
from .capture import Uncompilable

P = ParamSpec("P")
R = TypeVar("R")


class HasEffects(Uncompilable):
    """A call came to such a function. Later ones do too, as long as it `still_holds`."""

    def __init__(self, message: str, path: list[Place]) -> None:
        super().__init__(message)
        self._path = path  # what the call read on its way there

    def still_holds(self) -> bool:
        return not any(place.has_changed() for place in self._path)


def keep_effects(function: Callable[P, R], label: str | None = None) -> Callable[P, R]:
    """`function`, for a callback whose Python side effects `ag.jit` must not skip.

    If it prints, logs, stores something outside or reads a value into Python, a compiled function
    that calls it warns and runs eagerly. If not, it compiles as usual. In the body of a loop or a
    branch, which is traced only once, such effects draw a warning. Forward hooks use this.
    """
    if not callable(function):
        raise TypeError(f"ag.keep_effects takes a function, not a {type(function).__name__}.")

    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        scopes = [x for x in state.transforms if isinstance(x, TracingScope) and x.name != "vmap"]
        # A trace of jit's with no follower repeats one that had one, and that found no effect.
        if not scopes or (scopes[0].name == "jit" and getattr(scopes[0], "follower", None) is None):
            return function(*args, **kwargs)
        name = label or getattr(function, "__name__", type(function).__name__)
        if scopes[0].name == "jit":
            return _call_in_jit(function, args, kwargs, name, scopes)
        reads = Effects([function, *args, *kwargs.values()])
        with following(reads):
            result = function(*args, **kwargs)
        if effect := reads.first_effect(None):
            warn(
                f"{name} {effect}, but inside ag.{scopes[-1].name} it runs only while the body is "
                "traced, on stand-ins for the values. Return what you need from the body."
            )
        return result

    return call


def _call_in_jit(function: Any, args: Any, kwargs: Any, name: str, scopes: list[Any]) -> Any:
    outer = scopes[0].follower.reads
    read_before = len(outer.places)
    reads = Effects([function, *args, *kwargs.values()])
    refusals = [scope.refusal for scope in scopes]

    def give_up(effect: str) -> NoReturn:
        # With the refusal noted, the call runs eagerly even if a handler catches this error.
        scopes[0].refusal = message = (
            f"{name} {effect}, which compiled code would skip. To compile it, write into a tensor "
            "that exists already, with t[...] = value"
        )
        path = list(outer.places.values())[:read_before]
        raise HasEffects(message, [place for place in path if not place.has_changed()]) from None

    try:
        with unnoticed(), following(reads):  # what it prints is printed by the eager call
            result = function(*args, **kwargs)
    except HasEffects:
        raise
    except Exception:
        if [scope.refusal for scope in scopes] == refusals:
            raise
        give_up("reads a value into Python")
    if effect := reads.first_effect(outer):
        give_up(effect)
    return result


class Effects(Reads):
    """The reads of one call, which also tell what it did besides computing."""

    makes_messages = False

    def _reach(self, label: str, value: Any) -> Any:
        self.makes_messages |= makes_a_message(value) or value is sys.stdout
        return super()._reach(label, value)

    def first_effect(self, outer: Reads | None) -> str | None:
        """What it did, in words. A change to an object that the `outer` run made does not count."""
        for key, place in self.places.items():
            is_outside = outer is None or key in outer.places or outer.is_outside(place.holder)
            # Assigning to a module's buffer writes into it, and leaves the attribute as it was.
            is_assigned = not place.is_read and not isinstance(place.value, BaseTensor)
            if is_outside and (is_assigned or place.has_changed()):
                return f"changes {place.label}"
        if self.makes_messages:
            return "prints or logs"
        return self.unguarded and f"uses {self.unguarded}"
