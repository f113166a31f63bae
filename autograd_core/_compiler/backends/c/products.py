"""Matrix products: chooses a method for the shapes at hand. The tiled loops are in products.h."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ...._ir.function import Value
from ...memory import View, merge_axes
from ...passes.schedule import Step
from .kernel import (
    Kernel,
    accumulate,
    c_type,
    loop,
    part_of,
    position,
    suffix,
    without_denormals,
    wrapping,
)
from .machine import machine
from .stacks import flat_position
from .tiled_block import tiled_block
from .tiling import Product, best_tiling, even_share, pieces

_THREADED_FROM = 10_000  # cycles
_FLUSHED_FROM = 1 << 10  # multiply-adds
_MOST_UNROLLED = 16
_CALL_CYCLES = 15
_PARTS_FOR_A_THREAD = 8
# A product goes to BLAS only if each of its three matrices has this many bytes. BLAS may have more
# threads or a matrix unit, but its threads take the cores from ours for the whole step.
_BLAS_FROM = 16 << 20


class _Method(NamedTuple):
    """Code for one `block` of the product of the matrices at the pointers `a`, `b` and `c`."""

    cycles: float  # an estimate, for all blocks on one thread
    blocks: int
    body: list[str]


def beats_blas(product: Value) -> bool:
    smallest = min(math.prod(x.shape[-2:]) for x in (product, *product.inputs))
    is_float = product.dtype.kind == "f" and all(factor.size for factor in product.inputs)
    return is_float and smallest * product.dtype.itemsize < _BLAS_FROM


def panel_width(m: int, k: int, n: int, dtype: np.dtype[Any]) -> int:
    """The columns of a panel, for a right factor that is packed once for many products.

    It is 0 if that does not pay, whatever `m` is.
    """
    lanes = machine().vector_bytes // dtype.itemsize
    if n < 2 * lanes or k <= _MOST_UNROLLED // 2:
        return 0
    product = Product(m, k, n, (k, 1), (n, 1), n, dtype, machine(), panel=-1)
    return best_tiling(product, 1).width * lanes


def product_kernel(step: Step, threads: int) -> Kernel:
    """The right factor of a plain product may be a dense stack of panels, of `panel_width`."""
    (out,), (a, b) = step.writes, step.reads
    title = f"matmul {a.shape[-2:]} @ {(a.shape[-1], out.shape[-1])}"
    if len(b.shape) <= len(out.shape):
        a, b = (x.broadcast(out.shape[:-2] + x.shape[-2:]) for x in (a, b))
        a, b, out = _simplest(a, b, out)
    stack, size = out.shape[:-2], math.prod(out.shape[-2:]) * a.shape[-1]
    count = math.prod(stack)

    # Methods differ in the order of their sums, so the choice must not depend on the threads.
    options = {choose: choose(a, b, out, 1) for choose in _methods(a, b, out)}
    choose, method = min(options.items(), key=lambda option: option[1].cycles)
    threads = threads if count * method.cycles >= _THREADED_FROM else 1
    if count % threads and count < _PARTS_FOR_A_THREAD * threads:
        method = choose(a, b, out, threads)
    jobs = count * method.blocks
    parts = min(jobs, _PARTS_FOR_A_THREAD * threads) if threads > 1 else 1

    starts = [flat_position("i", stack, x.strides[: len(stack)]) for x in (a, b, out)]
    pointers = [f"*{'abc'[i]} = a{i}" + f" + {at}" * (at != "0") for i, at in enumerate(starts)]
    lines = [
        f"int64_t i = job / {method.blocks}, block = job % {method.blocks};",
        f"{c_type(out.dtype)} {', '.join(pointers)};",
        *method.body,
    ]
    first, last = part_of(jobs, parts)
    lines = loop("job", last, lines, first) if parts > 1 else loop("job", jobs, lines)
    if out.dtype == np.float32 and count * size >= _FLUSHED_FROM:
        lines = without_denormals(lines)
    return Kernel(title, [a, b, out], lines, parts, weight=40, may_contract=True)


def _simplest(a: View, b: View, out: View) -> tuple[View, View, View]:
    """The same product with one row in place of one column, and a tall factor for a stack."""
    if out.strides[-1] != 1 and out.strides[-2] == 1:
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


def _methods(a: View, b: View, out: View) -> list[Callable[[View, View, View, int], _Method]]:
    (m, k), n = a.shape[-2:], out.shape[-1]
    if len(b.shape) > len(out.shape):
        return [_tiles]
    has_dots = a.strides[-1] == b.strides[-2] == 1 and min(m, n) <= _lanes(a)
    return [_tiles, *[_dots] * has_dots, *[_plain] * (k <= _MOST_UNROLLED and min(m, n) <= 8)]


def _lanes(view: View) -> int:
    return machine().vector_bytes // view.dtype.itemsize


def one_element(step: Step) -> tuple[list[View], list[str]]:
    """The plain dot product for the element `i0`, `i1`, ... of a product, and its arguments."""
    (out,) = step.writes
    a, b = (view.broadcast(out.shape[:-2] + view.shape[-2:]) for view in step.reads)
    *stack, row, column = (f"i{axis}" for axis in range(len(out.shape)))
    left = position(a.strides, [*stack, row, "k"])
    right = position(b.strides, [*stack, "k", column])
    term = wrapping(f"a0[{left}]", "*", f"a1[{right}]", out.dtype)
    return [a, b, out], [
        f"{c_type(out.dtype)} sum = 0;",
        *loop("k", a.shape[-1], [accumulate("sum", "+", term, out.dtype)]),
        f"a2[{position(out.strides)}] = sum;",
    ]


def _plain(a: View, b: View, out: View, threads: int) -> _Method:
    """Three loops, for a short inner axis. The C compiler vectorises along a row of the result."""
    (m, k), n, lanes = a.shape[-2:], b.shape[-1], _lanes(a)
    unrolled = f"#pragma GCC unroll {_MOST_UNROLLED}"
    term = f"a[{position(a.strides[-2:], 'rk')}] * b[{position(b.strides[-2:], 'kj')}]"
    total = [unrolled, *loop("k", k, [f"sum += {term};"])]
    element = [f"{c_type(a.dtype)} sum = 0;", *total, f"c[r * {out.strides[-2]} + j] = sum;"]
    fits_vectors = n % 4 == 0 or n > 8
    row = ["#pragma omp simd" if fits_vectors else unrolled, *loop("j", n, element)]
    vectors = n // lanes + (n % lanes).bit_count()  # the rest takes ever narrower ones
    # A strided factor is read element by element, and for each row unless registers can hold it.
    gathers = 0 if b.strides[-1] == 1 else n * k * (m if vectors * k > _MOST_UNROLLED else 1)
    share = pieces(m, threads)
    body = loop("r", f"ag_least((block + 1) * {share}, {m})", row, f"block * {share}")
    return _Method(0.7 * m * vectors * (k + 1) + 0.5 * gathers, pieces(m, share), body)


def _dots(a: View, b: View, out: View, threads: int) -> _Method:
    """Dot products, for few rows or columns. Both factors must be contiguous along k."""
    (m, k), n, lanes = a.shape[-2:], b.shape[-1], _lanes(a)
    c_row = out.strides[-2]
    left, right, steps = f"a, {a.strides[-2]}", f"b, {b.strides[-1]}", f"{c_row}, 1"
    if n > m:  # the smaller factor is the one that is read again
        left, right, steps, m, n = right, left, f"1, {c_row}", n, m
    most = 16 if machine().registers > 16 else 9
    columns = even_share(n, math.isqrt(most))
    rows = even_share(m, min(most // columns, 8))
    count, tiles = rows * columns, pieces(m, rows) * pieces(n, columns)
    tile = pieces(k, lanes) * max(count / 2, rows + columns, 4) + 2 * (count + lanes) + 10
    share = pieces(pieces(m, rows), 1 if threads == 1 else 4 * threads) * rows
    span = f"block * {share}, ag_least((block + 1) * {share}, {m})"
    name = f"ag_dots_{rows}x{columns}{suffix(a.dtype)}"
    call = f"{name}({left}, {right}, c, {steps}, {span}, {n}, {k});"
    return _Method(_CALL_CYCLES + tiles * tile, pieces(m, share), [call])


def _tiles(a: View, b: View, out: View, threads: int) -> _Method:
    """Panels of columns, each crossed by tiles of rows whose sums stay in registers."""
    (m, k), n, left, right = a.shape[-2:], out.shape[-1], a.strides[-2:], b.strides[-2:]
    panel = b.shape[-1] if len(b.shape) > len(out.shape) else 0
    stack = math.prod(out.shape[:-2])
    product = Product(m, k, n, left, right, out.strides[-2], a.dtype, machine(), panel, stack)
    tiling = best_tiling(product, threads)
    return _Method(tiling.cycles * threads, tiling.blocks, tiled_block(product, tiling))
