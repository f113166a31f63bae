"""Gives one shape to the loops that only reshapes and transposes keep apart, so that they can fuse.

A product of shape (1024, 512) may get its bias in that shape, and its activation as (16, 64, 512).
Both are then done in the second shape, the coarsest in which each axis of either is a run of axes.
Splitting and moving the axes of an operand never needs a copy.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from ..._ir.function import Function, Value
from ..._ops import shape
from ..memory import Shape, merge_axes
from .operations import REDUCTIONS, loop_shape, move, placed, within
from .simplify import Rewriter

# The order of a value's elements among those of its region, as the lengths and strides of nested
# loops. A reshape leaves it as it is.
Frame = tuple[tuple[int, int], ...]


def aligned(function: Function, fixed: set[Value]) -> tuple[Function, set[Value]]:
    """The new function, and what the values in `fixed` have become. They keep their shapes."""
    regions = _Regions(function, fixed)
    if not regions.changed:
        return function, fixed
    builder = _Builder(function, regions)
    return builder.function, {builder.new.get(value, value) for value in fixed}


def _by_axis(frame: Frame, dims: Shape) -> list[Frame] | None:
    """The loops that make up each axis, or None if an axis would end in the middle of a turn."""
    left, found = list(frame), []
    for n in reversed(dims):
        loops = []
        while n > 1:
            length, stride = left.pop()
            if n % length and length % n:
                return None
            if length > n:
                left.append((length // n, stride * n))
            loops.append((min(length, n), stride))
            n //= min(length, n)
        found.append(tuple(reversed(loops)))
    return found[::-1]


def _transposed(frame: Frame, dims: Shape, axes: Shape) -> Frame | None:
    found = _by_axis(frame, dims)
    if found is None:
        return None
    lengths, strides = zip(*(loop for axis in axes for loop in found[axis]), strict=True)
    return tuple((length, stride) for length, (stride,) in merge_axes(lengths, [strides]))


class _Region:
    """Values with the same elements. The axes of their common shape have the strides in `cuts`."""

    def __init__(self, size: int) -> None:
        self.cuts = [1, size]
        self.is_frozen = False
        self.forms: set[tuple[Shape, Frame]] = set()  # of its loops

    def admits(self, frame: Frame, dims: Shape | None) -> bool:
        """Cut the common shape as a loop over `dims` needs, or a value in no loop, if it can be."""
        found = [frame] if dims is None else _by_axis(frame, dims)
        if found is None:
            return False
        cuts = sorted({*self.cuts, *(stride for loops in found for _, stride in loops)})
        if any(b % a for a, b in pairwise(cuts)) or (self.is_frozen and cuts != self.cuts):
            return False
        self.cuts = cuts
        self.forms.update([(dims, frame)] if dims is not None else ())
        return True

    @property
    def shape(self) -> Shape:
        return tuple(b // a for a, b in pairwise(self.cuts))[::-1]

    def axes(self, frame: Frame) -> list[int]:
        """The axes of the common shape that these loops run through, in their order."""
        strides = self.cuts[-2::-1]
        return [
            axis
            for length, least in frame
            for axis, stride in enumerate(strides)
            if least <= stride < least * length
        ]


Place = tuple[_Region, Frame]


class _Regions:
    """`places` has each value's region and frame, and `loops` those of the loop that makes it."""

    def __init__(self, function: Function, fixed: set[Value]) -> None:
        self.shapes = {x: dims for x in function.values if (dims := loop_shape(x)) is not None}
        self.pinned = {x for x in self.shapes if x in fixed or _has_a_box(x)}
        self.users: dict[Value, list[Value]] = {}  # the loops, and the views that lead to one
        for value in reversed(function.values):
            if value in self.shapes or (_is_view(value) and value in self.users):
                for source in value.inputs:
                    self.users.setdefault(source, []).append(value)
        self.places: dict[Value, Place] = {}
        self.loops: dict[Value, Place] = {}
        # A region takes the layout of an output if it has one, and else that of its first operand.
        seeds = [x for x in function.values if x in self.pinned and self.is_elementwise(x)]
        seeds += [x for x in function.outputs if self.is_elementwise(x)]
        seeds += [x for x in (*function.inputs, *function.values) if x in self.users]
        for seed in seeds:
            if seed not in self.places and seed.size > 1 and _is_dense(seed):
                self.grow(seed)
        self.changed = {
            value
            for value, (region, _) in self.loops.items()
            if len(region.forms) > 1 and value not in self.pinned
        }

    def is_elementwise(self, value: Value) -> bool:
        return value in self.shapes and value.op not in REDUCTIONS

    def grow(self, seed: Value) -> None:
        region = _Region(seed.size)
        waiting: list[tuple[Value, Frame | None]] = [(seed, ((seed.size, 1),))]
        for value, frame in waiting:
            if value in self.places or frame is None or not _is_dense(value):
                continue
            is_loop = self.is_elementwise(value)
            if not region.admits(frame, value.shape if is_loop else None):
                continue
            region.is_frozen = seed in self.pinned
            self.places[value] = region, frame
            if is_loop:
                self.loops[value] = region, frame
            waiting += self.neighbours(value, frame)
            for user in self.users.get(value, ()):
                if user.op in REDUCTIONS and region.admits(frame, value.shape):
                    self.loops[user] = region, frame

    def neighbours(self, value: Value, frame: Frame) -> Iterator[tuple[Value, Frame | None]]:
        if value.op is shape.transpose:
            back = tuple(np.argsort(value.params["axes"]).tolist())
            yield value.inputs[0], _transposed(frame, value.shape, back)
        elif value.op is shape.reshape or self.is_elementwise(value):
            yield from ((x, frame) for x in value.inputs if x.size == value.size)
        for user in self.users.get(value, ()):
            if user.op is shape.transpose:
                yield user, _transposed(frame, value.shape, user.params["axes"])
            elif user.size == value.size and user.op not in REDUCTIONS:
                yield user, frame

    def source(self, value: Value) -> Value:
        """The value that this one is a view of, as far as their frames agree."""
        while _is_view(value) and value.inputs[0] in self.places:
            (region, frame), (source,) = self.places[value], value.inputs
            other, given = self.places[source]
            is_moved = value.op is shape.transpose
            if other is not region or frame != (
                _transposed(given, source.shape, value.params["axes"]) if is_moved else given
            ):
                break
            value = source
        return value


def _is_view(value: Value) -> bool:
    return value.op is shape.reshape or value.op is shape.transpose


def _is_dense(value: Value) -> bool:
    """Whether it has elements of its own, which joining its axes would not have to copy."""
    return value.data is None and value.op is not shape.broadcast_to and value.op is not placed


def _has_a_box(value: Value) -> bool:
    return value.op in (move, within) or any(x.op is placed for x in value.inputs)


class _Builder(Rewriter):
    def __init__(self, function: Function, regions: _Regions) -> None:
        super().__init__()
        self.regions = regions
        self.new = {x: x for x in function.inputs}
        self.common: dict[Value, Value] = {}  # each in the common shape of its region
        for value in function.values:
            if value in regions.changed:
                self.new[value] = self.in_common_shape(value, *regions.loops[value])
            elif all(self.new[x] is x for x in value.inputs):
                self.new[value] = self.kept(value, value.inputs)
            else:
                copy = value.with_inputs([self.new[x] for x in value.inputs])
                is_free = _is_view(copy)  # it may undo a view that is made here
                self.new[value] = self.rewritten(copy) if is_free else self.kept(copy, copy.inputs)
        self.function = self.finished(function.inputs, [self.new[x] for x in function.outputs])

    def in_common_shape(self, value: Value, region: _Region, frame: Frame) -> Value:
        """Compute it in that shape, and give a view of the result in its own."""
        dims, params = region.shape, value.params
        axes = [region.axes(x) for x in _by_axis(frame, self.regions.shapes[value]) or ()]
        inputs = tuple(self.operand(x, (region, frame), axes) for x in value.inputs)
        if value.op in REDUCTIONS:
            reduced = sorted(axis for own in value.params["axes"] for axis in axes[own])
            params = {"axes": tuple(reduced), "keepdims": True}
            dims = tuple(1 if axis in reduced else n for axis, n in enumerate(dims))
        result = Value(value.op, inputs, params, dims, value.dtype, origin=value.origin)
        self.kept(result, inputs)
        if value.op not in REDUCTIONS:
            self.common[value] = result
        return self.reshaped(self.moved(result, region.axes(frame)), value.shape)

    def operand(self, x: Value, place: Place, axes: list[list[int]]) -> Value:
        """`x` as it broadcasts against the common shape, for a loop with these `axes` in that."""
        region = place[0]
        if x.uniform is not None:
            return self.constant(np.broadcast_to(x.data, region.shape))
        if self.regions.places.get(x) != place:
            padded = (1,) * (len(axes) - len(x.shape)) + x.shape
            own = {axis for run, n in zip(axes, padded, strict=True) if n > 1 for axis in run}
            return self.spread(x, region.axes(place[1]), region.shape, own)
        x = self.regions.source(x)
        if x not in self.common:
            order = region.axes(self.regions.places[x][1])
            self.common[x] = self.spread(x, order, region.shape, set(order))
        return self.common[x]

    def spread(self, x: Value, order: list[int], dims: Shape, own: set[int]) -> Value:
        """Split `x` into its `own` axes of `dims`, which it has in `order`, and sort them."""
        if x.shape == ():
            return self.new[x]
        split = self.reshaped(self.new[x], tuple(dims[a] if a in own else 1 for a in order))
        return self.moved(split, np.argsort(order).tolist())

    def moved(self, x: Value, axes: list[int]) -> Value:
        return x if axes == sorted(axes) else self.apply(shape.transpose, x, axes=tuple(axes))
