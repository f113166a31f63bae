"""The matrix product, of operands with at least two axes."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable

import numpy as np

from .._core import Array, Primitive, Spec
from .elementwise import align_batches, conj
from .linear import reads_the_other

Times = Callable[[Array, Array], Array]


def _pullback(
    g: Array, out: Array, inputs: list[Array], wanted: list[bool], times: Times = operator.matmul
) -> tuple[Array, Array]:
    a, b = inputs
    return (
        summed_product(g, conj(b).mT, a, times) if wanted[0] else None,
        _transposed_times(conj(a), g, b, times) if wanted[1] else None,
    )


def _transposed_times(a: Array, g: Array, b: Array, times: Times) -> Array:
    if type(b) is np.ndarray and b.flags.f_contiguous:  # usually weight.T
        return summed_product(g.mT, a, b.mT, times).mT  # laid out like b, so that updates run fast
    return summed_product(a.mT, g, b, times)


def summed_product(left: Array, right: Array, like: Array, times: Times = operator.matmul) -> Array:
    """`left @ right`, summed over the axes of the stack along which `like` was broadcast.

    Those axes join the inner one, so the stack of products is never built.
    """
    if left.ndim == right.ndim == 2:
        return times(left, right)
    if right.ndim == 2 and type(left) is np.ndarray and left.shape[:-2] == like.shape[:-2]:
        return times(as_matrix(left), right).reshape(like.shape)
    stack = np.broadcast_shapes(left.shape[:-2], right.shape[:-2])
    shared = shared_axes(like, stack)
    if not shared:
        return times(left, right)
    return times(side_by_side(left, shared), side_by_side(right.mT, shared).mT).reshape(like.shape)


def as_matrix(x: Array) -> Array:
    """A stack of matrices as one tall matrix, whose product BLAS does in one call."""
    return x.reshape(math.prod(x.shape[:-1]), x.shape[-1])


def _product(a: Array, b: Array, out: Array | None = None) -> Array:
    if (
        a.ndim > 2
        and b.ndim == 2
        and out is None
        and a.flags.c_contiguous
        and a.shape[-1] == len(b)
    ):
        return (as_matrix(a) @ b).reshape(*a.shape[:-1], b.shape[-1])
    return a @ b if out is None else np.matmul(a, b, out=out)


def shared_axes(x: Array, stack: tuple[int, ...]) -> list[int]:
    """The axes along which the matrices of `x` are repeated to fill `stack`, from the end."""
    lengths = (1,) * len(stack) + x.shape[:-2]
    return [axis - 2 for axis in range(-len(stack), 0) if lengths[axis] != stack[axis]]


def side_by_side(x: Array, axes: list[int]) -> Array:
    """Join the matrices along these axes of the stack, which count from the end, into wide ones."""
    kept = [axis for axis in range(-x.ndim, -1) if axis not in axes]
    width = math.prod(x.shape[axis] for axis in (*axes, -1))
    return x.transpose([*kept, *axes, -1]).reshape(*(x.shape[axis] for axis in kept), width)


def _batch(inputs: list[Array], batched: list[bool]) -> Array:
    a, b = inputs
    if not batched[1] and b.ndim == 2 and a.size:  # a shared matrix: one tall product
        return matmul(a.reshape(-1, a.shape[-1]), b).reshape(*a.shape[:-1], b.shape[-1])
    if not batched[0] and a.ndim == 2 and b.size:  # likewise, as the transpose of b.T @ a.T
        return _batch([b.mT, a.mT], [True, False]).mT
    a, b = align_batches(inputs, batched)
    return a * b if a.shape[-1] == 1 else matmul(a, b)  # BLAS is slow on a stack of outer products


def _shape_rule(a: Spec, b: Spec) -> Spec:
    stack = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    return Spec((*stack, a.shape[-2], b.shape[-1]), np.result_type(a.dtype, b.dtype))


matmul: Primitive = Primitive(
    "matmul", _product, _shape_rule, _pullback, _batch, reads=reads_the_other, takes_complex=True
)


@np.errstate(invalid="ignore")
def _chain_times(left: Array, right: Array) -> Array:
    """`left @ right`, but an element is finite if each inf and NaN in it is multiplied by 0."""
    product = left @ right
    if type(product) is np.ndarray and not np.isnan(product).any():
        return product
    left_ok, right_ok = np.isfinite(left), np.isfinite(right)
    flags = [x.astype(np.float32) for x in (~left_ok, right != 0, left != 0, ~right_ok)]
    is_finite = flags[0] @ flags[1] + flags[2] @ flags[3] == 0
    return np.where(is_finite, np.where(left_ok, left, 0) @ np.where(right_ok, right, 0), product)


# A matrix product whose gradient takes 0 * inf to be 0, as that of `(a * b).sum(-1)` does.
dot_products: Primitive = Primitive(
    "dot_products",
    operator.matmul,
    _shape_rule,
    lambda g, out, inputs, wanted: _pullback(g, out, inputs, wanted, _chain_times),
    lambda inputs, batched: dot_products(*align_batches(inputs, batched)),
    reads=reads_the_other,
    takes_complex=True,
    expands=True,
)
