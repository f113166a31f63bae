"""Turns loops and branches into plain steps, between steps that say where the program goes on.

    while  reads the step's index, which it advances, a limit, and perhaps a test
    row    points the buffer that it writes at the row of a stack that an index names
    if     reads a test
    else   begins the other branch
    end    closes a `while` or an `if`

Whatever lives across a loop or branch is among the writes of its first step and the reads of its
last, so that no temporary inside it takes that memory.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from ..._ir.function import Function
from ..._transforms.control.loop import Loop
from ..memory import Buffer, View, allocate
from ..program import Program
from .schedule import Step, copy_step

CONTROL = ("while", "row", "if", "else", "end")
Scheduler: TypeAlias = Callable[[Program], list[Step]]
_INDEX = np.dtype(np.int64)


def flattened(steps: list[Step], steps_of: Scheduler) -> list[Step]:
    """`steps_of` gives the steps of a program, with its inputs and outputs in their slots."""
    found = []
    for step in steps:
        if step.kind == "nested":
            expand = _loop if isinstance(step.values[0].op, Loop) else _branch
            found += expand(step, steps_of)
        elif step.kind != "loop" or step.values or step.reads != step.writes:  # a copy onto itself
            found.append(step)
    return found


def _loop(step: Step, steps_of: Scheduler) -> list[Step]:
    loop = step.values[0].op
    states, stacked = step.writes[: loop.states], step.writes[loop.states :]
    stacks, shared = step.reads[: loop.rows], step.reads[loop.rows :]
    index = allocate((), _INDEX)
    limit = shared[-1] if loop.stop == "count" else _number(loop.length)
    rows = [allocate(stack.shape[1:], stack.dtype) for stack in stacks + stacked]
    inputs, outputs = states + rows[: loop.rows] + shared, states + rows[loop.rows :]
    everything = [index, limit, *step.reads, *step.writes]
    return [
        copy_step(limit if loop.reverse else _number(-1), index),
        Step("while", step.values, [index, limit, *states[: loop.stop == "test"]], everything),
        *(
            Step("row", [], [x, index], [row])
            for x, row in zip(stacks + stacked, rows, strict=True)
        ),
        *_inlined(loop.body, inputs, outputs, loop.states, steps_of),
        Step("end", [], everything, []),
    ]


def _branch(step: Step, steps_of: Scheduler) -> list[Step]:
    (test, *inputs), (if_false, if_true) = step.reads, step.values[0].op.functions
    return [
        Step("if", step.values, [test], step.writes),
        *_inlined(if_true, inputs, step.writes, 0, steps_of),
        Step("else", [], [], []),
        *_inlined(if_false, inputs, step.writes, 0, steps_of),
        Step("end", [], step.reads + step.writes, []),
    ]


def _number(n: int) -> View:
    return View(Buffer(1, _INDEX, data=np.array(n, _INDEX)), 0, (), ())


def _inlined(
    function: Function, inputs: list[View], outputs: list[View], states: int, steps_of: Scheduler
) -> list[Step]:
    """The steps of `function` on these dense views. The first `states` are in both lists."""
    ports = inputs + outputs[states:]
    slots = [*range(states), *range(len(inputs), len(ports))]
    steps = steps_of(Program(function, range(len(inputs)), slots, set(range(states)), False))

    def placed(view: View) -> View:
        if view.buffer.slot is None:
            return view
        port = ports[view.buffer.slot]
        return view._replace(buffer=port.buffer, offset=port.offset + view.offset)

    # A port's own buffer may be in a slot of the enclosing program, so each view is placed once.
    for step in steps:
        step.reads, step.writes = [*map(placed, step.reads)], [*map(placed, step.writes)]
    return flattened(steps, steps_of)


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
