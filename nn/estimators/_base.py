"""What the classifier and the regressor share: `fit` and the forward pass."""

from __future__ import annotations

import math
import numbers
from typing import Any, Self

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import check_scalar
from sklearn.utils.validation import check_is_fitted, validate_data

from .._fit.columns import (
    Array,
    LazyRows,
    SparseRows,
    is_mapped,
    is_sparse,
    row_bytes,
    rows_in_a_chunk,
)
from .._fit.data import Dataset, dataset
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
            **_accepted(X),
            multi_output=True,
            y_numeric=not is_classifier(self),
        )
        y = y.toarray() if hasattr(y, "toarray") else y
        targets, n_outputs, out_activation = self._encoded(y, is_first, classes)
        sizes = [X.shape[1], *self._hidden(), n_outputs]
        self._prepare(sizes, out_activation, _float_dtype(X), is_first, is_partial)

        dtype = self._training_dtype(X)
        parts = [_as_column(X, dtype)]
        parts.append(targets if out_activation == "softmax" else _as_column(targets, dtype))
        if weights is not None:
            weights = np.full(X.shape[0], weights) if np.isscalar(weights) else weights
            parts.append(np.asarray(weights, dtype))
        data = dataset(parts, "the data")
        steps = (
            1 if self.solver == "lbfgs" else -(-len(data.rows) // self._batch_size(len(data.rows)))
        )
        steps *= 1 if is_partial else self.max_iter
        compiled = math.prod(X.shape) >= _SMALL_DATA_VALUES or steps > _FEW_STEPS
        if self.solver == "lbfgs":
            minimize(self, data, compiled)
            return
        data, score = self._split(data, X, y) if self.early_stopping else (data, None)
        descend(self, data, compiled, score, is_partial)

    def _split(self, data: Dataset, X: Array, y: Array) -> tuple[Dataset, Any]:
        """The rows to train on, and a function that scores the others."""
        labels = y if is_classifier(self) and y.ndim == 1 else None
        kept, held = hold_out(X.shape[0], self.validation_fraction, labels, self._generator)
        if len(held) < 2:
            raise ValueError("early_stopping holds out under 2 rows. Raise validation_fraction.")
        y, weights = y[held], data.arrays[2][held] if len(data.arrays) == 3 else None

        def score() -> float:
            self.validation_scores_.append(self._score(self._outputs(X, held), y, weights))
            return self.validation_scores_[-1]

        return data.subset(kept), score

    def _score(self, outputs: Array, y: Array, weights: Array | None) -> float:
        raise NotImplementedError

    def _outputs(self, X: Any, rows: Array | None = None) -> Array:
        """The outputs for all of `X` or some `rows`, a piece at a time. Sparse rows stay sparse."""
        weights, activation, dtype = self._weights(), ACTIVATIONS[self.activation], _float_dtype(X)
        widest = max(len(bias) for bias in self.intercepts_) * 8
        stride = rows_in_a_chunk(widest + (0 if is_sparse(X) else row_bytes(X)))
        pieces = []
        for at in range(0, X.shape[0] if rows is None else len(rows), stride):
            x = X[at : at + stride] if rows is None else X[rows[at : at + stride]]
            pieces.append(forward(weights, activation, x.astype(dtype, copy=False)))
        return OUTPUTS[self.out_activation_](np.concatenate(pieces))

    def _checked_outputs(self, X: Any) -> Array:
        check_is_fitted(self, "coefs_")
        return self._outputs(validate_data(self, X, reset=False, **_accepted(X)))

    def _hidden(self) -> list[int]:
        sizes = np.ravel(self.hidden_layer_sizes).tolist()
        return [check_scalar(n, "hidden_layer_sizes", numbers.Integral, min_val=1) for n in sizes]

    def _training_dtype(self, X: Array) -> Any:
        if self.solver == "lbfgs":
            return np.float64
        if self.dtype != "auto":
            return np.dtype(self.dtype)
        return _float_dtype(X) if math.prod(X.shape) < _SMALL_DATA_VALUES else np.float32

    def _is_stochastic(self) -> bool:
        if self.solver == "lbfgs":
            raise AttributeError("partial_fit needs solver='adam' or solver='sgd'.")
        return True

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _accepted(X: Any) -> dict[str, Any]:
    """The options of `validate_data`, which must not convert a memory map whole."""
    dtype = "numeric" if isinstance(X, np.ndarray) and is_mapped(X) else (np.float64, np.float32)
    return {"accept_sparse": "csr", "dtype": dtype}


def _float_dtype(X: Any) -> Any:
    return np.dtype(np.float32 if X.dtype.char == "f" else np.float64)


def _as_column(X: Any, dtype: Any) -> Any:
    if is_sparse(X):
        return SparseRows(X, "X", dtype)
    if is_mapped(X):
        return np.asarray(X) if X.dtype == dtype else LazyRows(X, dtype)
    return np.ascontiguousarray(X, dtype)
