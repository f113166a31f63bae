"""The distributions of one variable, each in its standard form."""

from __future__ import annotations

import math

import numpy as np

from ..._core import Array
from ..._ops.elementwise import where
from ..._ops.special.incomplete import (
    log1p_square,
    log_beta_tail,
    log_gamma_tail,
    log_t_density,
    log_t_tail,
    times_powers,
)
from ..._ops.special.ufuncs import sp
from ._family import Family

_LINE, _HALF_LINE = (-np.inf, np.inf), (0, np.inf)
_LOG_2, _LOG_PI, _LOG_ROOT_2PI = math.log(2), math.log(math.pi), math.log(2 * math.pi) / 2


def _log_normal_density(z: Array) -> Array:
    return -0.5 * np.square(z) - _LOG_ROOT_2PI


def _log_gamma_density(z: Array, a: Array) -> Array:
    return sp.xlogy(a - 1, z) - z - sp.gammaln(a)


def _laplace_cdf(z: Array) -> Array:
    tail = np.exp(where(z > 0, -z, z)) / 2  # `abs` would make the slope 0 at 0
    return where(z > 0, 1 - tail, tail)


def _log_choose(n: Array, k: Array) -> Array:
    return sp.gammaln(n + 1) - (sp.gammaln(k + 1) + sp.gammaln(n - k + 1))


norm = Family(
    "norm",
    (),
    _LINE,
    _log_normal_density,
    cdf=sp.ndtr,
    sf=lambda z: sp.ndtr(-z),
    logcdf=sp.log_ndtr,
    logsf=lambda z: sp.log_ndtr(-z),
).distribution()

lognorm = Family(
    "lognorm",
    ("s",),
    _HALF_LINE,
    lambda z, s: _log_normal_density((log := np.log(z)) / s) - log - np.log(s),
    cdf=lambda z, s: sp.ndtr(np.log(z) / s),
    sf=lambda z, s: sp.ndtr(np.log(z) / -s),
    logcdf=lambda z, s: sp.log_ndtr(np.log(z) / s),
    logsf=lambda z, s: sp.log_ndtr(np.log(z) / -s),
    is_open=True,
).distribution()

t = Family(
    "t",
    ("df",),
    _LINE,
    lambda z, df: log_t_density(df, z),
    cdf=lambda z, df: sp.stdtr(df, z),
    sf=lambda z, df: sp.stdtr(df, -z),
    log_tail=lambda z, df, side: log_t_tail(df, z, side),
).distribution()

cauchy = Family(
    "cauchy",
    (),
    _LINE,
    lambda z: -_LOG_PI - log1p_square(z),
    cdf=lambda z: np.arctan2(1, -z) / np.pi,
    sf=lambda z: np.arctan2(1, z) / np.pi,
    log_tail=lambda z, side: -_LOG_PI - log1p_square(z) / 2,
).distribution()

laplace = Family(
    "laplace",
    (),
    _LINE,
    lambda z: -_LOG_2 - abs(z),
    cdf=_laplace_cdf,
    sf=lambda z: _laplace_cdf(-z),
    log_tail=lambda z, side: -_LOG_2 - abs(z),
).distribution()

expon = Family(
    "expon",
    (),
    _HALF_LINE,
    np.negative,
    cdf=lambda z: -np.expm1(-z),
    sf=lambda z: np.exp(-z),
    log_tail=lambda z, side: np.log(z),
    logsf=np.negative,
).distribution()

gamma = Family(
    "gamma",
    ("a",),
    _HALF_LINE,
    _log_gamma_density,
    cdf=lambda z, a: sp.gammainc(a, z),
    sf=lambda z, a: sp.gammaincc(a, z),
    log_tail=lambda z, a, side: log_gamma_tail(a, z, side),
).distribution()

chi2 = Family(
    "chi2",
    ("df",),
    _HALF_LINE,
    lambda z, df: _log_gamma_density(z / 2, df / 2) - _LOG_2,
    cdf=lambda z, df: sp.gammainc(df / 2, z / 2),
    sf=lambda z, df: sp.gammaincc(df / 2, z / 2),
    log_tail=lambda z, df, side: log_gamma_tail(df / 2, z / 2, side),
).distribution()

beta = Family(
    "beta",
    ("a", "b"),
    (0, 1),
    lambda z, a, b: sp.xlog1py(b - 1, -z) + sp.xlogy(a - 1, z) - sp.betaln(a, b),
    cdf=lambda z, a, b: sp.betainc(a, b, z),
    sf=lambda z, a, b: sp.betaincc(a, b, z),
    log_tail=lambda z, a, b, side: log_beta_tail(a, b, z, side),
).distribution()

poisson = Family(
    "poisson",
    ("mu",),
    _HALF_LINE,
    lambda k, mu: sp.xlogy(k, mu) - sp.gammaln(k + 1) - mu,
    cdf=lambda k, mu: sp.gammaincc(k + 1, mu),
    sf=lambda k, mu: sp.gammainc(k + 1, mu),
    log_tail=lambda k, mu, side: log_gamma_tail(k + 1, mu, -side),
    density=lambda k, mu: times_powers(-sp.gammaln(k + 1) - mu, mu, k),
    is_valid=lambda mu: mu >= 0,
    is_discrete=True,
).distribution()

binom = Family(
    "binom",
    ("n", "p"),
    (0, "n"),
    lambda k, n, p: _log_choose(n, k) + sp.xlogy(k, p) + sp.xlog1py(n - k, -p),
    cdf=lambda k, n, p: sp.betaincc(k + 1, n - k, p),
    sf=lambda k, n, p: sp.betainc(k + 1, n - k, p),
    log_tail=lambda k, n, p, side: log_beta_tail(k + 1, n - k, p, -side),
    density=lambda k, n, p: times_powers(_log_choose(n, k), p, k, n - k),
    is_valid=lambda n, p: (n >= 0) & (n == np.floor(n)) & (p >= 0) & (p <= 1),
    is_discrete=True,
).distribution()
