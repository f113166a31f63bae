"""The matrix product, of operands with at least two axes."""

from __future__ import annotations

import numpy as np

from .._core import Array, Primitive, Spec
from .elementwise import align_batches
from .linear import reads_the_other


def _pullback(g: Array, out: Array, inputs: list[Array], wanted: list[bool]) -> tuple[Array, Array]:
    a, b = inputs
    return g @ b.mT if wanted[0] else None, _transposed_times(a, g, b) if wanted[1] else None


def _transposed_times(a: Array, g: Array, b: Array) -> Array:
    if b.ndim == 2 and a.ndim > 2 and g.size and a.size:  # one product, not a stack to sum over
        a, g = a.reshape(-1, a.shape[-1]), g.reshape(-1, g.shape[-1])
    if type(b) is np.ndarray and b.flags.f_contiguous:
        return (g.mT @ a).mT  # laid out like b, which is usually weight.T, so updates run fast
    return a.mT @ g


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
    "matmul", np.matmul, _shape_rule, _pullback, _batch, reads=reads_the_other
)
