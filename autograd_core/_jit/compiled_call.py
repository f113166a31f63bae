"""One node of an eager graph whose value and whose reverse rule are both compiled code."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._compiler.backends.c.native import Native
from .._compiler.backends.interpreter import Runner
from .._compiler.passes.nested import optimize
from .._compiler.program import Program
from .._core import Array, BaseTensor, placeholder
from .._ir.function import Function
from .._ops.results import chosen
from .._transforms.control import derived
from .._transforms.control.branch import Checkpoint
from .._transforms.control.residuals import split


class CompiledPair:
    """`function` with its residuals as further results, and its pullback to the `wanted` inputs."""

    def __init__(self, function: Function, wanted: Sequence[bool]) -> None:
        self.function, self.wanted = function, list(wanted)
        self.moving, count = derived.moving_outputs(function, wanted), len(function.inputs)

        def call_and_pullback(*args: Array) -> list[Array]:
            run, found = derived.recorded(function, args[:count], wanted, self.moving)
            return [*found, *run.pull_flat(args[count:])]

        like = [*function.inputs, *chosen(function.outputs, self.moving)]
        joint = optimize(derived.traced(call_and_pullback, like))
        self.forward, self.backward = map(_Code, split(joint, function, states=0, rows=count))


class CompiledCall(Checkpoint):
    """One call of a pair, which holds the residuals.

    Only an ordinary backward pass uses them. To the other transforms and to the tools, this is a
    checkpoint like any other.
    """

    def __init__(self, name: str, pair: CompiledPair) -> None:
        super().__init__(pair.function)
        self.name, self.pair = name, pair
        self.residuals: Sequence[Array] | None = None

    def evaluate(self, *inputs: Array) -> tuple[Array, ...]:
        found, count = self.pair.forward(*inputs), len(self.results)
        if self.residuals is None:  # a tool may evaluate it again, on other values
            self.residuals = found[count:]
        return found[:count]

    def pull(self, g: Sequence[Any], out: Any, inputs: list[Array], wanted: list[bool]) -> Any:
        pair = self.pair
        if wanted != pair.wanted or any(isinstance(x, BaseTensor) for x in (*g, *inputs)):
            return super().pull(g, out, inputs, wanted)
        given = chosen(list(zip(g, self.results, strict=True)), pair.moving)
        cotangents = [placeholder(spec) if x is None else x for x, spec in given]
        found = pair.backward(*self.residuals or (), *inputs, *cotangents)
        # The zeros that stand for an unused result give NaN in a matrix product with inf or NaN.
        if any(x is None for x, _ in given) and any(np.isnan(x).any() for x in found):
            return super().pull(g, out, inputs, wanted)
        return derived.or_none(wanted, found)


class _Code:
    """A function of arrays, in C. A value that it gives twice is stored once."""

    def __init__(self, function: Function) -> None:
        count, outputs = len(function.inputs), list(dict.fromkeys(function.outputs))
        self.result_slots = [count + outputs.index(y) for y in function.outputs]
        function = Function(function.inputs, outputs, function.values)
        self.program = Program(function, range(count), range(count, count + len(outputs)), set())
        self.native = Native(self.program)
        self.runners: list[Runner] = []  # one for each call that is running at the same time

    def __call__(self, *args: Array) -> tuple[Array, ...]:
        arrays = {at: np.require(args[at], requirements=("C", "A")) for at in self.program.inputs}
        arrays |= {slot: np.empty(y.shape, y.dtype) for slot, y in self.program.outputs.items()}
        try:
            runner = self.runners.pop()
        except IndexError:
            runner = self.native.runner()
        for slot, array in arrays.items():
            runner.bind(slot, array)
        runner.run(1)
        self.runners.append(runner)
        return tuple(y if y.ndim else y[()] for y in map(arrays.__getitem__, self.result_slots))
