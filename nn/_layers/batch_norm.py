"""Batch normalization (Ioffe and Szegedy, 2015)."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, ClassVar, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

import autograd_core as ag

from .._arguments import Data, floating, integer, number
from .common import composite_method, settings_text
from .module import Module
from .parameter import Buffer, Parameter
from .precision import widened

_SAMPLED = 16  # one example in so many gives the first guess of the mean

# From the mean, variance and count of the values at hand to those of the whole batch.
Pool: TypeAlias = Callable[[Data, Data, int], tuple[Data, Data, Data]]


class _Thread(threading.local):
    pool: Pool | None = None


_thread = _Thread()


@contextmanager
def pooled_moments(pool: Pool) -> Iterator[None]:
    """A block in which a layer's input is only a part of the batch, such as one rank's shard."""
    outer, _thread.pool = _thread.pool, pool
    try:
        yield
    finally:
        _thread.pool = outer


def moments(x: Data) -> tuple[Data, Data]:
    """The mean and the biased variance of each channel, in one pass over `x`.

    Both are measured from the mean of a sample. That is within `sqrt(_SAMPLED)` deviations of the
    true mean, whatever the data, so the variance is no small difference of large numbers.
    """
    guess = _channel_means(x.detach()[::_SAMPLED])
    deviations = x - _per_channel(guess, x)
    error = _channel_means(deviations)
    return guess + error, _channel_means(np.square(deviations)) - np.square(error)


def normalized(x: Data, mean: Data, variance: Data, weight: Data, bias: Data, eps: float) -> Data:
    """`(x - mean) / sqrt(variance + eps) * weight + bias`, channel by channel."""
    scale = (1 if weight is None else weight) / np.sqrt(variance + eps)
    # The mean gets its gradient through `shift`, which spares the backward pass one sum over x.
    centre = mean.detach()
    shift = (centre - mean) * scale + (0 if bias is None else bias)
    return (x - _per_channel(centre, x)) * _per_channel(scale, x) + _per_channel(shift, x)


def _channel_means(x: Data) -> Data:
    """Each example is summed first, since one long sum in float32 would lose digits."""
    totals = x.sum(tuple(range(2, x.ndim))) if x.ndim > 2 else x
    return totals.sum(0) / (x.size // x.shape[1])


def _per_channel(values: Data, x: Data) -> Data:
    return values.reshape(len(values), *[1] * (x.ndim - 2))


def _by_batch(x: Data, weight: Data, bias: Data, eps: float) -> tuple[Data, Data, Data]:
    mean, variance = moments(x)
    return normalized(x, mean, variance, weight, bias, eps), mean.detach(), variance.detach()


_norm_by_batch = ag.fused(_by_batch, "batch_norm")
_norm_by_given = ag.fused(normalized, "batch_norm")


class _BatchNorm(Module):
    _layouts: ClassVar[dict[int, str]]  # the axes after the channels, for each rank of the input

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        *,
        bias: bool = True,
        dtype: DTypeLike = np.float32,
    ) -> None:
        self.num_features = count = integer(num_features, "num_features")
        self.eps = number(eps, "eps")
        self.momentum = None if momentum is None else number(momentum, "momentum", most=1)
        self.affine, self.track_running_stats = bool(affine), bool(track_running_stats)
        if np.dtype(dtype).kind != "f":
            raise TypeError(
                f"{type(self).__name__} takes a real floating-point dtype, not {np.dtype(dtype)}."
            )
        self.weight = Parameter(np.ones(count, dtype)) if affine else None
        self.bias = Parameter(np.zeros(count, dtype)) if affine and bias else None
        self.running_mean: Data = Buffer(np.zeros(count, dtype)) if track_running_stats else None
        self.running_var: Data = Buffer(np.ones(count, dtype)) if track_running_stats else None
        self.num_batches_tracked: Data = Buffer(0, np.int64) if track_running_stats else None
        self._link_figures()

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        vars(self).update(attributes)
        self._link_figures()

    def _link_figures(self) -> None:
        """`optim.DataParallel` knows only the parameters, and finds the buffers through them."""
        if self.weight is not None:
            vars(self.weight)["running_figures"] = self._moving_figures

    def _moving_figures(self) -> tuple[Data, ...]:
        is_moving = self.training and self.track_running_stats and self.running_mean is not None
        return (self.running_mean, self.running_var) if is_moving else ()

    def forward(self, x: Data) -> ag.Tensor:
        return self._batch_norm(self._checked(x))

    @composite_method
    def _batch_norm(self, x: Data) -> Data:
        if not self.training and self.running_mean is not None:
            figures = widened(self.running_mean), widened(self.running_var)
            return _norm_by_given(x, *figures, self.weight, self.bias, self.eps)
        y, mean, variance, count = self._by_batch(x)
        if self.training and self.track_running_stats and self.running_mean is not None:
            self._track(mean, variance * (count / (count - 1)))
        return y

    def _checked(self, x: Data) -> ag.Tensor:
        name, stored = type(self).__name__, self.weight if self.affine else self.running_mean
        x = floating(x, name) if stored is None else ag.as_tensor(floating(x, name), stored.dtype)
        if x.ndim not in self._layouts or x.shape[1] != self.num_features:
            shapes = [f"(batch, {self.num_features}{rest})" for rest in self._layouts.values()]
            fix = "Reshape the input, or change num_features."
            if x.ndim in self._layouts and x.shape[-1] == self.num_features:
                fix = "If the channels come last, use np.moveaxis(x, -1, 1)."
            raise ValueError(
                f"{name}: the input has shape {x.shape}, but the layer takes "
                f"{' or '.join(shapes)}. {fix}"
            )
        return x

    def _by_batch(self, x: Data) -> tuple[Data, Data, Data, Data]:
        """The output; and each channel's mean, biased variance and number of values."""
        count = x.size // self.num_features
        if _thread.pool is not None:
            mean, variance, total = _thread.pool(*moments(x), count)
            y = _norm_by_given(x, mean, variance, self.weight, self.bias, self.eps)
            return y, mean.detach(), variance.detach(), total
        if count < 2:
            raise ValueError(
                f"{type(self).__name__}: a batch of shape {x.shape} has {'one' if count else 'no'} "
                "value for each channel, and a variance needs two. Use batches of two or more"
                + (", or call model.eval() to predict." if self.running_mean is not None else ".")
            )
        return *_norm_by_batch(x, self.weight, self.bias, self.eps), count

    def _track(self, mean: Data, variance: Data) -> None:
        """Move the running figures towards those of a batch. They get no gradient."""
        seen = self.num_batches_tracked + 1
        rate = 1 / seen.astype(mean.dtype) if self.momentum is None else self.momentum
        self.running_mean = (1 - rate) * widened(self.running_mean) + rate * mean
        self.running_var = (1 - rate) * widened(self.running_var) + rate * variance
        self.num_batches_tracked = seen

    def reset_running_stats(self) -> None:
        """Forget the batches seen so far."""
        if self.running_mean is not None:
            self.running_mean[...], self.running_var[...], self.num_batches_tracked[...] = 0, 1, 0

    def extra_repr(self) -> str:
        return settings_text(
            self, ["num_features"], eps=1e-5, momentum=0.1, affine=True, track_running_stats=True
        )


class BatchNorm1d(_BatchNorm):
    """Gives each channel of `(batch, channels)` or `(batch, channels, length)` mean 0 and variance
    1, then scales it by `weight` and adds `bias`.

    In training it uses the batch's mean and variance, and moves `running_mean` and `running_var`
    towards them by the fraction `momentum`; `None` averages all batches alike. After `eval()` it
    uses those running figures.

    >>> layer = BatchNorm1d(1, eps=0, momentum=0.5)
    >>> layer([[1.0], [5.0]]).tolist(), layer.running_mean.tolist(), layer.running_var.tolist()
    ([[-1.0], [1.0]], [1.5], [4.5])
    """

    _layouts: ClassVar = {2: "", 3: ", length"}


class BatchNorm2d(_BatchNorm):
    """`BatchNorm1d` for images of shape `(batch, channels, height, width)`."""

    _layouts: ClassVar = {4: ", height, width"}
