"""Turns the losses of many examples into one number, with or without weights."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

import autograd_core as ag

from .._arguments import Data

Reduction: TypeAlias = Literal["mean", "sum", "none"]


class Divisor(NamedTuple):
    """The `total` weight of a mean, and what its sum was `divided_by`.

    They differ only where the total is 0 and the sum is not, which label smoothing can cause.
    """

    total: Data
    divided_by: Data


class _Thread(threading.local):
    # `ag.jit` can guard these attributes. For a ContextVar it would trace every step twice.
    listener: Callable[[Divisor], None] | None = None
    paddings: list[int] | None = None


_thread = _Thread()


@contextmanager
def report_divisors(listener: Callable[[Divisor], None]) -> Iterator[None]:
    """Pass on the divisor of each mean over weighted or padded labels, to combine batches by."""
    outer, _thread.listener = _thread.listener, listener
    try:
        yield
    finally:
        _thread.listener = outer


@contextmanager
def noted_paddings() -> Iterator[list[int]]:
    """Collect the padding label of each loss in the block, which metrics must leave out too."""
    outer, _thread.paddings = _thread.paddings, []
    try:
        yield _thread.paddings
    finally:
        _thread.paddings = outer


def note_padding(label: int) -> None:
    if _thread.paddings is not None:
        _thread.paddings.append(label)


def mean_of_kept(mean: Data, is_kept: Data) -> ag.Tensor:
    """Turn a mean over all examples, in which the others are 0, into one over those kept."""
    count = np.sum(is_kept, dtype=np.float64)
    if _thread.listener is not None:
        _thread.listener(Divisor(count, count))
    return mean * (is_kept.size / np.maximum(count, 1)).astype(mean.dtype)


def reduced(
    losses: Data,
    dtype: DTypeLike,
    reduction: Reduction,
    sample_weight: Data = None,
    shares: Data = None,
) -> ag.Tensor:
    """The mean, the sum or all of `losses`, each times the `sample_weight` of its row, in `dtype`.

    A mean divides by the total of `shares` (by default 1 for each loss), weighted likewise. So a
    row of weight 2 counts as two rows, and one of weight 0 as none.
    """
    if not isinstance(reduction, str) or reduction not in ("mean", "sum", "none"):
        hint = "" if isinstance(reduction, str) else " Pass weights by name, as weight=..."
        raise ValueError(f'reduction must be "mean", "sum" or "none", not {reduction!r}.{hint}')
    listener = None if shares is None else _thread.listener
    if sample_weight is not None:
        rows = row_weights(sample_weight, losses.shape, losses.dtype)
        losses = weighted(rows, losses)
        shares = np.broadcast_to(rows, losses.shape) if shares is None else rows * shares
    if reduction != "mean":
        return ag.as_tensor(losses.sum() if reduction == "sum" else losses, dtype)
    if shares is None:
        return ag.as_tensor(losses.mean(), dtype)
    mean, share = losses.mean(), shares.mean()
    if listener is not None:
        total = np.sum(shares.detach(), dtype=np.float64)
        listener(Divisor(total, np.where((total == 0) & (mean != 0), losses.size, total)))
    return ag.as_tensor(mean / np.where(share == 0, 1, share), dtype)


def weighted(weight: Data, values: Data) -> Data:
    """`weight * values`, in which a weight of 0 gives 0 even for an infinite value or NaN."""
    return weight * np.where(np.logical_or(weight, np.isfinite(values)), values, 0)


def blanked(target: Data, most: int, weight: Data) -> Data:
    """Put 0 for each target of weight 0 that is not from 0 to `most`, as it marks a missing one."""
    return np.where((weight > 0) | ((target >= 0) & (target <= most)), target, 0)


def row_weights(given: Data, shape: tuple[int, ...], dtype: np.dtype[np.floating]) -> ag.Tensor:
    """`sample_weight`, checked, with the axes to broadcast against losses of this shape."""
    rows = weights(given, "sample_weight", dtype, shape[:1], "example")
    return rows.reshape(rows.shape + (1,) * (len(shape) - rows.ndim))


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
