"""Finds the places where a sequence repeats itself, as the operations of a Python loop do."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

FEWEST_REPEATS = 4  # three are common without a loop, such as queries, keys and values
_LONGEST_PERIOD = 5000


class Run(NamedTuple):
    start: int
    stop: int
    period: int


def runs_in(tokens: Sequence[Hashable]) -> list[Run]:
    """Runs that do not overlap, in order. A longer run wins, and then a shorter period."""
    numbers: dict[Hashable, int] = {}
    codes = np.array([numbers.setdefault(x, len(numbers)) for x in tokens], np.int32)
    found: dict[tuple[int, int], Run] = {}
    for period in range(1, min(len(codes) // FEWEST_REPEATS, _LONGEST_PERIOD) + 1):
        is_same = codes[period:] == codes[:-period]
        least = (FEWEST_REPEATS - 1) * period
        if np.count_nonzero(is_same) >= least:
            edges = np.flatnonzero(np.diff(is_same, prepend=False, append=False)).reshape(-1, 2)
            for start, stop in edges[edges[:, 1] - edges[:, 0] >= least].tolist():
                found.setdefault((start, stop + period), Run(start, stop + period, period))
    is_free, chosen = np.ones(len(codes), bool), []
    for run in sorted(found.values(), key=lambda run: (run.start - run.stop, run.period)):
        # The runs that were chosen are no shorter, so they can cover only its ends.
        free = run.start + np.flatnonzero(is_free[run.start : run.stop])
        if len(free) >= FEWEST_REPEATS * run.period:
            chosen.append(Run(int(free[0]), int(free[-1]) + 1, run.period))
            is_free[free] = False
    return sorted(chosen)
