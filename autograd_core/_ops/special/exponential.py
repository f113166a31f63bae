"""Logistic functions, entropies, exponentials and powers."""

from __future__ import annotations

import math

import numpy as np

from ..._core import Array, is_complex
from ..arithmetic import relu
from ..elementwise import Elementwise, chain, derivatives, holomorphic, in_float64, ufunc, where
from ..transcendental import _in_domain, nonnegative, sigmoid, sigmoid_slope
from .ufuncs import sp

# Logistic functions and entropies. A term x * log(y) is flat in y while x is 0.

ufunc(sp.expit, lambda x, out: sigmoid_slope(x), code="ag_sigmoid{f}({x})")
ufunc(sp.log_expit, lambda x, out: sigmoid(-x), code="-ag_softplus{f}(-{x})")
ufunc(sp.logit, lambda x, out: 1 / nonnegative(x) + 1 / nonnegative(1 - x))
ufunc(sp.entr, lambda x, out: -1 - np.log(x))


def _ratio(x: Array, y: Array) -> Array:
    has_no_log = y == 0 if is_complex(y.dtype) else y <= 0
    return x / where((x == 0) & has_no_log, np.inf, _in_domain(y))


def _log_of_ratio(x: Array, y: Array) -> Array:
    is_close = (x < 2 * y) & (y < 2 * x)
    return np.where(is_close, np.log1p((x - y) / y), np.log(x) - np.log(y))


_log_ratio = Elementwise(
    "log_ratio",
    in_float64(_log_of_ratio),
    [lambda x, y, out: 1 / nonnegative(x), lambda x, y, out: -1 / nonnegative(y)],
)
holomorphic(
    sp.xlogy,
    lambda x, y, out: np.log(y),
    lambda x, y, out: _ratio(x, y),
    code="ag_pick{f}(({x} == 0) & ({y} == {y}), 0, {x} * ag_log{f}({y}))",
)
holomorphic(
    sp.xlog1py,
    lambda x, y, out: np.log1p(y),
    lambda x, y, out: _ratio(x, 1 + y),
    code="ag_pick{f}(({x} == 0) & ({y} == {y}), 0, {x} * ag_log1p{f}({y}))",
)
ufunc(sp.rel_entr, lambda x, y, out: _log_ratio(x, y) + 1, lambda x, y, out: -_ratio(x, y))
ufunc(sp.kl_div, lambda x, y, out: _log_ratio(x, y), lambda x, y, out: 1 - _ratio(x, y))

# Exponentials and powers

holomorphic(sp.expm1, lambda x, out: np.exp(x), code="expm1{f}({x})")
holomorphic(sp.log1p, lambda x, out: 1 / _in_domain(1 + x), code="ag_log1p{f}({x})")
ufunc(sp.exp2, lambda x, out: out * math.log(2), code="exp2{f}({x})")
ufunc(sp.exp10, lambda x, out: out * math.log(10))
ufunc(sp.cbrt, lambda x, out: 1 / (3 * out * out), code="cbrt{f}({x})")


def _exprel(x: Array, order: int) -> Array:
    series = sum(x**k / float(math.factorial(k) * (k + order + 1)) for k in range(26))
    closed = np.expm1(x) / x
    for n in range(1, order + 1):  # Leibniz's rule for x * exprel = exp(x) - 1
        closed = (np.exp(x) - n * closed) / x
    return np.where(abs(x) < 2, series, np.where(np.exp(x) == np.inf, np.inf, closed))


_exprel_derivative = derivatives("exprel_derivative", _exprel)
ufunc(sp.exprel, lambda x, out: _exprel_derivative(x, order=1))
holomorphic(sp.expi, lambda x, out: np.exp(x) / x)
holomorphic(sp.exp1, lambda x, out: -np.exp(-x) / _in_domain(x))


def _boxcox(log: Array, power: Array, order: int) -> Array:
    """A derivative by `power` of expm1(power * log) / power, smooth where the power is 0."""
    at_zero = math.factorial(order) / (-power) ** (order + 1)
    return np.where(
        power * log == -np.inf, at_zero, log ** (order + 1) * _exprel(power * log, order)
    )


_by_power: Elementwise = Elementwise(
    "boxcox_derivative",
    in_float64(_boxcox),
    pullback=lambda g, out, inputs, wanted, order: (
        chain(g, chain(inputs[0] ** order, np.exp(inputs[0] * inputs[1]))),
        chain(g, _by_power(*inputs, order=order + 1)),
    ),
)
ufunc(
    sp.boxcox,
    lambda x, power, out: nonnegative(x) ** (power - 1),
    lambda x, power, out: _by_power(np.log(x), power, order=1),
)
ufunc(
    sp.boxcox1p,
    lambda x, power, out: nonnegative(1 + x) ** (power - 1),
    lambda x, power, out: _by_power(np.log1p(x), power, order=1),
)
ufunc(
    sp.huber,
    lambda delta, r, out: relu(abs(r) - nonnegative(delta)),
    lambda delta, r, out: np.clip(r, -nonnegative(delta), delta),
)
