"""Writing into an existing array: `out=`, the in-place operators, and NumPy's `put` family."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from types import EllipsisType
from typing import Any

import numpy as np

from .._core import Array, keeps_graph, read, recording
from .._ops.indexing import in_range, index_limits
from .arguments import index_array, operand, require
from .dispatch import RULES, implements
from .gathering import key_along, positions
from .indexing import assignable, overwrite
from .refusals import plain_target
from .tensor import Tensor, as_tensor, refuse_dropping_imag


def store(out: Any, result: Array, casting: Any = "same_kind", where: Array = True) -> Any:
    """Write `result` into `out`, as `out=` and the in-place operators do."""
    if not isinstance(out, Tensor | np.ndarray):
        raise TypeError(f"only an array or a tensor can be written to, not {type(out).__name__}.")
    if result.dtype != out.dtype:
        refuse_dropping_imag(result.dtype, out.dtype)
        if not np.can_cast(result.dtype, out.dtype, casting):
            raise TypeError(
                f"a result of {result.dtype} cannot be stored in place in an array of {out.dtype}. "
                "Write a = a + b instead of a += b, or start from a floating-point array."
            )
    if where is not True:
        # A cast to integers would hide the gradient from the write, which refuses to drop it.
        result = np.where(
            where, result if result.requires_grad else as_tensor(result, out.dtype), out
        )
    if result.shape != out.shape:
        if np.broadcast_shapes(result.shape, out.shape) != out.shape:
            raise ValueError(
                f"a result of shape {result.shape} cannot be stored in place in an array of shape "
                f"{out.shape}. Write a = a + b instead of a += b, or give out= the result's shape."
            )
        result = np.broadcast_to(result, out.shape)
    if isinstance(out, Tensor):
        overwrite(out, result)
    elif not keeps_graph(recording(read(result).scopes)):
        out[...] = read(result).value
    else:
        raise plain_target()
    return out


RULES["out"] = store


def in_place(edit: Callable[..., None]) -> Callable[..., None]:
    """Let a rule that writes to a tensor write to a plain array too, if no value is tracked."""

    @functools.wraps(edit)
    def rule(target: Any, /, *args: Any, **options: Any) -> None:
        if isinstance(target, Tensor):
            edit(target, *args, **options)
        else:
            edit(edited := Tensor(target), *args, **options)
            store(target, edited)

    return rule


@implements(np.copyto)
@in_place
def copyto(dst: Array, src: Array, casting: Any = "same_kind", where: Array = True) -> None:
    src = operand(src)
    src = src if isinstance(src, Tensor) else as_tensor(src, np.result_type(dst, src))
    while src.ndim > dst.ndim and len(src) == 1:
        src = src[0]
    store(dst, src, casting, where)


def unravelled(places: Array, shape: tuple[int, ...]) -> tuple[Array, ...]:
    """The key for these places in row-major order. Negative ones count from the end."""
    if len(shape) == 1:
        return (places,)
    places = in_range(places, **index_limits(math.prod(shape)))
    key: list[Array] = []
    for length in shape[:0:-1]:
        places, index = divmod(places, max(length, 1))
        key.insert(0, index)
    return (places, *key)


@implements(np.put)
@in_place
def put(a: Array, ind: Array, v: Array, mode: str = "raise") -> None:
    places, values = positions(ind, a.size, mode).ravel(), assignable(v, a.dtype)
    if values.size:
        a = a if a.ndim else a[None]
        a[unravelled(places, a.shape)] = np.resize(values, places.shape)


def _flat_places(a: Tensor, key: Any) -> Array:
    """The places in row-major order that `a.flat[key]` stands for."""
    if isinstance(key, slice):
        return np.arange(*key.indices(a.size))
    if not isinstance(key, tuple | EllipsisType | None) and index_array(key).dtype != bool:
        return positions(key, a.size)
    return as_tensor(np.arange(a.size))[key]


def _get_flat(a: Tensor, key: Any) -> Array:
    if isinstance(key, int | np.integer) and not isinstance(key, bool) and -a.size <= key < a.size:
        return a[np.unravel_index(int(key) % a.size, a.shape)]
    places = _flat_places(a, key)
    if 8 * places.size >= a.size:
        return a.flatten()[key]
    return a[unravelled(places, a.shape)]


RULES["get flat"] = _get_flat
RULES["set flat"] = lambda a, key, values: np.put(a, _flat_places(a, key), values)


@implements(np.put_along_axis)
@in_place
def put_along_axis(arr: Array, indices: Array, values: Array, axis: int | None) -> None:
    if axis is None:
        put(arr, indices, np.broadcast_to(as_tensor(values), np.shape(indices)))
    else:
        arr[key_along(arr.shape, indices, axis)] = values


@implements(np.putmask)
@in_place
def putmask(a: Array, /, mask: Array, values: Array) -> None:
    if (values := assignable(values, a.dtype)).size:
        store(a, np.resize(values, a.shape), "unsafe", as_tensor(mask, bool).reshape(a.shape))


@implements(np.place)
@in_place
def place(arr: Array, mask: Array, vals: Array) -> None:
    chosen, vals = as_tensor(mask, bool).reshape(arr.shape), assignable(vals, arr.dtype)
    if vals.size == 0:
        require(~chosen, "np.place: the mask selects elements, but there are no values to put.")
    else:
        value_index = np.cumsum(chosen).reshape(arr.shape) - 1
        store(arr, np.take(vals, value_index, mode="wrap"), "unsafe", chosen)


@implements(np.fill_diagonal)
@in_place
def fill_diagonal(a: Array, val: Array, wrap: bool = False) -> None:
    if a.ndim < 2 or (a.ndim > 2 and len(set(a.shape)) > 1):
        raise ValueError(f"fill_diagonal takes a matrix or a cube, not the shape {a.shape}.")
    places: Any = (np.arange(min(a.shape)),) * a.ndim
    if wrap and a.ndim == 2 and a.size:
        places = np.unravel_index(np.arange(0, a.size, a.shape[1] + 1), a.shape)
    if (values := assignable(val, a.dtype)).size:
        a[places] = np.resize(values, places[0].shape)
