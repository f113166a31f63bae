"""The error function and the normal distribution."""

from __future__ import annotations

import math

import numpy as np

from ..._core import Array
from ..elementwise import Elementwise, chain, derivatives, holomorphic, in_float64, ufunc, where
from .ufuncs import sp

_ROOT_2, _ROOT_PI, _ROOT_2PI = math.sqrt(2), math.sqrt(math.pi), math.sqrt(2 * math.pi)


def _erfcx(x: Array, order: int) -> Array:
    before, now = -1 / _ROOT_PI, sp.erfcx(x)
    for n in range(order):
        before, now = now, 2 * x * now + 2 * max(n, 1) * before
    # That recurrence cancels for large x, where the asymptotic series takes over.
    term, series = (-1 / x) ** order * math.factorial(order) / _ROOT_PI / x, 0
    for k in range(1, 40):
        series = series + term
        term = term * -(2 * k + order - 1) * (2 * k + order) / (4 * k) / x / x
    return np.where(x > 7, series, now)


def _normal_hazard(x: Array) -> Array:
    lower = 2 / _ROOT_2PI / sp.erfcx(-x / _ROOT_2)
    return np.where(x < 0, lower, np.exp(-x * x / 2) / _ROOT_2PI / sp.ndtr(x))


def _normal_hazard_slope(x: Array, out: Array) -> Array:
    far = out * _erfcx_derivative(-x / _ROOT_2, order=1) * out * (_ROOT_PI / 2)
    return where(x < -1, where(x < -1 / np.finfo(x.dtype).eps, -1, far), -chain(out, x + out))


_erfcx_derivative = derivatives("erfcx_derivative", _erfcx)
# The density over the distribution function, which both underflow in the lower tail.
_hazard = Elementwise(
    "log_ndtr_slope", in_float64(_normal_hazard), [_normal_hazard_slope], "ag_log_ndtr_slope({x})"
)

holomorphic(sp.erf, lambda x, out: np.exp(-x * x) * (2 / _ROOT_PI), code="erf{f}({x})")
holomorphic(sp.erfc, lambda x, out: np.exp(-x * x) * (-2 / _ROOT_PI), code="erfc{f}({x})")
ufunc(sp.erfcx, lambda x, out: _erfcx_derivative(x, order=1), code="ag_erfcx({x})")
ufunc(sp.erfinv, lambda x, out: np.exp(out * out) * (_ROOT_PI / 2))
ufunc(sp.erfcinv, lambda x, out: np.exp(out * out) * (-_ROOT_PI / 2))
holomorphic(sp.ndtr, lambda x, out: np.exp(-0.5 * x * x) / _ROOT_2PI, code="ag_ndtr({x})")
ufunc(sp.log_ndtr, lambda x, out: _hazard(x), code="ag_log_ndtr({x})")
ufunc(sp.ndtri, lambda x, out: np.exp(0.5 * out * out) * _ROOT_2PI)
