"""Finds out whether a loss is a mean or a sum over rows, which decides how its parts combine."""

from __future__ import annotations

import contextlib
import math
from typing import Any

import numpy as np

import autograd_core as ag

from .._losses.reduction import Divisor, report_divisors
from .columns import CHUNK_BYTES, Rows, row_bytes
from .data import BatchFunction, Dataset, batch_weight
from .streams import Batch

_PROBED_ROWS = 16
_MOST_TRIALS = 16


class Trials:
    """What is known of a loss. One batch of a stream may not tell, as when it is all padding."""

    def __init__(self) -> None:
        self.reductions, self._left = {"mean", "sum"}, _MOST_TRIALS

    def are_due(self, data: Dataset) -> bool:
        """Whether to make a trial on this part, which then counts as made."""
        is_due = len(self.reductions) > 1 and self._left > 0
        self._left = self._left - 1 if isinstance(data, Batch) else 0
        return is_due


def loss_and_divisor(batch_loss: BatchFunction, batch: Any) -> tuple[ag.Tensor, Divisor]:
    """The loss of a batch, and what it was divided by if it is a mean."""
    # A divisor from inside the loss's own `ag.jit` or `ag.vmap` has no meaning out here. Using it
    # raises TypeError, and it is passed over.
    found: list[Divisor] = []
    is_traced = isinstance(batch[1], ag.Tensor)

    def keep(divisor: Divisor) -> None:
        with contextlib.suppress(TypeError):
            found.append(divisor if is_traced else Divisor(*map(float, divisor)))

    with report_divisors(keep):
        value = batch_loss(*batch)
    for total, divided_by in found:
        with contextlib.suppress(TypeError):
            return value, Divisor(+total, +divided_by)
    weight = batch_weight(batch)
    return value, Divisor(weight, weight)


def probe_reduction(batch_loss: BatchFunction, data: Dataset) -> set[str]:
    """Which of `"mean"` and `"sum"` fit the loss. Both do if a trial cannot rule one out."""
    stream = ag.random.get_state()
    try:
        found = _fitting_reductions(batch_loss, data) if len(data.rows) else None
    except Exception:  # the real batches report it, unless only the trial's sizes caused it
        found = None
    if ag.random.get_state() != stream:  # the trial says nothing if the loss draws random numbers
        ag.random.set_state(stream)
        found = None
    return {"mean", "sum"} if found is None else found


@np.errstate(all="ignore")
def _fitting_reductions(batch_loss: BatchFunction, data: Dataset) -> set[str] | None:
    """Compare the loss of some rows with the losses of two unequal parts of them."""
    rows = _probed_rows(data)
    with ag.no_grad():
        terms = [loss_and_divisor(batch_loss, data.take(x)) for x in (rows, *np.split(rows, [5]))]
    (both, _), (a, weight_a), (b, weight_b) = ((float(x), float(w.total)) for x, w in terms)
    if not math.isfinite(both + a + b) or not (weight_a and weight_b):
        return None
    rounding = 100 * np.finfo(np.result_type(terms[0][0].dtype, np.float16)).eps
    tolerance = min(max(float(rounding), 1e-5), 1e-2) * (abs(a) + abs(b))
    combined = {"mean": (a * weight_a + b * weight_b) / (weight_a + weight_b), "sum": a + b}
    return {name for name, value in combined.items() if abs(both - value) <= tolerance}


def _probed_rows(data: Dataset) -> Rows:
    """Evenly spaced rows, and those with extreme or rare targets, which a loss may weight."""
    targets = data.arrays[1]
    rows = data.rows[:: 1 + len(data.rows) * row_bytes(targets) // CHUNK_BYTES]
    sums = targets[rows].reshape(len(rows), -1).sum(1)
    _, firsts, counts = np.unique(sums, return_index=True, return_counts=True)
    spaced = np.linspace(0, len(data.rows) - 1, _PROBED_ROWS - 3).astype(int)
    return np.concatenate([rows[firsts[[0, -1, int(counts.argmin())]]], data.rows[spaced]])
