"""The most common layers and loss, each recorded as one node instead of several."""

from __future__ import annotations

import numpy as np

from .._core import Array
from .._ops import network
from .arguments import axes_of, operand, refuse_complex
from .labels import composite
from .tensor import Tensor, as_tensor


def affine(x: Array, weight: Array, bias: Array) -> Tensor:
    """`x @ weight.T + bias`.

    >>> affine([[1.0, 2.0]], [[3.0, 4.0]], [5.0]).tolist()
    [[16.0]]
    """
    x, weight, bias = as_tensor(x), as_tensor(weight), operand(bias)
    rows, outputs = x.shape, bias.shape if isinstance(bias, Tensor) else ()
    if len(rows) >= 2 and len(outputs) == 1 and weight.shape == (outputs[0], rows[-1]):
        return network.affine(x, weight, bias)
    return _affine_of_any_shape(x, weight, bias)


_affine_of_any_shape = composite(lambda x, weight, bias: x @ weight.T + bias, "affine")


def standardize(x: Array, axis: int | tuple[int, ...] | None = -1, eps: float = 1e-5) -> Tensor:
    """`(x - mean) / sqrt(variance + eps)`, with the mean and the variance taken over `axis`.

    >>> standardize([1.0, 5.0], eps=0).tolist()
    [-1.0, 1.0]
    """
    x = as_tensor(x)
    refuse_complex(x, call="ag.standardize")
    if not eps >= 0:
        raise ValueError(f"standardize: eps must be 0 or more, not {eps}.")
    if x.dtype == np.float16:  # too coarse to hold the sums
        return standardize(x.astype(np.float32), axis, eps).astype(np.float16)
    x, axes = x if x.dtype.kind == "f" else x.astype(np.float64), axes_of(axis, x.ndim)
    return network.standardize(x, axes=axes, eps=float(eps)) if x.size else x.copy()


def softmax_loss(logits: Array, labels: Array) -> Tensor:
    """The mean of `-log_softmax(logits)[row, labels[row]]` over the rows of a matrix.

    >>> f"{softmax_loss([[0.0, 0.0]], [1]):.4f}"
    '0.6931'
    """
    logits, labels = as_tensor(logits), as_tensor(labels)
    shape = logits.shape
    if len(shape) != 2 or labels.shape != shape[:1] or 0 in shape:
        raise ValueError(
            f"softmax_loss: logits have shape {shape} and labels have shape {labels.shape}. Give "
            "a matrix with at least one row and class, and one label for each row."
        )
    if logits.dtype.char not in "fdg" or labels.dtype.kind not in "iu":
        raise TypeError(
            f"softmax_loss takes float32 or float64 logits and integer labels, not {logits.dtype} "
            f"and {labels.dtype}. Convert them with .astype."
        )
    return network.softmax_loss(logits, labels)
