"""The loss of a whole data set, which does not depend on the size of the batches."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator
from typing import Any

from .batch_loop import BatchLoop
from .columns import rows_in_a_chunk
from .data import Dataset, Source
from .loss_probe import Trials
from .strategy import Strategy

_MOST_ROWS = 4096  # a loss that compares all pairs of rows needs the square of this in memory


class Validation:
    """Measures `loss(model(x), y)` on `data`. The model must be in evaluation mode.

    A mean or a sum over the rows is put together from batches. Any other loss cannot be, so it
    gets all the rows at once, or the same large pieces whatever `batch_size` is. A stream keeps
    its own batches.
    """

    def __init__(
        self, loop: BatchLoop, strategy: Strategy, data: Source, batch_size: int | None
    ) -> None:
        self._loop, self._strategy, self._data, self._batch_size = loop, strategy, data, batch_size
        self._trials = Trials()

    def loss(self) -> float:
        parts = self._tried_parts()
        first, rows = next(parts), self._batch_size
        if not self._trials.reductions:
            rows = min(_MOST_ROWS, rows_in_a_chunk(first.row_bytes))
        total, weight = self._loop.sums(itertools.chain([first], parts), rows)
        return total if self._trials.reductions == {"sum"} else total / (weight or 1.0)

    def _tried_parts(self) -> Iterator[Dataset]:
        """The trial comes no sooner, since an untrained model may give all rows the same loss."""
        for part in self._data.parts():
            if self._trials.are_due(part):
                self._trials.reductions = self._found_on(part)
            self._strategy.batch_loss.set_added(self._trials.reductions == {"sum"})
            yield part

    def _found_on(self, part: Dataset) -> set[str]:
        if part is self._data and part.count_batches(self._batch_size) == 1:
            return {"mean"}
        return _built_in_reduction(self._strategy.loss) or self._strategy.reductions(part)


def _built_in_reduction(loss: Any) -> set[str] | None:
    """Such a loss needs no trial."""
    if isinstance(loss, functools.partial):
        found = _built_in_reduction(loss.func)
        return (
            {str(loss.keywords["reduction"])} if found and "reduction" in loss.keywords else found
        )
    is_built_in = str(getattr(loss, "__module__", "")).startswith(("nn._losses", "nn.heads"))
    return {"mean"} if is_built_in else None
