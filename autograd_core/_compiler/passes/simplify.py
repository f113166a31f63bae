"""Rewrites a function: inlining, algebraic identities, common subexpressions and dead code.

Constants need no folding, since whatever depends on no input was simply computed while tracing.
"""

from __future__ import annotations

import functools
import hashlib
import math
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..._core import Array, Primitive, identity, is_complex, select
from ..._ir.function import Function, Value
from ..._ir.tracing import cut_gradient, trace
from ..._numpy_api.tensor import as_tensor
from ..._ops import arithmetic, indexing, shape, slicing
from ..._ops.elementwise import Elementwise, cast, chain, where
from ..._ops.matmul import matmul
from ..._ops.results import chosen, packed_like, replaced
from ..memory import box_of


def simplify(function: Function) -> Function:
    builder = Rewriter()
    return builder.finished(function.inputs, builder.inline(function, function.inputs))


def can_raise(op: Primitive) -> bool:
    """Whether it checks its values once simplified. Indices get a check of their own."""
    return op.checks and op not in (indexing.gather, indexing.scatter)


class Rewriter:
    """Collects the values of the new function. An equal value is built only once."""

    def __init__(self) -> None:
        self.values: list[Value] = []
        self.checks: list[Value] = []
        self.known: dict[Any, Value] = {}
        self.expansions: dict[Any, Function] = {}

    def finished(self, inputs: list[Value], outputs: list[Value]) -> Function:
        """The function, without the values that no output or check needs."""
        live = {*outputs, *self.checks}
        for value in reversed(self.values):
            if value in live:
                live.update(value.inputs)
        return Function(inputs, outputs, [value for value in self.values if value in live])

    def inline(self, function: Function, args: Sequence[Value]) -> list[Value]:
        new: dict[Value, Any] = dict(zip(function.inputs, args, strict=True))
        uses = Counter([*function.outputs, *(x for value in function.values for x in value.inputs)])
        for value in function.values:
            op, inputs, first = value.op, [new[x] for x in value.inputs], len(self.values)
            if op is None:
                new[value] = self.constant(value.constant())
            elif op.expands:
                new[value] = packed_like(value.spec, self.expand(value, inputs))
            elif op is select and isinstance(inputs[0], tuple):  # of an operation that was expanded
                new[value] = inputs[0][value.params["index"]]
            elif op is shape.transpose and inputs[0].op is matmul and _is_only_use(value, uses):
                new[value] = _transposed_product(self, inputs[0], value.params["axes"])
            else:
                new[value] = self.rewritten(Value.like(value.spec, op, inputs, value.params))
            for made in self.values[first:] if value.origin else ():  # for `ag.profile`
                made.origin = value.origin
        return [new[value] for value in function.outputs]

    def expand(self, value: Value, inputs: list[Value]) -> list[Value]:
        """Equal calls, such as those of repeated layers, are traced only once."""
        f = functools.partial(value.op.value, **value.params)
        if not value.op.builtin or any(x.data is not None for x in inputs):
            return self.traced(f, *inputs)
        specs = [x.spec for x in inputs]
        key = (value.op, *specs, _hashable(tuple(value.params.items())))
        if key not in self.expansions:
            self.expansions[key] = trace(f, specs)[0]
        return self.inline(self.expansions[key], inputs)

    def traced(self, f: Callable[..., Any], *inputs: Value) -> list[Value]:
        """The results of code for tensors. It gets constants as they are, so that they fold."""
        varies = [x.data is None for x in inputs]
        known = [None if x.data is None else as_tensor(x.constant()) for x in inputs]
        function, _ = trace(
            lambda *given: f(*replaced(known, varies, given)),
            [x.spec for x in chosen(inputs, varies)],
        )
        return self.inline(function, chosen(inputs, varies))

    def constant(self, array: Array) -> Value:
        """Axes that were broadcast are stored once, and so is a number that fills the array."""
        once = tuple(slice(None if stride else 1) for stride in array.strides)
        data = array[once] if 0 in array.strides else array
        content = np.asarray(data).tobytes()
        if array.size and content == content[: array.itemsize] * np.size(data):
            data, content = np.array(array.flat[0]), content[: array.itemsize]
        key = (array.shape, array.dtype, np.shape(data), hashlib.sha256(content).digest())
        if key not in self.known:
            data = np.require(data, requirements=("C", "O"))  # a view would keep its base alive
            self.known[key] = Value(None, (), {}, array.shape, array.dtype, data)
            self.values.append(self.known[key])
        return self.known[key]

    def apply(self, op: Primitive, *inputs: Value, **params: Any) -> Value:
        spec = op.shape_rule(*(x.spec for x in inputs), **params)
        return self.rewritten(Value.like(spec, op, inputs, params))

    def rewritten(self, value: Value) -> Value:
        op = value.op
        rewrite = _REWRITES.get(op) or (_with_one_dtype if isinstance(op, Elementwise) else None)
        if is_complex(value.dtype) and isinstance(op, Elementwise):
            rewrite = None  # even z * 1 can change the sign of a zero. Its parts are rewritten.
        return (rewrite and rewrite(self, value)) or self.add(value)

    def add(self, value: Value) -> Value:
        op = value.op
        if op.builtin:  # a user's own operation may not give the same result twice
            key = (op, value.inputs, _hashable(tuple(value.params.items())))
            if self.known.setdefault(key, value) is not value:
                return self.known[key]
        return self.kept(value, value.inputs)

    def kept(self, value: Value, inputs: Sequence[Value]) -> Value:
        """The same operation on these inputs, with no rewrite."""
        if tuple(inputs) != value.inputs:
            value = value.with_inputs(inputs)
        if value.op is not None and can_raise(value.op):
            self.checks.append(value)
        self.values.append(value)
        return value

    def like(self, result: Value, op: Primitive, *inputs: Value, **params: Any) -> Value:
        """`op` on these inputs, given a value that has the shape of the result."""
        return self.add(Value(op, inputs, params, result.shape, inputs[0].dtype))

    def reshaped(self, x: Value, dims: tuple[int, ...]) -> Value:
        return self.rewritten(Value(shape.reshape, (x,), {"shape": dims}, dims, x.dtype))

    def broadcast(self, x: Value, dims: tuple[int, ...]) -> Value:
        return self.rewritten(Value(shape.broadcast_to, (x,), {"shape": dims}, dims, x.dtype))

    def converted(self, x: Value, dtype: np.dtype[Any]) -> Value:
        if x.dtype == dtype:
            return x
        if x.data is not None:
            return self.constant(np.broadcast_to(x.data.astype(dtype), x.shape))
        return self.add(Value(cast, (x,), {"dtype": dtype}, x.shape, dtype))


def _hashable(setting: Any) -> Any:
    if isinstance(setting, tuple | list):
        return tuple(map(_hashable, setting))
    if isinstance(setting, range):
        return setting
    if isinstance(setting, slice):
        return slice, setting.start, setting.stop, setting.step
    is_simple = setting is None or isinstance(setting, int | float | str | np.dtype)
    return (type(setting), setting) if is_simple else id(setting)


def _is_only_use(value: Value, uses: Counter[Value]) -> bool:
    return value.inputs[0].op is matmul and uses[value.inputs[0]] == 1


def _transposed_product(builder: Rewriter, product: Value, axes: tuple[int, ...]) -> Value:
    """(a @ b).T as b.T @ a.T, so that a weight's gradient is laid out like the weight."""
    if axes != (1, 0):
        return builder.apply(shape.transpose, product, axes=axes)
    factors = [builder.apply(shape.transpose, x, axes=axes) for x in reversed(product.inputs)]
    return builder.apply(matmul, *factors)


# Each rewrite gives the value to use instead, or None to keep this one, whose inputs it may change.


def _copy(builder: Rewriter, value: Value) -> Value | None:
    """A copy matters only where it lays a transposed array out anew."""
    (x,) = value.inputs
    return None if x.op is shape.transpose and value.params["order"] == "C" else x


def _same_shape(builder: Rewriter, value: Value) -> Value | None:
    if value.op is shape.reshape and value.inputs[0].op is shape.reshape:
        value.inputs = value.inputs[0].inputs
    return value.inputs[0] if value.inputs[0].shape == value.shape else None


def _whole_slice(builder: Rewriter, value: Value) -> Value | None:
    """A key that picks every element in order can only add or drop axes of length 1."""
    whole, source = value.inputs[0], value.inputs[-1]
    picked = value if value.op is slicing.get_slice else source
    if picked.size != whole.size or box_of(value.params["key"], whole.shape) is None:
        return None
    return builder.reshaped(source, value.shape)


def _transpose(builder: Rewriter, value: Value) -> Value | None:
    (x,), axes = value.inputs, value.params["axes"]
    if x.op is shape.transpose:
        return builder.apply(x.op, *x.inputs, axes=tuple(x.params["axes"][axis] for axis in axes))
    moved = [axis for axis in axes if x.shape[axis] != 1]
    return builder.reshaped(x, value.shape) if moved == sorted(moved) else None


def _checked_indices(builder: Rewriter, value: Value) -> None:
    """Generated code trusts its indices. A trace without data has not checked the constant ones."""
    inputs, first = list(value.inputs), 1 if value.op is indexing.gather else 2
    for place, length in zip(range(first, len(inputs)), inputs[0].shape, strict=False):
        index = inputs[place]
        known = index.params if index.op is indexing.in_range else None
        if index.data is not None:
            low, last = (index.data.min(), index.data.max()) if index.size else (0, -1)
            known = {"low": int(low), "high": int(last) + 1}
        if not (known and -length <= known["low"] and known["high"] <= length):
            inputs[place] = builder.apply(indexing.in_range, index, **indexing.index_limits(length))
    value.inputs = tuple(inputs)


def _in_result_dtype(builder: Rewriter, value: Value) -> None:
    value.inputs = tuple(builder.converted(x, value.dtype) for x in value.inputs)


def _matmul(builder: Rewriter, value: Value) -> Value | None:
    """An outer product is a multiplication, which can fuse."""
    _in_result_dtype(builder, value)
    is_outer = value.inputs[0].shape[-1] == 1
    return builder.apply(arithmetic.multiply, *value.inputs) if is_outer else None


def _with_one_dtype(builder: Rewriter, value: Value) -> None:
    """A C expression expects operands of one type. For a comparison it is not the result's."""
    is_test = value.dtype.kind == "b"
    dtype = np.result_type(*(x.dtype for x in value.inputs)) if is_test else value.dtype
    first = 1 if value.op is where else 0
    others = [x.dtype for x in value.inputs[first:] if x.dtype != dtype]
    if not others or any(map(is_complex, others)):  # abs(z) is real, but needs all of z
        return
    if dtype.kind in value.op.code and value.op is not cast:
        converted = [builder.converted(x, dtype) for x in value.inputs[first:]]
        value.inputs = (*value.inputs[:first], *converted)


def _multiply(builder: Rewriter, value: Value) -> Value | None:
    _with_one_dtype(builder, value)
    x, y = value.inputs
    if value.op is chain and 0 in (x.uniform, y.uniform):
        return builder.constant(np.broadcast_to(np.zeros((), value.dtype), value.shape))
    if any(n is not None and n != 0 and math.isfinite(n) for n in (x.uniform, y.uniform)):
        value.op = arithmetic.multiply  # `chain` differs from it only at 0, inf and NaN
    if 1 in (x.uniform, y.uniform):
        return builder.broadcast(y if x.uniform == 1 else x, value.shape)
    return None


def _divide(builder: Rewriter, value: Value) -> Value | None:
    """Multiplying by the reciprocal of a power of two gives the same result, and is quicker."""
    _with_one_dtype(builder, value)
    x, y = value.inputs
    if y.uniform is None or y.dtype.kind != "f":
        return None
    fraction, exponent = math.frexp(y.uniform)
    if abs(fraction) != 0.5 or abs(exponent) >= np.finfo(y.dtype).maxexp - 2:
        return None
    inverse = builder.constant(np.broadcast_to(1 / y.data, y.shape))
    return builder.rewritten(Value.like(value.spec, arithmetic.multiply, (x, inverse)))


def _power(builder: Rewriter, value: Value) -> Value | None:
    _in_result_dtype(builder, value)
    x, exponent = result, _ = value.inputs
    if x.shape != value.shape or exponent.uniform not in (1, 2, 3, 4):
        return None
    for _ in range(int(exponent.uniform) - 1):
        result = builder.add(Value.like(x.spec, arithmetic.multiply, (result, x)))
    return result


_REWRITES: dict[Primitive, Callable[[Rewriter, Value], Value | None]] = {
    identity: lambda builder, value: value.inputs[0],
    cut_gradient: lambda builder, value: value.inputs[0],
    shape.copy: _copy,
    shape.reshape: _same_shape,
    shape.broadcast_to: _same_shape,
    shape.transpose: _transpose,
    shape.concatenate: _in_result_dtype,
    slicing.get_slice: _whole_slice,
    slicing.set_slice: _whole_slice,
    indexing.gather: _checked_indices,
    indexing.scatter: _checked_indices,
    matmul: _matmul,
    arithmetic.multiply: _multiply,
    chain: _multiply,
    arithmetic.divide: _divide,
    arithmetic.power: _power,
}
