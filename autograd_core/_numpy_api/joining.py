"""Joining arrays, splitting them, and mapping a function over their slices."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from .._core import NUMBERS, Array
from .._ops import shape as ops
from .arguments import as_rows, shape_of
from .dispatch import RULES, implements
from .promotion import example
from .shapes import at_least, at_least_3d
from .tensor import Tensor, as_tensor


def _parts(arrays: Sequence[Array], dtype: Any, casting: Any) -> list[Array]:
    parts = [as_tensor(x) for x in arrays]
    if not parts:
        raise ValueError("there must be at least one array to join.")
    if dtype is None and casting == "same_kind":
        return parts
    dtype = np.result_type(*(x.dtype for x in parts)) if dtype is None else dtype
    return [x.astype(dtype, casting=casting, copy=False) for x in parts]


@implements(np.concatenate)
def concatenate(
    arrays: Sequence[Array], axis: int | None = 0, *, dtype: Any = None, casting: Any = "same_kind"
) -> Array:
    if axis is None and dtype is None and len(arrays):  # Python numbers are weakly typed here
        common = np.result_type(*map(example, arrays))
        arrays = [as_tensor(x, common) if x.__class__ in NUMBERS else x for x in arrays]
    parts = _parts(arrays, dtype, casting)
    if axis is None:
        parts, axis = [x.ravel() for x in parts], 0
    if parts[0].ndim == 0:
        raise ValueError("concatenate: 0-d tensors have no axis to join along. Use np.stack.")
    axis = normalize_axis_index(axis, parts[0].ndim)
    first = parts[0].shape
    for shape in (x.shape for x in parts):
        others_differ = shape[:axis] != first[:axis] or shape[axis + 1 :] != first[axis + 1 :]
        if others_differ or len(shape) != len(first):
            raise ValueError(
                f"concatenate: shapes {first} and {shape} cannot be joined along axis {axis}. "
                "All the other lengths must be equal."
            )
    return ops.concatenate(*parts, axis=axis)


@implements(np.stack)
def stack(
    arrays: Sequence[Array], axis: int = 0, *, dtype: Any = None, casting: Any = "same_kind"
) -> Array:
    parts = _parts(arrays, dtype, casting)
    shape = parts[0].shape
    for x in parts:
        if x.shape != shape:
            raise ValueError(
                f"stack: shapes {shape} and {x.shape} differ. Broadcast them to one shape, or use "
                "np.concatenate to join them along an axis that they have."
            )
    axis = normalize_axis_index(axis, len(shape) + 1)
    wider = (*shape[:axis], 1, *shape[axis:])
    return ops.concatenate(*(ops.reshape(x, shape=wider) for x in parts), axis=axis)


@implements(np.vstack)
def vstack(tup: Sequence[Array], **options: Any) -> Array:
    return concatenate([at_least(x, 2) for x in tup], 0, **options)


@implements(np.hstack)
def hstack(tup: Sequence[Array], **options: Any) -> Array:
    parts = [at_least(x, 1) for x in tup]
    return concatenate(parts, 1 if parts and parts[0].ndim > 1 else 0, **options)


@implements(np.dstack)
def dstack(tup: Sequence[Array]) -> Array:
    return concatenate([at_least_3d(x) for x in tup], 2)


@implements(np.column_stack)
def column_stack(tup: Sequence[Array]) -> Array:
    return concatenate([x if x.ndim > 1 else at_least(x, 2).T for x in map(as_tensor, tup)], 1)


@implements(np.append)
def append(arr: Array, values: Array, axis: int | None = None) -> Array:
    return concatenate([as_tensor(arr), as_tensor(values)], axis)


@implements(np.block)
def block(arrays: Any) -> Array:
    levels = [[arrays]]
    while all(type(item) is list and item for item in levels[-1]):
        levels.append([child for item in levels[-1] for child in item])
    if any(isinstance(item, list | tuple) for item in levels[-1]):
        raise ValueError("np.block takes non-empty lists, nested to the same depth everywhere.")
    pieces = [as_tensor(x) for x in levels.pop()]
    ndim = max(len(levels), *(x.ndim for x in pieces))
    pieces = [at_least(x, ndim) for x in pieces]
    for depth, level in enumerate(reversed(levels), 1):
        rest = iter(pieces)
        pieces = [concatenate(list(itertools.islice(rest, len(row))), -depth) for row in level]
    return pieces[0] if levels else pieces[0].copy()


@implements(np.tile)
def tile(A: Array, reps: Any) -> Array:
    counts = shape_of(reps)
    a = at_least(A, len(counts))
    counts = (1,) * (a.ndim - len(counts)) + counts
    spread = np.expand_dims(a, tuple(range(0, 2 * a.ndim, 2)))
    copies = np.broadcast_to(spread, sum(zip(counts, a.shape, strict=True), ()))
    return np.reshape(copies, tuple(map(operator.mul, counts, a.shape)), copy=True)


@implements(np.resize)
def resize(a: Array, new_shape: Any) -> Array:
    shape = shape_of(new_shape)
    if min(shape, default=0) < 0:
        raise ValueError(f"resize: the lengths in {shape} cannot be negative.")
    if a.size == 0:
        return np.zeros_like(a, shape=shape)
    size = math.prod(shape)
    return tile(a.ravel(), -(-size // a.size))[:size].reshape(shape)


@implements(np.array_split)
def array_split(ary: Array, indices_or_sections: Any, axis: int = 0) -> list[Array]:
    ary = as_tensor(ary)
    axis = normalize_axis_index(axis, ary.ndim)
    if np.ndim(indices_or_sections):
        bounds = [0, *indices_or_sections, None]
    else:
        sections = int(indices_or_sections)
        if sections <= 0:
            raise ValueError(f"the number of sections must be positive, not {sections}.")
        each, longer = divmod(ary.shape[axis], sections)
        bounds = [each * part + min(part, longer) for part in range(sections + 1)]
    return [ary[ops.along(axis, slice(*ends))] for ends in itertools.pairwise(bounds)]


@implements(np.split)
def split(ary: Array, indices_or_sections: Any, axis: int = 0) -> list[Array]:
    parts = array_split(ary, indices_or_sections, axis)
    if np.ndim(indices_or_sections) == 0 and parts[0].shape != parts[-1].shape:
        raise ValueError(
            f"split: a length of {np.shape(ary)[axis]} does not divide into {len(parts)} equal "
            "parts. Use np.array_split."
        )
    return parts


@implements(np.hsplit)
def hsplit(ary: Array, indices_or_sections: Any) -> list[Array]:
    return split(ary, indices_or_sections, 1 if np.ndim(ary) > 1 else 0)


@implements(np.vsplit)
def vsplit(ary: Array, indices_or_sections: Any) -> list[Array]:
    if np.ndim(ary) < 2:
        raise ValueError("vsplit needs at least two axes. Use np.split on a vector.")
    return split(ary, indices_or_sections, 0)


@implements(np.dsplit)
def dsplit(ary: Array, indices_or_sections: Any) -> list[Array]:
    return split(ary, indices_or_sections, 2)


@implements(np.unstack)
def unstack(x: Array, /, *, axis: int = 0) -> tuple[Array, ...]:
    return tuple(np.moveaxis(x, axis, 0))


def apply_along_axis(
    func1d: Callable[..., Array], axis: int, arr: Tensor, *args: Any, **kwargs: Any
) -> Array:
    axis = normalize_axis_index(axis, arr.ndim)
    rows = as_rows(arr, (axis,))
    results = stack([func1d(rows[row], *args, **kwargs) for row in np.ndindex(rows.shape[:-1])])
    results = results.reshape(rows.shape[:-1] + results.shape[1:])
    new_axes = range(arr.ndim - 1, results.ndim)
    return np.moveaxis(results, new_axes, range(axis, axis + len(new_axes)))


def apply_over_axes(func: Callable[[Array, int], Array], a: Array, axes: Any) -> Array:
    for axis in np.ravel(axes).tolist():
        result = func(a, normalize_axis_index(axis, a.ndim))
        if result.ndim not in (a.ndim, a.ndim - 1):
            raise ValueError("apply_over_axes: the function may remove only the axis it is given.")
        a = result if result.ndim == a.ndim else np.expand_dims(result, axis)
    return a


# These are not drawn as one operation, since the user's own function runs inside them.
RULES[np.apply_along_axis] = apply_along_axis
RULES[np.apply_over_axes] = apply_over_axes
