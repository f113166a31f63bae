"""`scipy.fft`: Fourier, cosine and sine transforms."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.fft
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from .._core import Array, is_complex
from .._numpy_api.arguments import floating, on_axis, shape_of
from .._numpy_api.fft import checked_norm, transform, transform_axes
from .._ops.complex_parts import from_parts
from .._ops.fft import OTHER_NORM, resized
from .._ops.shape import along
from ._wrapping import counterpart, scipys_own

__getattr__, __dir__ = scipys_own(__name__)

# Each type is twice the sum of x[j] * cos(π (j + a) (k + b) / (n + c)), or of the sines. Here are
# its a, b and c. The inverse has a and b the other way round.
_TYPES = {
    "dct": {1: (0, 0, -1), 2: (0.5, 0, 0), 3: (0, 0.5, 0), 4: (0.5, 0.5, 0)},
    "dst": {1: (1, 1, 1), 2: (0.5, 1, 0), 3: (1, 0.5, 0), 4: (0.5, 0.5, 0)},
}


def _checked(x: Any, plan: Any, name: str) -> Array:
    """`x` in SciPy's precision. `overwrite_x` and `workers` change no value, and go unused."""
    if plan is not None:
        raise NotImplementedError(f"scipy.fft.{name} takes no plan. Leave it out.")
    x = floating(x)
    return x.astype(np.float32) if x.dtype == np.float16 else x


def _lengths_and_axes(x: Array, s: Any, axes: Any, name: str) -> tuple[list[Any], tuple[int, ...]]:
    """A length is None where `s` is not given."""
    lengths = None if s is None else shape_of(s)
    if axes is None:
        axes = range(-(x.ndim if lengths is None else len(lengths)), 0)
    axes = normalize_axis_tuple(axes, x.ndim, f"the axes of scipy.fft.{name}")
    if lengths is None:
        return [None] * len(axes), axes
    if len(lengths) != len(axes):
        raise ValueError(f"scipy.fft.{name}: s has {len(lengths)} lengths for {len(axes)} axes.")
    return [x.shape[axis] if n == -1 else n for n, axis in zip(lengths, axes, strict=True)], axes


def _trigonometric(
    name: str, x: Array, type: int, n: Any, axis: int, norm: Any, orthogonalize: Any
) -> Array:
    """A cosine or sine transform along one axis, as a Fourier transform of twice the length."""
    call, family = f"scipy.fft.{name}", "dct" if "dct" in name else "dst"
    axis, norm = normalize_axis_index(axis, x.ndim, call), checked_norm(norm, call)
    is_orthogonal = norm == "ortho" if orthogonalize is None else bool(orthogonalize)
    if is_complex(x.dtype):
        if is_orthogonal != (norm == "ortho"):
            raise ValueError(
                f"{call}: SciPy ignores orthogonalize for complex values. Transform the real and "
                "imaginary parts one by one."
            )
        parts = (_trigonometric(name, y, type, n, axis, norm, None) for y in (x.real, x.imag))
        return from_parts(*parts)
    if type not in _TYPES[family]:
        raise ValueError(f"{call}: type must be 1, 2, 3 or 4, not {type!r}.")
    a, b, c = _TYPES[family][type]
    if name.startswith("i"):
        a, b, norm = b, a, OTHER_NORM[norm]
    (n,) = shape_of(x.shape[axis] if n is None else n)
    if min(n, half := n + c) < 1:
        raise ValueError(f"{call} of type {type} needs more points along axis {axis} than {n}.")

    def times(y: Array, factors: Array) -> Array:
        if np.all(factors == 1):
            return y
        dtype = np.result_type(x.dtype, 1j) if is_complex(factors.dtype) else x.dtype
        return y * on_axis(factors.astype(dtype), axis, x.ndim)

    # A point on an axis of symmetry counts once in the whole period, and the others twice.
    j, k = np.arange(n) + a, np.arange(n) + b
    before = np.where(j % half, 1, 0.5**0.5 if is_orthogonal else 0.5)
    after = np.where(k % half, 2, 2**0.5 if is_orthogonal else 2) * (1 if family == "dct" else 1j)
    if b % 1:
        before = before * np.exp(-1j * np.pi * b * (j - a) / half)
    signal = times(resized(x, n, axis), before)
    spectrum = transform("fft" if b % 1 else "rfft", signal, 2 * half, axis, norm, call)
    terms = spectrum[along(axis, slice(int(b), int(b) + n))]
    return times(terms, after * np.exp(-1j * np.pi * a * k / half)).real


def _named(name: str, function: Callable[..., Array]) -> Callable[..., Array]:
    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"`scipy.fft.{name}`, with derivatives."
    return counterpart(getattr(scipy.fft, name))(function)


def _fourier(name: str) -> Callable[..., Array]:
    def function(
        x: Any,
        n: Any = None,
        axis: int = -1,
        norm: Any = None,
        overwrite_x: bool = False,
        workers: Any = None,
        *,
        plan: Any = None,
    ) -> Array:
        return transform(name, _checked(x, plan, name), n, axis, norm, f"scipy.fft.{name}")

    return _named(name, function)


def _fourier_over_axes(name: str) -> Callable[..., Array]:
    default = (-2, -1) if name.endswith("2") else None

    def function(
        x: Any,
        s: Any = None,
        axes: Any = default,
        norm: Any = None,
        overwrite_x: bool = False,
        workers: Any = None,
        *,
        plan: Any = None,
    ) -> Array:
        x = _checked(x, plan, name)
        lengths, axes = _lengths_and_axes(x, s, axes, name)
        return transform_axes(name[:-1], x, lengths, axes, norm, f"scipy.fft.{name}")

    return _named(name, function)


def _real(name: str) -> Callable[..., Array]:
    def function(
        x: Any,
        type: int = 2,
        n: Any = None,
        axis: int = -1,
        norm: Any = None,
        overwrite_x: bool = False,
        workers: Any = None,
        orthogonalize: Any = None,
    ) -> Array:
        return _trigonometric(name, _checked(x, None, name), type, n, axis, norm, orthogonalize)

    return _named(name, function)


def _real_over_axes(name: str) -> Callable[..., Array]:
    def function(
        x: Any,
        type: int = 2,
        s: Any = None,
        axes: Any = None,
        norm: Any = None,
        overwrite_x: bool = False,
        workers: Any = None,
        orthogonalize: Any = None,
    ) -> Array:
        x = _checked(x, None, name)
        for n, axis in zip(*_lengths_and_axes(x, s, axes, name), strict=True):
            x = _trigonometric(name, x, type, n, axis, norm, orthogonalize)
        return x

    return _named(name, function)


_KINDS = ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft")
fft, ifft, rfft, irfft, hfft, ihfft = map(_fourier, _KINDS)
fft2, ifft2, rfft2, irfft2, hfft2, ihfft2 = (_fourier_over_axes(f"{kind}2") for kind in _KINDS)
fftn, ifftn, rfftn, irfftn, hfftn, ihfftn = (_fourier_over_axes(f"{kind}n") for kind in _KINDS)
dct, idct, dst, idst = map(_real, ("dct", "idct", "dst", "idst"))
dctn, idctn, dstn, idstn = map(_real_over_axes, ("dctn", "idctn", "dstn", "idstn"))
fftshift, ifftshift = np.fft.fftshift, np.fft.ifftshift
