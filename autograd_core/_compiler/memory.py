"""Buffers, and strided views of them. Slicing and reshaping make views, and cost nothing."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Shape = tuple[int, ...]
Box = tuple[range, ...]  # a run of neighbouring indices on each axis
WIDE_ROW = 64  # elements from which the last, partial vector of a row costs little


@dataclass(eq=False, slots=True)
class Buffer:
    """`size` elements. Planning puts each at a byte `offset` in the memory of some `slot`."""

    size: int
    dtype: np.dtype[Any]
    slot: int | None = None
    offset: int = 0
    data: NDArray[Any] | None = None  # a constant's content

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize


class View(NamedTuple):
    """Offset and strides count elements. An axis of length 1 has stride 0."""

    buffer: Buffer
    offset: int
    shape: Shape
    strides: Shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.buffer.dtype

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def start(self) -> tuple[int, int]:
        """After planning, the slot that holds the first element, and how many bytes in."""
        assert self.buffer.slot is not None
        return self.buffer.slot, self.buffer.offset + self.offset * self.dtype.itemsize

    def over(self, memory: NDArray[Any], buffer_start: int) -> NDArray[Any]:
        """This view as an array, given memory that has its buffer that many bytes in."""
        if not self.size:
            return np.empty(self.shape, self.dtype)
        size = self.dtype.itemsize
        start, strides = buffer_start + self.offset * size, [s * size for s in self.strides]
        return np.ndarray(self.shape, self.dtype, memory, start, strides)

    @property
    def is_whole(self) -> bool:
        """Whether this is all of its buffer, in C order."""
        return self.size == self.buffer.size and self.strides == strides_for(self.shape)

    @property
    def is_in_buffer(self) -> bool:
        reaches = [(n - 1) * stride for n, stride in zip(self.shape, self.strides, strict=True)]
        first = self.offset + sum(reach for reach in reaches if reach < 0)
        return first >= 0 and first + sum(map(abs, reaches)) < self.buffer.size

    def broadcast(self, shape: Shape) -> View:
        if shape == self.shape:
            return self
        added = len(shape) - len(self.shape)
        return View(self.buffer, self.offset, shape, (0,) * added + self.strides)

    def unbroadcast(self) -> View:
        """The same elements, each only once."""
        pairs = zip(self.shape, self.strides, strict=True)
        return self._replace(shape=tuple(n if stride else min(n, 1) for n, stride in pairs))

    def transposed(self, axes: Sequence[int]) -> View:
        shape, strides = (tuple(dims[a] for a in axes) for dims in (self.shape, self.strides))
        return View(self.buffer, self.offset, shape, strides)

    def restrided(self, shape: Shape, strides: Shape) -> View:
        strides = tuple(s if n > 1 else 0 for n, s in zip(shape, strides, strict=True))
        return View(self.buffer, self.offset, shape, strides)

    def sliced(self, key: tuple[Any, ...]) -> View:
        """Basic indexing, with a key that NumPy has already accepted."""
        strides_left = iter(self.strides)
        offset, shape, strides = self.offset, [], []
        for entry in per_axis(key, self.shape):
            chosen, stride = (range(1), 0) if entry is None else (entry, next(strides_left))
            if isinstance(chosen, int):
                offset += chosen * stride
            else:
                offset += chosen.start * stride if chosen else 0
                shape.append(len(chosen))
                strides.append(chosen.step * stride if len(chosen) > 1 else 0)
        return View(self.buffer, offset, tuple(shape), tuple(strides))

    def placed(self, box: Box, shape: Shape) -> View:
        """A view of `shape` that has these elements in `box`. The rest may leave the buffer."""
        shift = sum(run.start * stride for run, stride in zip(box, self.strides, strict=True))
        return View(self.buffer, self.offset - shift, shape, self.strides)

    def reshaped(self, shape: Shape) -> View | None:
        """The same elements in a new shape, or None if no strides can describe that."""
        if self.size <= 1:
            return View(self.buffer, self.offset, shape, (0,) * len(shape))
        runs = [(n, stride) for n, (stride,) in merge_axes(self.shape, [self.strides])]
        strides, left, stride = [], 1, 0
        for length in reversed(shape):
            if left == 1 and length > 1:
                left, stride = runs.pop()
            if left % length:
                return None
            strides.append(stride if length > 1 else 0)
            left, stride = left // length, stride * length
        return View(self.buffer, self.offset, shape, tuple(reversed(strides)))


def per_axis(key: tuple[Any, ...], shape: Shape) -> list[Any]:
    """A basic key as an index or a range for each axis, with None where it adds one."""
    skipped = len(shape) - sum(e is not None and e is not Ellipsis for e in key)
    at, lengths = key.index(Ellipsis) if Ellipsis in key else len(key), iter(shape)
    entries = (*key[:at], *[slice(None)] * skipped, *key[at + 1 :])
    return [None if entry is None else range(next(lengths))[entry] for entry in entries]


def box_of(key: tuple[Any, ...], shape: Shape) -> Box | None:
    """The elements that a basic key picks, unless it skips some or reverses them."""
    runs = [range(e, e + 1) if type(e) is int else e for e in per_axis(key, shape) if e is not None]
    if any(run.step != 1 and len(run) > 1 for run in runs):
        return None
    return tuple(range(run.start, run.start + len(run)) for run in runs)


def shape_of(box: Box) -> Shape:
    return tuple(map(len, box))


def squeezed(shape: Shape) -> Shape:
    return tuple(n for n in shape if n != 1)


def strides_for(shape: Shape, order: Sequence[int] | None = None) -> Shape:
    """Dense strides, with the axes nested in `order` (outermost first; C order by default)."""
    strides, stride = [0] * len(shape), 1
    for axis in reversed(range(len(shape)) if order is None else order):
        strides[axis] = stride if shape[axis] > 1 else 0
        stride *= shape[axis]
    return tuple(strides)


def allocate(shape: Shape, dtype: np.dtype[Any], order: Sequence[int] | None = None) -> View:
    return View(Buffer(math.prod(shape), dtype), 0, shape, strides_for(shape, order))


def merge_axes(shape: Sequence[int], strides: Sequence[Shape]) -> list[tuple[int, Shape]]:
    """The fewest loops that walk `shape` in order, each as a length and every operand's stride."""
    loops: list[tuple[int, Shape]] = []
    for axis, length in enumerate(shape):
        steps = tuple(operand[axis] for operand in strides)
        if length == 1:
            continue
        if loops and loops[-1][1] == tuple(step * length for step in steps):
            length *= loops.pop()[0]
        loops.append((length, steps))
    return loops


def can_join_rows(lengths: Sequence[int], strides: Iterable[Shape]) -> bool:
    """Whether the rows are short, and each view either runs on through them or repeats one row.

    Several such rows can be run as one long row, with copies of the rows that repeat.
    """
    if len(lengths) < 2 or lengths[-1] >= WIDE_ROW:
        return False
    return all(x[-2] in (0, x[-1] * lengths[-1]) for x in strides)
