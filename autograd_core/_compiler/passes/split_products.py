"""The split forms of `chain` and of the matrix product.

The sign of a zero means nothing in these, so a part that is known to be 0 takes no work.
"""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from ..._core import Array, Primitive
from ..._ir.function import Value
from ..._ops import shape
from ..._ops.arithmetic import add, conjugate, negative, subtract
from .split_complex import Parts, Splitter

_TINY = 4  # rows and columns. Such a product is better left to `unroll`.


def bilinear(builder: Splitter, value: Value, *operands: Any) -> Parts:
    """Four real products, or fewer if a factor is real or imaginary."""
    a, b = (builder.parts(x, value.dtype) for x in operands)

    def combined(op: Primitive, *factors: tuple[Value, Value]) -> Value:
        first, second = (
            None if any(map(builder.vanishes, pair)) else builder.apply(value.op, *pair)
            for pair in factors
        )
        if first and second:
            return builder.apply(op, first, second)
        if second and op is subtract:
            return builder.apply(negative, second)
        return first or second or builder.number(0, value.dtype, value.shape)

    return Parts(
        combined(subtract, (a.re, b.re), (a.im, b.im)), combined(add, (a.re, b.im), (a.im, b.re))
    )


def matrix_product(builder: Splitter, value: Value, *operands: Any) -> Parts:
    """One real product, which reads the larger factor once, as pairs and where it lies."""
    side = int(value.inputs[1].size >= value.inputs[0].size)
    source, is_transposed, is_conjugated = value.inputs[side], False, False
    while source.op is conjugate or _swaps_matrices(source):
        is_conjugated ^= source.op is conjugate
        is_transposed ^= source.op is not conjugate
        (source,) = source.inputs
    large, small = (
        builder.parts(x, value.dtype) for x in (builder.new[source], operands[1 - side])
    )
    lengths = [n for x in value.inputs for n in x.shape[-2:]]
    if 0 in lengths:
        return builder.parts(builder.number(0, value.dtype, value.shape), value.dtype)
    if max(lengths) <= _TINY or any(map(builder.vanishes, large)):
        return bilinear(builder, value, *operands)
    parts = small[: 2 - builder.vanishes(small.im)]
    product = functools.partial(_on_pairs, side, is_transposed, is_conjugated)
    return Parts(*builder.traced(product, builder.paired(large), *parts))


def _swaps_matrices(x: Value) -> bool:
    rank = len(x.shape)
    return x.op is shape.transpose and x.params["axes"] == (*range(rank - 2), rank - 1, rank - 2)


def _on_pairs(
    side: int, is_transposed: bool, is_conjugated: bool, pairs: Array, re: Array, im: Array = None
) -> tuple[Array, Array]:
    """`pairs` is the factor on that `side`, before it is transposed or conjugated."""
    wide = pairs.reshape(*pairs.shape[:-2], -1)
    wide = wide.mT if is_transposed else wide
    # The small factor is handled as if it were on the left, so its last axis is the one summed.
    re, im = (x if side or x is None else x.mT for x in (re, im))
    sign = -1 if is_conjugated else 1

    def times(*rows: Array) -> list[Array]:
        stacked = np.concatenate(rows, -2) if len(rows) > 1 else rows[0]
        if side:
            return np.split(stacked @ wide, len(rows), -2)
        return np.split(wide @ stacked.mT, len(rows), -1)

    if bool(side) == is_transposed:  # the sum runs along the pairs
        im = np.zeros(re.shape, re.dtype) if im is None else im
        rows = np.stack([re, -sign * im], -1), np.stack([im, sign * re], -1)
        real, imaginary = times(*(x.reshape(*re.shape[:-1], -1) for x in rows))
        return real, imaginary

    def part(product: Array, number: int) -> Array:
        return product[..., number::2] if side else product[..., number::2, :]

    if im is None:
        (by_re,) = times(re)
        return part(by_re, 0), sign * part(by_re, 1)
    by_re, by_im = times(re, im)
    return part(by_re, 0) - sign * part(by_im, 1), sign * part(by_re, 1) + part(by_im, 0)
