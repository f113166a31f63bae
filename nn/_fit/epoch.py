"""One epoch of `fit`: train, measure, and undo the epoch if it failed or diverged."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from .._history import DivergenceError, History
from .._layers.modes import Modes
from .batch_norm import SingleRowCheck, warn_of_hidden_layers
from .data import Dataset, Source
from .evaluation import Metric
from .progress import Progress
from .scoring import Scorer
from .snapshots import Snapshot
from .strategy import Strategy
from .trainer import Trainer
from .validation import Validation

_MOST_GROWTH = 1e6  # times the first epoch's loss, or times 1 if that was smaller


@dataclass
class Epoch:
    """What stays the same from one epoch to the next."""

    trainer: Trainer
    data: Source
    validation: Source | None
    batch_size: int | None
    shuffle: bool
    metrics: dict[str, Metric]

    def __post_init__(self) -> None:
        self._strategy = strategy = self.trainer.strategy
        contents = strategy.contents()
        self.layers, self._buffers = contents.layers, contents.buffers
        self.modes = Modes(modules=self.layers)
        self._check_single_row = SingleRowCheck(strategy.batch_loss, self.layers, self._buffers)
        self._held_out = self.validation and Validation(
            self.trainer.evaluation, strategy, self.validation, self.batch_size
        )
        self._scorer = Scorer(self.metrics, strategy) if self.metrics else None
        self.forget_state()

    def forget_state(self) -> None:
        """Call this if other code may have changed the weights, or added some to the optimizer."""
        strategy = self._strategy
        self._changing = [*strategy.optimizer.params, *strategy.optimizer_state(), *self._buffers]
        self._snapshot: Snapshot | None = None  # the state after the last epoch

    def start(self, is_saved: bool) -> None:
        """Make the checks that can be made before any step, on the data that is known."""
        if is_saved or self.validation or self.metrics:
            for function in self._strategy.model, self._strategy.loss:
                warn_of_hidden_layers(function, self.layers, "nn.fit")
        if self._check_single_row.is_needed:
            self.modes.train(True)
        self.trainer.training.start(self._examined(self.data.known_parts()))
        self.trainer.evaluation.start(self.validation.known_parts() if self.validation else ())

    def _examined(self, parts: Iterable[Dataset]) -> Iterator[Dataset]:
        for part in parts:
            self._strategy.examine(part, self.batch_size)
            if self._check_single_row.is_needed:
                self._check_single_row(part, self.batch_size)
            yield part

    def run(self, history: History, bar: Progress) -> None:
        """Run one epoch, and add it to `history`."""
        trainer, strategy = self.trainer, self._strategy
        before = self._snapshot or Snapshot(self._changing)
        try:
            self.modes.train(True)
            with strategy.group.shared_random():
                data = self.data.shuffled(self.batch_size) if self.shuffle else self.data
            parts = self._examined(data.parts())
            train_loss = trainer.training.mean_loss(parts, self.batch_size, bar)
            strategy.synchronize(self._buffers)
            val_loss = None
            if self._held_out:
                self.modes.train(False)
                val_loss = self._held_out.loss()
            self._snapshot = Snapshot(self._changing)
            overflowed = any(strategy.group.all_gather(self._snapshot.overflowed_since(before)))
            _check_divergence(history, train_loss, val_loss, overflowed, strategy)
            measured = self._measure(self._scorer) if self._scorer else {}
        except BaseException as error:
            # Ctrl-C keeps the steps that were made, as long as the weights are still finite.
            if isinstance(error, Exception) or Snapshot(self._changing).overflowed_since(before):
                before.restore()
            raise
        history._record(train_loss, val_loss, measured)
        history.backend = trainer.training.backend

    def _measure(self, scorer: Scorer) -> dict[str, float]:
        self.modes.train(False)
        measured: dict[str, float] = {}
        for prefix, data in ("train", self.data), ("val", self.validation):
            if data is not None:
                found = scorer(data, self.batch_size)
                measured |= {f"{prefix}_{name}": value for name, value in found.items()}
        return measured


def _check_divergence(
    history: History,
    train_loss: float,
    val_loss: float | None,
    overflowed: bool,
    strategy: Strategy,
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
        f"saved. Lower the learning rate (now {strategy.rates()}), standardise the data or set "
        "max_grad_norm. If the loss is NaN from the start, ag.explain_nan finds the operation."
    )
    error.history = history
    raise error
