"""A loop as one kernel, each of whose parts takes some of the examples through many steps."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from ..._ir.function import Function, Value
from ..._ops.matmul import matmul
from ..._transforms.control.loop import Loop
from ..memory import View, allocate
from ..storage import ALIGNMENT
from .batches import FEWEST_EXAMPLES, cycles_of, for_examples
from .panels import Panels
from .schedule import Step

_FEWEST_CYCLES = 1 << 17  # in all the steps of a part, to make up for waking a thread
_CYCLES_IN_A_CALL = 1 << 25  # after these the parts meet, so that Python can answer Ctrl-C
# With larger weights and fewer examples, threads do better to share out the weights.
_CACHED_BYTES, _ENOUGH_EXAMPLES = 1 << 19, 16
_SHORT_STEP = 1 << 13  # cycles below which parts must not write to the same cache line
_THREADED_STEP = 1 << 17  # cycles from which the kernels of one step keep all threads busy


class Port(NamedTuple):
    """Which of the kernel's reads holds a slot of the bodies, and its strides in elements."""

    read: int
    for_a_part: int
    for_a_step: int


@dataclass(eq=False, slots=True)
class SplitLoop(Step):
    """Runs the `span` steps whose number is its first read. It reads all the memory that it uses.

    The last part runs the last of `bodies`, and every other part the first.
    """

    bodies: list[list[Step]] = field(default_factory=list)
    ports: dict[int, Port] = field(default_factory=dict)
    parts: int = 1
    length: int = 0
    reverse: bool = False
    span: int = 1
    cycles: int = 0  # for each part

    @property
    def calls(self) -> int:
        return -(-self.length // self.span)


def share_of(loop: Loop, has_rows: set[Value], threads: int) -> int | None:
    """How many examples each part gets, or None if the loop is quicker whole."""
    examples, cycles = loop.body.outputs[0].shape[0], cycles_of(loop.body)
    share = max(-(-examples // threads), FEWEST_EXAMPLES)
    narrowest = min(y.nbytes for y in loop.body.outputs) // examples
    if narrowest < ALIGNMENT and cycles < _SHORT_STEP:
        share += -share % (ALIGNMENT // math.gcd(narrowest, ALIGNMENT))
    parts = -(-examples // share)
    weights = {x.inputs[1] for x in loop.body.values if x.op is matmul}
    is_slower = (
        parts < 2
        or cycles * loop.length < _FEWEST_CYCLES * parts
        or (sum(x.nbytes for x in weights) > _CACHED_BYTES and share < _ENOUGH_EXAMPLES)
        or (2 * parts <= threads and cycles >= _THREADED_STEP)
    )
    return None if is_slower else share


def split_loop(
    value: Value,
    has_rows: set[Value],
    share: int,
    panels: Panels,
    steps_of: Callable[[Function], list[Step]],
) -> SplitLoop | None:
    """`panels.slots` has the states, the stacks, the shared inputs and the stacked results."""
    loop = value.op
    body, count = loop.body, loop.states
    examples = body.outputs[0].shape[0]
    parts, sizes = -(-examples // share), dict.fromkeys([share, examples % share or share])
    bodies = [steps_of(for_examples(body, has_rows, size)) for size in sizes]
    steps = [step for part in bodies for step in part]
    if any(step.can_fail for step in steps) or not panels.use_in(steps):
        return None

    reads, ports = [allocate((), np.dtype(np.int64))], {}
    values, slots = body.inputs + body.outputs[count:], len(panels.slots)
    stacked = [*range(count, count + loop.rows), *range(len(body.inputs), len(values))]
    buffers = dict.fromkeys(view.buffer for step in steps for view in (*step.reads, *step.writes))
    for buffer in buffers:
        slot, for_a_part, for_a_step = buffer.slot, 0, 0
        if slot in ports:
            continue
        if slot is not None:
            outer = panels.slots[slot]
            if slot < len(values):
                for_a_part = values[slot].size // examples * share * (values[slot] in has_rows)
                for_a_step = values[slot].size * (slot in stacked)
        elif buffer.data is not None:
            outer = View(replace(buffer), 0, (buffer.size,), (1,))
        else:
            for_a_part = buffer.size + -buffer.size % (ALIGNMENT // buffer.dtype.itemsize)
            outer = allocate((parts * for_a_part,), buffer.dtype)
        buffer.slot = slots + len(reads) if slot is None else slot
        ports[buffer.slot] = Port(len(reads), for_a_part, for_a_step)
        reads.append(outer)

    written = dict.fromkeys(view.buffer.slot or 0 for step in steps for view in step.writes)
    cycles = cycles_of(body) // parts + 1
    span = min(max(_CYCLES_IN_A_CALL // cycles, 1), loop.length)
    return SplitLoop(
        "kernel",
        [value, *(x for step in bodies[0] for x in step.values)],
        reads,
        [reads[ports[slot].read] for slot in written],
        bodies=bodies,
        ports=ports,
        parts=parts,
        length=loop.length,
        reverse=loop.reverse,
        span=span,
        cycles=span * cycles,
    )
