"""`np.pad`, one axis at a time."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from .._core import Array, is_differentiable
from .._ops.shape import along
from .arguments import concrete
from .dispatch import implements
from .tensor import as_tensor

_STATISTICS: dict[str, Callable[..., Array]] = {
    "maximum": np.max,
    "minimum": np.min,
    "mean": np.mean,
    "median": np.median,
}
_OPTION_OF_MODE = {
    "constant": "constant_values",
    "linear_ramp": "end_values",
    "reflect": "reflect_type",
    "symmetric": "reflect_type",
    **dict.fromkeys(_STATISTICS, "stat_length"),
    **dict.fromkeys(["edge", "wrap", "empty"]),
}


def _lengths(given: Any, ndim: int) -> list[list[int]]:
    """A (before, after) pair of lengths for each axis."""
    if isinstance(given, dict):
        pairs = np.zeros((ndim, 2), int)
        for axis, pair in given.items():
            pairs[axis] = pair
        given = pairs
    lengths = concrete(as_tensor(given), "np.pad")
    if lengths.dtype.kind not in "iu":
        raise TypeError(f"np.pad needs whole numbers for lengths, not {given}.")
    if np.any(lengths < 0):
        raise ValueError(f"np.pad cannot take the negative lengths {given}. Slice instead.")
    return np.broadcast_to(lengths, (ndim, 2)).tolist()


def _reflect_odd(a: Array, axis: int, widths: list[int], repeats_edge: bool) -> Array:
    skipped = 0 if repeats_edge else 1
    period = a.shape[axis] - skipped
    for width in widths:  # each round pads the front and then flips, so two pad both ends
        for done in range(0, width, period):
            inside = a[along(axis, slice(skipped, skipped + min(period, width - done)))]
            a = np.concatenate([2 * a[along(axis, slice(1))] - np.flip(inside, axis), a], axis)
        a = np.flip(a, axis)
    return a


def _front_padding(a: Array, axis: int, width: int, mode: str, setting: Any) -> Array:
    """The padding for the front of `a`. The caller broadcasts it to `width`."""
    if mode == "linear_ramp":
        return np.linspace(setting, a[along(axis, 0)], width, False, False, a.dtype, axis)
    if mode in _STATISTICS:
        value = _STATISTICS[mode](a[along(axis, slice(setting))], axis, keepdims=True)
        return value if is_differentiable(a.dtype) else np.round(value)
    return setting


@implements(np.pad)
def pad(array: Array, pad_width: Any, mode: Any = "constant", **options: Any) -> Array:
    if mode not in _OPTION_OF_MODE:
        raise ValueError(f"np.pad on a tensor takes the modes {', '.join(_OPTION_OF_MODE)}.")
    option = options.pop(_OPTION_OF_MODE[mode] or "", None)
    if options:
        raise ValueError(f"np.pad does not take {', '.join(options)}= in mode {mode!r}.")
    settings: Any
    if mode in _STATISTICS:
        settings = [[None, None]] * array.ndim if option is None else _lengths(option, array.ndim)
    elif mode in ("constant", "linear_ramp", "empty"):
        settings = np.broadcast_to(as_tensor(0 if option is None else option), (array.ndim, 2))
    elif option not in (None, "even", "odd"):
        raise ValueError(f"reflect_type must be 'even' or 'odd', not {option!r}.")

    a = array
    for axis, widths in enumerate(_lengths(pad_width, a.ndim)):
        if not any(widths):
            continue
        if a.shape[axis] == 0 and mode not in ("constant", "empty"):
            raise ValueError(f"np.pad cannot extend an empty axis in mode {mode!r}.")
        if mode in ("reflect", "symmetric") and option == "odd" and a.shape[axis] > 1:
            a = _reflect_odd(a, axis, widths, mode == "symmetric")
        elif mode in ("edge", "wrap", "reflect", "symmetric"):
            a = np.take(a, np.pad(np.arange(a.shape[axis]), widths, mode), axis)
        else:
            margins, sides = [], (a, np.flip(a, axis))
            for width, setting, side in zip(widths, settings[axis], sides, strict=True):
                margin = as_tensor(_front_padding(side, axis, width, mode, setting), a.dtype)
                shape = (*a.shape[:axis], width, *a.shape[axis + 1 :])
                margins.append(np.broadcast_to(margin, shape))
            after = np.flip(margins[1], axis) if mode == "linear_ramp" else margins[1]
            a = np.concatenate([margins[0], a, after], axis)
    return a.copy() if a is array else a
