"""What the methods of convolution share: panels of channels, packed filters, and threads' parts."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ...memory import Shape, View
from .kernel import Kernel, suffix
from .machine import machine

_MOST_POINTERS = 8  # one for each row of a tile
_MOST_COPIES = 16
_THREADED_FROM = 1 << 14  # multiply-adds of vectors
_PARTS_FOR_A_THREAD = 4


class Problem(NamedTuple):
    """A convolution in two dimensions, from a source with `depth` channels in a group to a result
    with `columns`. For the gradient of the filters, the result is its cotangent."""

    dtype: np.dtype[Any]
    batch: int
    groups: int
    depth: int
    columns: int
    source: Shape
    result: Shape
    kernel: Shape
    stride: Shape
    dilation: Shape
    before: Shape
    is_transposed: bool

    @property
    def lanes(self) -> int:
        return machine().vector_bytes // self.dtype.itemsize

    @property
    def is_depthwise(self) -> bool:
        """Then a vector runs along the groups, which take the place of the columns."""
        return self.depth == self.columns == 1 and self.groups >= self.lanes


class Panels(NamedTuple):
    """The columns of each group, cut into panels of `width` vectors. See convolution.h."""

    problem: Problem
    groups: int
    columns: int
    width: int
    taps: int

    @staticmethod
    def of(problem: Problem, taps: int) -> Panels:
        groups, columns = problem.groups, problem.columns
        if problem.is_depthwise:
            groups, columns = 1, groups
        vectors = pieces(columns, problem.lanes)
        if machine().registers > 16:
            width = even_share(vectors, 4)
        else:  # a last panel of one vector would be bound by its loads
            width = min(vectors, 2 if vectors % 2 == 0 or vectors % 3 == 1 else 3)
        return Panels(problem, groups, columns, width, taps)

    @property
    def vectors(self) -> int:
        return pieces(self.columns, self.problem.lanes)

    @property
    def count(self) -> int:
        return self.groups * pieces(self.vectors, self.width)

    @property
    def row(self) -> int:
        """The elements for one tap at one depth."""
        return self.width * self.problem.lanes

    @property
    def size(self) -> int:
        return self.taps * self.problem.depth * self.row

    def copies(self, blocks: int) -> int:
        """How many partial sums the filters' gradient has. The number of threads has no say in it,
        so that it does not change the result."""
        p = self.problem
        data = (
            p.batch * p.groups * (p.depth * math.prod(p.source) + p.columns * math.prod(p.result))
        )
        most = max(min(blocks, _MOST_COPIES, data // (3 * self.count * self.size)), 1)
        return 1 << most.bit_length() - 1

    def rows(self, width: int, points: int | None = None) -> int:
        """The height of a tile, which divides a known number of `points` as evenly as it can."""
        most = min((machine().registers - 1) // width - 1, _MOST_POINTERS)
        return most if points is None else even_share(points, most)

    def declaration(self, access: int | None = None, points: int | None = None) -> str:
        """`access` says how the sums read the source, as in `ag_tiled_sums`. None takes no sums."""
        f, widths = (
            suffix(self.problem.dtype),
            (self.width, self.vectors % self.width or self.width),
        )
        sums = [f"ag_tiled_sums_{self.rows(width, points)}x{width}x{access}{f}" for width in widths]
        fields = [self.columns, self.count // self.groups, self.width, self.size]
        return constant(f"ag_panels{f}", "panels", fields + [sums] * (access is not None))

    def moving(self, filters: View, packed: View, move: str, threads: int) -> Kernel:
        """The kernel that calls `move` on filters (group, column, depth, tap, tap)."""
        p, f, size = self.problem, suffix(self.problem.dtype), self.count * self.size
        if p.is_depthwise:
            filters = filters.transposed((1, 0, 2, 3, 4))
        layout = [
            filters.strides,
            p.depth,
            *p.kernel,
            p.depth * self.row,
            packed.size // size,
            size,
        ]
        parts = min(wanted_parts(packed.size, threads), self.count)
        share = shared(self.count, parts, "part")
        body = [
            constant("ag_filters", "filters", layout),
            self.declaration(),
            f"ag_move_filters{f}(a0, a1, &filters, &panels, ag_{move}{f}, {share});",
        ]
        return Kernel(f"{move.replace('_', ' ')} {filters.shape}", [filters, packed], body, parts)


def constant(kind: str, name: str, fields: Sequence[Any]) -> str:
    """The declaration of a C structure or array."""

    def text(x: Any) -> str:
        return f"{{{', '.join(map(text, x))}}}" if isinstance(x, list | tuple) else str(x)

    return f"static const {kind} {name} = {text(fields)};"


def wanted_parts(work: int, threads: int) -> int:
    return _PARTS_FOR_A_THREAD * threads if threads > 1 and work >= _THREADED_FROM else 1


def shared(total: int, parts: int, number: str) -> str:
    """The first item and the end of the share with this `number`, as two arguments."""
    if parts == 1:
        return f"0, {total}"
    return f"({number}) * {total} / {parts}, ({number} + 1) * {total} / {parts}"


def pieces(total: int, size: int) -> int:
    return -(-total // size)


def even_share(total: int, most: int) -> int:
    """The size of each of the fewest equal pieces, none above `most`, that cover `total`."""
    return pieces(total, pieces(total, most))
