"""Keeps a strided tensor strided, since that decides whether `reshape` gives a view or a copy."""

import itertools

import numpy as np

from .._core import Array, BaseTensor


def _order(array: Array) -> list[int]:
    return sorted(range(array.ndim), key=lambda axis: -abs(array.strides[axis]))


def is_compact(array: Array) -> bool:
    """Whether `array` is contiguous, with its axes in some order."""
    return array.flags.forc or array.transpose(_order(array)).flags.c_contiguous


def has_gaps(array: Array) -> bool:
    """Whether `array` skips memory or runs backwards. A broadcast one does not count."""
    if is_compact(array):
        return False
    return all(stride or n == 1 for stride, n in zip(array.strides, array.shape, strict=True))


def with_gaps(x: Array, like: Array) -> Array:
    """`x` as a slice of a larger tensor, so that `reshape` copies it where it would copy `like`."""
    flips = tuple(slice(None, None, -1 if stride < 0 else 1) for stride in like.strides)
    like, order = like[flips], _order(like)
    shape, long = list(like.shape), [axis for axis in order if like.shape[axis] > 1]
    for outer, inner in itertools.pairwise(long):
        shape[inner] += like.strides[outer] != like.strides[inner] * like.shape[inner]
    step = 1 if like.strides[long[-1]] == like.itemsize else 2
    whole = BaseTensor._convert(np.zeros([*(shape[axis] for axis in order), step], x.dtype))
    part = whole[..., 0].transpose(np.argsort(order).tolist())[tuple(map(slice, like.shape))]
    part = part[flips] if any(flip.step < 0 for flip in flips) else part
    part[...] = x
    return part


def copy_with_gaps(x: Array) -> Array:
    """A copy that is contiguous only where `x` is, since that decides what `reshape` can view."""
    if x.flags.c_contiguous:
        return x.copy()
    flips = tuple(slice(None, None, -1 if stride < 0 else 1) for stride in x.strides)
    x = x[(*flips, ...)]
    strides, step, contiguous = [0] * x.ndim, x.itemsize, x.itemsize
    for axis in sorted(range(x.ndim), key=lambda axis: x.strides[axis]):
        if x.shape[axis] > 1:
            strides[axis] = step if x.strides[axis] == contiguous else step + x.itemsize
            step, contiguous = strides[axis] * x.shape[axis], x.strides[axis] * x.shape[axis]
    result: Array = np.ndarray(x.shape, x.dtype, np.empty(step, np.uint8), strides=strides)
    result[...] = x
    return result[(*flips, ...)]
