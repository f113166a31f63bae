"""The fewest nested loops that walk the views of a step."""

from __future__ import annotations

from ..memory import can_join_rows, merge_axes
from .operations import placed, within
from .schedule import Step


class Nest:
    """`lengths` has the loops, outermost first, and `strides` maps a view's strides to theirs.

    An axis that a box cuts keeps a loop of its own, whose counter is the index. `cut` gives the
    axis of each such loop.
    """

    def __init__(self, step: Step) -> None:
        self.boxes = [x.params["box"] for x in step.operands if x.op is placed]
        self.boxes += [x.params["box"] for x in step.values if x.op is within]
        dims = step.writes[0].shape
        cut = {
            axis: tuple(int(other == axis) for other in step.order)
            for box in self.boxes
            for axis, length in zip(step.order, dims, strict=True)
            if len(box[axis]) < length
        }
        kinds = list({*(view.strides for view in (*step.reads, *step.writes)), *cut.values()})
        loops = merge_axes(dims, kinds)
        self.lengths = [length for length, _ in loops]
        self.strides = {kind: tuple(x[n] for _, x in loops) for n, kind in enumerate(kinds)}
        self.cut = dict(sorted((self.strides[unit].index(1), axis) for axis, unit in cut.items()))
        self.joins_rows = not (cut or step.is_unrolled) and can_join_rows(
            self.lengths, self.strides.values()
        )
