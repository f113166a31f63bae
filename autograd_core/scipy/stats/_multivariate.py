"""The multivariate normal and Dirichlet distributions, with SciPy's shapes and checks."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.stats

from ..._core import Array
from ..._numpy_api.stable_functions import stop_gradient
from ..._numpy_api.tensor import as_tensor
from ..._ops.elementwise import where
from ..._ops.linalg import EPS, cholesky, mirrored, refuse_at, solve_triangular
from ..._ops.special.ufuncs import sp
from .._operands import double, operand, refuse_if
from ._distribution import Distribution

_LOG_2PI = math.log(2 * math.pi)
_CUTOFF = 1e6 * EPS  # SciPy counts an eigenvalue below this share of the largest as 0


class _Covariance(NamedTuple):
    rank: Array
    log_determinant: Array  # of the eigenvalues that are not 0
    distance: Callable[[Array], Array]  # the squared Mahalanobis length of each row, or inf


def _require_regular(variances: Array, largest: Array) -> None:
    message = "multivariate_normal: cov is singular. Pass allow_singular=True."
    refuse_at(np.ones((1, 1)), (variances <= _CUTOFF * largest)[None], message=message)


def _kept(eigenvalues: Array) -> tuple[Array, Callable[[Array, Array], Array]]:
    """Which eigenvalues count, and what makes a distance inf if its row leaves their span."""
    cutoff = _CUTOFF * abs(eigenvalues).max()
    refuse_if(eigenvalues < -cutoff, "multivariate_normal: cov must be positive semidefinite.")
    is_kept = ~(eigenvalues <= cutoff)

    def confined(distance: Array, along_eigenvectors: Array) -> Array:
        stray = np.sqrt(np.square(where(is_kept, 0, along_eigenvectors)).sum(axis=-1))
        return where(stray >= 1e3 * cutoff, np.inf, distance)

    return is_kept, confined


def _diagonal(variances: Array, allow_singular: bool) -> _Covariance:
    is_kept, confined = _kept(variances)
    if not allow_singular:
        _require_regular(variances, variances.max())
    divisor = where(is_kept, variances, np.inf)
    return _Covariance(
        is_kept.sum(),
        np.log(where(is_kept, variances, 1)).sum(),
        lambda d: confined((np.square(d) / divisor).sum(axis=-1), d),
    )


def _regular(cov: Array) -> _Covariance:
    lower = cholesky(cov)
    pivots = np.diagonal(lower)
    _require_regular(np.square(pivots), np.diagonal(cov).max())

    def distance(d: Array) -> Array:
        columns = d.reshape(-1, len(cov)).T
        whitened = solve_triangular(lower, columns, lower=True, unit_diagonal=False)
        return np.square(whitened).sum(axis=0).reshape(d.shape[:-1])

    return _Covariance(len(cov), 2 * np.log(pivots).sum(), distance)


def _perhaps_singular(cov: Array) -> _Covariance:
    """Eigenvectors have no derivative where eigenvalues repeat, so they only decide the rank."""
    cov = mirrored(cov)
    eigenvalues, vectors = np.linalg.eigh(stop_gradient(cov))
    is_kept, confined = _kept(eigenvalues)
    rank, inverse = is_kept.sum(), np.linalg.pinv(cov, _CUTOFF)
    # The null space is given a known eigenvalue. As a small one, it magnifies no rounding error.
    filling = where(rank > 0, where(is_kept, eigenvalues, np.inf).min(), 1.0)
    null = np.eye(len(cov)) - cov @ inverse
    filled = np.linalg.slogdet(cov + filling * (null @ null.T))[1]
    return _Covariance(
        rank,
        filled - (len(cov) - rank) * np.log(filling),
        lambda d: confined(((d @ inverse) * d).sum(axis=-1), d @ vectors),
    )


def _parameters(mean: Any, cov: Any, allow_singular: bool) -> tuple[Array, _Covariance]:
    if isinstance(cov, scipy.stats.Covariance):
        size = cov.shape[-1]
        mean = np.broadcast_to(double(0 if mean is None else mean), size)
        if cov.rank < size:
            return mean, _perhaps_singular(cov.covariance)
        whitening = cov.whiten(np.eye(size))
        return mean, _Covariance(size, cov.log_pdet, lambda d: np.square(d @ whitening).sum(-1))
    cov = double(1 if cov is None else cov)
    mean = np.zeros(len(cov) if cov.ndim > 1 else 1) if mean is None else double(mean)
    if mean.size == 1 == cov.size:
        mean, cov = mean.reshape(1), cov.reshape(1)
    if mean.ndim != 1 or cov.shape not in ((), mean.shape, 2 * mean.shape):
        raise ValueError(
            "multivariate_normal: mean must be a vector of some length n, and cov a number or of "
            f"shape (n,) or (n, n). They have shapes {mean.shape} and {cov.shape}."
        )
    if cov.ndim < 2:
        return mean, _diagonal(np.broadcast_to(cov, mean.shape), allow_singular)
    return mean, _perhaps_singular(cov) if allow_singular else _regular(cov)


def _squeezed(x: Array) -> Array:
    return x.squeeze().copy()[()] if 1 in x.shape else x


def _normal_logpdf(x: Any, mean: Any = None, cov: Any = 1, allow_singular: bool = False) -> Array:
    """The log density at points along the last axis of `x`, from the lower triangle of `cov`."""
    x, (mean, cov) = double(x), _parameters(mean, cov, allow_singular)
    x = x[:, None] if x.ndim == 1 == len(mean) else x
    if x.shape[-1:] not in ((), (1,), mean.shape):
        raise ValueError(
            f"multivariate_normal: x has shape {x.shape}, but its last axis must have the length "
            f"of mean, {len(mean)}."
        )
    return _squeezed(-0.5 * (cov.rank * _LOG_2PI + cov.log_determinant + cov.distance(x - mean)))


def _normal_pdf(x: Any, mean: Any = None, cov: Any = 1, allow_singular: bool = False) -> Array:
    """The density at points along the last axis of `x`, from the lower triangle of `cov`."""
    return np.exp(_normal_logpdf(x, mean, cov, allow_singular))


def _normal_entropy(mean: Any = None, cov: Any = 1) -> Array:
    """The entropy, within the support if `cov` is singular."""
    _, cov = _parameters(mean, cov, allow_singular=True)
    return as_tensor(0.5 * (cov.rank * (_LOG_2PI + 1) + cov.log_determinant))


def _dirichlet_logpdf(x: Any, alpha: Any) -> Array:
    """The log density at points along the first axis of `x`, whose last part may be left out."""
    x, alpha = operand(x), double(alpha)
    if alpha.ndim != 1 or not x.ndim or len(alpha) - len(x) not in (0, 1):
        raise ValueError(
            "dirichlet: alpha must be a vector, and the first axis of x as long or one shorter. "
            f"They have shapes {alpha.shape} and {x.shape}."
        )
    rounding = len(x) * float(np.finfo(x.dtype).eps) if x.dtype.kind == "f" else 0
    x = double(x)
    if len(x) < len(alpha):
        x = np.concatenate([x, 1 - x.sum(axis=0, keepdims=True)])
    powers = (alpha - 1).reshape(-1, *[1] * (x.ndim - 1))
    refuse_if(alpha <= 0, "dirichlet: each alpha must be above 0.")
    refuse_if((x < 0) | (x > 1), "dirichlet: each entry of x must lie from 0 to 1.")
    refuse_if((x == 0) & (powers < 0), "dirichlet: x must be above 0 where alpha is below 1.")
    is_off = abs(x.sum(axis=0) - 1) > max(1e-9, rounding)
    refuse_if(is_off, "dirichlet: x must sum to 1 along its first axis.")
    constant = sp.gammaln(alpha.sum()) - sp.gammaln(alpha).sum()
    return _squeezed(constant + sp.xlogy(powers, x).sum(axis=0))


def _dirichlet_pdf(x: Any, alpha: Any) -> Array:
    """The density at points along the first axis of `x`, whose last part may be left out."""
    return np.exp(_dirichlet_logpdf(x, alpha))


multivariate_normal = Distribution(
    "multivariate_normal",
    inspect.signature(scipy.stats.multivariate_normal),
    logpdf=_normal_logpdf,
    pdf=_normal_pdf,
    entropy=_normal_entropy,
)
dirichlet = Distribution(
    "dirichlet",
    inspect.signature(scipy.stats.dirichlet),
    logpdf=_dirichlet_logpdf,
    pdf=_dirichlet_pdf,
)
