"""Cuts a weight's gradient along the examples, into a stack of products and their sum.

Each thread then reads only the rows that it has just written, which are in its own cache. The
pieces depend on the shapes alone, so the result is the same for any number of threads.
"""

from __future__ import annotations

from ..._core import Array
from ..._ir.editing import Builder, rebuild
from ..._ir.function import Value
from ..._ops.matmul import matmul
from ..._ops.shape import transpose
from ..program import Program
from .expand import traced

_FEWEST_TERMS = 512  # in a piece, so that adding the pieces costs little beside them
_MOST_PIECES = 8
_MOST_ELEMENTS = 1 << 18  # in the results of all pieces
_CUT_FROM = 1 << 21  # multiply-adds


def cut_long_products(program: Program) -> Program:
    if not any(_pieces(value) > 1 for value in program.values):
        return program
    return program.with_function(rebuild(program.function, _cut))


def _pieces(value: Value) -> int:
    """A power of two. Only a transposed left factor has its examples along the inner axis."""
    if value.op is not matmul or len(value.shape) != 2 or value.dtype.char not in "fd":
        return 1
    left, terms = value.inputs[0], value.inputs[0].shape[-1]
    if left.op is not transpose or terms * value.size < _CUT_FROM:
        return 1
    most = min(terms // _FEWEST_TERMS, _MOST_ELEMENTS // value.size, _MOST_PIECES)
    return 1 << max(most.bit_length() - 1, 0)


def _cut(builder: Builder, value: Value, inputs: list[Value]) -> Value | None:
    count, first = _pieces(value), len(builder.values)
    if count == 1:
        return None
    share, rest = divmod(inputs[1].shape[0], count)

    def in_pieces(a: Array, b: Array) -> Array:
        left, right = (x[rest:].reshape(count, share, -1) for x in (a.T, b))
        total, *others = left.mT @ right
        total = sum(others, total)
        return total + a[:, :rest] @ b[:rest] if rest else total

    (found,) = traced(builder, in_pieces, *inputs)
    for made in builder.values[first:]:  # for `ag.profile`
        made.origin = value.origin
    return found
