"""Moves work behind a loop: sums over its steps, and products that no later step needs.

That is how a weight gets its gradient as one product.
"""

from __future__ import annotations

from collections import Counter
from functools import partial, reduce

import numpy as np

from ..._core import is_differentiable
from ..._ir.editing import Builder, checks_of, descendants, extract, needed_for
from ..._ir.function import Function, Value
from ..._ops import arithmetic, shape
from ..._ops.matmul import matmul
from ..._ops.reduction import reduce_sum
from ..._ops.results import chosen, replaced
from ..._transforms.control.loop import Loop
from .all_steps import (
    flipped,
    for_all_steps,
    is_movable,
    is_quicker_at_once,
    room_in_a_step,
    shared_factor,
    tall,
)

_SUNK_FROM = 256  # elements of a sum of products


def sunk(builder: Builder, loop: Loop, inputs: list[Value]) -> list[Value]:
    """The results of `loop`, from a loop with less to do and the operations after it."""
    if loop.stop != "length" or loop.length < 2:
        return _apply(builder, loop, inputs)
    return _with_sums_sunk(builder, loop, inputs)


def _with_sums_sunk(builder: Builder, loop: Loop, inputs: list[Value]) -> list[Value]:
    """Takes terms out of each state that is only ever added to.

    For a product, the loop stacks the factors. For a sum over the examples, it keeps a total for
    each example, so that the examples do not meet in any step.
    """
    body, count = loop.body, loop.states
    states, rows, shared = loop.parts(body.inputs)
    uses = Counter([*body.outputs, *(x for value in body.values for x in value.inputs)])
    terms = [_terms(old, new, uses) for old, new in zip(states, body.outputs, strict=False)]
    every_term = list(dict.fromkeys(term for state in terms for term in state))
    products, stacked = _products_to_sink(loop, [x for x in every_term if uses[x] == 1])
    varying = descendants(body, states + rows)
    has_weights = any(shared_factor(x, varying) for x in body.values)
    sums = [x for x in every_term if has_weights and _is_sum_of_examples(_viewed(x))]
    if not products and not sums:
        return _with_products_sunk(builder, loop, inputs)

    inner, moved = Builder(), {*products, *sums}
    left = [[x for x in state if x not in moved] for state in terms]
    stays = [bool(rest) or not state for state, rest in zip(terms, left, strict=True)]
    outputs = [
        new if rest == state else reduce(partial(inner.apply, arithmetic.add), rest, old)
        for old, new, state, rest in zip(states, body.outputs, terms, left, strict=False)
    ]
    summed = list(dict.fromkeys(_viewed(x).inputs[0] for x in sums))
    totals = [Value.like(x.spec) for x in summed]
    outputs = [*map(partial(inner.apply, arithmetic.add), totals, summed), *chosen(outputs, stays)]
    smaller = extract(
        Function(body.inputs, [], body.values + inner.values),
        totals + chosen(states, stays) + rows + shared,
        outputs + body.outputs[count:] + stacked,
        checks_of(body),
    )
    zeros = [
        builder.add(Value(None, (), {}, x.shape, x.dtype, np.zeros((), x.dtype))) for x in summed
    ]
    first = zeros + chosen(inputs[:count], stays)
    results = _with_products_sunk(
        builder, loop.like(smaller, states=len(first)), first + inputs[count:]
    )

    end = len(results) - len(stacked)
    stacks = dict(zip(rows + stacked, loop.parts(inputs)[1] + results[end:], strict=True))
    found = {}
    for term, factors in products.items():
        a, b = for_all_steps(builder, body, factors, stacks, {}, loop.length)
        a, b = flipped(builder, tall(builder, flipped(builder, a))), tall(builder, b)
        found[term] = builder.apply(matmul, a, b)
        found[term].origin = term.origin
    for term in sums:
        total = results[summed.index(_viewed(term).inputs[0])]
        (found[term],) = builder.inline(extract(body, _viewed(term).inputs, [term]), [total])
    last = [
        reduce(partial(builder.apply, arithmetic.add), [found[x] for x in state if x in found], y)
        for state, y in zip(
            terms, replaced(inputs[:count], stays, results[len(zeros) :]), strict=True
        )
    ]
    return last + results[len(first) : end]


def _terms(old: Value, new: Value, uses: Counter[Value]) -> list[Value]:
    """What a step adds to a state, if that is all that it does with it."""
    terms, pending = [], [new]
    while pending:
        x = pending.pop()
        if x.op is arithmetic.add and uses[x] == 1 and all(y.spec == x.spec for y in x.inputs):
            pending += reversed(x.inputs)
        else:
            terms.append(x)
    is_sum = old in terms and uses[old] == 1 and is_differentiable(old.dtype)
    return [x for x in terms if x is not old] if is_sum else []


def _products_to_sink(
    loop: Loop, terms: list[Value]
) -> tuple[dict[Value, tuple[Value, Value]], list[Value]]:
    """The factors of each such term, and the values that have to be stacked for them."""
    _, rows, shared = loop.parts(loop.body.inputs)
    spent = sum(x.nbytes for x in rows)
    products: dict[Value, tuple[Value, Value]] = {}
    stacked: list[Value] = []
    for term in terms:
        if (factors := _factors(term)) is None:
            continue
        sources = dict.fromkeys(map(_viewed, factors))
        new = [x for x in sources if x not in rows and x not in stacked]
        # A step whose product is smaller than its factors does that well, so it gets less room.
        room = spent * (4 if sum(x.size for x in factors) <= 2 * term.size else 2)
        if sum(x.nbytes for x in stacked + new) <= room and set(shared).isdisjoint(new):
            products[term] = factors
            stacked += new
    return products, stacked


def _factors(term: Value) -> tuple[Value, Value] | None:
    """`a` and `b`, if this is `a @ b` and large."""
    if term.op not in (matmul, arithmetic.multiply) or term.size < _SUNK_FROM:
        return None
    a, b = term.inputs
    if any(len(x.shape) != 2 or x.data is not None for x in (a, b)):
        return None
    if term.op is arithmetic.multiply:
        a, b = (a, b) if a.shape[1] == 1 else (b, a)
        if (a.shape[1], b.shape[0]) != (1, 1):
            return None
    return a, b


def _is_sum_of_examples(x: Value) -> bool:
    if x.op is not reduce_sum or x.dtype.char not in "fd" or x.inputs[0].dtype != x.dtype:
        return False
    return 0 in x.params["axes"] and x.inputs[0].shape[0] > 1


def _viewed(x: Value) -> Value:
    """What `x` is a reshaped or transposed view of."""
    while x.op in (shape.reshape, shape.transpose):
        x = x.inputs[0]
    return x


def _with_products_sunk(builder: Builder, loop: Loop, inputs: list[Value]) -> list[Value]:
    """A product that only leads to stacked results is done for all steps at once."""
    body, count, room = loop.body, loop.states, room_in_a_step(loop)
    states, rows, shared = loop.parts(body.inputs)
    fixed = [x for x in body.values if not is_movable(x)]
    varying = descendants(body, states + rows + fixed)
    large = [x for x in varying if x.nbytes > room]
    inside = needed_for(body, body.outputs[:count] + fixed + large)
    products = [x for x in body.values if x not in inside and is_quicker_at_once(x, varying)]
    late = descendants(body, products)
    read = (_viewed(x) for value in body.values if value in late for x in value.inputs)
    stacked = [x for x in dict.fromkeys(read) if x in varying and x not in late and x not in rows]
    if not late or sum(x.nbytes for x in stacked if x not in body.outputs[count:]) > room:
        return _apply(builder, loop, inputs)

    stacked += [y for y in body.outputs[count:] if y not in late]
    smaller = extract(body, body.inputs, body.outputs[:count] + stacked, checks_of(body))
    results = _apply(builder, loop.like(smaller), inputs)
    _, stacks, others = loop.parts(inputs)
    known = dict(zip(rows + stacked, stacks + results[count:], strict=True))
    given = dict(zip(shared, others, strict=True))
    return results[:count] + for_all_steps(
        builder, body, body.outputs[count:], known, given, loop.length
    )


def _apply(builder: Builder, loop: Loop, inputs: list[Value]) -> list[Value]:
    """Stacks a value once even if it is both a result and a residual, and no row a second time."""
    body, count = loop.body, loop.states
    rows = zip(loop.parts(body.inputs)[1], loop.parts(inputs)[1], strict=True)
    stacks = dict(rows if loop.stop == "length" else ())
    new = [y for y in dict.fromkeys(body.outputs[count:]) if y not in stacks]
    once = Function(body.inputs, body.outputs[:count] + new, body.values)
    results = builder.apply(loop.like(once), *inputs)
    stacks.update(zip(new, results[count:], strict=True))
    return results[:count] + [stacks[y] for y in body.outputs[count:]]
