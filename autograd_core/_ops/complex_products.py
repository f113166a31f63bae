"""A product of complex arrays, from the same product of their real and imaginary parts."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from .._core import Array, is_complex
from .complex_parts import from_parts


def parts_of(x: Array) -> list[Array]:
    """The real part, and the imaginary one if there is any."""
    return [x.real, x.imag] if is_complex(x.dtype) else [x]


def by_parts(
    product: Callable[[Array, Array], Array], lefts: Sequence[Array], rights: Sequence[Array]
) -> Array:
    """`product` takes real arrays, and is linear in each."""
    terms = [product(left, right) for left in lefts for right in rights]
    if len(terms) == 4:
        terms = [terms[0] - terms[3], terms[1] + terms[2]]
    return from_parts(*terms) if terms[1:] else terms[0]
