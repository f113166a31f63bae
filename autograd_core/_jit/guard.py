"""Tells whether the Python values that a trace may have read are still the same."""

from __future__ import annotations

import operator
import sys
import warnings
from keyword import iskeyword
from typing import Any

import numpy as np

from .._ir.captured_values import ATOMS, MAX_PLACES, CapturedValues, Place, random_state
from .._numpy_api.tensor import Tensor
from .conditions import Conditions

_ALWAYS_COMPARED_BYTES = 1 << 20


class Guard:
    """It notes the captured values before tracing, and `finish` is called afterwards."""

    def __init__(self, roots: list[Any]) -> None:
        self._captured = captured = CapturedValues(roots)
        self._draws = [random_state(generator) for generator in captured.generators]
        self._arrays = _snapshots(captured.arrays, 0, _ALWAYS_COMPARED_BYTES)
        self.is_repeatable = True
        if captured.iterators and "next" in captured.names:
            raise TypeError(
                f"ag.jit: the function calls next() and can reach the iterator "
                f"{captured.iterators[0]}, whose item would be frozen. Pass the item in instead."
            )
        if captured.makes_generator:
            warn("numbers from a new default_rng() are drawn once and then frozen. Use ag.random")
        if captured.is_truncated:
            warn(
                f"the function reaches over {MAX_PLACES:,} outside values; the rest are not watched"
            )

    def undo(self) -> None:
        """Undo a failed trace: restore what it assigned, and remove tensors that it appended."""
        captured = self._captured
        for place in captured.places.values():
            if not _is_same(place):
                put: Any = setattr if place.get is getattr else operator.setitem
                put(place.holder, place.key, place.value)
        for _, found, length in captured.containers:
            if isinstance(found, list):
                found[length:] = [item for item in found[length:] if not isinstance(item, Tensor)]

    def finish(self, constant_bytes: int) -> None:
        """Refuse or ignore what the function itself changed, and guard everything else."""
        captured = self._captured
        if self._draws != [random_state(generator) for generator in captured.generators]:
            raise TypeError(
                "ag.jit: the function draws from np.random or random, and every later call would "
                "repeat those numbers. Use ag.random, or draw outside and pass the numbers in."
            )
        # A container that the function grows is a log or a cache, not an input.
        grown = {id(found) for _, found, length in captured.containers if len(found) != length}
        self._containers = [entry for entry in captured.containers if id(entry[1]) not in grown]
        self._places = [
            place for place in captured.places.values() if id(place.holder) not in grown
        ]

        counters = [p for p in self._places if not _is_same(p) and _is_number(p.value)]
        self._places = [p for p in self._places if _is_same(p) or not _is_number(p.value)]
        self.is_repeatable = all(map(_is_same, self._places))
        written = [label for label, array, content in self._arrays if array.tobytes() != content]
        for label in [place.label for place in counters] + written:
            warn(
                f"the function changes {label}, which happens only while it compiles. Keep such "
                "state in a tensor and update it in place"
            )
        self._arrays = [entry for entry in self._arrays if entry[0] not in written]
        # Comparing a large array on each call is slow. It is done only if the program holds
        # constants of a similar size, which takes about as long to read.
        self._arrays += _snapshots(captured.arrays, _ALWAYS_COMPARED_BYTES, 8 * constant_bytes)

        conditions = Conditions()
        self.add_tests(conditions)
        self.holds = conditions.function()
        del self._captured

    def add_tests(self, conditions: Conditions) -> None:
        """Add tests of identity. If one fails, `change` checks whether the values differ."""
        name = conditions.name
        for _, get, holder, key, value in self._places:
            if get is not getattr:
                now = f"{name(holder)}[{name(key)}]"
            elif key.isascii() and key.isidentifier() and not iskeyword(key):
                now = f"{name(holder)}.{key}"
            else:
                now = f"getattr({name(holder)}, {name(key)})"
            conditions.tests.append(f"{now} is {name(value)}")
        conditions.tests += [f"len({name(found)}) == {n}" for _, found, n in self._containers]
        conditions.tests += [f"{name(a)}.tobytes() == {name(was)}" for _, a, was in self._arrays]

    def change(self) -> str | None:
        """The name of something that has changed, or None."""
        if self.holds():
            return None
        for place in self._places:
            if not _is_same(place):
                return place.label
        for label, container, length in self._containers:
            if len(container) != length:
                return label
        for label, array, content in self._arrays:
            if array.tobytes() != content:
                return label
        return None


def warn(message: str) -> None:
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("autograd_core."):
        frame, level = frame.f_back, level + 1
    warnings.warn(f"ag.jit: {message}.", RuntimeWarning, stacklevel=level)


def _snapshots(
    arrays: list[tuple[str, Any]], above: int, up_to: int
) -> list[tuple[str, Any, bytes]]:
    return [
        (label, array, array.tobytes()) for label, array in arrays if above < array.nbytes <= up_to
    ]


def _is_same(place: Place) -> bool:
    now, then = place.now(), place.value
    return now is then or (
        isinstance(now, ATOMS) and type(now) is type(then) and repr(now) == repr(then)
    )


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float | np.number) and not isinstance(value, bool)
