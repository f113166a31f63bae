"""Exponentials, logarithms, and circular and hyperbolic functions.

No slope is taken from a rounded output or squares an input, so each stays accurate in the tails.
"""

from __future__ import annotations

import math

import numpy as np

from .._core import Array, is_complex
from .arithmetic import direction
from .complex_parts import real, times_i
from .elementwise import Elementwise, derivatives, holomorphic, ufunc, where

_LN2, _LN10 = math.log(2), math.log(10)


def _nonnegative(x: Array) -> Array:
    smallest = x.min(initial=1) if x.ndim else x
    return x if smallest > 0 else np.where(x < 0, np.nan, abs(x))


# Makes the slope of a logarithm NaN wherever its value is, and +inf at both zeros.
nonnegative = Elementwise("nonnegative", _nonnegative, [1], "{x} < 0 ? NAN : fabs{f}({x})")
# 1 - x * x cancels near 1, and the product rule for (1 - x) * (1 + x) cancels near 0.
one_minus_square = Elementwise(
    "one_minus_square",
    lambda x: (1 - x) * (1 + x),
    [lambda x, out: -2 * x],
    "(1 - {x}) * (1 + {x})",
)


def _in_domain(x: Array) -> Array:
    """The argument of a logarithm, which need not be positive if it is complex."""
    return x if is_complex(x.dtype) else nonnegative(x)


def _cosine_of_arcsin(x: Array) -> Array:
    if not is_complex(x.dtype):
        return np.sqrt(one_minus_square(x))
    # On a branch cut, the sign of a zero imaginary part picks the side. `1 - x` would lose it.
    return np.sqrt(-(x - 1)) * np.sqrt(x - -1)


def _cosh_of_arcsinh(x: Array) -> Array:
    return _cosine_of_arcsin(times_i(x)) if is_complex(x.dtype) else np.hypot(x, 1)


def _arctan_slope(x: Array, out: Array) -> Array:
    return 1 / (x - 1j) / (x + 1j) if is_complex(x.dtype) else np.square(1 / np.hypot(x, 1))


def _arctanh_slope(x: Array, out: Array) -> Array:
    return 1 / (1 - x) / (1 + x) if is_complex(x.dtype) else 1 / nonnegative(one_minus_square(x))


def _tan_slope(x: Array, out: Array) -> Array:
    return _tanh_slope(times_i(x), out) if is_complex(x.dtype) else 1 + out * out


def _tanh_slope(x: Array, out: Array) -> Array:
    if not is_complex(x.dtype):
        return tanh_slope(x)
    small = np.exp(2 * where(real(x) < 0, x, -x))
    return 4 * small / np.square(1 + small)


exp = holomorphic(np.exp, lambda x, out: out, code="ag_exp{f}({x})")
holomorphic(np.exp2, lambda x, out: out * _LN2, code="exp2{f}({x})")
holomorphic(np.expm1, lambda x, out: np.exp(x), code="expm1{f}({x})")
log = holomorphic(np.log, lambda x, out: 1 / _in_domain(x), code="ag_log{f}({x})")
holomorphic(np.log2, lambda x, out: (1 / _LN2) / _in_domain(x), code="log2{f}({x})")
holomorphic(np.log10, lambda x, out: (1 / _LN10) / _in_domain(x), code="log10{f}({x})")
holomorphic(np.log1p, lambda x, out: 1 / _in_domain(1 + x), code="ag_log1p{f}({x})")

holomorphic(np.sin, lambda x, out: np.cos(x), code="ag_sin{f}({x})")
holomorphic(np.cos, lambda x, out: -np.sin(x), code="ag_cos{f}({x})")
holomorphic(np.tan, _tan_slope, code="tan{f}({x})")
holomorphic(np.arcsin, lambda x, out: 1 / _cosine_of_arcsin(x), code="asin{f}({x})")
holomorphic(np.arccos, lambda x, out: -1 / _cosine_of_arcsin(x), code="acos{f}({x})")
holomorphic(np.arctan, _arctan_slope, code="atan{f}({x})")
ufunc(
    np.arctan2,
    lambda x, y, out: direction(y, x) / np.hypot(x, y),
    lambda x, y, out: -direction(x, y) / np.hypot(x, y),
    code="atan2{f}({x}, {y})",
)

holomorphic(np.sinh, lambda x, out: np.cosh(x), code="sinh{f}({x})")
holomorphic(np.cosh, lambda x, out: np.sinh(x), code="cosh{f}({x})")
holomorphic(np.tanh, _tanh_slope, code="ag_tanh{f}({x})")
holomorphic(np.arcsinh, lambda x, out: 1 / _cosh_of_arcsinh(x), code="asinh{f}({x})")
holomorphic(np.arccosh, lambda x, out: 1 / np.sqrt(x - 1) / np.sqrt(x - -1), code="acosh{f}({x})")
holomorphic(np.arctanh, _arctanh_slope, code="atanh{f}({x})")


def _sigmoid(x: Array) -> Array:
    return np.exp(np.minimum(x, 0)) / (1 + np.exp(-abs(x)))


def _sigmoid_slope(x: Array) -> Array:
    small = np.exp(-abs(x))
    return small / np.square(1 + small)


sigmoid = Elementwise("sigmoid", _sigmoid, [lambda x, out: sigmoid_slope(x)], "ag_sigmoid{f}({x})")
# out * (1 - out) would round to 0 for large x.
sigmoid_slope: Elementwise = Elementwise(
    "sigmoid_slope",
    _sigmoid_slope,
    [lambda x, out: -out * np.tanh(x / 2)],
    "ag_sigmoid_slope{f}({x})",
)
# Likewise 1 - out * out. Its own slope shares the tanh that has been computed already.
tanh_slope: Elementwise = Elementwise(
    "tanh_slope",
    lambda x: 4 * _sigmoid_slope(2 * x),
    [lambda x, out: -2 * out * np.tanh(x)],
    "4 * ag_sigmoid_slope{f}(2 * {x})",
)
softplus = Elementwise(
    "softplus",
    lambda x: np.maximum(x, 0) + np.log1p(np.exp(-abs(x))),
    [lambda x, out: sigmoid(x)],
    "ag_softplus{f}({x})",
)
ufunc(
    np.logaddexp,
    lambda x, y, out: sigmoid(x - y),
    lambda x, y, out: sigmoid(y - x),
    code="ag_logaddexp{f}({x}, {y})",
)
ufunc(
    np.logaddexp2,
    lambda x, y, out: sigmoid((x - y) * _LN2),
    lambda x, y, out: sigmoid((y - x) * _LN2),
)


def _sinc(x: Array, order: int) -> Array:
    t = np.pi * x
    series = sum(
        (-1) ** (k // 2) * t ** (k - order) / float((k + 1) * math.factorial(k - order))
        for k in range(order + order % 2, order + 28, 2)
    )
    whole = np.rint(x)  # taken out before multiplying by pi, so that a large x loses nothing
    sign, angle = 1 - 2 * (whole % 2), np.pi * (x - whole)
    sine, cosine, closed = sign * np.sin(angle), sign * np.sin(np.pi / 2 - abs(angle)), 0
    for n in range(order + 1):  # Leibniz's rule for t * sinc = sin(t)
        closed, sine, cosine = (sine - n * closed) / np.pi / x, cosine, -sine
    return np.pi**order * np.where(abs(t) < 2, series, closed)


def _i0(x: Array, order: int) -> Array:
    """The mean of exp(x cos(t)) over a period, where the midpoint rule is exact to rounding."""
    wave = np.sinh if order % 2 else np.cosh
    cosines = np.cos((np.arange(64) + 0.5) * np.pi / 128)
    return sum(cosine**order / 64 * wave(x * cosine) for cosine in cosines)


_sinc_derivative = derivatives("sinc_derivative", _sinc)
i0_derivative = derivatives("i0_derivative", _i0)
sinc = Elementwise("sinc", np.sinc, [lambda x, out: _sinc_derivative(x, order=1)])
i0 = Elementwise("i0", np.i0, [lambda x, out: i0_derivative(x, order=1)])
