"""Eigenvalues and eigenvectors of general matrices. They are complex, even for a real matrix.

A repeated eigenvalue with a full set of vectors has only what symmetric functions give it, such as
the derivative of a sum. One with too few vectors moves like a root of the perturbation.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from .._core import Array, Primitive, Spec, is_complex, spec_of
from .complex_parts import adjoint, conj, imag, real
from .elementwise import where
from .linalg import each_matrix, negligible, refuse_at, resolution, solve, stacked
from .results import filled
from .spectral import shared_diagonal, through_phases

_REPEATED = (
    "eig: the result depends on a repeated eigenvalue or its vectors, which have no derivative. "
    "Use eigvals and treat equal values alike (first order), or trace, det, solve or expm."
)
_DEFECTIVE = (
    "eig: the eigenvalues have no derivative, because a repeated one has too few eigenvectors, as "
    "at a multiple root of a polynomial. Use trace, det, solve or expm, which are smooth there, or "
    "find one simple value with ag.root."
)


def complex_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return np.result_type(dtype, np.complex64)


def _eig(a: Array, order: Array = None) -> tuple[Array, Array]:
    w, v = (x.astype(complex_dtype(a.dtype), copy=False) for x in np.linalg.eig(a))
    if order is None or np.all(w[..., None, :] == order):
        return w, v
    distances, places = abs(w[..., None, :] - order.mT), np.empty(w.shape, np.intp)
    for row in range(w.shape[-1]):
        places[..., row] = distances[..., row, :].argmin(axis=-1)
        np.put_along_axis(distances, places[..., None, row : row + 1], np.inf, axis=-1)
    return np.take_along_axis(w, places, -1), np.take_along_axis(v, places[..., None, :], -1)


def _worst_condition(a: Array) -> float:
    """Vectors of equal values count as dependent if they amplify rounding by more than this."""
    return float(np.finfo(a.dtype).eps ** -0.25)


@np.errstate(all="ignore")
def _equal_pairs(a: Array, w: Array, v: Array) -> tuple[Array, Array]:
    """Which values rounding cannot tell apart, and the condition number of each value."""
    try:
        left = abs(np.linalg.inv(v))
    except LinAlgError:
        left = np.full(v.shape, np.inf)
    # A first-order bound on each value's error, which a bad scaling of the matrix does not inflate.
    # At a Jordan block, the values lie at most 2 pi times as far apart as the residual predicts.
    residual = 4 * abs(a @ v - v * w) + resolution(a) * (abs(a) @ abs(v))
    error = (left.mT * residual).sum(axis=-2, keepdims=True)
    ties = ~(abs(w - w.mT) > error + error.mT) & ~np.eye(a.shape[-1], dtype=bool)
    return ties, left.max(axis=-1, initial=0)


def _are_independent(a: Array, ties: Array, conditions: Array) -> bool:
    return bool(np.all(conditions[ties.any(axis=-1)] < _worst_condition(a)))


def _groups(pairs: Array) -> Array:
    """Which places a chain of `pairs` joins. Each is joined to itself."""
    joined = pairs | np.eye(len(pairs), dtype=bool)
    while np.any((wider := joined @ joined) != joined):
        joined = wider
    return joined


def _with_full_eigenspaces(a: Array, w: Array, v: Array) -> tuple[Array, Array]:
    """LAPACK can give dependent vectors where independent ones exist, as for a matrix of ones."""
    ties, conditions = _equal_pairs(a, w, v)
    if _are_independent(a, ties, conditions):
        return ties, 0
    basis, eye, limit = v.copy(), np.eye(len(a), dtype=bool), resolution(a) * np.linalg.norm(a)
    gaps = abs(w - w.mT)
    is_equal = _groups((gaps <= limit) | (ties & (gaps <= limit * _worst_condition(a))))
    misfits = []
    for members in np.unique(is_equal[is_equal.sum(axis=1) > 1], axis=0):
        _, s, vh = np.linalg.svd(a - w[0, members].mean() * eye)
        basis[:, members] = adjoint(vh[-members.sum() :])
        misfits.append((members, s[-members.sum()]))
    ties, conditions = _equal_pairs(a, w, basis)
    # The shift is itself off by the rounding of `a` times the condition number of its group.
    allowed = limit * np.clip(conditions, 1, _worst_condition(a))
    is_full = all(misfit <= allowed[members].max() for members, misfit in misfits)
    if not is_full or not _are_independent(a, ties & ~is_equal, conditions):
        raise LinAlgError(_DEFECTIVE)
    return ties | (is_equal & ~eye), basis - v


def _examine_value(a: Array, w: Array, v: Array) -> tuple[Array, Array]:
    ties, conditions = _equal_pairs(a, w, v)
    if _are_independent(a, ties, conditions):
        return ties, np.zeros_like(v)
    return each_matrix(
        _with_full_eigenspaces, _examine.shape_rule(*map(spec_of, (a, w, v))), a, w, v
    )


# The pairs of equal eigenvalues, and what must be added to their vectors to make a basis. It raises
# for a defective matrix whatever the cotangent: in the sum of w**2 at [[0, 1], [0, 0]] that is 0,
# but the gradient is not.
_examine: Primitive = stacked(
    "examine_eigenvalues",
    _examine_value,
    None,
    lambda a, w, v: [a, a],
    lambda dtype: [np.dtype(bool), complex_dtype(dtype)],
    checks=True,
)


def _through_normalisation(g: Array, a: Array, w: Array, v: Array) -> Array:
    """LAPACK gives each vector a length of 1, and makes its largest element real."""
    g = g - v * real(conj(v) * g).sum(axis=-2, keepdims=True)
    sizes = abs(v)
    anchors = np.arange(a.shape[-1])[:, None] == sizes.argmax(axis=-2, keepdims=True)
    is_largest = sizes >= (1 - np.finfo(v.dtype).eps ** 0.5) * sizes.max(axis=-2, keepdims=True)
    is_arbitrary = is_largest.sum(axis=-2, keepdims=True) > 1
    if not is_complex(a.dtype):  # the vector of a real eigenvalue stays real
        is_arbitrary = is_arbitrary & (imag(w) != 0)
    return through_phases(g, v, anchors, "eig", is_arbitrary)


def _eig_pullback(g: Array, out: Array, inputs: list[Array], wanted: list[bool]) -> list[Array]:
    a, (w, v), (to_w, to_v) = inputs[0], out, filled(g, out)
    w, to_w, uses_vectors = w[..., None, :], to_w[..., None, :], g[1] is not None and a.size > 0
    ties, completion = _examine(a, w, v)
    v, eye = v + completion, np.eye(a.shape[-1], dtype=bool)
    differs = uses_vectors or abs(to_w - to_w.mT) > negligible(to_w)
    to_w = refuse_at(to_w, (ties & differs).any(axis=-2, keepdims=True), message=_REPEATED)
    inner = shared_diagonal(to_w, eye.astype(np.finfo(a.dtype).dtype), ties, w)
    if uses_vectors:
        to_v = refuse_at(to_v, ties.any(axis=-2, keepdims=True), message=_REPEATED)
        turn = adjoint(v) @ _through_normalisation(to_v, a, w, v)
        inner = inner + where(ties | eye, 0, turn / where(ties | eye, 1, conj(w - w.mT)))
    return [solve(adjoint(v), inner @ adjoint(v)), *[None] * len(inputs[1:])]


# A second input is a row of the eigenvalues, and the results then come in its order.
eig: Primitive = stacked(
    "eig", _eig, _eig_pullback, lambda a, *order: [a[:1], a], complex_dtype, checks=True
)


def _eigenvalues(name: str, value: Any) -> Primitive:
    """Without the vectors, LAPACK may find the values in another order, so `eig` is told which."""
    return stacked(
        name,
        value,
        lambda g, w, inputs, wanted: _eig_pullback(
            (g, None), eig(inputs[0], w[..., None, :]), inputs, wanted
        ),
        lambda a: a[:1],
        complex_dtype,
        checks=True,
    )


def _roots(companions: Array) -> Array:
    like = Spec(companions.shape[:-1], complex_dtype(companions.dtype))
    return each_matrix(lambda a: np.roots(np.insert(-a[0], 0, 1)), like, companions)


eigvals = _eigenvalues("eigvals", lambda a: np.linalg.eigvals(a).astype(complex_dtype(a.dtype)))
roots = _eigenvalues("roots", _roots)  # of a companion matrix, in NumPy's order
