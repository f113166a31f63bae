"""`MLPClassifier`: labels in, labels out."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from .._fit.columns import Array
from ._base import BaseMLP


class MLPClassifier(ClassifierMixin, BaseMLP):
    """A multi-layer perceptron that minimises cross-entropy, as in `sklearn.neural_network`.

    `y` holds labels of any kind, or a column of 0s and 1s for each of several labels. The one
    extra parameter is the `dtype` to train in; `"auto"` is float32 for all but small data sets.
    """

    @available_if(BaseMLP._is_stochastic)
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None, classes: Any = None) -> Self:
        """Train for one epoch. The first call must list all the `classes`."""
        if classes is None and not hasattr(self, "classes_"):
            raise ValueError("classes must be passed on the first call to partial_fit.")
        return self._fit(X, y, sample_weight, is_partial=True, classes=classes)

    def predict(self, X: Any) -> Array:
        """The most probable class of each row."""
        return self._labels(self._checked_outputs(X))

    def predict_proba(self, X: Any) -> Array:
        """The probability of each of `classes_`, for each row."""
        p = self._checked_outputs(X)
        return np.hstack([1 - p, p]) if self._is_binary() else p

    def predict_log_proba(self, X: Any) -> Array:
        """The logarithm of `predict_proba`."""
        return np.log(self.predict_proba(X))

    def _is_binary(self) -> bool:
        return self.n_outputs_ == 1 and len(self.classes_) == 2

    def _labels(self, p: Array) -> Array:
        if self._is_binary():
            return self.classes_[(p[:, 0] > 0.5).astype(int)]
        if self.out_activation_ == "logistic":
            return (p > 0.5).astype(int)
        return self.classes_[p.argmax(axis=1)]

    def _score(self, outputs: Array, y: Array, weights: Array | None) -> float:
        is_right = self._labels(outputs).reshape(y.shape) == y
        return float(np.average(is_right.reshape(len(y), -1).all(axis=1), weights=weights))

    def _encoded(self, y: Array, is_first: bool, classes: Any) -> tuple[Array, int, str]:
        check_classification_targets(y)
        if y.ndim == 2 and y.shape[1] > 1:
            if not np.isin(y, (0, 1)).all():
                raise ValueError("a y with several columns must hold only 0 and 1, one per label.")
            self.classes_: Array = np.arange(y.shape[1])
            return y, y.shape[1], "logistic"
        y = column_or_1d(y, warn=True)
        if is_first:
            self.classes_ = np.unique(y if classes is None else classes)
        elif classes is not None and not np.array_equal(np.unique(classes), self.classes_):
            raise ValueError(f"classes={classes} is not the same as before: {self.classes_}.")
        is_known = np.isin(y, self.classes_)
        if not is_known.all():
            row = is_known.argmin()
            raise ValueError(f"the label {y[row]} in row {row} is not in classes {self.classes_}.")
        codes = np.searchsorted(self.classes_, y)
        if len(self.classes_) == 2:
            return codes[:, None], 1, "logistic"
        return codes, len(self.classes_), "softmax"

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags
