"""Turns loops and branches into plain steps, between steps that say where the program goes on.

while  reads the step's index, which it advances, a limit, and perhaps a test
row    points the buffer that it writes at the row of a stack that an index names
swap   exchanges the memory of two such buffers
if     reads a test
else   begins the other branch
end    closes a `while` or an `if`
keep   does nothing, but what it reads lives until here, so no temporary before it takes that
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ..._core import LARGE_BYTES
from ..._ir.function import Function
from ..._transforms.control.loop import Loop
from ..memory import Buffer, View, allocate
from ..program import Program
from .batches import by_example
from .panels import Panels, PanelWidth
from .schedule import Step, copy_step
from .split_loop import share_of, split_loop

CONTROL = ("while", "row", "swap", "if", "else", "end")
Scheduler: TypeAlias = Callable[[Program], list[Step]]
_SWAPPED_FROM = 8  # steps: swapping a state costs one more copy before the loop, and one after
_INDEX = np.dtype(np.int64)
_PACKED_FROM = 4  # steps
_ALWAYS_PACKED = 32  # rows and columns of a factor


class LoopTarget(NamedTuple):
    """What a back end offers to loops: threads, and products whose right factor is packed."""

    threads: int
    panel_width: PanelWidth


def flattened(
    steps: list[Step], steps_of: Scheduler, target: LoopTarget | None = None
) -> list[Step]:
    """`steps_of` gives the steps of a program, with its inputs and outputs in their slots."""
    found = []
    for step in steps:
        if step.kind == "nested":
            expand = _loop if isinstance(step.values[0].op, Loop) else _branch
            found += expand(step, steps_of, target)
        elif step.kind != "loop" or step.values or step.reads != step.writes:  # a copy onto itself
            found.append(step)
    return found


def _loop(step: Step, steps_of: Scheduler, target: LoopTarget | None) -> list[Step]:
    loop = step.values[0].op
    count, inputs = loop.states, len(loop.body.inputs)
    slots = step.writes[:count] + step.reads + step.writes[count:]
    stacked = [*range(count, count + loop.rows), *range(inputs, len(slots))]
    limit = step.reads[-1] if loop.stop == "count" else _number(loop.length)
    has_rows, panels = None, Panels(slots, range(0), lambda *_: 0)
    if target and loop.length >= _PACKED_FROM:
        has_rows = by_example(loop)
        width = partial(_panel_width, target, bool(has_rows))
        panels = Panels(slots, range(count + loop.rows, inputs), width)
    if target and has_rows and (share := share_of(loop, has_rows, target.threads)):
        scheduled = lambda body: flattened(_steps(body, count, steps_of), steps_of)  # noqa: E731
        if kernel := split_loop(step.values[0], has_rows, share, panels, scheduled):
            calls = _while(step, kernel.reads[0], _number(kernel.calls), [], [kernel])
            return [*panels.steps, *_keeping(kernel.reads + step.writes, calls)]

    body, index = _steps(loop.body, count, steps_of), allocate((), _INDEX)
    panels.use_in(body)
    used = {view.buffer.slot for inner in body for view in (*inner.reads, *inner.writes)}
    kept = [index, limit, *step.writes, *(x for slot, x in enumerate(slots) if slot in used)]
    rows = []
    for slot in filter(used.__contains__, stacked):
        stack = slots[slot]
        slots[slot] = allocate(stack.shape[1:], stack.dtype)
        rows.append(Step("row", [], [stack, index], [slots[slot]]))

    # A buffer that is swapped is a row too: the only one of some memory that outlives the steps.
    before, after = [], []
    for view in _swap_instead_of_copying(body, count) if loop.length >= _SWAPPED_FROM else ():
        kept.append(allocate((view.size,), view.dtype))
        copies = []
        if (place := view.buffer.slot) is not None:
            state = slots[place]
            slots[place] = view = allocate(state.shape, state.dtype)
            copies.append(copy_step(state, view))
            after.append(copy_step(view, state))
        before += [Step("row", [], [kept[-1], _number(0)], [view]), *copies]

    body = rows + _placed(body, slots, steps_of, target)
    steps = _while(step, index, limit, slots[: loop.stop == "test"], body)
    return [*panels.steps, *_keeping(kept, [*before, *steps, *after])]


def _panel_width(target: LoopTarget, may_split: bool, m: int, k: int, n: int, dtype: Any) -> int:
    """A loop that threads could split packs every factor, so that no digit depends on them."""
    least = _ALWAYS_PACKED * may_split
    return target.panel_width(m, max(k, least), max(n, least), dtype)


def _while(step: Step, index: View, limit: View, test: list[View], body: list[Step]) -> list[Step]:
    return [
        copy_step(limit if step.values[0].op.reverse else _number(-1), index),
        Step("while", step.values, [index, limit, *test], []),
        *body,
        Step("end", [], [], []),
    ]


def _keeping(views: list[View], steps: list[Step]) -> list[Step]:
    return [Step("keep", [], [*views], []), *steps, Step("keep", [], [*views], [])]


def _swap_instead_of_copying(body: list[Step], states: int) -> list[View]:
    """Change the steps that copy a large, dead buffer into a state. Gives the buffers involved."""
    last_use = {view.buffer: step for step in body for view in (*step.reads, *step.writes)}
    written = {view.buffer for step in body for view in step.writes}
    swapped: dict[Any, View] = {}
    for step in filter(is_whole_copy, body):
        (source,), (target,) = step.reads, step.writes
        old, new = source.buffer, target.buffer
        is_old_state = old.slot in range(states) and old not in written and old.slot != new.slot
        is_temporary = old.slot is None and old.data is None
        is_dead = (is_old_state or is_temporary) and last_use[old] is step
        if is_dead and new.slot in range(states) and new.nbytes > LARGE_BYTES:
            step.kind, step.reads, step.writes = "swap", [source, target], []
            swapped |= {new.slot: target, old.slot if is_old_state else old: source}
    return list(swapped.values())


def is_whole_copy(step: Step) -> bool:
    """Whether all it does is to copy the whole of one buffer to another, in the same layout."""
    if step.kind != "loop" or step.values:
        return False
    (source,), (target,) = step.reads, step.writes
    is_whole = source.size == source.buffer.size == target.buffer.size
    return is_whole and (source.offset, source.strides) == (target.offset, target.strides)


def _branch(step: Step, steps_of: Scheduler, target: LoopTarget | None) -> list[Step]:
    (test, *inputs), (if_false, if_true) = step.reads, step.values[0].op.functions
    return [
        Step("keep", [], step.writes, []),
        Step("if", step.values, [test], []),
        *_placed(_steps(if_true, 0, steps_of), inputs + step.writes, steps_of, target),
        Step("else", [], [], []),
        *_placed(_steps(if_false, 0, steps_of), inputs + step.writes, steps_of, target),
        Step("end", [], [], []),
        Step("keep", [], step.reads + step.writes, []),
    ]


def _number(n: int) -> View:
    return View(Buffer(1, _INDEX, data=np.array(n, _INDEX)), 0, (), ())


def _steps(function: Function, states: int, steps_of: Scheduler) -> list[Step]:
    """The inputs and then the outputs have a slot each, but the first `states` share theirs."""
    inputs = len(function.inputs)
    outputs = [*range(states), *range(inputs, inputs + len(function.outputs) - states)]
    return steps_of(Program(function, range(inputs), outputs, set(range(states)), is_atomic=False))


def _placed(
    steps: list[Step], slots: list[View], steps_of: Scheduler, target: LoopTarget | None
) -> list[Step]:
    """`steps` as a part of the enclosing program, in which their slots are these dense views."""

    def placed(view: View) -> View:
        if view.buffer.slot is None:
            return view
        port = slots[view.buffer.slot]
        return view._replace(buffer=port.buffer, offset=port.offset + view.offset)

    for step in steps:
        step.reads, step.writes = [*map(placed, step.reads)], [*map(placed, step.writes)]
    return flattened(steps, steps_of, target)


def matching(steps: list[Step]) -> dict[int, int]:
    """For each `while`, `if` and `else`, the position of the `else` or `end` that closes it."""
    opened: list[int] = []
    closing = {}
    for position, step in enumerate(steps):
        if step.kind in ("else", "end"):
            closing[opened.pop()] = position
        if step.kind in ("while", "if", "else"):
            opened.append(position)
    return closing
