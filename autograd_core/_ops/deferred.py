"""The cotangent of an array that is used piece by piece, without a whole array for each piece."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .._core import (
    PRIMITIVES,
    Accumulator,
    Array,
    BaseTensor,
    Primitive,
    Pullback,
    read,
    spec_of,
    wrap,
)
from .._mutation.ownership import donating, memory_of, spare_memory
from .regions import Key, Region, inverse

# A part, and its place in a region of the array. For the whole array, the region is None.
Located: TypeAlias = tuple[Region | None, Any, Array]
Adder: TypeAlias = Callable[["Deferred", list[Located]], None]
_MOST_DEPTH = 8  # of views that no `Region` describes, which bounds the recursion here


class _Piece(NamedTuple):
    """Without `add`, `part` lists the pieces of a view, and `place` gives its `Region`."""

    add: Adder | None
    place: Any
    part: Any


class Deferred(Accumulator):
    """A sum of `whole`, which is None for zero, and of pieces that have yet to be added to it.

    The pieces are added together, once they amount to a quarter of the array. So each pass over
    the array is paid for by the pieces. Nothing else refers to a `whole` that is a bare array.
    """

    def __init__(self, like: Array, whole: Array = None) -> None:
        self.spec, self.shape, self.dtype = spec_of(like), like.shape, like.dtype
        self.whole = whole
        self.pieces: list[_Piece] = []
        self.elements = self.depth = 0
        # The size of one piece that `elements` leaves out: the `whole` of a slice. Otherwise
        # each step of `x = x[1:]` would add all of it again.
        self.carried = 0

    @staticmethod
    def piece(like: Array, add: Adder, place: Any, part: Array) -> Deferred:
        """Zero but for `part` at `place`."""
        result = Deferred(like)
        result.pieces, result.elements = [_Piece(add, place, part)], part.size
        return result

    def array(self) -> Array:
        groups: dict[Adder, list[Located]] = {}
        pending: list[tuple[Region | None, list[_Piece]]] = [(None, self.pieces)]
        for region, pieces in pending:  # the list grows as it is read
            for add, place, part in pieces:
                if add is None:
                    pending.append((place(region or Region.whole(self.shape)), part))
                else:
                    groups.setdefault(add, []).append((region, place, part))
        self.pieces, self.elements, self.depth, self.carried = [], 0, 0, 0
        for add, located in groups.items():
            add(self, located)
        if self.whole is None:
            self.whole = np.zeros(self.shape, self.dtype)
        return self.whole

    def update(self, op: Primitive, *others: Array, **params: Any) -> None:
        """Apply to `whole` a primitive that overwrites its first input where it may."""
        operands = [np.zeros(self.shape, self.dtype) if self.whole is None else self.whole, *others]
        self.whole = None
        with donating(memory_of(operands[0]) if are_bare(*operands) else spare_memory(operands)):
            self.whole = op(*operands, **params)

    def __add__(self, other: Array) -> Deferred:
        if not isinstance(other, Deferred):
            self.whole = _owned(other) if self.whole is None else _added(self.whole, other)
            return self
        if len(other.pieces) > len(self.pieces):
            self, other = other, self
        if other.whole is not None:
            self.whole, other.whole = _added(self.whole, other.whole), None
        self.pieces += other.pieces
        self.elements += other.elements + min(self.carried, other.carried)
        self.carried, self.depth = max(self.carried, other.carried), max(self.depth, other.depth)
        if self.is_dense():
            self.array()
        return self

    def is_dense(self) -> bool:
        return 4 * self.elements >= self.spec.size

    def moved(self, like: Array, add: Adder | None, place: Any) -> Deferred:
        """Its pieces, without `whole`, as one piece of the array that it is a view of."""
        result = Deferred(like)
        if self.pieces:
            result.pieces = [_Piece(add, place, self.pieces if add is None else self)]
            result.elements, result.carried = self.elements, self.carried
            result.depth = self.depth + (add is not None)
        return result


def dense(g: Array) -> Array:
    return g.array() if isinstance(g, Deferred) else g


def accumulating(pullback: Pullback) -> Pullback:
    """The same reverse rule, given a cotangent that `updated` changes in place."""
    return lambda g, *args, **params: pullback(
        g if isinstance(g, Deferred) else Deferred(g, _owned(g)), *args, **params
    )


def updated(op: Primitive, g: Array, *others: Array, **params: Any) -> Array:
    """`op(g, *others)`, for a primitive that overwrites its first input where it may."""
    if not isinstance(g, Deferred):
        return op(g, *others, **params)
    g.array()
    g.update(op, *others, **params)
    return g


def _owned(g: Array) -> Array:
    return g if isinstance(g, BaseTensor) else np.array(g)


def are_bare(*operands: Array) -> bool:
    return not any(isinstance(x, BaseTensor) for x in operands)


def _added(total: Array, g: Array) -> Array:
    if total is None:
        return g
    return np.add(total, g, out=np.asarray(total)) if are_bare(total, g) else total + g


def _unlinked(x: Array) -> Array:
    """`x` without the link to its base, which would keep a second hold on its memory."""
    return wrap(read(x)) if isinstance(x, BaseTensor) else x


def _add_slices(total: Deferred, located: list[Located]) -> None:
    keys, parts = [], []
    for region, key, part in located:
        if region is not None:
            if not part.size:
                continue
            key, order = region.sliced(key).as_slice()
            part = part if order == tuple(sorted(order)) else part.transpose(inverse(order))
        keys.append(key)
        parts.append(part)
    if parts:  # that primitive's own rules need this module, so it cannot be imported
        total.update(PRIMITIVES["add_slices"], *parts, keys=tuple(keys))


def through_slice(g: Array, x: Array, key: Key) -> Deferred:
    """The cotangent of `x`, from that of `x[key]`."""
    if not isinstance(g, Deferred) or g.is_dense():
        return Deferred.piece(x, _add_slices, key, dense(g))
    result = g.moved(x, None, lambda region: region.sliced(key))
    if g.whole is not None:
        result.pieces.append(_Piece(_add_slices, key, g.whole))
        result.elements, result.carried = result.elements + result.carried, g.whole.size
    return result


class _View(NamedTuple):
    transpose: Callable[..., Array]
    source: Any  # the `Spec` of the array that is viewed
    params: dict[str, Any]


def _add_views(total: Deferred, located: list[Located]) -> None:
    """The pieces of equal views are added up first, so that each view is undone only once."""
    groups: dict[str, Located] = {}
    for region, view, part in located:
        name = repr((region, view))
        groups[name] = region, view, groups[name][2] + part if name in groups else part
    for region, (transpose, source, params), part in groups.values():
        if region is None and "shape" in params and total.whole is not None:
            # A reshape has every element, so its pieces can be added straight into the total.
            total.whole, part = None, part + Deferred(part, _reshaped(total.whole, part.shape))
        whole = _unlinked(transpose(part.array(), source, **params))
        part.whole = None
        if region is None:
            total.whole = _added(total.whole, whole)
        else:
            _add_slices(total, [(region, (...,), whole)])


def _reshaped(x: Array, shape: tuple[int, ...]) -> Array:
    return _unlinked(x.reshape(shape))


def through_view(transpose: Callable[..., Array]) -> Pullback:
    """The reverse rule of a view, under which a deferred cotangent stays deferred."""

    def pullback(g: Array, out: Array, inputs: list[Array], *_: Any, **params: Any) -> list[Array]:
        (x,) = inputs
        if not isinstance(g, Deferred):
            return [transpose(g, x, **params)]
        if g.is_dense() or g.depth >= _MOST_DEPTH:
            g.array()
        if "axes" in params:
            result = g.moved(x, None, lambda region: region.transposed(params["axes"]))
        else:
            result = g.moved(x, _add_views, _View(transpose, spec_of(x), params))
        if g.whole is not None:
            result.whole, g.whole = _unlinked(transpose(g.whole, x, **params)), None
        return [result]

    return pullback
