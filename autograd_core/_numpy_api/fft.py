"""`np.fft`. Each transform is a series of transforms along one axis, in NumPy's own order."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from .._core import Array, is_complex
from .._ops.complex_parts import conj
from .._ops.fft import OTHER_NORM, fourier, resized
from .arguments import shape_of
from .assignment import store
from .dispatch import implements
from .tensor import as_tensor
from .warning import warn


def checked_norm(norm: Any, call: str) -> str:
    if norm is not None and norm not in tuple(OTHER_NORM):
        raise ValueError(f"{call}: norm must be 'backward', 'ortho' or 'forward', not {norm!r}.")
    return norm or "backward"


def transform(kind: str, x: Array, n: Any, axis: Any, norm: Any, call: str) -> Array:
    """What `np.fft`'s function `kind` gives for one axis. Errors name `call`."""
    is_to_real, is_from_real = kind in ("irfft", "hfft"), kind in ("rfft", "ihfft")
    axis, norm = normalize_axis_index(axis, x.ndim, call), checked_norm(norm, call)
    if n is None:
        n = 2 * (x.shape[axis] - 1) if is_to_real else x.shape[axis]
    if (n := operator.index(n)) < 1:
        raise ValueError(f"{call} needs at least one point along axis {axis}, not {n}.")
    if is_from_real and is_complex(x.dtype):
        raise TypeError(f"{call} takes real values, not {x.dtype}. Use a complex transform.")
    if is_to_real and x.dtype != np.float16:  # only a complex transform has a form in C
        x = x.astype(np.result_type(x.dtype, 1j), copy=False)
    x = resized(x, n // 2 + 1 if is_to_real else n, axis)
    if kind == "hfft":
        return fourier(conj(x), kind="irfft", n=n, axis=axis, norm=OTHER_NORM[norm])
    if kind == "ihfft":
        return conj(fourier(x, kind="rfft", n=n, axis=axis, norm=OTHER_NORM[norm]))
    return fourier(x, kind=kind, n=n, axis=axis, norm=norm)


def transform_axes(kind: str, x: Array, lengths: Any, axes: Any, norm: Any, call: str) -> Array:
    """The transform `kind` along the last of `axes`, and a complex one along each of the others."""
    if not len(axes) and kind not in ("fft", "ifft"):
        raise IndexError(f"{call} needs at least one axis to transform.")
    kinds = ["ifft" if kind.startswith("i") else "fft"] * (len(axes) - 1) + [kind]
    steps = list(zip(kinds, lengths, axes, strict=False))
    for each, n, axis in steps if kind in ("irfft", "hfft") else reversed(steps):
        x = transform(each, x, n, axis, norm, call)
    return x


def _lengths_and_axes(kind: str, x: Array, s: Any, axes: Any, call: str) -> tuple[Any, Any]:
    if axes is None and s is not None:
        warn(f"{call}: NumPy has deprecated s without axes. Pass both.", DeprecationWarning)
    if axes is None:
        axes = range(x.ndim) if s is None else range(-len(s), 0)
    given = [x.shape[normalize_axis_index(axis, x.ndim, call)] for axis in axes]
    if s is None:
        return [*given[:-1], 2 * (given[-1] - 1)] if kind == "irfft" and given else given, axes
    if len(s) != len(axes):
        raise ValueError(f"{call}: s has {len(s)} lengths, but there are {len(axes)} axes.")
    if any(n is None for n in s):
        warn(f"{call}: NumPy has deprecated None in s. Give the length.", DeprecationWarning)
    return [whole if n == -1 else n for n, whole in zip(s, given, strict=True)], axes


def _over_one_axis(kind: str) -> Callable[..., Array]:
    def rule(a: Array, n: Any = None, axis: Any = -1, norm: Any = None, out: Any = None) -> Array:
        result = transform(kind, as_tensor(a), n, axis, norm, f"np.fft.{kind}")
        return result if out is None else store(out, result)

    return rule


def _over_axes(kind: str, name: str, default: Any) -> Callable[..., Array]:
    def rule(a: Any, s: Any = None, axes: Any = default, norm: Any = None, out: Any = None) -> Any:
        x, call = as_tensor(a), f"np.fft.{name}"
        result = transform_axes(kind, x, *_lengths_and_axes(kind, x, s, axes, call), norm, call)
        return result if out is None else store(out, result)

    return rule


def _shift(direction: int) -> Callable[..., Array]:
    def rule(x: Array, axes: Any = None) -> Array:
        axes = tuple(range(x.ndim)) if axes is None else shape_of(axes)
        return np.roll(x, [direction * (x.shape[axis] // 2) for axis in axes], axes)

    return rule


for _kind in ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft"):
    implements(getattr(np.fft, _kind))(_over_one_axis(_kind))
for _kind in ("fft", "ifft", "rfft", "irfft"):
    for _name, _axes in (f"{_kind}2", (-2, -1)), (f"{_kind}n", None):
        implements(getattr(np.fft, _name))(_over_axes(_kind, _name, _axes))
implements(np.fft.fftshift)(_shift(1))
implements(np.fft.ifftshift)(_shift(-1))
