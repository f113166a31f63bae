"""What the solvers share: their loop, and the check that ends it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ..._core import Array
from ..._ir.tracing import is_tracing
from ..._ops.indexing import in_range
from ..control.loops import while_loop
from ..control.parts import MAX_STEPS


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


def require_converged(ok: Array, residual: Array, problem: str, fix: str) -> None:
    """Raise unless `ok`, and give the largest element of `residual`. Compiled code does so too."""
    size = abs(residual).max().astype(np.float64)
    message = f"{problem}: the residual is {{value}}. {fix}"
    in_range(np.where(ok & np.isfinite(size), -1, size), low=-1, high=0, message=message)
