"""The parameters and fitted attributes of an estimator, which the solvers read and write."""

from __future__ import annotations

import numbers
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state, check_scalar

from .._fit.columns import Array
from ._network import ACTIVATIONS, initial_weights

_CHOICES = {
    "activation": tuple(ACTIVATIONS),
    "solver": ("adam", "sgd", "lbfgs"),
    "learning_rate": ("constant", "invscaling", "adaptive"),
    "dtype": ("auto", "float32", "float64"),
}
_NOT_NEGATIVE = ("alpha", "power_t", "tol", "n_iter_no_change", "learning_rate_init", "momentum")


@dataclass(repr=False, eq=False)
class MLPState(BaseEstimator):
    hidden_layer_sizes: Any = (100,)
    activation: str = "relu"
    _: KW_ONLY
    solver: str = "adam"
    alpha: float = 0.0001
    batch_size: int | str = "auto"
    learning_rate: str = "constant"
    learning_rate_init: float = 0.001
    power_t: float = 0.5
    max_iter: int = 200
    shuffle: bool = True
    random_state: Any = None
    tol: float = 0.0001
    verbose: bool = False
    warm_start: bool = False
    momentum: float = 0.9
    nesterovs_momentum: bool = True
    early_stopping: bool = False
    validation_fraction: float = 0.1
    beta_1: float = 0.9
    beta_2: float = 0.999
    epsilon: float = 1e-8
    n_iter_no_change: int = 10
    max_fun: int = 15000
    dtype: Any = "auto"

    _stale_epochs = 0  # since the last one that improved by `tol`, also in earlier calls

    def _check_parameters(self, is_partial: bool) -> None:
        for name, choices in _CHOICES.items():
            value = getattr(self, name)
            if getattr(value, "__name__", value) not in choices:
                raise ValueError(f"{name} must be one of {choices}, not {value!r}.")
        for name in _NOT_NEGATIVE:
            check_scalar(getattr(self, name), name, numbers.Real, min_val=0)
        for name in ("max_iter", "max_fun", *["batch_size"] * (self.batch_size != "auto")):
            check_scalar(getattr(self, name), name, numbers.Integral, min_val=1)
        if is_partial and self.early_stopping:
            raise ValueError("partial_fit runs one epoch and cannot stop early. Use fit.")

    def _prepare(
        self, sizes: list[int], out_activation: str, dtype: Any, is_first: bool, is_partial: bool
    ) -> None:
        self._generator, self.n_iter_ = check_random_state(self.random_state), 0
        if is_first or self.early_stopping:  # scores on newly held-out rows start afresh
            self._stale_epochs = 0
        if is_first or not is_partial:
            self._optimizer_state: dict[str, Array] = {}
            self.validation_scores_: Any = [] if self.early_stopping else None
            self.best_validation_score_: float | None = None
        if is_first:
            weights = initial_weights(sizes, self.activation, self._generator)
            self.coefs_, self.intercepts_ = weights[::2], weights[1::2]
            self.n_layers_, self.n_outputs_, self.t_ = len(sizes), sizes[-1], 0
            self.loss_curve_: list[float] = []
            self.best_loss_ = np.inf
        present = [len(self.coefs_[0]), *map(len, self.intercepts_)]
        if present != sizes:
            raise ValueError(
                f"the fitted layers have sizes {present}, but this call needs {sizes}. Use fit "
                "with warm_start=False to start anew."
            )
        self.out_activation_ = out_activation
        self._weight_dtype: Any = dtype if is_first else self._weight_dtype

    def _record(self, loss: float, rows: int) -> None:
        self.n_iter_, self.t_ = self.n_iter_ + 1, self.t_ + rows
        self.loss_, self.best_loss_ = loss, min(loss, self.best_loss_)
        self.loss_curve_.append(loss)
        if self.verbose:
            print(f"epoch {self.n_iter_}: loss {loss:.8f}")

    def _weights(self) -> list[Array]:
        return [x for pair in zip(self.coefs_, self.intercepts_, strict=True) for x in pair]

    def _set_weights(self, weights: list[Array]) -> None:
        weights = [weight.astype(self._weight_dtype, copy=False) for weight in weights]
        self.coefs_, self.intercepts_ = weights[::2], weights[1::2]

    def _batch_size(self, rows: int) -> int:
        return min(rows, 200 if self.batch_size == "auto" else int(self.batch_size))
