"""Finds the large values that are quicker to compute again in each loop than to store and load."""

from __future__ import annotations

import math
from collections.abc import Container

from ..._ir.function import Function, Value
from .operations import CALL_COST, cost, expression, loop_shape, move, placed, within

_FROM_BYTES = 1 << 17  # smaller arrays stay in the cache
_LONGEST = 10  # operations
_NEAR = 8  # steps, for which an array stays in the cache and ties up little memory
_OPERATIONS_IN_A_LOAD = 8  # that take as long as to fetch one element of a large array


def recompute(
    function: Function, steps: list[list[Value]], bases: dict[Value, Value], fixed: Container[Value]
) -> set[Value]:
    """Add such values to each of the `steps` that uses them, and give those values.

    A value in `fixed` is not computed again, and nothing is computed again from it.
    """
    choice = _Choice(function, steps, bases, fixed)
    for value in function.values:
        if value in choice.readers and choice.is_cheap(value):
            choice.consider(value)
    numbers = {value: number for number, value in enumerate(function.values)}
    for position in choice.changed:
        kept: list[Value] = []
        used: set[Value] = set()
        for value in sorted(choice.members[position], key=numbers.__getitem__, reverse=True):
            if value in used or value not in choice.again:
                kept.append(value)
                used.update(value.inputs)
        steps[position][:] = reversed(kept)
    return choice.again


class _Choice:
    """Decides for one value after another, given what has been decided for its operands."""

    def __init__(
        self,
        function: Function,
        steps: list[list[Value]],
        bases: dict[Value, Value],
        fixed: Container[Value],
    ) -> None:
        self.bases, self.fixed = bases, fixed
        self.members = [set(values) for values in steps]
        self.homes = {value: position for position, values in enumerate(steps) for value in values}
        self.readers: dict[Value, set[int]] = {}  # the steps that load each value
        self.last_use: dict[Value, float] = {}
        for position, values in enumerate(steps):
            for x in (x for value in values for x in value.inputs):
                self.last_use[self.memory(x)] = position
                if self.homes.get(x) != position:
                    self.readers.setdefault(x, set()).add(position)
        self.last_use |= dict.fromkeys(
            map(self.memory, (*function.inputs, *function.outputs)), math.inf
        )
        self.needed = set(function.outputs)  # in memory
        for value in function.values:
            dims = loop_shape(value) if value.inputs else None
            self.needed.update(x for x in value.inputs if x.shape != dims)
        self.again: set[Value] = set()
        self.changed: set[int] = set()

    def memory(self, value: Value) -> Value:
        return value if self.bases[value].results else self.bases[value]

    def is_cheap(self, value: Value) -> bool:
        if value in self.needed or value in self.fixed or value.op in (move, within):
            return False
        is_large = value.size * max(value.dtype.itemsize, 4) >= _FROM_BYTES
        return is_large and expression(value) is not None and cost(value) < CALL_COST

    def is_stored(self, value: Value) -> bool:
        is_read = value in self.readers and value not in self.again
        return is_read or value in self.needed or expression(value) is None

    def recipe(self, value: Value) -> tuple[list[Value], list[Value]] | None:
        """The operations that give it from what is in memory in any case, and their operands."""
        recipe, operands = [value], list[Value]()
        for step in recipe:
            for x in step.inputs:
                found = operands if self.is_stored(x) else recipe
                found += [x] * (x not in found)
            if len(recipe) > _LONGEST or not self.is_cheap(step):
                return None
        return None if any(x.op is placed for x in operands) else (recipe, operands)

    def consider(self, value: Value) -> None:
        if (found := self.recipe(value)) is None:
            return
        recipe, operands = found
        large = [x for x in operands if 8 * self.memory(x).size > value.size and x.uniform is None]
        readers = self.readers[value]
        last, size = max(readers), value.dtype.itemsize
        kept_longer = {y for y in map(self.memory, large) if self.last_use[y] + _NEAR < last}
        if any(self.memory(x) in self.fixed for x in large):
            return
        if sum(x.nbytes for x in kept_longer) > value.nbytes:  # memory must not grow
            return

        # Both are in bytes for each element. A store also loads its cache line.
        stored, again = 2 * size, 0.0
        for at in readers:
            slowness = 1 if at <= self.homes[value] + _NEAR else 2
            stored += (2 * slowness - 1) * size  # it has also been written back by then
            members = self.members[at]
            loads = [x for x in large if x not in members and at not in self.readers.get(x, ())]
            work = sum(cost(x) * max(x.dtype.itemsize, 4) for x in recipe if x not in members)
            again += slowness * sum(x.dtype.itemsize for x in loads) + work / _OPERATIONS_IN_A_LOAD
        if again > stored:
            return
        self.again.update(recipe)
        self.changed.update(readers, (self.homes[x] for x in recipe))
        for at in readers:
            self.members[at].update(recipe)
        for x in operands:
            self.readers.setdefault(x, set()).update(readers)
            self.last_use[self.memory(x)] = max(self.last_use[self.memory(x)], last)
