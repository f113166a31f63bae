"""Loss functions. Each gives its result in the prediction's dtype and is drawn as one node.

All take `sample_weight`, one number for each row: a weight of 2 counts the row twice, and a
weight of 0 leaves it out, whatever it holds.
"""

from __future__ import annotations

import math

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import DTypeLike

import autograd_core as ag

from .._arguments import Data, floating, inexact, label, number
from .._layers.precision import widened
from .reduction import (
    Reduction,
    blanked,
    mean_of_kept,
    note_padding,
    reduced,
    row_weights,
    weighted,
    weights,
)

_ROUNDING = 1e-3  # how far outside [0, 1] a computed probability may stray


@ag.composite
def mse_loss(
    prediction: Data, target: Data, reduction: Reduction = "mean", *, sample_weight: Data = None
) -> ag.Tensor:
    """The squared error of each element. For complex values, that is its squared size.

    >>> mse_loss([1.0, 2.0], [1.0, 5.0]).item()
    4.5
    """
    prediction, target, dtype = _matched("mse_loss", prediction, target)
    error = prediction - target
    losses = error.real**2 + error.imag**2 if error.dtype.kind == "c" else np.square(error)
    return reduced(losses, dtype, reduction, sample_weight)


@ag.composite
def l1_loss(
    prediction: Data, target: Data, reduction: Reduction = "mean", *, sample_weight: Data = None
) -> ag.Tensor:
    """The absolute error of each element."""
    prediction, target, dtype = _matched("l1_loss", prediction, target)
    return reduced(abs(prediction - target), dtype, reduction, sample_weight)


@ag.composite
def binary_cross_entropy_with_logits(
    logits: Data,
    target: Data,
    reduction: Reduction = "mean",
    *,
    weight: Data = None,
    pos_weight: Data = None,
    label_smoothing: float = 0.0,
    sample_weight: Data = None,
) -> ag.Tensor:
    """`-t log(p) - (1 - t) log(1 - p)` for `p = sigmoid(logits)` and targets `t` from 0 to 1.

    `pos_weight` scales the first term and `weight` both; each broadcasts to the logits' shape.
    `label_smoothing` moves the targets that share of the way to 1/2.
    """
    logits = floating(logits, "binary_cross_entropy_with_logits")
    logits, target, dtype = _matched("binary_cross_entropy_with_logits", logits, target)
    if weight is not None:
        weight = _per_output(weight, "weight", logits)
        target = blanked(target, 1, weight)
    if sample_weight is not None:
        target = blanked(target, 1, row_weights(sample_weight, logits.shape, logits.dtype))
    _check_probabilities("binary_cross_entropy_with_logits", target)
    target = _smoothed(target, label_smoothing, 2)
    positive = (
        target if pos_weight is None else target * _per_output(pos_weight, "pos_weight", logits)
    )
    losses = weighted(positive, ag.softplus(-logits)) + weighted(1 - target, ag.softplus(logits))
    if weight is not None:
        losses = weighted(weight, losses)
    return reduced(losses, dtype, reduction, sample_weight)


@ag.composite
def cross_entropy(
    logits: Data,
    target: Data,
    reduction: Reduction = "mean",
    *,
    axis: int | None = None,
    weight: Data = None,
    ignore_index: int | None = None,
    label_smoothing: float = 0.0,
    sample_weight: Data = None,
) -> ag.Tensor:
    """`-sum(t * log(softmax(logits)))` for each example. Logits of `-inf` rule a class out.

    `target` holds either one class index for each example, or probabilities in the shape of
    `logits`. The classes lie along `axis`. It can be left out for up to two axes, where it is the
    last, and wherever the shape of the labels tells the last axis from PyTorch's axis 1.

    `weight` has a factor for each class; a mean over class indices then divides by the total of
    their weights. `label_smoothing` spreads that share of each target evenly over the classes.
    An example whose label is `ignore_index` is padding: its loss is 0 and a mean does not count it.

    >>> f"{cross_entropy([[0.0, 0.0], [9.0, -np.inf]], [1, 0]):.4f}"  # (log(2) + 0) / 2
    '0.3466'
    """
    logits = floating(logits, "cross_entropy")
    target = target if type(target) is np.ndarray else ag.as_tensor(target)
    shape = logits.shape
    # The fast path: a plain mean over class indices is one primitive.
    is_mean = isinstance(reduction, str) and reduction == "mean"
    is_plain = is_mean and weight is None and sample_weight is None and label_smoothing == 0
    is_plain = is_plain and target.dtype.kind in "iu" and logits.itemsize > 2 and 0 not in shape
    is_matrix = axis is None and len(shape) == 2 and target.shape == shape[:1]
    if is_plain and is_matrix and ignore_index is None:
        return ag.softmax_loss(logits, target)
    axis, is_kept = _class_axis(logits.shape, target.shape, axis), None
    if ignore_index is not None:
        target, is_kept = _without_padding(logits, target, ignore_index)
    if is_plain and axis == len(shape) - 1 and target.shape != shape:
        return _mean_over_last_axis(logits, target, is_kept)
    logits, dtype = widened(logits), logits.dtype
    log_p = ag.log_softmax(logits, axis)
    if sample_weight is not None and target.dtype.kind != "b":
        rows = row_weights(sample_weight, _without(shape, axis), logits.dtype)
        if target.shape == shape:
            target = blanked(target, 1, np.expand_dims(rows, axis))
        else:
            target = blanked(target, shape[axis] - 1, rows)
    if target.shape == shape:
        chosen = _distributions(ag.as_tensor(target), axis).astype(logits.dtype)
    else:
        chosen = _one_hot(target, shape, axis).astype(logits.dtype)
    factors, shares = _smoothed(chosen, label_smoothing, shape[axis]), None
    if is_kept is not None:
        shares = ag.as_tensor(is_kept, logits.dtype)
        chosen, factors = (x * np.expand_dims(shares, axis) for x in (chosen, factors))
    if weight is not None:
        weight = weights(weight, "weight", logits.dtype, (shape[axis],), "class")
        weight = weight.reshape(-1, *[1] * (len(shape) - axis - 1))
        factors = weighted(weight, factors)
        shares = None if target.shape == shape else (weight * chosen).sum(axis)
    return reduced(weighted(factors, -log_p).sum(axis), dtype, reduction, sample_weight, shares)


def _without_padding(logits: Data, target: Data, ignore_index: int) -> tuple[Data, Data]:
    """The labels with class 0 in place of the padding, and a mask of the others."""
    ignore_index = label(ignore_index, "cross_entropy: ignore_index")
    if target.shape == logits.shape:
        if ignore_index >= 0:
            raise ValueError(
                "cross_entropy: ignore_index needs class indices, but the target has the shape of "
                "the logits. Pass target.argmax(axis), or leave rows out with sample_weight."
            )
        return target, None
    note_padding(ignore_index)
    labels = _integers(target)
    if not np.iinfo(labels.dtype).min <= ignore_index <= np.iinfo(labels.dtype).max:
        return labels, None
    is_kept = labels != ignore_index
    return np.where(is_kept, labels, 0), is_kept


def _mean_over_last_axis(logits: ag.Tensor, labels: Data, is_kept: Data) -> ag.Tensor:
    count = logits.shape[-1]
    labels = _checked_labels(labels, count).reshape(-1)
    if is_kept is None:
        return ag.softmax_loss(logits.reshape(-1, count), labels)
    # Logits that are certain of class 0 give the padding a loss and a gradient of exactly 0.
    certain = np.where(np.arange(count), -np.inf, 0).astype(logits.dtype)
    rows = np.where(is_kept.reshape(-1, 1), logits.reshape(-1, count), certain)
    return mean_of_kept(ag.softmax_loss(rows, labels), is_kept)


def _smoothed(target: Data, label_smoothing: float, classes: int) -> Data:
    if label_smoothing == 0:
        return target
    share = number(label_smoothing, "label_smoothing", most=1)
    return (1 - share) * target + share / classes


def _per_output(given: Data, name: str, logits: ag.Tensor) -> ag.Tensor:
    """Weights that broadcast to the shape of `logits` without widening it."""
    given = ag.as_tensor(given)
    lengths = zip(given.shape[::-1], logits.shape[::-1], strict=False)
    fits = given.ndim <= logits.ndim and all(ours in (1, theirs) for ours, theirs in lengths)
    return weights(given, name, logits.dtype, given.shape if fits else logits.shape[-1:], "output")


def _matched(loss: str, prediction: Data, target: Data) -> tuple[ag.Tensor, ag.Tensor, DTypeLike]:
    """Both as tensors of one dtype and shape, and the dtype of the result.

    Only a single number may stand for all targets.
    """
    prediction = inexact(prediction)
    prediction, dtype = widened(prediction), np.finfo(prediction.dtype).dtype
    target = ag.as_tensor(target, prediction.dtype)
    ours, theirs = prediction.shape, target.shape
    if ours == theirs or not theirs:
        return prediction, target, dtype
    message = f"{loss}: prediction has shape {ours} but target has shape {theirs}."
    if ours == (*theirs, 1) or theirs == (*ours, 1):
        if len(ours) + len(theirs) == 3:
            message += f" They would broadcast to {np.broadcast_shapes(ours, theirs)}."
        rows = ":" if len(ours) + len(theirs) == 3 else "..."
        raise ValueError(f"{message} Use target[{rows}, {None if len(ours) > len(theirs) else 0}].")
    raise ValueError(f"{message} Give one target for each element of the prediction.")


def _without(shape: tuple[int, ...], axis: int) -> tuple[int, ...]:
    return shape[:axis] + shape[axis + 1 :]


def _class_axis(shape: tuple[int, ...], target_shape: tuple[int, ...], axis: int | None) -> int:
    """The axis of the logits that holds the classes, given that the target must fit."""
    if not shape:
        raise ValueError(
            "cross_entropy: logits need an axis of classes, but this is a single number. For one "
            "yes-or-no output, use binary_cross_entropy_with_logits."
        )
    last = len(shape) - 1
    choices = {min(1, last), last} if axis is None else {normalize_axis_index(axis, len(shape))}
    fitting = [choice for choice in choices if target_shape in (shape, _without(shape, choice))]
    if len(fitting) == 1:
        return fitting[0]
    shapes = f"cross_entropy: logits have shape {shape} and target has shape {target_shape}"
    if fitting:
        raise ValueError(f"{shapes}, so the classes could lie on two axes. Pass axis=-1 or axis=1.")
    labels = _without(shape, max(choices))
    fix = " Use target[..., 0]." if target_shape == (*labels, 1) else ""
    if not fix and labels == (math.prod(target_shape),):
        fix = " Use target.reshape(-1)."
    raise ValueError(
        f"{shapes}. Give class indices of shape {labels}, or probabilities of shape {shape}.{fix}"
    )


def _integers(labels: Data) -> Data:
    if labels.dtype.kind not in "iub":
        raise TypeError(
            f"cross_entropy: class indices must be integers, not {labels.dtype}. Convert whole "
            "numbers with target.astype(int), and names with "
            "np.unique(target, return_inverse=True)[1]."
        )
    return labels.astype(np.int8) if labels.dtype.kind == "b" else labels


def _checked_labels(labels: Data, count: int) -> Data:
    message = (
        "cross_entropy: label {value} at position {position} is not one of the "
        f"{count} classes. Number the classes from 0 to {count - 1}, or add outputs to the model. "
        "If it marks padding, pass it as ignore_index."
    )
    return ag.check_range(_integers(labels), 0, count, message)


def _one_hot(labels: Data, shape: tuple[int, ...], axis: int) -> Data:
    """A mask of this shape, true at each example's class."""
    labels, count = _checked_labels(labels, shape[axis]), shape[axis]
    classes = np.arange(count).reshape(count, *[1] * (len(shape) - axis - 1))
    return labels.reshape(*shape[:axis], 1, *shape[axis + 1 :]) == classes


def _distributions(target: ag.Tensor, axis: int) -> ag.Tensor:
    """Check that a target in the shape of the logits holds probabilities, not class indices."""
    _check_probabilities("cross_entropy", target)
    if target.dtype.kind != "f":
        message = (
            "cross_entropy: integer targets in the shape of the logits must be one-hot, but the "
            "example at position {position} sums to {value}. For yes-or-no outputs, use "
            "binary_cross_entropy_with_logits."
        )
        ag.check_range(target.sum(axis), 1, 2, message)
    return target


def _check_probabilities(loss: str, target: ag.Tensor) -> None:
    outside = (target < -_ROUNDING) | (target > 1 + _ROUNDING)
    message = (
        f"{loss}: the target at position {{position}} is not a probability. Targets in the shape "
        "of the logits must lie from 0 to 1; turn labels of -1 and 1 into (target + 1) / 2."
    )
    ag.check_range(outside.astype(np.int8), 0, 1, message)
