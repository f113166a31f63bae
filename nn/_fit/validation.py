"""The loss of a whole data set, which does not depend on the size of the batches."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import Any

from .batch_loop import BatchLoop
from .data import CHUNK_BYTES, Dataset
from .strategy import Strategy

_MOST_ROWS = 4096  # a loss that compares all pairs of rows needs the square of this in memory


@dataclass
class Validation:
    """Measures `loss(model(x), y)` on `data`. The model must be in evaluation mode.

    A mean or a sum over the rows is put together from batches. Any other loss cannot be, so it
    gets all the rows at once, or the same large pieces whatever `batch_size` is.
    """

    loop: BatchLoop
    strategy: Strategy
    data: Dataset
    batch_size: int

    @functools.cached_property
    def _reductions(self) -> set[str]:
        """Found on first use, since an untrained model may give all rows the same loss."""
        if len(self.data.rows) <= self.batch_size or _is_built_in_mean(self.strategy.loss):
            return {"mean"}
        return self.strategy.reductions(self.data)

    def loss(self) -> float:
        rows = self.batch_size
        if not self._reductions:
            rows = max(1, min(_MOST_ROWS, CHUNK_BYTES // max(1, self.data.row_bytes)))
        self.strategy.batch_loss.is_added[...] = self._reductions == {"sum"}
        return self.loop.mean_loss(self.data, self.data.rows, rows)


def _is_built_in_mean(loss: Any) -> bool:
    """Such a loss needs no trial."""
    if isinstance(loss, functools.partial):
        return "reduction" not in loss.keywords and _is_built_in_mean(loss.func)
    return str(getattr(loss, "__module__", "")).startswith(("nn._losses", "nn.heads"))
