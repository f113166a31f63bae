"""Packs a loop's shared right factors once, before it, in the order that a product reads them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from ..._ops.matmul import matmul
from ..memory import Buffer, View, allocate
from .schedule import Step, copy_step

# From the three sizes and the dtype of a product, the columns of a panel. 0 if none pays.
PanelWidth: TypeAlias = Callable[[int, int, int, Any], int]

_MOST_BYTES = 1 << 25  # a second copy of a larger factor costs too much memory


class Panels:
    """`slots` has the outer view for each slot of a body, and gets one more for each packed factor.

    `steps` make those, from the slots in `shared`.
    """

    def __init__(self, slots: list[View], shared: range, width_of: PanelWidth) -> None:
        self.slots, self.shared, self.width_of = slots, shared, width_of
        self.steps: list[Step] = []
        self.known: dict[Any, View] = {}

    def use_in(self, body: list[Step]) -> bool:
        """Change the products of `body`, and say whether all of them now read panels."""
        products = [step for step in body if step.kind == "kernel" and step.values[0].op is matmul]
        for step in products:
            a, b = step.reads
            if len(step.writes[0].shape) == 2 and b.buffer.slot in self.shared:
                step.reads = [a, self.packed(b, a.shape[0]) or b]
        return all(len(step.reads[1].shape) > len(step.writes[0].shape) for step in products)

    def packed(self, factor: View, rows: int) -> View | None:
        key = factor.buffer.slot, *factor[1:]
        if key not in self.known:
            depth, columns = factor.shape
            fits = 0 < factor.size * factor.dtype.itemsize <= _MOST_BYTES
            if not (fits and (width := self.width_of(rows, depth, columns, factor.dtype))):
                return None
            port = self.slots[factor.buffer.slot or 0]
            source = factor._replace(buffer=port.buffer, offset=port.offset + factor.offset)
            panels = allocate((-(-columns // width), depth, width), factor.dtype)
            self.steps += _copies(source, panels)
            self.known[key] = panels._replace(
                buffer=Buffer(panels.size, panels.dtype, len(self.slots))
            )
            self.slots.append(panels)
        return self.known[key]


def _copies(factor: View, panels: View) -> list[Step]:
    """The whole panels, and then what is left, with zeros after it."""
    (depth, columns), width, every = factor.shape, panels.shape[2], slice(None)
    count, rest = divmod(columns, width)
    down, across = factor.strides
    whole = factor.restrided((count, depth, width), (width * across, down, across))
    steps = [copy_step(whole, panels.sliced((slice(count),)))] if count else []
    if rest:
        zero = View(Buffer(1, factor.dtype, data=np.zeros((), factor.dtype)), 0, (), ())
        left = factor.sliced((every, slice(count * width, None)))
        steps.append(copy_step(zero, panels.sliced((count,))))
        steps.append(copy_step(left, panels.sliced((count, every, slice(rest)))))
    return steps
