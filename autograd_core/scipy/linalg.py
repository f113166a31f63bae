"""`scipy.linalg`: systems, factorisations, functions of matrices and structured matrices.

The `overwrite_*` arguments only permit SciPy to reuse memory, so here they change nothing.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.linalg

from .._core import Array, Primitive, real_dtype, spec_of
from .._numpy_api.arguments import floating, is_traced, require
from .._numpy_api.linalg import linear_system, matrices, real_if_possible
from .._numpy_api.shapes import at_least
from .._numpy_api.tensor import as_tensor
from .._ops import banded, matrix_functions, nonsymmetric, spectral
from .._ops import linalg as ops
from .._ops.complex_parts import adjoint, conj
from .._ops.indexing import in_range
from .._ops.lu import exchange_rows
from .._ops.lu import lu_factor as pivoted_lu
from ._wrapping import counterpart, scipys_own

__getattr__, __dir__ = scipys_own(__name__)

_KEEPS_UNREAD = bool(scipy.linalg.cho_factor(np.eye(2) + 1)[0][1, 0])  # before SciPy 1.18


def _checked(name: str, x: Array, check_finite: bool) -> Array:
    """`x` as a tensor of a type that LAPACK has."""
    x = floating(x)
    if check_finite:
        message = f"{name}: an array holds inf or NaN. To pass those on, use check_finite=False."
        require(np.isfinite(x).all(), message)
    return x.astype(np.float32) if x.dtype == np.float16 else x


def _square(name: str, a: Array, check_finite: bool) -> Array:
    return matrices(_checked(name, a, check_finite), name, square=True)


def _system(
    name: str, a: Array, b: Array, check_finite: bool
) -> tuple[Array, Array, Callable[[Array], Array]]:
    """`a`, the columns of `b`, and a function that makes a solution a vector if `b` is one."""
    b = _checked(name, b, check_finite)
    a, columns = linear_system(name, _square(name, a, check_finite), b)
    return a, columns, lambda x: x[..., 0] if b.ndim == 1 else x


def _refuse(name: str, fix: str, **is_given: Any) -> None:
    for argument in filter(is_given.get, is_given):
        raise TypeError(f"scipy.linalg.{name} cannot take a tensor with this `{argument}`. {fix}.")


def _triangular(a: Array, b: Array, lower: bool, unit: bool = False, trans: Any = 0) -> Array:
    if trans not in (0, 1, 2, "N", "T", "C"):
        raise ValueError(f"trans must be 0, 1, 2, 'N', 'T' or 'C', not {trans!r}.")
    if trans not in (0, "N"):
        a, lower = a.mT if trans in (1, "T") else adjoint(a), not lower
    return ops.solve_triangular(a, b, lower=bool(lower), unit_diagonal=bool(unit))


def _with_cholesky(factor: Array, b: Array, lower: bool) -> Array:
    half = _triangular(factor, b, lower, trans="N" if lower else "C")
    return _triangular(factor, half, lower, trans="C" if lower else "N")


def _with_structure(a: Array, b: Array, assume_a: Any, lower: bool, transposed: bool) -> Array:
    """Solve a system, reading only those elements of `a` that SciPy reads."""
    if assume_a in ("upper triangular", "lower triangular"):
        return _triangular(a, b, assume_a == "lower triangular", trans=int(transposed))
    if transposed:
        a, lower = a.mT, not lower
    if assume_a in ("pos", "positive definite"):
        return _with_cholesky(np.linalg.cholesky(a, upper=not lower), b, lower)
    if assume_a in ("diagonal", "tridiagonal"):
        width, n = int(assume_a == "tridiagonal"), a.shape[-1]
        rows = np.clip(np.arange(n) + np.arange(-width, width + 1)[:, None], 0, n - 1)
        return banded.solve_banded(a[..., rows, np.arange(n)], b, lower=width, upper=width)
    if assume_a in ("sym", "symmetric"):
        a = np.where(np.tri(a.shape[-1], dtype=bool) == bool(lower), a, a.mT)
    elif assume_a in ("her", "hermitian"):
        a = ops.mirrored(a if lower else adjoint(a))
    elif assume_a not in (None, "gen", "general", "banded"):
        raise ValueError(f"assume_a={assume_a!r} is not a structure that SciPy knows. Use 'gen'.")
    return ops.solve(a, b)


@counterpart(scipy.linalg.solve)
def solve(
    a: Array,
    b: Array,
    lower: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    assume_a: str | None = None,
    transposed: bool = False,
) -> Array:
    """Solve `a @ x = b`. Elements that `assume_a` and `lower` leave unread have a gradient of 0."""
    a, b = at_least(a, 2), at_least(b, 1)
    if a.shape == (1, 1) and b.shape[-min(b.ndim, 2)] != 1:  # SciPy divides any b by a scalar
        return solve(a, b.reshape(1, b.size), check_finite=check_finite).reshape(b.shape)
    a, columns, like_b = _system("solve", a, b, check_finite)
    return like_b(_with_structure(a, columns, assume_a, lower, bool(transposed)))


@counterpart(scipy.linalg.inv)
def inv(
    a: Array,
    overwrite_a: bool = False,
    check_finite: bool = True,
    *,
    assume_a: str | None = None,
    lower: bool = False,
) -> Array:
    """The inverse. `assume_a` and `lower` say which elements are read, as in `solve`."""
    a = _square("inv", a, check_finite)
    return _with_structure(a, np.eye(a.shape[-1], dtype=a.dtype), assume_a, lower, False)


@counterpart(scipy.linalg.solve_triangular)
def solve_triangular(
    a: Array,
    b: Array,
    trans: Any = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Array:
    """Solve a system with one triangle of `a`, or with its transpose (1) or its adjoint (2)."""
    a, columns, like_b = _system("solve_triangular", a, b, check_finite)
    return like_b(_triangular(a, columns, lower, unit_diagonal, trans))


@counterpart(scipy.linalg.cholesky)
def cholesky(
    a: Array, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> Array:
    """The Cholesky factor. Unlike NumPy's, it reads and gives the upper triangle by default."""
    return np.linalg.cholesky(_square("cholesky", at_least(a, 2), check_finite), upper=not lower)


@counterpart(scipy.linalg.cho_factor)
def cho_factor(
    a: Array, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> tuple[Array, bool]:
    """The factor for `cho_solve`. The other triangle holds what SciPy's does: 0, or that of `a`."""
    a = _square("cho_factor", at_least(a, 2), check_finite)
    is_read = np.tri(a.shape[-1], dtype=bool)
    factor = np.linalg.cholesky(a, upper=not lower)
    return np.where(is_read if lower else is_read.T, factor, a if _KEEPS_UNREAD else 0), lower


@counterpart(scipy.linalg.cho_solve)
def cho_solve(
    c_and_lower: tuple[Array, Any], b: Array, overwrite_b: bool = False, check_finite: bool = True
) -> Array:
    """Solve `a @ x = b`, given `cho_factor(a)`."""
    c, lower = c_and_lower
    c, columns, like_b = _system("cho_solve", c, b, check_finite)
    if not isinstance(lower, int | np.bool):  # a flag for each matrix, or one that is traced
        is_lower = as_tensor(lower)[..., None, None] != 0
        c, lower = np.where(is_lower, c, adjoint(c)), True
    return like_b(_with_cholesky(c, columns, bool(lower)))


@counterpart(scipy.linalg.lu_factor)
def lu_factor(a: Array, overwrite_a: bool = False, check_finite: bool = True) -> Any:
    """L and U in one matrix, and the row exchanges. The derivative holds those exchanges fixed."""
    return pivoted_lu(matrices(_checked("lu_factor", a, check_finite), "lu_factor"))


@counterpart(scipy.linalg.lu_solve)
def lu_solve(
    lu_and_piv: tuple[Array, Array],
    b: Array,
    trans: int = 0,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Array:
    """Solve a system with `a`, its transpose (1) or its adjoint (2), given `lu_factor(a)`."""
    factors, pivots = map(as_tensor, lu_and_piv)
    factors, x, like_b = _system("lu_solve", factors, b, check_finite)
    n = factors.shape[-1]
    if pivots.dtype.kind not in "iu" or pivots.shape[-1:] != (n,):
        raise ValueError(
            f"lu_solve needs the {n} integer pivots that lu_factor gave, not {pivots.dtype} of "
            f"shape {pivots.shape}."
        )
    message = f"lu_solve: the pivot {{value}} is not one of the {n} rows. Use those of lu_factor."
    pivots = in_range(pivots, low=0, high=n, message=message)
    if trans in (0, "N"):
        x = _triangular(factors, exchange_rows(x, pivots), True, unit=True)
        return like_b(_triangular(factors, x, False))
    x = _triangular(factors, _triangular(factors, x, False, trans=trans), True, True, trans)
    return like_b(exchange_rows(x, pivots, undo=True))


@counterpart(scipy.linalg.solve_banded)
def solve_banded(
    l_and_u: tuple[int, int],
    ab: Array,
    b: Array,
    overwrite_ab: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Array:
    """Solve a system whose element `(i, j)` is `ab[u + i - j, j]`, in time linear in its length."""
    lower, upper = map(operator.index, l_and_u)
    ab, b = (_checked("solve_banded", x, check_finite) for x in (ab, b))
    if min(lower, upper) < 0 or ab.shape[-2:-1] != (lower + upper + 1,):
        raise ValueError(
            f"solve_banded: with {lower} diagonals below and {upper} above the main one, ab needs "
            f"one row for each of them, but it has shape {ab.shape}."
        )
    if b.ndim == 0 or b.shape[-min(b.ndim, 2)] != ab.shape[-1]:
        raise ValueError(
            f"solve_banded: ab has shape {ab.shape}, so b needs {ab.shape[-1]} rows, but it has "
            f"shape {b.shape}."
        )
    ab, columns = (
        as_tensor(x, np.result_type(ab, b)) for x in (ab, b[:, None] if b.ndim == 1 else b)
    )
    x = banded.solve_banded(ab, columns, lower=lower, upper=upper)
    return x[..., 0] if b.ndim == 1 else x


@counterpart(scipy.linalg.solve_sylvester)
def solve_sylvester(a: Array, b: Array, q: Array) -> Array:
    """Solve `a @ x + x @ b = q`. It raises if `a` and `-b` share an eigenvalue."""
    a, b = _square("solve_sylvester", a, False), _square("solve_sylvester", b, False)
    q = _checked("solve_sylvester", q, False)
    if q.shape[-2:] != (a.shape[-1], b.shape[-1]):
        raise ValueError(
            f"solve_sylvester: a has shape {a.shape} and b has shape {b.shape}, so q needs "
            f"{a.shape[-1]} rows and {b.shape[-1]} columns, but it has shape {q.shape}."
        )
    operands = (as_tensor(x, np.result_type(a, b, q)) for x in (a, b, q))
    return matrix_functions.sylvester(*operands, of_roots=False)


@counterpart(scipy.linalg.solve_continuous_lyapunov)
def solve_continuous_lyapunov(a: Array, q: Array) -> Array:
    """Solve `a @ x + x @ a.conj().T = q`."""
    a, q = at_least(a, 2), at_least(q, 2)
    return solve_sylvester(a, adjoint(a), q)


def _one_or_square(name: str, a: Array) -> Array:
    a = as_tensor(a)
    return _square(name, at_least(a, 2) if a.size == 1 else a, False)


@counterpart(scipy.linalg.expm)
def expm(A: Array) -> Array:
    """The matrix exponential, which has every derivative at every matrix."""
    return matrix_functions.expm(_one_or_square("expm", A))


@counterpart(scipy.linalg.sqrtm)
def sqrtm(A: Array, disp: bool = True, blocksize: int | None = None) -> Array:
    """The principal square root. It has no derivative at a singular matrix.

    That of a real matrix with a negative eigenvalue is complex. A trace cannot change its type, so
    it raises for such a matrix: make that complex first.
    """
    _refuse("sqrtm", "Call it with the matrix alone", disp=not disp)
    a = _one_or_square("sqrtm", A)
    try:
        return matrix_functions.sqrtm(a, dtype=a.dtype)
    except matrix_functions.ComplexRootError:
        if is_traced(a):
            raise
    return matrix_functions.sqrtm(a, dtype=nonsymmetric.complex_dtype(a.dtype))


@counterpart(scipy.linalg.block_diag)
def block_diag(*arrs: Array) -> Array:
    """A matrix with these blocks along its diagonal. A vector counts as one row."""
    blocks = [at_least(x, 2) for x in arrs]
    stack, dtype = np.broadcast_shapes(*(x.shape[:-2] for x in blocks)), np.result_type(*blocks)
    width, before, rows = sum(x.shape[-1] for x in blocks), 0, []
    for x in blocks:
        x = np.broadcast_to(as_tensor(x, dtype), stack + x.shape[-2:])
        rows.append(np.pad(x, [(0, 0)] * (x.ndim - 1) + [(before, width - before - x.shape[-1])]))
        before += x.shape[-1]
    return np.concatenate(rows, -2)


@counterpart(scipy.linalg.toeplitz)
def toeplitz(c: Array, r: Array = None) -> Array:
    """Constant diagonals, with first column `c` and first row `r`, or else `c.conj()`."""
    c = at_least(c, 1)
    r = conj(c) if r is None else at_least(r, 1)
    stack, m, n = np.broadcast_shapes(c.shape[:-1], r.shape[:-1]), c.shape[-1], r.shape[-1]
    parts = [np.broadcast_to(x, stack + x.shape[-1:]) for x in (c[..., ::-1], r[..., 1:])]
    diagonals = np.concatenate(parts, -1)
    if not m or not n:
        return diagonals[..., :0].reshape(*stack, m, n)
    return np.lib.stride_tricks.sliding_window_view(diagonals, n, axis=-1)[..., ::-1, :].copy()


@counterpart(scipy.linalg.det)
def det(a: Array, overwrite_a: bool = False, check_finite: bool = True) -> Array:
    """The determinant, which SciPy always gives in double precision."""
    a = _square("det", a, check_finite)
    return ops.det(as_tensor(a, np.result_type(a, np.float64)))


@counterpart(scipy.linalg.norm)
def norm(
    a: Array, ord: Any = None, axis: Any = None, keepdims: bool = False, check_finite: bool = True
) -> Array:
    """A norm of vectors or matrices, as `np.linalg.norm`."""
    return np.linalg.norm(_checked("norm", a, check_finite), ord, axis, keepdims)


@counterpart(scipy.linalg.svd)
def svd(
    a: Array,
    full_matrices: bool = True,
    compute_uv: bool = True,
    overwrite_a: bool = False,
    check_finite: bool = True,
    lapack_driver: str = "gesdd",
) -> Any:
    """The singular value decomposition, as `np.linalg.svd`."""
    _refuse("svd", "Leave it out", lapack_driver=lapack_driver != "gesdd")
    a = _checked("svd", a, check_finite)
    return tuple(np.linalg.svd(a, full_matrices)) if compute_uv else np.linalg.svdvals(a)


@counterpart(scipy.linalg.svdvals)
def svdvals(a: Array, overwrite_a: bool = False, check_finite: bool = True) -> Array:
    """The singular values, from the largest down."""
    return np.linalg.svdvals(_checked("svdvals", a, check_finite))


@counterpart(scipy.linalg.qr)
def qr(
    a: Array,
    overwrite_a: bool = False,
    lwork: int | None = None,
    mode: str = "full",
    pivoting: bool = False,
    check_finite: bool = True,
) -> tuple[Array, ...]:
    """The QR factorisation, without pivoting."""
    is_known = mode in ("full", "qr", "r", "economic")
    _refuse("qr", "Use mode='economic' without pivoting", pivoting=pivoting, mode=not is_known)
    kind: Any = "reduced" if mode == "economic" else "complete"
    q, r = np.linalg.qr(_checked("qr", a, check_finite), kind)
    return (r,) if mode == "r" else (q, r)


@counterpart(scipy.linalg.pinv)
def pinv(
    a: Array,
    *,
    atol: float | None = None,
    rtol: float | None = None,
    return_rank: bool = False,
    check_finite: bool = True,
) -> Any:
    """The pseudo-inverse, without the singular values up to `atol + rtol * largest`."""
    a = matrices(_checked("pinv", a, check_finite), "pinv")
    if min(atol or 0, rtol or 0) < 0:
        raise ValueError(f"pinv: atol and rtol cannot be negative, but are {atol} and {rtol}.")
    cutoff: Any = max(a.shape[-2:]) * np.finfo(a.dtype).eps if rtol is None else rtol
    if atol:
        cutoff = cutoff + atol / np.maximum(np.linalg.matrix_norm(a.detach(), ord=2), atol)
    is_truncated = bool(atol) or rtol is not None
    cutoff = as_tensor(cutoff, np.float64)
    inverse = spectral.pseudo_inverse(a, cutoff[..., None, None], is_truncated)
    return (inverse, np.linalg.matrix_rank(a, rtol=cutoff)) if return_rank else inverse


@counterpart(scipy.linalg.eig)
def eig(
    a: Array,
    b: Array = None,
    left: bool = False,
    right: bool = True,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    homogeneous_eigvals: bool = False,
) -> Any:
    """Complex eigenvalues, and the right eigenvectors of `np.linalg.eig`."""
    fix = "Call it on one matrix alone, such as solve(b, a), or a.conj().T for left vectors"
    _refuse("eig", fix, b=b is not None, left=left, homogeneous_eigvals=homogeneous_eigvals)
    a = _square("eig", a, check_finite)
    if not right:
        return nonsymmetric.eigvals(a)
    w, v = nonsymmetric.eig(a)
    return w, real_if_possible(a, w, v)[1]


@counterpart(scipy.linalg.eigvals)
def eigvals(
    a: Array,
    b: Array = None,
    overwrite_a: bool = False,
    check_finite: bool = True,
    homogeneous_eigvals: bool = False,
) -> Array:
    """The eigenvalues of a general matrix. Unlike NumPy's, they are always complex."""
    fix = "Call it on solve(b, a) alone"
    _refuse("eigvals", fix, b=b is not None, homogeneous_eigvals=homogeneous_eigvals)
    return nonsymmetric.eigvals(_square("eigvals", a, check_finite))


@counterpart(scipy.linalg.eigh)
def eigh(
    a: Array,
    b: Array = None,
    *,
    lower: bool = True,
    eigvals_only: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    type: int = 1,
    check_finite: bool = True,
    subset_by_index: Any = None,
    subset_by_value: Any = None,
    driver: str | None = None,
) -> Any:
    """Solve `a @ v = w * b @ v` for a Hermitian `a` and a positive definite `b`, or none."""
    fix = "Use type=1, and subset_by_index to choose eigenvalues"
    _refuse("eigh", fix, type=type != 1, subset_by_value=subset_by_value is not None)
    given = [_square("eigh", x, check_finite) for x in (a, b) if x is not None]
    a, *b = given = [as_tensor(x, np.result_type(*given)) for x in given]
    n = a.shape[-1]
    first, last = (0, n - 1) if subset_by_index is None else map(operator.index, subset_by_index)
    if subset_by_index is not None and not 0 <= first <= last < n:
        raise ValueError(
            f"eigh: subset_by_index must rise within 0 and {n - 1}, not {first, last}."
        )
    if b:  # with b = L Lᴴ, this is the ordinary problem for L⁻¹ a L⁻ᴴ
        a, factor = (x if lower else adjoint(x) for x in given)
        a, factor = ops.mirrored(a), ops.cholesky(factor)
        a = _triangular(factor, adjoint(_triangular(factor, a, True)), True)
    triangle: Any = "L" if lower else "U"
    if eigvals_only:
        return np.linalg.eigvalsh(a, triangle)[..., first : last + 1]
    w, v = (x[..., first : last + 1] for x in np.linalg.eigh(a, triangle))
    v = _triangular(factor, v, True, trans="C") if b else v
    subset = None if subset_by_index is None else (first, last)
    return w, v * _signs(v, *given, lower=bool(lower), subset_by_index=subset, driver=driver)


def _signs_of_scipy(v: Array, *given: Array, **options: Any) -> Array:
    def compare(v: Array, *given: Array) -> Array:
        theirs = scipy.linalg.eigh(*given, check_finite=False, **options)[1]
        return np.copysign(1, (conj(v) * theirs).sum(axis=0, keepdims=True).real)

    return ops.each_matrix(compare, _signs.shape_rule(*map(spec_of, (v, *given))), v, *given)


# Each of LAPACK's drivers chooses the signs of the eigenvectors in its own way.
_signs: Primitive = ops.stacked(
    "eigenvector_signs",
    _signs_of_scipy,
    None,
    lambda v, *_, **__: (1, v[1]),
    real_dtype,
    checks=True,
)


@counterpart(scipy.linalg.eigvalsh)
def eigvalsh(a: Array, b: Array = None, **options: Any) -> Array:
    """The eigenvalues alone, with the keywords of `eigh`."""
    return eigh(a, b, eigvals_only=True, **options)
