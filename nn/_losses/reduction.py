"""Turns the losses of many examples into one number, with or without weights."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Literal, TypeAlias

import numpy as np

import autograd_core as ag

from .._arguments import Data

Reduction: TypeAlias = Literal["mean", "sum", "none"]

_divisors: ContextVar[list[Data] | None] = ContextVar("divisors", default=None)


@contextmanager
def record_divisors() -> Iterator[list[Data]]:
    """Collect the divisor of each class-weighted mean, which is needed to combine shards."""
    found: list[Data] = []
    token = _divisors.set(found)
    try:
        yield found
    finally:
        _divisors.reset(token)


def reduced(
    losses: Data, reduction: Reduction, sample_weight: Data = None, shares: Data = None
) -> ag.Tensor:
    """The mean, the sum or all of `losses`, each times the `sample_weight` of its row.

    A mean divides by the total of `shares` (by default 1 for each loss), weighted likewise. So a
    row of weight 2 counts as two rows, and one of weight 0 as none.
    """
    if not isinstance(reduction, str) or reduction not in ("mean", "sum", "none"):
        hint = "" if isinstance(reduction, str) else " Pass weights by name, as weight=..."
        raise ValueError(f'reduction must be "mean", "sum" or "none", not {reduction!r}.{hint}')
    recorded = None if shares is None else _divisors.get()
    if sample_weight is not None:
        rows = weights(sample_weight, "sample_weight", losses.dtype, losses.shape[:1], "example")
        rows = rows.reshape(rows.shape + (1,) * (losses.ndim - rows.ndim))
        losses = weighted(rows, losses)
        shares = np.broadcast_to(rows, losses.shape) if shares is None else rows * shares
    if reduction != "mean":
        return losses.sum() if reduction == "sum" else losses
    if shares is None:
        return losses.mean()
    if recorded is not None:
        recorded.append(np.sum(shares, dtype=np.float64))
    share = shares.mean()  # means, since sums overflow float16
    return losses.mean() / np.where(share == 0, 1, share)


def weighted(weight: Data, values: Data) -> Data:
    """`weight * values`, in which a weight of 0 gives 0 even for an infinite value."""
    return weight * np.where((weight == 0) & np.isinf(values), 0, values)


def weights(
    given: Data, name: str, dtype: np.dtype[np.floating], shape: tuple[int, ...], each: str
) -> ag.Tensor:
    """`given` as a tensor of this dtype and shape, whose values are finite and not negative."""
    given = ag.as_tensor(given, dtype)
    if given.shape != shape:
        raise ValueError(
            f"{name} has shape {given.shape}, but needs one number for each {each}: {shape}."
        )
    message = f"{name} at position {{position}} is negative or not finite. Use 0 to leave one out."
    ag.check_range(((given >= 0) & (given < np.inf)).astype(np.int8), 1, 2, message)
    return given
