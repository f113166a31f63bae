"""Where each box is drawn, and what each edge joins, once the frames of blocks are opened.

A block has no box in the picture. Its links end at the boxes inside its frame.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from .._numpy_api.labels import Call
from .boxes import shared_frames
from .model import Block, Box, Kind, Link

Nesting = tuple[Call, ...]


def is_passed_over(box: Box) -> bool:
    """A value from outside that a block uses once needs no junction: its edge goes to that use."""
    return box.kind is Kind.SHARED and len(box.uses) == 1 and not box.is_output


def start(link: Link) -> Box:
    block = link.source.block
    if block is None:
        return link.source
    results = link.target.contents or [link.target]
    result = next(x for x in results if any(y.block is block for y in x.operands))
    return block.shown[block.outputs[result.result_key]]


def end(link: Link) -> Box:
    block = link.target.block
    if block is None:
        return link.target
    port = block.shown[block.inputs[link.position]]
    return end(port.uses[0]) if is_passed_over(port) else port


def placed(boxes: Sequence[Box], outer: Nesting = ()) -> dict[Box, Nesting]:
    """The boxes that are drawn, each with all the frames around it."""
    found: dict[Box, Nesting] = {}
    for box in boxes:
        if box.block:
            found |= placed(box.block.boxes, (*outer, *box.frames, box.block.frame))
        elif not is_passed_over(box):
            found[box] = (*outer, *box.frames)
    for box in boxes:
        if box.kind is Kind.PARAMETER and any(link.target.block for link in box.uses):
            found[box] = shared_frames([found[end(link)] for link in box.uses])
    return found


def blocks_in(boxes: Sequence[Box]) -> Iterator[Block]:
    for box in boxes:
        if box.block:
            yield box.block
            yield from blocks_in(box.block.boxes)


def inner_links(boxes: Sequence[Box]) -> list[Link]:
    """The links inside frames that have an edge of their own."""
    links = (link for block in blocks_in(boxes) for box in block.boxes for link in box.inputs)
    return [link for link in links if not is_passed_over(link.source)]
