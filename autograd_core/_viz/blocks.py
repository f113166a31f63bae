"""The copy of a graph in which each loop, branch and checkpoint (each *block*) is one node."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, KeysView, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._core import Array, Node, Results, ancestors, identity
from .._debug.snapshot import Edge, OneResult, Snapshot
from .._ir.higher_order import HigherOrder, StandsFor
from .._numpy_api.labels import Call, calls_around


def bookkeeping(op: Any) -> int:
    """How many of its first inputs are none of the user's: a while loop's test and count."""
    return 2 if getattr(op, "stop", None) == "test" else 0


def first_shared(op: Any) -> int:
    """The place of the first input that is the same in every step, after the states and rows."""
    return op.states + getattr(op, "rows", 0)


def calls_inside(op: Any) -> KeysView[Call]:
    """The calls that were running when the functions of `op` were traced, in order."""
    op = op.op if isinstance(op, StandsFor) else op
    values = (x for function in getattr(op, "functions", ()) for x in function.all_values())
    origins = (x.origin for x in values if x.op and x.origin)
    return dict.fromkeys(call for origin in origins for call in calls_around(origin)).keys()


def is_draw(call: Call) -> bool:
    return call.definition.module == "autograd_core.random"


def is_like_stream(x: Any) -> bool:
    """Whether it could be the position of the random stream, which a block that draws carries."""
    return x.dtype == np.uint64 and x.shape[-1:] == (1,)


@dataclass
class Whole:
    """What is known of a block's node, whose own value is a dummy."""

    results: Results
    places: list[int]  # of the node's inputs, among those of the operation
    inputs: list[Array]  # of the operation
    draws: bool  # whether it draws from `ag.random`
    # By input: what a call inside did to it before the loop, such as a transpose.
    prepared: dict[int, list[Node]] = field(default_factory=dict)


class BlockSnapshot(Snapshot):
    """Each result of a block depends on the block's node, and that on the user's own inputs.

    That holds also where other operations computed the block; see `StandsFor`.
    """

    def __init__(self, roots: Sequence[Node], within: Callable[[Node], bool]) -> None:
        self.blocks: dict[Node, Whole] = {}
        self.originals: dict[int, Node] = {}  # by serial
        self._entries: dict[tuple[int, int], tuple[Node, int]] = {}  # by serial and position
        super().__init__(roots, within)
        if not self.blocks:
            return
        for node in self.nodes:
            if isinstance(node.op, OneResult) and node.op.whole in self.blocks:
                node.inputs = (node.op.whole,)
        ends = [self[root] for root in roots]
        uses = Counter(x for node in ancestors(ends, lambda node: True) for x in node.inputs)
        for node in self.blocks:
            node.value = np.zeros(())
            self._take_in_preparations(node, uses)
        self.nodes = ancestors(ends, lambda node: True)

    def _copy(self, node: Node, is_computed: bool) -> Node:
        found, self.originals[node.serial] = super()._copy(node, is_computed), node
        if not is_computed or not isinstance(node.op, StandsFor | HigherOrder):
            return found
        inputs, is_direct = node.inputs, isinstance(node.op, HigherOrder)
        if isinstance(node.op, StandsFor):
            found.op, inputs = node.op.op, inputs[: len(inputs) - len(node.op.op.results)]
        draws = any(map(is_draw, calls_inside(found.op)))
        places = range(bookkeeping(found.op), len(inputs))
        kept = [at for at in places if not (draws and is_like_stream(inputs[at].kept))]
        found.inputs = tuple(self[inputs[at]] for at in kept)
        self.blocks[found] = Whole(found.value, kept, [self[x].value for x in inputs], draws)
        for position, at in enumerate(kept):
            if is_direct or inputs[at].op is identity:
                edge = (node.serial, at) if is_direct else (inputs[at].serial, 0)
                self._entries[edge] = found, position
        return found

    def _take_in_preparations(self, node: Node, uses: Counter[Node]) -> None:
        """What is the same in every step is done before the loop, even if it is part of a call."""
        inside = {x for x in calls_inside(node.op) if not x.is_cluster} - set(calls_around(node))
        inputs = list(node.inputs)
        for position, source in enumerate(node.inputs):
            if self.blocks[node].places[position] < first_shared(node.op):
                continue
            steps: list[Node] = []
            while len(source.inputs) == uses[source] == 1 and source.op.builtin:
                if inside.isdisjoint(calls_around(source)) or isinstance(source.op, OneResult):
                    break
                steps, source = [source, *steps], source.inputs[0]
            if steps:
                inputs[position], self.blocks[node].prepared[position] = source, steps
                entry = node, position
                self._entries = {edge: x for edge, x in self._entries.items() if x != entry}
                self._entries[steps[0].serial, 0] = entry
        node.inputs = tuple(inputs)
        for other in ancestors(inputs, lambda x: not inside.isdisjoint(calls_around(x))):
            other.call = node.call  # it is shown as the primitive that it is

    def _edges(self, node: Node, position: int, g: Array, part: Array) -> list[Edge]:
        if entry := self._entries.get((node.serial, position)):
            return [Edge(*entry, g, part)]
        is_block = isinstance(node.op, StandsFor | HigherOrder)
        return [] if is_block else super()._edges(node, position, g, part)
