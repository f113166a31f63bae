"""The ufuncs of `scipy.special`. This module loads when one of them first meets a tensor."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NoReturn

import numpy as np
from scipy import special as sp

from .._core import Array
from .arithmetic import relu
from .elementwise import Elementwise, Slope, chain, derivatives, in_float64, ufunc, where
from .transcendental import i0_derivative, nonnegative, sigmoid, sigmoid_slope

_ROOT_2, _ROOT_PI, _ROOT_2PI = math.sqrt(2), math.sqrt(math.pi), math.sqrt(2 * math.pi)


def _constant(function: np.ufunc, argument: str) -> Slope:
    """The slope by an argument for which there is no closed form."""

    def refuse(*operands: Array) -> NoReturn:
        raise TypeError(
            f"scipy.special.{function.__name__} has no derivative rule for {argument}. Pass a "
            "constant there (ag.stop_gradient makes one), or give it a rule with ag.custom_vjp."
        )

    return refuse


# Logistic functions and entropies. A term x * log(y) is flat in y while x is 0.

ufunc(sp.expit, lambda x, out: sigmoid_slope(x), code="ag_sigmoid{f}({x})")
ufunc(sp.log_expit, lambda x, out: sigmoid(-x), code="-ag_softplus{f}(-{x})")
ufunc(sp.logit, lambda x, out: 1 / nonnegative(x) + 1 / nonnegative(1 - x))
ufunc(sp.entr, lambda x, out: -1 - np.log(x))


def _ratio(x: Array, y: Array) -> Array:
    return x / where((x == 0) & (y <= 0), np.inf, nonnegative(y))


def _log_of_ratio(x: Array, y: Array) -> Array:
    is_close = (x < 2 * y) & (y < 2 * x)
    return np.where(is_close, np.log1p((x - y) / y), np.log(x) - np.log(y))


_log_ratio = Elementwise(
    "log_ratio",
    in_float64(_log_of_ratio),
    [lambda x, y, out: 1 / nonnegative(x), lambda x, y, out: -1 / nonnegative(y)],
)
ufunc(
    sp.xlogy,
    lambda x, y, out: np.log(y),
    lambda x, y, out: _ratio(x, y),
    code="{x} == 0 && {y} == {y} ? 0 : {x} * ag_log{f}({y})",
)
ufunc(
    sp.xlog1py,
    lambda x, y, out: np.log1p(y),
    lambda x, y, out: _ratio(x, 1 + y),
    code="{x} == 0 && {y} == {y} ? 0 : {x} * ag_log1p{f}({y})",
)
ufunc(sp.rel_entr, lambda x, y, out: _log_ratio(x, y) + 1, lambda x, y, out: -_ratio(x, y))
ufunc(sp.kl_div, lambda x, y, out: _log_ratio(x, y), lambda x, y, out: 1 - _ratio(x, y))

# Exponentials and powers

ufunc(sp.expm1, lambda x, out: np.exp(x), code="expm1{f}({x})")
ufunc(sp.log1p, lambda x, out: 1 / nonnegative(1 + x), code="ag_log1p{f}({x})")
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
ufunc(sp.expi, lambda x, out: np.exp(x) / x)
ufunc(sp.exp1, lambda x, out: -np.exp(-x) / nonnegative(x))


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

# The error function and the normal distribution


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
_hazard = Elementwise("log_ndtr_slope", in_float64(_normal_hazard), [_normal_hazard_slope])

ufunc(sp.erf, lambda x, out: np.exp(-x * x) * (2 / _ROOT_PI), code="erf{f}({x})")
ufunc(sp.erfc, lambda x, out: np.exp(-x * x) * (-2 / _ROOT_PI), code="erfc{f}({x})")
ufunc(sp.erfcx, lambda x, out: _erfcx_derivative(x, order=1))
ufunc(sp.erfinv, lambda x, out: np.exp(out * out) * (_ROOT_PI / 2))
ufunc(sp.erfcinv, lambda x, out: np.exp(out * out) * (-_ROOT_PI / 2))
ufunc(
    sp.ndtr, lambda x, out: np.exp(-0.5 * x * x) / _ROOT_2PI, code=f"erfc({{x}} / -{_ROOT_2}) / 2"
)
ufunc(sp.log_ndtr, lambda x, out: _hazard(x))
ufunc(sp.ndtri, lambda x, out: np.exp(0.5 * out * out) * _ROOT_2PI)

# Gamma and beta functions


def _polygamma(x: Array, order: int) -> Array:
    def direct(x: Array) -> Array:
        return (
            (-1) ** (order + 1) * sp.gamma(order + 1) * sp.zeta(order + 1, x)
            if order
            else sp.psi(x)
        )

    is_negative = x < -0.5
    if not is_negative.any():
        return direct(x)
    # There SciPy takes |x| steps and loses digits near the poles. Reflection does neither.
    near = np.where(is_negative, x - np.rint(x), x)
    far, close = direct(np.where(is_negative, [1 - x, 1 - near], 1))
    return direct(near) + (-1) ** order * (far - close)


def _polygamma_rise(a: Array, b: Array, order: int) -> Array:
    """polygamma(a + b) - polygamma(a). For a small b, an integral avoids the cancellation."""
    nodes, weights = np.polynomial.legendre.leggauss(6)
    mean = sum(
        weight / 2 * _polygamma(a + b * (1 + node) / 2, order + 1)
        for node, weight in zip(nodes, weights, strict=True)
    )
    return np.where(abs(b) < a / 16, b * mean, _polygamma(a + b, order) - _polygamma(a, order))


_psi = derivatives("polygamma", _polygamma)
_rise: Elementwise = Elementwise(
    "polygamma_rise",
    in_float64(_polygamma_rise),
    pullback=lambda g, out, inputs, wanted, order: (
        chain(g, _rise(*inputs, order=order + 1)) if wanted[0] else None,
        chain(g, _psi(inputs[0] + inputs[1], order=order + 1)) if wanted[1] else None,
    ),
)

ufunc(sp.psi, lambda x, out: _psi(x, order=1))
ufunc(sp.gammaln, lambda x, out: _psi(x, order=0))
ufunc(sp.loggamma, lambda x, out: _psi(nonnegative(x), order=0))
ufunc(sp.gamma, lambda x, out: out * _psi(x, order=0))
ufunc(sp.gammasgn, 0)
ufunc(sp.betaln, lambda a, b, out: -_rise(a, b, order=0), lambda a, b, out: -_rise(b, a, order=0))
ufunc(
    sp.beta,
    lambda a, b, out: -out * _rise(a, b, order=0),
    lambda a, b, out: -out * _rise(b, a, order=0),
)


# The terms of these logarithms are large and cancel, so float32 would keep few digits.


def _gamma_density(*operands: Array) -> Array:
    a, x, _ = (operand.astype(np.float64) for operand in operands)
    return np.exp(sp.xlogy(a - 1, x) - x - sp.gammaln(a))


def _beta_density(*operands: Array) -> Array:
    a, b, x, _ = (operand.astype(np.float64) for operand in operands)
    return np.exp(sp.xlogy(a - 1, x) + sp.xlog1py(b - 1, -x) - sp.betaln(a, b))


ufunc(sp.gammainc, _constant(sp.gammainc, "a"), _gamma_density)
ufunc(sp.gammaincc, _constant(sp.gammaincc, "a"), lambda *operands: -_gamma_density(*operands))
ufunc(sp.betainc, _constant(sp.betainc, "a"), _constant(sp.betainc, "b"), _beta_density)

# Bessel functions. The slope of each is the mean of its neighbours in order, up to signs.


def _bessel(function: np.ufunc, below: float, above: float) -> Callable[..., Array]:
    return lambda v, x, out: below * function(v - 1, x) + above * function(v + 1, x)


for _function, _below, _above in (
    (sp.jv, 0.5, -0.5),
    (sp.yv, 0.5, -0.5),
    (sp.iv, 0.5, 0.5),
    (sp.kv, -0.5, -0.5),
):
    ufunc(_function, _constant(_function, "the order"), _bessel(_function, _below, _above))

ufunc(sp.j0, lambda x, out: -sp.j1(x))
ufunc(sp.y0, lambda x, out: -sp.y1(x))
ufunc(sp.i0, lambda x, out: sp.i1(x))
ufunc(sp.k0, lambda x, out: -sp.k1(x))
ufunc(sp.j1, lambda x, out: (sp.j0(x) - sp.jv(2.0, x)) / 2)
ufunc(sp.y1, lambda x, out: sp.y0(x) - out / x)
ufunc(sp.i1, lambda x, out: i0_derivative(x, order=2))
ufunc(sp.i0e, lambda x, out: sp.i1e(x) - np.sign(x) * out)
ufunc(sp.i1e, lambda x, out: (sp.i0e(x) + sp.ive(2.0, x)) / 2 - np.sign(x) * out)
ufunc(
    sp.ive,
    _constant(sp.ive, "the order"),
    lambda v, x, out: _bessel(sp.ive, 0.5, 0.5)(v, x, out) - np.sign(x) * out,
)
ufunc(sp.k1, lambda x, out: -sp.k0(x) - out / x)
