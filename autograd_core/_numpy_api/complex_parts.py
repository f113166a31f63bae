"""The parts of complex numbers, and the functions whose results are complex only where needed."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from .._core import Array, is_complex, read, state
from .._mutation.views import view
from .._ops import complex_parts as ops
from .arguments import floating, scalar_if_0d
from .dispatch import implements
from .tensor import as_tensor, refuse_traced


@implements(np.real)
def real(val: Array) -> Array:
    return view(ops.real, val) if is_complex(val.dtype) else val


@implements(np.imag)
def imag(val: Array) -> Array:
    if is_complex(val.dtype):
        return view(ops.imag, val)
    return np.broadcast_to(np.zeros_like(val, order="A"), val.shape)  # read-only, as in NumPy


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


def _deciding_the_dtype(x: Array, instead: str) -> Array:
    """The values of `x`. This raises under `jit` and `vmap`, which need fixed types."""
    refuse_traced(
        read(x),
        f"{state.call.label} gives a dtype that depends on the data, unlike {instead}. That",
    )
    return read(x).value


@implements(np.real_if_close)
def real_if_close(a: Array, tol: float = 100) -> Array:
    if not is_complex(a.dtype):
        return a
    return (
        a if is_complex(np.real_if_close(_deciding_the_dtype(a, "z.real"), tol).dtype) else real(a)
    )


def _widened(x: Array, is_outside: Callable[[Array], Array] = lambda x: x < 0) -> Array:
    """`x`, made complex if an element is outside the domain of a real function."""
    x = as_tensor(x)
    if is_complex(x.dtype) or not is_outside(_deciding_the_dtype(x, "a call on x + 0j")).any():
        return x
    return x.astype(np.complex64 if x.dtype.char in "fbBhH" else np.complex128)


def _emath(name: str, *domain: Callable[[Array], Array]) -> None:
    implements(getattr(np.emath, name))(lambda x: getattr(np, name)(_widened(x, *domain)))


for _name in ("sqrt", "log", "log2", "log10"):
    _emath(_name)
for _name in ("arcsin", "arccos", "arctanh"):
    _emath(_name, lambda x: abs(x) > 1)
implements(np.emath.logn)(lambda n, x: np.log(_widened(x)) / np.log(_widened(n)))


@implements(np.emath.power)
def power(x: Array, p: Array) -> Array:
    p = as_tensor(p)
    is_fraction = p.dtype.kind == "i" and (_deciding_the_dtype(p, "a float exponent") < 0).any()
    return _widened(x) ** (p * 1.0 if is_fraction else p)
