"""`fixed_point` and `root`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ..._core import Array, Primitive
from ..._ir.tree import flatten, leaves_like, unflatten
from ..._numpy_api.tensor import numeric_copy
from ..._ops.complex_parts import from_pairs
from ..._ops.shape_rules import like_first
from ..batching import Batching
from .convergence import require_converged, typical_size, uneven
from .equation import Problem, joined, split
from .iteration import iterate, solve_by_iteration
from .newton import newton, solve_directly
from .solution import detached

MOST_DENSE = 64  # unknowns. The Jacobian of a larger fixed point is never built.
_SOLVER_TOL = 1e-5  # SciPy's solvers stop at up to 6e-6


def fixed_point(
    f: Callable[[Any], Any], x0: Any, *, tol: float | None = None, max_steps: int = 1000
) -> Any:
    """The `x` with `x = f(x)`, found by applying `f` again and again from `x0`.

    `x` may be a nested container, and `f` may use tensors and modules from outside. Their gradients
    come from the implicit function theorem, so no step is stored. `tol` is the error allowed in
    `x`, relative to its largest element; by default it goes on to the precision of the dtype.
    No convergence raises `ValueError`, and so does the derivative at a singular Jacobian.

    >>> round(float(fixed_point(np.cos, 1.0)), 6)
    0.739085
    """
    problem = Problem("fixed_point", f, x0, tol, max_steps)
    step, x, equation = problem.evaluate, problem.start, problem.equation
    if x.size:
        with np.errstate(all="ignore"):
            x, is_close = iterate(step, x, equation.precision, equation.tol, equation.max_steps)
            residual = step(x) - x
            require_converged(
                is_close | np.all(residual == 0),
                residual,
                f"ag.fixed_point did not converge within max_steps={equation.max_steps:,}",
                "If f contracts slowly, raise max_steps. If it does not contract, or leaves its "
                "domain and gives nan, start nearer or use ag.root.",
            )
    return problem.solution(x, solve_directly if x.size <= MOST_DENSE else solve_by_iteration)


def root(
    f: Callable[[Any], Any],
    x0: Any,
    *,
    solve: Callable[[Any, Any], Any] | None = None,
    tol: float | None = None,
    max_steps: int = 100,
) -> Any:
    """The `x` with `f(x) = 0`, found by Newton's method from `x0`, or by `solve(f, x0)`.

    `solve` works on plain arrays, as SciPy's solvers do, and its answer is checked. `tol` is the
    relative error allowed in `x`. Containers, derivatives and errors are as in `fixed_point`.

    >>> import autograd_core as ag
    >>> float(ag.grad(lambda a: root(lambda x: x**2 - a, 1.0))(4.0))
    0.25
    """
    if solve is not None and not callable(solve):
        raise TypeError(f"ag.root: solve must be a function solve(f, x0), not {solve!r}.")
    problem = Problem("root", f, x0, tol, max_steps)
    x = problem.start
    if x.size:
        with np.errstate(all="ignore"):
            if solve is None:
                x, is_close = newton(problem)
                what = f"ag.root did not converge within max_steps={problem.equation.max_steps:,}"
                fix = "Start nearer to a root, if there is one."
            else:
                x = _as_primitive(solve, problem)(x, *problem.constants)
                is_close = _is_root(problem, x)
                what = "ag.root: solve did not converge to a root"
                fix = "Give it a better start or a smaller tolerance, or raise tol."
            require_converged(is_close, problem.evaluate(x), what, fix)
    return problem.solution(x, solve_directly)


def _as_primitive(solve: Callable[[Any, Any], Any], problem: Problem) -> Primitive:
    """Compiled code calls it with the current parameters, and `vmap` once for each example."""
    structure, unknowns = problem.body.structure, problem.unknowns
    function, results = problem.equation.function, (problem.out_structure, problem.results)
    spec = function.inputs[0].spec

    def vector(x: Any, what: str) -> Array:
        if x is None:
            raise TypeError(f"ag.root: {what} is None. Return the root.")
        is_flat = structure is None or isinstance(x, np.ndarray)
        parts = [x] if is_flat else leaves_like(structure, x, f"ag.root: {what}")
        found = joined(list(map(numeric_copy, parts))).astype(spec.dtype)
        if found.shape != spec.shape:
            raise ValueError(f"ag.root: {what} has {found.size} numbers, but x0 has {spec.size}.")
        return found

    def nested(x: Array, structure: Any, specs: Any) -> Any:
        return unflatten(structure, [part[()] for part in split(x, specs)])

    def value(start: Array, *parameters: Array) -> Array:
        def f(x: Any) -> Any:
            with np.errstate(all="ignore"):
                (y,) = function.compute(vector(x, "the argument that solve gave f"), *parameters)
            # SciPy flattens x0, and then expects a flat result.
            is_flattened = flatten(x)[1] != structure or (
                structure is None and np.shape(x) != unknowns[0].shape
            )
            if not is_flattened:
                return nested(y, *results)
            return from_pairs(y.reshape(-1, 2)) if np.iscomplexobj(x) else np.array(y)

        found = solve(f, nested(start, structure, unknowns))
        is_report = isinstance(found, dict) and hasattr(found, "x")  # SciPy's OptimizeResult
        return vector(found.x if is_report else found, "the result of solve")

    return Primitive("solve= of ag.root", value, like_first, checks=True, builtin=False)


def _is_root(problem: Problem, x: Array) -> Array:
    """Whether each residual is at most half of what it is a small step away, on both sides.

    That needs no Jacobian and no units, and fails at a jump or a pole, where bisection may end.
    """
    f, equation = problem.evaluate, problem.equation
    tol = max(equation.tol or _SOLVER_TOL, 64 * equation.eps)
    reach = 2 * tol * (abs(x) + (1 if equation.tol else 1e-3) * typical_size(problem.start))
    # One direction could leave an equation unchanged, by chance.
    signs = np.where(uneven(x, 7) < 1.5, -1, 1).astype(x.dtype)
    directions = np.stack([uneven(x), signs * uneven(x, 3)])
    points = x + reach * np.r_[directions, -directions]
    (nearby,) = detached(Batching(lambda point: [abs(f(point))], [points]).stacked())
    return np.all((abs(f(x)) <= np.fmin(nearby[:2], nearby[2:]).max(axis=0) / 2) | (f(x) == 0))
