"""Differences, integrals, interpolation and convolution of sampled data."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from .._core import Array, is_complex
from .._ops import convolution
from .._ops.complex_parts import conj, from_parts
from .._ops.shape import along
from .arguments import floating, on_axis, operand, refuse_complex, require
from .dispatch import implements
from .shapes import at_least
from .tensor import as_tensor


def _neighbours(a: Array, axis: int) -> tuple[Array, Array]:
    axis = normalize_axis_index(axis, a.ndim)
    return a[along(axis, slice(-1))], a[along(axis, slice(1, None))]


@implements(np.diff)
def diff(
    a: Array, n: int = 1, axis: int = -1, prepend: Array = None, append: Array = None
) -> Array:
    if n < 0:
        raise ValueError(f"diff: the order cannot be negative, but is {n}.")
    a = as_tensor(a)
    if n and (prepend is not None or append is not None):
        axis = normalize_axis_index(axis, a.ndim)
        edge = (*a.shape[:axis], 1, *a.shape[axis + 1 :])
        parts = [as_tensor(x) for x in (prepend, a, append) if x is not None]
        a = np.concatenate([x if x.ndim else np.broadcast_to(x, edge) for x in parts], axis)
    for _ in range(n):
        before, after = _neighbours(a, axis)
        a = after != before if a.dtype == bool else after - before
    return a


@implements(np.ediff1d)
def ediff1d(ary: Array, to_end: Array = None, to_begin: Array = None) -> Array:
    steps = diff(as_tensor(ary).ravel())
    parts = [x for x in (to_begin, steps, to_end) if x is not None]
    return np.concatenate(parts, axis=None, dtype=steps.dtype)


def _finite_differences(f: Array, spacing: Array, edge_order: int) -> Array:
    """The derivative along the last axis, from a parabola through three adjacent points."""
    length = f.shape[-1]
    if length <= edge_order:
        raise ValueError(f"gradient needs {edge_order + 1} points along an axis, not {length}.")
    if np.ndim(spacing) == 0:
        inside = (f[..., 2:] - f[..., :-2]) / (2 * spacing)
        first, last = diff(f[..., : edge_order + 1]), diff(f[..., -edge_order - 1 :])
        first, last = first / spacing, last / spacing
    elif spacing.shape == (length,):
        steps = diff(floating(spacing))
        secants = diff(f) / steps
        (left, right), (behind, ahead) = _neighbours(secants, -1), _neighbours(steps, -1)
        inside = left * (ahead / (behind + ahead)) + right * (behind / (behind + ahead))
        first, last = secants[..., :1], secants[..., -1:]
    else:
        raise ValueError(
            f"gradient: coordinates of shape {spacing.shape} do not fit {length} points."
        )
    first, last = first[..., :1], last[..., -1:]
    if edge_order == 2:  # on a parabola, a secant's slope is the mean of the slopes at its ends
        first, last = 2 * first - inside[..., :1], 2 * last - inside[..., -1:]
    return as_tensor(np.concatenate([first, inside, last], -1), f.dtype)


@implements(np.gradient)
def gradient(f: Array, *varargs: Array, axis: Any = None, edge_order: int = 1) -> Any:
    if edge_order not in (1, 2):
        raise ValueError(f"gradient: edge_order must be 1 or 2, not {edge_order}.")
    f = floating(f)
    axes = range(f.ndim) if axis is None else normalize_axis_tuple(axis, f.ndim)
    spacings = [operand(x) for x in varargs] or [1.0]
    if len(spacings) == 1 and np.ndim(spacings[0]) == 0:
        spacings *= len(axes)
    if len(spacings) != len(axes):
        raise TypeError(f"gradient takes one spacing, or one for each of the {len(axes)} axes.")
    slopes = tuple(
        np.moveaxis(_finite_differences(np.moveaxis(f, axis, -1), spacing, edge_order), -1, axis)
        for axis, spacing in zip(axes, spacings, strict=True)
    )
    return slopes[0] if len(slopes) == 1 else slopes


@implements(np.trapezoid)
def trapezoid(y: Array, x: Array = None, dx: Array = 1.0, axis: int = -1) -> Array:
    y = as_tensor(y)
    if x is not None:
        x = as_tensor(x)
        along_y = normalize_axis_index(axis, y.ndim)
        dx = on_axis(diff(x), along_y, y.ndim) if x.ndim == 1 else diff(x, axis=axis)
    before, after = _neighbours(y, axis)
    return (dx * (before + after) / 2.0).sum(axis)


@implements(np.unwrap)
def unwrap(p: Array, discont: Array = None, axis: int = -1, *, period: Array = 2 * np.pi) -> Array:
    p = as_tensor(p, np.result_type(as_tensor(p), operand(period)))
    refuse_complex(p, discont)
    steps = diff(p.detach(), axis=axis)
    turns = np.sign(steps) * np.ceil(abs(steps) / period - 0.5)  # half a period does not wrap
    turns = np.where(abs(steps) < (period / 2 if discont is None else discont), 0, turns)
    if p.size == 0:
        return p.copy()
    total = np.cumulative_sum(turns, axis=axis, include_initial=True)
    return as_tensor(p - total * period, p.dtype)


@implements(np.interp)
def interp(
    x: Array, xp: Array, fp: Array, left: Array = None, right: Array = None, period: Array = None
) -> Array:
    refuse_complex(x, xp, period, what="positions")
    if is_complex((fp := as_tensor(fp)).dtype):

        def of(part: Any) -> Array:
            low, high = (end if end is None else part(as_tensor(end)) for end in (left, right))
            return interp(x, xp, part(fp), low, high, period)

        return from_parts(of(np.real), of(np.imag))
    refuse_complex(left, right, what="end values for a real fp")
    x, xp, fp = (as_tensor(values, float) for values in (x, xp, fp))
    if xp.ndim != 1 or xp.shape != fp.shape or xp.size == 0:
        raise ValueError(
            f"interp: xp and fp must be vectors of one length, not {xp.shape} and {fp.shape}."
        )
    if period is not None:
        require(period != 0, "interp: the period cannot be zero.")
        period, left, right = abs(period), None, None
        x, order = x % period, np.argsort(xp % period)
        xp, fp = (xp % period)[order], fp[order]
        xp = np.concatenate([xp[-1:] - period, xp, xp[:1] + period])
        fp = np.concatenate([fp[-1:], fp, fp[:1]])

    interval = np.searchsorted(xp, x, "right") - 1
    start = np.clip(interval, 0, max(xp.size - 2, 0))
    end, knot = np.minimum(start + 1, xp.size - 1), np.maximum(interval, 0)
    x_knot, f_knot, f_start, f_end = (
        np.take(*pair) for pair in ((xp, knot), (fp, knot), (fp, start), (fp, end))
    )
    with np.errstate(all="ignore"):
        y = (f_end - f_start) / (np.take(xp, end) - np.take(xp, start)) * (x - x_knot) + f_knot
        # Next to an infinite value, or between equal knots, the slope is NaN. Use fp itself.
        y = np.where(np.isnan(y) & (x == x), np.where(x == x_knot, f_knot, f_start + f_end), y)
    y = np.where(x < xp[0], fp[0] if left is None else left, y)
    return np.where(x > xp[-1], fp[-1] if right is None else right, y)


def _convolved(a: Array, v: Array, mode: str, reverses: bool) -> Array:
    a, v = at_least(a, 1), at_least(v, 1)
    if a.ndim > 1 or v.ndim > 1 or not a.size or not v.size:
        raise ValueError(f"convolution takes two non-empty vectors, not {a.shape} and {v.shape}.")
    if mode not in ("full", "same", "valid"):
        raise ValueError(f"mode must be 'full', 'same' or 'valid', not {mode!r}.")
    kernel = conj(v)[::-1] if reverses else v
    result = convolution.convolve(a, kernel, mode="valid" if mode == "valid" else "full")
    if mode != "same":
        return result
    shorter, longer = sorted((a.size, v.size))
    start = shorter // 2 if reverses and a.size < v.size else (shorter - 1) // 2
    return result[start : start + longer]


@implements(np.convolve)
def convolve(a: Array, v: Array, mode: str = "full") -> Array:
    return _convolved(a, v, mode, reverses=False)


@implements(np.correlate)
def correlate(a: Array, v: Array, mode: str = "valid") -> Array:
    return _convolved(a, v, mode, reverses=True)
