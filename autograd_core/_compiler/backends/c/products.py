"""Matrix products: chooses a method for the shapes at hand. The tiled loops are in products.h."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ...._ir.function import Value
from ...memory import View, merge_axes
from ...passes.schedule import Step
from .kernel import Kernel, block, c_type, loop, position, suffix, without_denormals
from .machine import machine
from .stacks import flat_position

_DEPTH = 1024  # rows of the right factor that are taken at a time
_TRANSPOSED_DEPTH = 128
_BAND = 128  # rows
_THREADED_FROM = 10_000  # cycles
_FLUSHED_FROM = 1 << 10  # multiply-adds
_MOST_UNROLLED = 16
_CALL_CYCLES = 15
_IN_CACHE_BYTES = 1 << 15
_SMALL_BYTES = 1 << 17
# Past this many bytes in both factors, BLAS's cache blocking beats the generated product.
_BLAS_FROM = 6 << 20


class _Method(NamedTuple):
    """Code for one `block` of the product of the matrices at the pointers `a`, `b` and `c`."""

    cycles: float  # an estimate, for all blocks on one thread
    blocks: int
    body: list[str]


def beats_blas(product: Value) -> bool:
    smaller = min(factor.size for factor in product.inputs) * product.dtype.itemsize
    return product.dtype.kind == "f" and 0 < smaller < _BLAS_FROM


def product_kernel(step: Step, threads: int) -> Kernel:
    (out,) = step.writes
    a, b = (view.broadcast(out.shape[:-2] + view.shape[-2:]) for view in step.reads)
    title = f"matmul {a.shape[-2:]} @ {b.shape[-2:]}"
    views = a, b, out = _simplest(a, b, out)
    count, size = math.prod(out.shape[:-2]), math.prod(out.shape[-2:]) * a.shape[-1]

    method = _best_method(a, b, 1)
    threads = threads if count * method.cycles >= _THREADED_FROM else 1
    if count == 1 and threads > 1:
        method = _best_method(a, b, threads)
    starts = [flat_position("i", view.shape[:-2], view.strides[:-2]) for view in views]
    pointers = [f"*{'abc'[i]} = a{i}" + f" + {at}" * (at != "0") for i, at in enumerate(starts)]
    setup = [f"{c_type(out.dtype)} {', '.join(pointers)};"]
    if count == 1 and threads > 1 and method.blocks > 1:
        parts, lines = method.blocks, [*setup, "long block = part;", *method.body]
    else:
        parts = min(count, 4 * threads) if threads > 1 else 1
        lines = setup + loop("block", method.blocks, method.body)
    if count > 1:
        share = _pieces(count, parts)
        start = f"part * {share}" if parts > 1 else "0"
        lines = loop("i", f"ag_least({start} + {share}, {count})", lines, start)
    if out.dtype == np.float32 and count * size >= _FLUSHED_FROM:
        lines = without_denormals(lines)
    return Kernel(title, list(views), lines, parts, weight=40, may_contract=True)


def _simplest(a: View, b: View, out: View) -> tuple[View, View, View]:
    """The same product with one row in place of one column, and a tall factor for a stack."""
    if out.shape[-1] == 1:
        a, b, out = _flipped(b), _flipped(a), _flipped(out)
    if not any(b.strides[:-2]) and len(merge_axes(a.shape[:-1], [a.strides])) == 1:
        rows = math.prod(a.shape[:-1])
        tall, result = a.reshaped((rows, a.shape[-1])), out.reshaped((rows, out.shape[-1]))
        if tall and result:
            return tall, b.restrided(b.shape[-2:], b.strides[-2:]), result
    return a, b, out


def _flipped(view: View) -> View:
    *stack, rows, columns = range(len(view.shape))
    return view.transposed([*stack, columns, rows])


def _best_method(a: View, b: View, threads: int) -> _Method:
    (m, k), n = a.shape[-2:], b.shape[-1]
    lanes = machine().vector_bytes // a.dtype.itemsize
    options = [_tiles(a, b, lanes, threads)]
    if a.strides[-1] == b.strides[-2] == 1 and min(m, n) <= lanes:
        options.append(_dots(a, b, lanes, threads))
    if k <= _MOST_UNROLLED and min(m, n) <= 8:
        options.append(_plain(a, b, lanes))
    return min(options)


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


def _plain(a: View, b: View, lanes: int) -> _Method:
    """Three loops, for a short inner axis. The C compiler vectorises along a row of the result."""
    (m, k), n = a.shape[-2:], b.shape[-1]
    unrolled = f"#pragma GCC unroll {_MOST_UNROLLED}"
    term = f"a[{position(a.strides[-2:], 'rk')}] * b[{position(b.strides[-2:], 'kj')}]"
    total = [unrolled, *loop("k", k, [f"sum += {term};"])]
    element = [f"{c_type(a.dtype)} sum = 0;", *total, f"c[r * {n} + j] = sum;"]
    fits_vectors = n % 4 == 0 or n > 8
    row = ["#pragma omp simd" if fits_vectors else unrolled, *loop("j", n, element)]
    vectors = n // lanes + (n % lanes).bit_count()  # the rest takes ever narrower ones
    # A strided factor is read element by element, and for each row unless registers can hold it.
    gathers = 0 if b.strides[-1] == 1 else n * k * (m if vectors * k > _MOST_UNROLLED else 1)
    return _Method(0.7 * m * vectors * (k + 1) + 0.5 * gathers, 1, loop("r", m, row))


def _dots(a: View, b: View, lanes: int, threads: int) -> _Method:
    """Dot products, for few rows or columns. Both factors must be contiguous along k."""
    (m, k), n = a.shape[-2:], b.shape[-1]
    left, right, steps = f"a, {a.strides[-2]}", f"b, {b.strides[-1]}", f"{n}, 1"
    if n > m:  # the smaller factor is the one that is read again
        left, right, steps, m, n = right, left, f"1, {n}", n, m
    most = 16 if machine().registers > 16 else 9
    columns = _even_share(n, math.isqrt(most))
    rows = _even_share(m, min(most // columns, 8))
    count, tiles = rows * columns, _pieces(m, rows) * _pieces(n, columns)
    tile = _pieces(k, lanes) * max(count / 2, rows + columns, 4) + 2 * (count + lanes) + 10
    share = _pieces(_pieces(m, rows), 1 if threads == 1 else 4 * threads) * rows
    span = f"block * {share}, ag_least((block + 1) * {share}, {m})"
    name = f"ag_dots_{rows}x{columns}{suffix(a.dtype)}"
    call = f"{name}({left}, {right}, c, {steps}, {span}, {n}, {k});"
    return _Method(_CALL_CYCLES + tiles * tile, _pieces(m, share), [call])


class _Tiling(NamedTuple):
    cycles: float  # for each thread
    width: int  # of a panel, in vectors
    rows: int  # of a tile
    band: int  # rows that one block covers


def _best_tiling(m: int, n: int, k: int, lanes: int, threads: int, transposes: bool) -> _Tiling:
    registers, vectors = machine().registers, _pieces(n, lanes)
    # A short band of a tall product stays in the cache while each panel passes over it.
    is_tall = m >= 2 * threads * _BAND and k * vectors * machine().vector_bytes <= _SMALL_BYTES
    options = []
    for most in (4, 3, 2) if registers > 16 else (2,):
        width = _even_share(vectors, most)
        for bands in {threads * (m // threads // _BAND)} if is_tall else {1, threads}:
            band = _pieces(m, bands)
            rows = _even_share(band, min((registers - width - 2) // width, 12 if k > 16 else 8))
            # A core does two multiply-adds in a cycle, unless loads or latency hold it back.
            tile = k * (max(rows * width / 2, 2 * width, 4) + 0.5) + 10
            tile += rows * (width + 3 * (n % lanes > 0))  # a partial vector is slow to store
            packing = _pieces(k, lanes) * lanes * 5 if transposes else k * 1.5
            block = width * packing + _pieces(band, rows) * tile
            cycles = _pieces(_pieces(vectors, width) * bands, threads) * block
            # A thread that has made whole rows has them in its cache for the loop that follows.
            options.append(_Tiling(cycles * (0.9 if bands > 1 and m > k else 1), width, rows, band))
    return min(options)


def _tiles(a: View, b: View, lanes: int, threads: int) -> _Method:
    """Panels of columns, each swept by a tile of rows whose sums stay in registers."""
    (m, k), n, f = a.shape[-2:], b.shape[-1], suffix(a.dtype)
    (a_row, a_column), (b_row, b_column) = a.strides[-2:], b.strides[-2:]
    is_dense = b_column == 1 or n == 1
    cycles, width, rows, band = _best_tiling(m, n, k, lanes, threads, not is_dense)
    # Each step along k reads a new cache line of a transposed factor, and the next tile needs it.
    most = _TRANSPOSED_DEPTH if abs(a_column) >= 4 * lanes and m > rows else _DEPTH
    columns, depth = width * lanes, _even_share(k, most)
    panels = _pieces(n, columns)
    is_cold = band > 2 * rows and panels > 1 and k * n * b.dtype.itemsize > _IN_CACHE_BYTES
    packs = is_cold or not is_dense
    first = f"block / {panels} * {band}" if band < m else "0"
    last = f"ag_least({first} + {band}, {m})" if band < m else m

    def panel(count: int) -> list[str]:
        right, vectors = f"b + k * {b_row} + j * {b_column}", _pieces(count, lanes)
        if is_dense:
            pack = f"ag_pack_rows_{vectors}{f}({right}, {b_row}"
        elif b_row == 1:
            sizes = f"{min(count, lanes)}x{int((k % depth or depth) < lanes)}"
            pack = f"ag_pack_columns_{sizes}{f}({right}, {b_column}"
        else:
            pack = f"ag_pack_strided{f}({right}, {b_row}, {b_column}"
        right = f"packed, {vectors * lanes}" if packs else f"{right}, {b_row}"
        return [f"{pack}, depth, {count}, packed);"] * packs + [
            f"ag_tiles_{rows}x{vectors}x{int(count % lanes > 0)}{f}(a + k * {a_column}, {a_row}, "
            f"{a_column}, {right}, c + j, {n}, {first}, {last}, depth, {count}, k > 0);"
        ]

    lines = panel(min(n, columns))
    if n > columns and n % columns:
        lines = block(f"if (j + {columns} <= {n})", lines) + block("else", panel(n % columns))
    lines = loop("k", k, [f"long depth = ag_least({depth}, {k} - k);", *lines], step=depth)
    size = _pieces(depth, lanes) * lanes * columns
    setup = [f"_Alignas(64) {c_type(a.dtype)} packed[{size}];"] * packs
    body = [*setup, f"long j = block % {panels} * {columns};", *lines]
    return _Method(_CALL_CYCLES * (1 + packs) + cycles * threads, panels * _pieces(m, band), body)


def _pieces(total: int, size: int) -> int:
    return -(-total // size)


def _even_share(total: int, most: int) -> int:
    """The size of each of the fewest equal pieces, none above `most`, that cover `total`."""
    return _pieces(total, _pieces(total, most))
