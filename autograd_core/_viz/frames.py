"""Fills the frame of each loop, branch and checkpoint with the boxes of one step."""

from __future__ import annotations

from collections.abc import Callable

from .._core import LEAVES
from .._numpy_api.labels import Call
from .._transforms.control.loop import Loop
from . import figures
from .blocks import BlockSnapshot, bookkeeping, first_shared
from .boxes import linked_boxes
from .inside import Inside
from .model import Block, Box, Kind
from .replay import Replay


def open_blocks(
    boxes: list[Box],
    snapshot: BlockSnapshot,
    is_open: Callable[[str], bool],
    within: Replay | None = None,
) -> None:
    """Give each block among `boxes` its contents. They may be those of a replay."""
    for box in boxes:
        if box.is_block:
            op, whole = box.node.op, snapshot.blocks[box.node]
            is_known = bookkeeping(op) and (within is None or within.has_values)
            title = block_title(op, whole.results[1] if is_known else None)
            inside = Inside(box.node, snapshot, within)
            inner = inside.graph()
            box.block = _block(box, inside, inner, whole.places, title, is_open)
            open_blocks(box.block.boxes, inner, is_open, inside)


def mark_ports(box: Box, places: list[int], ports: list[Box]) -> None:
    """Say what each input of the block `box` is to a step: its state, its row or shared."""
    op = box.node.op
    for place, port, source in zip(places, ports, box.operands, strict=True):
        port.kind, port.stands_for, port.frames = Kind.SHARED, source, ()
        if place < op.states:
            port.kind = Kind.STATE
        elif place < first_shared(op):
            port.kind = Kind.ROW


def _block(
    box: Box,
    inside: Inside,
    snapshot: BlockSnapshot,
    places: list[int],
    title: str,
    is_open: Callable[[str], bool],
) -> Block:
    op, count = box.node.op, len(inside.inputs)
    roots = [snapshot[node] for node in (*inside.inputs, *inside.outputs.values())]
    inner, ends, _ = linked_boxes(snapshot, roots, LEAVES, is_open)
    inputs, outputs = ends[:count], dict(zip(inside.outputs, ends[count:], strict=True))
    for x in inner:
        x.has_value = not inside.is_variable(x.node)
        if x.node.serial == inside.stream.serial:
            x.kind, x.remark = Kind.DATA, "of ag.random"
    for output in outputs.values():
        output.is_output = True
    if bookkeeping(op):
        outputs[0].remark = "goes on while this holds"
    mark_ports(box, places, inputs)
    returns = [(outputs[at], x) for at, x in zip(places, inputs, strict=True) if at < op.states]
    boxes = list(dict.fromkeys(inputs + inner))
    by_key = {inside.keys[x.node.serial]: x for x in boxes if x.node.serial in inside.keys}
    frame, shown = Call(title, True, None), {x: x for x in boxes}
    return Block(frame, boxes, inputs, outputs, returns, shown, by_key)


def block_title(op: Loop, steps: int | None) -> str:
    """`steps` is the number that a while loop took. One inside another loop has no one number."""
    if not isinstance(op, Loop):
        return op.name
    steps = op.length if op.stop == "length" else steps
    parts = [op.name, "" if steps is None else figures.count(int(steps), "step")]
    return ", ".join(filter(None, [*parts, "in reverse" * op.reverse]))
