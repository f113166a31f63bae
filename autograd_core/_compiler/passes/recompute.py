"""Finds the large values that are quicker to compute again in each loop than to store and load."""

from __future__ import annotations

from collections.abc import Container

from ..._ir.function import Function, Value
from .operations import CALL, expression, loop_shape, move, placed, within

_FROM_BYTES = 1 << 17  # smaller arrays stay in the cache
_LONGEST = 8  # operations


def recipes(
    function: Function, bases: dict[Value, Value], states: Container[Value | None]
) -> dict[Value, list[Value]]:
    """For each such value, the operations that give it, in order.

    They are cheap, and read one large array that is in memory in any case. That array is then kept
    in place of the value, so memory does not grow.
    """
    needed = set(function.outputs)  # in memory
    for value in function.values:
        large = [x for x in value.inputs if x.nbytes >= _FROM_BYTES]
        needed.update(x for x in large if x.shape != loop_shape(value))

    found: dict[Value, list[Value]] = {}
    for value in function.values:
        if value in needed or not _is_large_and_cheap(value):
            continue
        steps = list(dict.fromkeys(y for x in value.inputs for y in found.get(x, ())))
        operands = {x for step in (*steps, value) for x in step.inputs if x not in found}
        sizes = {x: x.size if bases[x].results else bases[x].size for x in operands}
        large = [x for x, size in sizes.items() if 8 * size > value.size and x.uniform is None]
        if len(large) == 1 and len(steps) < _LONGEST and all(x.op is not placed for x in operands):
            base = bases[large[0]]
            is_no_larger = base.size == value.size and base.dtype.itemsize <= value.dtype.itemsize
            if is_no_larger and loop_shape(base) is None and base not in states:
                found[value] = [*steps, value]
    return found


def _is_large_and_cheap(value: Value) -> bool:
    if value.nbytes < _FROM_BYTES or value.op in (move, within):
        return False
    code = expression(value)
    return code is not None and value.op.builtin and not CALL.search(code)
