"""Numbers, arrays and names as short text."""

from __future__ import annotations

import cmath
import math
import re
import unicodedata
from collections.abc import Callable

import numpy as np

from .._core import Array, is_differentiable

_LONGEST_NAME = 200
_LONGEST_LIST = 3


def number(x: Array) -> str:
    """A whole number in full; any other to three figures, and at least two decimals.

    >>> [number(x) for x in (2.0, 0.5, 0.90929, -12.345, 3e-9, float("nan"))]
    ['2', '0.50', '0.909', '-12.35', '3e-9', 'NaN']
    >>> number(0.5 - 2j), number(1j), number(3 + 0j)
    ('0.50-2j', '1j', '3')
    """
    if np.iscomplexobj(x):
        return _from_parts(x, number)
    x = float(x)
    if not math.isfinite(x):
        return "NaN" if math.isnan(x) else str(x)
    if x.is_integer() and abs(x) < 1e6:
        return str(int(x))
    if not 1e-3 <= abs(x) < 1e4:
        digits, exponent = f"{x:.2e}".split("e")
        return f"{digits.rstrip('0').rstrip('.')}e{int(exponent)}"
    whole, decimals = f"{x:.{max(2, 2 - math.floor(math.log10(abs(x))))}f}".split(".")
    return f"{whole}.{decimals.rstrip('0').ljust(2, '0')}"


def constant(x: Array) -> str:
    """A number as it stands in a formula."""
    return _from_parts(x, constant) if np.iscomplexobj(x) else f"{float(x):.4g}"


def _from_parts(z: Array, write: Callable[[Array], str]) -> str:
    real, imag = write(z.real), f"{write(z.imag)}j"
    if not (z.real and z.imag):
        return imag if z.imag else real
    return f"{real}{'' if imag.startswith('-') else '+'}{imag}"


def needs_brackets(text: str) -> bool:
    """Whether a number has a sign or two parts, and so cannot stand after an operator."""
    return re.search(r"(?<!e)[-+]", text) is not None


def factor(x: Array) -> str:
    """A number that is safe to write after an operator."""
    text = number(x)
    return f"({text})" if needs_brackets(text) else text


def norm(x: Array) -> float:
    """The Euclidean norm, without overflow; NaN or inf if an element is."""
    if type(x) is np.ndarray and x.dtype.char in "fd":
        flat = x.ravel("K")
        squares = np.einsum("i,i", flat, flat, dtype=float)
        if 1e-280 < squares < math.inf:  # so no square that counts was out of range
            return math.sqrt(squares)
    size = np.abs(np.asarray(x, np.complex128 if np.iscomplexobj(x) else np.float64))
    peak = float(size.max(initial=0))
    if size.size == 1 or not 0 < peak < math.inf:
        return peak
    with np.errstate(under="ignore"):
        return min(peak * math.sqrt(np.square(size / peak).sum()), np.finfo(float).max.item())


def is_finite(x: Array) -> bool:
    return bool(np.isfinite(x).all()) if x.ndim else cmath.isfinite(x)


def agree(a: Array, b: Array, scale: float = 0) -> bool:
    """Whether they differ by no more than rounding, at the size of `b` or else at `scale`."""
    if np.shape(a) != b.shape or not is_differentiable(b.dtype):
        return np.array_equal(a, b)
    rounding = math.sqrt(np.finfo(b.dtype).eps)
    margin = rounding * max(scale, peak(b))
    is_near = np.abs(a - b).max(initial=0) <= margin
    return bool(is_near) or np.allclose(a, b, rounding, margin, equal_nan=True)


def peak(x: Array) -> float:
    """The size of the largest finite element."""
    sizes = np.abs(x)
    largest = float(sizes.max(initial=0))
    return largest if largest < math.inf else float(sizes[np.isfinite(sizes)].max(initial=0))


def shape(x: Array) -> str:
    return "×".join(map(str, x.shape)) if x.ndim > 1 else str(x.shape)


def _in_full(x: Array) -> str | None:
    if x.ndim == 0:
        return number(x)
    if x.ndim == 1 and x.size <= _LONGEST_LIST:
        return f"[{', '.join(map(number, x))}]"
    return None


def _faults(x: Array) -> list[str]:
    if is_finite(x):
        return []
    counts = {"NaN": np.isnan(x).sum(), "inf": np.isinf(x).sum()}
    return [f"{count:,} {fault}" for fault, count in counts.items() if count]


def value(x: Array) -> str:
    """The elements if they are few, else the shape."""
    return _in_full(x) or ", ".join([f"shape {shape(x)}", *_faults(x)])


def form(x: Array) -> str:
    """What is known of a value without its elements."""
    return f"shape {shape(x)}" if x.ndim else "scalar"


def gradient(x: Array) -> str:
    """The elements if they are few, else the norm."""
    return _in_full(x) or ", ".join(_faults(x)) or f"norm {number(norm(x))}"


def legible(name: str) -> str:
    """`name` as typed, except for the characters that XML cannot hold or a line cannot show."""
    if len(name) > _LONGEST_NAME:
        name = name[:_LONGEST_NAME] + "…"
    if name.isprintable():
        return name
    return "".join(
        ascii(letter)[1:-1] if unicodedata.category(letter) in ("Cc", "Cs", "Cn") else letter
        for letter in name
    )


def count(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'' if n == 1 else 's'}"
