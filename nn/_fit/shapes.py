"""Decides which shapes of a stream's batches are worth compiling.

It counts batches and never reads a clock, since compiled and eager steps round differently and a
seeded run must repeat.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from .data import Dataset

MOST_LENGTHS = 24
MOST_SHAPES = 2 * MOST_LENGTHS  # each length may also come with a short last batch
_STEPS_FOR_A_COMPILATION = 500  # so many small eager steps take about as long as compiling one


def shape_key(data: Dataset) -> str:
    return " ".join([f"{each.dtype.char}{each.shape}" for each in data.all_columns])


class ShapePolicy:
    """While shapes are few, each that recurs is compiled. Of many, only the commonest are."""

    def __init__(self) -> None:
        self._forget()

    def _forget(self) -> None:
        self.chosen: set[str] = set()
        self._counts: dict[str, int] = {}
        self._lengths: set[str] = set()  # the shapes without their first axes
        self._since_new = 0  # the batches since the last new shape
        self._has_seen_a_pass = False
        self._in_pass: dict[str, str] = {}  # the lengths of each shape in this pass
        self._batches_in_pass = 0

    @property
    def is_varied(self) -> bool:
        return len(self._lengths) > MOST_LENGTHS or len(self._counts) > MOST_SHAPES

    def start(self, known: Iterable[Dataset]) -> None:
        """Begin a call of `fit`, with all the batches of a list and none of another stream."""
        if self.is_varied:  # the user may have padded the batches since
            self._forget()
        for index, batch in enumerate(known):
            if not index:
                self._forget()
                self._has_seen_a_pass = True
            self._count(batch, shape_key(batch))
        self._in_pass, self._batches_in_pass = {}, 0

    def end_pass(self) -> None:
        """If this pass was made of few shapes that recur, those of earlier data no longer count."""
        if self.is_varied and 4 * len(self._in_pass) <= self._batches_in_pass:
            self._counts = {key: self._counts[key] for key in self._in_pass}
            self._lengths = set(self._in_pass.values())
        self._has_seen_a_pass, self._in_pass, self._batches_in_pass = True, {}, 0

    def admits(self, batch: Dataset, key: str) -> bool:
        """Count this batch, and say whether it runs compiled."""
        count = self._count(batch, key)
        if key not in self.chosen and len(self.chosen) < MOST_SHAPES:
            # The first pass may still bring many shapes, as when it goes from short to long.
            is_settled = self._has_seen_a_pass or self._since_new >= len(self._counts) ** 2
            is_one_of_few = count > 1 and is_settled and not self.is_varied
            if is_one_of_few or count >= _STEPS_FOR_A_COMPILATION:
                self.chosen.add(key)
        return key in self.chosen

    def _count(self, batch: Dataset, key: str) -> int:
        count = self._counts[key] = self._counts.get(key, 0) + 1
        self._since_new = 0 if count == 1 else self._since_new + 1
        self._batches_in_pass += 1
        if key not in self._in_pass:
            self._in_pass[key] = str([each.shape[1:] for each in batch.all_columns])
            self._lengths.add(self._in_pass[key])
        return count

    def saved(self) -> list[Any]:
        """The state as JSON values, with which a resumed run makes the same choices."""
        sets = sorted(self.chosen), sorted(self._lengths)
        return [*sets, dict(self._counts), self._since_new, self._has_seen_a_pass]

    def restore(self, saved: list[Any]) -> None:
        chosen, lengths, self._counts, self._since_new, self._has_seen_a_pass = saved
        self.chosen, self._lengths = set(chosen), set(lengths)
