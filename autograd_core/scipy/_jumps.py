"""Finds the jumps of an ODE's slope that move with its inputs, and refuses those derivatives.

The derivative of the steps leaves out how the time of a jump changes. So a step that may hold one
is bisected, until the roughness fades as that of a kink or a curve does, or proves to be a jump.
Then the solution and each parameter are moved a little. A fixed jump stays in the bracket.

A kink in the slope is a jump in that of a sensitivity, so it spoils a second derivative in the same
way, and is found in the same way.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._core import Array, Primitive, is_complex
from .._ir.function import Function, Value
from .._ir.higher_order import HigherOrder, Pruned, barrier
from .._ir.tracing import is_tracing
from .._numpy_api.tensor import holds_tensor
from .._ops.results import chosen
from .._transforms.batching import repeated
from .._transforms.control.branch import Checkpoint
from .._transforms.control.branches import cond
from .._transforms.control.loops import at_most
from .._transforms.implicit.convergence import uneven
from ._runge_kutta import NEVER, Control, Progress, System, largest, pick, require_never

_SETTLED, _UNRESOLVED, _NARROW = 3, 10, 20  # numbers of halvings
_UNDERESTIMATE = 10  # a jump is at least this many times the error that it shows in a step
_NOISE = 2e-6  # the rounding of float32, in which a function may compute whatever `y` is
_MESSAGE = (
    "scipy.integrate.odeint: func {fault} at t = {{value}}, and that time depends on {cause}, so "
    "the {result} would be wrong. {fix}"
)
_SPLIT = "End one call of odeint at the jump and start another there."
_ORDERS = (
    {"fault": "jumps", "result": "derivative", "fix": _SPLIT},
    {"fault": "has a kink", "result": "second derivative", "fix": "Make func smooth there."},
)


def _reach(x: Array) -> float:
    """A relative change that is small, but far above the rounding of `x`."""
    return max(1e-5, min(1000 * float(np.finfo(x.dtype).eps), 0.01))


def nudge(x: Array, floor: Array = None, offset: int = 0) -> Array:
    """A small, arbitrary change in proportion to `abs(x) + floor`. With no floor, 0 counts as 1."""
    weights = _reach(x) * uneven(np.empty(x.size), offset + 1).reshape(x.shape)
    size = np.where(np.isfinite(x), abs(x), 0) + (x == 0 if floor is None else floor)
    return (size * weights * (1 + 0.7j if is_complex(x.dtype) else 1)).astype(x.dtype)


class _Point(NamedTuple):
    t: Array
    values: Array  # the solution, stacked on its sensitivities up to the order in question
    slope: Array  # of the last of those


class _Bracket(NamedTuple):
    """A part of the straight line across a step."""

    left: _Point
    middle: _Point
    right: _Point
    least: Array  # the second difference that a jump must keep
    halvings: Array
    goes_on: Array


class _Trial(NamedTuple):
    place: Array  # of the input to move next
    times: Array
    goes_on: Array


def no_jumps(progress: Progress, parameters: int) -> Array:
    """The table for the time of the first jump that moves with `y`, and with each parameter.

    It has a row for each order that is watched.
    """
    return np.full((len(progress.unexplained), 1 + parameters), NEVER)


class Watch(NamedTuple):
    """Looks for jumps in one slope: that of the solution, or of the sensitivity of this order."""

    control: Control
    system: System
    order: int

    def after(self, times: Array, old: Progress, new: Progress) -> Array:
        """This order's row of `times`, with what the attempt from `old` to `new` adds."""
        # A jump that moves with `y` already rules out every derivative.
        is_due = (new.unexplained[self.order] > 0) & (times[0] == NEVER)
        if is_tracing():
            return cond(is_due, lambda: self._probed(times, old, new), lambda: times)
        return self._probed(times, old, new) if is_due else times

    def _slope(self, t: Array, values: Array, moves: Array = None) -> Array:
        try:
            return self.system(t, *values, moves=moves)[-1]
        except (ArithmeticError, LookupError, ValueError):  # the solution never was at this point
            if is_tracing():
                raise
            return np.full_like(values[0], np.nan)

    def _probed(self, times: Array, old: Progress, new: Progress) -> Array:
        control, order = self.control, self.order
        start, end = (
            _Point(x.t, np.stack(x.values[: order + 1]), x.slopes[order]) for x in (old, new)
        )
        size, change = abs(start.values[-1]), nudge(start.values, control.typical)
        scale = 1 / control.tolerance(size)

        # Rounding makes steps like jumps, above all where the slope is a small sum of large terms.
        terms = abs(self._slope(start.t, start.values + change) - start.slope) / _reach(size)
        noise = largest((_reach(size) * abs(start.slope) + _NOISE * np.fmax(terms, 0)) * scale)
        # Nor does a jump count that barely changes the solution over all of the time.
        slight = 1 + largest(1000 * np.finfo(size.dtype).eps * (size + control.typical) * scale)
        least = noise + slight / abs(control.last - control.first)
        least = np.maximum(least, _UNDERESTIMATE * new.unexplained[order])
        bracket = self._bisected(start, end, scale, least)

        if old.values[1:]:  # an element that no input has affected yet, such as a clock, stays
            change = np.where(sum(abs(x) for x in old.values[1:]) == 0, 0, change)
        return self._attributed(times, bracket, change, scale)

    def _between(self, a: _Point, b: _Point) -> _Point:
        t, values = (a.t + b.t) / 2, (a.values + b.values) / 2
        return _Point(t, values, self._slope(t, values))

    def _bisected(self, start: _Point, end: _Point, scale: Array, least: Array) -> _Bracket:
        """Keep the half with the largest second difference, for as long as that stays large."""

        def halved(old: _Bracket) -> _Bracket:
            a, m, b = old[:3]
            line = [a, self._between(a, m), m, self._between(m, b), b]
            # The middle half serves where a point has a value between the two, as sign(0) has.
            size, best = _bend(line[:3], scale), line[:3]
            for half in (line[1:4], line[2:]):
                other = _bend(half, scale)
                size, best = np.maximum(size, other), _either(other > size, half, best)
            stays, count = size > old.least, old.halvings + 1
            a, m, b = _either(stays, best, old[:3])
            least = pick(count >= _SETTLED, np.maximum(old.least, 0.4 * size), old.least)
            return _Bracket(a, m, b, least, count, stays)

        middle = self._between(start, end)
        return _repeat(_NARROW, halved, _Bracket(start, middle, end, least, np.int64(0), np.True_))

    def _attributed(self, times: Array, bracket: _Bracket, change: Array, scale: Array) -> Array:
        """Note the time for each input that moves the jump out of the bracket."""
        a, b, places = bracket.left, bracket.right, np.arange(len(times))
        jump = abs(b.slope - a.slope)
        counts = jump * scale > bracket.least

        def tried(old: _Trial) -> _Trial:
            is_moved = places == old.place

            def remaining(sign: float) -> Array:
                shift, moves = pick(old.place == 0, sign * change, 0 * change), sign * is_moved[1:]
                before, after = (self._slope(x.t, x.values + shift, moves) for x in (a, b))
                return abs(after - before)

            # The height of a fixed jump may fall on one side, but does not fall on both.
            has_left = (counts & (np.fmax(remaining(1.0), remaining(-1.0)) < 0.9 * jump)).any()
            found = np.where(is_moved & has_left & (old.times == NEVER), a.t, old.times)
            return _Trial(old.place + 1, found, old.goes_on)

        first = _Trial(np.int64(0), times, bracket.halvings >= _UNRESOLVED)
        return _repeat(len(places), tried, first).times


def _repeat(count: int, step: Callable[[Any], Any], state: Any) -> Any:
    """Apply `step` while `state.goes_on`, at most `count` times."""
    if is_tracing():
        return at_most(count, lambda state: state.goes_on, step, state)[1]
    for _ in range(count):
        if state.goes_on:
            state = step(state)
    return state


def _bend(points: Sequence[_Point], scale: Array) -> Array:
    a, m, b = points
    return largest(abs(a.slope - 2 * m.slope + b.slope) * scale)


def _either(test: Array, these: Sequence[_Point], those: Sequence[_Point]) -> list[_Point]:
    pairs = zip(these, those, strict=True)
    return [_Point(*(pick(test, *x) for x in zip(a, b, strict=True))) for a, b in pairs]


def guarded(
    rows: Array, times: Array, y0: Array, parameters: Sequence[Array], order: int = 0
) -> Array:
    """`rows`, whose derivative by an input that moves a jump raises. `order` is their own.

    The check waits for the derivative, since a loop's body cannot know which ones will be taken.
    """
    inputs = [rows, times, y0, *parameters]
    return _Guard(inputs, order)(*inputs)[0] if holds_tensor(inputs) else rows


class _Guard(Checkpoint):
    """Passes on its first input. Its function is that identity, which the compiler inlines."""

    def __init__(self, like: Sequence[Array], order: int) -> None:
        inputs, self.order = [Value.like(x) for x in like], order
        HigherOrder.__init__(self, "odeint", [Function(inputs, inputs[:1], [])], [inputs[0].spec])

    def settings(self) -> dict[str, Any]:
        return {"order": self.order}

    # An interpreter would run the identity in its place, and lose the check.
    __call__ = Primitive.__call__

    def pruned(self, results: list[bool], keeps_checks: bool = True) -> Pruned:
        return Pruned(self, [True] * len(self.functions[0].inputs), [True])

    def moving(self, inputs: Sequence[bool]) -> list[bool]:
        return [inputs[0] or any(inputs[2:])]

    def _checked(self, change: Array, inputs: list[Array], moves: Sequence[bool]) -> Array:
        """A tangent or cotangent, guarded in turn for the derivatives of higher order."""
        _, times, y0, *parameters = inputs
        # This puts the check in a loop's backward pass, which always runs.
        table = barrier(times, token=object())
        parameters_moved = chosen(range(1, len(moves) - 2), moves[3:])
        causes = {"y": [0] * any(moves[2:]), "a value being differentiated": parameters_moved}
        for order, words in enumerate(_ORDERS[: min(self.order + 1, times.shape[-2])]):
            for cause, places in causes.items():
                if places:
                    require_never(table[..., order, places], _MESSAGE.format(cause=cause, **words))
        return guarded(change, times, y0, parameters, self.order + 1)

    def pull(self, g: Sequence[Any], out: Any, inputs: list[Array], wanted: list[bool]) -> Any:
        return [self._checked(g[0], inputs, wanted), *[None] * (len(inputs) - 1)]

    def push(self, tangents: list[Any], out: Any, inputs: list[Array]) -> Any:
        change = np.zeros(out[0].shape, out[0].dtype) if tangents[0] is None else tangents[0]
        return (self._checked(change, inputs, [x is not None for x in tangents]),)

    def map(self, inputs: list[Array], batched: list[bool]) -> tuple[Array, ...]:
        rows, times, y0, *parameters = inputs
        rows = rows if batched[0] else repeated(rows, len(chosen(inputs, batched)[0]))
        return (guarded(rows, times, y0, parameters, self.order),)
