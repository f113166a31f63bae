"""The split forms that serve every back end: each complex operation in terms of real ones.

Elementwise forms round as NumPy does and keep the sign of each zero, which picks the side of a
branch cut. So a real factor still meets the other's imaginary part, as a constant 0 that costs no
memory.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..._core import Array, Primitive
from ..._ir.function import Value
from ..._ir.higher_order import barrier
from ..._ops import complex_parts, indexing, logic, reduction, shape, slicing, transcendental
from ..._ops.arithmetic import add, multiply, negative, subtract
from ..._ops.elementwise import UFUNCS, cast, chain, where
from ..._ops.matmul import matmul
from ..._ops.windows import overlap_add, windows
from .operations import UnlistedElementwise
from .split_complex import Form, Parts, Splitter, each_part
from .split_products import bilinear, matrix_product

# A formula is given the builder and the `Parts` of each operand, all in one precision.
Formula = Callable[..., Any]

_DEEPEST = 8  # operations that are searched for a factor of 0


def elementwise(formula: Formula) -> Form:
    def form(builder: Splitter, value: Value, *operands: Any) -> Any:
        dtype = np.result_type(*(x.dtype for x in (value, *value.inputs)))
        return _broadcast(
            builder, formula(builder, *(builder.parts(x, dtype) for x in operands)), value
        )

    return form


def _broadcast(builder: Splitter, result: Any, value: Value) -> Any:
    if isinstance(result, Parts):
        return Parts(*(builder.broadcast(x, value.shape) for x in result))
    return builder.broadcast(result, value.shape)


def _by_parts(op: Primitive) -> Formula:
    return lambda builder, *zs: Parts(*(builder.apply(op, *xs) for xs in zip(*zs, strict=True)))


def _test(ufunc: np.ufunc, combine: np.ufunc) -> Formula:
    by_parts = _by_parts(logic.UFUNCS[ufunc])
    return lambda builder, *zs: builder.apply(UFUNCS[combine], *by_parts(builder, *zs))


def in_c(ufunc: np.ufunc, call: str = "") -> Formula:
    """A function whose parts are each one call of a helper in complex_functions.h."""
    operands = ", ".join(f"{{{name}}}" for name in "xyzw"[: 2 * ufunc.nin])
    call = (call or f"ag_complex_{ufunc.__name__}{{f}}(") + operands

    def value(part: str, *xs: Array) -> Array:
        return getattr(ufunc(*map(complex_parts.from_parts, xs[::2], xs[1::2])), part)

    def primitive(part: str, code: str) -> Primitive:
        return UnlistedElementwise(ufunc.__name__, functools.partial(value, part), code=code)

    if ufunc is np.absolute:
        size = primitive("real", f"{call})")
        return lambda builder, z: builder.apply(size, *z)
    ops = primitive("real", f"{call}, 0)"), primitive("imag", f"{call}, 1)")
    return lambda builder, *zs: Parts(*(builder.apply(op, *sum(zs, ())) for op in ops))


# Products


def times(builder: Splitter, a: Parts, b: Parts) -> Parts:
    product = functools.partial(builder.apply, multiply)
    return Parts(
        builder.apply(subtract, product(a.re, b.re), product(a.im, b.im)),
        builder.apply(add, product(a.re, b.im), product(a.im, b.re)),
    )


def _scaled(builder: Splitter, z: Parts, factor: float) -> Parts:
    return Parts(*(builder.apply(multiply, x, builder.number(factor, x.dtype)) for x in z))


# Exponentials and logarithms

_general_exp, _log = in_c(np.exp), in_c(np.log)


def _exp(builder: Splitter, z: Parts) -> Parts:
    """A phase, such as exp(1j * t), needs no real exponential."""
    if not _is_zero_or_nan(z.re, _DEEPEST):
        return _general_exp(builder, z)
    one = builder.apply(add, z.re, builder.number(1, z.re.dtype))
    waves = (builder.apply(UFUNCS[wave], z.im) for wave in (np.cos, np.sin))
    return Parts(*(builder.apply(multiply, one, wave) for wave in waves))


def _is_zero_or_nan(x: Value, depth: int) -> bool:
    if x.data is not None:
        return not x.data.any()
    needed = {multiply: any, add: all, subtract: all, negative: all}.get(x.op)
    return bool(needed and depth and needed(_is_zero_or_nan(y, depth - 1) for y in x.inputs))


def _expm1(builder: Splitter, z: Parts) -> Parts:
    """cos(y) - 1 would cancel, so it is written as -2 sin(y / 2) ** 2."""

    def call(ufunc: np.ufunc, *inputs: Value) -> Any:
        return builder.apply(UFUNCS[ufunc], *inputs)

    square = call(np.square, call(np.sin, _scaled(builder, z, 0.5).im))
    grown = call(np.multiply, call(np.expm1, z.re), call(np.cos, z.im))
    return Parts(
        call(np.subtract, grown, call(np.add, square, square)),
        call(np.multiply, builder.apply(transcendental.exp, z.re), call(np.sin, z.im)),
    )


_whole_power, _other_power = (
    in_c(np.power, "ag_complex_whole_power{f}("),
    in_c(np.power, "ag_complex_other_power{f}("),
)


def _power(builder: Splitter, z: Parts, exponent: Parts) -> Any:
    """NumPy finds a small whole power by multiplying, which keeps 1j ** 2 real."""
    (is_whole,) = builder.traced(
        lambda u, v: (v == 0) & (abs(u) < 100) & (u == np.rint(u)), *exponent
    )
    if is_whole.uniform is not None:
        return (_whole_power if is_whole.uniform else _other_power)(builder, z, exponent)
    choices = zip(
        _whole_power(builder, z, exponent), _other_power(builder, z, exponent), strict=True
    )
    return Parts(*(builder.apply(where, is_whole, *pair) for pair in choices))


def _log1p(builder: Splitter, z: Parts) -> Any:
    return _log(builder, z._replace(re=builder.apply(add, z.re, builder.number(1, z.re.dtype))))


# Conversions and choices


def _truth(builder: Splitter, z: Parts | Value) -> Any:
    return builder.apply(UFUNCS[np.logical_or], *z) if isinstance(z, Parts) else z


def _logical(builder: Splitter, value: Value, *operands: Any) -> Any:
    return builder.apply(value.op, *(_truth(builder, x) for x in operands))


def _cast(builder: Splitter, value: Value, x: Any) -> Any:
    if value.dtype.kind == "b":
        return _truth(builder, x)
    return builder.parts(x, value.dtype) if value.dtype.kind == "c" else None


def _where(builder: Splitter, value: Value, test: Any, *choices: Any) -> Any:
    if value.dtype.kind != "c":
        return builder.apply(where, _truth(builder, test), *choices)
    operands = _truth(builder, test), *(builder.parts(x, value.dtype) for x in choices)
    return each_part(builder, value, *operands)


def _from_parts(builder: Splitter, value: Value, re: Value, im: Value) -> Any:
    return _broadcast(builder, builder.parts(Parts(re, im), value.dtype), value)


def _linear(builder: Splitter, value: Value, *operands: Any) -> Any:
    """Every operand but an index is part of the result, even a real one."""
    count = {indexing.gather: 1, indexing.scatter: 2}.get(value.op, len(operands))
    data = [builder.parts(x, value.dtype) for x in operands[:count]]
    if value.op not in _ON_PAIRS or data[0] not in builder.sources:
        return each_part(builder, value, *data, *operands[count:])
    # What lies in memory as pairs stays so, and writing to a few of them copies no others.
    inputs = *map(builder.paired, data), *operands[count:]
    pairs = builder.apply(value.op, *inputs, **value.params | _ON_PAIRS[value.op](value))
    return builder.unpaired(pairs, value.dtype)


def _key_for_pairs(key: tuple[Any, ...]) -> tuple[Any, ...]:
    return (*key, slice(None)) if Ellipsis in key else key


# The parameters that change when an operation is applied to pairs.
_ON_PAIRS: dict[Primitive, Callable[[Value], dict[str, Any]]] = {
    shape.reshape: lambda value: {"shape": (*value.shape, 2)},
    slicing.get_slice: lambda value: {"key": _key_for_pairs(value.params["key"])},
    slicing.set_slice: lambda value: {"key": _key_for_pairs(value.params["key"])},
    slicing.add_slices: lambda value: {"keys": tuple(map(_key_for_pairs, value.params["keys"]))},
    indexing.gather: lambda value: {},
    indexing.scatter: lambda value: {},
}


_FORMULAS: dict[np.ufunc, Formula] = {
    np.positive: lambda builder, z: z,
    np.conjugate: lambda builder, z: z._replace(im=builder.apply(negative, z.im)),
    **{ufunc: _by_parts(UFUNCS[ufunc]) for ufunc in (np.add, np.subtract, np.negative, np.rint)},
    np.multiply: times,
    np.square: lambda builder, z: times(builder, z, z),
    **{ufunc: in_c(ufunc) for ufunc in (np.divide, np.reciprocal, np.sqrt, np.absolute, np.sign)},
    **{ufunc: in_c(ufunc) for ufunc in (np.sin, np.cos, np.tan, np.sinh, np.cosh, np.tanh)},
    np.power: _power,
    np.exp: _exp,
    np.exp2: lambda builder, z: _exp(builder, _scaled(builder, z, math.log(2))),
    np.expm1: _expm1,
    np.log: _log,
    np.log2: lambda builder, z: _scaled(builder, _log(builder, z), 1 / math.log(2)),
    np.log10: lambda builder, z: _scaled(builder, _log(builder, z), 1 / math.log(10)),
    np.log1p: _log1p,
    **{ufunc: _test(ufunc, np.logical_and) for ufunc in (np.equal, np.isfinite)},
    **{ufunc: _test(ufunc, np.logical_or) for ufunc in (np.not_equal, np.isnan, np.isinf)},
}
_LINEAR = (
    *(barrier, shape.copy, shape.reshape, shape.transpose, shape.broadcast_to, shape.concatenate),
    *(slicing.get_slice, slicing.set_slice, slicing.add_slices),
    *(indexing.gather, indexing.scatter, indexing.diagonal),
    *(reduction.reduce_sum, reduction.cumsum, windows, overlap_add),
)
_LOGICAL = (np.logical_not, np.logical_and, np.logical_or, np.logical_xor)

COMMON_FORMS: dict[Any, Form] = {
    **{UFUNCS[ufunc]: elementwise(formula) for ufunc, formula in _FORMULAS.items()},
    **{UFUNCS[ufunc]: _logical for ufunc in _LOGICAL},
    **dict.fromkeys(_LINEAR, _linear),
    complex_parts.real: lambda builder, value, z: z.re,
    complex_parts.imag: lambda builder, value, z: z.im,
    complex_parts.from_parts: _from_parts,
    cast: _cast,
    where: _where,
    chain: bilinear,
    matmul: matrix_product,
}
