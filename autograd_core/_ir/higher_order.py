"""The base of the primitives that hold traced functions: loops, branches and checkpoints."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from .._core import Array, Primitive, Scope, Scopes, Spec, identity, read, state
from .._ops.linear import reads_nothing
from .._ops.shape_rules import like_first
from .function import Function
from .tracing import TracingScope


class Pruned(NamedTuple):
    """An operation with less to do, and flags for the inputs and results that it still has."""

    op: HigherOrder
    inputs: list[bool]
    results: list[bool]


class Interpreter(Scope):
    """While it is the outermost transform, it applies the operations that hold functions."""

    def apply(self, op: HigherOrder, inputs: Sequence[Array]) -> tuple[Array, ...] | None:
        """The results, or None to record the operation as usual."""
        raise NotImplementedError


def interpreter() -> Interpreter | None:
    outermost = state.transforms[0] if state.transforms else None
    return outermost if isinstance(outermost, Interpreter) else None


class HigherOrder(Primitive):
    """Each use makes a new one, which holds its `functions` and gives a tuple of results.

    A subclass has `Primitive`'s rules as the methods `evaluate`, `pull`, `push` and `map`. Its
    first `states` results are later versions of its first inputs.
    """

    states, takes_complex = 0, True

    def __init__(self, name: str, functions: Sequence[Function], results: Sequence[Spec]) -> None:
        self.functions, self.results = tuple(functions), tuple(results)
        self.name, self.builtin, self.checks = name, True, False
        for op in {value.op for function in functions for value in function.values} - {None}:
            self.builtin &= op.builtin
            self.checks |= op.checks

    # Bound methods in the instance would be a reference cycle, and keep its constants alive.
    value = property(lambda self: self.evaluate)
    pullback = property(lambda self: self.pull)
    forward = property(lambda self: self.push)
    batch = property(lambda self: self.map)

    def __call__(self, *inputs: Any, **params: Any) -> Array:
        scope = interpreter()
        results = None if scope is None else scope.apply(self, inputs)
        return super().__call__(*inputs, **params) if results is None else results

    def shape_rule(self, *inputs: Spec) -> tuple[Spec, ...]:
        return self.results

    def settings(self) -> dict[str, Any]:
        """What it depends on besides its functions."""
        return {}

    def evaluate(self, *inputs: Array) -> tuple[Array, ...]:
        raise NotImplementedError

    def moving(self, inputs: Sequence[bool]) -> list[bool]:
        """Which results have a derivative by the flagged inputs."""
        raise NotImplementedError

    def pruned(self, results: list[bool], keeps_checks: bool = True) -> Pruned:
        """The same operation for a caller that needs only the flagged results."""
        raise NotImplementedError

    def _must_not_run(self, scopes: Scopes) -> bool:
        """Running it for `jit` would make compiling as slow as a whole run in NumPy."""
        for scope in scopes:
            if isinstance(scope, TracingScope) and not scope.needs_data:
                scope.has_data = False
        return not all(scope.has_data for scope in scopes)


class StandsFor(Primitive):
    """Records that other operations computed `op`. Of its inputs and results, gives the results."""

    def __init__(self, op: HigherOrder) -> None:
        count = len(op.results)
        super().__init__(
            op.name,
            lambda *args: args[len(args) - count :],
            lambda *specs: op.results,
            lambda g, out, inputs, wanted: [*[None] * (len(inputs) - count), *g],
            reads=reads_nothing,
            takes_complex=True,
            builtin=False,
        )
        self.op, self.builtin = op, True  # set afterwards, to stay out of the table of primitives


def in_place_of(
    op: HigherOrder, run: Callable[..., Sequence[Array]], *inputs: Array
) -> Sequence[Array]:
    """`run(*inputs)`, which is another way to compute `op`. Only eager code may use this."""
    entering = [identity(x) if read(x).scopes else x for x in inputs]
    return StandsFor(op)(*entering, *run(*entering))


# The identity. What is computed from it is computed again: it is no common subexpression of what
# was computed from its input, and a loop does not store it.
barrier: Primitive = Primitive(
    "barrier",
    lambda x, token: x,
    like_first,
    lambda g, out, inputs, wanted, token: (g,),
    lambda inputs, batched, token: barrier(*inputs, token=token),
    reads=reads_nothing,
    takes_complex=True,
)
