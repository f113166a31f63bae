"""Split forms that write each element x + iy of a small matrix as the block [[x, -y], [y, x]].

Sums and products carry over, and so the real kernel gives the complex result. That doubles the
arithmetic, so large matrices are left to LAPACK.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ...._core import Array
from ...._ir.function import Value
from ...._ops import banded, linalg, matrix_functions
from ...passes.split_complex import Forms, Parts, Splitter, flattened

_MOST_ROWS = 12
_MOST_BAND_WORK = 4096  # rows times the square of the number of bands


def _rows(first: Array, second: Array) -> Array:
    """The rows of two matrices in turn."""
    *stack, m, n = first.shape
    return np.stack([first, second], -2).reshape(*stack, 2 * m, n)


def _columns(first: Array, second: Array) -> Array:
    return np.stack([first, second], -1).reshape(*first.shape[:-1], 2 * first.shape[-1])


def _embedded(re: Array, im: Array) -> Array:
    return _columns(_rows(re, im), _rows(-im, re))


def _parts(x: Array) -> tuple[Array, Array]:
    return x[..., ::2, :], x[..., 1::2, :]


def _expm(*parts: Array) -> tuple[Array, Array]:
    return _parts(matrix_functions.expm(*map(_embedded, parts[::2], parts[1::2]))[..., ::2])


def _cholesky(re: Array, im: Array) -> tuple[Array, Array]:
    is_below = np.tri(re.shape[-1], k=-1, dtype=bool)
    re, im = _parts(linalg.cholesky(_embedded(re, np.where(is_below, im, 0)))[..., ::2])
    return re, np.where(is_below, im, 0)


def _dense_form(builder: Splitter, value: Value, *operands: Any) -> Parts | None:
    if value.shape[-1] > _MOST_ROWS or len(operands) > 2:
        return None
    code = _cholesky if value.op is linalg.cholesky else _expm
    return Parts(*builder.traced(code, *flattened(operands)))


def _banded_form(builder: Splitter, value: Value, bands: Parts, b: Parts) -> Parts | None:
    count, n = bands.re.shape[-2:]
    if n * count**2 > _MOST_BAND_WORK:
        return None

    def solve(re: Array, im: Array, *b: Array) -> tuple[Array, Array]:
        zero = np.zeros((*re.shape[:-2], 1, n), re.dtype)
        even = np.concatenate([zero, _rows(re, im)], -2)
        odd = np.concatenate([_rows(-im, re), zero], -2)
        widths = {name: 2 * width + 1 for name, width in value.params.items()}
        return _parts(banded.solve_banded(_columns(even, odd), _rows(*b), **widths))

    return Parts(*builder.traced(solve, *bands, *b))


EMBEDDED_FORMS: Forms = {
    linalg.cholesky: _dense_form,
    matrix_functions.expm: _dense_form,
    banded.solve_banded: _banded_form,
}
