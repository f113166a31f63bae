"""The compositions that networks run on every step, each as one primitive.

On small networks, recording a node costs more than computing it. The compiler expands them again.
"""

from __future__ import annotations

import functools
import math

import numpy as np

from .._core import Array, Primitive, Spec
from .elementwise import align_batches, chain, conj
from .indexing import in_range
from .linear import reads_the_other
from .matmul import as_matrix
from .reduction import Axes, reduce_sum
from .shape import batch_all
from .shape_rules import like_first
from .softmax import minus_peak


def _column_sums(g: Array) -> Array:
    # NumPy would round after each row, and in float16 2048 + 1 is 2048.
    return np.add.reduce(g.astype(np.float32) if g.dtype.char == "e" else g, 0)


def _affine_pullback(
    g: Array, out: Array, inputs: list[Array], wanted: list[bool]
) -> tuple[Array, Array, Array]:
    x, weight, _ = inputs
    if g.ndim > 2:
        rows = as_matrix(g)
        return (
            (rows @ conj(weight)).reshape(x.shape) if wanted[0] else None,
            rows.T @ conj(as_matrix(x)) if wanted[1] else None,
            _column_sums(rows) if wanted[2] else None,
        )
    return (
        g @ conj(weight) if wanted[0] else None,
        g.T @ conj(x) if wanted[1] else None,
        _column_sums(g) if wanted[2] else None,
    )


def _affine(x: Array, weight: Array, bias: Array) -> Array:
    if x.ndim == 2:
        return x @ weight.T + bias
    product = (as_matrix(x) @ weight.T).reshape(*x.shape[:-1], len(weight))
    if type(product) is type(bias) is np.ndarray and product.dtype == bias.dtype:
        return np.add(product, bias, out=product)
    return product + bias


def _batch_affine(inputs: list[Array], batched: list[bool]) -> Array:
    x, weight, bias = inputs
    if not (batched[1] or batched[2]):
        return affine(x, weight, bias)
    product = np.matmul(*align_batches([x, weight.mT], batched[:2]))
    return np.add(*align_batches([product, bias], [batched[0] or batched[1], batched[2]]))


# x is (..., rows, inputs), weight is (outputs, inputs) and bias is (outputs,).
affine: Primitive = Primitive(
    "affine",
    _affine,
    lambda x, weight, bias: Spec(
        x.shape[:-1] + bias.shape, np.result_type(x.dtype, weight.dtype, bias.dtype)
    ),
    _affine_pullback,
    _batch_affine,
    reads=lambda position: () if position == 2 else reads_the_other(position),
    takes_complex=True,
    expands=True,
)


def _mean(x: Array, axes: Axes) -> Array:
    return reduce_sum(x, axes=axes, keepdims=True) / math.prod(x.shape[axis] for axis in axes)


def _standardized(x: Array, axes: Axes, eps: float) -> tuple[Array, Array]:
    """The result, and the factor that gave it."""
    centred = x - _mean(x, axes)
    factor = 1 / np.sqrt(_mean(centred * centred, axes) + eps)
    return centred * factor, factor


def _standardize_pullback(
    g: Array, out: Array, inputs: list[Array], wanted: list[bool], axes: Axes, eps: float
) -> tuple[Array]:
    """Both means need only one pass. Compiled code takes the rest from the forward pass."""
    y, factor = _standardized(inputs[0], axes, eps)
    return (chain(g - _mean(g, axes) - chain(y, _mean(chain(g, y), axes)), factor),)


standardize: Primitive = Primitive(
    "standardize",
    lambda x, axes, eps: _standardized(x, axes, eps)[0],
    like_first,
    _standardize_pullback,
    lambda inputs, batched, axes, eps: standardize(
        inputs[0], axes=tuple(axis + 1 for axis in axes), eps=eps
    ),
    reads=lambda position: (0,),
    expands=True,
)


_classes = functools.lru_cache(maxsize=16)(np.arange)


def _softmax_terms(logits: Array, labels: Array) -> tuple[Array, ...]:
    """The label's 1 is taken off before the sum, so that a confident row keeps its tiny loss."""
    is_label = labels[..., None] == _classes(logits.shape[-1])
    below = minus_peak(logits, np.maximum.reduce(logits, -1, keepdims=True))
    excess = np.exp(below) - is_label
    return is_label, below, excess, np.add.reduce(excess, -1, keepdims=True)


@functools.cache
def _bad_label(count: int) -> str:
    return (
        f"cross_entropy: label {{value}} at position {{position}} is not one of the {count} "
        f"classes. Number the classes from 0 to {count - 1}, or add outputs to the model."
    )


@np.errstate(over="ignore", invalid="ignore")
def _softmax_loss(logits: Array, labels: Array) -> Array:
    rows, count = logits.shape[-2:]
    labels = in_range(labels, low=0, high=count, message=_bad_label(count))
    is_label, below, _, total = _softmax_terms(logits, labels)
    log_totals = np.add.reduce(np.log1p(total), (-2, -1))
    return (log_totals - np.add.reduce(below, (-2, -1), where=is_label)) / rows


def _softmax_loss_pullback(
    g: Array, out: Array, inputs: list[Array], wanted: list[bool]
) -> tuple[Array]:
    is_label, _, excess, total = _softmax_terms(*inputs)
    slope = (excess - is_label * total) / (1 + total)  # softmax minus the one-hot label
    return (chain((g[..., None, None] if g.ndim else g) / slope.shape[-2], slope),)


# logits is (..., rows, classes) and labels is (..., rows). The rows' losses are averaged.
softmax_loss: Primitive = Primitive(
    "softmax_loss",
    _softmax_loss,
    lambda logits, labels: Spec(logits.shape[:-2], logits.dtype),
    _softmax_loss_pullback,
    lambda inputs, batched: softmax_loss(*batch_all(inputs, batched)),
    expands=True,
    checks=True,
)
