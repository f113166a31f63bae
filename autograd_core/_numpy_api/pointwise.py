"""Elementwise functions that are not one elementwise primitive."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._core import NUMBERS, Array, is_complex, is_differentiable, is_numeric
from .._ops import arithmetic, transcendental
from .._ops.elementwise import cast
from .._ops.elementwise import where as select
from .._ops.shape import copy as copy_op
from .arguments import floating, is_traced, on_each_part, operand, refuse_complex, scalar_if_0d
from .dispatch import implements
from .promotion import example
from .tensor import as_tensor, numeric_copy, refuse_dropping_imag


@implements(np.astype)
def astype(x: Array, dtype: Any, /, *, copy: bool = True, device: Any = None) -> Array:
    x, dtype = as_tensor(x), np.dtype(dtype)
    if device not in (None, x.device):
        raise ValueError(f"astype cannot move a tensor. Use t.to({device!r}).")
    if not is_numeric(dtype) or not dtype.isnative:
        dtype = numeric_copy(0, dtype).dtype  # raises if a tensor cannot hold this type
    if x.dtype == dtype:
        return copy_op(x, order="K") if copy else x
    refuse_dropping_imag(x.dtype, dtype)
    return cast(x, dtype=dtype)


@implements(np.where)
def where(condition: Array, x: Array = None, y: Array = None, /) -> Array:
    if x is None and y is None:
        return np.nonzero(condition)
    if x is None or y is None:
        raise ValueError("np.where takes both of x and y, or neither.")
    return select(as_tensor(condition, bool), x, y)


@implements(np.clip)
def clip(
    a: Array, a_min: Array = None, a_max: Array = None, *, min: Array = None, max: Array = None
) -> Array:
    low, high = (min if a_min is None else a_min), (max if a_max is None else a_max)
    low, high = (bound if bound is None else operand(bound) for bound in (low, high))
    a = as_tensor(a)
    if a.dtype.kind in "iu":  # NumPy ignores a Python int outside the range of the type
        limits = np.iinfo(a.dtype)
        low = None if type(low) is int and low <= limits.min else low
        high = None if type(high) is int and high >= limits.max else high
    bounds = [bound for bound in (low, high) if bound is not None]
    a = as_tensor(a, np.result_type(a.dtype, *map(example, bounds)))
    for bound in bounds:
        if type(bound) is int:
            np.array(bound, a.dtype)  # raises if it does not fit, where `select` would wrap around
    # The tests are strict, so `a` gets the gradient where it equals a bound. A NaN bound gives NaN.
    for bound, beyond in ((low, np.less), (high, np.greater)):
        if bound is not None:
            outside = beyond(a, bound)
            is_plain_number = type(bound) in NUMBERS and bound == bound
            a = select(outside if is_plain_number else outside | np.isnan(bound), bound, a)
    return np.positive(a) if low is None and high is None else a


@implements(np.round, np.around)
def round_(a: Array, decimals: int = 0) -> Array:
    a = as_tensor(a)
    if is_complex(a.dtype):
        return on_each_part(lambda part: round_(part, decimals), a)
    if a.dtype.kind != "f":
        return a.copy() if decimals >= 0 else round_(a.astype(float), decimals).astype(a.dtype)
    scale = 10.0 ** abs(decimals)
    return np.rint(a * scale) / scale if decimals >= 0 else np.rint(a / scale) * scale


@implements(np.fix)
def fix(x: Array) -> Array:
    return np.trunc(x)


@implements(np.nan_to_num)
def nan_to_num(
    x: Array, copy: bool = True, nan: Array = 0.0, posinf: Array = None, neginf: Array = None
) -> Array:
    if not is_differentiable(x.dtype):
        return x.copy() if copy else x
    refuse_complex(nan, posinf, neginf, what="replacements")

    def replaced(part: Array) -> Array:
        largest, result = np.finfo(part.dtype).max, part
        for found, value in (
            (np.isnan(part), nan),
            (part == np.inf, largest if posinf is None else posinf),
            (part == -np.inf, -largest if neginf is None else neginf),
        ):
            result = select(found, as_tensor(value, part.dtype), result)
        return result

    result = on_each_part(replaced, x)
    if not copy:
        x[...] = result
    return result if copy else x


@implements(np.select)
def select_(condlist: Sequence[Array], choicelist: Sequence[Array], default: Array = 0) -> Array:
    if len(condlist) != len(choicelist) or len(condlist) == 0:
        raise ValueError("np.select needs one choice for each condition, and at least one.")
    choices = [operand(choice) for choice in choicelist]
    result = as_tensor(default, np.result_type(*choices, operand(default)))
    for condition, choice in reversed(list(zip(condlist, choices, strict=True))):
        if as_tensor(condition).dtype != bool:
            raise TypeError("the conditions of np.select must be boolean, such as x > 0.")
        result = select(condition, choice, result)
    return result


@implements(np.piecewise)
def piecewise(x: Array, condlist: Any, funclist: Sequence[Any], *args: Any, **kw: Any) -> Array:
    x, stacked = as_tensor(x), as_tensor(condlist, bool)
    conditions = list(stacked) if stacked.ndim > x.ndim else [stacked]
    if len(funclist) == len(conditions) + 1:
        conditions.append(~np.any(np.stack(conditions), axis=0))
    if len(funclist) != len(conditions):
        raise ValueError("np.piecewise needs one function for each condition, or one more.")
    result = np.zeros_like(x)
    for condition, piece in zip(conditions, funclist, strict=True):
        if not callable(piece):
            result[condition] = piece
        elif is_traced(condition):  # x[condition] has no fixed shape, so the piece gets all of x
            with np.errstate(all="ignore"):
                result[...] = select(condition, as_tensor(piece(x, *args, **kw), x.dtype), result)
        elif condition.any():
            result[condition] = piece(x[condition], *args, **kw)
    return result


def _is_infinite(infinity: float) -> Any:
    def test(x: Array) -> Array:
        refuse_complex(x)
        return x == infinity

    return test


implements(np.isposinf)(_is_infinite(np.inf))
implements(np.isneginf)(_is_infinite(-np.inf))
implements(np.i0)(lambda x: transcendental.i0(x))


@implements(np.sinc)
def sinc(x: Array) -> Array:
    if not is_complex(x.dtype):
        return transcendental.sinc(x)
    # Near 0 the derivatives of sin(t) / t cancel, so Taylor's series takes over.
    t = np.pi * x
    is_near = abs(t) < 1
    near, far = np.square(select(is_near, t, 0)), select(is_near, 1, t)
    series: Array = 0
    for k in range(21, 0, -2):
        series = 1 / math.factorial(k) - near * series
    return scalar_if_0d(select(is_near, series, np.sin(far) / far))


@implements(np.float_power)
def float_power(x: Array, y: Array, /) -> Array:
    x, y = as_tensor(x), as_tensor(y)
    dtype = np.result_type(x.dtype, y.dtype, np.float64)
    return as_tensor(x, dtype) ** as_tensor(y, dtype)


@implements(np.ldexp)
def ldexp(x: Array, n: Array, /) -> Array:
    return arithmetic.ldexp(x, as_tensor(n))


@implements(np.frexp)
def frexp(x: Array, /) -> tuple[Array, Array]:
    exponent = arithmetic.exponent(x)
    return arithmetic.ldexp(x, -exponent), exponent


@implements(np.modf)
def modf(x: Array, /) -> tuple[Array, Array]:
    fraction = arithmetic.fraction(x)
    return fraction, np.trunc(as_tensor(x, fraction.dtype))


@implements(np.divmod)
def divmod_(x: Array, y: Array, /) -> tuple[Array, Array]:
    return np.floor_divide(x, y), np.remainder(x, y)


@implements(np.isclose)
def isclose(
    a: Array, b: Array, rtol: Array = 1e-05, atol: Array = 1e-08, equal_nan: bool = False
) -> Array:
    a, b = operand(a), b * 1.0 if type(b) in NUMBERS else floating(b)
    with np.errstate(invalid="ignore"):
        close = (abs(a - b) <= atol + rtol * abs(b)) & np.isfinite(b) | (a == b)
    return close | np.isnan(a) & np.isnan(b) if equal_nan else close


def _all_as_bool(agree: Array) -> Any:
    """`np.all(agree)` as a Python bool, which NumPy returns, or as a tensor if it is traced."""
    everywhere = np.all(agree)
    return everywhere if is_traced(everywhere) else bool(everywhere)


@implements(np.allclose)
def allclose(
    a: Array, b: Array, rtol: Array = 1e-05, atol: Array = 1e-08, equal_nan: bool = False
) -> Any:
    return _all_as_bool(isclose(a, b, rtol, atol, equal_nan))


@implements(np.array_equal)
def array_equal(a1: Array, a2: Array, equal_nan: bool = False) -> Any:
    if a1 is None or a2 is None:
        return False
    a1, a2 = as_tensor(a1), as_tensor(a2)
    if a1.shape != a2.shape:
        return False
    return _all_as_bool((a1 == a2) | np.isnan(a1) & np.isnan(a2) if equal_nan else a1 == a2)


@implements(np.array_equiv)
def array_equiv(a1: Array, a2: Array) -> Any:
    a1, a2 = as_tensor(a1), as_tensor(a2)
    lengths = zip(a1.shape[::-1], a2.shape[::-1], strict=False)
    return all(m == n or 1 in (m, n) for m, n in lengths) and _all_as_bool(a1 == a2)
