"""The inside of an operation, with true values and the gradients of a real backward pass."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._core import LEAVES, Node, ancestors, identity, read, select, wrap
from ..._debug.snapshot import OneResult
from ..._jit.compiled_call import CompiledCall
from ..._numpy_api.labels import calls_around
from ..._numpy_api.tensor import as_tensor
from ..._ops.results import each
from .. import figures
from ..blocks import BlockSnapshot
from ..boxes import boxes_behind
from ..formulas import MOVES
from ..frames import open_blocks
from ..model import Box, Kind
from ..naming import name_boxes, with_contents
from ..operands import JOINS
from ..replay import Replay, recorded_serials
from ..textbook import can_expand, expansion

# Inside these there is nothing but the operation itself, between changes of shape.
_PLAIN = {*MOVES, *JOINS, "assign", "broadcast_to", "index", "matmul", "split"}


@dataclass
class Part:
    """A graph of the page: the whole, the inside of an operation, or one step of a loop."""

    boxes: list[Box]
    snapshot: BlockSnapshot
    symbols: set[str]  # those in use, in it and around it
    replay: Replay | None = None
    depth: int = 0  # in operations
    suffix: str = ""  # the numbers of the steps that it lies in


def symbols_of(boxes: list[Box]) -> set[str]:
    return {box.symbol for box in with_contents(boxes)}


def may_open(box: Box) -> bool:
    if box.gradient is None or not box.inner or box.is_block_result or box.builtin in _PLAIN:
        return False
    op = box.node.op
    return len(box.inner) > 1 or can_expand(op.whole.op if isinstance(op, OneResult) else op)


def opened(box: Box, part: Part) -> Part | str | None:
    """The simpler operations that `box` is made of, of which the last has its symbol.

    It is None if there are none, and a remark if they do not give the figures of the box.
    """
    replay = Replay(box.node, part.replay, has_values=True)
    root, leaves = _copied(box, part.snapshot, replay)
    nodes = [
        x for x in ancestors([root], replay.is_variable) if x.op not in (None, select, identity)
    ]
    if len(nodes) < 2 and not (nodes and hasattr(nodes[0].op, "functions")):
        if not nodes or not can_expand(nodes[0].op) or nodes[0] not in (root, *root.inputs):
            return None
        results = each(expansion(nodes[0].op)(*map(wrap, nodes[0].inputs), **nodes[0].params))
        root = read(as_tensor(results[root.params["index"] if root.op is select else 0]))
    root.name = None
    snapshot = replay.snapshot([*leaves.values(), root], drops_common=True)
    seeds = [(root, box.gradient)]
    boxes, ends = boxes_behind(snapshot, [*leaves.values(), root], seeds, LEAVES, lambda _: False)
    if sum(bool(x.inner) for x in boxes) < 2 or boxes[-1] is not ends[-1]:
        return None
    for operand, port in zip(leaves, ends, strict=False):
        port.kind, port.stands_for = Kind.SHARED, operand
    if not _agrees(box, ends):
        return f"Step by step, {box.operation} would give other figures here, so it stays closed."
    boxes[-1].symbol = boxes[-1].name = box.symbol
    open_blocks(boxes, snapshot, lambda _: False, replay)
    name_boxes(boxes, part.symbols, part.depth + 1)
    return Part(boxes, snapshot, part.symbols | symbols_of(boxes), replay, part.depth + 1)


def _copied(box: Box, snapshot: BlockSnapshot, replay: Replay) -> tuple[Node, dict[Box, Node]]:
    """A copy of the box's primitives, and the node for each operand. Compiled code is replayed."""
    inner = set(box.inner)
    entering = {x for node in inner for x in node.inputs} - inner
    operands = {x.node: x for x in box.operands if x.kind is not Kind.CONSTANT}

    def is_inside(node: Node) -> bool:
        known = snapshot.by_serial.get(node.serial)
        if known is None or node.op is None:
            return False
        if node.op is identity:
            return known is snapshot.by_serial.get(node.inputs[0].serial)
        return known not in entering and known.op is not None

    nodes = ancestors([snapshot.originals[box.node.serial]], is_inside)
    copies: dict[Node, Any] = {}  # by the program's nodes; a list for a compiled call's results
    by_copy: dict[Node, Node] = {}  # by the snapshot's nodes
    leaves: dict[Box, Node] = {}

    def source(node: Node) -> Node:
        known = snapshot.by_serial.get(node.serial, node)
        if known in operands and known not in by_copy:
            operand = operands[known]
            leaves[operand] = by_copy[known] = replay.input(known.value, operand.tracked)
        elif known not in by_copy:
            by_copy[known] = Node(known.value)
            by_copy[known].call, by_copy[known].name = known.call, known.name
        return by_copy[known]

    for node in nodes:
        inputs = [copies[x] if x in copies else source(x) for x in node.inputs]
        known = snapshot[node]
        if isinstance(node.op, CompiledCall):
            copies[node] = replay.run(node.op.functions[0], inputs, node.call)
            continue
        if isinstance(inputs[0], list):
            copy = inputs[0][node.params["index"]]
        else:
            value = node.value if known in snapshot.blocks else known.value
            copy = replay.apply(node.op, inputs, node.params, value, node)
            if replay.keys.get(copy.serial) is node:
                copy.call, copy.name = node.call, node.name
        copies[node] = copy
        by_copy.setdefault(known, copy)
    for call in {call for node in nodes for call in calls_around(node)}:
        for serial in recorded_serials(call):
            if (found := snapshot.by_serial.get(serial)) in by_copy:
                replay.aliases.setdefault(serial, by_copy[found])
    return copies[nodes[-1]], leaves


def _agrees(box: Box, ends: list[Box]) -> bool:
    *ports, result = ends
    parts: dict[Box | None, Any] = {}
    for link in box.inputs:
        if link.part is not None:
            parts[link.source] = parts.get(link.source, 0) + link.part
    # A gradient that cancels to 0 leaves only the rounding of the one that arrived.
    rounding = 8 * math.sqrt(np.finfo(box.value.dtype).eps) * figures.peak(box.gradient)
    scale = max([rounding, *map(figures.peak, parts.values())])
    return figures.agree(result.value, box.value) and all(
        x.gradient is not None and figures.agree(x.gradient, parts[x.stands_for], scale)
        for x in ports
        if x.stands_for in parts
    )
