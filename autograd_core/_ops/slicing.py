"""Reading and replacing a slice. A loop of these costs only as much as the slices themselves."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from .._core import Array, Primitive
from .._mutation.gaps import copy_with_gaps
from .._mutation.ownership import writable
from .deferred import Deferred, accumulating, dense, through_slice, updated
from .linear import linear, reads_nothing
from .regions import Key
from .shape import batch_all
from .shape_rules import like_first

_BATCH = (slice(None),)


def _get_slice_in_place(
    g: Array, out: Array, inputs: list[Array], wanted: list[bool], key: Key, copy: bool = False
) -> Sequence[Array]:
    if not isinstance(g, Deferred) and g.size == inputs[0].size:  # as for x[:, None]
        return [set_slice(np.zeros(inputs[0].shape, g.dtype), g, key=key)]
    return [through_slice(g, inputs[0], key)]


def _slice_of_cotangent(g: Array, key: Key) -> Array:
    """It is a copy, since a view would keep all of `g` alive, and `g` may change."""
    whole = dense(g)
    return whole[key].copy() if type(whole) is np.ndarray else get_slice(whole, key=key, copy=True)


def _set_slice_pullback(
    g: Array, out: Array, inputs: list[Array], wanted: list[bool], key: Key
) -> list[Array]:
    part = _slice_of_cotangent(g, key) if wanted[1] else None
    zeros = np.zeros(inputs[1].shape, g.dtype)
    return [updated(set_slice, g, zeros, key=key) if wanted[0] else None, part]


def _add_slices(x: Array, *parts: Array, keys: Sequence[Key]) -> Array:
    result = writable(x)
    for key, part in zip(keys, parts, strict=True):
        result[key] += part
    return result


def _add_slices_pullback(
    g: Array, out: Array, inputs: list[Array], wanted: list[bool], keys: Sequence[Key]
) -> list[Array]:
    pairs = zip(keys, wanted[1:], strict=True)
    return [g, *(_slice_of_cotangent(g, key) if is_wanted else None for key, is_wanted in pairs)]


def _get_slice(x: Array, key: Key, copy: bool = False) -> Array:
    part = x[key]
    is_copied = copy and type(part) is np.ndarray and 0 < 8 * part.size < x.size
    return copy_with_gaps(part) if is_copied else part


# With `copy`, a small slice does not share the memory of `x`, which a later write can then reuse.
get_slice: Primitive = linear(
    "index",
    _get_slice,
    lambda g, x, key, copy=False: set_slice(np.zeros(x.shape, g.dtype), g, key=key),
    lambda x, key, copy=False: get_slice(x, key=_BATCH + key, copy=copy),
    in_place_pullback=_get_slice_in_place,
    write_back=lambda base, view, key: set_slice(base, view, key=key),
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
    in_place_pullback=accumulating(_set_slice_pullback),
    takes_complex=True,
    overwrites=True,
)

# `x` with each of `parts` added to the slice at its key. The slices may overlap.
add_slices: Primitive = Primitive(
    "add_slices",
    _add_slices,
    like_first,
    _add_slices_pullback,
    lambda inputs, batched, keys: add_slices(
        *batch_all(inputs, batched), keys=tuple(_BATCH + key for key in keys)
    ),
    reads=reads_nothing,
    in_place_pullback=_add_slices_pullback,
    takes_complex=True,
    overwrites=True,
)
