"""The right-hand side of an ODE, and the sensitivities that its step sizes must also suit.

`odeint` differentiates the steps that it took. That is accurate only if the steps resolve the
derivatives as well as the solution, which at an equilibrium would allow steps of any length. So a
solution that can be differentiated is accompanied by its derivatives along one arbitrary direction,
in which `y0` and every parameter move at once. They serve the step control alone.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._core import (
    LEAVES,
    NO_SCOPES,
    UNOBSERVED,
    Array,
    BaseTensor,
    Node,
    Observer,
    Scopes,
    differentiated,
    gradient_scopes,
    muting,
    observing,
    read,
    recording,
    state,
    wrap,
)
from .._ir.tracing import is_tracing
from .._numpy_api.scalars import like
from .._numpy_api.tensor import Tensor, as_tensor, holds_tensor
from .._ops.logic import CountingScope
from .._ops.results import chosen, replaced
from .._transforms.boundary import tensor_class
from .._transforms.control import derived
from .._transforms.control.step import TracedStep
from .._transforms.implicit.convergence import uneven
from .._transforms.implicit.solution import detached
from ._jumps import nudge
from ._runge_kutta import System

_HIGHEST_ORDER = 2  # each order makes the step control about three times as costly
_TIME = np.float64(0)


def scopes_of(x: Any) -> Scopes:
    return recording(read(x).scopes) if isinstance(x, Tensor) else NO_SCOPES


def order_for(scopes: Scopes) -> int:
    """How often a value of these scopes can be differentiated, as far as the step control cares.

    Inside a loop's body, a value does not show which of the running transforms will reach it.
    """
    if not differentiated(scopes):
        return 0
    running = sum(isinstance(scope, CountingScope) for scope in state.transforms)
    return min(max(running + (LEAVES in scopes), 1), _HIGHEST_ORDER)


def direction(x: Array, floor: Array = 1, offset: int = 0) -> Array:
    """An arbitrary change of about the size of `x`, or of `floor` where `x` is smaller."""
    weights = uneven(np.empty(x.size, np.finfo(x.dtype).dtype), offset + 1).reshape(x.shape)
    return ((np.where(np.isfinite(x), abs(x), 0) + floor) * weights).astype(x.dtype)


def _with_sensitivities(
    slope: Callable[..., Array], parameters: Sequence[Array], changes: Sequence[Any], order: int
) -> System:
    """The system of `slope(t, y, *parameters)` and of `order` derivatives along `changes`."""

    def slopes(count: int, t: Array, *args: Array) -> list[Array]:
        if count == 1:
            return [slope(t, *args)]
        lower: Any = functools.partial(slopes, count - 1, t)
        primals, tangents = [*args[: count - 1], *args[count:]], [*args[1:count], *changes]
        is_last = [place == count - 2 for place in range(count - 1)]
        found, highest = derived.pushed(lower, primals, tangents, is_last)
        return [*found, *highest]

    def system(t: Array, *values: Array) -> list[Array]:
        # One singular point, such as that of sqrt at 0, must not end a sensitivity for good.
        first, *others = slopes(order + 1, t, *values, *parameters)
        return [first, *(np.where(np.isfinite(x), x, 0) for x in others)]

    return system


def as_slope(found: Any, y: Array) -> Array:
    """What the user's function returned, in the shape of `y`."""
    if found is None:
        raise TypeError("scipy.integrate.odeint: func returned None. Return dy/dt.")
    # A copy, since the function may fill the same array again.
    slope = as_tensor(found).copy() if holds_tensor(found) else np.array(found)
    if slope.shape == y.shape:
        return slope
    if [n for n in slope.shape if n != 1] != [n for n in y.shape if n != 1]:
        raise ValueError(
            f"scipy.integrate.odeint: func gave the shape {slope.shape}, but y has {y.shape}. "
            "Return one slope for each element of y. If func takes t first, pass tfirst=True."
        )
    return slope.reshape(y.shape)


class TracedDynamics:
    """`f(y, t)`, traced once. Its parameters are the tracked tensors that it uses."""

    def __init__(self, f: Callable[[Any, Any], Any], y0: Tensor) -> None:
        self.dtype = y0.dtype

        def step(state: Any, _: Any) -> tuple[Any, list[Tensor]]:
            return state, [as_tensor(as_slope(f(state[0].copy(), state[1]), y0))]

        while True:
            start = as_tensor(np.zeros(y0.shape, self.dtype)), 0.0
            body = TracedStep("scipy.integrate.odeint", step, [f], start, [])
            before, self.dtype = (
                self.dtype,
                np.result_type(self.dtype, body.function.outputs[-1].dtype),
            )
            if self.dtype == before:
                break
        self.function = body.function
        # The random stream is among the carried tensors, so every evaluation gets the same draws.
        self.parameters = [*(x.copy() for x in body.carried), *body.shared]
        self.scopes = NO_SCOPES.union(*map(scopes_of, self.parameters))
        self._is_tracked = [differentiated(scopes_of(x)) for x in self.parameters]
        self.tracked = chosen(self.parameters, self._is_tracked)

    def _slope(self, t: Array, y: Array, *parameters: Array) -> Array:
        slope = self.function(y, t, *parameters)[-1]
        return slope if slope.dtype == self.dtype else slope.astype(self.dtype)

    def __call__(self, t: Array, y: Array) -> list[Array]:
        return [self._slope(t, y, *self.parameters)]

    def system(self, y0: Array, order: int) -> System:
        """The slopes of the solution and of `order` sensitivities, with no gradient."""
        constants, count = detached(self.parameters), order + 1
        varies = [bool(order) and flag for flag in self._is_tracked]
        changes = [
            direction(x, offset=y0.size + n) for n, x in enumerate(chosen(constants, varies))
        ]

        def slopes(t: Array, *args: Array) -> Sequence[Array]:
            given, moved = args[count:][: len(varies)], args[count:][len(varies) :]
            system = _with_sensitivities(self._slope, given, derived.or_none(varies, moved), order)
            return system(t, *args[:count])

        function = derived.traced(slopes, [_TIME, *[y0] * count, *constants, *changes])
        run = function if is_tracing() else function.compute

        def system(t: Array, *values: Array, moves: Array = None) -> Sequence[Array]:
            if moves is None:
                return run(t, *values, *constants, *changes)
            moved = [
                x + moves[n].astype(x.dtype) * nudge(x, offset=y0.size + n)
                for n, x in enumerate(chosen(constants, self._is_tracked))
            ]
            return run(t, *values, *replaced(constants, self._is_tracked, moved), *changes)

        return system


class PythonDynamics:
    """`f(y, t)`, called for every evaluation, so that it can branch on its arguments.

    `tracked` grows with the tensors that it turns out to use, if only in a comparison, and `scopes`
    with theirs. `kind` is the class of the tensors that it returns, if any.
    """

    def __init__(
        self, f: Callable[[Any, Any], Any], y0: Tensor, t0: Array, on_tensors: bool
    ) -> None:
        self.f, self.on_tensors, self.dtype = f, on_tensors, y0.dtype
        self.scopes = NO_SCOPES
        self.kind: type[Tensor] | None = None
        self._newest, self._used = Node(_TIME).serial, dict[Node, int]()
        with observing(_Parameters(self._newest, self._noted)):
            self.dtype = np.result_type(y0.dtype, self._given(t0, read(y0).value).dtype)

    @property
    def tracked(self) -> list[Tensor]:
        return list(map(wrap, self._used))

    def _noted(self, node: Node) -> None:
        self._used.setdefault(node, len(self._used))
        self.scopes |= recording(node.scopes)

    def _given(self, t: Array, y: Array) -> Array:
        time = like(0.0, t.copy()) if differentiated(scopes_of(t)) else float(t)
        try:
            found = self.f(as_tensor(y).copy() if self.on_tensors else y.copy(), time)
        except (TypeError, ValueError):
            if self.on_tensors:
                raise
            self.on_tensors = True  # it may have written a tensor into an array made like `y`
            return self._given(t, y)
        slope = as_slope(found, y)
        if isinstance(slope, Tensor):
            self.scopes, self.kind = (
                self.scopes | scopes_of(slope),
                self.kind or tensor_class(found),
            )
        return slope

    def __call__(self, t: Array, y: Array) -> list[Array]:
        slope = self._given(t, y)
        if slope.dtype == self.dtype:
            return [slope]
        return [slope.astype(self.dtype, casting="same_kind")]

    def system(self, y0: Array, order: int) -> System:
        """The slopes of the solution and of `order` sensitivities, as bare arrays."""
        muted = state.muted

        def slope(moves: Array, t: Array, y: Array, s: Array = None) -> Array:
            amount = None if s is None else like(0.0, s.copy())

            def change(node: Node) -> Array:
                self._noted(node)
                x, place = node.value, self._used[node]
                found = None if s is None else amount * direction(x, offset=y.size + place)
                if moves is None or not moves[place : place + 1].any():
                    return found
                shift = float(moves[place]) * nudge(x, offset=y.size + place)
                return shift if found is None else found + shift

            # What `f` caches keeps its gradient.
            with muting(muted), observing(_Parameters(self._newest, change)):
                return self(t, y)[0]

        def system(t: Array, *values: Array, moves: Array = None) -> list[Array]:
            if not order:
                return [_bare(slope(moves, t, *values))]
            moved = functools.partial(slope, moves)
            slopes = _with_sensitivities(moved, [_TIME], [np.float64(1)], order)
            with muting(gradient_scopes()):
                return list(map(_bare, slopes(t, *values)))

        return system


def _bare(x: Array) -> Array:
    return read(x).value if isinstance(x, Tensor) else x


class _Parameters(Observer):
    """Adds `change(node)`, unless that is None, to each tracked value older than the solver."""

    def __init__(self, newest: int, change: Callable[[Node], Array]) -> None:
        self.newest, self.change, self.outer = newest, change, state.observer or UNOBSERVED
        self.moved: dict[Node, Tensor] = {}

    def read(self, tensor: BaseTensor) -> Node:
        node = self.outer.read(tensor)
        if node.serial > self.newest or not differentiated(recording(node.scopes)):
            return node
        if node not in self.moved:
            with observing(None):
                change = self.change(node)
                self.moved[node] = wrap(node) if change is None else wrap(node) + change
        return self.moved[node]._node
