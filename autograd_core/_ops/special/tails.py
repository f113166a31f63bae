"""The area of a tail of the gamma or beta density, over the density's height where it starts.

In u = log(x) or logit(x), both densities are log-concave, so from a point near or past the mode one
fixed quadrature serves every shape. The ratio neither underflows nor overflows, and each of its
derivatives is another such integral, with one more factor. The parameters count those factors.

`side` is 1 for the upper tail and -1 for the lower. Where it is 0 the result is not needed.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ..._core import Array
from ..elementwise import Elementwise, chain, in_float64
from ..transcendental import sigmoid
from .ufuncs import sp

_STEP = 1 / 12
_BLOCK = 256  # integrals at a time, so that their nodes stay in the cache


def _integral(
    integrand: Callable[..., Array], side: Array, steepness: Array, shape: Array, *operands: Array
) -> Array:
    """Of `integrand(w, *operands)` from w = 0 outward, by the double exponential rule.

    It first falls over a distance of 1 / steepness, and in the end at least as exp(-shape |w|).
    """
    arrays = np.broadcast_arrays(side / (1 + steepness), shape, *operands)
    result = np.ones(arrays[0].shape)
    needed = np.flatnonzero(np.broadcast_to(side, result.shape))
    for start in range(0, needed.size, _BLOCK):
        places = needed[start : start + _BLOCK]
        unit, shape, *rows = (x.flat[places][:, None] for x in arrays)
        reach = np.log(250 / shape.min(initial=1, where=shape > 1e-300))
        t = np.arange(-3.75, reach, _STEP)
        nodes = np.exp(t - np.exp(-t))
        total = np.einsum("ij,j", integrand(unit * nodes, *rows), nodes * (1 + np.exp(-t)))
        result.flat[places] = total * abs(unit[:, 0]) * _STEP
    return result


def _weighted(exponent: Array, *powers: tuple[Array, int]) -> Array:
    product = np.exp(exponent)
    for factor, power in powers:
        if power:  # a factor may overflow where the density has long been 0
            np.multiply(product, factor**power, out=product, where=product != 0)
    return product


def _gamma_tail(a: Array, x: Array, side: Array, by_a: int = 0, by_x: int = 0) -> Array:
    def integrand(w: Array, a: Array, x: Array) -> Array:
        fall = -np.expm1(w)
        return _weighted(a * w + x * fall, (w, by_a), (fall, by_x))

    return _integral(integrand, side, abs(a - x) + np.sqrt(x), np.where(side < 0, a, 1), a, x)


gamma_tail: Elementwise = Elementwise(
    "gamma_tail",
    in_float64(_gamma_tail),
    pullback=lambda g, out, inputs, wanted, by_a=0, by_x=0: (
        chain(g, gamma_tail(*inputs, by_a=by_a + 1, by_x=by_x)) if wanted[0] else None,
        chain(g, gamma_tail(*inputs, by_a=by_a, by_x=by_x + 1)) if wanted[1] else None,
        None,
    ),
)


def _log_growth(u: Array, w: Array) -> Array:
    """log(sigmoid(u + w) / sigmoid(u)), with all its digits where it is small."""
    excess = sp.expit(-u) * np.expm1(-w)
    is_close = (excess > -0.5) & (excess < np.inf)
    return np.where(is_close, -np.log1p(excess), np.logaddexp(0, -u) - np.logaddexp(0, -u - w))


def _beta_tail(
    a: Array, b: Array, u: Array, side: Array, by_a: int = 0, by_b: int = 0, by_u: int = 0
) -> Array:
    def integrand(w: Array, a: Array, b: Array, u: Array) -> Array:
        first, second = _log_growth(u, w), _log_growth(-u, -w)
        shift = by_u and sp.expit(-abs(u)) * np.where(u < 0, np.expm1(first), -np.expm1(second))
        return _weighted(a * first + b * second, (first, by_a), (second, by_b), (shift, by_u))

    x, rest = sp.expit(u), sp.expit(-u)
    steepness = abs(a * rest - b * x) + np.sqrt((a + b) * x * rest)
    return _integral(integrand, side, steepness, np.where(side < 0, a, b), a, b, u)


def _beta_tail_pullback(
    g: Array,
    out: Array,
    inputs: list[Array],
    wanted: list[bool],
    by_a: int = 0,
    by_b: int = 0,
    by_u: int = 0,
) -> list[Array | None]:
    def moved(i: int, j: int, k: int) -> Array:
        return beta_tail(*inputs, by_a=by_a + i, by_b=by_b + j, by_u=by_u + k)

    def slope_by_u() -> Array:
        """The third factor is the shift d of x. The first two have the slope -d."""
        a, b, u, _ = inputs
        slope = -(a + b + by_u) * moved(0, 0, 1)
        for count, step in (by_a, (-1, 0, 1)), (by_b, (0, -1, 1)):
            slope = slope - count * moved(*step) if count else slope
        return slope + by_u * (1 - 2 * sigmoid(u)) * out if by_u else slope

    slopes = (lambda: moved(1, 0, 0), lambda: moved(0, 1, 0), slope_by_u)
    return [chain(g, f()) if w else None for f, w in zip(slopes, wanted, strict=False)] + [None]


beta_tail: Elementwise = Elementwise(
    "beta_tail", in_float64(_beta_tail), pullback=_beta_tail_pullback
)
