"""`MLPRegressor`: numbers in, numbers out."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Self

from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils.metaestimators import available_if

from .._fit.columns import Array
from ._base import BaseMLP

_OUT_ACTIVATIONS = {"squared_error": "identity", "poisson": "exp"}


@dataclass(repr=False, eq=False)
class MLPRegressor(RegressorMixin, BaseMLP):
    """A multi-layer perceptron for one or more real targets, as in `sklearn.neural_network`.

    `loss` is `"squared_error"`, or `"poisson"` for counts. The one extra parameter is the `dtype`
    to train in; `"auto"` is float32 for all but small data sets.
    """

    loss: str = field(default="squared_error", kw_only=True)

    @available_if(BaseMLP._is_stochastic)
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train for one epoch."""
        return self._fit(X, y, sample_weight, is_partial=True)

    def predict(self, X: Any) -> Array:
        """The expected target of each row."""
        outputs = self._checked_outputs(X)
        return outputs[:, 0] if self.n_outputs_ == 1 else outputs

    def _score(self, outputs: Array, y: Array, weights: Array | None) -> float:
        return float(r2_score(y, outputs, sample_weight=weights))

    def _encoded(self, y: Array, is_first: bool, classes: Any) -> tuple[Array, int, str]:
        if self.loss not in _OUT_ACTIVATIONS:
            raise ValueError(f"loss must be one of {tuple(_OUT_ACTIVATIONS)}, not {self.loss!r}.")
        y = y.reshape(len(y), -1)
        if self.loss == "poisson" and y.min() < 0:
            raise ValueError(f"loss='poisson' takes counts, but y has {y.min()}.")
        return y, y.shape[1], _OUT_ACTIVATIONS[self.loss]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
