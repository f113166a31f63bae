"""A node that holds a traced function, and the rules that let every transform pass through it."""

from collections.abc import Callable
from typing import Any

from .._core import Array, Primitive, Spec
from .._ir.function import Function
from .._ir.tracing import trace
from .._ops.results import as_given, chosen, replaced
from .batching import Batching
from .grad import Recording


def call_traced(f: Callable[..., Any], *args: Array) -> tuple[Array, ...]:
    """The results of `f(*args)`, recorded as one node. The backward pass runs `f` again."""
    function, captured = trace(f, [Spec(x.shape, x.dtype) for x in args])
    return call(*args, *captured, function=function)


def _pullback(
    g: Array, out: Array, inputs: list[Array], wanted: list[bool], function: Function
) -> list[Array]:
    used = [part is not None for part in g]

    def of_wanted(*moved: Array) -> list[Array]:
        return chosen(function(*replaced(inputs, wanted, moved)), used)

    parts = Recording(of_wanted, chosen(inputs, wanted), "vjp").pull_flat(chosen(g, used))
    return as_given(replaced([None] * len(inputs), wanted, parts), inputs)


def _batch(inputs: list[Array], batched: list[bool], function: Function) -> tuple[Array, ...]:
    def on_batch(*inputs: Array) -> tuple[Array, ...]:
        def on_example(*rows: Array) -> tuple[Array, ...]:
            return function(*replaced(inputs, batched, rows))

        return tuple(Batching(on_example, chosen(inputs, batched)).stacked())

    return call_traced(on_batch, *inputs)


# The function may hold a user's own operations, so this does not count as built in.
call = Primitive(
    "call",
    lambda *inputs, function: function(*inputs),
    lambda *specs, function: tuple(value.spec for value in function.outputs),
    _pullback,
    _batch,
    expands=True,
    checks=True,
    builtin=False,
)
