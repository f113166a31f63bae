"""Matrix products: chooses a register tile for the shapes at hand. The loops are in products.h."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ...._ir.function import Value
from ...memory import View
from ...passes.schedule import Step
from .kernel import Kernel, c_type, loop, position, suffix, without_denormals
from .machine import machine

_DEPTH = 1024  # rows of the right factor that are packed at a time
_THREADED_FROM = 1 << 20  # multiply-adds
_FLUSHED_FROM = 1 << 10
_IN_CACHE_BYTES = 1 << 15
# Past this many bytes in both factors, BLAS's cache blocking beats the generated product.
_BLAS_FROM = 6 << 20


def beats_blas(product: Value) -> bool:
    smaller = min(factor.size for factor in product.inputs) * product.dtype.itemsize
    return product.dtype.kind == "f" and 0 < smaller < _BLAS_FROM


def product_kernel(step: Step, threads: int) -> Kernel:
    (out,) = step.writes
    a, b = (view.broadcast(out.shape[:-2] + view.shape[-2:]) for view in step.reads)
    (m, k), n = a.shape[-2:], b.shape[-1]
    title = f"matmul ({m}, {k}) @ ({k}, {n})"
    stack, count = out.shape[:-2], math.prod(out.shape[:-2])
    if n == 1 and m > 1:  # one column is one row of the transposed product
        flip = (*range(len(stack)), len(stack) + 1, len(stack))
        a, b, out, m, n = b.transposed(flip), a.transposed(flip), out.transposed(flip), 1, m

    threads = threads if count * m * n * k >= _THREADED_FROM else 1
    lanes = machine().vector_bytes // out.dtype.itemsize
    is_slim = k >= 2 * lanes if min(m, n) <= 3 else min(m, n) <= lanes and k >= 64 * lanes
    method = _dots if is_slim and a.strides[-1] == b.strides[-2] == 1 else _tiles
    blocks, body = method(a, b, lanes, threads if count == 1 else 1)

    counters = [f"i / {math.prod(stack[axis + 1 :])} % {size}" for axis, size in enumerate(stack)]
    starts = [position(view.strides[:-2], counters) for view in (a, b, out)]
    pointers = [f"*{'abc'[i]} = a{i}" + f" + {at}" * (at != "0") for i, at in enumerate(starts)]
    setup = [f"{c_type(out.dtype)} {', '.join(pointers)};"]
    if count == 1 and threads > 1 and blocks > 1:
        parts, lines = blocks, [*setup, "long block = part;", *body]
    else:
        parts = min(count, 4 * threads) if threads > 1 else 1
        lines = setup + loop("block", blocks, body)
    if count > 1:
        share = _pieces(count, parts)
        start = f"part * {share}" if parts > 1 else "0"
        lines = loop("i", f"ag_least({start} + {share}, {count})", lines, start)
    if out.dtype == np.float32 and count * m * n * k >= _FLUSHED_FROM:
        lines = without_denormals(lines)
    return Kernel(title, [a, b, out], lines, parts, weight=80, may_contract=True)


def one_element(step: Step) -> tuple[list[View], list[str]]:
    """The plain dot product for the element `i0`, `i1`, ... of a product, and its arguments."""
    (out,) = step.writes
    a, b = (view.broadcast(out.shape[:-2] + view.shape[-2:]) for view in step.reads)
    *stack, row, column = (f"i{axis}" for axis in range(len(out.shape)))
    left = position(a.strides, [*stack, row, "k"])
    right = position(b.strides, [*stack, "k", column])
    return [a, b, out], [
        f"{c_type(out.dtype)} sum = 0;",
        *loop("k", a.shape[-1], [f"sum += a0[{left}] * a1[{right}];"]),
        f"a2[{position(out.strides)}] = sum;",
    ]


def _dots(a: View, b: View, lanes: int, threads: int) -> tuple[int, list[str]]:
    """Dot products, for few rows or columns. Both factors must be contiguous along k."""
    (m, k), n = a.shape[-2:], b.shape[-1]
    most_rows, most_columns = (4, 5) if machine().registers > 16 else (3, 3)
    rows, columns = _even_share(m, most_rows), _even_share(n, most_columns)
    length, tile = (n, columns) if n >= m else (m, rows)
    share = _pieces(_pieces(length, tile), 1 if threads == 1 else 4 * threads) * tile
    span = f"block * {share}, ag_least((block + 1) * {share}, {length})"
    spans = f"0, {m}, {span}" if n >= m else f"{span}, 0, {n}"
    call = f"ag_dots{suffix(a.dtype)}(a, {a.strides[-2]}, b, {b.strides[-1]}, c, {m}, {n}, {k}"
    return _pieces(length, share), [f"{call}, {rows}, {columns}, {spans});"]


class _Tiling(NamedTuple):
    cycles: float
    width: int  # of a panel, in vectors
    rows: int  # of a tile
    band: int  # rows that one block covers


def _best_tiling(m: int, n: int, k: int, lanes: int, threads: int, transposes: bool) -> _Tiling:
    registers, vectors = machine().registers, _pieces(n, lanes)
    options = []
    for most in (4, 3, 2) if registers > 16 else (2,):
        width = _even_share(vectors, most)
        for bands in {1, threads}:
            band = _pieces(m, bands)
            rows = _even_share(band, min((registers - width - 2) // width, 12 if k > 16 else 4))
            # A core does two multiply-adds in a cycle, unless loads or latency hold it back.
            tile = max(rows * width / 2, 2 * width, 4) + 0.5
            block = k * (width * (5 if transposes else 1.5) + _pieces(band, rows) * tile)
            cycles = _pieces(_pieces(vectors, width) * bands, threads) * block
            # A thread that has made whole rows has them in its cache for the loop that follows.
            options.append(_Tiling(cycles * (0.9 if bands > 1 and m > k else 1), width, rows, band))
    return min(options)


def _tiles(a: View, b: View, lanes: int, threads: int) -> tuple[int, list[str]]:
    """Panels of columns, each swept by a tile of rows whose sums stay in registers."""
    (m, k), n = a.shape[-2:], b.shape[-1]
    _, width, rows, band = _best_tiling(m, n, k, lanes, threads, b.strides[-1] != 1)
    columns, depth = width * lanes, _even_share(k, _DEPTH)
    panels = _pieces(n, columns)
    is_cold = band > 2 * rows and k * n * b.dtype.itemsize > _IN_CACHE_BYTES
    first = f"block / {panels} * {band}" if band < m else "0"
    last = f"ag_least({first} + {band}, {m})" if band < m else m

    def panel(count: int) -> str:
        packs = b.strides[-1] != 1 or count % lanes or is_cold
        left, right = f"a, {a.strides[-2]}, {a.strides[-1]}", f"{b.strides[-2]}, {b.strides[-1]}"
        return (
            f"ag_panel{suffix(a.dtype)}({left}, b + j * {b.strides[-1]}, {right}, c + j, {n}, "
            f"{first}, {last}, {k}, {depth}, {rows}, {count}, {'packed' if packs else 0});"
        )

    body = [
        f"long j = block % {panels} * {columns};",
        f"_Alignas(64) {c_type(a.dtype)} packed[{depth * columns}];",
    ]
    if n > columns and n % columns:
        body += [f"if (j + {columns} <= {n}) {panel(columns)}", f"else {panel(n % columns)}"]
    else:
        body.append(panel(min(n, columns)))
    return panels * _pieces(m, band), body


def _pieces(total: int, size: int) -> int:
    return -(-total // size)


def _even_share(total: int, most: int) -> int:
    """The size of each of the fewest equal pieces, none above `most`, that cover `total`."""
    return _pieces(total, _pieces(total, most))
