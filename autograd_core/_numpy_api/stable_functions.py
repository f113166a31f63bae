"""Numerically stable functions that NumPy lacks. Each gives a tensor only if it is given one."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from .._core import Array, Primitive
from .._ops import arithmetic, indexing, transcendental
from .._ops import gelu as gelu_ops
from .._ops import softmax as softmax_ops
from .arguments import as_rows, axes_of, refuse_complex
from .fast_apply import fast_unary
from .labels import composite
from .tensor import Tensor, as_tensor, holds_tensor, numeric_copy

_sigmoid, _relu = fast_unary(transcendental.sigmoid), fast_unary(arithmetic.relu)


def _operand(x: Any) -> Array:
    return as_tensor(x) if holds_tensor(x) else numeric_copy(x)


def _floating(x: Any, call: str) -> Array:
    x = x if isinstance(x, Tensor) else _operand(x)
    if x.dtype.kind == "f":
        return x
    refuse_complex(x, call=call)
    return x.astype(np.float64)


def sigmoid(x: Array) -> Array:
    """`1 / (1 + exp(-x))`, accurate in both tails.

    >>> sigmoid([-1000.0, 0.0, 1000.0])
    array([0. , 0.5, 1. ])
    """
    return _sigmoid(_floating(x, "ag.sigmoid"))


def softplus(x: Array) -> Array:
    """`log(1 + exp(x))`, without overflow."""
    return transcendental.softplus(_floating(x, "ag.softplus"))


def relu(x: Array) -> Array:
    """`max(x, 0)`, with slope 0 at 0."""
    if not isinstance(x, Tensor):  # the primitive itself refuses a complex tensor
        refuse_complex(x := _operand(x), call="ag.relu")
    return _relu(x)


def gelu(x: Array) -> Array:
    """`x` times the probability that a standard normal number is below `x`.

    >>> gelu([-np.inf, 0.0, 1.0]).round(4)
    array([0.    , 0.    , 0.8413])
    """
    return gelu_ops.gelu(_floating(x, "ag.gelu"))


def _over(op: Primitive, x: Array, axis: Any) -> Array:
    """Apply a primitive that works along one axis over any set of them."""
    if x.dtype == np.float16:  # too coarse to hold the sums
        return _over(op, x.astype(np.float32), axis).astype(np.float16)
    if type(axis) is int and x.size:
        return op(x, axis=normalize_axis_index(axis, x.ndim))
    axes = axes_of(axis, x.ndim)
    rows = as_rows(x, axes)
    kept = rows.shape[:-1]
    if op is softmax_ops.logsumexp:
        shape = kept + (1,) * len(axes)
        rows = op(rows, axis=len(kept)) if rows.shape[-1] else rows.sum(axis=-1) - np.inf
    else:
        shape = kept + tuple(x.shape[axis] for axis in axes)
        rows = op(rows, axis=len(kept)) if x.size else rows
    return np.moveaxis(rows.reshape(shape), range(len(kept), x.ndim), axes).copy()


@composite
def softmax(x: Array, axis: int | tuple[int, ...] | None = -1) -> Array:
    """`exp(x)` scaled to sum to 1 along `axis`. An element of `-inf` gets probability 0.

    >>> softmax([0.0, -np.inf, 0.0])
    array([0.5, 0. , 0.5])
    """
    return _over(softmax_ops.softmax, _floating(x, "ag.softmax"), axis)


@composite
def log_softmax(x: Array, axis: int | tuple[int, ...] | None = -1) -> Array:
    """`log(softmax(x))`, finite even where the probability rounds to 0.

    An element of `inf` is certain, and gives 0. Several share the probability equally.
    """
    return _over(softmax_ops.log_softmax, _floating(x, "ag.log_softmax"), axis)


@composite
def logsumexp(x: Array, axis: int | tuple[int, ...] | None = None, keepdims: bool = False) -> Array:
    """`log(sum(exp(x)))` over `axis`, without overflow."""
    x = _floating(x, "ag.logsumexp")
    result = _over(softmax_ops.logsumexp, x, axis)
    return result if keepdims else result.squeeze(axes_of(axis, x.ndim)).copy()[()]


def stop_gradient(x: Array) -> Array:
    """`x`, treated as a constant by every derivative."""
    return as_tensor(x).detach() if holds_tensor(x) else x


def check_range(x: Array, low: int, high: int, message: str) -> Array:
    """Return the integers `x`, or raise if one lies outside `low <= x < high`.

    Unlike an `if`, this works under `jit`, where it raises before any tensor is changed. The error
    is both an `IndexError` and a `ValueError`; `{value}` and `{position}` in `message` are filled
    in for the first offender.

    >>> check_range(np.array([0, 2]), 0, 3, "label {value} in row {position} is not a class")
    array([0, 2])
    """
    x = _operand(x)
    if x.dtype.kind not in "iu":
        raise TypeError(f"check_range takes integers, not {x.dtype}. Convert with .astype(int).")
    return indexing.in_range(x, low=int(low), high=int(high), message=message)
