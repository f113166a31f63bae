"""The standard's `linalg` extension."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._numpy_api.dispatch import RULES
from .._numpy_api.tensor import Tensor, as_tensor
from ._naming import binary, unary
from ._types import DType

__all__ = """
    cholesky cross det diagonal eig eigh eigvals eigvalsh inv matmul matrix_norm matrix_power
    matrix_rank matrix_transpose outer pinv qr slogdet solve svd svdvals tensordot trace vecdot
    vector_norm
""".split()  # noqa: SIM905

det = unary(np.linalg.det)
eigh = unary(np.linalg.eigh)
eigvalsh = unary(np.linalg.eigvalsh)
inv = unary(np.linalg.inv)
matrix_transpose = unary(np.matrix_transpose)
slogdet = unary(np.linalg.slogdet)
svdvals = unary(np.linalg.svdvals)
matmul = binary(np.matmul)
outer = binary(np.linalg.outer)
solve = binary(np.linalg.solve)


def _complex(x: Tensor) -> Tensor:
    return as_tensor(x, np.result_type(x.dtype, np.complex64))


def cholesky(x: Tensor, /, *, upper: bool = False) -> Tensor:
    """The lower or upper Cholesky factor of each matrix."""
    return RULES[np.linalg.cholesky](as_tensor(x), upper=upper)


def cross(x1: Tensor, x2: Tensor, /, *, axis: int = -1) -> Tensor:
    """The cross products of vectors of length 3."""
    return RULES[np.linalg.cross](as_tensor(x1), as_tensor(x2), axis=axis)


def diagonal(x: Tensor, /, *, offset: int = 0) -> Tensor:
    """A diagonal of each matrix."""
    return RULES[np.linalg.diagonal](as_tensor(x), offset=offset)


def eig(x: Tensor, /) -> tuple[Tensor, Tensor]:
    """The eigenvalues and eigenvectors of each matrix. They are complex, whatever their values."""
    found = RULES[np.linalg.eig](as_tensor(x))
    return found._make(map(_complex, found))


def eigvals(x: Tensor, /) -> Tensor:
    """The eigenvalues of each matrix. They are complex, whatever their values."""
    return _complex(RULES[np.linalg.eigvals](as_tensor(x)))


def matrix_norm(x: Tensor, /, *, keepdims: bool = False, ord: Any = "fro") -> Tensor:
    """A norm of each matrix."""
    return RULES[np.linalg.matrix_norm](as_tensor(x), keepdims=keepdims, ord=ord)


def matrix_power(x: Tensor, n: int, /) -> Tensor:
    """Each matrix to a whole power."""
    return RULES[np.linalg.matrix_power](as_tensor(x), n)


def matrix_rank(x: Tensor, /, *, rtol: Any = None) -> Tensor:
    """How many singular values of each matrix are above `rtol` times the largest."""
    return as_tensor(RULES[np.linalg.matrix_rank](as_tensor(x), rtol=rtol))


def pinv(x: Tensor, /, *, rtol: Any = None) -> Tensor:
    """The pseudo-inverse of each matrix."""
    return RULES[np.linalg.pinv](as_tensor(x), rtol=rtol)


def qr(x: Tensor, /, *, mode: str = "reduced") -> tuple[Tensor, Tensor]:
    """The factors `Q` and `R` of each matrix."""
    return RULES[np.linalg.qr](as_tensor(x), mode)


def svd(x: Tensor, /, *, full_matrices: bool = True) -> tuple[Tensor, Tensor, Tensor]:
    """The factors `U`, `S` and `Vh` of each matrix."""
    return RULES[np.linalg.svd](as_tensor(x), full_matrices)


def tensordot(x1: Tensor, x2: Tensor, /, *, axes: Any = 2) -> Tensor:
    """The sum of products over pairs of axes."""
    return RULES[np.tensordot](as_tensor(x1), as_tensor(x2), axes)


def trace(x: Tensor, /, *, offset: int = 0, dtype: DType = None) -> Tensor:
    """The sum of a diagonal of each matrix."""
    return RULES[np.linalg.trace](as_tensor(x), offset=offset, dtype=dtype)


def vecdot(x1: Tensor, x2: Tensor, /, *, axis: int = -1) -> Tensor:
    """The sum of `conj(x1) * x2` along an axis."""
    return RULES[np.linalg.vecdot](as_tensor(x1), as_tensor(x2), axis=axis)


def vector_norm(x: Tensor, /, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Tensor:
    """A norm of the vectors along some axes, or of all elements."""
    return RULES[np.linalg.vector_norm](as_tensor(x), axis=axis, keepdims=keepdims, ord=ord)
