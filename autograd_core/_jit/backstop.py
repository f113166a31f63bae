"""The backstop behind the guards: trace again now and then, and compare the programs."""

from __future__ import annotations

import inspect
import linecache
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from .._capture.origins import users_line
from .._capture.places import restoring
from .._capture.silence import unnoticed
from .._core import Node
from .arguments import Arguments
from .conditions import Conditions
from .fingerprint import Fingerprint
from .guard import Guard
from .trace import trace_call

# A prime, so that calls which take turns among several compilations get each of them checked.
CALLS_BETWEEN_CHECKS = 997
_REST = 100  # a check that nothing calls for waits this many times as long as the last one took


class Difference(NamedTuple):
    """The user's line at which two traces part. It `is_lasting` if a third is like the second."""

    line: str
    is_lasting: bool


class Backstop:
    """Decides when one function is checked. Its caller takes each call off `calls_left`.

    With an incomplete guard a check is due when no calls are left, or when the rest is over, which
    serves slow steps and notebooks. With a complete guard it needs both.
    """

    def __init__(self) -> None:
        self.calls_left = CALLS_BETWEEN_CHECKS
        self.rests_until = 0.0
        self._has_checked = False

    def is_due(self, guard: Guard) -> bool:
        if self.calls_left > 0:
            return not guard.is_complete and time.perf_counter() > self.rests_until
        self.calls_left = CALLS_BETWEEN_CHECKS
        must_rest = guard.is_complete and self._has_checked
        return not must_rest or time.perf_counter() > self.rests_until

    def add_tests(self, guard: Guard, conditions: Conditions) -> None:
        """Add tests that pass only if no check is due."""
        name = conditions.name
        conditions.tests.append(f"{name(self)}.calls_left > 0")
        if not guard.is_complete:
            conditions.tests.append(f"{name(time.perf_counter)}() <= {name(self)}.rests_until")

    def rest(self, started: float) -> None:
        """Note that the function has just been traced, from the time `started`."""
        now = time.perf_counter()
        self.rests_until = now + _REST * (now - started)

    def check(
        self, f: Callable[..., Any], arguments: Arguments, guard: Guard, expected: Fingerprint
    ) -> Difference | None:
        started = time.perf_counter()
        with restoring(guard.effects), unnoticed():
            trace = trace_call(f, arguments)
            again, is_usual = Fingerprint(trace), trace.tracer.scope.failure is None
            del trace
            differs = is_usual and again.first_difference(expected) is not None
            difference = locate(f, arguments, expected, again) if differs else None
        self._has_checked |= guard.is_complete
        self.rest(started)
        return difference


def locate(
    f: Callable[..., Any], arguments: Arguments, first: Fingerprint, second: Fingerprint
) -> Difference:
    """Trace a third time, noting lines, to find where the first two traces differ."""
    lines: dict[int, tuple[str, int]] = {}

    def note_line(node: Node) -> None:
        if line := users_line():
            lines.setdefault(node.serial, line)

    third = Fingerprint(trace_call(f, arguments, note_line))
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
