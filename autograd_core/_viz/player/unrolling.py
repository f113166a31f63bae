"""Runs a loop again step by step, to show each step with its own values and gradients.

A branch or a checkpoint is the same with a single step.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ..._core import LEAVES, Array, Node, pull_back, wrap
from ..._ir.function import on_arrays
from ..._transforms.control.loop import Loop
from .. import figures
from ..blocks import bookkeeping, first_shared
from ..boxes import boxes_behind
from ..frames import mark_ports
from ..inside import Inside
from ..model import Box, Kind
from ..naming import name_boxes, ordinal
from .opening import Part, symbols_of
from .outline import MOST_CURVES, Sizes, gradient_size, sample

MOST_OPERATIONS, MOST_STATE_BYTES = 500_000, 1 << 30  # over all the steps of one loop


@dataclass
class OneStep:
    number: int  # from 1, in the order that they ran
    part: Part
    seeds: dict[Box, Array]  # the gradient that each result gets from outside the step
    outputs: dict[int, Box]
    totals: dict[Box, Array]  # what each shared input had before this step's backward pass


class Unrolling:
    """`remark` says why the block cannot be opened, if that is so."""

    def __init__(self, box: Box, part: Part) -> None:
        assert box.block is not None
        self.box, self.part, self.op, self.block = box, part, box.node.op, box.block
        # The block's `boxes` may be folded for the drawing, but a step is written out whole.
        self.boxes_in_a_step = len(self.block.shown)
        self.whole = whole = part.snapshot.blocks[box.node]
        self.is_loop, self.remark = isinstance(self.op, Loop), ""
        self.tracked = [False] * len(whole.inputs)
        for at, operand in zip(whole.places, box.operands, strict=True):
            self.tracked[at] = operand.tracked
        self.order, self.states, self.sizes = range(1), list[list[Array]]([[]]), list[Sizes]()
        if self.is_loop:
            for at, moves in enumerate(self.op.moving(self.tracked)[: self.op.states]):
                self.tracked[at] |= moves
            is_tested = bookkeeping(self.op)
            self.order = range(int(whole.results[1])) if is_tested else self.op.steps(whole.inputs)
            self.remark = self._run_forward()

    def _run_forward(self) -> str:
        op, count = self.op, len(self.order)
        states = self.whole.inputs[: op.states]
        if not count:
            return "It took no step."
        if count * len(op.body.values) > MOST_OPERATIONS:
            return f"It stays closed, as its steps have over {MOST_OPERATIONS:,} operations in all."
        if count * sum(x.nbytes for x in states) > MOST_STATE_BYTES:
            return "It stays closed, as the states of all its steps would take over 1 GB."
        self.states = []
        for index in self.order:
            self.states.append(states)
            known = op.users_results.get(index, {})

            def apply(value: Any, operands: list[Array], known: Any = known) -> Array:
                return known[value] if value in known else on_arrays(value, operands)

            states = op.body.consume(self._arguments(states, index), apply)[: op.states]
        if not all(map(figures.agree, states, self.whole.results)):
            return "Step by step, it rounds differently and ends elsewhere, so it stays closed."
        return ""

    def _arguments(self, states: list[Array], index: int) -> list[Array]:
        if not self.is_loop:
            return self.whole.inputs
        _, stacks, shared = self.op.parts(self.whole.inputs)
        return [*states, *(stack[index] for stack in stacks), *shared]

    def steps(self, totals: dict[Box, Array], allowance: int) -> Iterator[OneStep]:
        """From the last to the first, the steps that fit in `allowance` boxes. Fills `sizes`.

        `totals` has the gradient that each operand got before the backward pass came here. Each
        step adds to it.
        """
        count, states = len(self.order), self.op.states
        shown = sample(count, allowance // max(self.boxes_in_a_step, 1))
        arriving = {link.target.result_key: link.target.gradient for link in self.box.uses}
        carried = [arriving.get(at) for at in range(states)]
        plotted = self._plotted(arriving)
        for number in range(count, 0, -1):
            index = self.order[number - 1]
            values = self._arguments(self.states.pop(), index)
            known = self.op.users_results.get(index) if self.is_loop else None
            part = self.part
            inside = Inside(self.box.node, part.snapshot, part.replay, values, self.tracked, known)
            seeds: dict[Node, Array] = {}
            for at, node in enumerate(inside.results):
                g = carried[at] if at < states else arriving.get(at)
                if g is not None and LEAVES in node.scopes:
                    g = g[index] if self.is_loop and at >= states else g
                    seeds[node] = seeds[node] + g if node in seeds else g
            if number - 1 in shown:
                step, gradients = self._with_boxes(inside, seeds, number, totals)
                yield step
            else:
                gradients = _gradients(seeds)
            self.sizes.append(
                [
                    (self._symbol(drawn, number), gradient_size(gradients.get(inside.results[at])))
                    for at, drawn in plotted
                ]
            )
            carried = [gradients.get(node) for node in inside.args[:states]]
            inputs = zip(self.whole.places, inside.inputs, self.box.operands, strict=True)
            shared = {node: x.outermost for at, node, x in inputs if at >= first_shared(self.op)}
            for node, key in shared.items():
                if (g := gradients.get(node)) is not None:
                    totals[key] = totals[key] + g if key in totals else g
        self.sizes.reverse()

    def _with_boxes(
        self, inside: Inside, seeds: dict[Node, Array], number: int, totals: dict[Box, Array]
    ) -> tuple[OneStep, dict[Node, Array]]:
        snapshot, roots = inside.graph(), [*inside.inputs, *inside.outputs.values()]
        boxes, ends = boxes_behind(snapshot, roots, [*seeds.items()], LEAVES, lambda _: False)
        ports, box_of = ends[: len(inside.inputs)], dict(zip(roots, ends, strict=True))
        mark_ports(self.box, self.whole.places, ports)
        boxes = list(dict.fromkeys(ports + boxes))
        self._name(boxes, ports, inside, number)
        symbols = self.part.symbols | symbols_of(boxes)
        step = OneStep(
            number,
            Part(boxes, snapshot, symbols, inside, self.part.depth, self._suffix(number)),
            {box_of[node]: g for node, g in seeds.items()},
            {index: box_of[node] for index, node in inside.outputs.items()},
            totals.copy(),
        )
        return step, {node: x.gradient for node, x in box_of.items() if x.gradient is not None}

    def _name(self, boxes: list[Box], ports: list[Box], inside: Inside, number: int) -> None:
        """Each box has its symbol in the drawing of the frame, with the number of the step."""
        block, suffix = self.block, self._suffix(number)
        for box in boxes:
            if drawn := block.by_key.get(inside.keys.get(box.node.serial)):
                box.symbol, box.block = self._symbol(drawn, number), drawn.block
                box.suffix = suffix
            if box.node.serial == inside.stream.serial:
                box.kind = Kind.DATA
        for at, port, operand in zip(self.whole.places, ports, self.box.operands, strict=True):
            if port.kind is Kind.ROW:
                port.equals = f"{operand.symbol}[{self.order[number - 1]}]"
            elif port.kind is Kind.STATE:
                port.equals = (
                    self._symbol(block.outputs[at], number - 1) if number > 1 else operand.symbol
                )
        name_boxes([x for x in boxes if not x.symbol], self.part.symbols, self.part.depth + 1)

    def _suffix(self, number: int) -> str:
        return self.part.suffix + ordinal(number) * self.is_loop

    def _symbol(self, drawn: Box, number: int) -> str:
        if drawn.kind is Kind.SHARED:
            return self.box.operands[self.block.inputs.index(drawn)].symbol
        is_fixed = drawn.has_value or drawn.is_block
        return drawn.symbol if is_fixed else drawn.symbol + self._suffix(number)

    def _plotted(self, arriving: dict[int, Array]) -> list[tuple[int, Box]]:
        """The states that get a gradient, or else the other results that do, each by its index."""
        outputs, states = self.block.outputs.items(), self.op.states
        found = [(at, x) for at, x in outputs if at < states and self.tracked[at]]
        found = found or [(at, x) for at, x in outputs if arriving.get(at) is not None]
        return sorted(found, key=lambda pair: not pair[1].name)[:MOST_CURVES]


def _gradients(seeds: dict[Node, Array]) -> dict[Node, Array]:
    """The gradient of each node behind the seeds."""
    found = dict(seeds)

    def on_edge(node: Node, position: int, g: Array, part: Array, total: Array) -> None:
        found[node.inputs[position]] = total

    pull_back([(node, wrap(Node(g))) for node, g in seeds.items()], LEAVES, on_edge)
    return found
