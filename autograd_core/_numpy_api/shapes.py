"""Reshaping and reordering. Each function gives a view wherever NumPy does."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from .._core import Array
from .._mutation.views import view
from .._ops import shape as ops
from .._ops.windows import windows
from .arguments import axes_of, shape_of
from .dispatch import RULES, implements
from .tensor import as_tensor


@implements(np.reshape)
def reshape(a: Array, /, shape: Any, order: str = "C", *, copy: bool | None = None) -> Array:
    shape = shape_of(shape)
    if order == "F":
        return transpose(reshape(transpose(a), shape[::-1], copy=copy))
    if order != "C":
        raise ValueError(f"order={order!r} depends on memory layout. Use 'C' or 'F' on tensors.")
    if min(shape, default=0) < 0 or math.prod(shape) != a.size:
        try:
            shape = np.broadcast_to(0, a.shape).reshape(shape).shape
        except ValueError:
            raise ValueError(
                f"cannot reshape {a.shape} into {shape}. The new shape must hold exactly "
                f"{a.size} elements; give one length as -1 to have it worked out."
            ) from None
    result = view(ops.reshape, ops.copy(a, order="C") if copy else a, shape=shape)
    if copy is False and result._view is None and a.size:
        raise ValueError("this reshape needs a copy. Leave out copy=False.")
    return result


@implements(np.ravel)
def ravel(a: Array, order: str = "C") -> Array:
    layout = a._node.value.flags  # unlike reshape, ravel copies any non-contiguous array
    is_view = layout.f_contiguous if order == "F" else layout.c_contiguous
    return reshape(a, (a.size,), order, copy=None if is_view else True)


def transpose(a: Array, axes: Sequence[int] | None = None) -> Array:
    if axes is None:
        return view(ops.transpose, a, axes=tuple(range(a.ndim - 1, -1, -1)))
    return view(ops.transpose, a, axes=normalize_axis_tuple(axes, a.ndim))


RULES[np.transpose] = transpose


@implements(np.swapaxes)
def swapaxes(a: Array, axis1: int, axis2: int) -> Array:
    order = list(range(a.ndim))
    first, second = normalize_axis_index(axis1, a.ndim), normalize_axis_index(axis2, a.ndim)
    order[first], order[second] = second, first
    return transpose(a, order)


@implements(np.matrix_transpose, np.linalg.matrix_transpose)
def matrix_transpose(x: Array, /) -> Array:
    return swapaxes(x, -1, -2)


@implements(np.moveaxis)
def moveaxis(a: Array, source: Any, destination: Any) -> Array:
    source, destination = (normalize_axis_tuple(axes, a.ndim) for axes in (source, destination))
    order = [axis for axis in range(a.ndim) if axis not in source]
    for place, axis in sorted(zip(destination, source, strict=True)):
        order.insert(place, axis)
    return transpose(a, order)


@implements(np.expand_dims)
def expand_dims(a: Array, axis: Any) -> Array:
    return reshape(a, np.expand_dims(np.broadcast_to(0, a.shape), axis).shape)


@implements(np.squeeze)
def squeeze(a: Array, axis: Any = None) -> Array:
    return reshape(a, np.squeeze(np.broadcast_to(0, a.shape), axis).shape)


@implements(np.broadcast_to)
def broadcast_to(array: Array, shape: Any, subok: bool = False) -> Array:
    return view(ops.broadcast_to, array, shape=shape_of(shape))


@implements(np.flip)
def flip(m: Array, axis: Any = None) -> Array:
    axes = axes_of(axis, m.ndim)
    return m[tuple(slice(None, None, -1 if axis in axes else 1) for axis in range(m.ndim))]


@implements(np.fliplr)
def fliplr(m: Array) -> Array:
    return flip(m, 1)


@implements(np.flipud)
def flipud(m: Array) -> Array:
    return flip(m, 0)


@implements(np.rot90)
def rot90(m: Array, k: int = 1, axes: tuple[int, int] = (0, 1)) -> Array:
    first, second = normalize_axis_tuple(axes, m.ndim)
    flipped = flip(m, [(), second, (first, second), first][k % 4])
    return swapaxes(flipped, first, second) if k % 2 else flipped


@implements(np.rollaxis)
def rollaxis(a: Array, axis: int, start: int = 0) -> Array:
    axis = normalize_axis_index(axis, a.ndim)
    start = start if start == a.ndim else normalize_axis_index(start, a.ndim)
    return moveaxis(a, axis, start - (axis < start))


def at_least(x: Array, ndim: int) -> Array:
    """`x` as a tensor, with leading axes added until it has `ndim`."""
    x = as_tensor(x)
    return x if x.ndim >= ndim else reshape(x, (1,) * (ndim - x.ndim) + x.shape)


def at_least_3d(x: Array) -> Array:
    x = at_least(x, 2)
    return x if x.ndim > 2 else x[..., None]


def _for_each(widen: Callable[[Array], Array]) -> Callable[..., Any]:
    return lambda *arys: widen(arys[0]) if len(arys) == 1 else tuple(map(widen, arys))


implements(np.atleast_1d)(_for_each(lambda x: at_least(x, 1)))
implements(np.atleast_2d)(_for_each(lambda x: at_least(x, 2)))
implements(np.atleast_3d)(_for_each(at_least_3d))


@implements(np.broadcast_arrays)
def broadcast_arrays(*args: Array, subok: bool = False) -> tuple[Array, ...]:
    arrays = [as_tensor(x) for x in args]
    shape = np.broadcast_shapes(*(x.shape for x in arrays))
    return tuple(x if x.shape == shape else broadcast_to(x, shape) for x in arrays)


@implements(np.lib.stride_tricks.sliding_window_view)
def sliding_window_view(
    x: Array, window_shape: Any, axis: Any = None, *, subok: bool = False, writeable: bool = False
) -> Array:
    if writeable:
        raise ValueError("windows on a tensor are read-only. Write to the tensor itself.")
    lengths = shape_of(window_shape)
    axes = range(x.ndim) if axis is None else normalize_axis_tuple(axis, x.ndim, None, True)
    if len(lengths) != len(axes):
        raise ValueError(f"window_shape {lengths} needs one length for each of {len(axes)} axes.")
    for along, length in zip(axes, lengths, strict=True):
        x = view(windows, x, axis=along, length=length)
    return x
