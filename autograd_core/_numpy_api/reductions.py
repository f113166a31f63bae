"""Sums, products, extremes and means."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .._core import Array, Primitive, is_complex, is_differentiable
from .._ops import reduction as ops
from .arguments import as_rows, axes_of
from .dispatch import implements
from .gathering import flat_or_axis
from .tensor import as_tensor


def reduced_axes(axis: Any, ndim: int) -> tuple[int, ...]:
    """Like `axes_of`, but a scalar may be reduced along axis 0 or -1, as NumPy allows."""
    return () if ndim == 0 and axis in (0, -1) else axes_of(axis, ndim)


def _masked(a: Array, where: Array, fill: Any) -> Array:
    if where is True:
        return a
    return np.where(np.broadcast_to(as_tensor(where), a.shape), a, np.array(fill, a.dtype))


def _total(op: Primitive, ufunc: np.ufunc) -> Any:
    def total(
        a: Array,
        axis: Any = None,
        dtype: Any = None,
        keepdims: bool = False,
        initial: Array = None,
        where: Array = True,
    ) -> Array:
        a = _masked(as_tensor(a, dtype), where, ufunc.identity)
        result = as_tensor(op(a, axes=reduced_axes(axis, a.ndim), keepdims=bool(keepdims)), dtype)
        return result if initial is None else ufunc(result, as_tensor(initial, result.dtype))

    return total


sum_ = implements(np.sum)(_total(ops.reduce_sum, np.add))
implements(np.prod)(_total(ops.reduce_prod, np.multiply))


def _identity(op: Primitive, dtype: np.dtype[Any]) -> Array:
    """The identity element of `reduce_max` or `reduce_min`: the lowest or the highest value."""
    limits: tuple[Any, Any] = (-np.inf, np.inf) if dtype.kind == "f" else (False, True)
    if is_complex(dtype):  # these are ordered by their real parts, and then by the imaginary ones
        limits = complex(-np.inf, -np.inf), complex(np.inf, np.inf)
    elif dtype.kind in "iu":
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
        rows = as_rows(_masked(a, where, _identity(op, a.dtype)), axes)
        first = np.broadcast_to(as_tensor(initial, a.dtype), (*rows.shape[:-1], 1))
        result = op(np.concatenate([first, rows], -1), axes=(rows.ndim - 1,), keepdims=False)
        return np.expand_dims(result, axes) if keepdims else result

    return extreme


max_ = implements(np.max, np.amax)(_extreme(ops.reduce_max))
min_ = implements(np.min, np.amin)(_extreme(ops.reduce_min))


@implements(np.ptp)
def ptp(a: Array, axis: Any = None, keepdims: bool = False) -> Array:
    return max_(a, axis, keepdims) - min_(a, axis, keepdims)


def count_reduced(a: Array, axis: Any, keepdims: bool, where: Array, dtype: Any) -> Array:
    """The number of elements of `a` that go into each result of a reduction."""
    if where is True:
        return math.prod([a.shape[axis] for axis in axes_of(axis, a.ndim)])
    return sum_(np.broadcast_to(as_tensor(where, bool), a.shape), axis, dtype, keepdims)


@implements(np.mean)
def mean(
    a: Array, axis: Any = None, dtype: Any = None, keepdims: bool = False, *, where: Array = True
) -> Array:
    a = as_tensor(a)
    result = np.dtype(dtype or (a.dtype if is_differentiable(a.dtype) else float))
    working = np.float32 if result == np.float16 else result
    total = sum_(a, axis, working, keepdims=keepdims, where=where)
    return as_tensor(total / count_reduced(a, axis, keepdims, where, working), result)


@implements(np.count_nonzero)
def count_nonzero(a: Array, axis: Any = None, *, keepdims: bool = False) -> Array:
    return sum_(as_tensor(a, bool), axis, keepdims=keepdims)


@implements(np.any)
def any_(a: Array, axis: Any = None, keepdims: bool = False, *, where: Array = True) -> Array:
    return sum_(as_tensor(a, bool), axis, keepdims=keepdims, where=where) != 0


@implements(np.all)
def all_(a: Array, axis: Any = None, keepdims: bool = False, *, where: Array = True) -> Array:
    return sum_(~as_tensor(a, bool), axis, keepdims=keepdims, where=where) == 0


def _position(op: Primitive) -> Any:
    def position(a: Array, axis: int | None = None, *, keepdims: bool = False) -> Array:
        a = as_tensor(a)
        rows, along = flat_or_axis(a, axis)
        found = op(rows, axis=along)
        return np.expand_dims(found, axes_of(axis, a.ndim)) if keepdims else found

    return position


implements(np.argmax)(_position(ops.argmax))
implements(np.argmin)(_position(ops.argmin))


def _scan(op: Primitive) -> Any:
    def scan(a: Array, axis: int | None = None, dtype: Any = None) -> Array:
        a, axis = flat_or_axis(as_tensor(a, dtype), axis)
        return as_tensor(op(a, axis=axis), dtype)

    return scan


cumsum = implements(np.cumsum)(_scan(ops.cumsum))
cumprod = implements(np.cumprod)(_scan(ops.cumprod))


def _cumulative(scan: Any, neutral: int) -> Any:
    def cumulative(
        x: Array, /, *, axis: int | None = None, dtype: Any = None, include_initial: bool = False
    ) -> Array:
        if axis is None and np.ndim(x) > 1:
            raise ValueError("the array has several axes. Pass axis= to choose one of them.")
        result = scan(x, axis, dtype)
        if not include_initial:
            return result
        shape = list(result.shape)
        shape[axis or 0] = 1
        return np.concatenate([np.full(shape, neutral, result.dtype), result], axis or 0)

    return cumulative


implements(np.cumulative_sum)(_cumulative(cumsum, 0))
implements(np.cumulative_prod)(_cumulative(cumprod, 1))
