"""A matrix product as one call of cuBLAS, whose matrices are stored column by column."""

from __future__ import annotations

from typing import NamedTuple

from ...memory import View, merge_axes
from ...passes.schedule import Step

_LONGEST = 2**31 - 1


class Matrices(NamedTuple):
    """A stack of matrices, in the terms of cuBLAS."""

    is_transposed: bool
    leading: int  # elements from one stored column to the next
    stride: int  # and from one matrix to the next


class Gemm(NamedTuple):
    """`stack` products of an (m, k) matrix with a (k, n) one. `arguments` ends with the result."""

    arguments: list[View]
    layouts: list[Matrices]
    m: int
    n: int
    k: int
    stack: int


def as_gemm(step: Step) -> Gemm | None:
    """Read by columns, the rows of `a @ b` are `b.T @ a.T`. None if the layouts do not suit."""
    (out,) = step.writes
    a, b = (view.broadcast(out.shape[:-2] + view.shape[-2:]) for view in step.reads)
    views = [b, a, out]
    stacks = merge_axes(out.shape[:-2], [view.strides for view in views]) or [(1, (0, 0, 0))]
    if out.dtype.kind != "f" or not a.size or len(stacks) > 1:
        return None
    count, strides = stacks[0]
    layouts = [x for x in map(_layout, views, strides) if x is not None]
    if len(layouts) < 3 or layouts[2].is_transposed or max(count, *a.shape, *b.shape) > _LONGEST:
        return None
    return Gemm(views, layouts, b.shape[-1], a.shape[-2], a.shape[-1], count)


def _layout(view: View, stride: int) -> Matrices | None:
    (rows, columns), (down, across) = view.shape[-2:], view.strides[-2:]
    for is_transposed, length, step, count, leading in (
        (False, columns, across, rows, down),
        (True, rows, down, columns, across),
    ):
        leading = leading if count > 1 else length
        if (step == 1 or length == 1) and length <= leading <= _LONGEST and stride >= 0:
            return Matrices(is_transposed, leading, stride)
    return None
