"""Variance, weighted averages and covariance."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from .._core import Array, is_complex
from .._ops.complex_parts import conj
from .arguments import floating, on_each_part, refuse_complex, require, scalar_if_0d
from .dispatch import implements
from .reductions import count_reduced
from .shapes import at_least
from .tensor import as_tensor


@implements(np.var)
def var(
    a: Array,
    axis: Any = None,
    dtype: Any = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: Array = True,
    mean: Array = None,
    correction: float | None = None,
) -> Array:
    if correction is not None and ddof != 0:
        raise ValueError("ddof and correction mean the same. Give only one of them.")
    a = floating(a)
    deviations = a - (np.mean(a, axis, dtype, keepdims=True, where=where) if mean is None else mean)
    if where is not True:
        deviations = np.where(where, deviations, 0)
    if is_complex(a.dtype):
        squares = np.square(deviations.real) + np.square(deviations.imag)
    else:
        squares = np.square(deviations)
    total = np.sum(squares, axis, dtype, keepdims=keepdims)
    ddof = ddof if correction is None else correction
    freedom = count_reduced(a, axis, keepdims, where, float) - ddof
    freedom = max(freedom, 0) if isinstance(freedom, int | float) else np.maximum(freedom, 0)
    return as_tensor(total / freedom, total.dtype)


def safe_sqrt(variance: Array) -> Array:
    """The square root, but with derivatives of 0 at 0, so that constant data gives no NaN."""
    is_zero = variance == 0
    return np.where(is_zero, 0, np.sqrt(np.where(is_zero, 1, variance)))


@implements(np.std)
def std(a: Array, *args: Any, **options: Any) -> Array:
    return safe_sqrt(var(a, *args, **options))


@implements(np.average)
def average(
    a: Array,
    axis: Any = None,
    weights: Array = None,
    returned: bool = False,
    *,
    keepdims: bool = False,
) -> Any:
    a = as_tensor(a)
    if weights is None:
        result = np.mean(a, axis, keepdims=keepdims)
        total = count_reduced(a, axis, keepdims, True, None)
    else:
        weights = aligned_weights(as_tensor(weights), a, axis)
        dtype = np.result_type(floating(a), weights)
        total = weights.sum(axis, dtype, keepdims=keepdims)
        require(total != 0, "average: the weights sum to zero, so they cannot be normalised.")
        result = (as_tensor(a, dtype) * weights).sum(axis, keepdims=keepdims) / total
    return (result, scalar_if_0d(np.full_like(result, total))) if returned else result


def aligned_weights(weights: Array, a: Array, axis: Any) -> Array:
    """`weights` for all of `a` or along `axis`, shaped to broadcast against `a`."""
    if weights.shape == a.shape:
        return weights
    axes = () if axis is None else normalize_axis_tuple(axis, a.ndim)
    if axis is None or weights.shape != tuple(a.shape[axis] for axis in axes):
        raise ValueError(
            f"weights of shape {weights.shape} do not fit data of shape {a.shape} with "
            f"axis={axis}. Give one weight for each element, or for each position along axis."
        )
    shape = [length if axis in axes else 1 for axis, length in enumerate(a.shape)]
    return weights.transpose(np.argsort(axes).tolist()).reshape(shape)


def _variables(data: Array, rowvar: bool, dtype: Any) -> Array:
    """`data` as a matrix with one variable in each row."""
    if data.ndim > 2:
        raise ValueError(f"cov takes vectors and matrices, not the shape {data.shape}.")
    return at_least(as_tensor(data if rowvar else data.T, dtype), 2)


def _observation_weights(weights: Array, count: int) -> Array:
    refuse_complex(weights, what="weights")
    weights = as_tensor(weights, float)
    if weights.shape != (count,):
        raise ValueError(f"cov: {count} observations cannot take weights of shape {weights.shape}.")
    require(~(weights < 0), "cov: weights cannot be negative.")
    return weights


@implements(np.cov)
def cov(
    m: Array,
    y: Array = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    fweights: Array = None,
    aweights: Array = None,
    *,
    dtype: Any = None,
) -> Array:
    given = [as_tensor(data) for data in (m, y) if data is not None]
    dtype = np.result_type(*given, np.float64) if dtype is None else dtype
    if y is not None and given[1].shape[:1] == (1,) and given[1].ndim == 2:
        given[1] = given[1][0]  # NumPy takes a single row of y as one variable
    x = np.concatenate([_variables(data, rowvar, dtype) for data in given])
    count, ddof = x.shape[1], (0 if bias else 1) if ddof is None else ddof
    if fweights is None and aweights is None:
        x = x - x.mean(axis=1, keepdims=True)
        return np.squeeze(x @ conj(x).T / max(count - ddof, 0))

    frequency, reliability = (
        _observation_weights(np.ones(count) if w is None else w, count)
        for w in (fweights, aweights)
    )
    require(frequency == np.rint(frequency), "cov: fweights count repeats, so must be integers.")
    weights = frequency * reliability
    x = x - average(x, 1, weights, keepdims=True)
    freedom = weights.sum() - ddof * (weights * reliability).sum() / weights.sum()
    return np.squeeze(x @ conj(x * weights).T / np.maximum(freedom, 0))


@implements(np.corrcoef)
def corrcoef(x: Array, y: Array = None, rowvar: bool = True, *, dtype: Any = None) -> Array:
    c = cov(x, y, rowvar, dtype=dtype)
    if c.ndim == 0:
        return c / c
    deviation = np.sqrt(np.diagonal(c).real)
    c = c / deviation[:, None] / deviation
    # The clip only corrects rounding errors, so it must not affect the gradient.
    return c + (on_each_part(lambda part: np.clip(part, -1, 1), c) - c).detach()
