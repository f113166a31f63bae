"""Reading and replacing a slice. A loop of these costs only as much as the slices themselves."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._core import Accumulator, Array, Primitive
from .._mutation.ownership import writable
from .linear import linear, reads_nothing
from .shape import batch_all
from .shape_rules import like_first

Key = tuple[Any, ...]  # ints, slices, None and Ellipsis
_BATCH = (slice(None),)


class _SliceCotangent(Accumulator):
    """The cotangent of a large array: `whole`, or until that is needed, zero but for one slice."""

    def __init__(self, like: Array, whole: Array = None, key: Key = (), part: Array = None) -> None:
        self.shape, self.dtype = like.shape, like.dtype
        self.whole, self.key, self.part = whole, key, part

    def array(self) -> Array:
        if self.whole is None:
            self.whole = np.zeros(self.shape, self.dtype)
            self.whole[self.key] = self.part
        return self.whole

    def __add__(self, other: Array) -> _SliceCotangent:
        is_accumulator = isinstance(other, _SliceCotangent)
        if is_accumulator and other.whole is None:
            self.array()[other.key] += other.part
        elif self.whole is None:
            self.whole = _owned(other)
            self.whole[self.key] += self.part
        else:
            self.whole += other.whole if is_accumulator else other
        return self

    __radd__ = __add__


def _owned(g: Array) -> Array:
    """A cotangent as an array that may be changed."""
    return g.array() if isinstance(g, Accumulator) else np.array(g)


def _get_slice_in_place(
    g: Array, out: Array, inputs: list[Array], wanted: list[bool], key: Key, copy: bool = False
) -> list[Array]:
    return [_SliceCotangent(inputs[0], None, key, g.array() if isinstance(g, Accumulator) else g)]


def _set_slice_in_place(
    g: Array, out: Array, inputs: list[Array], wanted: list[bool], key: Key
) -> list[Array]:
    rest = _owned(g)
    part = rest[key].copy()
    rest[key] = 0
    return [_SliceCotangent(rest, rest), part]


def _get_slice(x: Array, key: Key, copy: bool = False) -> Array:
    part = x[key]
    is_copied = copy and type(part) is np.ndarray and 0 < 8 * part.size < x.size
    return _copy_with_gaps(part) if is_copied else part


def _copy_with_gaps(x: Array) -> Array:
    """A copy that is contiguous only where `x` is, since that decides what `reshape` can view."""
    strides, step, contiguous = [0] * x.ndim, x.itemsize, x.itemsize
    for axis in sorted(range(x.ndim), key=lambda axis: abs(x.strides[axis])):
        if x.shape[axis] > 1:
            strides[axis] = step if x.strides[axis] == contiguous else step + x.itemsize
            step, contiguous = strides[axis] * x.shape[axis], x.strides[axis] * x.shape[axis]
    result = np.ndarray(x.shape, x.dtype, np.empty(step, np.uint8), strides=strides)
    result[...] = x
    return result


# With `copy`, a small slice does not share the memory of `x`, which a later write can then reuse.
get_slice: Primitive = linear(
    "index",
    _get_slice,
    lambda g, x, key, copy=False: set_slice(np.zeros(x.shape, g.dtype), g, key=key),
    lambda x, key, copy=False: get_slice(x, key=_BATCH + key),
    in_place_pullback=_get_slice_in_place,
    write_back=lambda base, view, key, copy=False: set_slice(base, view, key=key),
)


def _set_slice(x: Array, part: Array, key: Key) -> Array:
    result = writable(x)
    result[key] = part
    return result


# `part` has the dtype of `x` and exactly the shape of `x[key]`.
set_slice: Primitive = Primitive(
    "assign",
    _set_slice,
    like_first,
    lambda g, out, inputs, wanted, key: (
        set_slice(g, np.zeros(inputs[1].shape, g.dtype), key=key) if wanted[0] else None,
        get_slice(g, key=key) if wanted[1] else None,
    ),
    lambda inputs, batched, key: set_slice(*batch_all(inputs, batched), key=_BATCH + key),
    reads=reads_nothing,
    in_place_pullback=_set_slice_in_place,
)
