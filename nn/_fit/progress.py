"""All that `fit` prints: the progress bar, and warnings."""

from __future__ import annotations

import sys
import time
import warnings
from collections.abc import Iterable, Iterator
from typing import Any

from .._history import History

_QUIET_SECONDS = 1.0  # unless a bar is asked for, a shorter run shows none
_REFRESH_SECONDS = 0.1


class Progress:
    """The interface of the progress bar. This base class shows nothing."""

    def strides(self, batches: int) -> Iterable[int]:
        """Split a number of batches into the groups that run between two updates of the bar."""
        return (batches,)

    def advance(self, batches: int) -> None:
        pass

    def describe(self, history: History) -> None:
        pass

    def close(self) -> None:
        pass


HIDDEN = Progress()


class Bar(Progress):
    """Counts batches, so that it also moves during a long epoch.

    The number of `batches` in an epoch is None if a stream does not tell it.
    """

    def __init__(self, done: int, epochs: int, batches: int | None, delay: float) -> None:
        self._epochs, self._batches, self._delay = epochs, batches, delay
        self._count, self._stride = done * (batches or 0), 1
        self._epoch_began = self._count
        self._started = time.perf_counter()
        self._bar: Any = None
        self._history = History()

    def strides(self, batches: int) -> Iterator[int]:
        while batches:
            count, started = min(batches, self._stride), time.perf_counter()
            yield count
            seconds = max(time.perf_counter() - started, 1e-6)
            self._stride = max(1, int(count * _REFRESH_SECONDS / seconds))
            self.advance(count)
            batches -= count

    def advance(self, batches: int) -> None:
        self._count += batches
        if self._bar is not None:
            self._bar.update(batches)
        elif time.perf_counter() - self._started >= self._delay:
            from tqdm import tqdm

            self._bar = tqdm(initial=self._count, total=self._total(), bar_format=self._format())
            self._show_history()

    def describe(self, history: History) -> None:
        """Call this after each epoch, which tells how many batches the next will have."""
        self._history, self._batches = history, self._count - self._epoch_began
        self._count = self._epoch_began = history.epochs * self._batches
        if self._bar is not None:
            self._bar.n, self._bar.total = self._count, self._total()
            self._bar.bar_format = self._format()
            self._show_history()

    def _total(self) -> int | None:
        return self._batches and self._epochs * self._batches

    def _format(self) -> str:
        if self._batches is None:
            return "{desc}{n} batches, {elapsed}{postfix}"
        return "{desc}{percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}"

    def _show_history(self) -> None:
        self._bar.set_description(f"epoch {self._history.epochs}/{self._epochs}", refresh=False)
        self._bar.set_postfix_str(self._history._latest(), refresh=False)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()


def progress_for(wanted: bool | None, done: int, epochs: int, batches: int | None) -> Progress:
    """If `wanted` is None, a bar is shown only in a terminal or a notebook."""
    if wanted is None:
        is_watched = "ipykernel" in sys.modules or (sys.stderr and sys.stderr.isatty())
        return Bar(done, epochs, batches, _QUIET_SECONDS) if is_watched else HIDDEN
    return Bar(done, epochs, batches, 0.0) if wanted else HIDDEN


def warn(message: str) -> None:
    """Warn, pointing at the user's own call."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(("nn.", "numpy.")):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, RuntimeWarning, stacklevel=level)
