"""Asks what depends on what in a function, and makes new functions from parts of old ones."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

from .._core import select
from .._ops.results import chosen, replaced
from .function import Function, Value
from .higher_order import HigherOrder, Pruned

# replace(builder, value, its new inputs) gives what stands for `value`, or None to copy it. For an
# operation with several results that is a list.
Replacer: TypeAlias = Callable[["Builder", Value, list[Value]], Any]


def descendants(function: Function, sources: Iterable[Value]) -> set[Value]:
    """`sources`, and all that is computed from them."""
    found = set(sources)
    for value in function.values:
        if not found.isdisjoint(value.inputs):
            found.add(value)
    return found


def needed_for(function: Function, roots: Iterable[Value], given: Any = ()) -> set[Value]:
    """`roots`, and all that they are computed from, but not what the `given` values are."""
    found = set(roots)
    for value in reversed(function.values):
        if value in found and value not in given:
            found.update(value.inputs)
    return found


def affected(function: Function, inputs: Sequence[bool]) -> list[bool]:
    """Which outputs depend on the flagged inputs."""
    found = descendants(function, chosen(function.inputs, inputs))
    return [output in found for output in function.outputs]


def checks_of(function: Function) -> list[Value]:
    return [value for value in function.values if value.op is not None and value.op.checks]


def extract(
    function: Function,
    inputs: Sequence[Value],
    outputs: Sequence[Value],
    checks: Iterable[Value] = (),
) -> Function:
    """The part of `function` that leads from any of its values to any others."""
    given = set(inputs)
    needed = needed_for(function, [*outputs, *checks], given) - given
    part = Function(list(inputs), list(outputs), [x for x in function.values if x in needed])
    return rebuild(part, lambda *_: None)


class Builder:
    """Collects the values of a new function, in running order."""

    def __init__(self) -> None:
        self.values: list[Value] = []

    def add(self, value: Value) -> Value:
        self.values.append(value)
        return value

    def apply(self, op: Any, *inputs: Value, **params: Any) -> Any:
        """The result of `op`, or a list if it has several."""
        spec = op.shape_rule(*(x.spec for x in inputs), **params)
        value = self.add(Value.like(spec, op, inputs, params))
        if not isinstance(spec, tuple):
            return value
        return [
            self.add(Value.like(result, select, [value], {"index": index, "count": len(spec)}))
            for index, result in enumerate(spec)
        ]

    def inline(
        self, function: Function, args: Sequence[Value], replace: Replacer = lambda *_: None
    ) -> list[Value]:
        new: dict[Value, Any] = dict(zip(function.inputs, args, strict=True))
        for value in function.values:
            inputs = [new[source] for source in value.inputs]
            if value.op is select and isinstance(inputs[0], list):
                new[value] = inputs[0][value.params["index"]]
            elif (other := replace(self, value, inputs)) is not None:
                new[value] = other
            else:
                new[value] = self.add(value.with_inputs(inputs))
        return [new[value] for value in function.outputs]


def rebuild(function: Function, replace: Replacer) -> Function:
    builder, inputs = Builder(), [Value.like(x.spec) for x in function.inputs]
    return Function(inputs, builder.inline(function, inputs, replace), builder.values)


def prune(function: Function, outputs: Sequence[bool], keeps_checks: bool = True) -> Function:
    """`function` with only the flagged outputs and what they need, also inside its loops."""
    kept = chosen(function.outputs, outputs)
    live = {*kept, *(checks_of(function) if keeps_checks else ())}
    used: set[tuple[Value, int]] = set()
    smaller: dict[Value, Pruned] = {}
    for value in reversed(function.values):
        if value not in live:
            continue
        inputs: Sequence[Value] = value.inputs
        if value.op is select:
            used.add((inputs[0], value.params["index"]))
        elif isinstance(value.op, HigherOrder):
            results = [(value, index) in used for index in range(len(value.results))]
            smaller[value] = value.op.pruned(results, keeps_checks)
            inputs = chosen(inputs, smaller[value].inputs)
        live.update(inputs)

    def replace(builder: Builder, value: Value, inputs: list[Value]) -> Any:
        if value not in smaller:
            return None if value in live else [None] * max(len(value.results), 1)
        op, taken, given = smaller[value]
        return replaced([None] * len(given), given, builder.apply(op, *chosen(inputs, taken)))

    return rebuild(Function(function.inputs, kept, function.values), replace)


def used_inputs(function: Function) -> list[bool]:
    used = {*function.outputs, *(x for value in function.values for x in value.inputs)}
    return [x in used for x in function.inputs]


def with_inputs(function: Function, inputs: Sequence[bool]) -> Function:
    """`function` without the inputs that are not flagged, which it must not use."""
    return Function(chosen(function.inputs, inputs), function.outputs, function.values)
