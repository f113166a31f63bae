"""Banded linear systems, in time and memory that are linear in their length.

Element `(i, j)` of the matrix is `bands[upper + i - j, j]`, as in LAPACK. Two corners are unused.
"""

from __future__ import annotations

import numpy as np

from .._core import Array, Primitive, spec_of
from .complex_parts import conj
from .linalg import each_matrix, stacked


def _solve_banded(bands: Array, b: Array, lower: int, upper: int) -> Array:
    from scipy import linalg  # the compiler imports this module, and does not need SciPy

    def solve(bands: Array, b: Array) -> Array:
        if len(b) == 1 and bands[upper, 0] == 0:  # SciPy would only divide
            raise np.linalg.LinAlgError("singular matrix")
        return linalg.solve_banded((lower, upper), bands, b, check_finite=False)

    return each_matrix(solve, solve_banded.shape_rule(spec_of(bands), spec_of(b)), bands, b)


def _shifts(x: Array, lower: int, upper: int) -> list[Array]:
    """For each band, the rows of `x` that its elements lie in. Those in the corners are zeros."""
    padded = np.pad(x, [(0, 0)] * (x.ndim - 2) + [(upper, lower), (0, 0)])
    return [padded[..., band : band + x.shape[-2], :] for band in range(lower + upper + 1)]


def _pullback(
    g: Array, x: Array, inputs: list[Array], wanted: list[bool], lower: int, upper: int
) -> list[Array]:
    bands = conj(inputs[0])
    columns = _shifts(bands.mT, upper, lower)
    transposed = np.stack([moved[..., -1 - band] for band, moved in enumerate(columns)], -2)
    to_b = solve_banded(transposed, g, lower=upper, upper=lower)
    if not wanted[0]:
        return [None, to_b]
    x = -conj(x)
    return [np.stack([(moved * x).sum(-1) for moved in _shifts(to_b, lower, upper)], -2), to_b]


solve_banded: Primitive = stacked(
    "solve_banded",
    _solve_banded,
    _pullback,
    lambda bands, b, **params: b,
    reads=lambda position: (0, 2),
    checks=True,
)
