"""`Strategy`: the operations of `fit` that depend on how many processes share the work."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

import autograd_core as ag
import optim

from .._layers.modes import Modes
from .._layers.module import Module
from .._losses.reduction import Divisor
from .columns import Array, Rows
from .contents import Contents
from .data import Dataset, Source, dataset
from .evaluation import output_of
from .forms import FOR_BATCHES, doubt, gives_batches, may_be_rows, runs
from .inputs import Inputs, call, owner_of, with_each
from .loss_probe import loss_and_divisor, probe_reduction
from .progress import warn
from .snapshots import Snapshot
from .streams import Stream

NO_GRADIENT = (
    "the loss depends on none of the optimizer's parameters, so nothing would be learned. Make "
    "the optimizer from this model's parameters()."
)


class BatchLoss:
    """The part of a strategy that is traced: the loss of one batch, and its gradients.

    It is a separate object, and its attributes are private, because `ag.jit` watches each of the
    model's attributes whose name occurs in the code that a step can reach.
    """

    def __init__(self, model: Any, loss: Any, optimizer: Any) -> None:
        self._model_function, self._loss_function, self._updater = model, loss, optimizer
        self.is_added = ag.tensor(False)  # whether the losses from `evaluate` add up to the whole

    def set_added(self, is_added: bool) -> None:
        write_if_new(self.is_added, is_added)

    def __call__(self, x: Inputs, *targets: Any) -> ag.Tensor:
        """The loss of these rows alone. It never communicates, so a single rank may call it."""
        return self.of_output(call(self._model_function, x), *targets)

    def of_output(self, output: Any, y: Any, *weights: Any) -> ag.Tensor:
        if weights and y.dtype.kind in "fc":  # only a row of weight 0 can have a missing target
            y = np.where(np.isfinite(y), y, 0)
        loss = self._loss_function
        value = loss(output, y, sample_weight=weights[0]) if weights else loss(output, y)
        if value is None or isinstance(value, tuple):
            raise TypeError(f"loss(output, y) must return one number, not {type(value).__name__}.")
        value = ag.as_tensor(value)
        if value.size != 1:
            raise ValueError(
                f"loss(output, y) must return one number, not shape {value.shape}. Take its "
                ".mean()."
            )
        return value.reshape(()) if value.ndim else value

    def compute_gradients(self, *batch: Any) -> tuple[ag.Tensor, Divisor]:
        """Set each parameter's `.grad` for one batch. Return its loss, and how much that counts."""
        value, divisor = loss_and_divisor(self, batch)
        value.backward()
        if all(parameter.grad is None for parameter in self._updater.params):
            raise ValueError(NO_GRADIENT)
        return value, divisor

    def evaluate(self, *batch: Any) -> tuple[Any, Divisor]:
        """The same without gradients."""
        with ag.no_grad():
            value, (total, divided_by) = loss_and_divisor(self, batch)
        loss = np.where(divided_by == 0, 0, value)  # the user's own mean may be 0 / 0
        return loss, Divisor(total * ~self.is_added, np.where(self.is_added, 1, divided_by))


class Strategy:
    """Trains a model in one process. `DataParallelStrategy` overrides what several ranks change."""

    group = optim.ProcessGroup()

    def __init__(self, model: Any, loss: Any, optimizer: Any) -> None:
        self.model, self.loss, self.optimizer = model, loss, optimizer
        self.batch_loss = BatchLoss(model, loss, optimizer)
        self._warned: set[str] = set()  # in this call of `fit`
        self._contents: Contents | None = None

    def modules(self) -> dict[str, Module]:
        """The modules that hold the weights. A head is a loss with weights of its own."""
        owners = {"model": owner_of(self.model), "loss": owner_of(self.loss)}
        return {name: owner for name, owner in owners.items() if isinstance(owner, Module)}

    def contents(self) -> Contents:
        """The present layers and buffers of those modules."""
        if self._contents is None or not self._contents.are_current():
            self._contents = Contents(self.modules().values())
        return self._contents

    def weights(self) -> list[ag.Tensor]:
        """The modules' parameters and buffers and then the optimizer's parameters, each once."""
        owned = (x for module in self.modules().values() for x in module._state().values())
        return list({id(x): x for x in (*owned, *self.optimizer.params)}.values())

    def update_rule(self) -> Any:
        """The optimizer, without the `DataParallel` that may wrap it."""
        return getattr(self.optimizer, "optimizer", self.optimizer)

    def optimizer_state(self) -> list[ag.Tensor]:
        """The optimizer's own tensors. One that does not derive from `Optimizer` may list none."""
        return list(getattr(self.optimizer, "state_tensors", dict)().values())

    def warn(self, message: str) -> None:
        """Warn once for the whole group."""
        if self.group.rank == 0:
            warn(message)

    def warn_once(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            self.warn(message)

    def rates(self) -> str:
        """The learning rate of each group of parameters, as text."""
        rule = self.update_rule()
        rates = [x["lr"] for x in _groups(rule)] if has_groups(rule) else [rule.lr]
        return ", ".join(f"{float(rate):.6g}" for rate in rates)

    # `fit` calls the rest in this order.

    def source(self, given: Any, name: str, batch_size: int | None) -> Source:
        """Check and convert the user's data."""
        if not gives_batches(given):
            return self._dataset(given, name, batch_size)
        if may_be_rows(given) and runs(lambda: self._try(dataset(given, name), batch_size)):
            if runs(lambda: self._try(Stream(given, name, self.model, Strategy.group), None)):
                self.warn(doubt("nn.fit", name, FOR_BATCHES))
            return self._dataset(given, name, batch_size)
        return Stream(given, name, self.model, self.group)

    def _try(self, data: Source, batch_size: int | None) -> None:
        """Compute the loss of the first batch, and leave no trace in the model."""
        part, before = next(iter(data.parts())), Snapshot(self.contents().buffers)
        try:
            with Modes(self.modules().values()) as modes:
                modes.train(False)
                self.batch_loss(*with_each(ag.as_tensor, part.take(part.rows[:batch_size])))
        finally:
            before.restore()

    def _dataset(self, given: Any, name: str, batch_size: int | None) -> Dataset:
        return dataset(given, name, self.model)

    def start(self) -> None:
        """Prepare for the first epoch."""
        self._warned.clear()

    def examine(self, data: Dataset, batch_size: int | None) -> None:
        """See a part of the training data before any step is made on it."""

    def reductions(self, data: Dataset) -> set[str]:
        """Which of `"mean"` and `"sum"` describe how the loss treats the rows of a batch."""
        return probe_reduction(self.batch_loss, data)

    def total_loss(self, run: Callable[[Rows], Array], batches: Rows) -> Array:
        """Apply `run` to this process's part of `batches`, and add up the totals of all parts."""
        return run(batches)

    def synchronize(self, buffers: Sequence[ag.Tensor]) -> None:
        """Bring all processes to the same state after an epoch's steps."""

    def predictions(self, data: Dataset, batch_size: int | None) -> Iterator[list[Any]]:
        """The model's output with the targets and any weights, for each piece of `data` in turn."""
        for rows in data.pieces():
            x, *targets = data.take(rows)
            yield [output_of(self.model, x), *targets]


def has_groups(rule: Any) -> bool:
    """Whether an update rule has several groups of parameters, each with its own rate."""
    groups = _groups(rule) if isinstance(rule, optim.Optimizer) else ()
    return len(groups) > 1 and all("lr" in group for group in groups)


def _groups(rule: optim.Optimizer) -> Any:
    """A subclass may use the name `param_groups` for something of its own."""
    return vars(optim.Optimizer)["param_groups"].__get__(rule)


def write_if_new(tensor: ag.Tensor, value: Any) -> None:
    """A write makes the next compiled call bind all its tensors again, which is slow."""
    if tensor.item() != value:
        tensor[...] = value
