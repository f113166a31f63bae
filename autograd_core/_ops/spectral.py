"""Hermitian eigenproblems, singular values, and the pseudo-inverse that rests on them.

Where two values coincide, their vectors can turn freely and have no derivative. The rules give
the gradient if it does not depend on those vectors, and raise if it does.
"""

from __future__ import annotations

import numpy as np

from .._core import Array, Primitive, Spec, is_complex, real_dtype
from .complex_parts import adjoint, conj, from_parts, imag, real
from .elementwise import chain, where
from .linalg import (
    EPS,
    nan_where,
    onto_leading,
    phase_slopes,
    refuse_at,
    resolution,
    stacked,
    unmirrored,
)
from .results import filled

_REPEATED = (
    "eigh: the eigenvectors of a repeated eigenvalue have no derivative, and the result uses them. "
    "Use eigvalsh for the eigenvalues alone (first order), or solve, cholesky or slogdet."
)
_DEGENERATE = (
    "svd: the result depends on singular vectors of a repeated or zero singular value, which have "
    "no derivative. Use svdvals for the values alone (first order), or pinv, lstsq or qr."
)

# Below, the values are a row of shape (..., 1, k), so `row - row.mT` holds every gap.


def _largest(row: Array) -> Array:
    return abs(row).max(axis=-1, keepdims=True, initial=0)


def _ties(row: Array, a: Array) -> Array:
    """Which pairs of different places hold values that rounding cannot tell apart."""
    return (abs(row - row.mT) <= resolution(a) * _largest(row)) & ~np.eye(row.shape[-1], dtype=bool)


def _over(x: Array, denominator: Array, skipped: Array) -> Array:
    return x / where(skipped, np.inf, denominator)


def _shares(row: Array, a: Array) -> Array:
    """The matrix that averages over equal values, as ties in `max` do."""
    apart = abs(row - row.mT) > resolution(a) * np.minimum(abs(row), abs(row.mT))
    equal = (~apart).astype(row.dtype)
    return equal / equal.sum(axis=-2, keepdims=True)


def _diagonal_pullback(
    g: Array, out: Array, inputs: list[Array], wanted: list[bool]
) -> list[Array | None]:
    _, shares, ties, _ = inputs
    diagonal = where(np.eye(g.shape[-1], dtype=bool), g, 0).sum(axis=-2, keepdims=True)
    parts = chain(diagonal, shares)
    if wanted[3]:  # a second derivative, which at a tie would need the limit of 0 / 0
        parts = parts + chain(g, nan_where(ties, 0, g.dtype))
    return [parts.sum(axis=-1)[..., None, :], None, None, None]


def _diagonal_value(g: Array, shares: Array, ties: Array, row: Array) -> Array:
    shared = chain(g.mT, shares).sum(axis=-2, keepdims=True)
    shared = where(np.isnan(g), g, shared)  # NaN marks a missing derivative, even with a share of 0
    return where(np.eye(g.shape[-1], dtype=bool), shared, 0)


# The cotangent of the values, shared among equal ones, as a diagonal matrix. The values are an
# input only so that its rule can tell a second derivative from forward mode.
shared_diagonal = stacked("share_among_equals", _diagonal_value, _diagonal_pullback)


def through_phases(
    g: Array, vectors: Array, anchors: Array, name: str, is_arbitrary: Array = False
) -> Array:
    """A cotangent of complex columns that is blind to their phases, but has the same effect.

    LAPACK turns each column so that one element, marked in `anchors`, is real. If that element is
    nearly 0, rounding decides the phase.
    """
    anchor = where(anchors, vectors, 0).sum(axis=-2, keepdims=True)
    size, limit = abs(real(anchor)), np.finfo(vectors.dtype).eps ** (1 / 3)
    is_arbitrary = is_arbitrary | (size <= limit) | (abs(imag(anchor)) > limit * size)
    turn = phase_slopes(g, vectors, is_arbitrary, name) / where(is_arbitrary, 1, real(anchor))
    return g - where(anchors, from_parts(turn.dtype.type(0), turn), 0)


def _one_row(place: int, count: int) -> Array:
    return np.arange(count)[:, None] == place


# The rules ask whether the vectors were used at all, and not whether their cotangent is 0. In
# V log(w) V.T at the identity they are multiplied by 0, yet sharing among equal values is wrong.


def _eigh_pullback(
    g: Array, out: Array, inputs: list[Array], wanted: list[bool], upper: bool
) -> list[Array]:
    (a,), (w, v), (to_w, to_v) = inputs, out, filled(g, out)
    w, uses_vectors = w[..., None, :], g[1] is not None
    ties, shares = _ties(w, a), _shares(w, a)
    tied = ties.any(axis=-2, keepdims=True)
    to_w = refuse_at(to_w[..., None, :], tied & uses_vectors, message=_REPEATED)
    to_v = refuse_at(to_v, tied, message=_REPEATED)
    if is_complex(a.dtype):
        n = a.shape[-1]
        to_v = through_phases(to_v, v, _one_row(n - 1 if upper else 0, n), "eigh")
    turn = _over(adjoint(v) @ to_v, w - w.mT, ties | np.eye(a.shape[-1], dtype=bool))
    return [unmirrored(v @ (shared_diagonal(to_w, shares, ties, w) + turn) @ adjoint(v))]


def _eigvalsh_pullback(g: Array, w: Array, inputs: list[Array], wanted: list[bool]) -> list[Array]:
    (a,), w = inputs, w[..., None, :]
    _, v = eigh(a, upper=False)
    to_w = shared_diagonal(g[..., None, :], _shares(w, a), _ties(w, a), w)
    return [unmirrored(v @ to_w @ adjoint(v))]


# Both read the lower triangle alone. `upper` hands it to LAPACK as an upper one, which only
# changes the signs or phases of the vectors.
eigh: Primitive = stacked(
    "eigh",
    lambda a, upper: np.linalg.eigh(adjoint(a), "U") if upper else np.linalg.eigh(a),
    _eigh_pullback,
    lambda a, upper: [a[:1], a],
    lambda dtype: [real_dtype(dtype), dtype],
    checks=True,
)
eigvalsh = stacked(
    "eigvalsh", np.linalg.eigvalsh, _eigvalsh_pullback, lambda a: a[:1], real_dtype, checks=True
)


def _svd_shapes(a: tuple[int, int], full: bool) -> list[tuple[int, ...]]:
    left, right = a if full else (min(a), min(a))
    return [(a[0], left), (min(a),), (right, a[1])]


def _zeros(s: Array, a: Array) -> Array:
    return s <= max(a.shape[-2:]) * EPS * _largest(s)


def _svd_pullback(
    g: Array, out: Array, inputs: list[Array], wanted: list[bool], full: bool
) -> list[Array]:
    (a,), (u, s, vh), (to_u, to_s, to_vh) = inputs, out, filled(g, out)
    s, to_s, used = (
        s[..., None, :],
        to_s[..., None, :],
        np.bool(g[0] is not None or g[2] is not None),
    )
    if a.shape[-2] >= a.shape[-1]:
        return [_tall_svd_pullback(a, u, s, adjoint(vh), to_u, to_s, adjoint(to_vh), used)]
    return [_tall_svd_pullback(a.mT, vh.mT, s, conj(u), to_vh.mT, to_s, conj(to_u), used).mT]


def _tall_svd_pullback(
    a: Array, u: Array, s: Array, v: Array, to_u: Array, to_s: Array, to_v: Array, used: Array
) -> Array:
    m, k = a.shape[-2:]
    to_u, u = onto_leading(to_u, u, k, "svd", "full_matrices=False"), u[..., :k]
    ties, eye = _ties(s, a), np.eye(k, dtype=bool)
    lost = _zeros(s, a) & (m > k)  # such a left vector may be any that completes the basis
    if is_complex(a.dtype):  # and even in a square matrix, it may have any phase
        lost = lost | (used & (s <= resolution(a) * _largest(s)))
    tied = ties.any(axis=-2, keepdims=True)
    kinks = lost | (_zeros(s, a) & ~used)
    shares = where(kinks, 0, _shares(s, a))
    to_s = refuse_at(to_s, (tied | lost) & used, message=_DEGENERATE)
    to_u = refuse_at(to_u, tied | lost, message=_DEGENERATE)
    to_v = refuse_at(to_v, tied, message=_DEGENERATE)

    rigid = eye  # a real vector cannot turn within its own line
    if is_complex(a.dtype):  # a left vector and its right one share a phase
        both, to_both = np.concatenate([v, u], -2), np.concatenate([to_v, to_u], -2)
        to_v = through_phases(to_both, both, _one_row(0, k + m), "svd")[..., :k, :]
        rigid = eye & (kinks | ~used)

    within_u, within_v = adjoint(u) @ to_u, adjoint(v) @ to_v
    left, right = within_u - adjoint(within_u), within_v - adjoint(within_v)
    if is_complex(a.dtype):  # equal in theory, but rounding would be divided by a small value
        right = where(eye, -left, right)
    turn = _over(left + right, s - s.mT, ties | eye) + _over(left - right, s + s.mT, ties | rigid)
    result = u @ (shared_diagonal(to_s, shares, ties | (eye & kinks), s) + turn / 2)
    if m > k:
        result = result + _over(to_u - u @ within_u, s, lost)
    return result @ adjoint(v)


def _svdvals_pullback(g: Array, s: Array, inputs: list[Array], wanted: list[bool]) -> list[Array]:
    (a,), s = inputs, s[..., None, :]
    u, _, vh = svd(a, full=False)
    kinks = _zeros(s, a)  # like abs at 0
    ties = _ties(s, a) | (np.eye(s.shape[-1], dtype=bool) & kinks)
    return [u @ shared_diagonal(g[..., None, :], where(kinks, 0, _shares(s, a)), ties, s) @ vh]


svd: Primitive = stacked(
    "svd",
    lambda a, full: np.linalg.svd(a, full),
    _svd_pullback,
    _svd_shapes,
    lambda dtype: [dtype, real_dtype(dtype), dtype],
    checks=True,
)
svdvals = stacked(
    "svdvals", np.linalg.svdvals, _svdvals_pullback, lambda a: (min(a),), real_dtype, checks=True
)


def _truncation(g: Array, a: Array, rcond: Array) -> Array:
    """What the gradient of `pinv` gains if the singular values that it drops are not 0."""
    u, s, vh = svd(a, full=False)
    s = s[..., None, :]
    kept = s > rcond * _largest(s)
    across = kept != kept.mT
    large = where(across, where(kept, s, s.mT), 1)
    ratio = where(across, where(kept, s.mT, s), 0) / large
    inner = vh @ g @ u
    inner = inner + ratio * adjoint(inner)
    return u @ (ratio * inner / (1 - ratio * ratio) / large / large) @ vh


def _pinv_pullback(
    g: Array, p: Array, inputs: list[Array], wanted: list[bool], truncates: bool
) -> list[Array | None]:
    a, rcond = inputs  # `a` is tall, and the brackets keep every product within its size
    outside, unseen = adjoint(g) @ (p @ adjoint(p)), adjoint(p) @ (p @ adjoint(g))
    result = -adjoint(p) @ (g @ adjoint(p))
    result = result + (outside - a @ (p @ outside)) + (unseen - unseen @ (p @ a))
    return [result + _truncation(g, a, rcond) if truncates else result, None]


# `rcond` has two trailing axes of length 1. `truncates` says that it may exceed rounding error.
pinv: Primitive = stacked(
    "pinv",
    lambda a, rcond, truncates: np.linalg.pinv(a, rcond[..., 0, 0]),
    _pinv_pullback,
    lambda a, rcond, truncates: a[::-1],
    checks=True,
)


def _lstsq_pullback(
    g: Array, x: Array, inputs: list[Array], wanted: list[bool], rcond: float, truncates: bool
) -> list[Array | None]:
    a, b = inputs
    cutoff = np.full((1, 1), rcond)
    p = pseudo_inverse(a, cutoff, truncates)
    to_b = adjoint(p) @ g
    if not wanted[0]:
        return [None, to_b]
    to_a = (b - a @ x) @ adjoint(p @ to_b) - to_b @ adjoint(x)
    to_a = to_a + (adjoint(p) @ x) @ adjoint(g - p @ (a @ g))
    return [to_a + _truncation(g @ adjoint(b), a, cutoff) if truncates else to_a, to_b]


def pseudo_inverse(a: Array, rcond: Array, truncates: bool) -> Array:
    if a.shape[-2] < a.shape[-1]:
        return pinv(a.mT, rcond, truncates=truncates).mT
    return pinv(a, rcond, truncates=truncates)


lstsq = Primitive(
    "lstsq",
    lambda a, b, rcond, truncates: np.linalg.lstsq(a, b, rcond)[0],
    lambda a, b, **params: Spec((a.shape[1], b.shape[1]), a.dtype),
    _lstsq_pullback,
    takes_complex=True,
    checks=True,
)
