"""Medians and quantiles, which interpolate between sorted elements."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from .._core import Array
from .._ops.ordering import searchsorted
from .arguments import (
    as_rows,
    axes_of,
    floating,
    on_metadata,
    operand,
    refuse_complex,
    require,
    scalar_if_0d,
)
from .dispatch import implements
from .statistics import aligned_weights
from .tensor import Tensor, as_tensor

# For each method of Hyndman and Fan, the index of the quantile q among n sorted elements.
_VIRTUAL_INDEX: dict[str, Callable[[Array, Array], Array]] = {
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


class _SortedSlices:
    """The slices of `a` over `axis`, each sorted and laid along the last axis."""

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

    def at(self, index: Array) -> Array:
        index = np.clip(as_tensor(index, np.intp), 0, self.count - 1)
        if not self.skips_nan:  # one NaN makes every quantile of its slice NaN
            index = np.where(np.isnan(self.rows[..., -1:]), -1, index)
        return np.take_along_axis(self.rows, index, -1)

    def shaped(self, values: Array, q_shape: tuple[int, ...], keepdims: bool) -> Array:
        result = np.moveaxis(values, -1, 0).reshape(q_shape + values.shape[:-1])
        if keepdims:
            result = np.expand_dims(result, tuple(axis + len(q_shape) for axis in self.axes))
        return scalar_if_0d(result)


def _median(skips_nan: bool) -> Callable[..., Array]:
    def median(
        a: Array, axis: Any = None, overwrite_input: bool = False, keepdims: bool = False
    ) -> Array:
        slices = _SortedSlices(floating(a), axis, skips_nan)
        low, high = slices.at((slices.count - 1) // 2), slices.at(slices.count // 2)
        return slices.shaped(np.where(slices.count % 2, low, low / 2 + high / 2), (), keepdims)

    return median


def _interpolated(slices: _SortedSlices, index: Array, q_has_gradient: bool) -> Array:
    index = np.clip(index, 0, slices.count - 1)
    below = np.floor(index)
    if q_has_gradient:  # at q = 1, take the derivative from the last interval
        below = np.maximum(np.minimum(below, slices.count - 2), 0)
    low, high, fraction = floating(slices.at(below)), floating(slices.at(below + 1)), index - below
    with np.errstate(invalid="ignore"):
        nearer = np.where(fraction < 0.5, low, high)
        between = nearer + (high - low) * np.where(fraction < 0.5, fraction, fraction - 1)
    # A quantile that falls exactly on an element is that element, even next to an infinite one.
    return np.where(np.isnan(between) & (fraction % 1 == 0), nearer, between)


def _weighted_index(a: Array, weights: Array, slices: _SortedSlices, q: Array) -> Array:
    """The first index at which the cumulative weight reaches the fraction `q` of the total."""
    require(weights >= 0, "the weights of a quantile cannot be negative.")
    weights = as_rows(np.where(np.isnan(a), 0, as_tensor(weights, float)), slices.axes)
    order = np.argsort(as_rows(a, slices.axes), stable=True)
    totals = np.cumsum(np.take_along_axis(weights, order, -1), -1)
    with np.errstate(invalid="ignore"):  # a slice may be all NaN
        cdf = as_tensor(totals / totals[..., -1:], np.result_type(q, 1.0))
    has_total = np.isfinite(cdf[..., -1]) | np.isnan(slices.rows[..., 0])
    require(has_total, "the weights of a quantile must have a finite sum above 0.")
    wanted = np.broadcast_to(as_tensor(q, cdf.dtype).ravel(), (*cdf.shape[:-1], np.size(q)))
    return searchsorted(np.where(cdf == 0, -1, cdf), wanted, side="left")


def _quantile(q_max: int, skips_nan: bool) -> Callable[..., Array]:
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
        if method not in _VIRTUAL_INDEX:
            raise ValueError(f"method must be one of {', '.join(_VIRTUAL_INDEX)}, not {method!r}.")
        a, q = as_tensor(a), operand(q)
        refuse_complex(a, q, weights)
        q = q if q_max == 1 else q / q_max
        require((q >= 0) & (q <= 1), f"q must lie between 0 and {q_max}.")
        slices = _SortedSlices(a, axis, skips_nan)
        index = _VIRTUAL_INDEX[method](slices.count, as_tensor(q, float).ravel())
        if weights is not None:
            index = _weighted_index(a, aligned_weights(as_tensor(weights), a, axis), slices, q)
        if method in _DISCRETE:
            return slices.shaped(slices.at(index), np.shape(q), keepdims)
        values = _interpolated(slices, index, isinstance(q, Tensor) and q.requires_grad)
        dtype = on_metadata(np.quantile)(np.zeros(1, slices.rows.dtype), q, method=method).dtype
        return slices.shaped(as_tensor(values, dtype), np.shape(q), keepdims)

    return quantile


implements(np.median)(_median(skips_nan=False))
implements(np.nanmedian)(_median(skips_nan=True))
implements(np.quantile)(_quantile(1, skips_nan=False))
implements(np.nanquantile)(_quantile(1, skips_nan=True))
implements(np.percentile)(_quantile(100, skips_nan=False))
implements(np.nanpercentile)(_quantile(100, skips_nan=True))
