"""Fills the frame of each loop, branch and checkpoint with the boxes of one step."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from .._core import LEAVES
from .._numpy_api.labels import Call, calls_around
from .._transforms.control.loop import Loop
from . import figures
from .blocks import BlockSnapshot, bookkeeping
from .boxes import is_freed_parameter, linked_boxes
from .folding import FEWEST_BOXES, fold
from .inside import Inside
from .model import Block, Box, Graph, Kind


def open_blocks(
    boxes: list[Box],
    snapshot: BlockSnapshot,
    is_open: Callable[[str], bool],
    limit: int,
    around: tuple[Inside, set[Call]] | None = None,
) -> Iterator[str]:
    """Give each block among `boxes` its contents, within `limit` boxes in all. Yields notes.

    Inside another block, `around` has that one's graph and the calls that are drawn around it.
    """
    holders = [box for box in boxes if box.is_block]
    limit = max(FEWEST_BOXES, limit // max(len(holders), 1))
    for box in holders:
        op, outer = box.node.op, set(calls_around(box.node))
        if around:
            outer = around[1] | {around[0].originals.get(call, call) for call in outer}
        inside, whole = Inside(box.node, snapshot, outer), snapshot.blocks[box.node]
        steps = whole.results[1] if bookkeeping(op) and not around else None
        box.block = _block(box, inside, whole.places, _title(op, steps), is_open, limit)
        if any(x.kind is Kind.FOLD for x in box.block.boxes):
            yield f"Part of {op.name} is folded. Raise max_nodes for more."
        yield from open_blocks(box.block.boxes, inside.snapshot, is_open, limit, (inside, outer))


def _block(
    box: Box,
    inside: Inside,
    places: list[int],
    title: str,
    is_open: Callable[[str], bool],
    limit: int,
) -> Block:
    op, count = box.node.op, len(inside.inputs)
    roots = [inside.snapshot[node] for node in (*inside.inputs, *inside.outputs.values())]
    inner, ends, _ = linked_boxes(inside.snapshot, roots, LEAVES, is_open)
    inputs, outputs = ends[:count], dict(zip(inside.outputs, ends[count:], strict=True))
    boxes = fold(Graph(list(dict.fromkeys(inputs + inner))), limit).boxes
    shown = {x: holder for holder in boxes for x in holder.contents or [holder]}
    for x in inner:
        x.has_value = LEAVES not in x.node.scopes
        x.tracked &= shown[x] is not x  # a fold counts only what is tracked
        if x.node.serial == inside.stream.serial:
            x.kind, x.remark = Kind.DATA, "of ag.random"
    for output in outputs.values():
        output.is_output = True
    if bookkeeping(op):
        outputs[0].remark = "goes on while this holds"

    returns = []
    for place, port, source in zip(places, inputs, box.operands, strict=True):
        port.kind, port.stands_for = Kind.SHARED, source
        if place < op.states:
            port.kind = Kind.STATE
            returns.append((outputs[place], port))
        elif place < op.states + getattr(op, "rows", 0):
            port.kind = Kind.ROW
        elif source.kind is Kind.INPUT and is_freed_parameter(source, port.uses):
            source.kind = Kind.PARAMETER
    return Block(Call(title, True, None), boxes, inputs, outputs, returns, shown)


def _title(op: Loop, steps: int | None) -> str:
    """`steps` is the number that a while loop took. One inside another loop has no one number."""
    if not isinstance(op, Loop):
        return op.name
    steps = op.length if op.stop == "length" else steps
    parts = [op.name, "" if steps is None else figures.count(int(steps), "step")]
    return ", ".join(filter(None, [*parts, "in reverse" * op.reverse]))
