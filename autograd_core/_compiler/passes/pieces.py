"""Brings concatenations, sums of slices and views into the loops next to them.

A few large pieces, as in `roll`, `pad` and the gradient of a stencil, are read under masks by the
loop that uses them. Others are written straight into their places by the loops that make them.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Container

from numpy._core._multiarray_umath import __cpu_features__ as _features

from ..._ir.function import Function, Value
from ..._ops import arithmetic, shape, slicing
from ..memory import Box, Shape, box_of, shape_of, squeezed
from .operations import assemble, expression, is_native, loop_shape, move, placed, within
from .simplify import Rewriter

Piece = tuple[Box, Value]
Viewer = Callable[[Value], Value]

# Without such instructions a masked loop is not vectorised, and is slower than the copies it saves.
HAS_MASKED_LOADS = bool(_features.get("AVX2"))
_DEEPEST = 24  # operations that one view is moved ahead of
_MOST_NESTED = 32  # pieces that are collected from nested concatenations
_MOST_MASKED = 3  # how many times over a masked loop may cover the elements of its pieces
_MOST_MASKS = 64  # different ones in a program, since each makes a kernel of its own
_SHORT_ROW = 16
_SMALL = 256  # elements


class Pieces(Rewriter):
    """Builds the function anew. Values in `fixed` stay whole, and with `fuses` off all do."""

    def __init__(self, function: Function, fixed: Container[Value], fuses: bool) -> None:
        super().__init__()
        self.fixed, self.fuses = fixed, fuses
        self.users: dict[Value, set[Value | None]] = {x: {None} for x in function.outputs}
        for value in function.values:
            for source in value.inputs:
                self.users.setdefault(source, set()).add(value)
        self.masks: set[tuple[Shape, Box]] = set()
        self.moves: dict[Value, list[Value]] = {}
        self.new = {x: x for x in function.inputs}
        for value in function.values:
            rewrite = _REWRITES.get(value.op) if value not in fixed else None
            result = rewrite(self, value) if rewrite and is_native(value) else None
            self.new[value] = result or self.kept(value, [self.new[x] for x in value.inputs])
        self.values = [y for x in self.values for y in (x, *self.moves.get(x, ()))]
        self.function = self.finished(function.inputs, [self.new[x] for x in function.outputs])

    def has_one_user(self, value: Value) -> bool:
        return len(self.users.get(value, ())) == 1 and value not in self.fixed

    def feeds_loops(self, value: Value) -> bool:
        return all(x and loop_shape(x) == value.shape for x in self.users.get(value, ()))

    # Views

    def view(self, value: Value) -> Value | None:
        """Take the view of an elementwise value's operands, so that it does not end their loop."""
        if not (self.fuses and self.is_movable(value) and self.feeds_loops(value)):
            return None
        return self.through(value.inputs[0], value.shape, self.composed(value, lambda x: x))

    def is_movable(self, view: Value) -> bool:
        if _REWRITES.get(view.op) is not Pieces.view or not self.is_inlined(view.inputs[0]):
            return False
        # Any other reshape might have to copy an operand.
        return view.op is not shape.reshape or squeezed(view.inputs[0].shape) == squeezed(
            view.shape
        )

    def composed(self, inner: Value, outer: Viewer) -> Viewer:
        return lambda x: outer(self.like(inner, inner.op, x, **inner.params))

    def is_inlined(self, value: Value) -> bool:
        return self.has_one_user(value) and expression(value) is not None and value.op.builtin

    def through(self, value: Value, dims: Shape, view: Viewer, depth: int = _DEEPEST) -> Value:
        """`view` of an elementwise value, as the same operation on views of its operands."""
        operands = {}
        for x in dict.fromkeys(value.inputs):
            is_inner = depth > 0 and x.shape == value.shape and self.has_one_user(x)
            if is_inner and self.is_inlined(x):
                operands[x] = self.through(x, dims, view, depth - 1)
            elif is_inner and self.is_movable(x):
                operands[x] = self.through(x.inputs[0], dims, self.composed(x, view), depth - 1)
            else:
                operands[x] = self.scalar(x) or view(self.broadcast(self.new[x], value.shape))
        inputs = tuple(operands[x] for x in value.inputs)
        return self.add(Value(value.op, inputs, value.params, dims, value.dtype))

    def scalar(self, value: Value) -> Value | None:
        """The one element that fills this value, if that is known."""
        if value.uniform is not None:
            return self.constant(value.data)
        return self.reshaped(self.new[value], ()) if value.size == 1 else None

    # Pieces

    def concatenation(self, value: Value) -> Value:
        pieces = self.tiles(value, tuple(range(n) for n in value.shape), _MOST_NESTED)
        return self.joined(value, pieces)

    def tiles(self, value: Value, box: Box, most: int) -> list[Piece]:
        """The parts of a concatenation that lies in `box`, and of those nested in it."""
        axis = value.params["axis"]
        pieces: list[Piece] = []
        start, most = box[axis].start, most - len(value.inputs)
        for part in value.inputs:
            place = (*box[:axis], range(start, start + part.shape[axis]), *box[axis + 1 :])
            start += part.shape[axis]
            if part.op is shape.concatenate and self.has_one_user(part) and most > 0:
                nested = self.tiles(part, place, most)
                pieces, most = pieces + nested, most - len(nested)
            elif part.size:
                pieces.append((place, part))
        return pieces

    def joined(self, value: Value, pieces: list[Piece]) -> Value:
        """`value`, from pieces that cover each of its elements once."""
        varied = [piece for piece in pieces if piece[1].uniform is None]
        is_few = pieces and len(varied) <= _MOST_MASKED and len(pieces) <= 4 * _MOST_MASKED
        if is_few and self.feeds_loops(value) and self.can_mask(value, pieces):
            first, *others = sorted(pieces, key=lambda piece: piece[1].uniform is None)
            result = fill = self.in_box(value, *first)
            for box, part in others:
                if (inside := self.in_box(value, box, part)) is not fill:
                    result = self.like(value, within, inside, result, box=box)
            if result is not fill:
                return result
        moves = [self.moved(self.new[part]) for _, part in pieces]
        boxes = [box for box, _ in pieces]
        return self.kept(Value.like(value.spec, assemble, moves, {"boxes": boxes}), moves)

    def moved(self, part: Value) -> Value:
        """A copy of `part`. It is made at once, so that it can be part of the same loop."""
        while part.op is shape.reshape and squeezed(part.inputs[0].shape) == squeezed(part.shape):
            (part,) = part.inputs
        result = Value.like(part.spec, move, [part])
        is_computed = expression(part) is not None
        (self.moves.setdefault(part, []) if is_computed else self.values).append(result)
        return result

    def sum_of_slices(self, value: Value) -> Value | None:
        """Also an assignment into zeros. These are gradients, where a zero's sign is not kept."""
        base, pieces = value.inputs[0], _slices(value)
        if not pieces or (value.op is slicing.set_slice and not _is_zero(base)):
            return None
        first, tiles = base, pieces[::-1]
        if not self.is_continued(value):  # so that a chain is walked only once
            while self.is_continued(first) and (earlier := _slices(first)):
                first = first.inputs[0]
                tiles += earlier[::-1]
        if _is_zero(first) and _is_grid([box for box, _ in tiles], value.shape):
            return self.joined(value, tiles[::-1])

        is_dense = _MOST_MASKED * sum(part.size for _, part in pieces) >= len(pieces) * value.size
        if not (is_dense and self.can_mask(value, pieces)):
            return None
        result = self.scalar(base) or self.new[base]
        for box, part in pieces:
            inside = self.in_box(value, box, part)
            if not _is_zero(result):
                inside = self.like(value, arithmetic.add, result, inside)
            result = self.like(value, within, inside, result, box=box)
        return result

    def is_continued(self, value: Value) -> bool:
        """Whether this is a sum of slices whose one use is to have more of them added."""
        if value.op is not slicing.add_slices or not self.has_one_user(value):
            return False
        (user,) = self.users[value]
        return user is not None and user.op is value.op and user.inputs[0] is value

    def can_mask(self, value: Value, pieces: list[Piece]) -> bool:
        """A masked axis is a loop of its own, so what is left innermost must fill a vector."""
        cut = [a for box, _ in pieces for a, n in enumerate(value.shape) if len(box[a]) < n]
        if not (self.fuses and HAS_MASKED_LOADS and cut):
            return False
        row = math.prod(value.shape[max(cut) + 1 :])
        if value.size > _SMALL and (row if row > 1 else value.shape[max(cut)]) < _SHORT_ROW:
            return False
        masks = self.masks | {(value.shape, box) for box, _ in pieces}
        if len(masks) <= _MOST_MASKS:
            self.masks = masks
        return self.masks is masks

    def in_box(self, whole: Value, box: Box, part: Value) -> Value:
        """A value that broadcasts against `whole`, and equals `part` in `box`."""

        def view(x: Value) -> Value:
            inputs = (self.reshaped(x, shape_of(box)),)
            return self.add(Value(placed, inputs, {"box": box}, whole.shape, x.dtype))

        if self.is_inlined(part) and 4 * part.size >= 3 * whole.size:
            return self.through(part, whole.shape, view)
        return self.scalar(part) or view(self.new[part])


def _slices(value: Value) -> list[Piece]:
    """The parts that `add_slices` or `set_slice` is given, or none unless each fills a box."""
    keys = value.params["keys"] if value.op is slicing.add_slices else [value.params["key"]]
    pieces = []
    for key, part in zip(keys, value.inputs[1:], strict=True):
        box = box_of(key, value.shape)
        if box is None or not part.size or part.dtype != value.dtype:
            return []
        pieces.append((box, part))
    return pieces


def _is_zero(value: Value) -> bool:
    return value.uniform == 0 and math.copysign(1, value.uniform) > 0


def _is_grid(boxes: list[Box], dims: Shape) -> bool:
    """Whether the boxes are the cells of a grid over `dims`, each once."""
    cells = 1
    for axis, length in enumerate(dims):
        runs = sorted({box[axis] for box in boxes}, key=lambda run: run.start)
        if [0, *(run.stop for run in runs)] != [*(run.start for run in runs), length]:
            return False
        cells *= len(runs)
    return cells == len(boxes) == len(set(boxes))


_REWRITES: dict[object, Callable[[Pieces, Value], Value | None]] = {
    shape.reshape: Pieces.view,
    shape.transpose: Pieces.view,
    slicing.get_slice: Pieces.view,
    shape.concatenate: Pieces.concatenation,
    slicing.add_slices: Pieces.sum_of_slices,
    slicing.set_slice: Pieces.sum_of_slices,
}
