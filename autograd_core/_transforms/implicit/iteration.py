"""Fixed-point iteration, which also solves the linear systems of a large fixed point."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..._core import Array
from ..control import derived
from ..jvp import pushforward
from .convergence import repeat, require_converged, typical_size, uneven
from .equation import Equation
from .solution import detached

_FEWEST_LINEAR_STEPS = 10_000  # a good x0 shortens the iteration for x, but not for its derivative
_MARGIN = 1000  # the changes of a slow part show only once those of the fast parts are smaller


class _State(NamedTuple):
    x: Array
    steps: Array
    goes_on: Array
    is_close: Array
    # The rate of convergence shows in how many steps it takes to halve the change in x.
    half_life: Array
    age: Array  # the steps since the last halving
    old_change: Array  # at that time
    old_x: Array


def iterate(
    f: Callable[[Array], Array], start: Array, precision: Any, tol: float | None, max_steps: int
) -> tuple[Array, Array]:
    """Repeat `x = f(x)`. Gives the last `x`, and whether it is close enough to the limit.

    A small change does not show that, since a slow map has many more to come. Without `tol` it goes
    on until only rounding errors are left, and at `max_steps` it settles for half of the digits.
    """
    eps, tiny = float(precision.eps), float(precision.tiny)
    enough = max(tol or 0, eps**0.5)
    near_zero = max(tol or 0, eps**0.75) * typical_size(abs(start).max()) * np.any(start != 0)

    def step(old: _State) -> _State:
        x, age = f(old.x), old.age + 1
        changes = abs(x - old.x)
        change = np.where(changes <= eps * abs(x) + tiny, 0, changes).max()
        size = np.where(changes == 0, 0, abs(x)).max()
        has_halved = change <= old.old_change / 2
        half_life = np.where(has_halved & (old.steps > 0), age, old.half_life)
        is_stalled = age > 2 * half_life + 8
        # A geometric series sums to 1.44 times its first term, times its half-life.
        error = np.where((half_life > 0) & ~is_stalled, 2 * change * half_life, np.inf)
        # Rounding errors do not shrink, and unlike a slow drift they lead nowhere.
        is_noise = is_stalled & (abs(x - old.old_x).max() <= change * age / 4)
        is_finite = np.isfinite(x).all()
        is_done = (change == 0) | (is_noise & (change <= enough * size))
        is_done |= np.maximum(error, _MARGIN * change) <= (tol or 0) * size
        return _State(
            x,
            old.steps + 1,
            is_finite & ~is_done & (old.steps + 1 < max_steps),
            is_finite & (is_done | (error <= enough * size + near_zero)),
            half_life,
            np.where(has_halved, 0, age),
            np.where(has_halved, change, old.old_change),
            np.where(has_halved, x, old.old_x),
        )

    zero, unknown = np.int64(0), start.dtype.type(np.inf)
    first = _State(start, zero, np.bool_(max_steps > 0), np.False_, zero, zero, unknown, start)
    last = repeat(step, first)
    return last.x, last.is_close


def solve_by_iteration(equation: Equation, transposed: bool, b: Array, *point: Array) -> Array:
    """With the Jacobian A of `f`, (A - I) u = b is the fixed point of u = A u - b."""
    moves = [True, *[False] * (len(point) - 1)]
    run, _ = derived.recorded(equation.function, point, moves, [True])
    linear = run.pull_flat if transposed else pushforward(run)
    max_steps = max(equation.max_steps, _FEWEST_LINEAR_STEPS)

    def solved(b: Array, tol: float | None) -> Array:
        def step(u: Array) -> Array:
            return detached(linear([u]))[0] - b

        u, ok = iterate(step, -b, equation.precision, tol, max_steps)
        require_converged(
            ok,
            step(u) - u,
            "ag.fixed_point: the derivative did not converge, so the Jacobian of f(x) - x is "
            "singular, or f does not contract at the solution",
            "Make f contract more strongly.",
        )
        return u

    # Some right-hand sides converge even for a singular matrix, but an arbitrary one does not.
    solved(detached([uneven(b)])[0], 0.1)
    # A cotangent that is not finite is no fault of this equation, and spreads as it does elsewhere.
    is_finite = np.isfinite(b).all()
    return np.where(is_finite, solved(np.where(is_finite, b, 0), equation.tol), np.nan)
