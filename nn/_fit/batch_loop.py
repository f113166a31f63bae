"""One pass over the batches of a data set."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable
from typing import Any

import numpy as np

import autograd_core as ag

from .._losses.reduction import Divisor
from .data import CHUNK_BYTES, Array, Dataset, Rows, is_native, split_batches
from .progress import HIDDEN, Progress
from .strategy import Strategy


class BatchLoop:
    """Calls `on_batch(x, y)` on each batch, which returns a loss and its divisor, and averages.

    `_run_eagerly` is the general path. `_run_compiled` is the fast path: it repeats one compiled
    step that gathers its own batch, and falls back on the general path if tracing fails.
    """

    def __init__(
        self, on_batch: Callable[..., tuple[Any, Divisor]], strategy: Strategy, compiled: bool
    ) -> None:
        self._on_batch, self._strategy = on_batch, strategy
        self._cursor = cursor = ag.tensor(0)
        self._sums = total, weight = ag.tensor(0.0), ag.tensor(0.0)

        # The step resets the cursor and the sums itself, so Python writes nothing between passes.
        def training_step(batches: Any, *arrays: Any) -> None:
            rows = batches[cursor]
            loss, divisor = on_batch(*(array[rows] for array in arrays))
            undivided = loss.detach().astype(np.float64) * divisor.divided_by
            total[...] = np.where(cursor == 0, 0.0, total) + undivided
            weight[...] = np.where(cursor == 0, 0.0, weight) + divisor.total
            cursor[...] = np.where(cursor == len(batches) - 1, 0, cursor + 1)

        self._step = ag.jit(training_step) if compiled else None

    @property
    def backend(self) -> str:
        return "eager" if self._step is None else self._step.backend

    @np.errstate(all="ignore")  # as in compiled code; the caller reports divergence
    def mean_loss(
        self, data: Dataset, order: Rows, batch_size: int, progress: Progress = HIDDEN
    ) -> float:
        """Go through the rows `order`. Batches count by their divisors, or add up if all are 0."""
        run, sums = functools.partial(self._run, data, progress), np.zeros(2)
        for batches in split_batches(order, batch_size):
            sums += self._strategy.total_loss(run, batches)
        total, weight = sums.tolist()
        return total / (weight or 1.0)

    def _run(self, data: Dataset, progress: Progress, batches: Rows) -> Array:
        """The weighted sum of the losses, and their weight. Each row of `batches` is one batch."""
        if all(map(is_native, data.arrays)):
            return self._run_compiled(data, progress, batches, (batches, *data.arrays))
        # Compiled code cannot read a memory map with gaps or in another byte order, so such data
        # is copied for it in pieces.
        stride = max(1, CHUNK_BYTES // (batches.shape[1] * data.row_bytes))
        total = np.zeros(2)
        for start in range(0, len(batches), stride):
            piece = batches[start : start + stride]
            arguments = np.arange(piece.size).reshape(piece.shape), *data.take(piece.ravel())
            total += self._run_compiled(data, progress, piece, arguments)
        return total

    def _run_compiled(
        self, data: Dataset, progress: Progress, batches: Rows, arguments: Any
    ) -> Array:
        step = self._step
        if step is None:
            return self._run_eagerly(data, progress, batches)
        try:
            for count in progress.strides(len(batches)):
                step(*arguments) if count == 1 else step.repeat(count, *arguments)
            return np.array([x.item() for x in self._sums])
        except BaseException as error:
            done = self._cursor.item()
            self._cursor[...] = 0
            if not isinstance(error, TypeError | ValueError | IndexError | AttributeError):
                raise
            reason = str(error)
        # The failed step changed nothing, so run it again eagerly. An error in the user's code is
        # then raised as it is. If there is none, it was tracing that failed.
        total = np.array([x.item() if done else 0.0 for x in self._sums])
        total += self._run_eagerly(data, progress, batches[done : done + 1])
        self._step = None
        self._strategy.warn(
            f"nn.fit runs this model eagerly, which is slower, as it cannot be traced: {reason}"
        )
        return total + self._run_eagerly(data, progress, batches[done + 1 :])

    def _run_eagerly(self, data: Dataset, progress: Progress, batches: Rows) -> Array:
        total = weight = 0.0
        for rows in batches:
            try:
                loss, divisor = self._on_batch(*data.take(rows))
            except IndexError as error:
                self._name_the_row(error, data, rows)
                raise
            total += loss.item() * float(divisor.divided_by)
            weight += float(divisor.total)
            progress.advance(1)
        return np.array([total, weight])

    def _name_the_row(self, error: IndexError, data: Dataset, rows: Rows) -> None:
        """Replace a bad label's position in the batch by its row in the data, in the message."""
        if not isinstance(error, ValueError):  # only the errors of ag.check_range are both
            return
        for row in np.sort(rows):
            try:
                with ag.no_grad():
                    self._strategy.batch_loss(*data.take(np.full_like(rows, row)))
            except type(error) as alone:
                where = f"in row {row} of {data.name}"
                text, count = re.subn(r"at position (\d+|\(.*?\))", where, str(alone), count=1)
                error.args = (text if count else f"{where}: {alone}",)
                return
