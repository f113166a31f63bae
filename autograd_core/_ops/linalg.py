"""Linear systems, determinants and triangular factors, on stacks of matrices."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from .._core import Array, Primitive, Pullback, Spec, is_complex, placeholder, real_dtype
from .complex_parts import adjoint, conj, from_parts, imag, real
from .elementwise import align_batches, chain, where
from .matmul import shared_axes, side_by_side, summed_product
from .results import each, filled

EPS = float(np.finfo(np.float64).eps)  # NumPy factorises in float64, whatever the input
_MAX_TERMS = 2**27
_TRIANGLE_BLOCK = 32  # rows


def stacked(
    name: str,
    value: Callable[..., Array],
    pullback: Pullback | None,
    core: Callable[..., Any] = lambda *shapes, **params: np.broadcast_shapes(*shapes),
    dtypes: Callable[[np.dtype[Any]], Any] = lambda dtype: dtype,
    **options: Any,
) -> Primitive:
    """A primitive that works on the last two axes of its inputs, and broadcasts over the rest.

    `core` maps the shapes of those two axes to that of the result, or to a list for several.
    `dtypes` likewise maps the type of the first input; one type serves for all results.
    """

    def shape_rule(*specs: Spec, **params: Any) -> Any:
        stack = np.broadcast_shapes(*(x.shape[:-2] for x in specs))
        shapes = core(*(x.shape[-2:] for x in specs), **params)
        types = dtypes(specs[0].dtype)
        if not isinstance(shapes, list):
            return Spec(stack + shapes, types)
        types = types if isinstance(types, list) else [types] * len(shapes)
        return tuple(map(Spec, [stack + shape for shape in shapes], types))

    primitive: Primitive = Primitive(
        name,
        value,
        shape_rule,
        pullback,
        lambda inputs, batched, **params: primitive(*align_batches(inputs, batched), **params),
        takes_complex=True,
        **options,
    )
    return primitive


def each_matrix(function: Callable[..., Any], like: Any, *stacks: Array) -> Any:
    """The value of a stacked primitive from a function of single matrices. `like` is its `Spec`."""
    stack = np.broadcast_shapes(*(x.shape[:-2] for x in stacks))
    results = placeholder(like)
    inputs = [np.broadcast_to(x, stack + x.shape[-2:]) if stack else x for x in stacks]
    for index in np.ndindex(stack) if each(results)[0].size else ():
        found = function(*(x[index] for x in inputs))
        for result, part in zip(each(results), each(found), strict=True):
            result[index] = part
    return results


def _refuse_at(g: Array, undefined: Array, message: str) -> Array:
    if np.any(undefined & (abs(g) > 0)):
        raise LinAlgError(message)
    return g + np.zeros(undefined.shape, g.dtype)


# Passes on a cotangent, but raises if it is nonzero at a place that has no derivative. Its own
# derivative cannot know yet whether such a place will be used, so it marks it with NaN.
refuse_at = stacked(
    "check_derivative",
    _refuse_at,
    lambda g, out, inputs, wanted, message: (chain(g, nan_where(inputs[1], 1, g.dtype)), None),
    checks=True,
)


def nan_where(mask: Array, otherwise: int, dtype: np.dtype[Any]) -> Array:
    return where(mask, dtype.type(np.nan), dtype.type(otherwise))


def _triangle(like: Array, diagonal: float) -> Array:
    """Weights that keep the lower triangle of `like`, and this much of its diagonal."""
    n, dtype = like.shape[-1], real_dtype(like.dtype)
    return np.tri(n, k=-1, dtype=dtype) + diagonal * np.eye(n, dtype=dtype)


def mirrored(a: Array) -> Array:
    """The Hermitian matrix with the lower triangle of `a`, and the real part of its diagonal."""
    full = where(np.tri(a.shape[-1], dtype=bool), a, adjoint(a))
    return where(np.eye(a.shape[-1], dtype=bool), real(a), full) if is_complex(a.dtype) else full


def unmirrored(g: Array) -> Array:
    """The transpose of `mirrored`: an element below the diagonal was used twice."""
    return chain(g + adjoint(g), _triangle(g, 0.5))


def _solve(a: Array, b: Array) -> Array:
    stack = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    shared = shared_axes(a, stack)
    if not shared or not b.size or 0 in stack:
        return np.linalg.solve(a, b)
    # A shared matrix is factorised once, with all of its right-hand sides as columns.
    b = np.broadcast_to(b, stack + b.shape[-2:])
    columns = side_by_side(b, shared)
    solved = np.linalg.solve(a.reshape(*columns.shape[:-1], -1), columns)
    joined = range(-1 - len(shared), -1)
    solved = solved.reshape(np.moveaxis(b, shared, joined).shape)
    return np.ascontiguousarray(np.moveaxis(solved, joined, shared))


def _solve_pullback(g: Array, x: Array, inputs: list[Array], wanted: list[bool]) -> list[Array]:
    to_b = solve(adjoint(inputs[0]), g)
    return [summed_product(-to_b, adjoint(x), inputs[0]) if wanted[0] else None, to_b]


solve: Primitive = stacked(
    "solve", _solve, _solve_pullback, lambda a, b: b, reads=lambda position: (0, 2), checks=True
)
inv = stacked(
    "inv",
    np.linalg.inv,
    lambda g, out, inputs, wanted: (-adjoint(out) @ g @ adjoint(out),),
    checks=True,
)


def _solve_triangular(a: Array, b: Array, lower: bool, unit_diagonal: bool) -> Array:
    if lower:  # with its rows and columns reversed, it is an upper triangle
        x = _solve_triangular(a[..., ::-1, ::-1], b[..., ::-1, :], False, unit_diagonal)
        return np.ascontiguousarray(x[..., ::-1, :])
    upper = np.triu(a, 1) + np.eye(a.shape[-1], dtype=a.dtype) if unit_diagonal else np.triu(a)
    return _back_substitution(upper, b)


@np.errstate(all="ignore")
def _back_substitution(upper: Array, b: Array) -> Array:
    """NumPy has only the general solver, which takes cubic time, so it is given small blocks.

    It finds nothing to exchange or eliminate in an upper triangle.
    """
    if upper.shape[-1] <= _TRIANGLE_BLOCK:
        return _solve(upper, b)
    half = upper.shape[-1] // 2
    last = _back_substitution(upper[..., half:, half:], b[..., half:, :])
    rest = b[..., :half, :] - upper[..., :half, half:] @ last
    return np.concatenate([_back_substitution(upper[..., :half, :half], rest), last], -2)


def _solve_triangular_pullback(
    g: Array, x: Array, inputs: list[Array], wanted: list[bool], lower: bool, unit_diagonal: bool
) -> list[Array]:
    a = inputs[0]
    to_b = solve_triangular(adjoint(a), g, lower=not lower, unit_diagonal=unit_diagonal)
    if not wanted[0]:
        return [None, to_b]
    is_read = np.tri(a.shape[-1], k=-int(unit_diagonal), dtype=bool)
    return [where(is_read if lower else is_read.T, summed_product(-to_b, adjoint(x), a), 0), to_b]


# Reads only one triangle of the matrix. With `unit_diagonal`, it takes the diagonal to be ones.
solve_triangular: Primitive = stacked(
    "solve_triangular",
    _solve_triangular,
    _solve_triangular_pullback,
    lambda a, b, **params: b,
    reads=lambda position: (0, 2),
    checks=True,
)


def _solve_upper(a: Array, b: Array) -> Array:
    return solve_triangular(a, b, lower=False, unit_diagonal=False)


def _cofactors(a: Array, *directions: Array) -> Array:
    dtype, a = a.dtype, a.astype(np.result_type(a, np.float64))
    with np.errstate(all="ignore"):
        if not directions:
            determinant = np.linalg.det(a)[..., None, None]
            if np.all(abs(determinant) > np.finfo(a.dtype).tiny):
                result = determinant * np.linalg.inv(a).mT
                if np.isfinite(result).all():
                    return result.astype(dtype)
        is_finite = np.isfinite(a).all(axis=(-2, -1), keepdims=True)
        u, s, vh = np.linalg.svd(np.where(is_finite, a, 0))
        sign = np.sign(np.linalg.det(u @ vh))[..., None, None]
        u, vh = conj(u), conj(vh)
        inner = _diagonal_cofactors(s, [u.mT @ direction @ vh.mT for direction in directions])
        return np.where(is_finite, sign * (u @ inner @ vh), np.nan).astype(dtype)


def _diagonal_cofactors(s: Array, directions: list[Array]) -> Array:
    """Leibniz's formula at `diag(s)`, with one row left open and one from each direction."""
    rows = list(range(len(directions) + 1))
    weights, eye = _products_without(s, len(rows)), np.eye(s.shape[-1])
    total: Array = 0
    for columns in itertools.permutations(rows):
        factors: list[Any] = [weights, [..., *rows]]
        for row, direction in enumerate(directions, 1):
            factors += [direction, [..., row, columns[row]]]
        if columns[0] == 0:
            term = np.einsum(*factors, [..., 0])[..., None] * eye
        else:
            term = np.einsum(*factors, [..., 0, columns[0]])
        total = total + term * (-1) ** sum(p > q for p, q in itertools.combinations(columns, 2))
    return total


def _products_without(s: Array, count: int) -> Array:
    """For each choice of `count` places, the product of the other elements; 0 if two coincide."""
    n = s.shape[-1]
    if n**count * math.factorial(count) > _MAX_TERMS:
        raise ValueError(
            f"derivative {count} of a {n} by {n} determinant has too many terms. Use slogdet."
        )
    places = np.indices((n,) * count, sparse=True)

    def others(x: Array) -> Array:
        return x.sum(axis=-1)[(..., *[None] * count)] - sum(x[..., place] for place in places)

    # Logarithms, so that nothing overflows on the way; zeros are counted apart.
    products = np.where(others(s == 0) == 0, np.exp(others(np.log(np.where(s == 0, 1, s)))), 0)
    for first, second in itertools.combinations(places, 2):
        products = np.where(first == second, 0, products)
    return products


def _cofactors_pullback(
    g: Array, out: Array, inputs: list[Array], wanted: list[bool]
) -> list[Array]:
    a, *directions = inputs  # a derivative is symmetric in its directions, and g is one more
    rest = [directions] + [directions[:i] + directions[i + 1 :] for i in range(len(directions))]
    pairs = zip(rest, wanted, strict=True)
    return [conj(cofactors(a, *kept, conj(g))) if w else None for kept, w in pairs]


# The gradient of det, differentiated along any further matrices. It needs no inverse, so every
# order exists at singular matrices too. Like `det` and `slogdet`, it never raises. They set
# `checks` because their C kernels can stop, to leave a rare case to NumPy.
cofactors: Primitive = stacked("cofactors", _cofactors, _cofactors_pullback, checks=True)
det = stacked(
    "det",
    np.linalg.det,
    lambda g, out, inputs, wanted: (chain(g[..., None, None], conj(cofactors(inputs[0]))),),
    lambda a: (),
    checks=True,
)


def _slogdet_pullback(g: Array, out: Array, inputs: list[Array], wanted: list[bool]) -> list[Array]:
    (a,), (sign, _), (to_sign, to_logarithm) = inputs, out, filled(g, out)
    if is_complex(a.dtype):  # the angle of the sign is the imaginary part of the logarithm
        to_angle = where(sign == 0, abs(to_sign), imag(conj(sign) * to_sign))
        to_logarithm = from_parts(to_logarithm, to_angle)
    singular = sign[..., None, None] == 0
    message = "slogdet has no derivative at a singular matrix. Add a small multiple of np.eye."
    g = refuse_at(to_logarithm[..., None, None], singular, message=message)
    return [chain(g, adjoint(inv(where(singular, np.eye(a.shape[-1], dtype=a.dtype), a))))]


slogdet = stacked(
    "slogdet",
    np.linalg.slogdet,
    _slogdet_pullback,
    lambda a: [(), ()],
    lambda dtype: [dtype, real_dtype(dtype)],
    checks=True,
)


def _cholesky_pullback(
    g: Array, lower: Array, inputs: list[Array], wanted: list[bool]
) -> list[Array]:
    inner = chain(adjoint(lower) @ g, _triangle(lower, 0.5))
    inverse = _solve_upper(adjoint(lower), np.eye(lower.shape[-1], dtype=lower.dtype))
    return [unmirrored(inverse @ inner @ adjoint(inverse))]


cholesky = stacked("cholesky", np.linalg.cholesky, _cholesky_pullback, checks=True)


def negligible(g: Array) -> Array:
    """For each matrix of a cotangent, the size up to which a number counts as rounding error."""
    return np.finfo(g.dtype).eps ** 0.5 * abs(g).max(axis=(-2, -1), keepdims=True, initial=0)


def phase_slopes(g: Array, vectors: Array, is_arbitrary: Array, name: str) -> Array:
    """The derivative by the phase of each complex column. It must be 0 where that is arbitrary."""
    slopes = imag(conj(vectors) * g).sum(axis=-2, keepdims=True)
    message = (
        f"{name}: the result depends on the phase of a complex vector, which is arbitrary here and "
        "has no derivative. Use what a phase does not change, such as abs(v) or outer(v, v.conj())."
    )
    return refuse_at(slopes, is_arbitrary & (abs(slopes) > negligible(g)), message=message)


def onto_leading(g: Array, basis: Array, count: int, name: str, remedy: str) -> Array:
    """Move the cotangent of an orthonormal basis onto its first `count` columns.

    The other columns only have to stay orthogonal to those, which fixes them if there is just one,
    but for its phase.
    """
    spare = basis.shape[-1] - count
    if spare == 0:
        return g
    message = (
        f"{name}: the {spare} vectors that complete the basis are arbitrary, so they have no "
        f"derivative. Use {remedy}, and I - Q @ Q.T to project onto the rest."
    )
    to_spare = refuse_at(g[..., count:], np.array([[spare > 1]]), message=message)
    if is_complex(basis.dtype):
        phase_slopes(to_spare, basis[..., count:], np.array([[True]]), name)
    return g[..., :count] - basis[..., count:] @ (adjoint(to_spare) @ basis[..., :count])


def _qr_shapes(a: tuple[int, int], mode: str) -> list[tuple[int, int]]:
    inner = a[0] if mode == "complete" else min(a)
    return [(a[0], inner), (inner, a[1])]


def _qr_pullback(
    g: Array, out: Array, inputs: list[Array], wanted: list[bool], mode: str
) -> list[Array]:
    (a,), (q, r), (to_q, to_r) = inputs, out, filled(g, out)
    k = min(a.shape[-2:])
    to_q = onto_leading(to_q, q, k, "qr", "mode='reduced'")
    q, r = q[..., :k], r[..., :k, :k]
    to_r, to_rest = to_r[..., :k, :k], to_r[..., :k, k:]  # a wide matrix has further columns
    to_q = to_q + a[..., k:] @ adjoint(to_rest)
    pulled = to_q + q @ mirrored(r @ adjoint(to_r) - adjoint(to_q) @ q)

    eye = np.eye(k, dtype=bool)
    noise = resolution(a) * abs(r).max(axis=-2, keepdims=True, initial=0)
    lost = (eye & (abs(r) <= noise)).any(axis=(-2, -1), keepdims=True)
    message = "qr has no derivative where the leading columns are dependent. Use pinv or lstsq."
    pulled = refuse_at(pulled, lost, message=message)
    to_leading = adjoint(_solve_upper(where(lost, eye, r), adjoint(pulled)))
    return [np.concatenate([to_leading, q @ to_rest], -1)]


def resolution(a: Array) -> float:
    """The relative size below which a factorisation of `a` cannot tell a number from 0."""
    return 2 * float(np.finfo(a.dtype).eps) + max(*a.shape[-2:], 32) * EPS


qr = stacked("qr", np.linalg.qr, _qr_pullback, _qr_shapes, checks=True)
