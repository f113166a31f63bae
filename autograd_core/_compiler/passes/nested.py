"""Simplifies a function together with the functions that its loops and branches hold."""

from __future__ import annotations

from functools import partial
from typing import Any

from ..._ir.editing import Builder, checks_of, descendants, extract, prune, rebuild
from ..._ir.function import Function, Value
from ..._ir.higher_order import HigherOrder, barrier
from ..._ops import shape
from ..._transforms.control.branch import Branch, Checkpoint
from ..._transforms.control.loop import Loop
from .operations import has_complex
from .simplify import can_raise, simplify
from .sinking import with_sums_sunk


def optimize(function: Function) -> Function:
    """A complex function keeps its barriers, since it is optimized again once it has been split."""
    return _optimized(function, keeps_barriers=has_complex(function))


def _optimized(function: Function, keeps_barriers: bool) -> Function:
    if not any(isinstance(x.op, HigherOrder) or x.op is barrier for x in function.values):
        return simplify(function)
    function = _merged(simplify(rebuild(function, _inline_checkpoint)))
    function = rebuild(_pruned(function), partial(_optimize_inside, keeps_barriers))
    function = simplify(_pruned(function))
    if keeps_barriers:
        return function
    return rebuild(function, lambda _, value, inputs: inputs[0] if value.op is barrier else None)


def _pruned(function: Function) -> Function:
    return prune(function, [True] * len(function.outputs))


def _inline_checkpoint(builder: Builder, value: Value, inputs: list[Value]) -> Any:
    """Its backward pass has been traced, so nothing is left to tell it from its contents."""
    if isinstance(value.op, Checkpoint):
        return builder.inline(value.op.functions[0], inputs, _inline_checkpoint)
    return None


def _merged(function: Function) -> Function:
    """A loop that is run again in order to store residuals stores them the first time."""
    longest: dict[Any, Loop] = {}
    for value in function.values:
        if isinstance(loop := value.op, Loop):
            for end in range(1, len(loop.lineage) + 1):
                key = loop.lineage[:end], value.inputs
                longest[key] = max(longest.get(key, loop), loop, key=lambda x: len(x.lineage))
    results: dict[Any, list[Value]] = {}

    def replace(builder: Builder, value: Value, inputs: list[Value]) -> Any:
        if not isinstance(value.op, Loop):
            return None
        loop = longest[value.op.lineage, value.inputs]
        if (loop, value.inputs) not in results:
            results[loop, value.inputs] = builder.apply(loop, *inputs)
        return results[loop, value.inputs]

    return rebuild(function, replace)


def _optimize_inside(
    keeps_barriers: bool, builder: Builder, value: Value, inputs: list[Value]
) -> Any:
    op = value.op
    if isinstance(op, Branch):
        functions = [_specialised(function, inputs[1:], 0) for function in op.functions]
        return builder.apply(Branch(*(_optimized(f, keeps_barriers) for f in functions)), *inputs)
    if isinstance(op, Loop):
        body = _optimized(_specialised(op.body, inputs, op.states, op.rows), keeps_barriers)
        return with_sums_sunk(builder, *_hoisted(builder, op.like(body), inputs))
    return None


def _specialised(function: Function, args: list[Value], states: int, rows: int = 0) -> Function:
    """`function` with the constants among `args` inside it, and equal arguments taken only once."""
    builder, inputs = Builder(), [Value.like(x.spec) for x in function.inputs]
    given = inputs[:states]
    first: dict[Any, Value] = {}
    for place, (x, arg) in enumerate(zip(inputs[states:], args[states:], strict=True)):
        is_row = place < rows
        if arg.data is not None and (not is_row or arg.data.ndim == 0):
            x = builder.add(Value(None, (), {}, x.shape, x.dtype, arg.data))
        given.append(first.setdefault((arg, is_row), x))
    return Function(inputs, builder.inline(function, given), builder.values)


def _hoisted(builder: Builder, loop: Loop, inputs: list[Value]) -> tuple[Loop, list[Value]]:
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
