"""`fit`: the loop over epochs."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import numpy as np

import optim

from .._arguments import integer, positive
from .._history import History
from .._saving.files import FilePath
from .checkpointing import FitCheckpoint
from .data import Dataset, check_same_columns
from .epoch import Epoch
from .evaluation import Metrics, named_metrics
from .interrupts import safe_interrupts
from .progress import progress_for
from .snapshots import BestWeights, UnsavedState
from .trainer import trainer_for

Callback: TypeAlias = Callable[[History], Any]

_SAME_CALL = "Call nn.fit with the same arguments on every rank."


def fit(
    model: Callable[..., Any],
    loss: Callable[..., Any],
    optimizer: optim.Optimizer,
    data: Any,
    *,
    epochs: int,
    batch_size: int | None = 32,
    validation: Any = None,
    patience: int | None = None,
    shuffle: bool = True,
    checkpoint: FilePath | None = None,
    progress: bool | None = None,
    metrics: Metrics = None,
    callbacks: Callback | Iterable[Callback] = (),
    schedule: Any = None,
    max_grad_norm: float | None = None,
    compiled: bool = True,
) -> History:
    """Train `model` to lower `loss(model(x), y)`, in compiled code.

    - `data`, `validation`: `(x, y)` or `(x, y, sample_weight)`, as arrays, lists, frames,
      memory maps or sparse matrices; or anything that gives such batches each time it is iterated.
      `x` may be a tuple of the model's arguments, or a dict of its keywords.
    - `batch_size`: 1 is incremental descent, and None is one full batch. Like `shuffle`, it does
      not apply to ready batches.
    - `patience`: stop after this many epochs with no lower validation loss. The model ends with
      the weights of its best epoch.
    - `checkpoint`: a file that is saved after each epoch, and resumed from if it exists. `epochs`
      then includes those already done.
    - `progress`: whether to show a bar. By default, long runs in a terminal or notebook do.
    - `metrics`: functions `metric(output, y)` of arrays, measured after each epoch.
    - `callbacks`: functions `callback(history)`, called after each epoch. Returning True stops.
    - `schedule`: stepped after each epoch. `max_grad_norm`: clips the gradient of each step.

    With an `optim.DataParallel` optimizer, the ranks of an MPI job share each batch.

    >>> import nn, optim
    >>> line = nn.Linear(1, 1)
    >>> x, y = [[0.0], [1.0], [2.0]], [[1.0], [3.0], [5.0]]
    >>> history = fit(line, nn.mse_loss, optim.SGD(line.parameters(), 0.2), (x, y), epochs=200)
    >>> f"{line.weight.item():.2f} x + {line.bias.item():.2f}"
    '2.00 x + 1.00'
    """
    callbacks = list(callbacks) if isinstance(callbacks, Iterable) else [callbacks]
    _check_types(model, loss, optimizer, schedule, callbacks)
    epochs = integer(epochs, "epochs", least=0)
    if patience is not None:
        patience = integer(patience, "patience", least=0)
        if validation is None:
            raise ValueError("patience watches the validation loss. Pass validation=(x, y).")
    if max_grad_norm is not None:
        max_grad_norm = positive(max_grad_norm, "max_grad_norm")
    if batch_size is not None:
        batch_size = integer(batch_size, "batch_size")
    metrics = named_metrics(metrics)

    trainer = trainer_for(model, loss, optimizer, max_grad_norm, bool(compiled))
    strategy, group = trainer.strategy, trainer.strategy.group
    group.require_equal({"having validation data": validation is not None}, _SAME_CALL)
    with group.shared_errors():
        training, held_out = strategy.source(data, "data", batch_size), None
        if batch_size is None and isinstance(training, Dataset):
            batch_size = len(training.rows)
        if validation is not None:
            held_out = strategy.source(validation, "validation", batch_size)
            check_same_columns(data, validation)
    arguments = {
        "metrics": sorted(metrics, key=str),
        "epochs": epochs,
        "batch_size": batch_size,
        "shuffle": bool(shuffle),
        "patience": patience,
        "having a checkpoint": checkpoint is not None,
        "schedule": type(schedule).__name__,
        "having callbacks": bool(callbacks),
        "max_grad_norm": max_grad_norm,
    }
    group.require_equal(arguments, _SAME_CALL)
    strategy.start()
    epoch = Epoch(trainer, training, held_out, batch_size, shuffle, metrics)
    is_restorable = patience is not None or checkpoint is not None
    with group.shared_errors(), epoch.modes:
        epoch.start(is_restorable)

    best = BestWeights(strategy.weights()) if is_restorable and held_out is not None else None
    unsaved = UnsavedState(strategy.modules().values()) if is_restorable else None
    history, file = History(), None
    if checkpoint is not None:
        extras = {"schedule": schedule, "best": best}
        extras |= {f"callback{i}": callback for i, callback in enumerate(callbacks)}
        file = FitCheckpoint(checkpoint, epoch, extras)
        with group.shared_errors():
            history = file.resume()
        if not (history.stopped_by == "callback" and callbacks):
            history.stopped_by = _out_of_patience(history, patience)

    passes = (epochs - history.epochs) * (2 if metrics else 1) * (not history.stopped_by)
    with group.shared_errors():
        for source in filter(None, (training, held_out)):
            source.require_passes(
                passes, "the epochs and metrics take" if metrics else "the epochs take"
            )

    batches = training.count_batches(batch_size)
    bar = progress_for(progress if group.rank == 0 else False, history.epochs, epochs, batches)
    try:
        with group.shared_errors(), safe_interrupts(), epoch.modes:
            while history.epochs < epochs and not history.stopped_by:
                epoch.run(history, bar)
                if unsaved is not None:
                    unsaved.warn_of_changes()
                    unsaved = None
                if best is not None and history.best_epoch == history.epochs - 1:
                    best.keep()
                if schedule is not None:
                    _step_schedule(schedule, history)
                history.stopped_by = _out_of_patience(history, patience)
                if callbacks:
                    epoch.modes.train(False)
                    trained = len(optimizer.params)
                    answers = [callback(history) for callback in callbacks]
                    epoch.forget_state()
                    if best is not None and len(optimizer.params) > trained:
                        best.extend(strategy.weights())
                    if any(group.all_gather(any(map(_is_true, answers)))):
                        history.stopped_by = "callback"
                if file is not None:
                    file.save(history)
                bar.describe(history)
            group.all_gather(None)  # wait for rank 0's last save, so that any rank can read it
    finally:
        bar.close()
        if file is not None:
            file.close()
        if best is not None and patience is not None:
            best.restore()
    return history


def _check_types(
    model: Any, loss: Any, optimizer: Any, schedule: Any, callbacks: list[Any]
) -> None:
    order = "The call is nn.fit(model, loss, optimizer, (x, y), epochs=...)."
    functions = [("model", model), ("loss", loss), *(("a callback", f) for f in callbacks)]
    for name, function in functions:
        if not callable(function) or isinstance(function, type):
            kind = "a class" if isinstance(function, type) else f"a {type(function).__name__}"
            raise TypeError(f"{name} must be a module or a function, not {kind}. {order}")
    if isinstance(optimizer, type) or not hasattr(optimizer, "params"):
        raise TypeError(
            f"optimizer must be one like optim.Adam(model.parameters()), not {optimizer!r}. {order}"
        )
    if schedule is not None:
        if isinstance(schedule, type) or not hasattr(schedule, "step"):
            raise TypeError(f"schedule must be one like optim.StepLR(opt, 10), not {schedule!r}.")
        if getattr(schedule, "optimizer", optimizer).params[0] is not optimizer.params[0]:
            raise ValueError("the schedule was made for another optimizer. Make it from this one.")


def _is_true(answer: Any) -> bool:
    """Only a boolean stops the run, since a lambda may return another value by accident."""
    is_truth_value = isinstance(answer, bool) or getattr(answer, "dtype", None) == np.bool_
    return is_truth_value and np.size(answer) == 1 and bool(answer)


def _out_of_patience(history: History, patience: int | None) -> str | None:
    if patience is None or history.best_epoch is None:
        return None
    return "patience" if history.epochs - 1 - history.best_epoch >= max(patience, 1) else None


def _step_schedule(schedule: Any, history: History) -> None:
    if getattr(schedule, "needs_loss", False):
        schedule.step((history.val_loss or history.train_loss)[-1])
    else:
        schedule.step()
