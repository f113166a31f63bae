"""Resizes signals, images and volumes, one axis at a time."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

import autograd_core as ag

from .._arguments import Data, inexact, integer, number, positive
from .common import composite_method, settings_text
from .module import Module
from .windows import Size

_NEAREST = {"nearest": 0.0, "nearest-exact": 0.5}  # where in an output element its value is taken
_LINEAR = {"linear": 1, "bilinear": 2, "trilinear": 3}  # the axes of space


@ag.fused
def resized(x: Data, size: Sequence[int], steps: Sequence[float], mode: str, aligns: bool) -> Data:
    """One element of the result is `steps` elements of `x` from the next, along each axis."""
    y = np.moveaxis(x, 1, -1)  # that is how a convolution leaves them in memory
    for axis, (length, step) in reversed(list(enumerate(zip(size, steps, strict=True), 1))):
        if mode in _NEAREST:
            y = _nearest(y, axis, length, step, _NEAREST[mode])
        elif length != y.shape[axis]:
            y = _linear(y, axis, length, step, aligns)
    return np.moveaxis(y if y.shape[1:-1] != x.shape[2:] else y.copy(), -1, 1)


def _nearest(x: Data, axis: int, length: int, step: float, offset: float) -> Data:
    old, before, after = x.shape[axis], x.shape[:axis], x.shape[axis + 1 :]
    # As in PyTorch, "nearest" keeps or doubles an axis evenly whatever the scale factor was, and
    # the places are found in float32, which decides those that lie on an edge.
    step = old / length if not offset and length in (old, 2 * old) else step
    places = ((np.arange(length) + offset) * np.float32(step)).astype(np.float32).astype(int)
    places, times = np.minimum(places, old - 1), length // old
    if not np.array_equal(places, np.arange(old).repeat(times)):
        return np.take(x, places, axis)
    repeated = np.broadcast_to(np.expand_dims(x, axis + 1), (*before, old, times, *after))
    return repeated.reshape(*before, length, *after)


def _linear(x: Data, axis: int, length: int, step: float, aligns: bool) -> Data:
    last = x.shape[axis] - 1
    places = np.linspace(0, last, length) if aligns else (np.arange(length) + 0.5) * step - 0.5
    shares, lower = np.modf(np.clip(places, 0, last))
    shares = shares.reshape(length, *[1] * (x.ndim - axis - 1)).astype(np.finfo(x.dtype).dtype)
    below, above = (np.take(x, np.minimum(lower.astype(int) + n, last), axis) for n in (0, 1))
    return below * (1 - shares) + above * shares


class Upsample(Module):
    """Resizes the axes after `(batch, channels)` to `size`, or by `scale_factor`.

    `mode` is `"nearest"`, `"nearest-exact"`, or `"linear"`, `"bilinear"` or `"trilinear"` for one,
    two or three such axes. With `align_corners`, these three keep the values at the corners.

    >>> Upsample(scale_factor=2)([[[1.0, 3.0]]]).tolist()
    [[[1.0, 1.0, 3.0, 3.0]]]
    >>> Upsample(4, mode="linear")([[[1.0, 3.0]]]).tolist()
    [[[1.0, 1.5, 2.5, 3.0]]]
    """

    def __init__(
        self,
        size: Size | None = None,
        scale_factor: float | Sequence[float] | None = None,
        mode: str = "nearest",
        align_corners: bool | None = None,
        recompute_scale_factor: bool | None = None,
    ) -> None:
        if (size is None) == (scale_factor is None):
            raise ValueError("Upsample takes either size or scale_factor. Give one of them.")
        if mode not in _NEAREST | _LINEAR:
            raise ValueError(f"Upsample: mode is one of {[*_NEAREST, *_LINEAR]}, not {mode!r}.")
        if align_corners is not None and mode in _NEAREST:
            raise ValueError(f"Upsample: align_corners has no meaning for mode={mode!r}. Omit it.")
        self.size = _each(size, lambda n: integer(n, "size"))
        self.scale_factor = _each(
            scale_factor, lambda n: positive(number(n, "scale_factor"), "scale_factor")
        )
        self.mode, self.align_corners = mode, align_corners
        self.recompute_scale_factor = recompute_scale_factor

    def forward(self, x: Data) -> ag.Tensor:
        x = ag.as_tensor(x) if self.mode in _NEAREST else inexact(x)
        rank, given = x.ndim - 2, self.size or self.scale_factor
        counted = len(given) if isinstance(given, tuple) else rank
        if rank < 1 or 0 in x.shape[2:] or not rank == counted == _LINEAR.get(self.mode, rank):
            raise ValueError(
                f"{self!r}: the input has shape {x.shape}. It takes (batch, channels) and then "
                "axes that are not empty, as many as the mode and the size or scale_factor have."
            )
        return self._upsample(x)

    @composite_method
    def _upsample(self, x: ag.Tensor) -> ag.Tensor:
        space = x.shape[2:]
        given = np.broadcast_to(self.size or self.scale_factor, len(space)).tolist()
        size = (
            given if self.size else [math.floor(n * f) for n, f in zip(space, given, strict=True)]
        )
        if 0 in size:
            raise ValueError(f"{self!r} leaves nothing of size {space}. Use a larger scale_factor.")
        if self.size or self.recompute_scale_factor:
            steps = [old / new for old, new in zip(space, size, strict=True)]
        else:
            steps = [1 / factor for factor in given]
        return resized(x, tuple(size), tuple(steps), self.mode, bool(self.align_corners))

    def extra_repr(self) -> str:
        unset = dict.fromkeys(["size", "scale_factor", "align_corners", "recompute_scale_factor"])
        return settings_text(self, [], **unset, mode="nearest")


def _each(value: Any, checked: Any) -> Any:
    """None, one number, or a tuple of them."""
    if value is None:
        return None
    return tuple(map(checked, value)) if np.ndim(value) else checked(value)
