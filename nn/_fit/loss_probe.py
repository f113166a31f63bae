"""Finds out whether a loss is a mean or a sum over rows, which decides how its shards combine."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

import autograd_core as ag

from .._losses.reduction import record_divisors
from .data import CHUNK_BYTES, BatchFunction, Dataset, Rows, batch_weight

_PROBED_ROWS = 16


def loss_and_divisor(batch_loss: BatchFunction, batch: Any) -> tuple[ag.Tensor, Any]:
    """The loss of a batch, and what it was divided by if it is a mean."""
    with record_divisors() as found:
        value = batch_loss(*batch)
    return value, found[0] if len(found) == 1 else batch_weight(batch)


def probe_reduction(batch_loss: BatchFunction, data: Dataset) -> set[str]:
    """Which of `"mean"` and `"sum"` fit the loss. Both do if a trial cannot rule one out."""
    stream = ag.random.get_state()
    try:
        found = _fitting_reductions(batch_loss, data) if len(data.rows) else None
    except (ValueError, IndexError):  # training reports this error, and names the row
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
    (both, _), (a, weight_a), (b, weight_b) = ((float(x), float(w)) for x, w in terms)
    if not math.isfinite(both + a + b) or not (weight_a and weight_b):
        return None
    rounding = 100 * np.finfo(np.result_type(terms[0][0].dtype, np.float16)).eps
    tolerance = min(max(float(rounding), 1e-5), 1e-2) * (abs(a) + abs(b))
    combined = {"mean": (a * weight_a + b * weight_b) / (weight_a + weight_b), "sum": a + b}
    return {name for name, value in combined.items() if abs(both - value) <= tolerance}


def _probed_rows(data: Dataset) -> Rows:
    """Evenly spaced rows, and those with extreme or rare targets, which a loss may weight."""
    targets = data.arrays[1]
    rows = data.rows[:: 1 + len(data.rows) * targets[:1].nbytes // CHUNK_BYTES]
    sums = targets[rows].reshape(len(rows), -1).sum(1)
    _, firsts, counts = np.unique(sums, return_index=True, return_counts=True)
    spaced = np.linspace(0, len(data.rows) - 1, _PROBED_ROWS - 3).astype(int)
    return np.concatenate([rows[firsts[[0, -1, int(counts.argmin())]]], data.rows[spaced]])
