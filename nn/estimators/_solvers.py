"""How the estimators lower their loss: by stochastic descent, or by L-BFGS."""

from __future__ import annotations

import contextlib
import functools
import math
import threading
import warnings
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import numpy as np
from sklearn.exceptions import ConvergenceWarning

import autograd_core as ag
import optim

from .._fit.columns import SparseRows, is_mapped, rows_in_a_chunk
from .._fit.data import Dataset
from .._fit.strategy import Strategy
from .._fit.trainer import Trainer
from .._history import DivergenceError
from .._saving.files import plain_arrays
from ._conventions import Adam, ReportedLoss, set_rate
from ._network import ACTIVATIONS, forward, objective
from ._sparse import CompressedBatches, forward_of_batch
from ._state import MLPState

Score: TypeAlias = Callable[[], float] | None

_LOWEST_ADAPTIVE_RATE = 1e-6
_MOST_CACHED, _MOST_CACHED_WEIGHTS = 4, 500_000
# The parameters that are built into compiled steps.
_COMPILED_IN = (
    "activation",
    "solver",
    "batch_size",
    "momentum",
    "nesterovs_momentum",
    "beta_1",
    "beta_2",
    "epsilon",
)


class _Descent:
    """Tensors and compiled steps, which estimators with equal shapes and settings can reuse."""

    def __init__(self, mlp: MLPState, dtype: Any, compiled: bool) -> None:
        self.weights = [ag.tensor(w, dtype, requires_grad=True) for w in mlp._weights()]
        self.alpha = ag.tensor(0, dtype)
        self.optimizer: optim.Optimizer
        if mlp.solver == "adam":
            self.optimizer = Adam(self.weights, (mlp.beta_1, mlp.beta_2), mlp.epsilon)
        else:
            nesterov = mlp.nesterovs_momentum and mlp.momentum > 0
            self.optimizer = optim.SGD(self.weights, 0, mlp.momentum, nesterov=nesterov)
        self.first_state = plain_arrays(self.optimizer.state_dict())
        model = functools.partial(
            forward_of_batch, tuple(self.weights), ACTIVATIONS[mlp.activation]
        )
        loss = objective(mlp.out_activation_, self.alpha, self.weights, reports_mean=True)
        strategy = Strategy(model, loss, self.optimizer)
        strategy.batch_loss = ReportedLoss(model, loss, self.optimizer)
        self.training = Trainer(strategy, None, compiled).training

    def load(self, mlp: MLPState) -> None:
        fresh = self.first_state | {"lr": mlp.learning_rate_init}
        self.optimizer.load_state_dict(mlp._optimizer_state or fresh)
        self.alpha[...] = mlp.alpha
        with ag.no_grad():
            for tensor, values in zip(self.weights, mlp._weights(), strict=True):
                tensor[...] = values


_cache: dict[Any, _Descent] = {}  # so that a search over alpha or the rate traces only once
_cache_lock = threading.Lock()


@contextlib.contextmanager
def _cached_descent(mlp: MLPState, data: Dataset, compiled: bool) -> Iterator[_Descent]:
    """Take a descent out of the cache while it is in use, so that no two threads share one."""
    dtype, sizes = data.arrays[0].dtype, tuple(weight.size for weight in mlp._weights())
    key: tuple[Any, ...] = (dtype, sizes, compiled, mlp.out_activation_, len(data.rows))
    key += (*(array.shape for array in data.arrays), *(getattr(mlp, name) for name in _COMPILED_IN))
    with _cache_lock:
        descent = _cache.pop(key, None)
    descent = descent or _Descent(mlp, dtype, compiled)
    descent.load(mlp)
    yield descent
    mlp._optimizer_state = plain_arrays(descent.optimizer.state_dict())
    if sum(sizes) <= _MOST_CACHED_WEIGHTS:
        with _cache_lock:
            _cache[key] = descent
            if len(_cache) > _MOST_CACHED:
                del _cache[next(iter(_cache))]


def descend(mlp: MLPState, data: Dataset, compiled: bool, score: Score, is_partial: bool) -> None:
    """Run epochs until the training loss, or else `score` on held-out rows, stops improving."""
    if CompressedBatches.pays_for(data):
        data = CompressedBatches(data, mlp._batch_size(len(data.rows)))
    with _cached_descent(mlp, data, compiled) as descent:
        has_converged = _run_epochs(mlp, descent, data, score, 1 if is_partial else mlp.max_iter)
    if not (has_converged or is_partial):
        _warn_unfinished(f"the loss was still improving after max_iter={mlp.max_iter} epochs")


def _run_epochs(mlp: MLPState, descent: _Descent, data: Dataset, score: Score, epochs: int) -> bool:
    training, optimizer, has_converged = descent.training, descent.optimizer, False
    order, batch_size = data.rows, mlp._batch_size(len(data.rows))
    best, best_weights = -mlp.best_loss_ if score is None else -math.inf, None
    for _ in range(epochs):
        if mlp.shuffle:
            order = mlp._generator.permutation(order)
        loss = training.mean_loss([data.with_rows(order)], batch_size)
        check_finite(loss, mlp)
        mlp._set_weights([tensor.numpy() for tensor in descent.weights])
        mlp._record(loss, len(order))
        quality = -loss if score is None else score()
        mlp._stale_epochs = 0 if quality >= best + mlp.tol else mlp._stale_epochs + 1
        if quality > best:
            best, best_weights = quality, mlp._weights()
        if mlp.solver == "sgd" and mlp.learning_rate == "invscaling":
            set_rate(optimizer, mlp.learning_rate_init / (mlp.t_ + 1) ** mlp.power_t)
        if mlp._stale_epochs > mlp.n_iter_no_change:
            is_adaptive = mlp.solver == "sgd" and mlp.learning_rate == "adaptive"
            if not is_adaptive or optimizer.lr <= _LOWEST_ADAPTIVE_RATE:
                has_converged = True
                break
            set_rate(optimizer, optimizer.lr / 5)
            mlp._stale_epochs = 0
    if not all(np.isfinite(weight).all() for weight in mlp._weights()):
        check_finite(math.nan, mlp)  # the last step came after the last loss
    if score is not None and best_weights is not None:
        mlp._set_weights(best_weights)
        mlp.best_validation_score_ = best
    return has_converged


def minimize(mlp: MLPState, data: Dataset, compiled: bool) -> None:
    """SciPy's L-BFGS on all the rows at once."""
    import scipy.optimize

    shapes = [weight.shape for weight in mlp._weights()]
    ends = np.cumsum([math.prod(shape) for shape in shapes]).tolist()
    cuts = list(zip([0, *ends[:-1]], ends, shapes, strict=True))
    activation, out_activation = ACTIVATIONS[mlp.activation], mlp.out_activation_

    def unpacked(flat: Any) -> list[Any]:
        return [flat[start:end].reshape(shape) for start, end, shape in cuts]

    # A sparse matrix is multiplied as it is, and is a constant of the function.
    x = data.arrays[0]
    matrix = ag.sparse(x.stored) if isinstance(x, SparseRows) else None

    def loss(flat: Any, alpha: float, x: Any, *targets: Any) -> Any:
        weights = unpacked(flat)
        output = forward(weights, activation, x if matrix is None else matrix)
        return objective(out_activation, alpha, weights)(output, *targets)

    with_gradient = ag.jit(ag.value_and_grad(loss)) if compiled else ag.value_and_grad(loss)

    def whole_loss(flat: Any) -> tuple[float, Any]:
        value, gradient = 0.0, np.zeros_like(flat)
        for share, batch in _pieces(data):
            part, slope = with_gradient(flat, float(mlp.alpha) * share, *batch)
            value, gradient = value + share * float(part), gradient + share * np.asarray(slope)
        return value, gradient

    with np.errstate(all="ignore"):  # a line search may try a step that overflows
        result = scipy.optimize.minimize(
            whole_loss,
            np.concatenate([weight.ravel() for weight in mlp._weights()], dtype=float),
            method="L-BFGS-B",
            jac=True,
            options={"maxiter": mlp.max_iter, "maxfun": mlp.max_fun, "gtol": mlp.tol},
        )
    check_finite(result.fun, mlp)
    mlp._set_weights(unpacked(result.x))
    mlp.loss_, mlp.n_iter_ = float(result.fun), min(result.nit, mlp.max_iter)
    if result.status:
        _warn_unfinished(f"L-BFGS stopped after {result.nit} iterations ({result.message})")


def _pieces(data: Dataset) -> Iterator[tuple[float, Any]]:
    """The data with its share of the total weight: all at once, or a memory map in pieces."""
    x, *targets = data.arrays
    if isinstance(x, SparseRows):
        yield 1.0, (None, *(each[:] for each in targets))
    elif not any(map(is_mapped, data.arrays)):
        yield 1.0, data.arrays
    else:
        weights = targets[1] if targets[1:] else np.broadcast_to(1.0, len(x))
        stride, total = rows_in_a_chunk(data.row_bytes), weights.sum()
        for at in range(0, len(x), stride):
            share = float(weights[at : at + stride].sum() / total)
            yield share, data.take(data.rows[at : at + stride])


def check_finite(loss: float, mlp: MLPState) -> None:
    if not math.isfinite(loss):
        raise DivergenceError(
            f"training diverged in epoch {mlp.n_iter_ + 1}: the loss is {loss}. Standardise X (and "
            "a regressor's y) with StandardScaler, or lower learning_rate_init."
        )


def _warn_unfinished(reason: str) -> None:
    message = f"{reason}. Raise max_iter, or standardise the data."
    warnings.warn(message, ConvergenceWarning, stacklevel=6)
