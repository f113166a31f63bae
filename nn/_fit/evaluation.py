"""Measuring a model: predictions and metrics."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np

import autograd_core as ag

from .._layers.modes import Modes
from .data import Array, Rows, native, numeric_array

Metric: TypeAlias = Callable[[Any, Any], Any]
Metrics: TypeAlias = Metric | Iterable[Metric] | Mapping[str, Metric] | None

_ROWS_AT_ONCE = 256


def predict(model: Callable[..., Any], x: Any) -> Array:
    """The model's outputs as an array: in evaluation mode, without a graph, a batch at a time.

    >>> import nn
    >>> predict(nn.MLP([2, 4, 3]), np.zeros((1000, 2))).shape
    (1000, 3)
    """
    x = numeric_array(x, "x")
    with Modes([model]) as modes:
        modes.train(False)
        try:
            return outputs(model, x, np.arange(len(x)))
        except ValueError as error:
            if x.ndim == 1:
                error.add_note("nn.predict takes a row for each example. For one, pass x[None].")
            raise


def outputs(model: Callable[..., Any], x: Array, rows: Rows) -> Any:
    with ag.no_grad():
        starts = range(0, max(len(rows), 1), _ROWS_AT_ONCE)
        pieces = [model(native(x[rows[start : start + _ROWS_AT_ONCE]])) for start in starts]
    if isinstance(pieces[0], tuple):
        return tuple(np.concatenate(list(map(np.asarray, p))) for p in zip(*pieces, strict=True))
    return np.concatenate(list(map(np.asarray, pieces)))


def accuracy(logits: Any, target: Any) -> float:
    """The share of examples whose highest output is at their class.

    `target` holds class indices, or has the shape of `logits`, and then its highest entry counts.
    A single output is the logit of a yes-or-no answer or, if it is an integer, the class itself.
    The result is NaN if either argument holds a NaN.

    >>> accuracy([[2.0, 1.0], [0.0, 3.0]], [0, 0])
    0.5
    """
    logits, target = numeric_array(logits, "logits"), numeric_array(target, "target")
    if np.isnan(logits).any() or np.isnan(target).any():
        return np.nan
    if logits.size == len(logits) == target.size:
        if logits.dtype.kind != "f":
            return float(np.mean(logits.ravel() == target.ravel()))
        if (target > 1).any():
            raise ValueError(
                "accuracy: one output decides between classes 0 and 1, but the target goes up to "
                f"{target.max()}. Pass an output for each class, or predicted classes as integers."
            )
        return float(np.mean((logits.ravel() > 0) == (target.ravel() > 0.5)))
    if logits.ndim < 2 or target.shape not in (logits.shape, logits.shape[:-1]):
        raise ValueError(
            f"accuracy: logits of shape {logits.shape} need the classes on the last axis, and a "
            f"target of shape {logits.shape[:-1]} or {logits.shape}, not {target.shape}."
        )
    labels = target.argmax(-1) if target.shape == logits.shape else target
    return float(np.mean(logits.argmax(-1) == labels))


def named_metrics(metrics: Metrics) -> dict[str, Metric]:
    if metrics is None:
        return {}
    if isinstance(metrics, Mapping):
        pairs = list(metrics.items())
    else:
        listed = metrics if isinstance(metrics, list | tuple) else [metrics]
        pairs = [(getattr(f, "__name__", type(f).__name__), f) for f in listed]
    for _, metric in pairs:
        if not callable(metric):
            raise TypeError(f"a metric is a function such as nn.accuracy, not {metric!r}.")
    names = [name for name, _ in pairs]
    if len({"loss", *names}) <= len(names):
        raise ValueError(
            f"metrics need different names, other than 'loss', but have {names}. Pass a dict."
        )
    return dict(pairs)


def scores(metrics: dict[str, Metric], output: Any, target: Array) -> dict[str, float]:
    """Each metric sees all the rows that have a target at once, so it need not be a mean."""
    is_known = np.isfinite(target).all(tuple(range(1, target.ndim)))
    if not is_known.all():
        output = tuple(x[is_known] for x in output) if type(output) is tuple else output[is_known]
        target = target[is_known]
    with ag.no_grad():
        return {name: float(metric(output, target)) for name, metric in metrics.items()}
