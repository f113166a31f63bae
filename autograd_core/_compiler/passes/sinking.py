"""Moves a sum of products out of a loop, as one product. That is how a weight gets its gradient."""

from __future__ import annotations

from collections import Counter

from ..._core import is_differentiable
from ..._ir.editing import Builder, checks_of, extract
from ..._ir.function import Function, Value
from ..._ops import arithmetic, shape
from ..._ops.matmul import matmul
from ..._ops.results import chosen, replaced
from ..._transforms.control.loop import Loop

_SUNK_FROM = 256  # elements of the sum


def with_sums_sunk(builder: Builder, loop: Loop, inputs: list[Value]) -> list[Value]:
    """The results of `loop`, which stacks the factors of each such sum instead of multiplying."""
    body, count = loop.body, loop.states
    uses = Counter([*body.outputs, *(x for value in body.values for x in value.inputs)])
    rows = dict(zip(loop.parts(body.inputs)[1], loop.parts(inputs)[1], strict=True))
    pairs = zip(body.inputs[:count], body.outputs, strict=False)
    is_whole = loop.stop == "length" and loop.length > 1
    sums = [_factors(old, new, uses) if is_whole else None for old, new in pairs]
    # What is stacked must be no larger than a few times the rows, whose memory is spent already.
    room = 4 * sum(x.nbytes for x in rows)
    shared = set(loop.parts(body.inputs)[2])
    stacked: list[Value] = []
    for place, factors in enumerate(sums):
        sources = dict.fromkeys(_viewed(x)[0] for x in factors or ())
        new = [x for x in sources if x not in rows and x not in stacked]
        nbytes = sum(x.nbytes for x in new)
        if nbytes > room or not shared.isdisjoint(new):
            sums[place] = None
        else:
            room, stacked = room - nbytes, stacked + new

    stays = [factors is None for factors in sums]
    outputs = chosen(body.outputs[:count], stays) + body.outputs[count:] + stacked
    checks = checks_of(body)
    smaller = extract(
        body, chosen(body.inputs[:count], stays) + body.inputs[count:], outputs, checks
    )
    results = _apply(
        builder, loop, smaller, sum(stays), chosen(inputs[:count], stays) + inputs[count:]
    )
    rows.update(zip(stacked, results[len(outputs) - len(stacked) :], strict=True))
    states = replaced(inputs[:count], stays, results)
    for place, factors in enumerate(sums):
        if factors:
            a, b = (_all_steps(builder, x, rows) for x in factors)
            steps, m, k = a.shape
            a = builder.apply(shape.transpose, a, axes=(0, 2, 1))
            a = builder.apply(shape.reshape, a, shape=(steps * k, m))
            b = builder.apply(shape.reshape, b, shape=(steps * k, b.shape[-1]))
            total = builder.apply(matmul, builder.apply(shape.transpose, a, axes=(1, 0)), b)
            states[place] = builder.apply(arithmetic.add, states[place], total)
    return states + results[sum(stays) : len(outputs) - len(stacked)]


def _apply(
    builder: Builder, loop: Loop, body: Function, states: int, inputs: list[Value]
) -> list[Value]:
    """Run `body`, and stack a value once even if it is both a result and a residual."""
    rows = list(dict.fromkeys(body.outputs[states:]))
    once = Function(body.inputs, body.outputs[:states] + rows, body.values)
    results = builder.apply(loop.like(once, states=states), *inputs)
    return results[:states] + [results[states + rows.index(y)] for y in body.outputs[states:]]


def _factors(old: Value, new: Value, uses: Counter[Value]) -> tuple[Value, Value] | None:
    """`a` and `b`, if a state only ever becomes `old + a @ b`, and that is larger than they are."""
    if new.op is not arithmetic.add or old not in new.inputs or new.size < _SUNK_FROM:
        return None
    product = new.inputs[new.inputs[0] is old]
    is_private = uses[old] == uses[new] == uses[product] == 1
    if not is_private or product.shape != new.shape:
        return None
    if product.op not in (matmul, arithmetic.multiply) or not is_differentiable(product.dtype):
        return None
    a, b = product.inputs
    if any(len(x.shape) != 2 or x.data is not None for x in (a, b)):
        return None
    if product.op is arithmetic.multiply:
        a, b = (a, b) if a.shape[1] == 1 else (b, a)
        if (a.shape[1], b.shape[0]) != (1, 1):
            return None
    return (a, b) if a.size + b.size <= 2 * new.size else None


def _viewed(x: Value) -> tuple[Value, list[Value]]:
    """What `x` is a reshaped or transposed view of, and the steps that lead from that to `x`."""
    views: list[Value] = []
    while x.op in (shape.reshape, shape.transpose):
        views.insert(0, x)
        x = x.inputs[0]
    return x, views


def _all_steps(builder: Builder, x: Value, stacks: dict[Value, Value]) -> Value:
    source, views = _viewed(x)
    stack = stacks[source]
    for view in views:
        if view.op is shape.reshape:
            stack = builder.apply(view.op, stack, shape=(stack.shape[0], *view.shape))
        else:
            stack = builder.apply(view.op, stack, axes=(0, *(n + 1 for n in view.params["axes"])))
    return stack
