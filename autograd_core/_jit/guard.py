"""Tells whether the Python values that a trace read are still the same."""

from __future__ import annotations

from .._capture.places import Items, Length, Place
from .._capture.reads import Reads
from .conditions import Conditions


class Guard:
    """Made from a trace's reads, the places that it changed, and the size of its constants.

    It `is_complete` if its tests cover all that the trace read.
    """

    def __init__(self, reads: Reads, changed: list[Place], constant_bytes: int) -> None:
        self.arrays = reads.arrays
        self.effects = changed
        for place in changed:
            place.value = place.now()
        # A counter or a log that the function keeps would never be found the same again.
        left_out = {place for place in changed if place.is_read}
        self.is_complete = not reads.unguarded and not left_out
        self._places = [
            place
            for place in reads.places.values()
            if place not in left_out and (place.is_read or not isinstance(place, Length | Items))
        ]
        # Comparing a large array on each call is slow. It is done only if the program holds
        # constants of a similar size, which takes about as long to read.
        affordable = [make() for size, make in reads.large if size <= 8 * constant_bytes]
        self._places += affordable
        self.is_complete &= len(affordable) == len(reads.large)
        conditions = Conditions()
        self.add_tests(conditions)
        self._holds = conditions.function()

    def add_tests(self, conditions: Conditions) -> None:
        """Add tests of identity. If one fails, `change` checks whether the values differ."""
        conditions.tests += [place.test(conditions.name) for place in self._places]

    def change(self) -> str | None:
        """The name of something that has changed, or None."""
        if self._holds():
            return None
        return next((place.label for place in self._places if place.has_changed()), None)
