"""The backstop behind the guards: trace again now and then, and compare the programs."""

from __future__ import annotations

import contextlib
import inspect
import linecache
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from .arguments import Arguments
from .fingerprint import Fingerprint
from .guard import Guard
from .trace import Lines, trace_call

CALLS_BETWEEN_CHECKS = 1000
_REST = 100  # a check that nothing calls for waits this many times as long as the last one took


class Difference(NamedTuple):
    """The user's line at which two traces part. It `is_lasting` if a third is like the second."""

    line: str
    is_lasting: bool


class Backstop:
    """Counts the calls of one compilation. Its caller takes each call off `calls_left`."""

    def __init__(self, fingerprint: Fingerprint, guard: Guard) -> None:
        self._fingerprint, self._guard = fingerprint, guard
        self.calls_left = CALLS_BETWEEN_CHECKS - 1
        self._rests_until = 0.0

    def check(self, f: Callable[..., Any], arguments: Arguments) -> Difference | None:
        """Compare with a new trace, unless the guard is complete and that would cost over 1%."""
        self.calls_left = CALLS_BETWEEN_CHECKS - 1
        started = time.perf_counter()
        if started < self._rests_until and self._guard.is_complete:
            return None
        with self._guard.undoing_effects(), unnoticed():
            trace = trace_call(f, arguments)
            again, is_usual = Fingerprint(trace), trace.tracer.scope.failure is None
            del trace
            differs = is_usual and again.first_difference(self._fingerprint) is not None
            difference = locate(f, arguments, self._fingerprint, again) if differs else None
        now = time.perf_counter()
        self._rests_until = now + _REST * (now - started)
        return difference


def locate(
    f: Callable[..., Any], arguments: Arguments, first: Fingerprint, second: Fingerprint
) -> Difference:
    """Trace a third time, noting lines, to find where the first two traces differ."""
    lines: Lines = {}
    third = Fingerprint(trace_call(f, arguments, lines))
    position = second.first_difference(first) or 0
    serials = third.serials[: position + 1]
    # A difference in the results themselves is put down to the last operation.
    file, number = next((lines[x] for x in reversed(serials) if x in lines), _definition(f))
    text = linecache.getline(file, number).strip()
    line = f"{file}, line {number}" + (f" (`{text}`)" if text else "")
    return Difference(line, third.first_difference(second) is None)


def _definition(f: Any) -> tuple[str, int]:
    code = getattr(inspect.unwrap(f), "__code__", None)
    return (code.co_filename, code.co_firstlineno) if code else (type(f).__name__, 1)


class _Muted:
    """A stream that passes on all that is written to it, except by one thread."""

    def __init__(self, stream: Any) -> None:
        self.stream = stream
        self.thread: int | None = threading.get_ident()

    def write(self, text: str) -> int:
        return len(text) if threading.get_ident() == self.thread else self.stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)


@contextlib.contextmanager
def unnoticed() -> Iterator[None]:
    """Keep a trace that the user did not ask for from printing."""
    sys.stdout = muted = _Muted(sys.stdout)
    try:
        with np.errstate(all="ignore"):
            yield
    finally:
        muted.thread = None
        if sys.stdout is muted:  # another thread may have put its own stream in front
            sys.stdout = muted.stream
