"""Histograms. The weights get gradients, and so does data from which the bin edges are computed."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from .._core import Array
from .._ops.indexing import in_range, scatter
from .arguments import concrete, floating, index_array, is_traced, on_axis, refuse_complex, require
from .dispatch import implements
from .tensor import Tensor, as_tensor


@implements(np.bincount)
def bincount(x: Array, /, weights: Array = None, minlength: int = 0) -> Array:
    refuse_complex(weights, what="weights")
    x, length = as_tensor(index_array(x), np.intp), operator.index(minlength)
    amounts = np.ones(x.shape, np.intp) if weights is None else as_tensor(weights, float)
    if x.ndim != 1 or amounts.shape != x.shape or length < 0:
        raise ValueError(
            "bincount takes a vector, weights of its shape and a minlength of 0 or more, not the "
            f"shapes {x.shape} and {amounts.shape} and minlength={length}."
        )
    if x.size and not (length and is_traced(x)):
        length = max(length, int(concrete(x, "np.bincount without minlength").max()) + 1)
    message = "bincount: {value} must be 0 or more and, under jit or vmap, below minlength."
    x = in_range(x, low=0, high=length, message=message)
    return scatter(np.zeros(length, amounts.dtype), amounts, x, add=True)


@implements(np.histogram_bin_edges)
def histogram_bin_edges(
    a: Array, bins: Any = 10, range: Any = None, weights: Array = None
) -> Array:
    refuse_complex(a := as_tensor(a), bins, what="data and edges")
    if isinstance(bins, str):
        plain = concrete(a, f"bins={bins!r}")
        bins = len(np.histogram_bin_edges(plain, bins, range, weights)) - 1
    if np.ndim(bins):
        edges = as_tensor(bins).copy()
        require(edges[:-1] <= edges[1:], "histogram: the edges of the bins must not decrease.")
        return edges
    require(operator.index(bins) > 0, "histogram: the number of bins must be positive.")
    a = floating(a)
    if range is None:
        range = (a.min(), a.max()) if a.size else (0, 1)
    low, high = (as_tensor(end, a.dtype) for end in range)
    is_valid = np.isfinite(high - low) & (low <= high)
    require(is_valid, "histogram: the range must be finite, with its lower end first.")
    margin = (low == high).astype(a.dtype) / 2
    return np.linspace(low - margin, high + margin, bins + 1)


def _bin_counts(
    coordinates: list[Array], edges: list[Array], weights: Array, density: Any
) -> Array:
    if any(x.shape != weights.shape for x in coordinates):
        shapes = " and ".join(str(x.shape) for x in (*coordinates, weights))
        raise ValueError(f"histogram: the data and weights have the unequal shapes {shapes}.")
    # An extra bin at each end takes the outliers. The last real bin includes its right edge.
    bin_indices = [
        np.where(x == bounds[-1], len(bounds) - 1, np.searchsorted(bounds, x, "right"))
        for x, bounds in zip(coordinates, edges, strict=True)
    ]
    empty = np.zeros([len(bounds) + 1 for bounds in edges], weights.dtype)
    counts = scatter(empty, weights, *bin_indices, add=True)[(slice(1, -1),) * len(edges)]
    if density:
        counts = as_tensor(counts, np.result_type(counts.dtype, float)) / counts.sum()
        for axis, bounds in enumerate(edges):
            counts = counts / on_axis(np.diff(bounds), axis, len(edges))
    return counts


@implements(np.histogram)
def histogram(
    a: Array, bins: Any = 10, range: Any = None, density: Any = None, weights: Array = None
) -> tuple[Array, Array]:
    a = as_tensor(a)
    edges = histogram_bin_edges(a, bins, range, weights)
    amounts = as_tensor(np.ones(a.shape, np.intp) if weights is None else weights)
    return _bin_counts([a], [edges], amounts, density), edges


@implements(np.histogramdd)
def histogramdd(
    sample: Array, bins: Any = 10, range: Any = None, density: Any = None, weights: Array = None
) -> tuple[Array, list[Array]]:
    points = as_tensor(sample)  # the rows of an array are points; those of a list, coordinates
    refuse_complex(points, weights)
    coordinates = list(np.atleast_2d(points.T if hasattr(sample, "shape") else points))
    count = len(coordinates)
    bins = [bins] * count if isinstance(bins, int | np.integer) else bins
    if len(bins) != count or (range is not None and len(range) != count):
        raise ValueError(f"histogramdd: bins and range need an entry for each of {count} axes.")
    ranges = [None] * count if range is None else range
    edges = [
        histogram_bin_edges(x if ends is None else as_tensor(x, float), number, ends)
        for x, number, ends in zip(coordinates, bins, ranges, strict=True)
    ]
    amounts = as_tensor(np.ones(coordinates[0].shape) if weights is None else weights, float)
    return _bin_counts(coordinates, edges, amounts, density), edges


@implements(np.histogram2d)
def histogram2d(
    x: Array,
    y: Array,
    bins: Any = 10,
    range: Any = None,
    density: Any = None,
    weights: Array = None,
) -> tuple[Array, ...]:
    is_pair = isinstance(bins, list | tuple | np.ndarray | Tensor) and len(bins) == 2
    counts, edges = histogramdd([x, y], bins if is_pair else [bins] * 2, range, density, weights)
    return counts, *edges
