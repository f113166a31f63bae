"""The gamma and beta functions, and the derivatives of their logarithms."""

from __future__ import annotations

import numpy as np

from ..._core import Array, is_complex
from ..elementwise import Elementwise, chain, holomorphic, in_float64, ufunc, where
from ..transcendental import _in_domain
from .ufuncs import no_slope, sp

_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510)
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(6)


def _hurwitz_zeta(s: Array, z: Array) -> Array:
    """SciPy's takes no complex `z`. There it is a few terms, and the Euler-Maclaurin formula."""
    if not is_complex(z.dtype):
        return sp.zeta(s, z)
    count = 10 + 2 * int(np.fmin(s, 172).max(initial=0))
    inverse = 1 / (z + count)
    term = 1 / (s - 1)
    rest = term + inverse / 2
    for k, bernoulli in enumerate(_BERNOULLI, 1):
        term = term * (s + 2 * k - 3) * (s + 2 * k - 2) / (2 * k * (2 * k - 1)) * inverse**2
        rest = rest + bernoulli * term
    return sum((1 / (z + k)) ** s for k in reversed(range(count))) + inverse ** (s - 1) * rest


@np.errstate(all="ignore")
def _polygamma(x: Array, order: Array = 0) -> Array:
    dtype, order = x.dtype, np.asarray(order.real, np.float64)
    x, sign = np.asarray(x, complex if is_complex(dtype) else float), (-1.0) ** order

    def direct(x: Array) -> Array:
        if order.ndim == 0 and order == 0:
            return sp.psi(x)
        higher = -sign * sp.gamma(order + 1) * _hurwitz_zeta(order + 1, x)
        return higher if order.all() else np.where(order == 0, sp.psi(x), higher)

    is_negative = x.real < -0.5
    if not is_negative.any():
        return np.asarray(direct(x), dtype)[()]
    # There SciPy takes |x| steps and loses digits near the poles. Reflection does neither.
    near = np.where(is_negative, x - np.rint(x.real), x)
    far, close = (direct(np.where(is_negative, 1 - y, 1)) for y in (x, near))
    has_no_sign = is_negative & (near == 0) & (order == 0)  # a pole, where SciPy gives NaN
    return np.where(has_no_sign, np.nan, direct(near) + sign * (far - close)).astype(dtype)[()]


def _polygamma_rise(a: Array, b: Array, order: int = 0) -> Array:
    """polygamma(a + b) - polygamma(a). For a small b, an integral avoids the cancellation."""
    a = a + 0  # which turns -0 into 0
    rise, is_small = np.array(_polygamma(a + b, order) - _polygamma(a, order)), abs(b) < a / 16
    if order == 0:  # digamma(x) is log(x) - 1 / (2 x) for a huge x, and the logarithms cancel
        is_huge = (a > 1e8) & (a + b > 1e8) & (b < np.inf)
        rise = np.where(is_huge, np.log1p(b / a) + b / (a + b) / a / 2, rise)
    if is_small.any():
        a, b = (np.broadcast_to(x, rise.shape)[is_small, None] for x in (a, b))
        rise[is_small] = chain(b, _polygamma(a + b * (1 + _NODES) / 2, order + 1)) @ _WEIGHTS / 2
    return rise


# The order is an operand, and may be an array. Order 0 has a primitive of its own, for quicker C.
polygamma: Elementwise = Elementwise(
    "polygamma",
    _polygamma,
    [lambda x, n, out: polygamma(x, n + 1), no_slope("scipy.special.polygamma", "the order")],
    "ag_polygamma({x}, {y})",
    takes_complex=True,
)
digamma = Elementwise(
    "digamma", _polygamma, [lambda x, out: polygamma(x, 1)], "ag_digamma({x})", takes_complex=True
)
_higher_rise: Elementwise = Elementwise(
    "polygamma_rise",
    in_float64(_polygamma_rise),
    pullback=lambda g, out, inputs, wanted, order: (
        chain(g, _higher_rise(*inputs, order=order + 1)) if wanted[0] else None,
        chain(g, polygamma(inputs[0] + inputs[1], order + 1)) if wanted[1] else None,
    ),
)
digamma_rise = Elementwise(
    "digamma_rise",
    in_float64(_polygamma_rise),
    [lambda a, b, out: _higher_rise(a, b, order=1), lambda a, b, out: polygamma(a + b, 1)],
    "ag_digamma_rise({x}, {y})",
)


def _rgamma_slope(x: Array, out: Array) -> Array:
    """On the left, rgamma(x) is sin(pi x) gamma(1 - x) / pi, which is smooth at the poles."""
    is_left, whole = x.real < 0.5, np.rint(x.real)
    y = where(is_left, 1 - x, x)
    cosine = np.cos(np.pi * (x - whole)) * (1 - 2 * (whole % 2))
    return chain(where(is_left, cosine, 0), sp.gamma(y)) - chain(out, digamma(y))


holomorphic(sp.psi, lambda x, out: polygamma(x, 1), code="ag_digamma({x})")
ufunc(sp.gammaln, lambda x, out: digamma(x), code="ag_gammaln({x})")
holomorphic(
    sp.loggamma, lambda x, out: digamma(_in_domain(x)), code="{x} < 0 ? NAN : ag_gammaln({x})"
)
holomorphic(sp.gamma, lambda x, out: out * digamma(x))
holomorphic(sp.rgamma, _rgamma_slope)
ufunc(sp.gammasgn, 0)
ufunc(
    sp.betaln,
    lambda a, b, out: -digamma_rise(a, b),
    lambda a, b, out: -digamma_rise(b, a),
    code="ag_betaln({x}, {y})",
)
ufunc(
    sp.beta,
    lambda a, b, out: -out * digamma_rise(a, b),
    lambda a, b, out: -out * digamma_rise(b, a),
)
