"""What the kernels for stacks of matrices share."""

from __future__ import annotations

from collections.abc import Sequence

from ...memory import merge_axes
from .kernel import position


def flat_position(counter: str, shape: Sequence[int], strides: Sequence[int]) -> str:
    """Where element number `counter` of an array is, if they are counted row by row."""
    loops = merge_axes(shape, [tuple(strides)])
    counters: list[str] = []
    inner = 1
    for axis, (length, _) in reversed(list(enumerate(loops))):
        counters.insert(0, counter + f" / {inner}" * (inner > 1) + f" % {length}" * (axis > 0))
        inner *= length
    return position([stride for _, (stride,) in loops], counters)
