"""Applies metrics to a model's outputs, without the positions that have no target."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

import autograd_core as ag

from .._losses import functions
from .._losses.reduction import noted_paddings
from .columns import CHUNK_BYTES, Array
from .data import Source
from .evaluation import Metric, accuracy, each_output
from .forms import runs
from .strategy import Strategy

# These are means over the targets, so they can be put together from pieces.
_MEANS = (
    accuracy,
    functions.mse_loss,
    functions.l1_loss,
    functions.cross_entropy,
    functions.binary_cross_entropy_with_logits,
)


class Scorer:
    """Each metric sees all the rows at once, so it need not be a mean."""

    def __init__(self, metrics: dict[str, Metric], strategy: Strategy) -> None:
        self._metrics, self._strategy = metrics, strategy
        self._are_means = all(any(f is mean for mean in _MEANS) for f in metrics.values())
        self._paddings: list[int] | None = None
        self._axes: dict[int, int] = {}  # the axis of classes in each of the model's outputs

    def __call__(self, data: Source, batch_size: int | None) -> dict[str, float]:
        """The model must be in evaluation mode."""
        found: list[tuple[dict[str, float], int]] = []
        held: list[tuple[Any, Array]] = []
        size = 0
        for part in data.parts():
            for output, *targets in self._strategy.predictions(part, batch_size):
                held.append(self._counted(output, *targets))
                size += sum(x.nbytes for x in (*_listed(output), targets[0]))
                if self._are_means and size > CHUNK_BYTES:
                    found, held, size = found + self._scores(held), [], 0
        found += self._scores(held)
        if len(found) < 2:
            return found[0][0] if found else dict.fromkeys(self._metrics, math.nan)
        total = sum(count for _, count in found)
        return {name: sum(x[name] * count for x, count in found) / total for name in self._metrics}

    def _scores(self, pieces: list[tuple[Any, Array]]) -> list[tuple[dict[str, float], int]]:
        """The scores of these pieces with their number of targets, unless there are none."""
        if not any(len(target) for _, target in pieces):
            return []
        outputs, targets = zip(*pieces, strict=True)
        is_tuple, target = type(outputs[0]) is tuple, _joined(targets)
        output = tuple(map(_joined, zip(*outputs, strict=True))) if is_tuple else _joined(outputs)
        with ag.no_grad():
            scores = {name: float(f(output, target)) for name, f in self._metrics.items()}
        return [(scores, target.size)]

    def _counted(self, output: Any, target: Array, *weights: Array) -> tuple[Any, Array]:
        """New arrays, without padding or else without the rows whose target is missing."""
        if self._paddings is None:
            self._find_padding(output, target, *weights)
        if self._paddings:
            is_kept, outputs = target != self._paddings[0], _listed(output)
            axes = [self._class_axis(output, i, target, *weights) for i in range(len(outputs))]
            kept = [_at_positions(x, is_kept, axis) for x, axis in zip(outputs, axes, strict=True)]
            if any(new is not old for new, old in zip(kept, outputs, strict=True)):
                return _like(output, kept), target[is_kept]
        is_known = np.isfinite(target).all(tuple(range(1, target.ndim)))
        if is_known.all():
            return output, target.copy()  # a stream may fill the same array again
        return each_output(lambda x: x[is_known], output), target[is_known]

    def _find_padding(self, output: Any, *targets: Array) -> None:
        """Try the loss once, since it may hide its `ignore_index` in any function."""
        self._paddings = []
        if any(self._strategy.loss is mean for mean in _MEANS):
            return
        with noted_paddings() as self._paddings:
            self._loss_of(output, *targets)

    def _loss_of(self, output: Any, *targets: Array) -> float:
        """NaN if the loss fails, which the real batches then report."""
        found, loss = [math.nan], self._strategy.batch_loss.of_output
        runs(lambda: found.append(loss(each_output(ag.as_tensor, output), *targets).item()))
        return found[-1]

    def _class_axis(self, output: Any, index: int, target: Array, *weights: Array) -> int:
        """The axis that the target lacks in one of the outputs, or else the last."""
        outputs = list(_listed(output))
        x, shape = outputs[index], outputs[index].shape
        axes = [i for i in reversed(range(x.ndim)) if shape[:i] + shape[i + 1 :] == target.shape]
        if len(axes) < 2:
            return axes[0] if axes else -1
        if index not in self._axes:
            # There are as many positions as classes, and the loss may transpose. But adding one
            # number to the scores of all the classes of a position leaves it as it is.
            shifts = np.sin(np.arange(1, target.size + 1)).reshape(target.shape).astype(x.dtype)
            before, changes = self._loss_of(output, target, *weights), []
            for axis in axes:
                outputs[index] = x + np.expand_dims(shifts, axis)
                after = self._loss_of(_like(output, outputs), target, *weights)
                changes.append(abs(after - before))
            if not max(changes) > min(changes):  # as for a batch that is all padding
                return axes[0]
            self._axes[index] = axes[int(np.argmin(changes))]
        return self._axes[index]


def _listed(output: Any) -> tuple[Array, ...]:
    return output if type(output) is tuple else (output,)


def _like(output: Any, listed: list[Array]) -> Any:
    return tuple(listed) if type(output) is tuple else listed[0]


def _at_positions(output: Array, is_kept: Array, axis: int) -> Array:
    """A row of class scores for each label that is kept. Another kind of output stays as it is."""
    if output.ndim < 2 or output.size != is_kept.size * output.shape[axis]:
        return output
    return np.moveaxis(output, axis, -1).reshape(-1, output.shape[axis])[is_kept.ravel()]


def _joined(pieces: Any) -> Array:
    """One array. An axis whose length varies, such as time, is merged into the rows."""
    first = pieces[0]
    varying = [i for i in range(1, first.ndim) if any(x.shape[i] != first.shape[i] for x in pieces)]
    if varying:
        moved = (np.moveaxis(x, varying, range(1, len(varying) + 1)) for x in pieces)
        pieces = [x.reshape(-1, *x.shape[len(varying) + 1 :]) for x in moved]
    return first if len(pieces) == 1 else np.concatenate(pieces)
