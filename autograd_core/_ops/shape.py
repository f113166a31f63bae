"""Primitives that move elements without changing them. Each is linear."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._core import Array, Primitive, Spec
from .elementwise import align_batches
from .linear import linear, reads_nothing
from .results import chosen
from .shape_rules import like_first


def _unshape(g: Array, x: Array, shape: tuple[int, ...]) -> Array:
    return g.reshape(x.shape)


reshape: Primitive = linear(
    "reshape",
    lambda x, shape: x.reshape(shape),
    _unshape,
    lambda x, shape: reshape(x, shape=x.shape[:1] + shape),
    write_back=lambda base, view, shape: _unshape(view, base, shape),
)


def _untranspose(g: Array, x: Array, axes: tuple[int, ...]) -> Array:
    return transpose(g, axes=tuple(sorted(range(len(axes)), key=axes.__getitem__)))


transpose: Primitive = linear(
    "transpose",
    lambda x, axes: x.transpose(axes),
    _untranspose,
    lambda x, axes: transpose(x, axes=(0, *(axis + 1 for axis in axes))),
    write_back=lambda base, view, axes: _untranspose(view, base, axes),
)


def _broadcast(x: Array, shape: tuple[int, ...]) -> Array:
    if np.size(x) == 1 and np.ndim(x) <= len(shape):  # common in gradients; this way is quicker
        return np.ndarray(shape, x.dtype, x.data.toreadonly(), strides=(0,) * len(shape))
    return np.broadcast_to(x, shape)


def _batch_broadcast(x: Array, shape: tuple[int, ...]) -> Array:
    padded, _ = align_batches([x, np.broadcast_to(0, shape)], [True, False])
    return broadcast_to(padded, shape=padded.shape[:1] + shape)


# The reverse walk sums over broadcast axes for every primitive, so nothing is left to do here.
broadcast_to: Primitive = linear(
    "broadcast_to", _broadcast, lambda g, x, shape: g, _batch_broadcast
)


def _copy(x: Array, order: Any) -> Array:
    if type(order) is tuple:  # the axes from the largest stride to the smallest
        return _untranspose(x.transpose(order).copy(), x, order)
    return x.copy(order)


# A copy differs from the original only in its memory order, which decides what reshape can view.
copy: Primitive = linear(
    "copy",
    _copy,
    lambda g, x, order: g,
    lambda x, order: copy(x, order="C"),
    like_first,
)


def batch_all(inputs: Sequence[Array], batched: Sequence[bool]) -> list[Array]:
    """Give every input the leading batch axis, by broadcasting those that lack it."""
    size = chosen(inputs, batched)[0].shape[0]
    return [
        x if has_batch else np.broadcast_to(x, (size, *x.shape))
        for x, has_batch in zip(inputs, batched, strict=True)
    ]


def along(axis: int, index: Any) -> tuple[Any, ...]:
    """The key that applies `index` to one axis."""
    return (slice(None),) * axis + (index,)


def _split(g: Array, out: Array, inputs: list[Array], wanted: list[bool], axis: int) -> list[Array]:
    parts, start = [], 0
    for x, is_wanted in zip(inputs, wanted, strict=True):
        stop = start + x.shape[axis]
        parts.append(g[along(axis, slice(start, stop))] if is_wanted else None)
        start = stop
    return parts


def _joined_shape(*parts: Spec, axis: int) -> Spec:
    shape = list(parts[0].shape)
    shape[axis] = sum(x.shape[axis] for x in parts)
    return Spec(tuple(shape), np.result_type(*(x.dtype for x in parts)))


concatenate: Primitive = Primitive(
    "concatenate",
    lambda *arrays, axis: np.concatenate(arrays, axis),
    _joined_shape,
    _split,
    lambda inputs, batched, axis: concatenate(*batch_all(inputs, batched), axis=axis + 1),
    reads=reads_nothing,
    takes_complex=True,
)
