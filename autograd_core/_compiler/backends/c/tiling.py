"""How to cut a matrix product into blocks that fit the caches, and tiles that fit the registers."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from .machine import Machine

LINE = 64  # bytes
_FIRST_CACHE, _SECOND_CACHE = 16 << 10, 192 << 10  # the bytes of each that a right factor may fill
_DEPTH, _TRANSPOSED_DEPTH, _STREAMED_DEPTH = 512, 128, 64  # terms that are summed in registers
_STREAMED_FROM = 8 << 20  # bytes in both factors
_COLLIDING = 1 << 10  # rows that are a multiple of this many bytes apart fall into few cache sets
_BAND = 256  # rows that make it worth packing the right factor again
_SHORT = 128  # rows that stay in the second cache while each panel passes over them
_STRIP = 48  # rows of a transposed left factor that are packed at a time
_PACKED_FROM = 3  # times that a part of a factor is read
_CALL_CYCLES = 15


class Product(NamedTuple):
    """(m, k) @ (k, n), with the strides of each factor, and of the result's rows.

    If the right factor is already in panels, `panel` is their width, or -1 to have it chosen.
    """

    m: int
    k: int
    n: int
    left: tuple[int, ...]
    right: tuple[int, ...]
    result_row: int
    dtype: np.dtype[Any]
    machine: Machine
    panel: int = 0
    stack: int = 1  # how many such products one kernel makes

    @property
    def lanes(self) -> int:
        return self.machine.vector_bytes // self.dtype.itemsize

    @property
    def is_dense(self) -> bool:
        """Whether a row of the right factor can be read as vectors."""
        return self.right[1] == 1 or self.n == 1

    @property
    def is_transposed(self) -> bool:
        """Whether each step along k reads another cache line of the left factor."""
        return self.is_streamed or abs(self.left[1]) * self.dtype.itemsize > 2 * LINE

    @property
    def is_streamed(self) -> bool:
        """Whether both factors are many rows from main memory, as in a weight's gradient."""
        is_large = self.stack * (self.m + self.n) * self.k * self.dtype.itemsize >= _STREAMED_FROM
        has_rows = self.left[0] == self.right[1] == 1 and not self.panel
        return is_large and has_rows and self.k >= max(self.m, self.n, _DEPTH)

    @property
    def has_large_result(self) -> bool:
        """Whether it is likely to be outside this core's cache, or in another's too."""
        return self.stack * self.m * self.n * self.dtype.itemsize > _SECOND_CACHE // 2

    @property
    def depth(self) -> int:
        """This alone sets the order of the sums, so it must not depend on the threads."""
        most = _TRANSPOSED_DEPTH if self.is_transposed and not self.panel else _DEPTH
        return even_share(self.k, _STREAMED_DEPTH if self.is_streamed else most)


class Tiling(NamedTuple):
    """A block is `band` rows by `span` columns of the result. A panel is `width` vectors wide."""

    cycles: float  # for each thread
    blocks: int
    width: int
    band: int
    span: int
    packs: bool  # the right factor
    strip: int  # rows of the left factor that are packed at a time, or 0


class Tiles(NamedTuple):
    """The tiles of one shape. They cover `columns` from `column` on, and a band's rows from
    `top` on: `height` of them, or all if that is 0."""

    rows: int
    width: int
    column: int
    columns: int
    top: int = 0
    height: int = 0

    def repeats(self, p: Product, tiling: Tiling) -> int:
        across = pieces(self.columns, self.width * p.lanes)
        return pieces(self.height or tiling.band, self.rows) * across


@functools.lru_cache(256)
def best_tiling(product: Product, threads: int) -> Tiling:
    return min(_tilings(product, threads))


def _tilings(p: Product, threads: int) -> Iterator[Tiling]:
    """One for each width of panel, and each way of laying the threads out, `down` by `across`."""
    widths = {min(width, pieces(p.n, p.lanes)) for width in (2, 3, 4, *[8] * (p.m <= 2))}
    for width in [p.panel // p.lanes] if p.panel > 0 else sorted(widths):
        for down in (count for count in range(1, threads + 1) if threads % count == 0):
            tiling, across = _blocked(p, width, down, threads // down), threads // down
            counts = [min(tiling.span, p.n - column) for column in range(0, p.n, tiling.span)]
            each = {count: _cycles(p, tiling, count) for count in set(counts)}
            cycles = sum(each[count] for count in counts[: pieces(len(counts), across)])
            cycles *= pieces(pieces(p.m, tiling.band), down)
            # Each shape of tile takes time to compile, so it must earn its place.
            cycles *= 1.03 ** len({x[:2] for count in each for x in tiles(p, tiling, count)})
            # A thread that has made whole rows has them in its cache for the loop that follows.
            yield tiling._replace(cycles=cycles * (0.93 if down > 1 and p.m > p.k else 1))


def _blocked(p: Product, width: int, down: int, across: int) -> Tiling:
    columns, size = width * p.lanes, p.dtype.itemsize
    # Several blocks for each thread let a quick one help a slow one.
    bands = min(max(p.m // down // _BAND, 1), 4) if down * across > 1 else 1
    band = pieces(p.m, down * bands)
    room = _FIRST_CACHE if band <= _SHORT and not p.is_transposed else _SECOND_CACHE
    panels, most = pieces(p.n, columns), max(room // (p.depth * columns * size), 1)
    span = pieces(panels, across * pieces(pieces(panels, across), most)) * columns

    # Tiles read nearly as quickly from the second cache, so few of them do not repay a copy.
    spread = p.depth * abs(p.right[0]) * size * (p.n > columns)
    fewest = _PACKED_FROM * _rows(p, width, band) if spread > 2 * _SECOND_CACHE else _SHORT // 2
    is_reused = spread > 2 * _FIRST_CACHE and band > fewest
    packs = not p.panel and (not p.is_dense or is_reused)
    collides = p.left[0] == 1 and p.left[1] * size % _COLLIDING == 0 and p.is_transposed
    is_reused = min(span, p.n) >= _PACKED_FROM * columns and band >= _STRIP
    blocks = pieces(p.m, band) * pieces(p.n, span)
    return Tiling(0, blocks, width, band, span, packs, _STRIP * (collides and is_reused))


def _rows(p: Product, width: int, band: int) -> int:
    """As many as the registers hold, beside a row of the panel and one left element."""
    spare = p.machine.registers - width - (1 if p.machine.vector_bytes == 32 else 2)
    return even_share(band, max(min(spare // width, 12 if p.k > 16 else 8), 1))


def tiles(p: Product, tiling: Tiling, count: int) -> list[Tiles]:
    """The tiles for a block of `count` columns."""
    width, band = tiling.width, tiling.band
    rest = count % (width * p.lanes)
    last_width = pieces(rest, p.lanes)
    if last_width == width > 1:
        rest = 0
    found = []
    for vectors, column, columns in (width, 0, count - rest), (last_width, count - rest, rest):
        if columns:
            rows = _rows(p, vectors, tiling.strip or band)
            spare = -band % rows
            # Where an overlap would waste much, the last tiles are one row lower.
            is_most = 2 * columns > min(tiling.span, p.n) and p.k * columns > 512
            if spare > 0.05 * band and is_most and p.m % band == 0 and not tiling.strip:
                top = band - spare * (rows - 1)
                found.append(Tiles(rows, vectors, column, columns, 0, top))
                found.append(Tiles(rows - 1, vectors, column, columns, top, band - top))
            else:
                found.append(Tiles(rows, vectors, column, columns))
    return found


def _cycles(p: Product, tiling: Tiling, count: int) -> float:
    """An estimate for a block of `count` columns."""
    total = 0.0
    for x in tiles(p, tiling, count):
        rows, width = x.rows, x.width
        # A core does two multiply-adds or two loads in a cycle, unless latency holds it back.
        term = max(rows * width / 2, (rows + width + 1) / 2, 2 * width, 5)
        term *= 1 + 0.02 * (width * p.machine.vector_bytes % LINE > 0)
        tile = p.k * term + 10 + rows * (width + 2 * (x.columns < p.lanes))
        total += 2 * _CALL_CYCLES + x.repeats(p, tiling) * tile
    packing = pieces(p.k, p.lanes) * p.lanes * 3 if not p.is_dense else p.k * 1.5
    return total + tiling.packs * (_CALL_CYCLES + pieces(count, p.lanes) * packing)


def pieces(total: int, size: int) -> int:
    return -(-total // size)


def even_share(total: int, most: int) -> int:
    """The size of each of the fewest equal pieces, none above `most`, that cover `total`."""
    return pieces(total, pieces(total, most))
