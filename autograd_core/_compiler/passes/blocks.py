"""Runs neighbouring loops block by block, so that each finds its operands in the cache.

Loops qualify if each works on the same rows of the arrays that they share, as the sums and
quotients of a softmax do. An array that only they use then needs room for one block. The rows are
dealt out in parts, which threads can run. A sum over the rows is taken in each part, and a further
step adds the parts up. The parts do not depend on the number of threads, so the result does not.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ..._ir.function import Value
from ..._ops import reduction
from ..memory import Buffer, View, allocate
from .nest import Nest
from .operations import FEWEST_SHARED_TERMS, LARGE, REDUCTIONS, WORK_IN_A_PART, cost
from .schedule import Step

LOCAL = -1  # the slot of the buffers that hold only one block. Their offsets number them.

_LARGE = 1 << 15  # elements
_BLOCK_BYTES = 1 << 14  # of the largest array
_MOST_LOCAL_BYTES = 1 << 19  # they are on the stack
_FEWEST_ROWS = 8
_MOST_PARTS = 16
_MOST_STEPS = 32
_ROWS_IN_A_VECTOR = 16
_LONG_BODY = 8  # operations that are worth compiling only once for arrays of all sizes


class Access(NamedTuple):
    """Each of `length` turns reaches from `low` to `high`, then moves on by `stride` elements."""

    view: View
    length: int
    stride: int
    low: int
    high: int


class Stage(NamedTuple):
    """A step, as `length` turns of its outermost loop."""

    step: Step
    length: int
    accesses: list[Access]
    totals: list[int]  # the numbers of the writes that all turns add to


@dataclass(eq=False, slots=True)
class Blocks(Step):
    """A loop over `rows`, which runs all `stages` on `share` of them at a time.

    `partial` has the buffers that hold a set of totals for each part, with their reductions.
    """

    stages: list[Stage] = field(default_factory=list)
    rows: int = 1
    share: int = 1
    parts: int = 1
    partial: dict[Buffer, Value] = field(default_factory=dict)

    @property
    def pieces(self) -> list[Step]:
        return [stage.step for stage in self.stages]

    def keeps_to_rows(self, *buffers: Buffer) -> bool:
        found = [x for stage in self.stages for x in stage.accesses if x.view.buffer in buffers]
        return _row_length(found, self.rows) > 0


def by_blocks(steps: list[Step]) -> list[Step]:
    shared = _of_many_sizes(steps)
    uses = Counter(view.buffer for step in steps for view in (*step.reads, *step.writes))
    found: list[Step] = []
    chain = None
    for step in steps:
        if chain is not None and chain.takes(step):
            continue
        found += chain.steps(uses) if chain else []
        stage = _stage(step) if _is_large(step) else None
        chain = stage and _Chain(stage)
        found += [] if chain else [step]
    found += chain.steps(uses) if chain else []
    return [_with_any_length(step, uses) if step in shared else step for step in found]


def _of_many_sizes(steps: list[Step]) -> set[Step]:
    """The loops that do the same to arrays of several sizes, as an optimizer's do."""
    alike: dict[Hashable, list[Step]] = {}
    for step in steps:
        if step.kind == "loop" and len(step.values) >= _LONG_BODY and step.writes[0].size > 1:
            alike.setdefault(tuple(value.op for value in step.values), []).append(step)
    groups = (same for same in alike.values() if len({x.writes[0].size for x in same}) > 2)
    return {step for same in groups for step in same}


def _with_any_length(step: Step, uses: Counter[Buffer]) -> Step:
    """The kernel of a stage is told its length, so it serves them all."""
    stage = _stage(step)
    if stage is None or stage.totals or stage.length != step.writes[0].size:
        return step
    return _Chain(stage).blocks(uses)[0]


def _is_large(step: Step) -> bool:
    size = step.writes[0].size if step.kind == "loop" else 0
    return size >= _LARGE or (size >= LARGE and _work(step) >= 2 * WORK_IN_A_PART)


def _stage(step: Step) -> Stage | None:
    if step.is_unrolled:
        return None
    nest = Nest(step)
    if not nest.lengths or 0 in nest.cut:
        return None
    accesses = []
    for view in (*step.reads, *step.writes):
        first, *inner = nest.strides[view.strides]
        reaches = [(n - 1) * stride for n, stride in zip(nest.lengths[1:], inner, strict=True)]
        low = view.offset + sum(reach for reach in reaches if reach < 0)
        accesses.append(Access(view, nest.lengths[0], first, low, low + sum(map(abs, reaches))))
    totals = [
        number
        for number, value in enumerate(step.stored)
        if value.op in REDUCTIONS and not nest.strides[step.writes[number].strides][0]
    ]
    for value in (step.stored[number] for number in totals):
        if value.op is reduction.reduce_prod or _terms(value) < FEWEST_SHARED_TERMS:
            return None  # a product keeps its order
    return Stage(step, nest.lengths[0], accesses, totals)


def _terms(total: Value) -> int:
    return total.inputs[0].size // total.size


def _row_length(accesses: list[Access], rows: int) -> int:
    """The elements in each row, if all these accesses stay inside the same rows. Otherwise 0."""
    lengths = {x.stride * (x.length // rows) for x in accesses}
    is_inside = all(x.low >= 0 and x.high < x.stride for x in accesses)
    return lengths.pop() if is_inside and len(lengths) == 1 else 0


def _memory(view: View) -> Hashable:
    """The old and the new value of a state are two buffers in one slot."""
    return view.buffer if view.buffer.slot is None else view.buffer.slot


class _Footprint:
    """The memory that some steps use."""

    def __init__(self) -> None:
        self.used: set[Hashable] = set()
        self.written: set[Hashable] = set()

    def add(self, reads: list[View], writes: list[View]) -> None:
        self.used.update(map(_memory, reads + writes))
        self.written.update(map(_memory, writes))

    def conflicts(self, step: Step) -> set[Hashable]:
        """The memory for which it matters whether `step` runs before or after them."""
        return self.written.intersection(map(_memory, step.reads)) | self.used.intersection(
            map(_memory, step.writes)
        )


class _Chain:
    """Collects stages. A small step that comes between them runs before or after them all."""

    def __init__(self, first: Stage) -> None:
        self.stages: list[Stage] = []
        self.before: list[Step] = []
        self.after: list[Step] = []
        self.inside, self.later = _Footprint(), _Footprint()
        self.accesses: dict[Hashable, list[Access]] = {}
        self.rows = first.length
        self.add(first)

    def add(self, stage: Stage) -> None:
        self.stages.append(stage)
        self.rows = math.gcd(self.rows, stage.length)
        self.inside.add(stage.step.reads, stage.step.writes)
        self.later.add([], [stage.step.writes[number] for number in stage.totals])
        for access in stage.accesses:
            self.accesses.setdefault(_memory(access.view), []).append(access)

    def takes(self, step: Step) -> bool:
        count = len(self.stages) + len(self.before) + len(self.after)
        if step.kind != "loop" or count >= _MOST_STEPS:
            return False
        is_small = not _is_large(step)
        conflicts = self.inside.conflicts(step)
        if not self.later.conflicts(step):
            if is_small and not conflicts:
                self.before.append(step)
                return True
            shares = any(_memory(x) in self.inside.used and _is_big(x) for x in step.reads)
            stage = _stage(step) if conflicts or shares else None
            if stage is not None and self.fits(stage, conflicts):
                self.add(stage)
                return True
        if is_small:
            self.after.append(step)
            self.later.add(step.reads, step.writes)
        return is_small

    def fits(self, stage: Stage, conflicts: set[Hashable]) -> bool:
        rows = math.gcd(self.rows, stage.length)
        return rows >= _FEWEST_ROWS and all(
            _row_length(
                self.accesses[key] + [x for x in stage.accesses if _memory(x.view) == key], rows
            )
            for key in conflicts
        )

    def steps(self, uses: Counter[Buffer]) -> list[Step]:
        is_plain = len(self.stages) == 1 and not self.stages[0].totals
        return [
            *self.before,
            *([self.stages[0].step] if is_plain else self.blocks(uses)),
            *self.after,
        ]

    def blocks(self, uses: Counter[Buffer]) -> list[Step]:
        """The loop over the blocks, and the steps that combine the totals of its parts."""
        steps = [stage.step for stage in self.stages]
        limits = [_MOST_PARTS, self.rows, sum(map(_work, steps)) // WORK_IN_A_PART]
        # The totals of the parts must take far less memory than their terms.
        limits += [_terms(x.step.stored[n]) // 16 for x in self.stages for n in x.totals]
        parts = 1 << max(min(limits), 1).bit_length() - 1

        widest = max(x.view.unbroadcast().size * x.view.dtype.itemsize for x in self.all_accesses())
        rows = self.rows
        share = max(_BLOCK_BYTES * rows // widest, 1) if len(steps) > 1 else rows
        # A stage that has one element for each row then works on whole vectors.
        if rows % _ROWS_IN_A_VECTOR == 0 and min(share, rows // parts) >= _ROWS_IN_A_VECTOR:
            rows, share = rows // _ROWS_IN_A_VECTOR, share // _ROWS_IN_A_VECTOR
        share = min(share, -(-rows // parts))
        self.make_local(uses, rows, share)

        values = [value for step in steps for value in step.values]
        blocks = Blocks("loop", values, [], [], rows=rows, share=share, parts=parts)
        blocks.stages = self.stages
        combining = [_in_parts(stage, blocks) for stage in self.stages if stage.totals]
        blocks.reads = [x for step in steps for x in step.reads if x.buffer.slot != LOCAL]
        blocks.writes = [x for step in steps for x in step.writes if x.buffer.slot != LOCAL]
        return [blocks, *combining]

    def all_accesses(self) -> list[Access]:
        return [access for stage in self.stages for access in stage.accesses]

    def make_local(self, uses: Counter[Buffer], rows: int, share: int) -> None:
        room = _MOST_LOCAL_BYTES
        for number, (buffer, accesses) in enumerate(self.accesses.items()):
            if isinstance(buffer, Buffer) and buffer.data is None and len(accesses) == uses[buffer]:
                size = _row_length(accesses, rows) * share
                if 0 < size * buffer.dtype.itemsize <= room:
                    buffer.slot, buffer.offset, buffer.size = LOCAL, number, size
                    room -= buffer.nbytes


def _is_big(view: View) -> bool:
    return view.unbroadcast().size >= _LARGE


def _work(step: Step) -> int:
    return step.writes[0].size * (len(step.reads) + len(step.writes) + sum(map(cost, step.values)))


def _in_parts(stage: Stage, blocks: Blocks) -> Step:
    """Have the stage write totals for each part, and give the step that combines them."""
    step = Step("loop", [], [], [])
    for number in stage.totals:
        value, target = stage.step.stored[number], stage.step.writes[number]
        is_sum = value.op is reduction.reduce_sum and value.dtype.kind == "f"
        dims = blocks.parts, value.size
        parts = allocate(dims, np.dtype(np.float64) if is_sum else value.dtype)
        stage.step.writes[number] = target._replace(buffer=parts.buffer, offset=0)
        blocks.partial[parts.buffer] = value
        terms = Value(None, (), {}, dims, parts.dtype)
        params = {"axes": (0,), "keepdims": False}
        total = Value(value.op, (terms,), params, dims[1:], value.dtype, origin=value.origin)
        step.values.append(total)
        step.stored.append(total)
        step.operands.append(terms)
        step.reads.append(parts)
        step.writes.append(target.restrided(dims, (0, 1)))  # totals are dense, in some order
    return step
