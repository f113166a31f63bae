"""Measuring a model: predictions and metrics."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np

import autograd_core as ag
import optim

from .._arguments import label
from .._layers.modes import Modes
from .._layers.module import Module
from .batch_norm import has_batch_norm, warn_of_hidden_layers
from .columns import Array, column, numeric_array
from .data import Dataset, Source, equal_length
from .forms import (
    FOR_ARGUMENTS,
    FOR_BATCHES,
    doubt,
    gives_batches,
    has_mask,
    may_be_arguments,
    runs,
    stacked_shape,
)
from .inputs import Inputs, accepts, call, labelled, owner_of, read_inputs
from .progress import warn
from .streams import Stream

Metric: TypeAlias = Callable[[Any, Any], Any]
Metrics: TypeAlias = Metric | Iterable[Metric] | Mapping[str, Metric] | None


def predict(model: Callable[..., Any], x: Any) -> Array:
    """The model's outputs as an array: in evaluation mode, without a graph, a batch at a time.

    `x` is as for `fit`, or a source of batches, whose targets are not read. A method of a module
    runs in that module's present mode, unless the module holds batch norm.

    >>> import nn
    >>> predict(nn.MLP([2, 4, 3]), np.zeros((1000, 2))).shape
    (1000, 3)
    """
    # Callers rely on a method keeping its mode, as for dropout's samples. Batch norm must not.
    owner = owner_of(model)
    is_switched = owner is model or (isinstance(owner, Module) and has_batch_norm(owner.modules()))
    with Modes([owner] if is_switched else []) as modes:
        modes.train(False)
        warn_of_hidden_layers(model, (), "nn.predict")
        data, stream = _source(model, x), ag.random.get_state()
        try:
            outputs = concatenated(list(_outputs(model, data)))
        except ValueError as error:
            if [each.ndim for each in getattr(data, "all_columns", ())] == [1]:
                error.add_note("nn.predict takes a row for each example. For one, pass x[None].")
            raise
        if isinstance(owner, Module) and owner.training and ag.random.get_state() != stream:
            warn(
                "nn.predict ran this method in training mode, in which it drew random numbers, as "
                "dropout does. Call the module's eval() first."
            )
    return outputs


def _source(model: Callable[..., Any], x: Any) -> Source:
    """Arrays of one shape are rows, unless the model takes them only as batches or arguments."""
    is_stream = gives_batches(x, has_targets=False)

    def as_given() -> Source:
        if is_stream:
            return Stream(x, "x", model, optim.ProcessGroup(), has_targets=False)
        return _rows(read_inputs(x, "", column, model))

    is_in_doubt = is_stream or (may_be_arguments(x, model) and accepts(model, 1))
    if not is_in_doubt or has_mask(x) or not stacked_shape(x):
        return as_given()
    rows = _rows(column(x, "x"))
    if not runs(lambda: next(_outputs(model, rows))):
        return as_given()
    if runs(lambda: next(_outputs(model, as_given()))):
        warn(doubt("nn.predict", "x", FOR_BATCHES if is_stream else FOR_ARGUMENTS))
    return rows


def _rows(x: Inputs) -> Dataset:
    return Dataset("x", (x,), np.arange(equal_length(labelled(x), "nn.predict")))


def _outputs(model: Callable[..., Any], data: Source) -> Iterator[Any]:
    for part in data.parts():
        for rows in part.pieces():
            yield output_of(model, part.take(rows)[0])


def output_of(model: Callable[..., Any], x: Inputs) -> Any:
    """The model's output as a new array, or a tuple of them."""
    with ag.no_grad():
        return each_output(_new_array, call(model, x))


def _new_array(output: Any) -> Array:
    """A model may return its input, and a stream may fill that array again."""
    return np.asarray(output) if isinstance(output, ag.Tensor) else np.array(output)


def each_output(function: Callable[[Any], Any], output: Any) -> Any:
    return tuple(map(function, output)) if isinstance(output, tuple) else function(output)


def concatenated(pieces: list[Any]) -> Any:
    if isinstance(pieces[0], tuple):
        return tuple(concatenated(list(each)) for each in zip(*pieces, strict=True))
    for index, piece in enumerate(pieces):
        if piece.shape[1:] != pieces[0].shape[1:]:
            raise ValueError(
                f"the model's output has shape {pieces[0].shape} for batch 0 and {piece.shape} "
                f"for batch {index}, so they make no one array. Call nn.predict on each batch."
            )
    return np.concatenate(pieces)


def accuracy(logits: Any, target: Any, *, ignore_index: int | None = None) -> float:
    """The share of examples whose highest output is at their class.

    `target` holds class indices, or has the shape of `logits`, and then its highest entry counts.
    A single output is the logit of a yes-or-no answer or, if it is an integer, the class itself.
    The result is NaN if either argument holds a NaN. Labels equal to `ignore_index` are padding,
    and do not count. The logits of sequences may be flattened to `(batch * time, classes)`.

    >>> accuracy([[2.0, 1.0], [0.0, 3.0]], [0, 0])
    0.5
    """
    logits, target = numeric_array(logits, "logits"), numeric_array(target, "target")
    is_flattened = logits.ndim == 2 and target.ndim > 1 and len(target) < len(logits) == target.size
    target = target.reshape(-1) if is_flattened else target
    has_labels = target.shape == logits.shape[:-1] or target.shape == logits.shape == (len(logits),)
    if ignore_index is not None and has_labels:
        is_kept = target != label(ignore_index, "accuracy: ignore_index")
        logits, target = logits[is_kept], target[is_kept]
        if not target.size:
            return np.nan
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
