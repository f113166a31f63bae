"""NumPy's less usual elementwise functions: those with two results, or types of their own."""

from __future__ import annotations

import numpy as np

from .._core import Array
from .._ops import arithmetic, transcendental
from .dispatch import implements
from .tensor import as_tensor

implements(np.sinc)(lambda x: transcendental.sinc(x))
implements(np.i0)(lambda x: transcendental.i0(x))


@implements(np.float_power)
def float_power(x: Array, y: Array, /) -> Array:
    return as_tensor(x, np.float64) ** as_tensor(y, np.float64)


@implements(np.ldexp)
def ldexp(x: Array, n: Array, /) -> Array:
    return arithmetic.ldexp(x, as_tensor(n))


@implements(np.frexp)
def frexp(x: Array, /) -> tuple[Array, Array]:
    exponent = arithmetic.exponent(x)
    return arithmetic.ldexp(x, -exponent), exponent


@implements(np.modf)
def modf(x: Array, /) -> tuple[Array, Array]:
    fraction = arithmetic.fraction(x)
    return fraction, np.trunc(as_tensor(x, fraction.dtype))


@implements(np.divmod)
def divmod_(x: Array, y: Array, /) -> tuple[Array, Array]:
    return np.floor_divide(x, y), np.remainder(x, y)
