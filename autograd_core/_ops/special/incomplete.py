"""The incomplete gamma and beta functions and Student's distribution, by all of their arguments.

A slope by a shape is that of the nearer tail, which is the tail times the slope of its logarithm.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

import numpy as np

from ..._core import Array
from ..elementwise import Elementwise, Slope, chain, in_float64, ufunc, where
from ..transcendental import softplus
from .gamma import digamma, digamma_rise
from .tails import beta_tail, gamma_tail
from .ufuncs import sp

NORMAL_DF = 1e20  # from here on, Student's distribution is the normal one to rounding


def _slope(function: Callable[..., Array], sign: int = 1) -> Slope:
    """The terms of these slopes are large and cancel, so float32 would keep few digits."""
    return lambda *operands: sign * function(*(x.astype(np.float64) for x in operands[:-1]))


def _side(is_upper: Array) -> Array:
    return where(is_upper, 1.0, -1.0)


def times_powers(log_factor: Array, x: Array, m: Array, n: Array = None) -> Array:
    """exp(log_factor) * x ** m * (1 - x) ** n.

    Logarithms keep it from overflowing. They would lose the derivatives where a base is 0, so there
    the power is taken as it stands.
    """
    at_zero = x == 0
    log, base = log_factor + sp.xlogy(m, where(at_zero, 1, x)), where(at_zero, x, 1)
    if n is not None:
        at_one = x == 1
        log = log + sp.xlog1py(n, where(at_one, 0, -x))
        base, m = where(at_one, 1 - x, base), where(at_one, n, m)
    return chain(np.exp(log), base**m)


# The gamma distribution


def _gamma_density(a: Array, x: Array) -> Array:
    return where(x == np.inf, 0, times_powers(-x - sp.gammaln(a), x, a - 1))


def log_gamma_tail(a: Array, x: Array, side: Array) -> Array:
    """The logarithm of `gammainc` or `gammaincc`, far out on that side, where they underflow."""
    return a * np.log(x) - x - sp.gammaln(a) + np.log(gamma_tail(a, x, side))


def _gammainc_by_a(a: Array, x: Array) -> Array:
    is_upper = x > a + 1
    at = a, x, _side(is_upper)
    tail = where(is_upper, -sp.gammaincc(a, x), sp.gammainc(a, x))
    return chain(tail, np.log(x) - digamma(a) + gamma_tail(*at, by_a=1) / gamma_tail(*at))


for _function, _sign in (sp.gammainc, 1), (sp.gammaincc, -1):
    ufunc(_function, _slope(_gammainc_by_a, _sign), _slope(_gamma_density, _sign))

# The beta distribution


def _beta_density(a: Array, b: Array, x: Array) -> Array:
    return times_powers(-sp.betaln(a, b), x, a - 1, b - 1)


def _logit(x: Array) -> Array:
    return np.log(x) - np.log1p(-x)


def log_beta_tail(a: Array, b: Array, x: Array, side: Array) -> Array:
    """The logarithm of `betainc` or `betaincc`, far out on that side, where they underflow."""
    height = a * np.log(x) + b * np.log1p(-x) - sp.betaln(a, b)
    return height + np.log(beta_tail(a, b, _logit(x), side))


def _betainc_by_shape(a: Array, b: Array, x: Array, of_height: Array, **order: int) -> Array:
    is_upper = x * (a + b + 2) > a + 1
    at = a, b, _logit(x), _side(is_upper)
    tail = where(is_upper, -sp.betaincc(a, b, x), sp.betainc(a, b, x))
    return chain(tail, of_height + beta_tail(*at, **order) / beta_tail(*at))


_BETAINC_SLOPES = (
    lambda a, b, x: _betainc_by_shape(a, b, x, np.log(x) + digamma_rise(a, b), by_a=1),
    lambda a, b, x: _betainc_by_shape(a, b, x, np.log1p(-x) + digamma_rise(b, a), by_b=1),
    _beta_density,
)
for _function, _sign in (sp.betainc, 1), (sp.betaincc, -1):
    ufunc(_function, *(_slope(slope, _sign) for slope in _BETAINC_SLOPES))

# Student's distribution. It is the beta distribution with a = b = df / 2 in the variable
# logit(x) = 2 arcsinh(t / sqrt(df)), which is smooth at t = 0.


def log1p_square(x: Array) -> Array:
    """log(1 + x * x), where the square may overflow."""
    is_large = abs(x) > 1e17
    return np.log1p(x * where(is_large, np.sign(x), x)) * where(is_large, 2.0, 1.0)


def _half_step(a: Array) -> Array:
    """log(gamma(a + 1/2) / gamma(a) / sqrt(a)). For a large a its terms would cancel."""
    inverse, series = 1 / a, 0.0
    for coefficient in (691 / 180224, -31 / 18432, 17 / 14336, -1 / 640, 1 / 192, -1 / 8):
        series = series * inverse * inverse + coefficient
    return where(a > 12, series * inverse, sp.gammaln(a + 0.5) - sp.gammaln(a) - np.log(a) / 2)


_log_half_step = Elementwise(
    "log_half_step",
    in_float64(_half_step),
    [lambda a, out: digamma_rise(a, a.dtype.type(0.5)) - 0.5 / a],
    f"{math.log(math.pi) / 2} - ag_betaln({{x}}, 0.5) - ag_log({{x}}) / 2",
)


def _finite(df: Array) -> Array:
    return where(df > NORMAL_DF, NORMAL_DF, df)


def log_t_density(df: Array, t: Array) -> Array:
    df = _finite(df)
    constant = _log_half_step(df / 2) - math.log(2 * math.pi) / 2
    return constant - (df + 1) / 2 * log1p_square(t / np.sqrt(df))


def log_t_tail(df: Array, t: Array, side: Array) -> Array:
    """The logarithm of `stdtr` or its complement, far out on that side, where they underflow."""
    root, half = np.sqrt(_finite(df)), _finite(df) / 2
    ratio = beta_tail(half, half, 2 * np.arcsinh(t / root), side)
    found = log_t_density(df, t) + np.log(np.hypot(root, t) / 2) + np.log(ratio)
    return where(df > NORMAL_DF, sp.log_ndtr(-abs(t)), found)


# The slope by df, over the density, is a series in 1 / df from the square on. Each term is an odd
# polynomial in t, given by a divisor and its coefficients from the highest power down. They follow
# from equating the slope of that product by t with the slope of the density by df.
_BY_DF = (
    (4, (1, 1)),
    (12, (-1, 1, 0)),
    (24, (1, -1, -1, -3)),
    (120, (-3, 3, 1, -5, 0)),
    (60, (1, -1, 0, 2, 5, 15)),
    (420, (-5, 5, -1, -9, -7, 35, 0)),
)


def _series_by_df(df: Array, t: Array) -> Array:
    square, total = t * t, 0.0
    for divisor, coefficients in reversed(_BY_DF):
        term = functools.reduce(lambda value, c: value * square + c, coefficients, 0.0)
        total = (total + term / divisor) / df
    return total * t / df


def _stdtr_by_df(df: Array, t: Array) -> Array:
    """Near the normal distribution the terms of the exact form cancel, and the series converges."""
    df = _finite(df)
    is_near = np.hypot(1, t) < np.sqrt(df / 200)
    near = where(is_near, df, 200.0), where(is_near, t, 0.0)
    series = np.exp(log_t_density(*near)) * _series_by_df(*near)
    return where(is_near, series, _exactly_by_df(df, t, where(is_near, 0.0, _side(t > 0))))


def _exactly_by_df(df: Array, t: Array, side: Array) -> Array:
    half, u = df / 2, 2 * np.arcsinh(t / np.sqrt(df))
    at = half, half, u, side
    of_height = 2 * digamma_rise(half, half) - softplus(u) - softplus(-u)
    of_ratio = (beta_tail(*at, by_a=1) + beta_tail(*at, by_b=1)) / beta_tail(*at)
    at_fixed_u = chain(-side * sp.stdtr(df, -side * t), (of_height + of_ratio) / 2)
    return at_fixed_u - chain(np.exp(log_t_density(df, t)), t / (2 * df))


ufunc(sp.stdtr, _slope(_stdtr_by_df), _slope(lambda df, t: np.exp(log_t_density(df, t))))
