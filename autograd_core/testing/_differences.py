"""Finite differences with error bars, and the verdict on a claimed slope.

No one step suits every function, so a doubtful slope is measured on a ladder of steps. Where a
function is smooth, neighbouring rungs agree. What they disagree by, times the step, is the size of
the function's rounding or of a kink, and it blurs every longer step too.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
# probe(h) gives f(x + h) - f(x), and the size of the numbers that were subtracted, for each result.
Probe: TypeAlias = Callable[[float], tuple[Floats, Floats]]

TOLERANCE = 1e-4  # relative; a slope that is closer than this is right
SAFETY = 8  # error bars are this many times the noise that was seen
_RATIO = 2.9137  # between rungs; not a round number, so that rounding errors do not repeat
_UNDERFLOW = 1e-300


class Verdict(IntEnum):
    CONFIRMED = 0
    ZERO = 1  # both figures are too small to tell from 0
    UNCLEAR = 2  # a kink, a domain edge, or a slope that drowns in rounding
    WRONG = 3


@dataclass
class Measurement:
    """For each result: the verdict, and the best estimate with its error bar and step."""

    verdict: NDArray[Any]
    slope: Floats
    error: Floats
    step: Floats


def in_double(x: Any) -> NDArray[Any]:
    """A copy as float64, or as complex128."""
    return np.array(x, np.complex128 if np.iscomplexobj(x) else np.float64)


def measure(probe: Probe, x: float, claimed: Floats, eps: float) -> Measurement:
    """Judge the slopes `claimed` at `x`, for a function whose results are rounded to `eps`."""
    scale = max(abs(x), 1.0)
    for reach in dict.fromkeys([scale, min(abs(x), 1.0) or 1.0]):
        glance = _glance(probe, _exact(x, reach * eps ** (1 / 3)), claimed, eps)
        if glance is not None:
            return glance
    return _climb(probe, x, claimed, eps)


def _exact(x: float, step: float) -> float:
    """About `step`, but such that `x + step` and `x - step` are not rounded."""
    return (abs(x) + step) - abs(x)


def _glance(probe: Probe, step: float, claimed: Floats, eps: float) -> Measurement | None:
    """One central difference. Agreement to six digits is no accident, so it needs no error bar."""
    (up, size), (down, _) = probe(step), probe(-step)
    slope, rounding = (up - down) / (2 * step), eps * size / step
    zero = (up == 0) & (down == 0) & (claimed == 0) & (rounding < 1e-3)
    doubt = abs(slope - claimed) + rounding + 1e-4 * abs(up + down) / step  # the last: a kink
    agrees = doubt < 1e-6 * abs(claimed)
    if not np.all(zero | agrees):
        return None
    verdict = np.where(zero, Verdict.ZERO, Verdict.CONFIRMED)
    return Measurement(verdict, slope, doubt, np.full_like(slope, step))


def _ladder(x: float) -> Floats:
    """Falling steps, for functions that vary on the scale of `x` and on the scale of 1."""
    steps: list[float] = []
    for scale in sorted({max(abs(x), 1.0), abs(x), 1.0} - {0.0}, reverse=True):
        step = min([0.4 * scale, *(last / _RATIO for last in steps[-1:])])
        while step > max(1e-14 * scale, 4 * math.ulp(x), _UNDERFLOW):
            steps.append(step)
            step /= _RATIO
    return np.array([_exact(x, step) for step in steps])


def _climb(probe: Probe, x: float, claimed: Floats, eps: float) -> Measurement:
    steps = _ladder(x)
    up, size_up = np.stack([probe(step) for step in steps], axis=1)
    down, size_down = np.stack([probe(-step) for step in steps], axis=1)
    h, size = steps[:, None], np.maximum(size_up, size_down)

    # Richardson's extrapolation of the slope, and of the gap between the two one-sided slopes.
    central, gap, ratio = (up - down) / (2 * h), (up + down) / (2 * h), h[:-1] / h[1:]
    slopes = central[1:] + np.diff(central, axis=0) / (ratio**2 - 1)
    gaps = gap[1:] + np.diff(gap, axis=0) / (ratio - 1)
    # From here on, a row stands for three neighbouring rungs.
    slope, short, size = slopes[1:], h[2:], np.maximum(size[:-2], size[2:])
    scatter = abs(np.diff(slopes, axis=0)) + abs(gaps[1:])
    noise = np.maximum.accumulate((scatter * short)[::-1])[::-1]
    error = SAFETY * (np.maximum(noise, eps * size) + _UNDERFLOW) / short

    still = np.logical_and.accumulate(((up == 0) & (down == 0))[::-1])[::-1]
    # Noise as large as the function is not rounding: the function is too quick for the steps.
    credible = (noise <= 1e-3 * size + SAFETY * eps) & ~still[2:]
    credible[-2:] = False  # too few shorter rungs to have seen the noise
    error = np.where(credible & np.isfinite(error), error, np.inf)

    # A function that does not move is flat, or has rounded its change away against a term near 1.
    extent = np.max(still * h, axis=0)
    is_flat = (extent > 1e-3 * max(abs(x), 1)) & (math.ulp(x) < 1e-3)
    flat_error = np.where(is_flat, 2 * SAFETY * eps * np.maximum(size[-1], 1) / extent, np.inf)
    miss = abs(slope - claimed)
    confirmed = np.any(miss + scatter < TOLERANCE * abs(claimed), axis=0) & ~is_flat

    best = error.argmin(axis=0), np.arange(len(claimed))
    estimate, bar = np.where(is_flat, 0, slope[best]), np.where(is_flat, flat_error, error[best])
    step = np.where(is_flat, extent, short[best[0], 0])
    # A right formula may cancel terms of size f / x, as the one for sin(x) / x does near 0.
    slack = SAFETY * eps * size[-1] / abs(x) if x else 0
    distance = abs(estimate - claimed)
    has_support = np.any((miss <= error) & (error <= distance / 2), axis=0) & ~is_flat
    wrong = np.where(
        np.isfinite(claimed),
        (distance > bar + slack + TOLERANCE * abs(estimate)) & ~has_support,
        bar + slack < 1e-3 * abs(estimate) + math.sqrt(eps),
    )
    zero = abs(claimed) + abs(estimate) + bar < math.sqrt(eps)
    verdict = np.select(
        [confirmed, wrong, zero], [Verdict.CONFIRMED, Verdict.WRONG, Verdict.ZERO], Verdict.UNCLEAR
    )
    return Measurement(verdict, estimate, bar, step)
