"""Medians and quantiles, which interpolate between sorted elements."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from .._core import Array
from .._ops.ordering import searchsorted
from .arguments import as_rows, axes_of, floating, on_metadata, operand, require, scalar_if_0d
from .dispatch import implements
from .statistics import aligned_weights
from .tensor import Tensor, as_tensor

# Where each method of Hyndman and Fan puts the quantile q among n sorted elements, counted from 0.
_PLACES: dict[str, Callable[[Array, Array], Array]] = {
    "inverted_cdf": lambda n, q: np.ceil(n * q - 1),
    "averaged_inverted_cdf": lambda n, q: (np.ceil(n * q - 1) + np.floor(n * q)) / 2,
    "closest_observation": lambda n, q: np.rint(n * q) - 1,
    "interpolated_inverted_cdf": lambda n, q: n * q - 1,
    "hazen": lambda n, q: n * q - 1 / 2,
    "weibull": lambda n, q: (n + 1) * q - 1,
    "linear": lambda n, q: (n - 1) * q,
    "median_unbiased": lambda n, q: (n + 1 / 3) * q - 2 / 3,
    "normal_unbiased": lambda n, q: (n + 1 / 4) * q - 5 / 8,
    "lower": lambda n, q: np.floor((n - 1) * q),
    "higher": lambda n, q: np.ceil((n - 1) * q),
    "midpoint": lambda n, q: (np.floor((n - 1) * q) + np.ceil((n - 1) * q)) / 2,
    "nearest": lambda n, q: np.rint((n - 1) * q),
}
_DISCRETE = ("inverted_cdf", "closest_observation", "lower", "higher", "nearest")


class _Ranked:
    """The elements of each slice in order, along the last axis."""

    def __init__(self, a: Array, axis: Any, skips_nan: bool) -> None:
        self.axes = axes_of(axis, a.ndim)
        rows = as_rows(a, self.axes)
        if rows.shape[-1] == 0:
            rows = as_tensor(np.full((*rows.shape[:-1], 1), np.nan, floating(a).dtype))
        self.rows = np.sort(rows)  # NaN goes last
        self.skips_nan = skips_nan
        self.count: Array = np.full((1,) * rows.ndim, rows.shape[-1])
        if skips_nan:
            self.count = np.maximum(np.sum(rows == rows, -1, keepdims=True), 1)

    def at(self, place: Array) -> Array:
        place = np.clip(as_tensor(place, np.intp), 0, self.count - 1)
        if not self.skips_nan:  # one NaN makes every quantile of its slice NaN
            place = np.where(np.isnan(self.rows[..., -1:]), -1, place)
        return np.take_along_axis(self.rows, place, -1)

    def shaped(self, values: Array, q_shape: tuple[int, ...], keepdims: bool) -> Array:
        result = np.moveaxis(values, -1, 0).reshape(q_shape + values.shape[:-1])
        if keepdims:
            result = np.expand_dims(result, tuple(axis + len(q_shape) for axis in self.axes))
        return scalar_if_0d(result)


def _median(skips_nan: bool) -> Callable[..., Array]:
    def median(
        a: Array, axis: Any = None, overwrite_input: bool = False, keepdims: bool = False
    ) -> Array:
        ranked = _Ranked(floating(a), axis, skips_nan)
        low, high = ranked.at((ranked.count - 1) // 2), ranked.at(ranked.count // 2)
        return ranked.shaped(np.where(ranked.count % 2, low, low / 2 + high / 2), (), keepdims)

    return median


def _interpolated(ranked: _Ranked, place: Array, moves: bool) -> Array:
    place = np.clip(place, 0, ranked.count - 1)
    below = np.floor(place)
    if moves:  # at the very top, the slope by q is that of the last interval
        below = np.maximum(np.minimum(below, ranked.count - 2), 0)
    low, high, share = floating(ranked.at(below)), floating(ranked.at(below + 1)), place - below
    with np.errstate(invalid="ignore"):
        nearer = np.where(share < 0.5, low, high)
        between = nearer + (high - low) * np.where(share < 0.5, share, share - 1)
    # An infinite neighbour does not matter to a quantile that falls right on an element.
    return np.where(np.isnan(between) & (share % 1 == 0), nearer, between)


def _weighted_place(a: Array, weights: Array, ranked: _Ranked, q: Array) -> Array:
    """The first rank at which the weights add up to the share `q`."""
    require(weights >= 0, "the weights of a quantile cannot be negative.")
    weights = as_rows(np.where(np.isnan(a), 0, as_tensor(weights, float)), ranked.axes)
    order = np.argsort(as_rows(a, ranked.axes), stable=True)
    totals = np.cumsum(np.take_along_axis(weights, order, -1), -1)
    with np.errstate(invalid="ignore"):  # a slice may be all NaN
        shares = as_tensor(totals / totals[..., -1:], np.result_type(q, 1.0))
    has_total = np.isfinite(shares[..., -1]) | np.isnan(ranked.rows[..., 0])
    require(has_total, "the weights of a quantile must have a finite sum above 0.")
    wanted = np.broadcast_to(as_tensor(q, shares.dtype).ravel(), (*shares.shape[:-1], np.size(q)))
    return searchsorted(np.where(shares == 0, -1, shares), wanted, side="left")


def _quantile(whole: int, skips_nan: bool) -> Callable[..., Array]:
    def quantile(
        a: Array,
        q: Array,
        axis: Any = None,
        overwrite_input: bool = False,
        method: Any = "linear",
        keepdims: bool = False,
        *,
        weights: Array = None,
    ) -> Array:
        if weights is not None and method != "inverted_cdf":
            raise ValueError("only method='inverted_cdf' takes weights.")
        if method not in _PLACES:
            raise ValueError(f"method must be one of {', '.join(_PLACES)}, not {method!r}.")
        a, q = as_tensor(a), operand(q)
        q = q if whole == 1 else q / whole
        require((q >= 0) & (q <= 1), f"q must lie between 0 and {whole}.")
        ranked = _Ranked(a, axis, skips_nan)
        place = _PLACES[method](ranked.count, as_tensor(q, float).ravel())
        if weights is not None:
            place = _weighted_place(a, aligned_weights(as_tensor(weights), a, axis), ranked, q)
        if method in _DISCRETE:
            return ranked.shaped(ranked.at(place), np.shape(q), keepdims)
        values = _interpolated(ranked, place, isinstance(q, Tensor) and q.requires_grad)
        dtype = on_metadata(np.quantile)(np.zeros(1, ranked.rows.dtype), q, method=method).dtype
        return ranked.shaped(as_tensor(values, dtype), np.shape(q), keepdims)

    return quantile


implements(np.median)(_median(skips_nan=False))
implements(np.nanmedian)(_median(skips_nan=True))
implements(np.quantile)(_quantile(1, skips_nan=False))
implements(np.nanquantile)(_quantile(1, skips_nan=True))
implements(np.percentile)(_quantile(100, skips_nan=False))
implements(np.nanpercentile)(_quantile(100, skips_nan=True))
