"""Splits each complex value into its real and imaginary parts, so later passes see only reals.

A complex input or output becomes the same memory read as *pairs*: a real array with a last axis
of length 2. Each operation is replaced by its *split form*, from a table that the back end gives.
One that has no form runs in NumPy, on pairs.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ..._core import Array, Primitive, Spec, real_dtype, select
from ..._ir.function import Function, Value, on_arrays
from ..._ops import shape, slicing
from ..._ops.elementwise import Elementwise
from ..._ops.results import each, packed_like
from ..program import Program
from .nested import optimize
from .operations import Unlisted, has_complex, is_split
from .simplify import Rewriter, can_raise


class Parts(NamedTuple):
    """Both have the shape of the complex value."""

    re: Value
    im: Value


# form(builder, value, *operands) gives what stands for `value`, or None to run it in NumPy. An
# operand or result is `Parts` if it is complex, and else a `Value`. Several results are a tuple.
Form: TypeAlias = Callable[..., Any]
Forms: TypeAlias = Mapping[Any, Form]  # by primitive, or by its class


def split_complex(program: Program, forms: Forms) -> Program:
    """The same program on the same memory, with real values in place of complex ones."""
    if not has_complex(program.function):
        return program
    builder = Splitter(forms)
    inputs = [Value.like(_spec_of_pairs(x.spec)) for x in program.function.inputs]
    pairs = zip(program.function.inputs, inputs, strict=True)
    results = builder.split(program.function, [builder.unpaired(x, old.dtype) for old, x in pairs])
    function = optimize(builder.finished(inputs, [builder.paired(y) for y in results]))
    return program.with_function(function)


class Splitter(Rewriter):
    def __init__(self, forms: Forms) -> None:
        super().__init__()
        self.forms = forms
        self.new: dict[Value, Any] = {}  # what stands for each old value
        self.sources: dict[Parts, Value] = {}  # the pairs that parts were read from

    def split(self, function: Function, args: Sequence[Any]) -> list[Any]:
        new = self.new
        new.update(zip(function.inputs, args, strict=True))
        for value in function.values:
            operands, first = [new[source] for source in value.inputs], len(self.values)
            if value.op is select and type(operands[0]) is tuple:
                new[value] = operands[0][value.params["index"]]
            elif value.op is None and is_split(value.dtype):
                parts = (
                    np.broadcast_to(x, value.shape) for x in (value.data.real, value.data.imag)
                )
                new[value] = Parts(*map(self.constant, parts))
            else:
                new[value] = self.operation(value, operands)
            for made in self.values[first:]:  # for `ag.profile`
                made.origin = value.origin
        return [new[value] for value in function.outputs]

    def operation(self, value: Value, operands: list[Any]) -> Any:
        dtypes = [x.dtype for x in (*each(value.spec), *value.inputs)]
        meets_complex = any(map(is_split, dtypes))
        form = self.forms.get(value.op) or self.forms.get(type(value.op))
        is_wanted = meets_complex or any(map(has_complex, getattr(value.op, "functions", ())))
        is_long = any(dtype.char in "gG" for dtype in dtypes)
        if form and is_wanted and not is_long and (result := form(self, value, *operands)):
            return result
        if not meets_complex:
            return self.kept(value, operands)
        found = each(self.apply(OnPairs(value), *map(self.paired, operands)))
        results = [self.unpaired(x, y.dtype) for x, y in zip(found, each(value.spec), strict=True)]
        return packed_like(value.spec, results)

    def apply(self, op: Primitive, *inputs: Value, **params: Any) -> Any:
        """A tuple for several results. The parts of constants fold, so that zeros stay known."""
        if isinstance(op, Elementwise) and all(x.data is not None for x in inputs):
            with np.errstate(all="ignore"):
                data = op.value(*(x.data for x in inputs), **params)
            dims = np.broadcast_shapes(*(x.shape for x in inputs))
            return self.constant(np.broadcast_to(data, dims))
        value = super().apply(op, *inputs, **params)
        count = len(value.results)
        selected = [self.apply(select, value, index=n, count=count) for n in range(count)]
        return tuple(selected) if value.dtype.hasobject else value

    def broadcast(self, x: Value, dims: tuple[int, ...]) -> Value:
        if x.data is not None and x.shape != dims:
            return self.constant(np.broadcast_to(x.data, dims))
        return super().broadcast(x, dims)

    def number(self, number: float, dtype: np.dtype[Any], dims: tuple[int, ...] = ()) -> Value:
        """A constant in the precision of `dtype`."""
        return self.constant(np.broadcast_to(np.array(number, real_dtype(dtype)), dims))

    def vanishes(self, x: Value) -> bool:
        return bool(x.uniform == 0)

    def parts(self, x: Parts | Value, dtype: np.dtype[Any]) -> Parts:
        """A real or complex value, converted to the complex `dtype`."""
        re, im = x if isinstance(x, Parts) else (x, self.number(0, dtype, x.shape))
        return Parts(self.converted(re, real_dtype(dtype)), self.converted(im, real_dtype(dtype)))

    def paired(self, z: Parts | Value) -> Value:
        if not isinstance(z, Parts):
            return z
        if z in self.sources:
            return self.sources[z]
        if z.re.data is not None and z.im.data is not None:
            data = np.stack(np.broadcast_arrays(z.re.data, z.im.data), -1)
            return self.constant(np.broadcast_to(data, (*z.re.shape, 2)))
        columns = [self.reshaped(x, (*x.shape, 1)) for x in z]
        return self.apply(shape.concatenate, *columns, axis=len(z.re.shape))

    def unpaired(self, pairs: Value, dtype: np.dtype[Any]) -> Parts | Value:
        """The inverse of `paired`, for a value whose type was `dtype`."""
        if not is_split(dtype):
            return pairs
        z = Parts(*(self.apply(slicing.get_slice, pairs, key=(..., part)) for part in (0, 1)))
        self.sources[z] = pairs
        return z


def each_part(builder: Splitter, value: Value, *operands: Any) -> Parts:
    """The form of an operation that is linear, with real coefficients, in its complex operands."""
    operands = tuple(builder.parts(x, value.dtype) if type(x) is Parts else x for x in operands)
    re, im = ([x[part] if type(x) is Parts else x for x in operands] for part in (0, 1))
    real = builder.apply(value.op, *re, **value.params)
    if all(_is_positive_zero(x.im) for x in operands if type(x) is Parts):
        return Parts(real, builder.number(0, value.dtype, value.shape))
    return Parts(real, builder.apply(value.op, *im, **value.params))


def _is_positive_zero(x: Value) -> bool:
    return x.uniform == 0 and not np.signbit(x.uniform)


def flattened(items: Iterable[Parts | Value]) -> list[Value]:
    return [x for item in items for x in (item if isinstance(item, Parts) else [item])]


def regrouped(values: Iterable[Value], specs: Iterable[Any]) -> tuple[Any, ...]:
    """The inverse of `flattened`, for items that stand for `specs`."""
    rest = iter(values)
    return tuple(Parts(next(rest), next(rest)) if is_split(x.dtype) else next(rest) for x in specs)


class OnPairs(Unlisted):
    """A complex operation that takes and gives pairs. NumPy runs it, unless it has a kernel."""

    def __init__(self, value: Value) -> None:
        op, dtypes = value.op, [x.dtype for x in value.inputs]
        self.original = original = value.with_inputs(())
        self.is_paired = [*map(is_split, dtypes)]
        spec = packed_like(value.spec, [_spec_of_pairs(y) for y in each(value.spec)])

        def compute(*inputs: Array) -> Array:
            found = on_arrays(original, [*map(_as_complex, inputs, dtypes)])
            results = zip(each(found), each(original.spec), strict=True)
            return packed_like(found, [as_pairs(np.asarray(y, like.dtype)) for y, like in results])

        super().__init__(
            op.name, compute, lambda *_: spec, checks=can_raise(op), builtin=op.builtin
        )


def as_pairs(z: Array) -> Array:
    return z[..., None].view(real_dtype(z.dtype)) if is_split(z.dtype) else z


def _as_complex(pairs: Array, dtype: np.dtype[Any]) -> Array:
    if not is_split(dtype):
        return pairs
    is_adjacent = pairs.strides[-1] == pairs.itemsize
    return (pairs if is_adjacent else pairs.copy()).view(dtype)[..., 0]


def _spec_of_pairs(x: Spec) -> Spec:
    return Spec((*x.shape, 2), real_dtype(x.dtype)) if is_split(x.dtype) else x
