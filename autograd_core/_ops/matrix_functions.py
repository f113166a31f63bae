"""The matrix exponential and square root, and Sylvester's equation. SciPy computes their values.

No rule here diagonalises a matrix, so repeated eigenvalues and Jordan blocks are not special.
SciPy is imported on use, because the compiler imports this module without it.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from .._core import Array, Primitive, Spec, is_complex, spec_of
from .complex_parts import adjoint
from .linalg import each_matrix, resolution, stacked
from .matmul import summed_product


def _expm(a: Array, *directions: Array) -> Array:
    """The derivative along E is the upper right block of the exponential of [[A, E], [0, A]]."""
    from scipy import linalg

    if not directions:
        return linalg.expm(a)
    block, *stretched = np.broadcast_arrays(a, *directions)
    n, scale = a.shape[-1], np.ones((1, 1), np.finfo(a.dtype).dtype)
    for direction in stretched:
        # It is linear in each direction, and a large one would cause needless squarings.
        size = n * abs(direction).max(axis=(-2, -1), keepdims=True, initial=0)
        size = np.where(size > np.finfo(a.dtype).tiny, size, 1)
        corner = np.kron(np.eye(block.shape[-1] // max(n, 1), dtype=a.dtype), direction / size)
        block, scale = np.block([[block, corner], [np.zeros_like(block), block]]), scale * size
    return scale * linalg.expm(block)[..., :n, block.shape[-1] - n :]


def _expm_pullback(g: Array, out: Array, inputs: list[Array], wanted: list[bool]) -> list[Array]:
    a, *directions = inputs  # these are derivatives of trace(expm(a)), so g is one more direction
    rest = [directions] + [directions[:i] + directions[i + 1 :] for i in range(len(directions))]
    pairs = zip(rest, wanted, strict=True)
    return [adjoint(expm(a, *kept, adjoint(g))) if w else None for kept, w in pairs]


# The exponential, differentiated along any further matrices. Its C kernel leaves cases to SciPy.
expm: Primitive = stacked("expm", _expm, _expm_pullback, checks=True)


def _schur(a: Array) -> tuple[Array, Array, Array]:
    """The Schur form of `a`, its basis, and the eigenvalues."""
    from scipy import linalg

    form, basis = linalg.schur(a, check_finite=False)
    # A real form has a block [[x, p], [q, x]] for each pair x ± sqrt(p q).
    pairs = 1j * np.sqrt(abs(np.diag(form, 1))) * np.sqrt(abs(np.diag(form, -1)))
    return form, basis, np.diag(form) + np.append(pairs, 0) - np.append(0, pairs)


def _sylvester(a: Array, b: Array, q: Array, of_roots: bool) -> Array:
    """The Bartels-Stewart algorithm. SciPy's own does not say when there is no unique solution."""
    from scipy import linalg

    def solve(a: Array, b: Array, q: Array) -> Array:
        if not q.any():
            return q
        if not (np.isfinite(a).all() and np.isfinite(b).all()):
            return np.nan
        left, u, alphas = first = _schur(a)
        right, v, betas = first if np.array_equal(a, b) else _schur(b)
        limit = resolution(q) ** (0.5 if of_roots else 1) * max(*abs(alphas), *abs(betas))
        if abs(alphas[:, None] + betas).min() <= limit:
            raise LinAlgError(
                "sqrtm has no derivative at a singular matrix. Add a small multiple of np.eye."
                if of_roots
                else "solve_sylvester: a and -b share an eigenvalue, so no solution is unique."
            )
        y, scale, _ = linalg.get_lapack_funcs("trsyl", [q])(left, right, adjoint(u) @ q @ v)
        return u @ (y / scale) @ adjoint(v)

    return each_matrix(solve, sylvester.shape_rule(*map(spec_of, (a, b, q))), a, b, q)


def _sylvester_pullback(
    g: Array, x: Array, inputs: list[Array], wanted: list[bool], of_roots: bool
) -> list[Array]:
    a, b, _ = inputs
    to_q = sylvester(adjoint(a), adjoint(b), g, of_roots=of_roots)
    return [
        summed_product(-to_q, adjoint(x), a) if wanted[0] else None,
        summed_product(adjoint(x), -to_q, b) if wanted[1] else None,
        to_q,
    ]


# Solves a x + x b = q. With `of_roots`, a and b are square roots, so near 0 their eigenvalues have
# only half the digits.
sylvester: Primitive = stacked(
    "solve_sylvester", _sylvester, _sylvester_pullback, lambda a, b, q, **params: q, checks=True
)


class ComplexRootError(LinAlgError):
    """The square root of a real matrix was to be real, but is not."""


def _sqrtm(a: Array, dtype: np.dtype[Any]) -> Array:
    from scipy import linalg

    def root(a: Array) -> Array:
        x = linalg.sqrtm(a)
        if is_complex(x.dtype) and not is_complex(dtype) and x.imag.any():
            raise ComplexRootError(
                "sqrtm: this real matrix has a negative eigenvalue, so its root is complex, but "
                "under ag.jit, ag.vmap and in loops the type is fixed. Pass a.astype(complex)."
            )
        return x if is_complex(dtype) else x.real

    return each_matrix(root, Spec(a.shape, dtype), a)


sqrtm: Primitive = Primitive(
    "sqrtm",
    _sqrtm,
    lambda a, dtype: Spec(a.shape, dtype),
    lambda g, x, inputs, wanted, dtype: (sylvester(adjoint(x), adjoint(x), g, of_roots=True),),
    lambda inputs, batched, dtype: sqrtm(*inputs, dtype=dtype),
    takes_complex=True,
    checks=True,
)
