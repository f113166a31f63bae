"""Decides where each buffer lives: in a slot of the caller's, or in memory that is reused."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._core import LARGE_BYTES
from ..._ir.function import Value
from .. import storage
from ..memory import Buffer, View, allocate
from ..program import Program
from .control import LoopTarget, flattened, is_whole_copy
from .fuse import fuse
from .operations import LARGE, REDUCTIONS
from .packing import pack, padded
from .schedule import Schedule, Step, copy_step

_LATE_STEPS = 16  # to free a buffer fewer steps earlier than this is not worth a copy


@dataclass
class Plan:
    """Slots from `program.slots` upwards are the plan's own: the constants, then scratch blocks.

    After those come `rows` slots, which `row` steps point at rows of other buffers.
    """

    program: Program
    steps: list[Step]
    constants: NDArray[Any]
    scratch: list[int]  # sizes in bytes
    rows: int


def plan(
    program: Program,
    longest: int,
    has_kernel: Callable[[Value], bool],
    share: bool = True,
    in_blocks: bool = False,
    loop_target: LoopTarget | None = None,
) -> Plan:
    """`longest` limits a fused group, and `has_kernel` comes from the back end's registry.

    Without `share`, each temporary is a block of its own, which a sanitizer can watch. With
    `in_blocks`, some of the steps are `Blocks`.
    """

    def steps_of(program: Program) -> list[Step]:
        return _with_outputs(program, Schedule(program, fuse(program, longest), has_kernel))

    steps = flattened(steps_of(program), steps_of, loop_target)
    sizes = (view.size for step in steps for view in step.writes)
    if in_blocks and longest > 1 and max(sizes, default=0) >= LARGE:
        from .blocks import by_blocks

        steps = by_blocks(steps)
    buffers = dict.fromkeys(v.buffer for step in steps for v in (*step.reads, *step.writes))
    constants = _pool([b for b in buffers if b.data is not None], program.slots)
    rows = dict.fromkeys(step.writes[0].buffer for step in steps if step.kind == "row")
    temporaries = [buffer for buffer in buffers if buffer.slot is None and buffer not in rows]
    blocks = 1 if share else len(temporaries)
    for slot, buffer in enumerate(rows, program.slots + 1 + blocks):
        buffer.slot = slot
    for slot, buffer in enumerate(() if share else temporaries, program.slots + 1):
        buffer.slot = slot
    scratch = [pack(steps, program.slots + 1)] if share else [x.nbytes for x in temporaries]
    steps = [step for step in steps if step.kind != "keep"]
    return Plan(program, steps, constants, scratch, len(rows))


def _with_outputs(program: Program, schedule: Schedule) -> list[Step]:
    """Have each output computed straight into its slot where that is safe, and else copied."""
    outputs = {slot: schedule.views[value] for slot, value in program.outputs.items() if value.size}
    ending = Step("keep", [], list(outputs.values()), [])
    *steps, _ = _without_needless_copies(_with_late_reads_copied([*schedule.steps, ending]))
    results = dict(zip(outputs, ending.reads, strict=True))
    claimed: set[Buffer] = set()
    for slot, view in results.items():
        buffer = view.buffer
        if not _is_temporary(buffer) or buffer in claimed or not view.is_whole:
            results[slot] = allocate(view.shape, view.dtype)
            # A state that is copied first is free to be changed in place.
            is_early = buffer.slot in program.state and slot not in program.state
            steps.insert(0 if is_early else len(steps), copy_step(view, results[slot]))
        claimed.add(buffer)

    first_write: dict[Buffer, int] = {}
    last_read: dict[int | None, int] = {}
    last_failure = -1
    for position, step in enumerate(steps):
        for view in step.writes:
            first_write.setdefault(view.buffer, position)
        last_read.update((view.buffer.slot, position) for view in step.reads)
        last_failure = position if step.can_fail and program.is_atomic else last_failure

    old = {slot: schedule.views[value].buffer for slot, value in program.inputs.items()}
    for slot, view in results.items():
        written, read = first_write[view.buffer], last_read.get(slot, -1)
        old_is_done = read < written or (
            read == written and _updates_pointwise(steps[written], old[slot], view.buffer)
        )
        if slot not in program.state or (written > last_failure and old_is_done):
            view.buffer.slot = slot
        else:
            target = allocate(view.shape, view.dtype)
            target.buffer.slot = slot
            steps.append(copy_step(view, target))
    return steps


def _with_late_reads_copied(steps: list[Step]) -> list[Step]:
    """Copy out the few elements of a large temporary that are read long after all the others.

    Otherwise a loop that notes one number in each step would keep the whole array of each step.
    Where the array is copied in order to be changed, they are taken first, to spare that copy.
    """
    last_use: dict[Buffer, int] = {}
    small_reads: dict[Buffer, list[tuple[int, int]]] = {}
    for position, step in enumerate(steps):
        last_use.update((view.buffer, position) for view in step.writes)
        for number, view in enumerate(step.reads):
            buffer = view.buffer
            is_large = _is_temporary(buffer) and buffer.nbytes > LARGE_BYTES
            if is_large and 8 * view.unbroadcast().size < buffer.size:
                small_reads.setdefault(buffer, []).append((position, number))
            else:
                last_use[buffer] = position
    copies: dict[int, list[Step]] = {}
    for buffer, reads in small_reads.items():
        last = last_use[buffer]
        is_copied = _copies_a_temporary(steps[last]) and steps[last].reads[0].buffer is buffer
        last, margin = (last - 1, 0) if is_copied else (last, _LATE_STEPS)
        late = [(steps[at].reads, n) for at, n in reads if at > last + margin]
        if 8 * sum(views[n].unbroadcast().size for views, n in late) < buffer.size:
            for views, n in late:
                source = views[n].unbroadcast()
                copy = allocate(source.shape, source.dtype)
                copies.setdefault(last, []).append(copy_step(source, copy))
                views[n] = copy.broadcast(views[n].shape)
    return [new for at, step in enumerate(steps) for new in (step, *copies.get(at, ()))]


def _without_needless_copies(steps: list[Step]) -> list[Step]:
    """A copy of a temporary that nothing reads afterwards takes over its memory.

    So a loop that changes one slice of an array in each step costs only as much as the slices.
    """
    last_use = {view.buffer: step for step in steps for view in (*step.reads, *step.writes)}
    taken: dict[Buffer, Buffer] = {}
    kept = []
    for step in steps:
        if _copies_a_temporary(step) and last_use[source := step.reads[0].buffer] is step:
            taken[step.writes[0].buffer] = taken.get(source, source)
            continue
        for views in (step.reads, step.writes):
            views[:] = [
                v._replace(buffer=taken[v.buffer]) if v.buffer in taken else v for v in views
            ]
        kept.append(step)
    return kept


def _is_temporary(buffer: Buffer) -> bool:
    return buffer.slot is None and buffer.data is None


def _copies_a_temporary(step: Step) -> bool:
    views = (*step.reads, *step.writes)
    return is_whole_copy(step) and all(_is_temporary(view.buffer) for view in views)


def _updates_pointwise(step: Step, old: Buffer, new: Buffer) -> bool:
    """Whether the step reads each element of `old` only where it writes that element of `new`."""
    writes = [view for view in step.writes if view.buffer is new]  # disjoint pieces
    reads = [view for view in step.reads if view.buffer is old]
    reduces = any(value.op in REDUCTIONS for value in step.values)  # resets its totals first
    is_whole = step.kind == "loop" and sum(view.size for view in writes) == new.size and not reduces
    return is_whole and all(any(_same_elements(x, y) for y in writes) for x in reads)


def _same_elements(a: View, b: View) -> bool:
    return (a.offset, a.strides) == (b.offset, b.strides)


def _pool(buffers: list[Buffer], slot: int) -> NDArray[Any]:
    pool, end = storage.allocate((sum(map(padded, buffers)),), np.uint8), 0
    for buffer in sorted(buffers, key=lambda b: b.nbytes <= 16):
        assert buffer.data is not None
        buffer.slot, buffer.offset = slot, end
        pool[end : end + buffer.nbytes] = buffer.data.reshape(-1).view(np.uint8)
        end += padded(buffer)
    return pool
