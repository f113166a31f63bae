"""Output layers that parametrise a distribution, and so define their own loss.

A head is a last `Linear` layer. Its output holds the distribution's raw parameters, which its
methods turn into a loss, a prediction or samples.

>>> import nn
>>> head = nn.heads.Gaussian(16, 1)
>>> model = nn.Sequential(nn.Linear(3, 16), nn.Tanh(), head)
>>> output = model(np.ones((5, 3)))
>>> head.loss(output, np.zeros((5, 1))).shape, head.predict(output).shape
((), (5, 1))
"""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import DTypeLike

import autograd_core as ag

from ._arguments import Data, integer, number
from ._layers.common import features, settings_text
from ._layers.linear import Linear
from ._layers.precision import widened
from ._losses.functions import binary_cross_entropy_with_logits, cross_entropy
from ._losses.reduction import Reduction, blanked, reduced, row_weights

__all__ = ["Bernoulli", "Categorical", "Gaussian", "GaussianMixture", "Head"]


class Head(Linear):
    """The base of the heads. A subclass writes `log_prob`, `predict` and `sample`.

    `out_features` counts the targets or classes, and `width` the raw outputs that they need.
    """

    def __init__(
        self, in_features: int, out_features: int, width: int, *, dtype: DTypeLike = np.float32
    ) -> None:
        super().__init__(in_features, width, dtype=dtype)
        self.out_features = out_features

    def log_prob(self, output: Data, target: Data) -> ag.Tensor:
        """The log of the probability, or density, of each example's whole target."""
        raise NotImplementedError

    def predict(self, output: Data) -> ag.Tensor:
        """The best single guess for each example."""
        raise NotImplementedError

    def sample(self, output: Data) -> ag.Tensor:
        """One draw for each example."""
        raise NotImplementedError

    @ag.composite
    def loss(
        self,
        output: Data,
        target: Data,
        reduction: Reduction = "mean",
        *,
        sample_weight: Data = None,
    ) -> ag.Tensor:
        """The negative log-likelihood of each example, by default averaged over the examples."""
        if sample_weight is not None and isinstance(self, Bernoulli | Categorical):
            target = _without_missing(ag.as_tensor(target), sample_weight, self)
        log_p = self.log_prob(output, target)
        return reduced(-widened(log_p), log_p.dtype, reduction, sample_weight)

    def _raw(self, output: Data) -> ag.Tensor:
        return features(self, output, self.weight.shape[0], self.weight.dtype)

    def _rounded(self, x: Data) -> ag.Tensor:
        return ag.as_tensor(x, self.weight.dtype)

    def _target(self, target: Data, output: Data) -> ag.Tensor:
        """`target` with `out_features` values for each example. A single one needs no axis."""
        target = ag.as_tensor(target, np.promote_types(self.weight.dtype, np.float32))
        shape = (*np.shape(output)[:-1], self.out_features)
        if target.shape != shape and (*target.shape, 1) != shape:
            raise ValueError(
                f"{type(self).__name__}: target has shape {target.shape}, but this output needs "
                f"{shape}. Give {self.out_features} values for each example."
            )
        return target.reshape(shape)


class Bernoulli(Head):
    """Independent yes-or-no targets. The output holds their logits."""

    def __init__(
        self, in_features: int, out_features: int = 1, *, dtype: DTypeLike = np.float32
    ) -> None:
        count = integer(out_features, "out_features")
        super().__init__(in_features, count, count, dtype=dtype)

    def probabilities(self, output: Data) -> ag.Tensor:
        """The probability of a 1."""
        return ag.sigmoid(self._raw(output))

    def log_prob(self, output: Data, target: Data) -> ag.Tensor:
        logits = widened(self._raw(output))
        target = self._target(target, logits)
        return self._rounded(-binary_cross_entropy_with_logits(logits, target, "none").sum(-1))

    def predict(self, output: Data) -> ag.Tensor:
        """The likelier of 0 and 1."""
        return (self._raw(output) > 0).astype(self.weight.dtype)

    def sample(self, output: Data) -> ag.Tensor:
        return ag.random.bernoulli(self.probabilities(output), dtype=self.weight.dtype)


class Categorical(Head):
    """One of `classes`. The output holds their logits; a target is an index or probabilities."""

    def __init__(self, in_features: int, classes: int, *, dtype: DTypeLike = np.float32) -> None:
        count = integer(classes, "classes")
        super().__init__(in_features, count, count, dtype=dtype)

    def probabilities(self, output: Data) -> ag.Tensor:
        """The probability of each class."""
        return ag.softmax(self._raw(output))

    def log_prob(self, output: Data, target: Data) -> ag.Tensor:
        return -cross_entropy(self._raw(output), target, "none", axis=-1)

    def predict(self, output: Data) -> ag.Tensor:
        """The index of the likeliest class."""
        return self._raw(output).argmax(-1)

    def sample(self, output: Data) -> ag.Tensor:
        # Unlike softmax, this is defined for a logit of inf.
        return _choice(np.exp(ag.log_softmax(widened(self._raw(output)))))


class Gaussian(Head):
    """Independent real targets. The output holds their means, and then their raw scales.

    The standard deviation is `min_std + softplus(raw)`. If `std` is given it is that number
    instead, the output holds the means alone, and the loss is a scaled and shifted squared error.
    """

    def __init__(
        self,
        in_features: int,
        out_features: int = 1,
        *,
        std: float | None = None,
        min_std: float = 1e-4,
        dtype: DTypeLike = np.float32,
    ) -> None:
        count = integer(out_features, "out_features")
        self.std = None if std is None else number(std, "std")
        self.min_std = number(min_std, "min_std")
        if self.std == 0:
            raise ValueError("std must be above 0. Leave it out to have it learned.")
        super().__init__(in_features, count, count if self.std else 2 * count, dtype=dtype)

    def distribution(self, output: Data) -> tuple[Data, Data]:
        """The means and the standard deviations, each `(..., out_features)`."""
        raw, count = self._raw(output), self.out_features
        if self.std:
            return raw, np.full_like(raw, self.std)
        return raw[..., :count], self.min_std + ag.softplus(raw[..., count:])

    def log_prob(self, output: Data, target: Data) -> ag.Tensor:
        mean, std = map(widened, self.distribution(output))
        return self._rounded(_log_normal(self._target(target, mean), mean, std))

    def predict(self, output: Data) -> ag.Tensor:
        """The mean."""
        return self.distribution(output)[0]

    def sample(self, output: Data) -> ag.Tensor:
        """`mean + std * noise`, through which gradients flow."""
        return ag.random.normal(*self.distribution(output), dtype=self.weight.dtype)

    def extra_repr(self) -> str:
        return settings_text(self, ["in_features", "out_features"], std=None, min_std=1e-4)


class GaussianMixture(Head):
    """A mixture density (Bishop, 1994): `components` Gaussians, for targets with several branches.

    The output holds the components' logits, then their means, then their raw scales.
    """

    def __init__(
        self,
        in_features: int,
        out_features: int = 1,
        components: int = 3,
        *,
        min_std: float = 1e-4,
        dtype: DTypeLike = np.float32,
    ) -> None:
        count = integer(out_features, "out_features")
        self.components = integer(components, "components")
        self.min_std = number(min_std, "min_std")
        super().__init__(in_features, count, self.components * (1 + 2 * count), dtype=dtype)

    def _parts(self, output: Data) -> tuple[Data, Data, Data]:
        raw, count = self._raw(output), self.components
        rest = raw[..., count:].reshape(*raw.shape[:-1], 2, count, self.out_features)
        return raw[..., :count], rest[..., 0, :, :], self.min_std + ag.softplus(rest[..., 1, :, :])

    def distribution(self, output: Data) -> tuple[Data, Data, Data]:
        """Weights `(..., components)`, then means and deviations `(..., components, targets)`."""
        logits, means, stds = self._parts(output)
        return ag.softmax(logits), means, stds

    def log_prob(self, output: Data, target: Data) -> ag.Tensor:
        logits, means, stds = map(widened, self._parts(output))
        target = self._target(target, logits)[..., None, :]
        joint = ag.log_softmax(logits) + _log_normal(target, means, stds)
        return self._rounded(ag.logsumexp(joint, axis=-1))

    def predict(self, output: Data) -> ag.Tensor:
        """The mean of the likeliest component. The overall mean may lie between the branches."""
        logits, means, _ = self._parts(output)
        return _component(means, logits.argmax(-1))

    def sample(self, output: Data) -> ag.Tensor:
        weights, means, stds = self.distribution(output)
        chosen = _choice(weights)
        mean, std = _component(means, chosen), _component(stds, chosen)
        return ag.random.normal(mean, std, dtype=self.weight.dtype)

    def extra_repr(self) -> str:
        return settings_text(self, ["in_features", "out_features", "components"], min_std=1e-4)


def _without_missing(target: ag.Tensor, sample_weight: Data, head: Head) -> Data:
    """`target` with 0 for the values that `log_prob` would refuse in rows of weight 0."""
    if target.dtype.kind == "b" or target.shape[:1] != np.shape(sample_weight):
        return target
    is_index = isinstance(head, Categorical) and target.dtype.kind != "f"
    rows = row_weights(sample_weight, target.shape, np.dtype(np.float64))
    return blanked(target, head.out_features - 1 if is_index else 1, rows)


def _log_normal(x: Data, mean: Data, std: Data) -> ag.Tensor:
    return (-0.5 * np.square((x - mean) / std) - np.log(std) - 0.5 * math.log(2 * math.pi)).sum(-1)


def _choice(probabilities: Data) -> ag.Tensor:
    """Draw an index along the last axis, by inverting the cumulative distribution."""
    totals = probabilities.detach().astype(np.float64).cumsum(-1)
    draw = ag.random.uniform(size=(*totals.shape[:-1], 1), dtype=np.float64) * totals[..., -1:]
    return (totals[..., :-1] <= draw).sum(-1)


def _component(values: Data, index: Data) -> Data:
    is_chosen = index[..., None, None] == np.arange(values.shape[-2])[:, None]
    return np.where(is_chosen, values, 0).sum(-2)
