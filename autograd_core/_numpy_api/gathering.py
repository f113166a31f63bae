"""Functions that pick elements by position or by condition."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from .._core import Array
from .._ops.indexing import gather, in_range
from .._ops.shape import along
from .arguments import (
    axes_of,
    concrete,
    index_array,
    is_traced,
    on_axis,
    operand,
    require,
    shape_of,
)
from .dispatch import implements
from .tensor import as_tensor


def positions(indices: Array, length: int, mode: str = "raise") -> Array:
    """Indices into `length` elements, wrapped or clipped. Mode 'raise' leaves them as they are."""
    if mode not in ("raise", "wrap", "clip"):
        raise ValueError(f"mode must be 'raise', 'wrap' or 'clip', not {mode!r}.")
    indices = as_tensor(index_array(indices), np.intp)
    if mode == "raise" or length == 0:
        return indices
    return indices % length if mode == "wrap" else np.clip(indices, 0, length - 1)


def flat_or_axis(a: Array, axis: int | None) -> tuple[Array, int]:
    """The tensor and axis that a function works on, where `axis=None` means flattened."""
    a = as_tensor(a)
    if axis is None or a.ndim == 0:
        return a.reshape(a.size), normalize_axis_index(axis or 0, 1)
    return a, normalize_axis_index(axis, a.ndim)


@implements(np.take)
def take(a: Array, indices: Array, axis: int | None = None, mode: str = "raise") -> Array:
    a, axis = flat_or_axis(a, axis)
    places = positions(indices, a.shape[axis], mode)
    taken = a[along(axis, places)]
    return taken if places.ndim or not taken.ndim else taken.copy()


def key_along(shape: tuple[int, ...], indices: Array, axis: int) -> tuple[Array, ...]:
    """The index that picks `indices` along `axis`, and every position along the other axes."""
    indices, axis = index_array(indices), normalize_axis_index(axis, len(shape))
    if indices.dtype == bool:
        raise IndexError("indices along an axis must be integers, such as np.argsort gives.")
    if indices.ndim != len(shape):
        raise ValueError(
            f"indices of shape {indices.shape} need as many axes as the array, of shape {shape}. "
            "Add one with indices[..., None], or find them with keepdims=True."
        )
    return tuple(
        indices if other == axis else on_axis(np.arange(length), other, len(shape))
        for other, length in enumerate(shape)
    )


@implements(np.take_along_axis)
def take_along_axis(arr: Array, indices: Array, axis: int | None = -1) -> Array:
    arr, axis = flat_or_axis(arr, axis)
    return gather(arr, *key_along(arr.shape, indices, axis))


@implements(np.choose)
def choose(a: Array, choices: Sequence[Array], mode: str = "raise") -> Array:
    a = positions(a, len(choices), mode)
    a = in_range(a, low=0, high=len(choices), message="np.choose: there is no choice {value}.")
    dtype = np.result_type(*map(operand, choices))
    a, *options = np.broadcast_arrays(a, *(as_tensor(x, dtype) for x in choices))
    return take_along_axis(np.stack(options), a[None], 0)[0]


@implements(np.compress)
def compress(condition: Array, a: Array, axis: int | None = None) -> Array:
    if np.ndim(condition := as_tensor(condition)) != 1:
        raise ValueError(f"compress takes a 1-D condition, not one of shape {condition.shape}.")
    return take(a, np.flatnonzero(condition), axis)


@implements(np.extract)
def extract(condition: Array, arr: Array) -> Array:
    return take(arr, np.flatnonzero(as_tensor(condition)))


def _on_concrete(function: Callable[[Any], Any]) -> Callable[[Array], Any]:
    return lambda a: function(concrete(a, f"np.{function.__name__}"))


for _function in (np.nonzero, np.flatnonzero, np.argwhere):
    implements(_function)(_on_concrete(_function))


@implements(np.ix_)
def ix_(*args: Array) -> tuple[Array, ...]:
    lines = [index_array(x) for x in args]
    if any(line.ndim != 1 for line in lines):
        raise ValueError("np.ix_ takes one 1-D index for each axis.")
    lines = [np.flatnonzero(line) if line.dtype == bool else line for line in lines]
    return tuple(on_axis(line, axis, len(lines)) for axis, line in enumerate(lines))


def _major_to_minor(order: str) -> slice:
    """The slice that sorts axes from the largest stride to the smallest."""
    if order not in ("C", "F"):
        raise ValueError(f"order must be 'C' or 'F', not {order!r}.")
    return slice(None, None, 1 if order == "C" else -1)


@implements(np.unravel_index)
def unravel_index(indices: Array, shape: Any, order: str = "C") -> tuple[Array, ...]:
    shape, rest = shape_of(shape), as_tensor(index_array(indices), np.intp)
    message = f"index {{value}} is out of range for the shape {shape}."
    rest = in_range(rest, low=0, high=int(np.prod(shape)), message=message)
    found: list[Array] = []
    for length in reversed(shape[_major_to_minor(order)]):
        rest, index = divmod(rest, length)
        found.insert(0, index)
    return tuple(found[_major_to_minor(order)])


@implements(np.ravel_multi_index)
def ravel_multi_index(multi_index: Any, dims: Any, mode: Any = "raise", order: str = "C") -> Array:
    dims = shape_of(dims)
    modes = [mode] * len(dims) if isinstance(mode, str) else mode
    flat: Array = 0
    for index, n, how in list(zip(multi_index, dims, modes, strict=True))[_major_to_minor(order)]:
        message = f"index {{value}} is out of range for an axis of length {n}."
        flat = flat * n + in_range(positions(index, n, how), low=0, high=n, message=message)
    return flat


@implements(np.roll)
def roll(a: Array, shift: Any, axis: Any = None) -> Array:
    if axis is None:
        return roll(a.ravel(), shift, 0).reshape(a.shape)
    shifts = np.ravel(shift) if type(shift) is int else as_tensor(shift, np.intp).ravel()
    axes = np.ravel(axis)
    result = a.copy("K") if axes.size == 0 else a
    for i in range(np.broadcast_shapes(shifts.shape, axes.shape)[0]):
        steps, around = shifts[i % shifts.size], axes[i % axes.size]
        around = normalize_axis_index(around, a.ndim)
        length = a.shape[around]
        if is_traced(steps):
            result = take(result, np.arange(length) - steps, around, "wrap")
        else:  # two slices are much quicker than a gather, and so is their gradient
            cut = -int(steps) % (length or 1)
            back, front = (along(around, part) for part in (slice(cut, None), slice(cut)))
            result = np.concatenate([result[back], result[front]], around)
    return result


@implements(np.delete)
def delete(arr: Array, obj: Any, axis: int | None = None) -> Array:
    arr, axis = flat_or_axis(arr, axis)
    indices = np.arange(arr.shape[axis])
    if is_traced(obj) and obj.size == 1 and obj.dtype != bool:
        deleted = take(indices, obj.reshape(1))
        return take(arr, indices[:-1] + (indices[:-1] >= deleted), axis)
    obj = obj if isinstance(obj, slice) else concrete(index_array(obj), "np.delete")
    return take(arr, np.delete(indices, obj), axis)


@implements(np.insert)
def insert(arr: Array, obj: Any, values: Array, axis: int | None = None) -> Array:
    arr, axis = flat_or_axis(arr, axis)
    length = arr.shape[axis]
    places = index_array(np.arange(length)[obj] if isinstance(obj, slice) else obj)
    places = positions(np.flatnonzero(places) if places.dtype == bool else places, length)
    if places.ndim > 1:
        raise ValueError(f"insert takes one position or a list, not the shape {places.shape}.")
    message = f"cannot insert at {{value}} in an axis of length {length}."
    places = in_range(places, low=-length, high=length + 1, message=message)
    values, count = as_tensor(values, arr.dtype), places.size
    if count == 1:  # at a single position, any number of values can be inserted
        values = values.reshape((1,) * (arr.ndim - values.ndim) + values.shape)
        values = values if places.ndim else np.moveaxis(values, 0, axis)
        count = values.shape[axis]
    added = np.zeros_like(arr, shape=(*arr.shape[:axis], count, *arr.shape[axis + 1 :]))
    added[...] = values
    before = np.broadcast_to(np.where(places < 0, places + length, places).ravel(), count)
    order = np.argsort(np.concatenate([before, np.arange(length)]), stable=True)
    return take(np.concatenate([added, arr], axis), order, axis)


@implements(np.repeat)
def repeat(a: Array, repeats: Any, axis: int | None = None) -> Array:
    a, axis = flat_or_axis(a, axis)
    counts = np.asarray(concrete(index_array(repeats), "np.repeat"))
    if counts.size != 1:
        return take(a, np.repeat(np.arange(a.shape[axis]), counts), axis)
    count = operator.index(counts.item())
    require(count >= 0, f"repeat: the count cannot be negative, but is {count}.")
    before, length, after = a.shape[:axis], a.shape[axis], a.shape[axis + 1 :]
    copies = np.broadcast_to(np.expand_dims(a, axis + 1), (*before, length, count, *after))
    return copies.reshape((*before, length * count, *after), copy=True)


@implements(np.trim_zeros)
def trim_zeros(filt: Array, trim: str = "fb", axis: Any = None) -> Array:
    sides = trim.lower()
    if sides not in ("fb", "bf", "f", "b"):
        raise ValueError(f"trim must be 'f' (front), 'b' (back) or 'fb', not {trim!r}.")
    found = np.nonzero(filt)
    for trimmed in axes_of(axis, filt.ndim):
        kept = slice(0)
        if (used := found[trimmed]).size:
            start = used.min() if "f" in sides else 0
            kept = slice(start, used.max() + 1 if "b" in sides else None)
        filt = filt[along(trimmed, kept)]
    return filt
