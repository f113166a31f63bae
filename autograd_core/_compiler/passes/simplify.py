"""From traced nodes to a `Program`: shared subexpressions, small identities and no dead code.

Constants need no folding, since whatever depends on no input was simply computed while tracing.
"""

from __future__ import annotations

import math
from collections import Counter
from typing import Any

import numpy as np

from ..._graph import PERMANENT, Node, Scope, ancestors, muting, running
from ..._numpy_api.tensor import read, wrap
from ..._ops import arithmetic, indexing, shape, slicing
from ..._ops.elementwise import Elementwise, cast, chain, where
from ..._ops.matmul import matmul
from ..._primitive import PRIMITIVES, Primitive, identity
from ..program import Program, Value

Shape = tuple[int, ...]
_WHOLE_AXIS = (slice(None), slice(None, None, 1))


def lower(
    scope: Scope,
    inputs: dict[int, Node],
    outputs: dict[int, Node],
    checks: list[Node],
    state: set[int],
    slots: int,
) -> Program:
    lowering = _Lowering(scope)
    for node in inputs.values():
        lowering.done[node] = lowering.append(
            Value(None, (), {}, node.value.shape, node.value.dtype)
        )
    with running(scope), muting(PERMANENT), np.errstate(all="ignore"):
        lowering.lower([*outputs.values(), *checks])
    results = {slot: lowering.value_of(node) for slot, node in outputs.items()}

    live = {*results.values(), *lowering.checks}
    for value in reversed(lowering.values):
        if value in live:
            live.update(value.inputs)
    sources = {slot: lowering.done[n] for slot, n in inputs.items() if lowering.done[n] in live}
    return Program([v for v in lowering.values if v in live], sources, results, state, slots)


class _Lowering:
    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self.values: list[Value] = []
        self.checks: list[Value] = []
        self.done: dict[Node, Value] = {}
        self.known: dict[Any, Value] = {}

    def lower(self, roots: list[Node]) -> None:
        nodes = ancestors(roots, lambda n: self.scope in n.scopes and n not in self.done)
        uses = Counter([*roots, *(source for node in nodes for source in node.inputs)])
        for node in nodes:
            op = node.op
            assert op is not None
            if op.expands:
                expansion = read(op.value(*map(wrap, node.inputs), **node.params))
                self.lower([expansion])
                self.done[node] = self.value_of(expansion)
                continue
            operands = [self.value_of(source) for source in node.inputs]
            if op is shape.transpose and node.inputs[0].op is matmul and uses[node.inputs[0]] == 1:
                self.done[node] = self.transposed_product(operands[0], node.params["axes"])
            else:
                result = node.value
                self.done[node] = self.simplified(
                    op, operands, node.params, result.shape, result.dtype
                )

    def value_of(self, node: Node) -> Value:
        if node not in self.done:
            self.done[node] = self.constant(np.asarray(node.value))
        return self.done[node]

    def append(self, value: Value) -> Value:
        self.values.append(value)
        return value

    def constant(self, array: Any) -> Value:
        data = array[tuple(slice(None if stride else 1) for stride in array.strides)]
        content = np.asarray(data).tobytes()
        if array.size and content == content[: array.itemsize] * np.size(data):
            data, content = np.array(array.flat[0]), content[: array.itemsize]
        key = (array.shape, array.dtype, np.shape(data), content)
        if key not in self.known:
            data = np.array(data, order="C")
            self.known[key] = self.append(Value(None, (), {}, array.shape, array.dtype, data))
        return self.known[key]

    def add(
        self, op: Primitive, inputs: list[Value], dims: Shape, dtype: Any, /, **params: Any
    ) -> Value:
        value = Value(op, tuple(inputs), params, dims, np.dtype(dtype))
        if PRIMITIVES.get(op.name) is op:  # a user's own operation may not be pure
            key = (op, value.inputs, _hashable(tuple(params.items())) if params else None)
            if self.known.setdefault(key, value) is not value:
                return self.known[key]
        if op.checks and op not in (indexing.gather, indexing.scatter):
            self.checks.append(value)
        return self.append(value)

    def simplified(
        self, op: Primitive, inputs: list[Value], params: dict[str, Any], dims: Shape, dtype: Any
    ) -> Value:
        first = inputs[0]
        # A copy matters only where it lays a transposed array out anew.
        lays_out = first.op is shape.transpose and params.get("order") == "C"
        if op is identity or (op is shape.copy and not lays_out):
            return first
        if op is shape.reshape and first.op is shape.reshape:
            first = inputs[0] = first.inputs[0]
        if op in (shape.reshape, shape.broadcast_to) and first.shape == dims:
            return first
        is_slicing = op in (slicing.get_slice, slicing.set_slice)
        if is_slicing and all(e is Ellipsis or e in _WHOLE_AXIS for e in params["key"]):
            return inputs[-1]
        if op is shape.transpose:
            return self.transposed(first, params["axes"])
        if op in (indexing.gather, indexing.scatter):
            start = 1 if op is indexing.gather else 2
            inputs[start:] = [
                self.checked(index, first.shape[axis]) for axis, index in enumerate(inputs[start:])
            ]
        if op in (matmul, shape.concatenate):
            inputs = [self.converted(x, dtype) for x in inputs]
        if op is matmul and first.shape[-1] == 1:  # an outer product, which can fuse
            op = arithmetic.multiply
        if isinstance(op, Elementwise) and op is not cast:
            return self.elementwise(op, inputs, params, dims, dtype)
        return self.add(op, inputs, dims, dtype, **params)

    def checked(self, index: Value, length: int) -> Value:
        """An index that generated code may trust. Constant ones were checked while tracing."""
        if index.data is not None:
            return index
        known = index.params if index.op is indexing.in_range else None
        if known and known["low"] >= -length and known["high"] <= length:
            return index
        message = f"index {{value}} is out of bounds for an axis of size {length}"
        limits = {"low": -length, "high": length, "message": message}
        return self.add(indexing.in_range, [index], index.shape, index.dtype, **limits)

    def converted(self, x: Value, dtype: Any) -> Value:
        if x.dtype == dtype:
            return x
        if x.data is not None:
            return self.constant(np.broadcast_to(x.data.astype(dtype), x.shape))
        return self.add(cast, [x], x.shape, dtype, dtype=dtype)

    def elementwise(
        self, op: Elementwise, inputs: list[Value], params: dict[str, Any], dims: Shape, dtype: Any
    ) -> Value:
        if op.code:  # C expressions expect operands of one type
            common = np.result_type(*(x.dtype for x in inputs)) if dtype.kind == "b" else dtype
            start = 1 if op is where else 0
            inputs[start:] = [self.converted(x, common) for x in inputs[start:]]
        x, y = inputs[0], inputs[-1]
        if op is chain and any(_is_ordinary(factor.uniform) for factor in inputs):
            op = arithmetic.multiply
        if op is arithmetic.multiply and 1 in (x.uniform, y.uniform):
            kept = y if x.uniform == 1 else x
            return self.simplified(shape.broadcast_to, [kept], {"shape": dims}, dims, dtype)
        if op is arithmetic.power and x.shape == dims and y.uniform in (1, 2, 3, 4):
            result = x
            for _ in range(int(y.uniform) - 1):
                result = self.add(arithmetic.multiply, [result, x], dims, dtype)
            return result
        return self.add(op, inputs, dims, dtype, **params)

    def transposed(self, x: Value, axes: tuple[int, ...]) -> Value:
        if x.op is shape.transpose:
            x, axes = x.inputs[0], tuple(x.params["axes"][axis] for axis in axes)
        if axes == tuple(range(len(axes))):
            return x
        return self.add(shape.transpose, [x], tuple(x.shape[a] for a in axes), x.dtype, axes=axes)

    def transposed_product(self, product: Value, axes: tuple[int, ...]) -> Value:
        """(a @ b).T as b.T @ a.T, so that a weight's gradient is laid out like the weight."""
        if axes != (1, 0) or product.op is not matmul:
            return self.transposed(product, axes)
        factors = [self.transposed(x, axes) for x in reversed(product.inputs)]
        return self.add(matmul, factors, product.shape[::-1], product.dtype)


def _is_ordinary(number: Any) -> bool:
    return number is not None and number != 0 and math.isfinite(number)


def _hashable(setting: Any) -> Any:
    if isinstance(setting, tuple | list):
        return tuple(map(_hashable, setting))
    if isinstance(setting, slice):
        return slice, setting.start, setting.stop, setting.step
    is_simple = setting is None or isinstance(setting, int | float | str | np.dtype)
    return (type(setting), setting) if is_simple else id(setting)
