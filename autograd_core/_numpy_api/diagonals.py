"""Diagonals and triangles."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._core import Array
from .._mutation.views import view
from .._ops import indexing as ops
from .dispatch import implements
from .tensor import as_tensor


@implements(np.diagonal)
def diagonal(a: Array, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
    a = as_tensor(a)
    matrices = np.moveaxis(a, (axis1, axis2), (-2, -1))
    if offset:
        matrices = matrices[..., max(-offset, 0) :, max(offset, 0) :]
    return view(ops.diagonal, matrices, writable=False)


@implements(np.trace)
def trace(a: Array, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None) -> Array:
    return diagonal(a, offset, axis1, axis2).sum(-1, dtype)


implements(np.linalg.diagonal)(lambda x, /, *, offset=0: diagonal(x, offset, -2, -1))
implements(np.linalg.trace)(lambda x, /, *, offset=0, dtype=None: trace(x, offset, -2, -1, dtype))


@implements(np.diagflat)
def diagflat(v: Array, k: int = 0) -> Array:
    places = np.arange(v.size)
    zeros = np.zeros((v.size + abs(k),) * 2, v.dtype)
    return ops.scatter(zeros, v.ravel(), places + max(-k, 0), places + max(k, 0), add=True)


@implements(np.diag)
def diag(v: Array, k: int = 0) -> Array:
    if v.ndim not in (1, 2):
        raise ValueError(f"diag takes a vector or a matrix, not the shape {v.shape}.")
    return diagflat(v, k) if v.ndim == 1 else diagonal(v, k)


def _on_or_below(m: Array, k: int) -> Array:
    if m.ndim == 0:
        raise ValueError("a scalar has no triangle. Pass a matrix, or a stack of them.")
    return np.tri(m.shape[-2:][0], m.shape[-1], k, dtype=bool)


@implements(np.tril)
def tril(m: Array, k: int = 0) -> Array:
    return np.where(_on_or_below(m, k), m, np.zeros((), m.dtype))


@implements(np.triu)
def triu(m: Array, k: int = 0) -> Array:
    return np.where(_on_or_below(m, k - 1), np.zeros((), m.dtype), m)
