"""Taking complex numbers apart and putting them together."""

from __future__ import annotations

import numpy as np

from .._core import Array, is_complex
from .elementwise import Elementwise, conj
from .linear import reads_nothing

__all__ = ["adjoint", "as_pairs", "conj", "from_pairs", "from_parts", "imag", "real", "times_i"]


def adjoint(x: Array) -> Array:
    """The conjugate transpose of each matrix."""
    return conj(x).mT


def times_i(z: Array) -> Array:
    """`1j * z`, exactly: a complex product would turn an inf into NaN and lose a zero's sign."""
    return from_parts(-imag(z), real(z))


def as_pairs(x: Array) -> Array:
    """A complex value as real numbers, on a new last axis of length 2. A real one is unchanged."""
    return np.stack([real(x), imag(x)], -1) if is_complex(x.dtype) else x


def from_pairs(pairs: Array) -> Array:
    return from_parts(pairs[..., 0], pairs[..., 1])


def _from_parts(re: Array, im: Array) -> Array:
    shape, dtype = np.broadcast_shapes(re.shape, im.shape), np.result_type(re, im, np.complex64)
    z = np.empty_like(re if re.shape == shape else im, dtype, shape=shape)
    z.real, z.imag = re, im
    return z[()]


# Both inputs are real arrays of one dtype, and not Python numbers.
from_parts: Elementwise = Elementwise(
    "from_parts",
    _from_parts,
    pullback=lambda g, out, inputs, wanted: (real(g), imag(g)),
    reads=reads_nothing,
)
# The input of these two is complex.
real: Elementwise = Elementwise(
    "real",
    lambda z: z.real,
    pullback=lambda g, out, inputs, wanted: (g,),
    reads=reads_nothing,
    write_back=lambda base, view: from_parts(view, imag(base)),
    takes_complex=True,
)
imag: Elementwise = Elementwise(
    "imag",
    lambda z: z.imag,
    pullback=lambda g, out, inputs, wanted: (from_parts(g.dtype.type(0), g),),
    reads=reads_nothing,
    write_back=lambda base, view: from_parts(real(base), view),
    takes_complex=True,
)
