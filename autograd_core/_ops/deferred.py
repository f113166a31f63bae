"""The cotangent of an array that is read piece by piece, without a whole array for each piece."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from .._core import Accumulator, Array, BaseTensor, Pullback, spec_of

# add(total, places, parts) is `total` with each part added at its place. It may change a bare one.
Adder: TypeAlias = Callable[[Array, Sequence[Any], Sequence[Array]], Array]
_MOST_DEPTH = 8  # of views of views, which bounds the recursion here


class Deferred(Accumulator):
    """A sum of `whole`, which is None for zero, and of pieces that have yet to be added to it.

    The pieces are added together, once they amount to a quarter of the array. So each pass over
    the array is paid for by the pieces, also where it is recorded and cannot work in place. A piece
    may itself be deferred, as for `x.T[i]`. Nothing else refers to a `whole` that is a bare array.
    """

    def __init__(self, like: Array, whole: Array = None) -> None:
        self.spec, self.shape, self.dtype = spec_of(like), like.shape, like.dtype
        self.whole = whole
        self.pieces: dict[tuple[Adder, Any], tuple[Any, Array]] = {}
        self.elements = self.depth = 0

    @staticmethod
    def piece(like: Array, add: Adder, name: Any, place: Any, part: Array) -> Deferred:
        """Zero but for `part` at `place`. Pieces with the same `add` and `name` share a place."""
        result = Deferred(like)
        if isinstance(part, Deferred) and part.depth < _MOST_DEPTH:
            held = part.elements + (0 if part.whole is None else part.spec.size)
            result.elements, result.depth = held, part.depth + 1
        else:
            part = dense(part)
            result.elements = part.size
        result.pieces[add, name] = place, part
        return result

    def array(self) -> Array:
        groups: dict[Adder, list[tuple[Any, Array]]] = {}
        for (add, _), (place, part) in self.pieces.items():
            groups.setdefault(add, []).append((place, dense(part)))
        for add, pieces in groups.items():
            if self.whole is None and add is not _add_views:
                self.whole = np.zeros(self.shape, self.dtype)
            self.whole = add(self.whole, *zip(*pieces, strict=True))
        self.pieces, self.elements, self.depth = {}, 0, 0
        return self.whole

    def __add__(self, other: Array) -> Deferred:
        if not isinstance(other, Deferred):
            self.whole = owned(other) if self.whole is None else _added(self.whole, other)
            return self
        if len(other.pieces) > len(self.pieces):
            self, other = other, self
        if other.whole is not None:
            self.whole = _added(self.whole, other.whole)
        for key, (place, part) in other.pieces.items():
            if key in self.pieces:
                earlier = self.pieces[key][1]
                part = part + earlier if isinstance(part, Deferred) else earlier + part
            self.pieces[key] = place, part
        self.elements, self.depth = self.elements + other.elements, max(self.depth, other.depth)
        if 4 * self.elements > self.spec.size:
            self.array()
        return self


def dense(g: Array) -> Array:
    return g.array() if isinstance(g, Deferred) else g


def owned(g: Array) -> Array:
    """A cotangent as a tensor, or else as an array that may be changed."""
    return dense(g) if isinstance(g, Deferred | BaseTensor) else np.array(g)


def are_bare(*operands: Array) -> bool:
    return not any(isinstance(x, BaseTensor) for x in operands)


def _added(total: Array, g: Array) -> Array:
    if total is None:
        return g
    return np.add(total, g, out=np.asarray(total)) if are_bare(total, g) else total + g


def _add_views(total: Array, places: Sequence[Any], parts: Sequence[Array]) -> Array:
    for (transpose, x, params), part in zip(places, parts, strict=True):
        total = _added(total, transpose(part, x, **params))
    return total


def through_view(transpose: Callable[..., Array]) -> Pullback:
    """The reverse rule of a view, under which a deferred cotangent stays deferred."""

    def pullback(g: Array, out: Array, inputs: list[Array], *_: Any, **params: Any) -> list[Array]:
        if not isinstance(g, Deferred) or g.depth >= _MOST_DEPTH:
            return [transpose(dense(g), inputs[0], **params)]
        place = transpose, spec_of(inputs[0]), params
        return [Deferred.piece(inputs[0], _add_views, (transpose, repr(params)), place, g)]

    return pullback
