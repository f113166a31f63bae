"""Simplifies a function together with the functions that its loops and branches hold."""

from __future__ import annotations

from functools import partial
from typing import Any

from ..._ir.editing import Builder, prune, rebuild
from ..._ir.function import Function, Value
from ..._ir.higher_order import HigherOrder, barrier
from ..._transforms.control.branch import Branch, Checkpoint
from ..._transforms.control.loop import Loop
from .hoisting import hoisted
from .operations import has_complex
from .simplify import simplify
from .sinking import sunk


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
        return sunk(builder, *hoisted(builder, op.like(body), inputs))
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
