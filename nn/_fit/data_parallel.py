"""`fit` on several ranks. Each takes a shard of every batch, and they average their gradients."""

from __future__ import annotations

import re
import zlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

import autograd_core as ag
import optim

from .._layers.batch_norm import pooled_moments
from .._layers.modes import Modes
from .._losses.reduction import Divisor
from .._saving.checkpoint import group_of
from .batch_norm import MomentsOverRanks
from .columns import Array, Rows, SparseRows, is_mapped, row_bytes, rows_in_a_chunk
from .data import Dataset, batch_weight, dataset, fingerprint
from .evaluation import concatenated, each_output
from .loss_probe import Trials, loss_and_divisor, probe_reduction
from .strategy import NO_GRADIENT, BatchLoss, Strategy, write_if_new

_ROWS_IN_A_MESSAGE = 4096  # of predictions, unless a batch or a chunk of rows says otherwise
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
        pool = MomentsOverRanks(self._data_parallel, self.has_rows)
        with pooled_moments(pool):
            value, (total, _) = loss_and_divisor(self, batch)
        # The mean of `value` over the ranks, by `weight`, is the loss of the batch.
        weight = total * self.has_rows
        if self.is_sum:
            value = value * self.shard_count.astype(value.dtype)
            weight, total = self.has_rows, batch_weight(batch)
        if pool.was_used:
            # The ranks exchange cotangents, so each loss needs its weight before the backward pass.
            mean = self._data_parallel.mean(weight)
            share = (weight / np.where(mean > 0, mean, 1)).astype(value.dtype)
            value, weight = np.where(share > 0, value, 0) * share, 1.0
        if value.requires_grad:  # the rows of this rank alone may reach no parameter
            value.backward()
        self.has_gradient[...] = any(p.grad is not None for p in self._data_parallel.params)
        return self._data_parallel.average_gradients(weight, value), Divisor(total, total)

    def evaluate(self, *batch: Any) -> tuple[Any, Divisor]:
        """Batch norm without running figures uses those of the batch here too."""
        with pooled_moments(MomentsOverRanks(self._data_parallel, self.has_rows)):
            return super().evaluate(*batch)


class DataParallelStrategy(Strategy):
    """Trains a model on all the ranks of a `DataParallel` optimizer."""

    batch_loss: ShardedLoss

    def __init__(self, model: Any, loss: Any, optimizer: Any) -> None:
        super().__init__(model, loss, optimizer)
        self.group, self.batch_loss = group_of(optimizer), ShardedLoss(model, loss, optimizer)

    def _dataset(self, given: Any, name: str, batch_size: int | None) -> Dataset:
        """Each rank looks for NaN only in its own rows, so that it reads no others from disk."""
        data = dataset(given, name, self.model, scan=False)
        require_same_data(self.group, data)
        rows = data.rows[self._own_positions(data, batch_size)]
        is_finite = all(_is_finite(column, rows) for column in data.all_columns)
        if not all(self.group.all_gather(is_finite)):
            dataset(given, name, self.model)  # raises on every rank, and names the row
        return data

    def start(self) -> None:
        """Copy the state of rank 0."""
        super().start()
        require_same_model(self.group, self)
        self.group.broadcast([*self.weights(), *self.optimizer_state()])
        self._trials = Trials()

    def examine(self, data: Dataset, batch_size: int | None) -> None:
        """Find out on the first parts how the losses of the shards combine."""
        if not self._trials.are_due(data):
            return
        own = data.subset(self._own_positions(data, batch_size))
        with Modes(self.modules().values()) as modes:
            modes.train(False)
            found = self.group.all_gather(probe_reduction(self.batch_loss, own))
        self._trials.reductions = reductions = set.intersection(*found)
        self.batch_loss.is_sum = reductions == {"sum"}
        if not reductions:
            self.warn(
                "nn.fit: this loss is neither a mean nor a sum over the rows of a batch. It is "
                "computed on each rank's rows and then averaged, so the result depends on the "
                "number of ranks."
            )

    def reductions(self, data: Dataset) -> set[str]:
        return self._trials.reductions

    def total_loss(self, run: Callable[[Rows], Array], batches: Rows) -> Array:
        """A rank that gets no rows runs each batch's first row, with a weight of 0."""
        columns, count = self.optimizer.shard(batches.T)
        write_if_new(self.batch_loss.has_rows, count > 0)
        write_if_new(self.batch_loss.shard_count, min(self.group.size, batches.shape[1]))
        total = run(columns.T.copy())
        report = total if count else np.zeros(2), self.batch_loss.has_gradient.item()
        reports = self.group.all_gather(report)
        if not any(has_gradient for _, has_gradient in reports):
            raise ValueError(NO_GRADIENT)
        return np.sum([total for total, _ in reports], axis=0)

    def synchronize(self, buffers: Sequence[ag.Tensor]) -> None:
        rate = {"the learning rate": self.rates()}
        self.group.require_equal(rate, "Give every rank the same schedule and callbacks.")
        checksums = tuple(zlib.crc32(buffer.numpy().tobytes()) for buffer in buffers)
        if buffers and len(set(self.group.all_gather(checksums))) > 1:
            self.group.broadcast(buffers)
            self.warn_once(
                "nn.fit: the model's buffers follow each rank's own rows. Those of rank 0 are "
                "kept after each epoch, so the result depends on the number of ranks."
            )

    def predictions(self, data: Dataset, batch_size: int | None) -> Iterator[list[Any]]:
        """Each rank runs the model on its own rows, and all get all the outputs in order."""
        rows = min(_ROWS_IN_A_MESSAGE, rows_in_a_chunk(data.row_bytes))
        for batches in data.split(batch_size):
            stride = max(1, rows // batches.shape[1])
            for start in range(0, len(batches), stride):
                piece = data.with_rows(batches[start : start + stride].ravel())
                yield self._gathered_predictions(piece, batches.shape[1])

    def _gathered_predictions(self, data: Dataset, batch_size: int) -> list[Any]:
        own = self._own_positions(data, batch_size)
        order = np.argsort(np.concatenate(self.group.all_gather(own)))
        rows = own if len(own) else np.arange(1)  # a model may refuse an empty batch

        def gathered(part: Array) -> Array:
            by_row = part.reshape(len(rows), -1, *part.shape[1:])  # a row may have many outputs
            joined = np.concatenate(self.group.all_gather(by_row[: len(own)]))[order]
            return joined.reshape(-1, *part.shape[1:])

        pieces = zip(*super().predictions(data.subset(rows), batch_size), strict=True)
        return [each_output(gathered, concatenated(list(each))) for each in pieces]

    def _own_positions(self, data: Dataset, batch_size: int | None) -> Rows:
        """The positions in `data` that this rank gets when the batches are not shuffled."""
        groups = data.with_rows(np.arange(len(data.rows))).split(batch_size)
        shards = (self.optimizer.shard(batches.T) for batches in groups)
        return np.concatenate([columns[: int(count)].T.ravel() for columns, count in shards])


def _is_finite(column: Any, rows: Rows) -> bool:
    if isinstance(column, SparseRows):
        return bool(np.isfinite(column.stored.data).all())
    stride = rows_in_a_chunk(row_bytes(column))
    chunks = (column[rows[at : at + stride]] for at in range(0, len(rows), stride))
    return column.dtype.kind not in "fc" or all(np.isfinite(chunk).all() for chunk in chunks)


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
    in_memory = [column for column in data.all_columns if not is_mapped(column)]
    facts = {
        f"the shapes of {data.name}": [(x.shape, x.dtype.name) for x in data.all_columns],
        f"the chosen rows of {data.name} (a checksum)": zlib.crc32(data.rows.tobytes()),
        f"the values of {data.name} (a checksum)": fingerprint(in_memory, data.rows),
    }
    group.require_equal(facts, SAME_DATA)
