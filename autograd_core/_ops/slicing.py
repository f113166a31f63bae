"""Reading and replacing a slice. A loop of these costs only as much as the slices themselves."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._core import Array, Primitive
from .._mutation.ownership import writable
from .deferred import Deferred, are_bare, owned
from .linear import linear, reads_nothing
from .shape import batch_all
from .shape_rules import like_first

Key = tuple[Any, ...]  # ints, slices, None and Ellipsis
_BATCH = (slice(None),)


def _get_slice_in_place(
    g: Array, out: Array, inputs: list[Array], wanted: list[bool], key: Key, copy: bool = False
) -> Sequence[Array]:
    if not isinstance(g, Deferred) and g.size == inputs[0].size:  # as for x[:, None]
        return [set_slice(np.zeros(inputs[0].shape, g.dtype), g, key=key)]
    return [Deferred.piece(inputs[0], _add_pieces, repr(key), key, g)]


def _add_pieces(total: Array, keys: Sequence[Key], parts: Sequence[Array]) -> Array:
    if not are_bare(total, *parts):
        return add_slices(total, *parts, keys=tuple(keys))
    total = np.asarray(total)
    for key, part in zip(keys, parts, strict=True):
        total[key] += part
    return total


def _set_slice_pullback(
    g: Array, out: Array, inputs: list[Array], wanted: list[bool], key: Key
) -> list[Array]:
    part = get_slice(g, key=key, copy=True) if wanted[1] else None  # a view would keep g alive
    return [set_slice(g, np.zeros(inputs[1].shape, g.dtype), key=key) if wanted[0] else None, part]


def _set_slice_in_place(
    g: Array, out: Array, inputs: list[Array], wanted: list[bool], key: Key
) -> list[Array]:
    rest = owned(g)
    if type(rest) is not np.ndarray:
        return _set_slice_pullback(rest, out, inputs, wanted, key)
    part = rest[key].copy()
    rest[key] = 0
    return [Deferred(rest, rest), part]


def _get_slice(x: Array, key: Key, copy: bool = False) -> Array:
    part = x[key]
    is_copied = copy and type(part) is np.ndarray and 0 < 8 * part.size < x.size
    return _copy_with_gaps(part) if is_copied else part


def _copy_with_gaps(x: Array) -> Array:
    """A copy that is contiguous only where `x` is, since that decides what `reshape` can view."""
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


# With `copy`, a small slice does not share the memory of `x`, which a later write can then reuse.
get_slice: Primitive = linear(
    "index",
    _get_slice,
    lambda g, x, key, copy=False: set_slice(np.zeros(x.shape, g.dtype), g, key=key),
    lambda x, key, copy=False: get_slice(x, key=_BATCH + key, copy=copy),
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
    _set_slice_pullback,
    lambda inputs, batched, key: set_slice(*batch_all(inputs, batched), key=_BATCH + key),
    reads=reads_nothing,
    in_place_pullback=_set_slice_in_place,
)

# `x` with each of `parts` added to the slice at its key. The slices may overlap.
add_slices: Primitive = Primitive(
    "add_slices",
    lambda x, *parts, keys: _add_pieces(writable(x), keys, parts),
    like_first,
    lambda g, out, inputs, wanted, keys: [
        g,
        *(get_slice(g, key=key) if w else None for key, w in zip(keys, wanted[1:], strict=True)),
    ],
    lambda inputs, batched, keys: add_slices(
        *batch_all(inputs, batched), keys=tuple(_BATCH + key for key in keys)
    ),
    reads=reads_nothing,
)
