"""Computes a slow function in the loop of an earlier one of the same operand.

Such are a function and its slope, which share most of their work. The slope is then stored in place
of the operand, so this is done only where memory does not grow.
"""

from __future__ import annotations

import math

from ..._ir.function import Function, Value
from .operations import CALL_COST, LARGE, VIEWS, cost, expression


def move_slopes(function: Function, steps: list[list[Value]], fixed: set[Value]) -> None:
    """Move such values to an earlier one of the `steps`, unless they are `fixed`."""
    first: dict[Value, int] = {}
    later: dict[Value, tuple[Value, int]] = {}
    for position, values in enumerate(steps):
        for value in values:
            if len(value.inputs) == 1 and value.op.builtin and cost(value) >= CALL_COST:
                (x,) = value.inputs
                if first.setdefault(x, position) < position and value.dtype == x.dtype:
                    later[x] = value, position
    if not later:
        return
    slopes = {value for value, _ in later.values()}
    last_use: dict[Value, float] = {
        x: position
        for position, values in enumerate(steps)
        for value in values
        for x in (() if value in slopes else value.inputs)
    }
    viewed = (value.inputs[0] for value in function.values if value.op in VIEWS)
    last_use |= dict.fromkeys((*function.outputs, *viewed), math.inf)
    fixed = fixed.union(function.outputs)
    for x, (value, position) in later.items():
        loop = steps[first[x]]
        still_used = {y for v in loop for y in (v, *v.inputs) if last_use.get(y, 0) > first[x]}
        is_at_hand = x in still_used or (x.size >= LARGE and x in _cheap(loop, still_used))
        if not is_at_hand and value not in fixed:
            steps[position].remove(value)
            loop.append(value)


def _cheap(loop: list[Value], given: set[Value]) -> set[Value]:
    """The values of the loop that are quick to compute from what is kept for those `given`."""
    found, cheap = set(given), [x for x in loop if expression(x) and cost(x) < CALL_COST]
    for value in reversed(cheap):
        found.update(value.inputs if value in found else ())
    for value in cheap:
        if found.issuperset(x for x in value.inputs if x.size == value.size and x.data is None):
            found.add(value)
    return found
