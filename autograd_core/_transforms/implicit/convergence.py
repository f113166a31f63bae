"""What the solvers share: their loop, and the check that ends it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ..._core import Array
from ..._ops.indexing import in_range
from ..control.loops import MAX_STEPS, while_loop
from .solution import is_tracing

_UNIT, _NOT_FINITE = 2**20, 1024  # for the base 2 logarithm of a residual, as an integer


def repeat(step: Callable[[Any], Any], state: Any) -> Any:
    """Apply `step` while `state.goes_on`. Eagerly that needs no trace, which would take longer."""
    if is_tracing():
        return while_loop(lambda state: state.goes_on, step, state, max_steps=MAX_STEPS)
    while state.goes_on:
        state = step(state)
    return state


def uneven(like: Array, offset: int = 0) -> Array:
    """Weights from 1 to 2 with no pattern that a matrix is likely to cancel."""
    return (1 + (np.arange(like.size) + offset) ** 2 * (5**0.5 - 1) / 2 % 1).astype(like.dtype)


def typical_size(start: Array) -> Array:
    """Where the solution is 0, its error is measured against this."""
    return np.where(start == 0, 1, np.minimum(abs(start), 1))


class _Message(str):
    """The range check reports an integer. This shows the residual whose logarithm that is."""

    def replace(self, field: str, number: str, *_: Any) -> str:
        power = int(number) / _UNIT
        return super().replace(field, f"{2**power:.3g}" if power < _NOT_FINITE else "nan or inf")


def require_converged(ok: Array, residual: Array, problem: str, fix: str) -> None:
    """Raise unless `ok`, and give the largest element of `residual`. Compiled code does so too."""
    power = np.log2(np.maximum(abs(residual).max().astype(np.float64), 5e-324))
    power = np.where(power < _NOT_FINITE, power, _NOT_FINITE)
    passed = -2000 * _UNIT
    number = np.where(ok & (power < _NOT_FINITE), passed, (power * _UNIT).astype(np.int64))
    message = _Message(f"{problem}: the residual is {{value}}. {fix}")
    in_range(number, low=passed, high=passed + 1, message=message)
