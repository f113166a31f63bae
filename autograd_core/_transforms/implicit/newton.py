"""Newton's method, and linear systems with the whole Jacobian of an equation."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._core import Array, is_differentiable
from ..._ir.editing import descendants
from ..._ir.function import Function, Value
from ..._numpy_api.arguments import require
from ..._numpy_api.tensor import as_tensor
from ..batching import Batching
from ..jacobian import jacobian
from .convergence import repeat, typical_size, uneven
from .equation import Equation, Problem
from .solution import detached

_SHORTEST_STEP = 2.0**-30  # as a fraction of Newton's


def _linearised(equation: Equation, x: Array, parameters: Sequence[Array]) -> list[Array]:
    """The residual, its Jacobian, and a bound on its rounding error, in float64.

    Each operation's result is multiplied by a 1 of its own. The derivative by that says how much
    a relative error there would change the residual.
    """
    residual: Function = equation.residual
    moving = descendants(residual, residual.inputs[:1])
    rounded = [y for y in residual.values if y in moving and is_differentiable(y.dtype)]
    rounded = [y for y in rounded if y.op.write_back is None]  # a view is exact

    def scaled(x: Array, ones: list[Array]) -> tuple[Array, Array]:
        factors = dict(zip(rounded, ones, strict=True))

        def apply(value: Value, operands: list[Array]) -> Array:
            y = value.op(*operands, **value.params)
            return y * factors[value] if value in factors else y

        return residual.run([x, *parameters], apply) * 2

    ones = [y.dtype.type(1) for y in rounded]
    (matrix, effects), found = jacobian(scaled, (0, 1), has_aux=True)(as_tensor(x), ones)
    parts = detached([found, matrix, *map(abs, effects)])
    found, matrix, *effects = (y.astype(float) for y in parts)
    noise = equation.eps * sum(effects) + float(equation.precision.tiny)
    return [found, matrix, np.where(np.isfinite(noise), noise, 0)]


def _inverse(matrix: Array) -> tuple[Array, Array]:
    """The inverse and True, or else the identity and False. It never raises."""
    eye, rows = np.eye(len(matrix)), abs(matrix).max(axis=1)
    is_usable = np.all(np.isfinite(rows) & (rows > 0))
    # Pivoting compares the rows, so they are brought to one size first.
    rows = np.where(is_usable, rows, 1)
    scaled = np.where(is_usable, matrix / rows[:, None], eye)
    exists = is_usable & (np.linalg.slogdet(scaled)[0] != 0)
    return np.linalg.inv(np.where(exists, scaled, eye)) / rows, exists


class _State(NamedTuple):
    x: Array
    steps: Array
    goes_on: Array
    is_close: Array


class _Attempt(NamedTuple):
    fraction: Array
    goes_on: Array
    is_better: Array


def newton(problem: Problem) -> tuple[Array, Array]:
    """The last `x`, and whether its residual is small enough.

    A step is halved until the next would be shorter (Deuflhard's natural monotonicity test), which
    does not depend on the units of the equations.
    """
    f, start, equation = problem.evaluate, problem.start, problem.equation
    eps = equation.eps
    aim, enough = max(equation.tol or 0, eps), max(equation.tol or 0, eps**0.75)

    def step(old: _State) -> _State:
        residual, matrix, noise = _linearised(equation, old.x, problem.constants)
        inverse, exists = _inverse(matrix)
        change = inverse @ residual
        slopes = np.where(np.isfinite(matrix), abs(matrix), 0)

        def is_close(x: Array, residual: Array) -> Array:
            allowed = enough * slopes @ (abs(x) + typical_size(start)) + 4 * noise
            return np.all((abs(residual) <= allowed) & np.isfinite(x))

        def moved(fraction: Any) -> Array:
            return (old.x - fraction * change).astype(start.dtype)

        def attempt(last: _Attempt) -> _Attempt:
            fraction = last.fraction / 2
            found = f(moved(fraction))
            is_better = abs(inverse @ found).max() <= (1 - fraction / 4) * abs(change).max()
            goes_on = ~is_better & ~was_close & (fraction > _SHORTEST_STEP)
            return _Attempt(fraction, goes_on, is_better)

        was_close = is_close(old.x, residual)
        fraction, _, is_better = repeat(attempt, _Attempt(np.float64(2), np.True_, np.False_))
        # If no step helps, the whole one may still leave a local minimum.
        x: Array = np.where(is_better | ~was_close, moved(np.where(is_better, fraction, 1)), old.x)
        found = f(x)
        is_done = np.all(found == 0) | (was_close & ~is_better)
        is_done |= exists & np.all(abs(change) <= aim * abs(x))
        goes_on = ~is_done & np.isfinite(found).all() & (old.steps + 1 < equation.max_steps)
        return _State(x, old.steps + 1, goes_on, is_close(x, found))

    is_root = np.all(f(start) == 0)
    first = _State(start, np.int64(0), ~is_root & (equation.max_steps > 0), is_root)
    last = repeat(step, first)
    return last.x, last.is_close


def solve_directly(equation: Equation, transposed: bool, b: Array, x: Array, *p: Array) -> Array:
    """Solve with the Jacobian, unless a matrix within its uncertainty could be singular.

    It is uncertain by its own rounding, and because `x` is. At a double root that is all of it.
    """
    residual, matrix, noise = _linearised(equation, x, p)
    inverse, exists = _inverse(matrix)
    error = inverse @ (residual + np.copysign(2 * noise * uneven(noise), residual))
    error = np.where(exists & (x != 0), error, 0).astype(x.dtype)

    def nearby(x: Array) -> list[Array]:
        return [jacobian(lambda x: equation.residual(x, *p)[0])(x)]

    (matrices,) = detached(Batching(nearby, [np.stack([x - error, x + error])]).stacked())
    is_root = equation.residual is equation.function
    name, of = ("root", "f") if is_root else ("fixed_point", "f(x) - x")
    terms = abs(matrix) + (0 if is_root else np.eye(len(x)))
    # A kink, or the edge of the domain, changes the Jacobian on one side only.
    doubt = np.fmin(*abs(matrices - matrix)) / equation.eps + 4 * terms
    # All such matrices are regular if |inverse| @ doubt has a spectral radius below 1 / eps (Bauer
    # and Skeel), whatever the units. A few steps of the power method bound it from above.
    vector = np.ones(len(x))
    for _ in range(3):
        vector, before = abs(inverse) @ (doubt @ vector), vector
    require(
        exists & np.all(vector / before < 0.25 / equation.eps),
        f"ag.{name}: the solution has no derivative, because the Jacobian of {of} there is "
        "singular to working precision, not finite or not continuous. Change the equation so "
        "that it has a single, simple solution there.",
    )
    return ((inverse.T if transposed else inverse) @ b).astype(b.dtype)
