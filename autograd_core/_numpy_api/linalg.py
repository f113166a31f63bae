"""`np.linalg`: systems, determinants and factorisations."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError
from numpy.linalg._linalg import EighResult, EigResult, QRResult, SlogdetResult, SVDResult

from .._core import Array, is_complex, read, tracing_only
from .._ops import linalg as ops
from .._ops import nonsymmetric, spectral
from .._ops.complex_parts import adjoint, imag, real
from .arguments import floating, is_traced
from .dispatch import implements
from .tensor import as_tensor

_NOT_GIVEN: Any = object()


def matrices(a: Array, name: str, *, square: bool = False) -> Array:
    """`a` as a floating-point tensor with at least two axes."""
    a = as_tensor(a)
    if a.ndim < 2 or (square and a.shape[-1] != a.shape[-2]):
        kind = "a square matrix" if square else "a matrix"
        raise LinAlgError(f"{name} needs {kind} or a stack of them, but got shape {a.shape}.")
    return floating(a)


def squared_modulus(x: Array) -> Array:
    """`abs(x) ** 2`, but smooth at 0."""
    return np.square(real(x)) + np.square(imag(x)) if is_complex(x.dtype) else np.square(x)


def linear_system(name: str, a: Array, b: Array) -> tuple[Array, Array]:
    """`a` and `b` in one dtype, with a vector `b` as a column."""
    if b.ndim == 0 or b.shape[-min(b.ndim, 2)] != a.shape[-2]:
        raise LinAlgError(
            f"{name}: a has shape {a.shape} but b has shape {b.shape}. b must be a vector of "
            f"length {a.shape[-2]} or have that many rows; for a stack of vectors use b[..., None]."
        )
    dtype = np.result_type(a.dtype, floating(b).dtype)
    return as_tensor(a, dtype), as_tensor(b[:, None] if b.ndim == 1 else b, dtype)


@implements(np.linalg.solve)
def solve(a: Array, b: Array) -> Array:
    b = as_tensor(b)
    x = ops.solve(*linear_system("solve", matrices(a, "solve", square=True), b))
    return x[..., 0] if b.ndim == 1 else x


@implements(np.linalg.inv)
def inv(a: Array) -> Array:
    return ops.inv(matrices(a, "inv", square=True))


@implements(np.linalg.det)
def det(a: Array) -> Array:
    return ops.det(matrices(a, "det", square=True))


@implements(np.linalg.slogdet)
def slogdet(a: Array) -> Any:
    sign, logarithm = ops.slogdet(matrices(a, "slogdet", square=True))
    return SlogdetResult(sign if is_complex(sign.dtype) else sign.detach(), logarithm)


@implements(np.linalg.cholesky)
def cholesky(a: Array, /, *, upper: bool = False) -> Array:
    a = matrices(a, "cholesky", square=True)
    return ops.cholesky(a.mT).mT if upper else ops.cholesky(a)


@implements(np.linalg.qr)
def qr(a: Array, mode: str = "reduced") -> Any:
    if mode not in ("reduced", "complete", "r"):
        raise ValueError(f"qr: mode={mode!r} has no derivative. Use 'reduced', 'complete' or 'r'.")
    q, r = ops.qr(matrices(a, "qr"), mode="complete" if mode == "complete" else "reduced")
    return r if mode == "r" else QRResult(q, r)


def _lower(a: Array, name: str, triangle: str) -> Array:
    if triangle.upper() not in ("L", "U"):
        raise ValueError(f"{name}: UPLO must be 'L' or 'U', not {triangle!r}.")
    a = matrices(a, name, square=True)
    return a if triangle.upper() == "L" else adjoint(a)


@implements(np.linalg.eigh)
def eigh(a: Array, UPLO: str = "L") -> Any:
    return EighResult(*spectral.eigh(_lower(a, "eigh", UPLO), upper=UPLO.upper() == "U"))


@implements(np.linalg.eigvalsh)
def eigvalsh(a: Array, UPLO: str = "L") -> Array:
    return spectral.eigvalsh(_lower(a, "eigvalsh", UPLO))


def real_if_possible(a: Array, values: Array, *vectors: Array) -> list[Array]:
    """Real results for a real `a` with real eigenvalues. A trace cannot know, so it has complex."""
    if is_complex(a.dtype) or is_traced(values) or imag(values).any():
        return [values, *vectors]
    return [real(x) for x in (values, *vectors)]


def _typed_as_in_numpy(a: Array, *results: Array) -> list[Array]:
    """Newer versions of NumPy give complex eigenvalues whatever the matrix is."""
    return [*results] if _has_complex_eigenvalues() else real_if_possible(a, *results)


@functools.cache
def _has_complex_eigenvalues() -> bool:
    return is_complex(np.linalg.eigvals([[1.0]]).dtype)


@implements(np.linalg.eig)
def eig(a: Array) -> Any:
    a = matrices(a, "eig", square=True)
    return EigResult(*_typed_as_in_numpy(a, *nonsymmetric.eig(a)))


@implements(np.linalg.eigvals)
def eigvals(a: Array) -> Array:
    a = matrices(a, "eigvals", square=True)
    return _typed_as_in_numpy(a, nonsymmetric.eigvals(a))[0]


@implements(np.linalg.svd)
def svd(
    a: Array, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False
) -> Any:
    a = matrices(a, "svd", square=hermitian)
    if not compute_uv:
        return spectral.svdvals(ops.mirrored(a) if hermitian else a)
    if hermitian:  # through eigh, as in NumPy, so that the vectors have the same signs
        w, u = eigh(a)
        order = np.argsort(abs(w))[..., ::-1]
        w, u = np.take_along_axis(w, order, -1), np.take_along_axis(u, order[..., None, :], -1)
        signs = np.copysign(1, w)
        return SVDResult(u, w * signs, adjoint(u * signs[..., None, :]))
    return SVDResult(*spectral.svd(a, full=bool(full_matrices)))


@implements(np.linalg.svdvals)
def svdvals(x: Array, /) -> Array:
    return spectral.svdvals(matrices(x, "svdvals"))


@implements(np.linalg.pinv)
def pinv(
    a: Array, rcond: Array = None, hermitian: bool = False, *, rtol: Array = _NOT_GIVEN
) -> Array:
    a = matrices(a, "pinv", square=hermitian)
    if rtol is not _NOT_GIVEN:
        if rcond is not None:
            raise ValueError("pinv: give rcond or rtol, not both.")
        rcond = max(a.shape[-2:]) * np.finfo(a.dtype).eps if rtol is None else rtol
    cutoff = as_tensor(1e-15 if rcond is None else rcond, np.float64).detach()[..., None, None]
    return spectral.pseudo_inverse(ops.mirrored(a) if hermitian else a, cutoff, rcond is not None)


@implements(np.linalg.lstsq)
def lstsq(a: Array, b: Array, rcond: float | None = None) -> tuple[Array, Array, Array, Array]:
    a, b = matrices(a, "lstsq"), as_tensor(b)
    if a.ndim > 2 or b.ndim > 2:
        raise LinAlgError("lstsq takes one matrix. For a stack, use pinv(a) @ b or ag.vmap.")
    a, columns = linear_system("lstsq", a, b)
    m, n = a.shape
    rounding = ops.EPS * max(m, n)
    cutoff = rounding if rcond is None else float(rcond)
    cutoff = cutoff if 0 < cutoff < 1 else ops.EPS / 2  # LAPACK also falls back on this default
    x = spectral.lstsq(a, columns, rcond=cutoff, truncates=cutoff > rounding)
    s = spectral.svdvals(a)
    rank: Array = np.sum(s > cutoff * s.max(initial=0), dtype=np.int32)

    residuals = squared_modulus(columns - a @ x).sum(axis=0)
    if m > n and tracing_only(read(rank).scopes):  # the shape cannot depend on a traced rank
        residuals = np.where(rank == n, residuals, np.nan)
    elif m <= n or rank != n:
        residuals = residuals[:0]
    return x[:, 0] if b.ndim == 1 else x, residuals, rank, s


@implements(np.linalg.matrix_rank)
def matrix_rank(
    A: Array, tol: Array = None, hermitian: bool = False, *, rtol: Array = None
) -> Array:
    if tol is not None and rtol is not None:
        raise ValueError("matrix_rank: give tol or rtol, not both.")
    a = as_tensor(A).detach()
    if a.ndim < 2:
        return np.any(a != 0).astype(np.intp)
    s = svd(a, compute_uv=False, hermitian=hermitian)
    if tol is None:
        rtol = max(a.shape[-2:]) * np.finfo(s.dtype).eps if rtol is None else rtol
        tol = s.max(axis=-1, initial=0) * rtol
    return np.sum(s > as_tensor(tol)[..., None], axis=-1)


@implements(np.linalg.matrix_power)
def matrix_power(a: Array, n: int) -> Array:
    shape, n = matrices(a, "matrix_power", square=True).shape, operator.index(n)
    if n == 0:
        return np.zeros_like(a) + np.eye(shape[-1], dtype=a.dtype)
    base = inv(a) if n < 0 else a
    result = base
    for bit in f"{abs(n):b}"[1:]:
        result = result @ result @ base if bit == "1" else result @ result
    return result


@implements(np.linalg.multi_dot)
def multi_dot(arrays: Sequence[Array]) -> Array:
    factors = [as_tensor(x) for x in arrays]
    if len(factors) < 2:
        raise ValueError("multi_dot needs at least two arrays.")
    if len(factors) == 2:
        return np.dot(factors[0], factors[1])
    first, *middle, last = factors
    if {first.ndim, last.ndim} - {1, 2} or any(x.ndim != 2 for x in middle):
        raise LinAlgError("multi_dot takes matrices; only the first and last may be vectors.")
    sizes = [math.prod(first.shape[:-1]), *(x.shape[0] for x in factors[1:])]
    splits = _matrix_chain_splits([*sizes, math.prod(last.shape[1:])])
    spans = [(0, len(factors))]
    for start, stop in spans:  # each split appends its two halves, which are split in turn
        if stop - start > 1:
            spans += [(start, splits[start, stop]), (splits[start, stop], stop)]
    products = {(i, i + 1): x for i, x in enumerate(factors)}
    for start, stop in reversed(spans):
        if stop - start > 1:
            split = splits[start, stop]
            products[start, stop] = products[start, split] @ products[split, stop]
    return products[spans[0]]


def _matrix_chain_splits(sizes: list[int]) -> dict[tuple[int, int], int]:
    """The best split of each `factors[i:j]`, where factor i is `sizes[i]` by `sizes[i + 1]`."""
    cost, splits = {(i, i + 1): 0 for i in range(len(sizes) - 1)}, {}
    for length in range(2, len(sizes)):
        for i, j in enumerate(range(length, len(sizes))):
            cost[i, j], splits[i, j] = min(
                (cost[i, k] + cost[k, j] + sizes[i] * sizes[k] * sizes[j], k)
                for k in range(i + 1, j)
            )
    return splits


@implements(np.linalg.tensorinv)
def tensorinv(a: Array, ind: int = 2) -> Array:
    if ind <= 0:
        raise ValueError(f"tensorinv: ind must be positive, not {ind}.")
    rows, columns = a.shape[:ind], a.shape[ind:]
    return inv(a.reshape(math.prod(rows), math.prod(columns))).reshape(columns + rows)


@implements(np.linalg.tensorsolve)
def tensorsolve(a: Array, b: Array, axes: Sequence[int] | None = None) -> Array:
    a, b = as_tensor(a), as_tensor(b)
    if axes is not None:
        a = np.moveaxis(a, axes, range(-len(axes), 0))
    shape = a.shape[b.ndim :]
    matrix = a.reshape(math.prod(a.shape[: b.ndim]), math.prod(shape))
    return solve(matrix, b.reshape(b.size)).reshape(shape)
