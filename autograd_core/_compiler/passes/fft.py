"""Rewrites a Fourier transform of any length as short ones on real and imaginary parts.

A back end then needs one kernel, and the products with constants fuse with the loops around them.
"""

from __future__ import annotations

import functools
import math
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ..._core import Array, Spec
from ..._ir.function import Value
from ..._ops.elementwise import chain
from ..._ops.fft import OTHER_NORM, multiplicities, resized
from ..._ops.shape import along
from .operations import Unlisted
from .split_complex import Parts, Splitter

Signal: TypeAlias = tuple[Array, ...]  # the real part, and the imaginary part if there is one

_LONGEST = 2048  # points in a short transform, which keeps its signals on the stack
_LARGEST_RADIX = 100  # a prime factor costs as many operations for each point
_ENOUGH_SIGNALS = 8  # to fill a vector
_TOO_SHORT_TO_SPLIT = 32
_TOO_SMALL_TO_HALVE = 512  # elements


class Transform(NamedTuple):
    """The first `terms` of a transform, times `scale`. If `parts` is 1, only their real parts.

    Zeros follow the signal, up to `n` points. Term `n` is term 0 again.
    """

    n: int
    axis: int
    is_inverse: bool
    terms: int
    scale: float = 1.0
    parts: int = 2


def _short_fft(*x: Array, wanted: Transform) -> Signal:
    n, axis, is_inverse, terms, scale, parts = wanted
    z = np.fft.fft(x[0] + 1j * x[1] if len(x) > 1 else x[0], n, axis)
    z = scale * z.take(np.arange(terms) * (-1 if is_inverse else 1), axis, mode="wrap")
    return (z.real, z.imag)[:parts]


def _shape_rule(x: Spec, *_: Spec, wanted: Transform) -> Any:
    return (Spec(_with_axis(x.shape, wanted.axis, wanted.terms), x.dtype),) * wanted.parts


short_fft = Unlisted("short_fft", _short_fft, _shape_rule)


def fourier_form(builder: Splitter, value: Value, x: Parts | Value) -> Parts | Value:
    """The split form of `fourier`."""
    re, im = builder.parts(x, value.dtype)
    given = (re,) if builder.vanishes(im) else (re, im)
    results = builder.traced(functools.partial(in_parts, **value.params), *given)
    return Parts(*results) if len(results) > 1 else results[0]


def in_parts(*x: Array, kind: str, n: int, axis: int, norm: str) -> Signal:
    """What `fourier` gives, from and to a `Signal`."""
    is_inverse = kind.startswith("i")
    scales = {"backward": 1.0, "ortho": n**-0.5, "forward": 1 / n}
    wanted = Transform(n, axis, is_inverse, n, scales[OTHER_NORM[norm] if is_inverse else norm])
    if kind in ("fft", "ifft"):
        return _transformed(x, wanted)
    is_halved = n % 2 == 0 and x[0].size // x[0].shape[axis] * n > _TOO_SMALL_TO_HALVE
    return (_to_real if is_inverse else _from_real)(x, wanted, is_halved)


# A real signal can be halved: its even and odd points are the parts of a complex one. Terms 0 and
# n / 2 of its spectrum are real, and `chain` makes their imaginary parts 0, whatever they held.


def _from_real(x: Signal, wanted: Transform, is_halved: bool) -> Signal:
    n, axis = wanted[:2]
    wanted = wanted._replace(terms=n // 2 + 1)
    if is_halved:
        halves = tuple(x[0][along(axis, slice(first, None, 2))] for first in (0, 1))
        z = _transformed(halves, wanted._replace(n=n // 2, scale=wanted.scale / 2))
        factors = -1j * roots_of_unity(np.arange(wanted.terms), n)
        re, im = _with_mirror(z, tuple(np.flip(part, axis) for part in z), factors, axis)
    else:
        re, im = _transformed(x, wanted)
    return re, chain(im, multiplicities(n, axis, im) - 1) + 0.0  # the angle of -1 - 0j is -π


def _to_real(x: Signal, wanted: Transform, is_halved: bool) -> Signal:
    n, axis = wanted[:2]
    counts = multiplicities(n, axis, x[0])
    if not is_halved or len(x) == 1:  # a term and its conjugate add up to twice its real part
        x = (x[0] * counts, *(chain(im, 2 * (counts - 1)) for im in x[1:]))
        return _transformed(x, wanted._replace(parts=1))
    keys = along(axis, slice(-1)), along(axis, slice(None, 0, -1))
    z, mirror = ((x[0][key], chain(x[1][key], counts[:-1] - 1)) for key in keys)
    z = _with_mirror(z, mirror, 1j * roots_of_unity(-np.arange(n // 2), n), axis)
    halves = _transformed(z, wanted._replace(n=n // 2, terms=n // 2))
    return (np.stack(halves, axis + 1).reshape(_with_axis(x[0].shape, axis, n)),)


def _with_mirror(z: Signal, mirror: Signal, factors: Array, axis: int) -> Signal:
    """z + conj(mirror) + factors * (z - conj(mirror))."""
    re, im = _times((z[0] - mirror[0], z[1] + mirror[1]), factors, axis)
    return z[0] + mirror[0] + re, z[1] - mirror[1] + im


def _transformed(x: Signal, wanted: Transform) -> Signal:
    n, axis, is_inverse, terms, scale, _ = wanted
    if max(prime_factors(n), default=1) > _LARGEST_RADIX:
        return _by_convolution(x, wanted)
    shape, rows = x[0].shape, next(rows for rows in range(math.isqrt(n), 0, -1) if n % rows == 0)
    has_enough = x[0].size >= _ENOUGH_SIGNALS * shape[axis]
    if n <= _LONGEST and (has_enough or n <= _TOO_SHORT_TO_SPLIT or rows == 1):
        return short_fft(*x, wanted=wanted)

    # Cooley and Tukey's step: as a matrix, one signal is a batch of columns and a batch of rows.
    columns = n // rows
    filled, needed = -(-shape[axis] // columns), -(-terms // rows)
    matrices = _with_axis(shape, axis, filled, columns)
    x = tuple(resized(part, filled * columns, axis).reshape(matrices) for part in x)
    x = _transformed(x, Transform(rows, axis, is_inverse, rows))
    powers = np.outer(np.arange(rows), np.arange(columns) * (-1 if is_inverse else 1))
    x = tuple(
        y.swapaxes(axis, axis + 1) for y in _times(x, scale * roots_of_unity(powers, n), axis)
    )
    x = _transformed(x, wanted._replace(n=columns, terms=needed, scale=1.0))
    return tuple(resized(y.reshape(_with_axis(shape, axis, needed * rows)), terms, axis) for y in x)


def _by_convolution(x: Signal, wanted: Transform) -> Signal:
    """Bluestein's method. As 2jk = j² + k² - (k - j)², a transform is a convolution."""
    n, axis, is_inverse, terms, scale, parts = wanted
    given = x[0].shape[axis]
    lags = np.arange(1 - given, terms)
    length = min(odd << (-(-lags.size // odd) - 1).bit_length() for odd in (1, 3, 5, 9, 15, 25))
    chirp = roots_of_unity(np.arange(n + 1) ** 2 * (-1 if is_inverse else 1), 2 * n)
    taps = np.zeros(length, complex)
    taps[lags] = chirp[abs(lags)].conj()
    x = _transformed(_times(x, chirp[:given], axis), Transform(length, axis, False, length))
    x = _times(x, np.fft.fft(taps) * (scale / length), axis)
    x = _transformed(x, Transform(length, axis, True, terms))
    return _times(x, chirp[:terms], axis)[:parts]


def _times(x: Signal, factors: Array, axis: int) -> Signal:
    """The product with complex constants, whose first axis is `axis`."""
    factors = factors.reshape(factors.shape + (1,) * (x[0].ndim - axis - factors.ndim))
    a, b = (part.astype(x[0].dtype) for part in (factors.real, factors.imag))
    return (x[0] * a - x[1] * b, x[0] * b + x[1] * a) if len(x) > 1 else (x[0] * a, x[0] * b)


def _with_axis(shape: tuple[int, ...], axis: int, *lengths: int) -> tuple[int, ...]:
    return (*shape[:axis], *lengths, *shape[axis + 1 :])


def roots_of_unity(powers: Array, n: int) -> Array:
    """exp(-2πi powers / n). Whole right angles are taken out first, so that no digit is lost."""
    quarters, rest = np.divmod(4 * (powers % n) + n // 2, n)
    return np.array([1, -1j, -1, 1j])[quarters % 4] * np.exp(-0.5j * np.pi * ((rest - n // 2) / n))


def prime_factors(n: int) -> list[int]:
    """From the smallest up."""
    factors = []
    for divisor in range(2, math.isqrt(n) + 1):
        while n % divisor == 0:
            factors.append(divisor)
            n //= divisor
    return factors + [n] * (n > 1)
