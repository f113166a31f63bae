"""`fit` on several ranks. Each takes a shard of every batch, and they average their gradients."""

from __future__ import annotations

import re
import zlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import autograd_core as ag
import optim

from .._layers.modes import Modes
from .._losses.reduction import Divisor
from .._saving.checkpoint import group_of
from .data import (
    CHUNK_BYTES,
    Array,
    Dataset,
    Rows,
    batch_weight,
    dataset,
    fingerprint,
    is_mapped,
    split_batches,
)
from .loss_probe import loss_and_divisor, probe_reduction
from .strategy import NO_GRADIENT, BatchLoss, Strategy

SAME_DATA = (
    "Give every rank all of the data, and each will take its share. Data or folds that are drawn "
    "at random need the same seed on every rank."
)


class ShardedLoss(BatchLoss):
    """Given this rank's shard, it computes the loss of the whole batch and its gradient."""

    def __init__(self, model: Any, loss: Any, optimizer: Any) -> None:
        super().__init__(model, loss, optimizer)
        self._data_parallel = optimizer
        self.is_sum = False  # whether the loss is a sum over the rows, and not a mean
        # These are tensors, so that compiled steps read and write them without being traced again.
        self.has_rows, self.shard_count = ag.tensor(1.0), ag.tensor(1.0)
        self.has_gradient = ag.tensor(True)

    def compute_gradients(self, *batch: Any) -> tuple[ag.Tensor, Divisor]:
        value, (total, _) = loss_and_divisor(self, batch)
        # The mean of `value` over the ranks, by `weight`, is the loss of the batch.
        weight = total * self.has_rows
        if self.is_sum:
            value = value * self.shard_count.astype(value.dtype)
            weight, total = self.has_rows, batch_weight(batch)
        if value.requires_grad:  # the rows of this rank alone may reach no parameter
            value.backward()
        self.has_gradient[...] = any(p.grad is not None for p in self._trainable)
        return self._data_parallel.average_gradients(weight, value), Divisor(total, total)


class DataParallelStrategy(Strategy):
    """Trains a model on all the ranks of a `DataParallel` optimizer."""

    batch_loss: ShardedLoss

    def __init__(self, model: Any, loss: Any, optimizer: Any) -> None:
        super().__init__(model, loss, optimizer)
        self.group, self.batch_loss = group_of(optimizer), ShardedLoss(model, loss, optimizer)

    def dataset(self, given: Any, name: str, batch_size: int | None) -> Dataset:
        """Each rank looks for NaN only in its own rows, so that it reads no others from disk."""
        data = dataset(given, name, scan=False)
        require_same_data(self.group, data)
        rows = data.rows[self._own_positions(data, batch_size or len(data.rows))]
        stride = max(1, CHUNK_BYTES // max(1, data.row_bytes))
        chunks = (data.take(rows[at : at + stride]) for at in range(0, len(rows), stride))
        is_finite = all(np.isfinite(part).all() for chunk in chunks for part in chunk)
        if not all(self.group.all_gather(is_finite)):
            dataset(given, name)  # raises on every rank, and names the row
        return data

    def start(self, data: Dataset, batch_size: int) -> None:
        """Copy the state of rank 0, and find out how the losses of the shards combine."""
        require_same_model(self.group, self)
        self.group.broadcast([*self.weights(), *self.optimizer_state()])
        self._has_warned_of_buffers = False
        own = data.subset(self._own_positions(data, batch_size))
        with Modes(self.modules().values()) as modes:
            modes.train(False)
            found = self.group.all_gather(probe_reduction(self.batch_loss, own))
        self._reductions = reductions = set.intersection(*found)
        self.batch_loss.is_sum = reductions == {"sum"}
        if not reductions:
            self.warn(
                "nn.fit: this loss is neither a mean nor a sum over the rows of a batch. It is "
                "computed on each rank's rows and then averaged, so the result depends on the "
                "number of ranks."
            )

    def reductions(self, data: Dataset) -> set[str]:
        return self._reductions

    def total_loss(self, run: Callable[[Rows], Array], batches: Rows) -> Array:
        """A rank that gets no rows runs each batch's first row, with a weight of 0."""
        columns, count = self.optimizer.shard(batches.T)
        self.batch_loss.has_rows[...] = count > 0
        self.batch_loss.shard_count[...] = min(self.group.size, batches.shape[1])
        total = run(columns.T.copy())
        report = total if count else np.zeros(2), self.batch_loss.has_gradient.item()
        reports = self.group.all_gather(report)
        if not any(has_gradient for _, has_gradient in reports):
            raise ValueError(NO_GRADIENT)
        return np.sum([total for total, _ in reports], axis=0)

    def synchronize(self, buffers: Sequence[ag.Tensor]) -> None:
        rate = {"the learning rate": f"{self.optimizer.lr:.6g}"}
        self.group.require_equal(rate, "Give every rank the same schedule and callbacks.")
        checksums = tuple(zlib.crc32(buffer.numpy().tobytes()) for buffer in buffers)
        if buffers and len(set(self.group.all_gather(checksums))) > 1:
            self.group.broadcast(buffers)
            if not self._has_warned_of_buffers:
                self.warn(
                    "nn.fit: the model's buffers follow each rank's own rows. Those of rank 0 are "
                    "kept after each epoch, so the result depends on the number of ranks."
                )
            self._has_warned_of_buffers = True

    def predictions(self, data: Dataset, batch_size: int) -> tuple[Any, Array]:
        """Each rank runs the model on its own rows, and all get all the outputs in order."""
        own = self._own_positions(data, batch_size)
        order = np.argsort(np.concatenate(self.group.all_gather(own)))

        def gathered(part: Any) -> Any:
            if isinstance(part, tuple):
                return tuple(map(gathered, part))
            return np.concatenate(self.group.all_gather(part[: len(own)]))[order]

        rows = own if len(own) else np.arange(1)  # a model may refuse an empty batch
        return gathered(super().predictions(data.subset(rows), batch_size))

    def _own_positions(self, data: Dataset, batch_size: int) -> Rows:
        """The positions in `data` that this rank gets when the batches are not shuffled."""
        groups = split_batches(np.arange(len(data.rows)), batch_size)
        shards = (self.optimizer.shard(batches.T) for batches in groups)
        return np.concatenate([columns[: int(count)].T.ravel() for columns, count in shards])


def require_same_model(group: optim.ProcessGroup, strategy: Strategy) -> None:
    """Raise on every rank unless all have the same layers, weight shapes and optimizer."""
    rule = strategy.update_rule()
    facts = {"the optimizer": repr(rule) if isinstance(rule, optim.Optimizer) else type(rule)}
    for i, module in enumerate(m for root in strategy.modules().values() for m in root.modules()):
        settings = re.sub(r" at 0x\w+", "", module.extra_repr())
        facts[f"module {i}"] = f"{type(module).__name__}({settings})"
    trained = {id(p): i for i, p in enumerate(strategy.optimizer.params)}
    for i, x in enumerate(strategy.weights()):
        role = f"parameter {trained[id(x)]}" if id(x) in trained else "not in the optimizer"
        frozen = "" if x.requires_grad or id(x) not in trained else ", frozen"
        facts[f"weight {i}"] = f"{x.dtype} of shape {x.shape} ({role}{frozen})"
    group.require_equal(facts, "Build the same model and optimizer on every rank.")


def require_same_data(group: optim.ProcessGroup, data: Dataset) -> None:
    """Raise on every rank unless all have the same data. No row of a memory map is read."""
    in_memory = data._replace(arrays=tuple(x for x in data.arrays if not is_mapped(x)))
    facts = {
        f"the shapes of {data.name}": [(array.shape, array.dtype.name) for array in data.arrays],
        f"the chosen rows of {data.name} (a checksum)": zlib.crc32(data.rows.tobytes()),
        f"the values of {data.name} (a checksum)": fingerprint(in_memory),
    }
    group.require_equal(facts, SAME_DATA)
