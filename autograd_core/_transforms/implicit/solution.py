"""The primitive that gives the solution of an equation its derivative.

If F(x, p) = 0, then J dx + (dF/dp) dp = 0, where J is dF/dx. So each rule solves one linear system.
That is an equation too, and the same primitive differentiates it, which gives every higher order.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from ..._core import Array, Primitive, read
from ..._ir.function import Function, Value
from ..._ir.higher_order import HigherOrder, Pruned
from ..._ir.tracing import is_tracing
from ..._numpy_api.tensor import as_tensor, holds_tensor
from ..._ops.results import as_given, chosen, replaced
from ..batching import Batching, repeated
from ..control import derived
from ..control.branch import Checkpoint
from ..control.derived import is_given, or_none, traced

# solve(transposed, b, x, *p) gives the u with J u = b, or with J' u = b. It needs no derivative.
LinearSolver: TypeAlias = Callable[..., Array]


class Solution(Checkpoint):
    """Passes on its first input `x`, which must make `residual(x, *p)` zero, as a function of `p`.

    Its first function is that identity, and the compiler inlines it like any checkpoint.
    """

    def __init__(self, residual: Function, solve: LinearSolver) -> None:
        self.residual, self.solve = residual, solve
        inputs = [Value.like(x.spec) for x in residual.inputs]
        functions = [Function(inputs, inputs[:1], []), residual]
        HigherOrder.__init__(self, "solution", functions, [inputs[0].spec])

    # An interpreter would run the identity in its place, and lose the derivative.
    __call__ = Primitive.__call__

    def pruned(self, results: list[bool], keeps_checks: bool = True) -> Pruned:
        return Pruned(self, [True] * len(self.residual.inputs), [True])

    def moving(self, inputs: Sequence[bool]) -> list[bool]:
        return [any(inputs[1:])]

    def pull(self, g: Sequence[Any], out: Any, inputs: list[Array], wanted: list[bool]) -> Any:
        point, moves = [out[0], *inputs[1:]], [False, *wanted[1:]]
        adjoint = self._solved(True, -g[0], point)
        parts = derived.pulled(self.residual, point, moves, [adjoint])
        return as_given(or_none(moves, parts), [*g, *point])

    def push(self, tangents: list[Any], out: Any, inputs: list[Array]) -> Any:
        point = [out[0], *inputs[1:]]
        _, (change,) = derived.pushed(self.residual, point, [None, *tangents[1:]], [True])
        return tuple(as_given([self._solved(False, -change, point)], [*tangents, *point]))

    def _solved(self, transposed: bool, b: Array, point: list[Array]) -> Array:
        """What `solve` gives, as a differentiable function of `b` and the point."""
        u = as_tensor(self.solve(transposed, *detached([b, *point])))
        if not holds_tensor([b, *point]):
            return u

        def residual(u: Array, b: Array, *point: Array) -> list[Array]:
            moved = [u, *[None] * (len(point) - 1)]
            if transposed:
                return [derived.pulled(self.residual, point, is_given(moved), [u])[0] - b]
            return [derived.pushed(self.residual, point, moved, [True])[1][0] - b]

        def solve(again: bool, c: Array, u: Array, b: Array, *point: Array) -> Array:
            return self.solve(transposed != again, c, *point)

        return Solution(traced(residual, [u, b, *point]), solve)(u, b, *point)[0]

    def map(self, inputs: list[Array], batched: list[bool]) -> tuple[Array, ...]:
        """One equation for the whole batch, whose linear systems are still solved by example."""
        x = inputs[0] if batched[0] else repeated(inputs[0], len(chosen(inputs, batched)[0]))
        inputs, flags = [x, *inputs[1:]], [True, *batched[1:]]

        def solve(transposed: bool, b: Array, *point: Array) -> Array:
            def one(b: Array, *rows: Array) -> list[Array]:
                return [self.solve(transposed, b, *replaced(point, flags, rows))]

            return Batching(one, [b, *chosen(point, flags)]).stacked()[0]

        residual = traced(lambda *args: derived.mapped(self.residual, args, flags, [True]), inputs)
        return Solution(residual, solve)(*inputs)


def detached(arrays: Sequence[Array]) -> list[Array]:
    """With no gradient. Where nothing traces they are bare arrays, on which solvers run quickly."""
    tensors = [as_tensor(x).detach() for x in arrays]
    return tensors if is_tracing() else [read(x).value for x in tensors]
