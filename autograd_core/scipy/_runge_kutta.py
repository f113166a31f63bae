"""The Runge-Kutta pair of Dormand and Prince, and the choice of its step sizes.

A step has order 5, and its difference from one of order 4 estimates its error. The code has no
branch on the data, so it runs on arrays and on traced tensors.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .._core import Array, real_dtype
from .._ops.indexing import in_range

# The slopes of the solution and of its sensitivities, from a time and their values. With `moves`,
# each tracked parameter is first moved by that many nudges.
System: TypeAlias = Callable[..., Sequence[Array]]

_NODES = (1 / 5, 3 / 10, 4 / 5, 8 / 9, 1.0, 1.0)
_WEIGHTS = (
    (1 / 5,),
    (3 / 40, 9 / 40),
    (44 / 45, -56 / 15, 32 / 9),
    (19372 / 6561, -25360 / 2187, 64448 / 6561, -212 / 729),
    (9017 / 3168, -355 / 33, 46732 / 5247, 49 / 176, -5103 / 18656),
    (35 / 384, 0, 500 / 1113, 125 / 192, -2187 / 6784, 11 / 84),
)
_ERROR = (71 / 57600, 0, -71 / 16695, 71 / 1920, -17253 / 339200, 22 / 525, -1 / 40)

NEVER = -1.5e308  # stands for the time of a failure or a jump where there is none
DEFAULT_MXSTEP = 100_000
DEFAULT_TOLERANCE = 1.49012e-8
_STIFF_STEPS = 200  # after so many, their pace decides whether the end can be reached
_NO_PROGRESS = 1e-11  # steps that stay below this share of the time so far are at a singular point
_EPS = float(np.finfo(np.float64).eps)
_TINY = 1e-300  # keeps a divisor from 0, of which NumPy would warn
_STUCK, _STIFF, _TOO_MANY = 1, 2, 3


def _combined(weights: Sequence[float], slopes: Sequence[Array]) -> Array:
    terms = [weight * slope for weight, slope in zip(weights, slopes, strict=True) if weight]
    return functools.reduce(operator.add, terms)


def _stages(
    system: System, t: Array, end: Array, values: Sequence[Array], slopes: list[Sequence[Array]]
) -> list[list[Array]]:
    """The values at each stage, of which the last is the result. Adds the others' `slopes`."""
    h, stages = end - t, []
    dtype = real_dtype(values[0].dtype)
    short = h if h.dtype == dtype else h.astype(dtype)
    for node, weights in zip(_NODES, _WEIGHTS, strict=True):
        columns = zip(values, zip(*slopes, strict=True), strict=True)
        stages.append([y + short * _combined(weights, column) for y, column in columns])
        if len(stages) < len(_NODES):
            slopes.append(system(end if node == 1 else t + node * h, *stages[-1]))
    return stages


def advance(system: System, y: Array, t: Array, end: Array) -> Array:
    """The solution after one step from `t` to `end`."""
    return _stages(system, t, end, [y], [system(t, y)])[-1][0]


class Progress(NamedTuple):
    """How far the search for step sizes has come. No gradient flows through it."""

    t: Array
    h: Array  # the length of the next step to try
    values: list[Array]
    slopes: list[Array]
    attempts: Array  # since the last output
    stiff_steps: Array  # less the other steps
    stiff_since: Array  # the time from which they were counted
    has_arrived: Array  # at the next output
    failure: Array  # 0, or why it cannot go on
    # For the solution, and each sensitivity but the last: the error of its slope over the
    # tolerance, if the last attempt was accepted and that slope may have jumped in it. Otherwise 0.
    unexplained: list[Array]

    @property
    def goes_on(self) -> Array:
        return ~self.has_arrived & (self.failure == 0)

    def departing(self) -> Progress:
        return self._replace(attempts=np.int64(0), has_arrived=np.False_)


class Control(NamedTuple):
    """`odeint`'s settings, for a solution from the time `first` to the time `last`."""

    first: Array
    last: Array
    rtol: Array
    atol: Array
    h0: float
    hmin: float
    hmax: Array | None
    mxstep: int
    tcrit: Array

    @np.errstate(all="ignore")
    def start(self, system: System, values: list[Array]) -> Progress:
        slopes, h = list(system(self.first, *values)), np.float64(self.h0)
        if not self.h0:  # short enough to change the solution by a hundredth
            pace = largest(self.rtol * abs(slopes[0]) / self.tolerance(abs(values[0])))
            h = np.fmin(1e-4 * abs(self.last - self.first), 0.01 / (pace + _TINY))
            h = np.maximum(h, self._shortest(self.first, 10_000))
        t, zero = self.first, np.int64(0)
        h, smooth = self._limited(h), [np.float64(0)] * max(len(values) - 1, 1)
        return Progress(t, h, values, slopes, zero, zero, t, np.False_, zero, smooth)

    def attempt(self, system: System, old: Progress, target: Array) -> Progress:
        """Try one step towards `target`, and stay at `old.t` if its error is too large."""
        t, stop = old.t, target
        for critical in self.tcrit:
            stop = np.where((critical - t) * (stop - critical) > 0, critical, stop)[()]
        is_cut = abs(stop - t) <= old.h
        end = pick(is_cut, stop, t + np.sign(stop - t) * old.h)
        h, slopes = abs(end - t), [old.slopes]
        *_, before, values = _stages(system, t, end, old.values, slopes)  # type: ignore[arg-type]
        slopes.append(list(system(end, *values)))

        error, is_stiff, unexplained = self._judged(h, t, old.values, before, values, slopes)
        is_good = error <= 1

        # The error grows as h⁵. A step that an output cut short says little of the next one.
        proposed = h * np.fmin(np.fmax(0.9 * (error + _TINY) ** -0.2, 0.2), 10)
        proposed = self._limited(pick(is_good & is_cut, np.maximum(proposed, old.h), proposed))
        t, has_arrived = pick(is_good, end, t), is_good & (end == target)

        is_tiny = h < _NO_PROGRESS * abs(t - self.first)
        stiff_steps = old.stiff_steps + pick((is_stiff | is_tiny) & ~is_cut, 1, -1)
        stiff_steps = pick(is_good, stiff_steps, old.stiff_steps)
        is_due = stiff_steps >= _STIFF_STEPS
        is_reset = is_due | (stiff_steps <= 0)
        reach = abs(t - old.stiff_since) / _STIFF_STEPS * max(self.mxstep, DEFAULT_MXSTEP)
        is_hopeless, attempts = is_due & (abs(self.last - t) > reach), old.attempts + 1
        failure = pick(attempts >= self.mxstep, np.int64(_TOO_MANY), old.failure)
        failure = pick(is_hopeless, pick(is_tiny, np.int64(_STUCK), np.int64(_STIFF)), failure)
        failure = pick(has_arrived, old.failure, failure)
        failure = pick(~is_good & ~(h > 1.5 * self._shortest(t)), np.int64(_STUCK), failure)
        return Progress(
            t,
            np.maximum(proposed, self._shortest(t)),
            [pick(is_good, *pair) for pair in zip(values, old.values, strict=True)],
            [pick(is_good, *pair) for pair in zip(slopes[-1], old.slopes, strict=True)],
            attempts,
            pick(is_reset, np.int64(0), stiff_steps),
            pick(is_reset, t, old.stiff_since),
            has_arrived,
            failure,
            [pick(is_good, x, np.float64(0)) for x in unexplained],
        )

    def _judged(
        self, h: Array, t: Array, old: Any, before: Any, new: Any, slopes: list[Any]
    ) -> tuple[Array, Array, list[Array]]:
        """A step's error in units of the tolerance, and whether stability or a jump limits it.

        The third result is `Progress.unexplained`.
        """
        can_shrink = h > self._shortest(t, 1000)
        error, change, distance = np.float64(0), np.float64(0), np.float64(0)
        has_jump, unexplained = np.False_, []
        for order, column in enumerate(zip(*slopes, strict=True)):
            size = np.maximum(abs(old[order]), abs(new[order]))
            tolerance = self.tolerance(size)
            if order:  # a sensitivity is a sum of terms, which may cancel down to their rounding
                info, peak = np.finfo(size.dtype), size.max()
                tolerance = tolerance + 100 * info.eps * peak
                # One that overflows has no say. The derivative will show it.
                tolerance = pick(peak < info.max / 1e6, tolerance, info.dtype.type(np.inf))
            scale = 1 / tolerance + 0 * size  # NaN where the step overflowed
            found = largest(abs(_combined(_ERROR, column)) * scale)
            # Across a jump in the slope, the estimate is a thousandth of the jump or more, and up
            # to a hundred times too small. It is a far smaller part of a smooth change.
            roughness = 1e5 * found / (largest(abs(column[-1] - column[0]) * scale) + found + _TINY)
            caution = pick(can_shrink & (roughness > 1), np.minimum(roughness, 100), 1.0)
            if order < max(len(old) - 1, 1):
                unexplained.append(pick(roughness > 1, found, np.float64(0)))
            found = h * caution * found
            has_jump = has_jump | ((caution == 100) & (found > 0.01))
            counts = can_shrink & (found > error) & (found < np.inf)
            error = pick(counts, found, error) if order else found
            if order < 2:  # the last two stages have one time, so they show the fastest decay
                change = np.fmax(change, largest(abs(column[-1] - column[-2]) * scale))
                distance = np.fmax(distance, largest(abs(new[order] - before[order]) * scale))
        return error, has_jump | (h * change > distance), unexplained

    def require_success(self, progress: Progress) -> None:
        """Raise if it has failed, and give the time that it reached. Compiled code does so too."""
        too_short = f"needs steps shorter than hmin={self.hmin:g}, " * bool(self.hmin)
        reasons = {
            _STUCK: f"the solution {too_short}grows without bound there, or func has a pole or "
            "gives NaN or inf. Correct func or its arguments, or end t earlier.",
            _STIFF: "the system is stiff, or keeps switching, so the rest would take more than "
            f"{max(self.mxstep, DEFAULT_MXSTEP):,} steps. Raise mxstep, or take implicit steps "
            "with ag.root in an ag.scan.",
            _TOO_MANY: f"mxstep={self.mxstep:,} steps did not reach the next time in t. Raise "
            "mxstep, unless the system is stiff or explodes.",
        }
        for code, reason in reasons.items():
            message = f"scipy.integrate.odeint stopped at t = {{value}}: {reason}"
            require_never(pick(progress.failure == code, progress.t, np.float64(NEVER)), message)

    @property
    def typical(self) -> Array:
        """Below this size, an element counts as small."""
        return self.atol / np.maximum(self.rtol, np.minimum(self.atol, DEFAULT_TOLERANCE))

    def tolerance(self, size: Array) -> Array:
        return self.atol + self.rtol * size

    def _limited(self, h: Array) -> Array:
        return h if self.hmax is None else np.minimum(h, self.hmax)

    def _shortest(self, t: Array, margin: int = 1) -> Array:
        """A shorter step would be lost in the rounding of the time."""
        return self.hmin + margin * 4 * _EPS * (abs(t) + _EPS * abs(self.last - self.first))


def require_never(times: Array, message: str) -> None:
    """Raise, in compiled code too, with a time that is not `NEVER` as the message's `{value}`."""
    in_range(times, low=-1.7e308, high=-1.4e308, message=message)


def largest(x: Array) -> Array:
    found = x.max()
    return found if found.dtype == np.float64 else found.astype(np.float64)


def pick(test: Array, if_true: Any, if_false: Any) -> Array:
    """`np.where` for one truth value, which Python is quicker to choose by if it is known."""
    if isinstance(test, np.bool_):
        return if_true if test else if_false
    return np.where(test, if_true, if_false)
