"""Sums, products, extremes and means."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from .._core import Array, Primitive
from .._ops import reduction as ops
from .arguments import as_rows, axes_of
from .dispatch import implements
from .tensor import as_tensor


def reduced_axes(axis: Any, ndim: int) -> tuple[int, ...]:
    """Like `axes_of`, but a scalar may be reduced along axis 0 or -1, as NumPy allows."""
    return () if ndim == 0 and axis in (0, -1) else axes_of(axis, ndim)


def _masked(a: Array, where: Array, fill: Any) -> Array:
    if where is True:
        return a
    return np.where(np.broadcast_to(as_tensor(where), a.shape), a, np.array(fill, a.dtype))


def _accumulate(
    op: Primitive, neutral: int, a: Array, axis: Any, dtype: Any, keepdims: bool, where: Array
) -> Array:
    a = _masked(as_tensor(a, dtype), where, neutral)
    return as_tensor(op(a, axes=reduced_axes(axis, a.ndim), keepdims=bool(keepdims)), dtype)


@implements(np.sum)
def sum_(
    a: Array,
    axis: Any = None,
    dtype: Any = None,
    keepdims: bool = False,
    initial: Array = None,
    where: Array = True,
) -> Array:
    total = _accumulate(ops.reduce_sum, 0, a, axis, dtype, keepdims, where)
    return total if initial is None else total + as_tensor(initial, total.dtype)


@implements(np.prod)
def prod(
    a: Array,
    axis: Any = None,
    dtype: Any = None,
    keepdims: bool = False,
    initial: Array = None,
    where: Array = True,
) -> Array:
    total = _accumulate(ops.reduce_prod, 1, a, axis, dtype, keepdims, where)
    return total if initial is None else total * as_tensor(initial, total.dtype)


def identity_of(op: Primitive, dtype: np.dtype[Any]) -> Array:
    """The value of `dtype` that `reduce_max` or `reduce_min` never prefers to another."""
    limits: tuple[Any, Any] = (-np.inf, np.inf) if dtype.kind == "f" else (False, True)
    if dtype.kind in "iu":
        limits = np.iinfo(dtype).min, np.iinfo(dtype).max
    return np.array(limits[op is ops.reduce_min], dtype)


def _extreme(op: Primitive) -> Any:
    def extreme(
        a: Array,
        axis: Any = None,
        keepdims: bool = False,
        initial: Array = None,
        where: Array = True,
    ) -> Array:
        a = as_tensor(a)
        axes = reduced_axes(axis, a.ndim)
        if initial is None:
            if where is not True:
                raise ValueError(f"{op.name}: where= needs initial=, in case nothing is selected.")
            return op(a, axes=axes, keepdims=bool(keepdims))
        rows = as_rows(_masked(a, where, identity_of(op, a.dtype)), axes)
        first = np.broadcast_to(as_tensor(initial, a.dtype), (*rows.shape[:-1], 1))
        result = op(np.concatenate([first, rows], -1), axes=(rows.ndim - 1,), keepdims=False)
        return np.expand_dims(result, axes) if keepdims else result

    return extreme


max_ = implements(np.max, np.amax)(_extreme(ops.reduce_max))
min_ = implements(np.min, np.amin)(_extreme(ops.reduce_min))


@implements(np.ptp)
def ptp(a: Array, axis: Any = None, keepdims: bool = False) -> Array:
    return max_(a, axis, keepdims) - min_(a, axis, keepdims)


def counted(a: Array, axis: Any, keepdims: bool, where: Array, dtype: Any) -> Array:
    """How many elements of `a` a reduction takes in."""
    if where is True:
        return math.prod([a.shape[axis] for axis in axes_of(axis, a.ndim)])
    return sum_(np.broadcast_to(as_tensor(where, bool), a.shape), axis, dtype, keepdims)


@implements(np.mean)
def mean(
    a: Array, axis: Any = None, dtype: Any = None, keepdims: bool = False, *, where: Array = True
) -> Array:
    a = as_tensor(a)
    result = np.dtype(dtype or (a.dtype if a.dtype.kind == "f" else float))
    working = np.float32 if result == np.float16 else result
    total = sum_(a, axis, working, keepdims=keepdims, where=where)
    return as_tensor(total / counted(a, axis, keepdims, where, working), result)


@implements(np.count_nonzero)
def count_nonzero(a: Array, axis: Any = None, *, keepdims: bool = False) -> Array:
    return sum_(as_tensor(a, bool), axis, keepdims=keepdims)


@implements(np.any)
def any_(a: Array, axis: Any = None, keepdims: bool = False, *, where: Array = True) -> Array:
    return sum_(as_tensor(a, bool), axis, keepdims=keepdims, where=where) != 0


@implements(np.all)
def all_(a: Array, axis: Any = None, keepdims: bool = False, *, where: Array = True) -> Array:
    return sum_(~as_tensor(a, bool), axis, keepdims=keepdims, where=where) == 0


def along_or_flat(op: Primitive, a: Array, axis: int | None, **params: Any) -> Array:
    """Apply `op` along `axis`, or to the flattened array if that is None."""
    if axis is None or a.ndim == 0:
        return op(a.reshape(a.size), axis=normalize_axis_index(axis or 0, 1), **params)
    return op(a, axis=normalize_axis_index(axis, a.ndim), **params)


def _position(op: Primitive) -> Any:
    def position(a: Array, axis: int | None = None, *, keepdims: bool = False) -> Array:
        a = as_tensor(a)
        found = along_or_flat(op, a, axis)
        return np.expand_dims(found, axes_of(axis, a.ndim)) if keepdims else found

    return position


implements(np.argmax)(_position(ops.argmax))
implements(np.argmin)(_position(ops.argmin))


@implements(np.cumsum)
def cumsum(a: Array, axis: int | None = None, dtype: Any = None) -> Array:
    return as_tensor(along_or_flat(ops.cumsum, as_tensor(a, dtype), axis), dtype)


@implements(np.cumprod)
def cumprod(a: Array, axis: int | None = None, dtype: Any = None) -> Array:
    return as_tensor(along_or_flat(ops.cumprod, as_tensor(a, dtype), axis), dtype)


def _cumulative(scan: Any, neutral: int) -> Any:
    def cumulative(
        x: Array, /, *, axis: int | None = None, dtype: Any = None, include_initial: bool = False
    ) -> Array:
        if axis is None and np.ndim(x) > 1:
            raise ValueError("an array with several axes needs axis=, to say which to run along.")
        result = scan(x, axis, dtype)
        if not include_initial:
            return result
        shape = list(result.shape)
        shape[axis or 0] = 1
        return np.concatenate([np.full(shape, neutral, result.dtype), result], axis or 0)

    return cumulative


implements(np.cumulative_sum)(_cumulative(cumsum, 0))
implements(np.cumulative_prod)(_cumulative(cumprod, 1))
