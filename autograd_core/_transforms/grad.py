"""Reverse mode as a function transform: `vjp`, `value_and_grad` and `grad`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from .._capture.follower import unfollowed
from .._core import placeholder, pull_back, read, running, wrap
from .._ir.tree import flatten, leaves_like, never, statics, unflatten
from .._numpy_api.array_tensor import class_of_results
from .._numpy_api.scalars import like
from .._numpy_api.tensor import Tensor, as_tensor, checked_cotangent, require_real_loss
from .._numpy_api.warning import warn
from .._ops.logic import CountingScope
from .boundary import (
    any_tensor,
    differentiable,
    enter,
    has_no_gradient,
    holds_any_tensor,
    leave,
    tensor_class,
)
from .stand_ins import call_on_stand_ins

AnyFunction = Callable[..., Any]
Argnums = int | Sequence[int]

# After this many tests of its argument or fewer, a constant is one piece of a piecewise function.
# A search, such as a bisection, makes more.
_MOST_BRANCHES = 7


class _Differentiating(CountingScope):
    has_inner_derivative = False  # whether a nested transform has differentiated its values


class Recording:
    """One run of a function, recorded so that cotangents can be pulled back through it.

    `out`, `aux` and what `pull` gives are tensors; the public transforms convert them.
    """

    def __init__(self, f: AnyFunction, args: Any, transform: str, has_aux: bool = False) -> None:
        leaves, self.in_structure = flatten(tuple(args), is_static=has_no_gradient)
        self._result_class = class_of_results(leaves)
        if not leaves and statics(self.in_structure):
            raise TypeError(
                f"ag.{transform}: the dataclass holds no float to differentiate by. Declare its "
                "fields as float, or choose another argument with argnums."
            )
        self.scope = _Differentiating(transform, differentiates=True)
        with running(self.scope):
            arguments = [like(x, enter(differentiable(x, transform), self.scope)) for x in leaves]
            self.inputs = [x._node for x in arguments]
            out = call_on_stand_ins(f, self.in_structure, leaves, arguments, transform)
            self.aux = None
            if has_aux:
                if not isinstance(out, tuple | list) or len(out) != 2:
                    raise TypeError("with has_aux=True, the function must return (value, aux).")
                out, self.aux = out
            if out is None:
                raise TypeError(f"ag.{transform}: the function returned None. Return its result.")
            results, self.out_structure = flatten(out, is_static=has_no_gradient)
            # Tensors of its own keep large results alive, whatever the caller writes to theirs.
            self._results = [wrap(read(as_tensor(result))) for result in results]
            self.outputs = [result._node for result in self._results]
        self._gave_constants = not any_tensor(results)
        for scope in {scope for node in self.inputs + self.outputs for scope in node.scopes}:
            if isinstance(scope, _Differentiating) and scope is not self.scope:
                scope.has_inner_derivative = True

    def checked(self) -> Recording:
        """Warn if no result depends on an argument, unless there is a good reason for that."""
        scope = self.scope
        if any(scope in y.scopes for y in self.outputs):
            return self
        has_reason = scope.has_inner_derivative  # the slope of a line is a constant
        if self._gave_constants and scope.tests:
            has_reason = scope.tests <= _MOST_BRANCHES
        is_empty = not all(any(x.kept.size for x in nodes) for nodes in (self.inputs, self.outputs))
        if not has_reason and not is_empty:
            warn(
                f"ag.{scope.name}: the result does not depend on the argument through any "
                "operation that has a derivative, so the derivative is 0. Comparisons, integers, "
                "detach and no_grad pass no gradient. Give a search, such as a bisection, its "
                "derivative with ag.custom_vjp, or add 0 * x to the result if 0 is meant."
            )
        return self

    @property
    def out(self) -> Any:
        return unflatten(self.out_structure, map(wrap, self.outputs))

    def returned(self, results: Any, arguments: Any) -> tuple[Any, Any]:
        """`results` and `aux` for the caller, who passed `arguments`.

        A dataclass in `aux` is given back as it is, unless one is differentiated too.
        """
        result_class = self._result_class or tensor_class(arguments, never)
        if self.aux is None:
            return leave(results, result_class), None
        opens = holds_any_tensor if statics(self.in_structure) else never
        return leave(results, result_class), leave(self.aux, result_class, opens)

    def pull(self, cotangent: Any) -> tuple[Any, ...]:
        """One cotangent for each argument, from one that is nested like the result."""
        given = leaves_like(self.out_structure, cotangent, "the cotangent")
        return unflatten(self.in_structure, self.pull_flat(given))

    def pull_flat(self, cotangents: Sequence[Any], apply_rule: Any = None) -> list[Tensor]:
        """One cotangent for each of `inputs`, from one for each of `outputs`."""
        pairs = zip(self.outputs, cotangents, strict=True)
        seeds = [(node, checked_cotangent(g, node)) for node, g in pairs]
        found = unfollowed(pull_back, seeds, self.scope, apply_rule=apply_rule)
        return [found[x] if x in found else Tensor(placeholder(x.kept)) for x in self.inputs]


def select_arguments(
    f: AnyFunction, argnums: Argnums, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[AnyFunction, list[Any]]:
    """`f` as a function of the arguments in `argnums` alone, and their values."""
    wanted = list(argnums) if isinstance(argnums, Iterable) else [argnums]
    if not all(isinstance(position, int | np.integer) for position in wanted):
        raise TypeError(f"argnums must be a position or a tuple of them, not {argnums!r}.")
    if not all(-len(args) <= position < len(args) for position in wanted):
        raise TypeError(
            f"argnums={argnums!r} asks for a positional argument that is missing: the call has "
            f"{len(args)}. Pass it by position, or correct argnums."
        )
    positions = [position % len(args) for position in wanted]
    if len(set(positions)) != len(positions):
        raise ValueError(f"argnums={argnums!r} names an argument twice. List each one once.")

    others = [None if position in positions else arg for position, arg in enumerate(args)]

    def of_selected(*selected: Any) -> Any:
        replaced = dict(zip(positions, selected, strict=True))
        return f(*(replaced.get(position, arg) for position, arg in enumerate(others)), **kwargs)

    return of_selected, [args[position] for position in positions]


def vjp(f: AnyFunction, *args: Any) -> tuple[Any, Callable[[Any], tuple[Any, ...]]]:
    """`f(*args)`, and the function that maps a cotangent of it to one for each argument.

    >>> out, pullback = vjp(np.multiply, 2.0, 3.0)
    >>> [float(g) for g in pullback(1.0)]
    [3.0, 2.0]
    """
    run, result_class = Recording(f, args, "vjp").checked(), tensor_class(args)

    def pullback(cotangent: Any) -> tuple[Any, ...]:
        return leave(run.pull(cotangent), result_class or tensor_class(cotangent))

    return leave(run.out, result_class), pullback


def value_and_grad(f: AnyFunction, argnums: Argnums = 0, has_aux: bool = False) -> AnyFunction:
    """Like `grad`, but the new function gives `(value, gradient)`.

    With `has_aux` it gives `((value, aux), gradient)`.
    """

    @functools.wraps(f, updated=())
    def value_and_gradient(*args: Any, **kwargs: Any) -> Any:
        run = Recording(*select_arguments(f, argnums, args, kwargs), "grad", has_aux)
        out = run.out
        if not isinstance(out, Tensor) or out.size != 1:
            found = f"shape {out.shape}" if isinstance(out, Tensor) else f"a {type(out).__name__}"
            raise ValueError(
                f"ag.grad needs a function that returns one scalar, but it returned {found}. "
                "Reduce it with .sum(), use ag.jacobian, or pass has_aux=True for extra results."
            )
        require_real_loss(out, "ag.grad")
        gradients = run.checked().pull(np.ones(out.shape))
        gradient = gradients[0] if isinstance(argnums, int | np.integer) else gradients
        (out, gradient), aux = run.returned((out, gradient), (args, kwargs))
        return (out, aux) if has_aux else out, gradient

    return value_and_gradient


def grad(f: AnyFunction, argnums: Argnums = 0, has_aux: bool = False) -> AnyFunction:
    """The function that gives the gradient of the scalar function `f`.

    `argnums` picks the argument to differentiate by; several give a tuple of gradients. With
    `has_aux`, `f` returns `(value, aux)` and the new function gives `(gradient, aux)`.

    >>> float(grad(grad(lambda x: x**3))(2.0))
    12.0
    """
    both = value_and_grad(f, argnums, has_aux)

    @functools.wraps(f, updated=())
    def gradient(*args: Any, **kwargs: Any) -> Any:
        value, result = both(*args, **kwargs)
        return (result, value[1]) if has_aux else result

    return gradient
