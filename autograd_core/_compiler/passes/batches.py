"""Finds the loops whose examples are independent, and writes their body for a part of the batch.

The examples lie along the first axis. A thread can then take its own through all the steps, with
no waiting for other threads and with its data in its own cache.
"""

from __future__ import annotations

import math
from dataclasses import replace

from ..._ir.editing import descendants
from ..._ir.function import Function, Value
from ..._ops import shape, slicing
from ..._ops.elementwise import Elementwise
from ..._ops.matmul import matmul
from ..._transforms.control.loop import Loop
from ..memory import per_axis
from .all_steps import shared_factor
from .operations import CALL, CALL_COST, REDUCTIONS, expression, is_native

FEWEST_EXAMPLES = 4  # in a part
_LONG_ROW = 16  # elements. A shorter row may be reduced in an order that depends on the batch.


def by_example(loop: Loop) -> set[Value] | None:
    """The values of the body that have a row for each example, unless one example affects another.

    An example's results must not depend on the size of its part, to the last digit. That holds for
    a product with a shared right factor, once that is packed.
    """
    body = loop.body
    sizes = {y.shape[:1] for y in body.outputs}
    if loop.stop != "length" or len(sizes) != 1 or sizes.pop() < (2 * FEWEST_EXAMPLES,):
        return None
    if not all(x.size for x in body.inputs + body.values):
        return None
    varying = descendants(body, body.inputs[: loop.states + loop.rows])
    has_rows = dict.fromkeys(body.outputs + body.inputs[: loop.states], True)
    for value in reversed(body.values):
        if value.op is None:
            is_broadcast = value.data is None or value.data.shape[:1] in ((), (1,))
            if has_rows.get(value) and not is_broadcast and value.data.ndim == len(value.shape):
                return None
            continue
        flags = _operands_with_rows(value, varying)
        if not has_rows.get(value):
            flags = [False] * len(value.inputs) if _is_plain(value) else None
        if flags is None or not is_native(value):
            return None
        for x, flag in zip(value.inputs, flags, strict=True):
            if has_rows.setdefault(x, flag) != flag:
                return None
    return {x for x, flag in has_rows.items() if flag}


def _is_plain(value: Value) -> bool:
    """Whether it is a view or a built-in expression, so that each part may repeat it."""
    if isinstance(value.op, Elementwise):
        return value.op.builtin and not value.op.checks and expression(value) is not None
    return value.op in (shape.reshape, shape.transpose, shape.broadcast_to, slicing.get_slice)


def _operands_with_rows(value: Value, varying: set[Value]) -> list[bool] | None:
    """If each row of `value` is made from that row of some operands and all of the others."""
    op, params, inputs = value.op, value.params, value.inputs
    if not value.shape:
        return None
    if op is shape.broadcast_to or (isinstance(op, Elementwise) and _is_plain(value)):
        return [len(x.shape) == len(value.shape) and x.shape[0] > 1 for x in inputs]
    if op is matmul:
        return [True, False] if shared_factor(value, varying) is inputs[1] else None
    if op in (slicing.get_slice, slicing.set_slice, slicing.add_slices):
        dims = inputs[0].shape
        firsts = [per_axis(key, dims)[:1] for key in params.get("keys") or [params["key"]]]
        is_apart = bool(dims) and all(first == [range(dims[0])] for first in firsts)
    elif op in REDUCTIONS:
        dims = inputs[0].shape
        is_apart = params["axes"] == (len(dims) - 1,) != (0,) and dims[-1] >= _LONG_ROW
    else:
        is_apart = (
            (op is shape.reshape and inputs[0].shape[:1] == value.shape[:1])
            or (op is shape.transpose and params["axes"][0] == 0)
            or (op is shape.concatenate and params["axis"] != 0)
        )
    return [True] * len(inputs) if is_apart else None


def for_examples(body: Function, has_rows: set[Value], count: int) -> Function:
    """`body` for `count` examples. A slice that takes all the examples takes these as well."""
    new: dict[Value, Value] = {}
    for value in dict.fromkeys(body.inputs + body.values):
        made = new[value] = value.with_inputs([new[x] for x in value.inputs])
        if value in has_rows:
            dims = (count, *value.shape[1:])
            params = value.params | {"shape": dims} if "shape" in value.params else value.params
            new[value] = replace(made, shape=dims, params=params)
    return Function(*([new[x] for x in part] for part in (body.inputs, body.outputs, body.values)))


def cycles_of(body: Function) -> int:
    """About how long one step takes on one core."""
    total = 0
    for value in body.values:
        if value.op is matmul:
            total += value.nbytes * value.inputs[0].shape[-1] // 64
        elif value.op in REDUCTIONS or expression(value):
            elements = max(math.prod(x.shape) for x in (value, *value.inputs))
            cost = CALL_COST if CALL.search(expression(value) or "") else 1
            total += elements * value.dtype.itemsize * cost // 32
    return total
