"""The network and the loss that the estimators train, in scikit-learn's weight layout."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import autograd_core as ag

from .._fit.columns import Array
from .._losses.functions import binary_cross_entropy_with_logits, cross_entropy
from .._losses.reduction import weighted

ACTIVATIONS: dict[str, Callable[[Any], Any]] = {
    "identity": lambda x: x,
    "logistic": ag.sigmoid,
    "tanh": np.tanh,
    "relu": ag.relu,
}
OUTPUTS: dict[str, Callable[[Any], Any]] = {**ACTIVATIONS, "softmax": ag.softmax, "exp": np.exp}


def initial_weights(
    sizes: Sequence[int], activation: str, generator: np.random.RandomState
) -> list[Array]:
    """A matrix and a bias for each layer in turn, uniform in the range of Glorot and Bengio."""
    weights = []
    for n_in, n_out in itertools.pairwise(sizes):
        bound = np.sqrt((2 if activation == "logistic" else 6) / (n_in + n_out))
        weights += [generator.uniform(-bound, bound, shape) for shape in ((n_in, n_out), (n_out,))]
    return weights


def forward(weights: Sequence[Any], activation: Callable[[Any], Any], x: Any) -> Any:
    """The last layer's input to its activation. Takes arrays or tensors."""
    for layer in range(0, len(weights), 2):
        x = (activation(x) if layer else x) @ weights[layer] + weights[layer + 1]
    return x


def _squared_error(z: Any, y: Any) -> Any:
    return np.square(z - y).sum(axis=1) / 2


def _squared_error_valued_as_mean(z: Any, y: Any) -> Any:
    total = _squared_error(z, y)
    return total - ag.stop_gradient(total) * (1 - 1 / z.shape[1])


def _poisson_deviance(z: Any, y: Any) -> Any:
    return (y * (np.log(np.where(y > 0, y, 1)) - z - 1) + np.exp(z)).sum(axis=1)


# The loss of each row, for each activation of the output.
_LOSSES: dict[str, Callable[[Any, Any], Any]] = {
    "identity": _squared_error,
    "exp": _poisson_deviance,
    "logistic": lambda z, y: binary_cross_entropy_with_logits(z, y, "none").sum(axis=1),
    "softmax": lambda z, y: cross_entropy(z, y, "none"),
}


def objective(
    out_activation: str, alpha: Any, weights: Sequence[Any], reports_mean: bool = False
) -> Callable[..., Any]:
    """`loss(output, y)`: the rows' losses plus the L2 penalty, divided by their total weight.

    With `reports_mean`, a squared error has scikit-learn's value, the mean over the targets, and
    also its gradient, which is that of their sum.
    """
    of_rows, matrices = _LOSSES[out_activation], tuple(weights[::2])
    if reports_mean and out_activation == "identity" and len(weights[-1]) > 1:
        of_rows = _squared_error_valued_as_mean

    def loss(output: Any, y: Any, sample_weight: Any = None) -> Any:
        penalty = alpha / 2 * sum(np.square(matrix).sum() for matrix in matrices)
        if sample_weight is None and out_activation == "softmax":  # the mean has a quicker form
            return cross_entropy(output, y) + penalty / len(output)
        if sample_weight is None:
            return (of_rows(output, y).sum() + penalty) / len(output)
        total = sample_weight.sum()
        summed = weighted(sample_weight, of_rows(output, y)).sum()
        return (summed + penalty) / np.where(total > 0, total, np.inf)

    return loss
