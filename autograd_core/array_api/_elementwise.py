"""The standard's elementwise functions."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._numpy_api.tensor import Tensor, as_tensor
from ._naming import binary, unary

abs = unary(np.abs)
acos = unary(np.acos)
acosh = unary(np.acosh)
asin = unary(np.asin)
asinh = unary(np.asinh)
atan = unary(np.atan)
atanh = unary(np.atanh)
bitwise_invert = unary(np.bitwise_invert)
ceil = unary(np.ceil)
conj = unary(np.conj)
cos = unary(np.cos)
cosh = unary(np.cosh)
exp = unary(np.exp)
floor = unary(np.floor)
imag = unary(np.imag)
isfinite = unary(np.isfinite)
isinf = unary(np.isinf)
isnan = unary(np.isnan)
log = unary(np.log)
log1p = unary(np.log1p)
log2 = unary(np.log2)
log10 = unary(np.log10)
logical_not = unary(np.logical_not)
negative = unary(np.negative)
positive = unary(np.positive)
real = unary(np.real)
reciprocal = unary(np.reciprocal)
round = unary(np.round)
signbit = unary(np.signbit)
sin = unary(np.sin)
sinh = unary(np.sinh)
square = unary(np.square)
sqrt = unary(np.sqrt)
tan = unary(np.tan)
tanh = unary(np.tanh)
trunc = unary(np.trunc)

add = binary(np.add)
atan2 = binary(np.atan2)
bitwise_and = binary(np.bitwise_and)
bitwise_left_shift = binary(np.bitwise_left_shift)
bitwise_or = binary(np.bitwise_or)
bitwise_right_shift = binary(np.bitwise_right_shift)
bitwise_xor = binary(np.bitwise_xor)
copysign = binary(np.copysign)
divide = binary(np.divide)
equal = binary(np.equal)
floor_divide = binary(np.floor_divide)
greater = binary(np.greater)
greater_equal = binary(np.greater_equal)
hypot = binary(np.hypot)
less = binary(np.less)
less_equal = binary(np.less_equal)
logaddexp = binary(np.logaddexp)
logical_and = binary(np.logical_and)
logical_or = binary(np.logical_or)
logical_xor = binary(np.logical_xor)
maximum = binary(np.maximum)
minimum = binary(np.minimum)
multiply = binary(np.multiply)
nextafter = binary(np.nextafter)
not_equal = binary(np.not_equal)
pow = binary(np.pow)
remainder = binary(np.remainder)
subtract = binary(np.subtract)


def expm1(x: Tensor, /) -> Any:
    """`exp(x) - 1`, accurate also near 0."""
    x = as_tensor(x)
    if x.dtype.kind != "c":
        return np.expm1(x)
    # NumPy's complex `expm1` gives NaN for infinities that its `exp` gets right.
    is_near = np.abs(x.real) < 1
    return np.where(is_near, np.expm1(np.where(is_near, x, 0)), np.exp(x) - 1)


def sign(x: Tensor, /) -> Any:
    """`x / abs(x)`, or 0 at 0. Unlike in NumPy, a NaN beside an infinite part still gives NaN."""
    x = as_tensor(x)
    if x.dtype.kind != "c":
        return np.sign(x)
    return np.where(np.isnan(x), complex(np.nan, np.nan), np.sign(x))


def _as_bound(bound: Any, x: Tensor) -> Any:
    """Integer bounds take the type of `x`, since uint64 and a signed type would meet in float64."""
    if x.dtype.kind not in "iu" or not hasattr(bound, "dtype") or bound.dtype.kind not in "iu":
        return bound
    limits = np.iinfo(x.dtype)
    return as_tensor(bound).clip(limits.min, limits.max).astype(x.dtype)


def clip(x: Tensor, /, min: Any = None, max: Any = None) -> Tensor:
    """`x` kept between two bounds. Unlike in NumPy, wider bounds do not widen its type."""
    x = as_tensor(x)
    clipped = x.clip(_as_bound(min, x), _as_bound(max, x))
    return as_tensor(clipped, x.dtype if clipped.dtype.kind == x.dtype.kind else None)
