"""What the classifier and the regressor share: `fit` and the forward pass."""

from __future__ import annotations

import numbers
from typing import Any, Self

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import check_scalar
from sklearn.utils.validation import check_is_fitted, validate_data

from .._fit.data import Array, Dataset, dataset
from .._fit.folds import hold_out
from .._fit.interrupts import safe_interrupts
from ._network import ACTIVATIONS, OUTPUTS, forward
from ._solvers import descend, minimize
from ._state import MLPState

# Below these, compiling takes longer than training, and float64 takes no longer than float32.
_SMALL_DATA_VALUES = 10_000
_FEW_STEPS = 1_000


class BaseMLP(MLPState):
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train from new weights, or with `warm_start` from the present ones."""
        return self._fit(X, y, sample_weight, is_partial=False)

    def _encoded(self, y: Array, is_first: bool, classes: Any) -> tuple[Array, int, str]:
        """The targets to train on, the number of outputs, and their activation."""
        raise NotImplementedError

    def _fit(self, X: Any, y: Any, weights: Any, is_partial: bool, classes: Any = None) -> Self:
        before = {name: x.copy() if type(x) is list else x for name, x in vars(self).items()}
        try:
            with safe_interrupts():
                self._train(X, y, weights, is_partial, classes)
        except Exception:
            self.__dict__ = before
            raise
        return self

    def _train(self, X: Any, y: Any, weights: Any, is_partial: bool, classes: Any) -> None:
        self._check_parameters(is_partial)
        is_first = not (hasattr(self, "coefs_") and (is_partial or self.warm_start))
        X, y = validate_data(
            self,
            X,
            y,
            reset=is_first,
            dtype=(np.float64, np.float32),
            multi_output=True,
            y_numeric=not is_classifier(self),
        )
        y = y.toarray() if hasattr(y, "toarray") else y
        targets, n_outputs, out_activation = self._encoded(y, is_first, classes)
        sizes = [X.shape[1], *self._hidden(), n_outputs]
        self._prepare(sizes, out_activation, X.dtype, is_first, is_partial)

        dtype = self._training_dtype(X)
        parts = [np.ascontiguousarray(X, dtype)]
        parts.append(targets if out_activation == "softmax" else targets.astype(dtype))
        if weights is not None:
            weights = np.full(len(X), weights) if np.isscalar(weights) else weights
            parts.append(np.asarray(weights, dtype))
        data = dataset(parts, "the data")
        steps = 1 if self.solver == "lbfgs" else -(-len(X) // self._batch_size(len(X)))
        steps *= 1 if is_partial else self.max_iter
        compiled = X.size >= _SMALL_DATA_VALUES or steps > _FEW_STEPS
        if self.solver == "lbfgs":
            minimize(self, data, compiled)
            return
        data, score = self._split(data, X, y) if self.early_stopping else (data, None)
        descend(self, data, compiled, score, is_partial)

    def _split(self, data: Dataset, X: Array, y: Array) -> tuple[Dataset, Any]:
        """The rows to train on, and a function that scores the others."""
        labels = y if is_classifier(self) and y.ndim == 1 else None
        kept, held = hold_out(len(X), self.validation_fraction, labels, self._generator)
        if len(held) < 2:
            raise ValueError("early_stopping holds out under 2 rows. Raise validation_fraction.")
        X, y, weights = X[held], y[held], data.arrays[2][held] if len(data.arrays) == 3 else None

        def score() -> float:
            self.validation_scores_.append(self._score(self._outputs(X), y, weights))
            return self.validation_scores_[-1]

        return data.subset(kept), score

    def _score(self, outputs: Array, y: Array, weights: Array | None) -> float:
        raise NotImplementedError

    def _outputs(self, X: Array) -> Array:
        last = forward(self._weights(), ACTIVATIONS[self.activation], X)
        return OUTPUTS[self.out_activation_](last)

    def _checked_outputs(self, X: Any) -> Array:
        check_is_fitted(self, "coefs_")
        return self._outputs(validate_data(self, X, reset=False, dtype=(np.float64, np.float32)))

    def _hidden(self) -> list[int]:
        sizes = np.ravel(self.hidden_layer_sizes).tolist()
        return [check_scalar(n, "hidden_layer_sizes", numbers.Integral, min_val=1) for n in sizes]

    def _training_dtype(self, X: Array) -> Any:
        if self.solver == "lbfgs":
            return np.float64
        if self.dtype != "auto":
            return np.dtype(self.dtype)
        return X.dtype if X.size < _SMALL_DATA_VALUES else np.float32

    def _is_stochastic(self) -> bool:
        if self.solver == "lbfgs":
            raise AttributeError("partial_fit needs solver='adam' or solver='sgd'.")
        return True
