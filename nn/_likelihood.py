"""Estimates the likelihood of a model with hidden variables, by importance sampling."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

import autograd_core as ag

from ._arguments import Data, integer
from ._fit.columns import numeric_array
from ._fit.inputs import owner_of
from ._layers.modes import Modes

_AT_ONCE = 500  # draws, so that memory does not grow with their number


def log_likelihood(
    log_weights: Callable[[Any, int], Any], x: Data, draws: int = 5000, *, progress: bool = False
) -> NDArray[np.float64]:
    """An estimate of `log p(x)` for each row of `x`, by importance sampling (Burda et al., 2016).

    `log_weights(row, count)` draws `count` codes `z` from a proposal `q(z | row)` with `ag.random`,
    and gives `log p(row, z) - log q(z | row)` for each. It is compiled with `ag.jit`, and asked
    for at most 500 draws at a time. A module or its method runs in evaluation mode; for any other
    function, call `model.eval()` first. The estimate is the log of the mean weight. On average it
    is too low: one draw gives the evidence lower bound, and more draws close the gap.

    Here `z` is standard normal and `x` is `z` plus such noise, so `log p(0)` is -1.27:

    >>> def log_weights(x, count):
    ...     z = ag.random.normal(size=count)  # the proposal is the prior, so the two cancel
    ...     return -((x - z) ** 2 + np.log(2 * np.pi)) / 2
    >>> ag.seed(0)
    >>> log_likelihood(log_weights, [0.0], draws=100_000).round(1)
    array([-1.3])
    """
    from tqdm import tqdm

    rows, draws = numeric_array(x, "nn.log_likelihood: x"), integer(draws, "draws")

    def drawing(count: int) -> Callable[[Any], Any]:
        def checked(row: Any) -> Any:
            found = log_weights(row, count)
            if np.shape(found) != (count,):
                raise ValueError(
                    f"nn.log_likelihood: log_weights(row, {count}) gave shape {np.shape(found)}, "
                    f"not {(count,)}. Return one number for each draw, summed over the other axes."
                )
            found = ag.as_tensor(found).astype(np.float64)
            return ag.logsumexp(found), found

        return ag.jit(checked)

    whole, rest = divmod(draws, _AT_ONCE)
    parts = [drawing(_AT_ONCE)] * whole + [drawing(rest)] * bool(rest)
    estimates = np.empty(len(rows))
    with Modes([owner_of(log_weights)]) as modes, ag.no_grad():
        modes.train(False)
        if len(rows) and len(parts) > 1:
            _warn_if_repeated(*(np.asarray(parts[0](rows[0, ...])[1]) for _ in range(2)))
        for i in tqdm(range(len(rows)), "scoring", unit="example", disable=not progress):
            estimates[i] = np.logaddexp.reduce([part(rows[i, ...])[0].item() for part in parts])
    return estimates - math.log(draws)


def _warn_if_repeated(first: NDArray[np.float64], second: NDArray[np.float64]) -> None:
    """Weights that are all alike may repeat: the proposal is then the true posterior."""
    if np.array_equal(first, second) and not np.allclose(first, first[0]):
        warnings.warn(
            f"nn.log_likelihood: log_weights gives the same {_AT_ONCE} draws in every call, so "
            "more draws do not improve the estimate. Draw with ag.random, and seed it outside.",
            RuntimeWarning,
            stacklevel=3,
        )
