"""Writes out short axes element by element, so that a tiny function of many examples is one loop.

An array of shape (1000, 2, 3) becomes six components of shape (1000,). Slicing, joining and
summing along its short axes then only pick components and add them, and the examples fill the
vector registers. The components are held in an object array, in which each long axis has length 1.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._core import Primitive
from ..._ir.function import Function, Value
from ..._ops import arithmetic, indexing, reduction, shape, slicing
from ..._ops.matmul import matmul
from ..memory import Shape, per_axis
from .operations import CALL, REDUCTIONS, VIEWS, assemble, expression, is_native, move
from .simplify import Rewriter

Components = NDArray[Any]

_LONG = 32  # the length from which an axis stays a loop
_MOST_COMPONENTS = 64
_LONGEST_FACTOR = 12
# Costs count operations in the generated code.
_MOST_COST = 2000  # for a whole program
_ACCESS_COST = 3  # of reading or writing a component, whose elements lie apart
_TOTAL_COST = 12  # of a reduction along a long axis
_FUNCTION_COST = 32  # of one such as exp
_MOST_CALLS = 24  # more in a region suggest a Python loop, whose steps can share their kernels
_LOOP_COST, _SMALL_LOOP_COST, _SMALL = 40, 16, 256  # a loop over fewer elements is small
_FEWEST_LOOPS = 2  # that must be saved

_COMBINES = {
    reduction.reduce_sum: arithmetic.add,
    reduction.reduce_prod: arithmetic.multiply,
    reduction.reduce_max: arithmetic.maximum,
    reduction.reduce_min: arithmetic.minimum,
}
_WRITES = (slicing.set_slice, slicing.add_slices, indexing.scatter)


def unroll(function: Function) -> tuple[Function, set[Value]]:
    """The new function, and the values in it that work on components."""
    members = _chosen(function)
    if not members:
        return function, set()
    unroller = _Unroller(function, members)
    return unroller.function, unroller.unrolled


# Which values can be unrolled


@functools.lru_cache(maxsize=1024)
def _long(dims: Shape) -> Shape:
    return tuple(n for n in dims if n >= _LONG)


@functools.lru_cache(maxsize=1024)
def _short(dims: Shape) -> Shape:
    return tuple(1 if n >= _LONG else n for n in dims)


def _width(value: Value) -> int:
    return math.prod(_short(value.shape))


def _broadcasts(dims: Shape, target: Shape) -> bool:
    """Whether the long axes of `dims` are the last of those of `target`."""
    pairs = zip(reversed(dims), reversed(target), strict=False)
    has_it = [n >= _LONG for n, length in pairs if length >= _LONG]
    return has_it == sorted(has_it, reverse=True)


def _outline(dims: Shape) -> list[int]:
    """The long axes, with the number of elements in the short ones before and between them."""
    outline = [1]
    for n in dims:
        outline[-1:] = [outline[-1], n, 1] if n >= _LONG else [outline[-1] * n]
    return outline


def _keys(value: Value) -> Sequence[tuple[Any, ...]]:
    return value.params["keys"] if value.op is slicing.add_slices else [value.params["key"]]


def _keeps_long_axes(key: tuple[Any, ...], dims: Shape) -> bool:
    entries = (entry for entry in per_axis(key, dims) if entry is not None)
    return all(n < _LONG or entry == range(n) for entry, n in zip(entries, dims, strict=True))


def _short_indices(value: Value) -> tuple[NDArray[Any], ...]:
    """The indices of a gather or scatter for the components, or none unless they are constant.

    They may take a long axis only as `vmap` does: the first index, whole and in order.
    """
    found: list[NDArray[Any]] = []
    dims, indices = value.inputs[0].shape, value.inputs[1 if value.op is indexing.gather else 2 :]
    rank = max(len(index.shape) for index in indices)
    for index, length in zip(indices, dims, strict=False):
        if index.data is None:
            return ()
        if length < _LONG and not _long(index.shape):
            found.append(index.constant())
            continue
        examples = np.arange(length).reshape(-1, *[1] * (rank - 1))
        if found or length < _LONG or not np.array_equal(index.constant(), examples):
            return ()
        found.append(np.zeros((1,) * rank, int))
    return tuple(found)


def _factor_shapes(product: Value) -> tuple[Shape, Shape, Shape]:
    """A matrix product sums the next to last axis of the third shape, to which these broadcast."""
    a, b = (x.shape for x in product.inputs)
    return (*a, 1), (*b[:-2], 1, *b[-2:]), (*product.shape[:-1], *b[-2:])


def _can_unroll(value: Value) -> bool:
    op, inputs = value.op, value.inputs
    if op not in _RULES and expression(value) is None:
        return False
    if not (is_native(value) and all(0 < _width(x) <= _MOST_COMPONENTS for x in (value, *inputs))):
        return False
    source = inputs[0].shape
    if op is shape.reshape:
        return _outline(source) == _outline(value.shape)
    if op is shape.transpose:
        moved = [axis for axis in value.params["axes"] if source[axis] >= _LONG]
        return moved == sorted(moved)
    if op is shape.concatenate:
        return value.shape[value.params["axis"]] < _LONG
    if op is indexing.diagonal:
        return max(source[-2:]) < _LONG
    if op in (indexing.gather, indexing.scatter):
        return bool(_short_indices(value))
    if op in (slicing.get_slice, slicing.set_slice, slicing.add_slices):
        return all(_keeps_long_axes(key, source) for key in _keys(value))
    if op in REDUCTIONS:  # a product keeps its order
        is_ordered = op is reduction.reduce_prod and len(value.params["axes"]) > 1
        return value.dtype == inputs[0].dtype and not is_ordered
    if op is matmul:
        terms = _factor_shapes(value)[2]
        is_tiny = len(_long(terms)) <= 1 and max(_short(terms)) <= _LONGEST_FACTOR
        return is_tiny and value.dtype.kind == "f"
    return all(_broadcasts(x.shape, value.shape) for x in inputs)


# Which of them are worth it


def _chosen(function: Function) -> set[Value]:
    """Unroll each connected region in which that adds less code than the loops that it saves."""
    shapes = {x.shape for x in (*function.inputs, *function.values)}
    if not any(1 < math.prod(_short(dims)) <= _MOST_COMPONENTS for dims in shapes):
        return set()
    users: dict[Value, list[Value | None]] = {x: [None] for x in function.outputs}
    for value in function.values:
        for source in value.inputs:
            users.setdefault(source, []).append(value)
    chosen: set[Value] = set()
    budget = _MOST_COST
    for region in _regions([x for x in function.values if _can_unroll(x)], users):
        saved = sum(_loops_saved(value, region) for value in region)
        if (
            saved < _FEWEST_LOOPS
            or len(region) > budget
            or sum(map(_is_call, region)) > _MOST_CALLS
        ):
            continue
        inputs = {x for value in region for x in value.inputs if x not in region and x.data is None}
        outputs = {x for x in region if not region.issuperset(users.get(x, ()))}
        cost = sum(map(_added_cost, region))
        cost += _ACCESS_COST * sum(_width(x) - 1 for x in inputs | outputs)
        is_small = max(x.size // _width(x) for x in region) < _SMALL
        if cost <= min(saved * (_SMALL_LOOP_COST if is_small else _LOOP_COST), budget):
            chosen |= region
            budget -= max(cost, len(region))
    return chosen


def _regions(values: list[Value], users: dict[Value, list[Any]]) -> Iterator[set[Value]]:
    left = set(values)
    for first in values:
        if first in left:
            left.remove(first)
            region = [first]
            for value in region:
                neighbours = left.intersection([*value.inputs, *users.get(value, ())])
                left -= neighbours
                region += neighbours
            yield set(region)


def _loops_saved(value: Value, region: set[Value]) -> float:
    op, inputs = value.op, value.inputs
    if op is shape.concatenate:
        return len(inputs) - 1
    if op in _WRITES:  # an array from elsewhere is better changed in place
        return len(inputs) - 1 if inputs[0] in region or inputs[0].data is not None else 0
    if op is matmul:
        return 2
    if op is indexing.gather:
        return 1
    if op in REDUCTIONS:  # one that also sums along a long axis still needs its loop
        is_whole = len(_long(value.shape)) == len(_long(inputs[0].shape))
        return _width(inputs[0]) > _width(value) and (is_whole or inputs[0].shape[-1] < _LONG)
    if op is slicing.get_slice:
        return 0.5 * (inputs[0] in region and inputs[0].op not in VIEWS)
    is_spread = any(x.size > 1 and _width(x) < _width(value) for x in inputs)
    return 0.5 * (is_spread and value.shape[-1] <= 4)  # rows too short to vectorise


def _added_cost(value: Value) -> int:
    if value.op is matmul or value.op in REDUCTIONS:
        terms = _factor_shapes(value)[2] if value.op is matmul else value.inputs[0].shape
        is_long = len(_long(value.shape)) < len(_long(terms))
        cost = math.prod(_short(terms)) * len(value.inputs)
        return cost + (_width(value) - 1) * _TOTAL_COST * is_long
    if value.op in _RULES:
        return sum(map(_width, value.inputs[1:])) if value.op in _WRITES else 0
    return (_width(value) - 1) * (_FUNCTION_COST if _is_call(value) else 1)


def _is_call(value: Value) -> bool:
    return not value.op.builtin or bool(CALL.search(expression(value) or ""))


# The rewrite


class _Unroller(Rewriter):
    def __init__(self, function: Function, members: set[Value]) -> None:
        super().__init__()
        self.new = {x: x for x in function.inputs}
        self.parts: dict[Value, Components] = {}
        self.unrolled: set[Value] = set()
        needed = {x for value in function.values if value not in members for x in value.inputs}
        needed.update(function.outputs)
        views = set()  # of whole arrays, which stay views
        for value in function.values:
            source = value.inputs[0] if value.op in VIEWS else None
            if source and (source not in members or source in views):
                views.add(value)
            if value not in members or value in views:
                self.new[value] = self.kept(value, [self.new[x] for x in value.inputs])
            if value in members:
                first = len(self.values)
                rule = _RULES.get(value.op, _elementwise)
                self.parts[value] = _objects(rule(self, value, *map(self.split, _operands(value))))
                if value in needed and value not in views:
                    self.new[value] = self.whole(value)
                self.unrolled.update(self.values[first:])
        self.function = self.finished(function.inputs, [self.new[x] for x in function.outputs])

    def split(self, value: Value) -> Components:
        if value not in self.parts:
            self.parts[value] = parts = np.empty(_short(value.shape), object)
            for index in np.ndindex(parts.shape):
                parts[index] = self.component(value, index)
        return self.parts[value]

    def component(self, value: Value, index: Shape) -> Value:
        key = tuple(
            slice(None) if n >= _LONG else i for i, n in zip(index, value.shape, strict=True)
        )
        if value.data is not None:
            result = self.constant(value.constant()[(*key, ...)])
            return result if result.uniform is None else self.constant(result.data)
        if _width(value) == 1:
            return self.reshaped(self.new[value], _long(value.shape))
        inputs, dims = (self.new[value],), _long(value.shape)
        return self.add(Value(slicing.get_slice, inputs, {"key": key}, dims, value.dtype))

    def whole(self, value: Value) -> Value:
        parts, dims = self.parts[value], _long(value.shape)
        if parts.size == 1:
            return self.reshaped(self.broadcast(parts.item(), dims), value.shape)
        moves = [Value(move, (part,), {}, dims, value.dtype) for part in parts.flat]
        self.values += moves
        boxes = [
            tuple(range(n) if n >= _LONG else range(i, i + 1) for i, n in pairs)
            for pairs in (zip(i, value.shape, strict=True) for i in np.ndindex(parts.shape))
        ]
        return self.kept(Value.like(value.spec, assemble, moves, {"boxes": boxes}), moves)

    def mapped(self, op: Primitive, dtype: np.dtype[Any], /, *operands: Any, **params: Any) -> Any:
        """Apply an elementwise operation to each set of components."""

        def apply(*inputs: Value) -> Value:
            if op.builtin and all(x.uniform is not None for x in inputs):
                with np.errstate(all="ignore"):
                    number = op.value(*(x.data for x in inputs), **params)
                return self.constant(np.asarray(number, dtype))
            dims = max((x.shape for x in inputs), key=len)
            return self.rewritten(Value(op, inputs, params, dims, dtype))

        return np.frompyfunc(apply, len(operands), 1)(*map(_objects, operands))

    def reduced(self, op: Primitive, parts: Components, dims: Shape, axes: Shape) -> Components:
        """Combine components along the short axes, then reduce each along the long ones."""
        dtype = parts.flat[0].dtype
        for axis in axes:
            combine = functools.partial(self.mapped, _COMBINES[op], dtype)
            terms = np.split(parts, parts.shape[axis], axis)
            if op is reduction.reduce_sum:  # NumPy starts from 0, so -0 sums to 0
                terms.append(_objects(self.constant(np.zeros((), dtype))))
            parts = _objects(functools.reduce(combine, terms))
        long = [axis for axis, n in enumerate(dims) if n >= _LONG]
        params = {"axes": tuple(n for n, a in enumerate(long) if a in axes), "keepdims": False}
        kept = tuple(dims[axis] for axis in long if axis not in axes)

        def total(part: Value) -> Value:
            return self.add(Value(op, (self.broadcast(part, _long(dims)),), params, kept, dtype))

        return _objects(np.frompyfunc(total, 1, 1)(parts)) if params["axes"] else parts


def _operands(value: Value) -> Sequence[Value]:
    """Its inputs without any indices."""
    return value.inputs[: {indexing.gather: 1, indexing.scatter: 2}.get(value.op)]


def _objects(parts: Any) -> Components:
    return np.asarray(parts, object)


def _short_key(key: tuple[Any, ...], dims: Shape) -> tuple[Any, ...]:
    lengths, entries = iter(dims), []
    for entry in per_axis(key, dims):
        if entry is not None and next(lengths) >= _LONG:
            entry = slice(None)
        elif isinstance(entry, range):
            entry = slice(entry.start, None if entry.stop < 0 else entry.stop, entry.step)
        entries.append(entry)
    return (*entries, ...)


# Each rule is given the components of the inputs, and gives those of the value.


def _elementwise(unroller: _Unroller, value: Value, *operands: Components) -> Any:
    return unroller.mapped(value.op, value.dtype, *operands, **value.params)


def _reduction(unroller: _Unroller, value: Value, x: Components) -> Any:
    totals = unroller.reduced(value.op, x, value.inputs[0].shape, value.params["axes"])
    return totals.reshape(_short(value.shape))


def _product(unroller: _Unroller, value: Value, a: Components, b: Components) -> Any:
    left, right, dims = _factor_shapes(value)
    factors = a.reshape(_short(left)), b.reshape(_short(right))
    terms = unroller.mapped(arithmetic.multiply, value.dtype, *factors)
    totals = unroller.reduced(reduction.reduce_sum, terms, dims, (len(dims) - 2,))
    return totals.reshape(_short(value.shape))


def _written(unroller: _Unroller, value: Value, x: Components, *rest: Components) -> Any:
    result = x.copy()
    keys: list[Any]
    if value.op is indexing.scatter:
        indices = np.broadcast_arrays(*_short_indices(value))
        places = list(np.ndindex(indices[0].shape))
        keys = [(*(index[place] for index in indices), ...) for place in places]
        rest, adds = tuple(rest[0][(*place, ...)] for place in places), value.params["add"]
    else:
        keys = [_short_key(key, value.shape) for key in _keys(value)]
        adds = value.op is slicing.add_slices
    for key, part in zip(keys, rest, strict=True):
        result[key] = (
            unroller.mapped(arithmetic.add, value.dtype, result[key], part) if adds else part
        )
    return result


_RULES: dict[Primitive, Callable[..., Any]] = {
    shape.reshape: lambda _, value, x: x.reshape(_short(value.shape)),
    shape.broadcast_to: lambda _, value, x: np.broadcast_to(x, _short(value.shape)),
    shape.transpose: lambda _, value, x: x.transpose(value.params["axes"]),
    shape.concatenate: lambda _, value, *parts: np.concatenate(parts, value.params["axis"]),
    slicing.get_slice: lambda _, value, x: x[_short_key(_keys(value)[0], value.inputs[0].shape)],
    indexing.diagonal: lambda _, value, x: x.diagonal(0, -2, -1),
    indexing.gather: lambda _, value, x: x[_short_indices(value)],
    matmul: _product,
    **dict.fromkeys(REDUCTIONS, _reduction),
    **dict.fromkeys(_WRITES, _written),
}
