"""The outside objects that a run has reached, and the places in them that it has used.

An object is *outside* if the run reached it from the function, its static arguments, a module or a
class. All others were made during the run.
"""

from __future__ import annotations

import functools
import gc
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from .._core import BaseTensor, tracing_only
from .generators import Generators, is_generator
from .lookup import own_attributes
from .origins import Origin, is_followed, is_native
from .places import (
    ATOMS,
    Content,
    Item,
    Items,
    Length,
    Place,
)

MAX_PLACES = 50_000
SMALL_ARRAY_BYTES = 1 << 20

IMMUTABLE = (*ATOMS, np.generic, np.dtype, range, slice, types.CodeType, types.EllipsisType)
_OWN_CODE = (Origin.USER, Origin.FRAMEWORK, Origin.MODULE_WALK)


class Record:
    """`reader` is the origin of the code that is running, which its follower keeps up to date."""

    def __init__(self, compares_arrays: bool) -> None:
        self.places: dict[tuple[Any, ...], Place] = {}
        self.arrays: list[Any] = []
        self.large: list[tuple[int, Callable[[], Place]]] = []  # sizes, and how to guard each
        self.generators = Generators()
        self.unguarded: str | None = None  # something that was read, but is in no place
        self.reader = Origin.USER
        self._compares_arrays = compares_arrays
        self._outside: dict[int, tuple[str, Any]] = {}
        self._assigned: set[int] = set()  # the run's own objects that it put in outside places
        self._functions: dict[int, list[tuple[Any, type | None, str]]] = {}  # by their code

    def is_outside(self, value: Any) -> bool:
        return id(value) in self._outside

    def label(self, value: Any) -> str:
        return self._outside[id(value)][0]

    def changed(self) -> list[Place]:
        """The places that hold something else than when they were first used."""
        return [place for place in self.places.values() if place.has_changed()]

    def undo(self) -> None:
        """Take back what the user's code changed. Of overlapping places, the first counts."""
        for place in reversed(self.places.values()):
            if place.is_ours:
                place.restore(place.value)

    def _reach(self, label: str, value: Any) -> Any:
        """Note that `value` is an outside object, and give it."""
        kind = type(value)
        if id(value) in self._outside or issubclass(kind, IMMUTABLE) or kind is object:
            return value
        if id(value) in self._assigned or _is_traced(value):
            return value
        self._outside[id(value)] = label, value
        if kind is types.FunctionType:
            self._functions.setdefault(id(value.__code__), []).append((value, None, ""))
            self._outside[id(value.__globals__)] = "globals()", value.__globals__
        elif kind in (types.MethodType, types.BuiltinMethodType):
            self._reach(label, getattr(value, "__func__", None))
            self._reach(label, value.__self__)
        elif issubclass(kind, type):
            self._reach_methods(value)
        elif is_generator(value):
            self.generators.add(value)
        elif not is_native(kind):
            self._reach(kind.__name__, kind)
        else:  # a compiled wrapper, such as that of functools.cache
            self._reach(label, own_attributes(value).get("__wrapped__"))
        return value

    def _reach_methods(self, kind: type) -> None:
        """Operators and `super()` run methods that no instruction names, so all are listed."""
        for base in kind.__bases__:
            self._reach(base.__name__, base)
        for name, member in list(vars(kind).items()) if is_followed(kind) else ():
            is_wrapped = type(member) in (property, staticmethod, classmethod)
            for part in gc.get_referents(member) if is_wrapped else [member]:
                if type(part) is types.FunctionType:
                    self._reach(name, part)
                    self._functions[id(part.__code__)].append((part, kind, name))

    def _add_array(self, label: str, array: Any, identity: tuple[Any, ...]) -> None:
        known = (Content, *identity), (Content, id(array.base))
        if not self._compares_arrays or any(key in self.places for key in known):
            return
        self.arrays.append(array)
        if array.dtype.hasobject:
            self.unguarded = label
        if is_large(array):
            self.large.append((array.nbytes, functools.partial(Content, label, array)))
        else:
            place = self.places[Content, *identity] = Content(label, array)
            place.is_ours = self.reader in _OWN_CODE

    def _note(
        self, kind: type[Place], label: str, holder: Any, key: Any = None, is_read: bool = True
    ) -> Place:
        """The place, which remembers what it held when it was first used."""
        place = self.places.get((kind, id(holder), key))
        if place is None:
            place = kind(label, holder, key)
            place.is_read = is_read
            self._add(place)
        elif kind in (Length, Items):  # adding to it did not replace what it held
            place.is_read |= is_read
        elif (now := place.now()) is not place.value and type(now) is not types.MethodType:
            self._assigned.add(id(now))
        # A container that escapes may be written to where that cannot be seen.
        place.is_ours |= self.reader in _OWN_CODE and (kind is Items or not is_read)
        return place

    def _add(self, place: Place) -> None:
        kind, holder = type(place), place.holder
        whole = self.places.get((Items, id(holder), None)) if kind in (Item, Length) else None
        if whole is not None and (whole.is_read or kind is Length or type(holder) is not dict):
            whole.is_read = True  # the run may have changed it since, so only `whole` is reliable
            return
        # A traced tensor that was parked there must be free to die with the trace.
        held = place.value if kind is Items else [place.value]
        if len(self.places) < MAX_PLACES and not any(map(_is_traced, held)):
            self.places[kind, id(holder), place.key] = place
        else:
            self.unguarded = place.label


def _is_traced(value: Any) -> bool:
    return issubclass(type(value), BaseTensor) and bool(tracing_only(value._node.scopes))


def is_large(array: Any) -> bool:
    return issubclass(type(array), np.ndarray) and array.nbytes > SMALL_ARRAY_BYTES
