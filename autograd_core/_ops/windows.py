"""Sliding windows along one axis, and their transpose. Convolution and pooling use them."""

from __future__ import annotations

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .._core import Array, Primitive, Spec
from .linear import linear
from .shape import along

# A view in which `axis` counts the windows and a new last axis runs through each.
windows: Primitive = linear(
    "windows",
    lambda x, length, axis: sliding_window_view(x, length, axis),
    lambda g, x, length, axis: overlap_add(g, axis=axis),
    lambda x, length, axis: windows(x, length=length, axis=axis + 1),
)


def _overlapped_shape(x: Array, axis: int) -> Spec:
    length = x.shape[axis] + x.shape[-1] - 1
    return Spec((*x.shape[:axis], length, *x.shape[axis + 1 : -1]), x.dtype)


def _overlap_add(x: Array, axis: int) -> Array:
    count, length, shape = x.shape[axis], x.shape[-1], _overlapped_shape(x, axis).shape
    total = np.zeros_like(x[..., 0], shape=shape) if length else np.zeros(shape, x.dtype)
    if count < length:  # loop over whichever there are fewer of
        x, count, length = np.swapaxes(x, axis, -1), length, count
    for offset in range(length):
        total[along(axis, slice(offset, offset + count))] += x[..., offset]
    return total


overlap_add: Primitive = linear(
    "overlap_add",
    _overlap_add,
    lambda g, x, axis: windows(g, length=x.shape[-1], axis=axis),
    lambda x, axis: overlap_add(x, axis=axis + 1),
    _overlapped_shape,
)
