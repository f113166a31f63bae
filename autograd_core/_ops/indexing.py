"""Reading and replacing elements by arrays of indices, and checking those indices."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._core import Array, Primitive, Pullback, Spec
from .._mutation.gaps import copy_with_gaps
from .._mutation.ownership import memory_of, writable
from .deferred import Deferred, Located, accumulating, are_bare, dense, updated
from .elementwise import align_batches
from .linear import linear, reads_nothing
from .shape import batch_all
from .shape_rules import like_first


def _batch_indices(indices: list[Array], batched: list[bool], size: int) -> list[Array]:
    """Put an index over the examples in front of the others."""
    return align_batches([np.arange(size), *indices], [True, *batched])


def _batch_gather(inputs: list[Array], batched: list[bool]) -> Array:
    x, *indices = inputs
    if batched[0]:
        return gather(x, *_batch_indices(indices, batched[1:], x.shape[0]))
    return gather(x, *align_batches(indices, batched[1:]))


def _gather_shape(x: Spec, *indices: Spec) -> Spec:
    places = np.broadcast_shapes(*(index.shape for index in indices))
    return Spec(places + x.shape[len(indices) :], x.dtype)


def _gather(x: Array, *indices: Array) -> Array:
    part = x[indices]
    # With scalars for indices NumPy gives a view, which would keep `x` from being overwritten.
    is_view = not indices[0].ndim and part.ndim and memory_of(part) is memory_of(x)
    return copy_with_gaps(part) if is_view else part


def _gather_in_place(g: Array, out: Array, inputs: list[Array], wanted: list[bool]) -> list[Array]:
    return [Deferred.piece(inputs[0], _add_gathered, inputs[1:], dense(g))]


def _add_gathered(total: Deferred, located: list[Located]) -> None:
    """One `scatter` serves all the parts whose indices cover the same axes."""
    groups: dict[int, list[tuple[Array, ...]]] = {}
    for region, indices, part in located:
        indices = indices if region is None else region.as_indices(indices)
        if are_bare(total.whole, part, *indices):
            total.whole = np.zeros(total.shape, total.dtype) if total.whole is None else total.whole
            np.add.at(total.whole, tuple(indices), part)
        else:
            groups.setdefault(len(indices), []).append((part, *indices))
    for group in groups.values():
        if len(group) > 1:
            flat = [_flattened(total, *operands) for operands in group]
            group = [tuple(map(np.concatenate, zip(*flat, strict=True)))]
        total.update(scatter, *group[0], add=True)


def _flattened(x: Array, part: Array, *indices: Array) -> list[Array]:
    """The same operands of `scatter`, with their places along one axis."""
    row = x.shape[len(indices) :]
    places = part.shape[: part.ndim - len(row)]
    flat = [np.broadcast_to(index, places).ravel().astype(np.intp) for index in indices]
    return [part.reshape(math.prod(places), *row), *flat]


# x[i, j, ...] for integer arrays, which broadcast together and index the leading axes.
gather: Primitive = Primitive(
    "gather",
    _gather,
    _gather_shape,
    lambda g, out, inputs, wanted: (
        scatter(np.zeros(inputs[0].shape, g.dtype), g, *inputs[1:], add=True),
    ),
    _batch_gather,
    reads=reads_nothing,
    in_place_pullback=_gather_in_place,
    takes_complex=True,
    checks=True,
)


def _scatter(x: Array, parts: Array, *indices: Array, add: bool) -> Array:
    result = writable(x)
    if add:
        before = _gather(x, *indices) if memory_of(result) is memory_of(x) else None
        try:
            np.add.at(result, indices, parts)
        except (FloatingPointError, RuntimeWarning):  # raised only after the sums are written
            if before is not None:
                result[indices] = before
            raise
    else:  # on flat, contiguous operands NumPy writes in order, so the last repeat wins
        flat = [np.ravel(index) for index in np.broadcast_arrays(*indices)]
        rows = np.ascontiguousarray(parts).reshape(flat[0].shape + x.shape[len(indices) :])
        result[tuple(flat)] = rows
    return result


def last_repeats(indices: Sequence[Array], shape: Sequence[int]) -> Array:
    """For each place that `indices` list, in row-major order, the last that has the same indices.

    Each place writes its number into a table and reads back the winner. A table as large as the
    array would cost too much, so the positions are compared a digit at a time, as in a radix sort.
    """
    places = np.broadcast_shapes(*(index.shape for index in indices))
    count, remaining = math.prod(places), math.prod(shape[: len(indices)])
    numbers = np.arange(count)
    if count < 2:
        return numbers
    position = indices[0].astype(np.intp) % shape[0]
    for index, length in zip(indices[1:], shape[1:], strict=False):
        position = position * length + index.astype(np.intp) % length
    position, size = position.ravel(), max(16 * count, 1024)
    last = None
    while last is None or remaining > 1:
        groups = 1 if last is None else count
        radix = min(remaining, size // groups)
        remaining = -(-remaining // radix)
        position, digit = divmod(position, radix) if remaining > 1 else (None, position)
        slots = digit if last is None else last * radix + digit
        last = gather(scatter(np.zeros(groups * radix, np.intp), numbers, slots, add=False), slots)
    return last


def _scatter_pullback(
    g: Array, out: Array, inputs: list[Array], wanted: list[bool], add: bool
) -> tuple[Array, Array]:
    x, parts, *indices = inputs
    taken: Array = gather(dense(g), *indices) if wanted[1] else None
    if add:
        return g, taken
    places = parts.shape[: parts.ndim - x.ndim + len(indices)]
    if wanted[1] and math.prod(places) > 1:  # of several writes to one place, only the last counts
        survives = last_repeats(indices, x.shape) == np.arange(math.prod(places))
        taken = np.where(survives.reshape(places + (1,) * (x.ndim - len(indices))), taken, 0)
    zeros = np.zeros(parts.shape, g.dtype)
    return updated(scatter, g, zeros, *indices, add=False) if wanted[0] else None, taken


def _scatter_in_place(g: Array, *args: Any, add: bool) -> Sequence[Array]:
    rule: Pullback = _scatter_pullback
    return (rule if add else accumulating(rule))(g, *args, add=add)


def _batch_scatter(inputs: list[Array], batched: list[bool], add: bool) -> Array:
    x, parts, *_ = batch_all(inputs, batched)
    return scatter(x, parts, *_batch_indices(inputs[2:], batched[2:], x.shape[0]), add=add)


# A copy of x with `parts` added to, or written over, x[i, j, ...]; they have exactly its shape.
scatter: Primitive = Primitive(
    "scatter",
    _scatter,
    like_first,
    _scatter_pullback,
    _batch_scatter,
    reads=reads_nothing,
    in_place_pullback=_scatter_in_place,
    takes_complex=True,
    overwrites=True,
    checks=True,
)


def _with_diagonal(x: Array, diagonal: Array, add: bool) -> Array:
    """`x`, with `diagonal` added to or written over that of its last two axes."""
    places = np.arange(diagonal.shape[-1])
    moved = np.moveaxis(x, (-2, -1), (0, 1))
    moved = scatter(moved, np.moveaxis(diagonal, -1, 0), places, places, add=add)
    return np.moveaxis(moved, (0, 1), (-2, -1))


def _write_diagonal(base: Array, view: Array, writable: bool) -> Array:
    if not writable:
        raise ValueError(
            "a diagonal is read-only, as in NumPy. Write to t.copy(), or use np.fill_diagonal."
        )
    return _with_diagonal(base, view, add=False)


# The main diagonal of the last two axes. It is a view, as in NumPy, so it shows later writes.
diagonal: Primitive = linear(
    "diagonal",
    lambda x, writable: x.diagonal(0, -2, -1),
    lambda g, x, writable: _with_diagonal(np.zeros(x.shape, g.dtype), g, add=True),
    lambda x, writable: diagonal(x, writable=writable),
    write_back=_write_diagonal,
)


def _update_in_turn(x: Array, places: Array, updates: Array, ufunc: np.ufunc) -> Array:
    result = x.copy()
    for example in np.ndindex(x.shape[:-1]):
        ufunc.at(result[example], places[example], updates[example])
    return result


# `ufunc.at` on the last axis, for integers that are rounded again after each update.
update_in_turn: Primitive = Primitive(
    "update_in_turn",
    _update_in_turn,
    like_first,
    batch=lambda inputs, batched, ufunc: update_in_turn(*batch_all(inputs, batched), ufunc=ufunc),
)


class RangeError(IndexError, ValueError):
    """An index or label that is out of range: a bad index and a bad value at once."""


def _in_range(x: Array, low: int, high: int, message: str) -> Array:
    # For a small batch of labels, this is quicker than two reductions.
    if x.ndim == 1 and 0 < x.size <= 64 and x.dtype.kind != "f":
        listed = x.tolist()
        if low <= min(listed) and max(listed) < high:
            return x
    if x.size and not (low <= x.min() and x.max() < high):  # NaN is out of range too
        place = tuple(int(i) for i in np.argwhere(~((low <= x) & (x < high)))[0])
        position = str(place[0] if len(place) == 1 else place)
        value = f"{x[place]:.3g}" if x.dtype.kind == "f" else str(x[place])
        raise RangeError(message.replace("{value}", value).replace("{position}", position))
    return x


def index_limits(length: int) -> dict[str, Any]:
    """The parameters with which `in_range` checks an index along an axis of that length."""
    message = f"index {{value}} is out of bounds for an axis of size {length}"
    return {"low": -length, "high": length, "message": message}


in_range: Primitive = Primitive(
    "check_range",
    _in_range,
    like_first,
    batch=lambda inputs, batched, **params: in_range(inputs[0], **params),
    checks=True,
)
