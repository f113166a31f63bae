"""What `fit` does for batch norm, which mixes the rows of a batch and keeps running figures."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Iterable
from typing import Any

import numpy as np

import autograd_core as ag

from .._layers.batch_norm import _BatchNorm, pooled_moments
from .._layers.module import Module
from .data import BatchFunction, Dataset
from .inputs import with_each
from .progress import warn
from .snapshots import Snapshot
from .streams import Batch


class _OneValue(Exception):
    pass


def has_batch_norm(layers: Iterable[Module]) -> bool:
    return any(isinstance(layer, _BatchNorm) for layer in layers)


class SingleRowCheck:
    """Refuses a training batch of one row if it would give batch norm one value for a channel."""

    def __init__(self, batch_loss: BatchFunction, layers: Iterable[Module], buffers: Any) -> None:
        self._batch_loss, self._buffers = batch_loss, buffers
        self.is_needed = has_batch_norm(layers)
        self._tried: set[Any] = set()

    def __call__(self, data: Dataset, batch_size: int | None) -> None:
        """The model must be in training mode. The trial leaves no trace in it."""
        last = data.split(batch_size)[-1][-1]
        if len(last) > 1 or (key := tuple(x.shape for x in data.all_columns)) in self._tried:
            return
        self._tried.add(key)
        before, stream = Snapshot(self._buffers), ag.random.get_state()
        try:
            with ag.no_grad(), pooled_moments(_refuse_one_value), np.errstate(all="ignore"):
                self._batch_loss(*with_each(ag.as_tensor, data.take(last)))
        except _OneValue:
            raise ValueError(_one_row_message(data, batch_size)) from None
        except Exception:  # the real batch reports it
            return
        finally:
            before.restore()
            ag.random.set_state(stream)


def _refuse_one_value(mean: Any, variance: Any, count: int) -> tuple[Any, Any, int]:
    if count < 2:
        raise _OneValue
    return mean, variance, count


def _one_row_message(data: Dataset, batch_size: int | None) -> str:
    rows = len(data.rows)
    if isinstance(data, Batch):
        what = f"{data.name} has one row"
        fix = "Leave such a batch out, as a DataLoader does with drop_last=True."
    elif rows == 1 or batch_size == 1:
        what, fix = "each batch has one row", "Use batches of two rows or more."
    else:
        size = next(size for size in range((batch_size or 0) + 1, rows + 1) if rows % size != 1)
        what = f"{rows} rows in batches of {batch_size} leave a last batch of one row"
        fix = f"Use batch_size={size}, or leave one row out."
    return (
        f"nn.fit: {what}, which gives batch norm one value for each channel, and a variance needs "
        f"two. {fix}"
    )


class MomentsOverRanks:
    """A pool for `pooled_moments`: the figures of the whole batch, from those of each shard.

    `has_rows` is 0 on a rank that only runs a stand-in row.
    """

    def __init__(self, optimizer: Any, has_rows: ag.Tensor) -> None:
        self._data_parallel, self._has_rows, self.was_used = optimizer, has_rows, False

    def __call__(self, mean: Any, variance: Any, count: int) -> tuple[Any, Any, Any]:
        self.was_used, dtype, own = True, mean.dtype, count * self._has_rows
        mean, variance = mean.astype(np.float64), variance.astype(np.float64)
        sums = self._summed(own * np.append(mean.detach(), 1.0))
        total, centre = sums[-1], sums[:-1] / sums[-1]
        # Deviations from the common mean, so the variance is no difference of large numbers.
        shares = own / total * np.stack([mean, variance + np.square(mean - centre)])
        # Every rank's loss depends on these shares, so their cotangents are summed as well.
        marked = ag.custom_vjp(_unchanged, self._summed_cotangent)(shares)
        pooled = (self._summed(shares) + (marked - marked.detach())).astype(dtype)
        return pooled[0], pooled[1], total

    def _summed(self, x: Any) -> ag.Tensor:
        return self._data_parallel.mean(x) * self._data_parallel.size

    def _summed_cotangent(self, g: Any, out: Any, x: Any) -> tuple[ag.Tensor]:
        return (self._summed(g),)


def _unchanged(x: Any) -> Any:
    return x


def warn_of_hidden_layers(function: Any, seen: Iterable[Module], caller: str) -> None:
    """Warn of batch norm that a plain function uses, since its mode cannot be switched."""
    named: list[Any] = []
    while isinstance(function, functools.partial):
        named += [*function.args, *function.keywords.values()]
        function = function.func
    if inspect.isfunction(function) and not str(function.__module__).startswith("nn."):
        named += [function.__globals__.get(name) for name in function.__code__.co_names]
        named += [*(function.__defaults__ or ()), *map(_content, function.__closure__ or ())]
    known = set(map(id, seen))
    for layer in (m for root in named if isinstance(root, Module) for m in root.modules()):
        if isinstance(layer, _BatchNorm) and layer._moving_figures() and id(layer) not in known:
            warn(
                f"{caller} cannot switch or save a module behind a function, so its "
                f"{type(layer).__name__} stays in training mode and learns from all the data that "
                "it sees. Make the function the forward method of an nn.Module."
            )
            return


def _content(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # the variable has no value yet
        return None
