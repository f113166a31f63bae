"""Finds out, as a program runs, whether threads make it quicker. Its results are the same anyway.

That depends on how quickly the cores pass data to each other, and on what else they are doing.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from time import perf_counter

_TRIAL = 5  # steps that are timed each way
_SHORT_TRIAL, _CLEARLY_SLOWER = 2, 1.25  # steps, and their ratio to the usual time
_FIRST_TRIAL_AFTER = 20  # steps
_TRIALS_COST = 0.01  # of the time, at most
_ALWAYS_THREADED_FROM = 0.02  # seconds in a step


class ThreadTuner:
    def __init__(self) -> None:
        self.is_threaded = True
        self._untimed = _FIRST_TRIAL_AFTER
        self._seconds: list[float] = []

    def run(self, times: int, steps: Callable[[int, bool], None]) -> None:
        """Call `steps(count, is_threaded)` until the counts add up to `times`."""
        while times:
            count, started = min(times, self._untimed) or 1, perf_counter()
            steps(count, self.is_threaded)
            times -= count
            if self._untimed:
                self._untimed -= count
            else:
                self._record(perf_counter() - started)

    def _record(self, seconds: float) -> None:
        self._seconds.append(seconds)
        if len(self._seconds) == _TRIAL:
            if self.is_threaded and min(self._seconds) > _ALWAYS_THREADED_FROM:
                self._untimed = sys.maxsize
            else:
                self.is_threaded = not self.is_threaded
        elif len(self._seconds) >= _TRIAL + _SHORT_TRIAL:
            tried = self._seconds[_TRIAL:]
            usual, other = _median(self._seconds[:_TRIAL]), _median(tried)
            # Only a trial without threads may end early: they can take a few steps to wake.
            is_lost = not self.is_threaded and min(tried) > _CLEARLY_SLOWER * usual
            if len(tried) < _TRIAL and not is_lost:
                return
            if other > usual:
                self.is_threaded = not self.is_threaded
            lost = min(abs(other - usual) / max(min(other, usual), 1e-9), 2)
            self._untimed, self._seconds = int(_TRIAL * max(lost, 0.1) / _TRIALS_COST), []


def _median(seconds: list[float]) -> float:
    return sorted(seconds)[len(seconds) // 2]
