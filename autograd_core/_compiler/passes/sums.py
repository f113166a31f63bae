"""Takes a sum of sums as one sum, which needs no array between the two.

The gradient of an operand that is broadcast along several axes is such a sum.
"""

from __future__ import annotations

from collections import Counter

from ..._ir.function import Function, Value
from ..._ops.reduction import reduce_sum
from .operations import LARGE, is_native
from .simplify import Rewriter


def with_joined_sums(function: Function) -> Function:
    nested = [x for x in function.values if x.op is reduce_sum and _is_large_sum(x.inputs[0])]
    if not nested:
        return function
    uses = Counter([*function.outputs, *(x for value in function.values for x in value.inputs)])
    outer = {value for value in nested if uses[value.inputs[0]] == 1}
    builder, new = Rewriter(), {x: x for x in function.inputs}
    for value in function.values:
        inputs = [new[x] for x in value.inputs]
        if value in outer and inputs[0].op is reduce_sum:
            new[value] = _joined(builder, value, inputs[0])
        else:
            copy = value if tuple(inputs) == value.inputs else value.with_inputs(inputs)
            new[value] = builder.kept(copy, inputs)
    return builder.finished(function.inputs, [new[x] for x in function.outputs])


def _is_large_sum(value: Value) -> bool:
    return value.op is reduce_sum and value.inputs[0].size >= LARGE and is_native(value)


def _joined(builder: Rewriter, outer: Value, inner: Value) -> Value:
    (terms,), summed, keeps = inner.inputs, inner.params["axes"], inner.params["keepdims"]
    left = [axis for axis in range(len(terms.shape)) if keeps or axis not in summed]
    axes = tuple(sorted({*summed, *(left[axis] for axis in outer.params["axes"])}))
    total = builder.apply(reduce_sum, terms, axes=axes, keepdims=False)
    total.origin = outer.origin
    return builder.reshaped(total, outer.shape)
