"""The parts of complex numbers: real, imaginary and the angle. Real numbers have them too."""

from __future__ import annotations

import numpy as np

from .._core import Array, is_complex, read
from .._mutation.views import view
from .._ops import complex_parts as ops
from .arguments import floating, scalar_if_0d
from .dispatch import implements
from .tensor import refuse_traced


@implements(np.real)
def real(val: Array) -> Array:
    return view(ops.real, val) if is_complex(val.dtype) else val


@implements(np.imag)
def imag(val: Array) -> Array:
    if is_complex(val.dtype):
        return view(ops.imag, val)
    return np.broadcast_to(np.zeros_like(val, order="A"), val.shape)  # read-only, as in NumPy


@implements(np.real_if_close)
def real_if_close(a: Array, tol: float = 100) -> Array:
    if not is_complex(a.dtype):
        return a
    node = read(a)
    refuse_traced(node, "np.real_if_close gives a dtype that depends on the data. That")
    return a if is_complex(np.real_if_close(node.value, tol).dtype) else real(a)


@implements(np.angle)
def angle(z: Array, deg: bool = False) -> Array:
    if is_complex(z.dtype):
        z = np.where(z == 0, z.detach(), z)  # at 0 the gradient is 0, as that of abs is
        radians = np.arctan2(z.imag, z.real)
        return radians * (180 / np.pi) if deg else radians
    half_turns = np.signbit(z).astype(floating(z).dtype)
    return half_turns * (180 if deg else np.pi) + 0 * np.sign(z)  # the second term keeps a NaN


@implements(np.isreal)
def isreal(x: Array) -> Array:
    return imag(x) == 0 if is_complex(x.dtype) else scalar_if_0d(np.ones_like(x, bool))


@implements(np.iscomplex)
def iscomplex(x: Array) -> Array:
    return imag(x) != 0 if is_complex(x.dtype) else scalar_if_0d(np.zeros_like(x, bool))
