"""One epoch of `fit`: train, measure, and undo the epoch if it failed or diverged."""

from __future__ import annotations

import math
from dataclasses import dataclass

from .._history import DivergenceError, History
from .._layers.modes import Modes
from .data import Dataset, new_generator
from .evaluation import Metric, scores
from .progress import Progress
from .snapshots import Snapshot
from .trainer import Trainer
from .validation import Validation

_MOST_GROWTH = 1e6  # times the first epoch's loss, or times 1 if that was smaller


@dataclass
class Epoch:
    """What stays the same from one epoch to the next."""

    trainer: Trainer
    data: Dataset
    validation: Dataset | None
    batch_size: int
    shuffle: bool
    metrics: dict[str, Metric]

    def __post_init__(self) -> None:
        self._strategy = strategy = self.trainer.strategy
        modules = strategy.modules().values()
        self.modes = Modes(modules)
        self._buffers = [buffer for module in modules for buffer in module.buffers()]
        self._changing = [*strategy.optimizer.params, *strategy.optimizer_state(), *self._buffers]
        self._held_out = self.validation and Validation(
            self.trainer.evaluation, strategy, self.validation, self.batch_size
        )
        # The state after the last epoch. Set it to None if the weights may have changed since.
        self.snapshot: Snapshot | None = None

    def run(self, history: History, bar: Progress) -> None:
        """Run one epoch, and add it to `history`."""
        trainer, strategy, data = self.trainer, self._strategy, self.data
        before = self.snapshot or Snapshot(self._changing)
        is_shuffled = self.shuffle and self.batch_size < len(data.rows)
        try:
            self.modes.train(True)
            with strategy.group.shared_random():
                order = new_generator().permutation(data.rows) if is_shuffled else data.rows
            train_loss = trainer.training.mean_loss(data, order, self.batch_size, bar)
            strategy.synchronize(self._buffers)
            val_loss = None
            if self._held_out:
                self.modes.train(False)
                val_loss = self._held_out.loss()
            self.snapshot = Snapshot(self._changing)
            overflowed = any(strategy.group.all_gather(self.snapshot.overflowed_since(before)))
            _check_divergence(history, train_loss, val_loss, overflowed, strategy.optimizer.lr)
            measured = self._measure() if self.metrics else {}
        except BaseException as error:
            # Ctrl-C keeps the steps that were made, as long as the weights are still finite.
            if isinstance(error, Exception) or Snapshot(self._changing).overflowed_since(before):
                before.restore()
            raise
        history._record(train_loss, val_loss, measured)
        history.backend = trainer.training.backend

    def _measure(self) -> dict[str, float]:
        self.modes.train(False)
        measured: dict[str, float] = {}
        for prefix, data in ("train", self.data), ("val", self.validation):
            if data is not None:
                found = scores(self.metrics, *self._strategy.predictions(data, self.batch_size))
                measured |= {f"{prefix}_{name}": value for name, value in found.items()}
        return measured


def _check_divergence(
    history: History, train_loss: float, val_loss: float | None, overflowed: bool, lr: float
) -> None:
    """Raise if the epoch that follows `history` diverged."""
    if not math.isfinite(train_loss):
        what = f"the training loss is {train_loss}"
    elif history.epochs and train_loss > _MOST_GROWTH * max(1.0, abs(history.train_loss[0])):
        what = f"the training loss has grown from {history.train_loss[0]:.3g} to {train_loss:.3g}"
    elif overflowed:
        what = "the last update left numbers that are not finite"
    elif val_loss is not None and not math.isfinite(val_loss):
        what = f"the validation loss is {val_loss}"
    else:
        return
    error = DivergenceError(
        f"training diverged in epoch {history.epochs + 1}: {what}. That epoch was undone and not "
        f"saved. Lower the learning rate (now {lr:g}), standardise the data or set max_grad_norm. "
        "If the loss is NaN from the start, ag.explain_nan finds the operation."
    )
    error.history = history
    raise error
