"""GELU, `x * Phi(x)` for the standard normal distribution function Phi. It needs no SciPy.

The polynomials are those of special.h, which has the same formulas in C.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from .._core import Array
from .elementwise import Elementwise, chain

_DENSITY_AT_0 = 1 / math.sqrt(2 * math.pi)
_FARTHEST = 40  # the density beyond it is 0 in float64
_CHUNK = 1 << 15  # elements, which stay in the cache through the many passes over them

_SINGLE = (
    *(0.03627083, -0.146919, 0.16904825, -0.025198577),
    *(0.11491048, 0.10585128, 0.123309866, 0.12272693, 0.0),
)
_DOUBLE = (
    *(9.655408225482863e-10, 1.5712153638319064e-09, -1.2544825403855518e-08),
    *(-1.6357383982124768e-08, 1.0683442926744586e-07, 7.111912428010423e-08),
    *(-8.218020654813044e-07, 2.980596055322769e-07, 5.707239573693257e-06),
    *(-1.1225140354449658e-05, -2.439811794207995e-05, 0.0001506231178516207),
    *(-0.00019925700412184815, -0.0007577737141838885, 0.005031970032548695),
    *(-0.01619773397992426, 0.0371675155318432, -0.06633036582050367),
    *(0.09373283499865172, -0.10103906603585294, 0.0680970542546862),
    *(0.015379652102610162, -0.1396211168405625, 1.2329951186255526),
)


def _polynomial(coefficients: tuple[float, ...], x: Array) -> Array:
    """The highest power comes first. Unlike `np.polyval`, this works in place."""
    total = coefficients[0] * x
    for coefficient in coefficients[1:-1]:
        total += coefficient
        total *= x
    return total + coefficients[-1]


def _scaled_tail(size: Array) -> Array:
    """`Phi(-size) * exp(size**2 / 2)`, for a size of 0 or more."""
    if size.dtype == np.float32:
        return _polynomial(_SINGLE, 3.25 / (size + 3.25))
    z = size * math.sqrt(0.5)
    return 0.25 * _polynomial(_DOUBLE, 1 - 8 / (z + 4)) / (z + 0.5)


def _in_chunks(formula: Callable[[Array, Array, Array], Array]) -> Callable[[Array], Array]:
    """`formula` gets x, its size and `exp(-x**2 / 2)`. The result is laid out like x."""

    @np.errstate(under="ignore")
    def value(x: Array) -> Array:
        result = np.asarray(np.positive(x))  # a copy, laid out as any ufunc's result is
        flat, wide = result.ravel("K"), np.promote_types(x.dtype, np.float32)
        for start in range(0, flat.size, _CHUNK):
            part = flat[start : start + _CHUNK].astype(wide, copy=False)
            size = np.minimum(abs(part), _FARTHEST)
            flat[start : start + _CHUNK] = formula(part, size, np.exp(-0.5 * size * size))
        return result if result.ndim else result[()]

    return value


def _gelu(x: Array, size: Array, bell: Array) -> Array:
    return np.maximum(x, 0) - size * _scaled_tail(size) * bell


def _gelu_slope(x: Array, size: Array, bell: Array) -> Array:
    below = (_scaled_tail(size) - _DENSITY_AT_0 * size) * bell  # the slope at -size
    return below + (x > 0) * (1 - 2 * below)


def _curvature(x: Array, out: Array) -> Array:
    return chain(_DENSITY_AT_0 * np.exp(-0.5 * x * x), 2 - x * x)


gelu_slope = Elementwise(
    "gelu_slope", _in_chunks(_gelu_slope), [_curvature], "ag_gelu_slope{f}({x})"
)
gelu = Elementwise("gelu", _in_chunks(_gelu), [lambda x, out: gelu_slope(x)], "ag_gelu{f}({x})")
