"""Traces a call while following what it reads, and decides whether that trace can serve again."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .._capture.places import Place, is_numeric_state, restoring
from .._capture.reads import Reads
from .._capture.silence import unnoticed
from .._numpy_api import warning
from .arguments import Arguments
from .backstop import locate
from .fingerprint import Fingerprint
from .guard import Guard
from .trace import Trace, trace_call


class Uncompilable(Exception):
    """No one program stands for this function. The message says why, and what to do about it."""


class Capture:
    """One trace. Take `trace` and delete it before `guard`, which may trace again."""

    def __init__(
        self, f: Callable[..., Any], arguments: Arguments, needs_data: bool = False
    ) -> None:
        self._f, self._arguments = f, arguments
        self.trace, self._reads = _record(f, arguments, needs_data)
        self.had_data = self.trace.tracer.scope.has_data  # so it met any error of this call
        # Looking for a handler of an error would run a loop in NumPy, so there must be some.
        self.may_handle_errors = self.had_data or self._reads.has_handlers
        self.fingerprint = Fingerprint(self.trace)
        took_a_handler = self.trace.tracer.scope.failure is not None
        self._is_reusable = not self.trace.stored_new_tensors and not took_a_handler

    def undo(self) -> None:
        """Take back what the function assigned and appended."""
        self._reads.undo()

    def guard(self, is_suspect: bool, may_vary: bool = False) -> tuple[Guard, bool]:
        """What a later call must pass to use this trace, and whether any later call may.

        A function `is_suspect` once it is known to read something that no guard sees.
        """
        reads, is_reusable = self._reads, self._is_reusable
        changed = reads.changed()
        is_unsure = is_suspect or reads.unguarded or any(place.is_read for place in changed)
        if is_reusable and is_unsure and not may_vary:
            # The first run may have filled a cache, so it is the second that later calls repeat.
            with unnoticed():
                reads, changed, is_reusable = self._trace_again()
        for place in filter(is_numeric_state, changed if is_reusable else ()):
            warn(
                f"the function changes {place.label}, which happens only while it compiles. Keep "
                "such state in a tensor and update it in place"
            )
        guard = Guard(reads, changed, self.fingerprint.constant_bytes)
        guard.is_complete &= not is_suspect
        return guard, is_reusable

    def _trace_again(self) -> tuple[Reads, list[Place], bool]:
        """The reads of a second trace, what it changed, and whether it is like the first."""
        try:
            with restoring(self._reads.places.values()):
                trace, reads = _record(self._f, self._arguments)
                second, difference = Fingerprint(trace), None
                del trace
                if second.first_difference(self.fingerprint) is not None:
                    difference = locate(self._f, self._arguments, self.fingerprint, second)
                changed = reads.changed()
        except Exception as error:
            self.undo()
            raise Uncompilable(_varies(f"raises {error!r} when it runs again")) from error
        if difference is not None and not difference.is_lasting:
            self.undo()
            state = [f"changes {place.label} and " for place in changed if place.is_read][:1]
            raise Uncompilable(
                _varies(f"{''.join(state)}computes something else in each run at {difference.line}")
            )
        return reads, changed, difference is None


def _varies(how: str) -> str:
    return (
        f"the function {how}. Draw random numbers from ag.random, keep state in a tensor, and "
        "pass anything else that changes as an argument"
    )


def _record(
    f: Callable[..., Any], arguments: Arguments, needs_data: bool = False
) -> tuple[Trace, Reads]:
    pairs = zip(arguments.leaves, arguments.places, strict=True)
    reads = Reads([f, *(leaf for leaf, place in pairs if place is None)])
    try:
        trace = trace_call(f, arguments, None, reads, needs_data)
        if reads.generators.have_drawn():
            raise TypeError(
                "ag.jit: the function draws from np.random or random, and every later call would "
                "repeat those numbers. Use ag.random, or draw outside and pass the numbers in."
            )
        if reads.consumed is not None:
            raise TypeError(
                f"ag.jit: the function takes the next item of the iterator {reads.consumed}, and "
                "every later call would repeat it. Pass the item in instead."
            )
        if trace.tracer.scope.refusal is not None:
            raise Uncompilable(f"the function caught this error: {trace.tracer.scope.refusal}")
        if reads.traps_float_errors:
            raise Uncompilable(
                "the function tells np.errstate to raise, which compiled code never does. Test "
                "the result with np.isfinite instead"
            )
    except BaseException:
        reads.undo()
        raise
    return trace, reads


def warn(message: str) -> None:
    warning.warn(f"ag.jit: {message}.")
