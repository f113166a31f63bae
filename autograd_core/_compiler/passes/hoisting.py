"""Moves work ahead of a loop: what is the same in every step, and what needs only its rows."""

from __future__ import annotations

from ..._ir.editing import Builder, checks_of, descendants, extract, needed_for
from ..._ir.function import Value
from ..._ops import shape
from ..._transforms.control.loop import Loop
from .all_steps import for_all_steps, is_movable, is_quicker_at_once, room_in_a_step
from .simplify import can_raise


def hoisted(builder: Builder, loop: Loop, inputs: list[Value]) -> tuple[Loop, list[Value]]:
    """A loop with the same results and less to do, and its inputs."""
    loop, inputs = _without_invariants(builder, loop, inputs)
    if loop.stop != "length" or loop.length < 2:
        return loop, inputs
    return _without_products_of_rows(builder, loop, inputs)


def _without_invariants(
    builder: Builder, loop: Loop, inputs: list[Value]
) -> tuple[Loop, list[Value]]:
    """Loop-invariant code motion: what is the same in every step is computed once, before them."""
    body, always_runs = loop.body, loop.stop == "length" and loop.length > 0
    states, rows, shared = loop.parts(body.inputs)
    operations = [x for x in body.values if x.op is not None]
    stays = [x for x in operations if not x.op.builtin or (can_raise(x.op) and not always_runs)]
    inside = descendants(body, [*states, *rows, *stays])
    read = {*body.outputs, *(x for value in inside for x in value.inputs)}
    for value in reversed(operations):
        # A view costs nothing, but outside it would be copied. A transpose is worth that.
        is_view = value.op.write_back is not None or value.op is shape.broadcast_to
        if value in read and is_view and value.op is not shape.transpose:
            inside.add(value)
            read.update(value.inputs)
    moved = [x for x in operations if x in read and x not in inside]
    checks = [x for x in checks_of(body) if can_raise(x.op)]
    before = extract(body, shared, moved, [x for x in checks if x not in inside])
    split = loop.states + loop.rows
    ready = builder.inline(before, inputs[split:])
    body = extract(body, states + rows + moved + shared, body.outputs, inside.intersection(checks))
    return loop.like(body), inputs[:split] + ready + inputs[split:]


def _without_products_of_rows(
    builder: Builder, loop: Loop, inputs: list[Value]
) -> tuple[Loop, list[Value]]:
    """A product that needs no state is done for all steps at once, and the loop reads its rows."""
    body, room = loop.body, room_in_a_step(loop)
    states, rows, shared = loop.parts(body.inputs)
    from_rows = descendants(body, rows)
    stays = [x for x in body.values if not is_movable(x) or (x in from_rows and x.nbytes > room)]
    inside = descendants(body, [*states, *(x for x in stays if x not in rows)])
    moved = []
    for value in body.values:
        if value not in inside and is_quicker_at_once(value, from_rows) and value.nbytes <= room:
            moved.append(value)
            room -= value.nbytes
    if not moved:
        return loop, inputs
    checks = checks_of(body)
    moved = list(filter(needed_for(body, body.outputs + checks, moved).__contains__, moved))
    first, stacks, others = loop.parts(inputs)
    given = dict(zip(rows, stacks, strict=True)), dict(zip(shared, others, strict=True))
    stacks += for_all_steps(builder, body, moved, *given, loop.length)
    body = extract(body, states + rows + moved + shared, body.outputs, checks)
    return loop.like(body, rows=len(stacks)), first + stacks + others
