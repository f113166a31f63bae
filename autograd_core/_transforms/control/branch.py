"""The primitives behind `cond` and `checkpoint`. Their rules run their functions again."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..._core import Array, BaseTensor, placeholder
from ..._ir.editing import prune, used_inputs, with_inputs
from ..._ir.function import Function
from ..._ir.higher_order import HigherOrder, Pruned, barrier
from ..._ops.results import as_given, chosen
from . import derived
from .derived import is_given, or_none, traced


class Branch(HigherOrder):
    """Its first input chooses between `if_false` and `if_true`, which get the other inputs."""

    def __init__(self, if_false: Function, if_true: Function) -> None:
        super().__init__("cond", [if_false, if_true], [y.spec for y in if_true.outputs])

    def evaluate(self, choice: Array, *args: Array) -> tuple[Array, ...]:
        return self.functions[bool(choice)].compute(*args)

    def consume(self, inputs: list[Array]) -> tuple[Array, ...]:
        return tuple(self.functions[bool(inputs.pop(0))].consume(inputs))

    def pruned(self, results: list[bool], keeps_checks: bool = True) -> Pruned:
        functions = [prune(function, results, keeps_checks) for function in self.functions]
        inputs = [a or b for a, b in zip(*map(used_inputs, functions), strict=True)]
        return Pruned(
            Branch(*(with_inputs(f, inputs) for f in functions)), [True, *inputs], results
        )

    def moving(self, inputs: Sequence[bool]) -> list[bool]:
        each = [derived.moving_outputs(function, inputs[1:]) for function in self.functions]
        return [a or b for a, b in zip(*each, strict=True)]

    def _with_each(self, f: Callable[..., Any], choice: Array, args: Sequence[Array]) -> Any:
        """`f(function, args)` for the function that is chosen."""
        functions = [traced(lambda *x, g=g: f(g, x), args) for g in self.functions]
        return Branch(*functions)(choice, *args)

    def pull(self, g: Sequence[Any], out: Any, inputs: list[Array], wanted: list[bool]) -> Any:
        (choice, *args), used = inputs, is_given(g)

        def pullback(function: Function, x: Sequence[Array]) -> Any:
            return derived.pulled(
                function, x[: len(args)], wanted[1:], or_none(used, x[len(args) :])
            )

        return or_none(wanted, self._with_each(pullback, choice, args + chosen(g, used)))

    def push(self, tangents: list[Any], out: Any, inputs: list[Array]) -> Any:
        (choice, *args), moves = inputs, is_given(tangents[1:])
        outputs = self.moving(is_given(tangents))

        def pushforward(function: Function, x: Sequence[Array]) -> Any:
            moved = or_none(moves, x[len(args) :])
            return derived.pushed(function, x[: len(args)], moved, outputs)[1]

        found = self._with_each(pushforward, choice, args + chosen(tangents[1:], moves))
        return tuple(or_none(outputs, found))

    def map(self, inputs: list[Array], batched: list[bool]) -> tuple[Array, ...]:
        """If the examples choose for themselves, each branch runs on those that chose it."""
        (choice, *args), (is_divided, *flags) = inputs, batched
        if not (size := len(chosen(inputs, batched)[0])):
            return derived.no_examples(self.results)
        if not is_divided:
            outputs = [True] * len(self.results)
            return self._with_each(lambda f, x: derived.mapped(f, x, flags, outputs), choice, args)

        def run(function: Function, active: Array) -> tuple[Array, ...]:
            like = [active, *args]
            zeros = [np.broadcast_to(placeholder(y), (size, *y.shape)) for y in self.results]
            some = traced(lambda mask, *x: derived.mapped_where(mask, function, x, flags), like)
            return Branch(traced(lambda *x: zeros, like), some)(active.any(), *like)

        if_false, if_true = run(self.functions[0], ~choice), run(self.functions[1], choice)
        pairs = zip(if_true, if_false, strict=True)
        return tuple(derived.by_example(choice, *pair) for pair in pairs)


class Checkpoint(HigherOrder):
    """A call of one function, of which a graph keeps only the inputs and the results."""

    def __init__(self, function: Function) -> None:
        super().__init__("checkpoint", [function], [y.spec for y in function.outputs])

    def evaluate(self, *inputs: Array) -> tuple[Array, ...]:
        return self.functions[0].compute(*inputs)

    def pruned(self, results: list[bool], keeps_checks: bool = True) -> Pruned:
        function = prune(self.functions[0], results, keeps_checks)
        inputs = used_inputs(function)
        return Pruned(Checkpoint(with_inputs(function, inputs)), inputs, results)

    def moving(self, inputs: Sequence[bool]) -> list[bool]:
        return derived.moving_outputs(self.functions[0], inputs)

    def pull(self, g: Sequence[Any], out: Any, inputs: list[Array], wanted: list[bool]) -> Any:
        token = object()
        args = [barrier(x, token=token) if isinstance(x, BaseTensor) else x for x in inputs]
        return as_given(or_none(wanted, derived.pulled(self.functions[0], args, wanted, g)), inputs)

    def push(self, tangents: list[Any], out: Any, inputs: list[Array]) -> Any:
        outputs = self.moving(is_given(tangents))
        _, moved = derived.pushed(self.functions[0], inputs, tangents, outputs)
        return tuple(as_given(or_none(outputs, moved), [*inputs, *tangents]))

    def map(self, inputs: list[Array], batched: list[bool]) -> tuple[Array, ...]:
        (function,), outputs = self.functions, [True] * len(self.results)
        on_batch = traced(lambda *args: derived.mapped(function, args, batched, outputs), inputs)
        return Checkpoint(on_batch)(*inputs)
