"""The discrete Fourier transform along one axis."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._core import Array, Primitive, Spec, real_dtype
from .linear import linear
from .shape import along

# A transform's adjoint is its inverse, but for the factor 1 / n, which stays where it is.
INVERSE = {"fft": "ifft", "ifft": "fft", "rfft": "irfft", "irfft": "rfft"}
OTHER_NORM = {"backward": "forward", "ortho": "ortho", "forward": "backward"}


def multiplicities(n: int, axis: int, like: Any) -> Array:
    """How many terms of the whole spectrum each term of the half spectrum stands for."""
    counts = np.full(n // 2 + 1, 2, real_dtype(like.dtype))
    counts[:: n if n % 2 else n // 2] = 1  # terms 0 and n / 2 are their own conjugates
    return counts.reshape(-1, *[1] * (like.ndim - axis - 1))


def resized(x: Array, length: int, axis: int) -> Array:
    """`x` cut short, or with zeros after it."""
    if x.shape[axis] >= length:
        return x if x.shape[axis] == length else x[along(axis, slice(length))]
    missing = (*x.shape[:axis], length - x.shape[axis], *x.shape[axis + 1 :])
    return np.concatenate([x, np.broadcast_to(np.zeros((), x.dtype), missing)], axis)


def _adjoint(g: Array, x: Array, kind: str, n: int, axis: int, norm: str) -> Array:
    if kind == "rfft":
        g = g * (1 / multiplicities(n, axis, g))
    result = fourier(g, kind=INVERSE[kind], n=n, axis=axis, norm=OTHER_NORM[norm])
    return result * multiplicities(n, axis, result) if kind == "irfft" else result


def _shape_rule(x: Spec, kind: str, n: int, axis: int, norm: str) -> Spec:
    shape = (*x.shape[:axis], n // 2 + 1 if kind == "rfft" else n, *x.shape[axis + 1 :])
    if kind == "irfft":
        return Spec(shape, real_dtype(np.result_type(x.dtype, 1.0)))
    return Spec(shape, np.result_type(x.dtype, 1j))


# `kind` is one of NumPy's four functions in `INVERSE`. The signal has `n` points, and `x` has
# exactly the length that goes with that.
fourier: Primitive = linear(
    "fourier",
    lambda x, kind, n, axis, norm: getattr(np.fft, kind)(x, n, axis, norm),
    _adjoint,
    lambda x, axis, **params: fourier(x, axis=axis + 1, **params),
    _shape_rule,
)
