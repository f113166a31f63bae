"""Matrix and tensor products, all built on one matrix-product primitive."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from .._core import Array
from .._ops import matmul as ops
from .._ops.complex_parts import conj
from .._ops.shape import reshape
from .dispatch import implements
from .einsum import contraction
from .shapes import at_least
from .tensor import as_tensor


def _as_matrix(vector: Array, shape: tuple[int, int]) -> Array:
    matrix = reshape(vector, shape=shape)
    # A reshaped constant has no link to the original, so copy its name for drawings.
    return matrix if vector.name is None or vector.requires_grad else matrix.named(vector.name)


@implements(np.matmul, np.linalg.matmul)
def matmul(a: Array, b: Array, /) -> Array:
    a, b = as_tensor(a), as_tensor(b)
    left, right = a.shape, b.shape
    if not left or not right:
        raise ValueError(f"matmul: shapes {left} and {right} include a scalar. Use * to scale.")
    inner = right[-2] if len(right) > 1 else right[0]
    if left[-1] != inner:
        raise ValueError(
            f"matmul: shapes {left} and {right} do not fit, as the inner lengths {left[-1]} and "
            f"{inner} differ. Transpose or reshape one of them."
        )
    if len(left) > 1 and len(right) > 1:
        return ops.matmul(a, b)
    product = ops.matmul(
        a if len(left) > 1 else _as_matrix(a, (1, inner)),
        b if len(right) > 1 else _as_matrix(b, (inner, 1)),
    )
    return reshape(product, shape=product.shape[:-2] + left[-2:-1] + right[1:][-1:])


@implements(np.tensordot, np.linalg.tensordot)
def tensordot(a: Array, b: Array, axes: Any = 2) -> Array:
    a, b = as_tensor(a), as_tensor(b)
    if isinstance(axes, int | np.integer):
        axes = range(a.ndim - axes, a.ndim), range(axes)
    summed_a = normalize_axis_tuple(axes[0], a.ndim)
    summed_b = normalize_axis_tuple(axes[1], b.ndim)
    inner = [a.shape[axis] for axis in summed_a]
    if inner != [b.shape[axis] for axis in summed_b]:
        raise ValueError(
            f"shapes {a.shape} and {b.shape} do not fit: axes {summed_a} of the first are summed "
            f"against axes {summed_b} of the second, so their lengths must be equal."
        )
    free_a = [axis for axis in range(a.ndim) if axis not in summed_a]
    free_b = [axis for axis in range(b.ndim) if axis not in summed_b]
    rows, columns = [a.shape[axis] for axis in free_a], [b.shape[axis] for axis in free_b]
    product = ops.matmul(
        a.transpose([*free_a, *summed_a]).reshape(math.prod(rows), math.prod(inner)),
        b.transpose([*summed_b, *free_b]).reshape(math.prod(inner), math.prod(columns)),
    )
    return reshape(product, shape=(*rows, *columns))


@implements(np.dot)
def dot(a: Array, b: Array) -> Array:
    a, b = as_tensor(a), as_tensor(b)
    if a.ndim == 0 or b.ndim == 0:
        return a * b
    return matmul(a, b) if b.ndim <= 2 else tensordot(a, b, (-1, -2))


@implements(np.inner)
def inner(a: Array, b: Array, /) -> Array:
    a, b = as_tensor(a), as_tensor(b)
    return tensordot(a, b, (-1, -1)) if a.ndim and b.ndim else a * b


@implements(np.vdot)
def vdot(a: Array, b: Array, /) -> Array:
    return matmul(conj(as_tensor(a)).ravel(), as_tensor(b).ravel())


@implements(np.outer)
def outer(a: Array, b: Array) -> Array:
    return as_tensor(a).ravel()[:, None] * as_tensor(b).ravel()


@implements(np.vecdot, np.linalg.vecdot)
def vecdot(a: Array, b: Array, /, *, axis: int = -1, keepdims: bool = False) -> Array:
    a, b = as_tensor(a), as_tensor(b)
    a, b = np.moveaxis(conj(a), axis, -1), np.moveaxis(b, axis, -1)
    if a.shape[-1] != b.shape[-1]:
        raise ValueError(f"vecdot: the vectors have lengths {a.shape[-1]} and {b.shape[-1]}.")
    if math.prod(np.broadcast_shapes(a.shape, b.shape)) > min(a.size, b.size):
        vectors = [as_tensor(x, np.result_type(a, b)) for x in (a, b)]  # shared, so use BLAS
        total = contraction("...i,...i", vectors, ops.dot_products).copy()
    else:
        product = a * b
        total = product.sum(-1, product.dtype)
    return np.expand_dims(total, axis) if keepdims else total


def _matrices(a: Array) -> Array:
    if np.ndim(a := as_tensor(a)) < 2:
        raise ValueError(f"a matrix is needed here, but the shape is {a.shape}. Use np.vecdot.")
    return a


def matvec(a: Array, v: Array, /) -> Array:
    return matmul(_matrices(a), as_tensor(v)[..., :, None])[..., 0]


def vecmat(v: Array, a: Array, /) -> Array:
    return matmul(conj(as_tensor(v))[..., None, :], _matrices(a))[..., 0, :]


if hasattr(np, "matvec"):  # from NumPy 2.2
    implements(np.matvec)(matvec)
    implements(np.vecmat)(vecmat)


@implements(np.kron)
def kron(a: Array, b: Array) -> Array:
    a, b = as_tensor(a), as_tensor(b)
    a, b = at_least(a, b.ndim), at_least(b, a.ndim)
    blocks = np.expand_dims(a, tuple(range(1, 2 * a.ndim, 2)))
    within = np.expand_dims(b, tuple(range(0, 2 * b.ndim, 2)))
    return reshape(blocks * within, shape=tuple(map(operator.mul, a.shape, b.shape)))


@implements(np.cross)
def cross(
    a: Array, b: Array, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None
) -> Array:
    if axis is not None:
        axisa = axisb = axisc = axis
    a, b = as_tensor(a), as_tensor(b)
    u, v = list(np.moveaxis(a, axisa, 0)), list(np.moveaxis(b, axisb, 0))
    if not {len(u), len(v)} <= {2, 3}:
        raise ValueError(f"cross takes vectors of length 2 or 3, not {len(u)} and {len(v)}.")
    z = u[0] * v[1] - u[1] * v[0]
    if len(u) == len(v) == 2:
        return z
    u, v = [*u, 0], [*v, 0]  # a vector in the plane has no third component
    return np.stack([u[1] * v[2] - u[2] * v[1], u[2] * v[0] - u[0] * v[2], z], axisc)


@implements(np.linalg.cross)
def linalg_cross(x1: Array, x2: Array, /, *, axis: int = -1) -> Array:
    x1, x2 = as_tensor(x1), as_tensor(x2)
    if x1.shape[axis] != 3 or x2.shape[axis] != 3:
        raise ValueError(f"linalg.cross takes vectors of length 3, not {x1.shape} and {x2.shape}.")
    return cross(x1, x2, axis=axis)


@implements(np.linalg.outer)
def linalg_outer(x1: Array, x2: Array, /) -> Array:
    x1, x2 = as_tensor(x1), as_tensor(x2)
    if x1.ndim != 1 or x2.ndim != 1:
        raise ValueError(f"linalg.outer takes vectors, not the shapes {x1.shape} and {x2.shape}.")
    return outer(x1, x2)
