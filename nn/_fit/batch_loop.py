"""One pass over the batches of a source."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

import autograd_core as ag

from .._losses.reduction import Divisor
from .columns import Array, Rows, is_native
from .data import Dataset
from .inputs import with_each
from .progress import HIDDEN, Progress
from .shapes import MOST_SHAPES, ShapePolicy, shape_key
from .snapshots import Snapshot
from .strategy import Strategy
from .streams import Batch

_TRACING_ERRORS = (TypeError, ValueError, IndexError, AttributeError)
_FEW_CALLS = 4  # so many plain calls of a step take less time than setting up its `repeat`


class BatchLoop:
    """Calls `on_batch(x, y)` on each batch, which returns a loss and its divisor, and averages.

    `_run_eagerly` is the general path, on which the others fall back if tracing fails.
    `_run_gathering` repeats one compiled step that gathers its own batch from whole arrays, and
    `_run_singly` passes each batch to a compiled step.
    """

    def __init__(
        self, on_batch: Callable[..., tuple[Any, Divisor]], strategy: Strategy, compiled: bool
    ) -> None:
        self._on_batch, self._strategy = on_batch, strategy
        self._wants_compiling = self._compiles = compiled
        self._cursor = cursor = ag.tensor(0)
        self._sums = total, weight = ag.tensor(0.0), ag.tensor(0.0)

        def batch_step(*batch: Any) -> tuple[Any, Any]:
            loss, divisor = on_batch(*batch)
            return loss.detach().astype(np.float64) * divisor.divided_by, divisor.total

        # The step resets the cursor and the sums itself, so Python writes nothing between passes.
        def training_step(batches: Any, *arrays: Any) -> None:
            rows = batches[cursor]
            undivided, divisor = batch_step(*with_each(lambda array: array[rows], arrays))
            total[...] = np.where(cursor == 0, 0.0, total) + undivided
            weight[...] = np.where(cursor == 0, 0.0, weight) + divisor
            cursor[...] = np.where(cursor == len(batches) - 1, 0, cursor + 1)

        self._step, self._batch_step = ag.jit(training_step), batch_step
        self._steps: dict[str, Any] = {}  # one for each shape, so that each has jit's fast call
        self.shapes = ShapePolicy()
        self._needs_tracing: bool | None = None  # until a batch of a stream has shown it
        self._backend, self._compiled_batches, self._eager_batches = "eager", 0, 0

    @property
    def backend(self) -> str:
        """What the last pass ran on. Among few shapes, the first batch of each does not count."""
        is_mostly_eager = self.shapes.is_varied and self._eager_batches > self._compiled_batches
        is_eager = not self._compiles or not self._compiled_batches or is_mostly_eager
        return "eager" if is_eager else self._backend

    def start(self, known: Iterable[Dataset]) -> None:
        """Begin a call of `fit`. What could not be traced in the last one may have been mended."""
        self._compiles, self._needs_tracing = self._wants_compiling, None
        self.shapes.start(part for part in known if isinstance(part, Batch))

    def mean_loss(
        self, parts: Iterable[Dataset], batch_size: int | None, progress: Progress = HIDDEN
    ) -> float:
        """Go through `parts`. Batches count by their divisors, or add up if all of those are 0."""
        total, weight = self.sums(parts, batch_size, progress)
        return total / (weight or 1.0)

    @np.errstate(all="ignore")  # as in compiled code; the caller reports divergence
    def sums(
        self, parts: Iterable[Dataset], batch_size: int | None, progress: Progress = HIDDEN
    ) -> list[float]:
        """The weighted sum of the losses of all the batches, and their weight."""
        sums, self._compiled_batches, self._eager_batches = np.zeros(2), 0, 0
        for part in parts:
            run = functools.partial(self._run, part, progress)
            for batches in part.split(batch_size):
                sums += self._strategy.total_loss(run, batches)
        self.shapes.end_pass()
        return sums.tolist()

    def _run(self, data: Dataset, progress: Progress, batches: Rows) -> Array:
        """The weighted sum of the losses, and their weight. Each row of `batches` is one batch."""
        if not self._compiles:
            return self._run_eagerly(data, progress, batches)
        if isinstance(data, Batch):
            if self.shapes.admits(data, key := shape_key(data)) or self._needs_tracing:
                return self._run_singly(data, progress, batches, key)
            if self._needs_tracing is None:
                return self._run_first(data, progress, batches, key)
            self._warn_of_many_shapes()
            return self._run_eagerly(data, progress, batches, as_tensors=True)
        if all(map(is_native, data.all_columns)):
            return self._run_gathering(data, progress, batches, (batches, *data.arrays))
        # Compiled code cannot read sparse rows, or a memory map with gaps or in another byte
        # order, so such data is copied for it in pieces.
        stride = data.batches_in_a_chunk(batches.shape[1])
        if stride == 1:
            return self._run_singly(data, progress, batches, "")
        total = np.zeros(2)
        for start in range(0, len(batches), stride):
            piece = batches[start : start + stride]
            order = np.arange(piece.size).reshape(piece.shape)
            total += self._run_gathering(data, progress, piece, (order, *data.take(piece.ravel())))
        return total

    def _run_first(self, data: Dataset, progress: Progress, batches: Rows, key: str) -> Array:
        """The first eager batch. A model that calls `ag.jit` has gradients only when traced."""
        before, stream = Snapshot(self._strategy.contents().buffers), ag.random.get_state()
        try:
            total = self._run_eagerly(data, progress, batches, as_tensors=True)
        except ValueError as error:
            if "a result of ag.jit" not in str(error):
                raise
        else:
            self._needs_tracing = False
            self._warn_of_many_shapes()
            return total
        before.restore()
        ag.random.set_state(stream)
        self._needs_tracing = True
        return self._run_singly(data, progress, batches, key)

    def _run_gathering(
        self, data: Dataset, progress: Progress, batches: Rows, arguments: Any
    ) -> Array:
        if not self._compiles:
            return self._run_eagerly(data, progress, batches)
        step = self._step
        try:
            for count in progress.strides(len(batches)):
                if count > _FEW_CALLS:
                    step.repeat(count, *arguments)
                else:
                    for _ in range(count):
                        step(*arguments)
            self._backend = step.backend
            self._compiled_batches += len(batches)
            return np.array([x.item() for x in self._sums])
        except BaseException as error:
            done = self._cursor.item()
            self._cursor[...] = 0
            reason = self._reason(error, data, batches[done])
        total = np.array([x.item() if done else 0.0 for x in self._sums])
        return total + self._fall_back(data, progress, batches[done:], reason)

    def _run_singly(self, data: Dataset, progress: Progress, batches: Rows, key: str) -> Array:
        if key not in self._steps:
            if len(self._steps) > MOST_SHAPES:
                self._steps = {k: x for k, x in self._steps.items() if k in self.shapes.chosen}
            self._steps[key] = ag.jit(self._batch_step)
        step, total = self._steps[key], np.zeros(2)
        for done, rows in enumerate(batches):
            batch, reason = data.take(rows), None
            try:
                total += list(map(float, step(*batch)))
            except Exception as error:
                reason = self._reason(error, data, rows)
            if reason is not None:
                return total + self._fall_back(data, progress, batches[done:], reason)
            del batch  # a large one is freed before the next is made
            progress.advance(1)
        self._backend = step.backend
        self._compiled_batches += len(batches)
        return total

    def _reason(self, error: BaseException, data: Dataset, rows: Rows) -> str:
        """The message of a compiled step's error, which is raised if the step cannot be retried."""
        # The step may have communicated before it met a bad label, and must not do so again.
        if _is_bad_label(error) and self._strategy.group.size > 1:
            self._name_the_row(error, data, rows)
        elif isinstance(error, _TRACING_ERRORS):
            return str(error)
        raise error

    def _fall_back(self, data: Dataset, progress: Progress, batches: Rows, reason: str) -> Array:
        # The failed step changed nothing, so run it again eagerly. An error in the user's code is
        # then raised as it is. If there is none, it was tracing that failed.
        total = self._run_eagerly(data, progress, batches[:1])
        self._compiles = False
        self._strategy.warn(
            f"nn.fit runs this model eagerly, which is slower, as it cannot be traced: {reason}"
        )
        return total + self._run_eagerly(data, progress, batches[1:])

    def _run_eagerly(
        self, data: Dataset, progress: Progress, batches: Rows, as_tensors: bool = False
    ) -> Array:
        """With `as_tensors`, the model gets tensors, as it does in a compiled step."""
        total = weight = 0.0
        for rows in batches:
            batch = data.take(rows)
            try:
                loss, divisor = self._on_batch(
                    *(with_each(ag.as_tensor, batch) if as_tensors else batch)
                )
            except Exception as error:
                if _is_bad_label(error):
                    self._name_the_row(error, data, rows)
                elif isinstance(data, Batch):
                    shapes = ", ".join(str(each.shape) for each in data.all_columns)
                    last = " The last is its sample_weight." * (len(batch) > 2)
                    error.add_note(f"This was in {data.name}, with the shapes {shapes}.{last}")
                raise
            total += loss.item() * float(divisor.divided_by)
            weight += float(divisor.total)
            progress.advance(1)
        self._eager_batches += len(batches)
        return np.array([total, weight])

    def _warn_of_many_shapes(self) -> None:
        if self.shapes.is_varied:
            self._strategy.warn_once(
                "nn.fit: the batches have too many shapes to compile each, so all but the "
                "commonest run eagerly, which is slower. Pad them to a few lengths, such as "
                "multiples of 16, and give the loss their padding label as ignore_index."
            )

    def _name_the_row(self, error: BaseException, data: Dataset, rows: Rows) -> None:
        """Replace a bad label's position in the batch by its row in the data, in the message."""
        for row in np.sort(rows):
            try:
                if len(rows) == 1:
                    raise error
                with ag.no_grad():
                    self._strategy.batch_loss(*data.take(np.full_like(rows, row)))
            except type(error) as alone:
                where = f"in row {row} of {data.name}"
                text, count = re.subn(r"at position (\d+|\(.*?\))", where, str(alone), count=1)
                error.args = (text if count else f"{where}: {alone}",)
                return
            except Exception:  # the batch cannot be taken apart
                break
        if isinstance(data, Batch):
            error.args = (f"in {data.name}: {error}",)


def _is_bad_label(error: BaseException) -> bool:
    """Only the errors of `ag.check_range` are both."""
    return isinstance(error, IndexError) and isinstance(error, ValueError)
