"""Decides which dataclass arguments of a compiled function are taken apart.

A dataclass may be a state or a batch, whose arrays should be traced. It may as well be a
configuration, whose values steer Python code, or an object that is changed or used by identity.
Left whole, it is a static argument, which is always right but compiles again for each instance. So
one that holds arrays, or whose class the function returns, is taken apart first. It is left whole
if the function then fails, or could have noticed that it got a copy.
"""

from __future__ import annotations

import contextlib
import enum
from collections import Counter
from typing import Any

import numpy as np

from .._capture.places import Item
from .._capture.reads import Reads
from .._core import is_numeric
from .._ir.records import is_record
from .._ir.tree import Structure, flatten, holding, statics
from .._numpy_api.tensor import Tensor

_MOST_OUTSIDE = 64  # instances of one class; they are kept alive so that their ids stay theirs


class Traced(enum.Enum):
    """Which fields of a class are traced."""

    ARRAYS_AND_FLOATS = enum.auto()
    ARRAYS = enum.auto()
    NONE = enum.auto()


class Opened:
    """The dataclasses of one call that were taken apart, and the classes of the others."""

    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        self.records: dict[int, Any] = {}
        self.whole: set[type] = set()
        self.with_floats: set[type] = set()

    @property
    def kinds(self) -> set[type]:
        return set(map(type, self.records.values()))

    def opens(self, record: Any) -> bool:
        is_open = self.policy.opens(record)
        if is_open:
            self.records[id(record)] = record
        else:
            self.whole.add(type(record))
        return is_open

    def is_static(self, value: Any, kind: type, _: str) -> bool:
        if _is_scalar(value) and kind not in self.policy.traced:
            self.with_floats.add(kind)
            return False
        return not _is_array(value) and not isinstance(value, Tensor)


class Policy:
    """What the traces of one function have shown about its dataclass arguments."""

    def __init__(self) -> None:
        self.traced: dict[type, Traced] = {}  # for the classes that cannot have all fields traced
        self._last_good: dict[type, Traced] = {}
        self._states: set[type] = set()  # classes of which it returns new instances
        self.outside: dict[int, Any] = {}  # instances that it also reaches without its arguments

    def opens(self, record: Any) -> bool:
        kind = type(record)
        if self.traced.get(kind) is Traced.NONE or id(record) in self.outside:
            return False
        if kind in self._states:
            return _holds_data(record)
        return _holds_array(record) and not _holds_tensor(record)

    def take_apart(self, arguments: Any) -> tuple[list[Any], Structure, Opened]:
        opened, seen = Opened(self), list[int]()

        def opens(record: Any) -> bool:
            seen.append(id(record))
            return id(record) not in repeated and opened.opens(record)

        repeated: set[int] = set()
        leaves, structure = flatten(arguments, opens, opened.is_static)
        # The function may ask whether `a is b`.
        repeated = {x for x, count in Counter(seen).items() if count > 1 and x in opened.records}
        if repeated:
            opened = Opened(self)
            leaves, structure = flatten(arguments, opens, opened.is_static)
        return leaves, structure, opened

    def give_way(self, opened: Opened) -> bool:
        """Trace less after a failure. If nothing is left to try, the failure had another cause."""
        if not opened.records:
            self.traced = dict(self._last_good)
            return False
        suspects = opened.kinds - self._states or opened.kinds
        if with_floats := suspects & opened.with_floats:
            self.traced |= dict.fromkeys(with_floats, Traced.ARRAYS)
        else:
            self.traced |= dict.fromkeys(suspects, Traced.NONE)
        return True

    def learn(self, opened: Opened, reads: Reads, results: list[Any], structure: Structure) -> bool:
        """Take note of a trace that ran to its end, and say whether it must be made again."""
        kinds = opened.kinds
        if kinds and _inspects_objects(reads):
            self.traced |= dict.fromkeys(kinds, Traced.NONE)
            return True

        reached = {key: x for key, (_, x) in reads._outside.items() if type(x) in kinds}
        self.outside |= reached
        counts = Counter(map(type, self.outside.values()))
        if too_many := [kind for kind in counts if counts[kind] > _MOST_OUTSIDE]:
            self.traced |= dict.fromkeys(too_many, Traced.NONE)
        if too_many or not reached.keys().isdisjoint(opened.records):
            return True

        states = _classes_made(reads, results, structure) & (kinds | opened.whole) - self._states
        self._states |= states
        were_held_back = states & (opened.whole | self.traced.keys())
        self.traced = {kind: x for kind, x in self.traced.items() if kind not in states}
        if not were_held_back:
            self._last_good = dict(self.traced)
        return bool(were_held_back)


def note_statics(reads: Reads, structure: Structure) -> None:
    """The classes and static fields of the arguments are outside objects, as static leaves are."""
    for value in statics(structure):
        reads.escape(reads._reach("an argument", value))


def made_anew(reads: Reads, results: list[Any]) -> dict[int, tuple[list[Any], Structure]]:
    """By place, the parts of each dataclass of constant arrays that the run made and returned.

    Each call must give a new one, or a write to one result would show in the next.
    """
    return {
        place: flatten(x, lambda record: not reads.is_outside(record))
        for place, x in enumerate(results)
        if is_record(type(x)) and not reads.is_outside(x) and _holds_array(x)
    }


def _classes_made(reads: Reads, results: list[Any], structure: Structure) -> set[type]:
    """The dataclasses of which the results hold an instance that the run made."""
    kept = statics(structure)
    made = {x for x in kept if isinstance(x, type)}

    def is_new(record: Any) -> bool:
        if not reads.is_outside(record):
            made.add(type(record))
        return not reads.is_outside(record)

    with contextlib.suppress(ValueError):  # a cycle
        flatten([results, kept], is_new)
    return made


def _inspects_objects(reads: Reads) -> bool:
    """Whether the user's code names what could tell a copy or a stand-in from the original."""
    names = {place.key for place in reads.places.values() if type(place) is Item}
    tests_types = not names.isdisjoint(["isinstance", "type"])
    return "id" in names or (tests_types and reads.is_outside(np.ndarray))


def _is_array(value: Any) -> bool:
    return type(value) is np.ndarray and is_numeric(value.dtype)


def _is_scalar(value: Any) -> bool:
    is_numpys = isinstance(value, np.generic) and is_numeric(value.dtype)
    return is_numpys or type(value) in (float, complex)


_holds_array = holding(_is_array)
_holds_tensor = holding(lambda x: isinstance(x, Tensor))
_holds_data = holding(lambda x: isinstance(x, Tensor) or _is_array(x) or _is_scalar(x))
