"""Bessel functions. The slope of each is the mean of its neighbours in order, up to signs."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ..._core import Array
from ..elementwise import Slope, ufunc
from ..transcendental import i0_derivative
from .ufuncs import no_slope, sp


def _of_order(function: np.ufunc, slope: Slope, **options: Any) -> None:
    ufunc(function, no_slope(f"scipy.special.{function.__name__}", "the order"), slope, **options)


def _holomorphic(function: np.ufunc, slope: Slope) -> None:
    def value(v: Array, z: Array) -> Array:
        """Beside a complex argument the order is stored as complex too, but SciPy's is real."""
        if np.iscomplexobj(v) and np.any(v.imag):
            raise TypeError(f"scipy.special.{function.__name__} takes only a real order.")
        return function(v.real, z)

    _of_order(function, slope, value=value, takes_complex=True)


def _neighbours(function: np.ufunc, below: float, above: float) -> Callable[..., Array]:
    return lambda v, x, out: below * function(v.real - 1, x) + above * function(v.real + 1, x)


_holomorphic(sp.jv, _neighbours(sp.jv, 0.5, -0.5))
_holomorphic(sp.yv, _neighbours(sp.yv, 0.5, -0.5))
_holomorphic(sp.iv, _neighbours(sp.iv, 0.5, 0.5))
_holomorphic(sp.kv, _neighbours(sp.kv, -0.5, -0.5))
_holomorphic(sp.kve, lambda v, x, out: out + _neighbours(sp.kve, -0.5, -0.5)(v, x, None))

# These three are scaled by the size of one part of the argument, so they are not holomorphic.
_of_order(sp.jve, _neighbours(sp.jve, 0.5, -0.5))
_of_order(sp.yve, _neighbours(sp.yve, 0.5, -0.5))
_of_order(sp.ive, lambda v, x, out: (sp.ive(v - 1, x) + sp.ive(v + 1, x)) / 2 - np.sign(x) * out)

# These two drop the fraction of their order.
_of_order(sp.yn, lambda n, x, out: _neighbours(sp.yn, 0.5, -0.5)(np.trunc(n), x, None))
_of_order(sp.kn, lambda n, x, out: _neighbours(sp.kn, -0.5, -0.5)(np.trunc(n), x, None))

ufunc(sp.j0, lambda x, out: -sp.j1(x))
ufunc(sp.y0, lambda x, out: -sp.y1(x))
ufunc(sp.i0, lambda x, out: sp.i1(x))
ufunc(sp.k0, lambda x, out: -sp.k1(x))
ufunc(sp.j1, lambda x, out: (sp.j0(x) - sp.jv(2.0, x)) / 2)
ufunc(sp.y1, lambda x, out: sp.y0(x) - out / x)
ufunc(sp.i1, lambda x, out: i0_derivative(x, order=2))
ufunc(sp.k1, lambda x, out: -sp.k0(x) - out / x)
ufunc(sp.i0e, lambda x, out: sp.i1e(x) - np.sign(x) * out)
ufunc(sp.i1e, lambda x, out: (sp.i0e(x) + sp.ive(2.0, x)) / 2 - np.sign(x) * out)
ufunc(sp.k0e, lambda x, out: out - sp.k1e(x))
ufunc(sp.k1e, lambda x, out: out - sp.k0e(x) - out / x)
