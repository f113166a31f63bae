"""Shrinks a graph that is too large to read, and says what was left out."""

from __future__ import annotations

import copy
import dataclasses
import math
from collections import Counter
from collections.abc import Iterator

from . import figures
from .model import Box, Graph, Kind, Link

FEWEST_BOXES, MOST_BOXES = 10, 1000  # Graphviz is slow with many more
_LINKS_FOR_EACH_BOX = 3
_MOST_OPERANDS = 4  # of a wide operation, such as a stack of thousands


def fold(graph: Graph, limit: int) -> Graph:
    """A graph of at most `limit` boxes, and as many again inside frames.

    Each fold is a run of consecutive operations, so the drawing stays free of cycles. The boxes of
    `graph` stay as they are, but each `Block` is folded in place.
    """
    order, _, notes = _folded(graph.boxes, limit)
    notes += dict.fromkeys(_fold_blocks(order, limit))
    return dataclasses.replace(graph, boxes=order, notes=graph.notes + notes)


def _fold_blocks(boxes: list[Box], limit: int) -> Iterator[str]:
    holders = [box for box in boxes if box.block]
    limit = max(FEWEST_BOXES, limit // max(len(holders), 1))
    for box in holders:
        assert box.block is not None
        box.block.boxes, box.block.shown, notes = _folded(box.block.boxes, limit)
        if notes:
            yield f"Part of {box.node.op.name} is folded. Raise max_nodes for more."
        yield from _fold_blocks(box.block.boxes, limit)


def _folded(boxes: list[Box], limit: int) -> tuple[list[Box], dict[Box, Box], list[str]]:
    """The boxes to draw, what each box is drawn as, and notes.

    Of too many boxes, those at both ends stay, and those where a NaN starts. They are copied,
    since their links change.
    """
    links = [link for box in boxes for link in box.inputs]
    needed = max(len(boxes), math.ceil(len(links) / _LINKS_FOR_EACH_BOX))
    if needed <= limit:
        return boxes, {box: box for box in boxes}, []
    operations = [box for box in boxes if box.kind is Kind.OPERATION]
    reach = max(1, limit // 25)
    kept = {*operations[:reach], *operations[-reach:], *first_faults(operations)}
    sources = [x for box in operations if box in kept for x in box.operands[:_MOST_OPERANDS]]
    others = [box for box in boxes if box.tracked and box.kind is not Kind.OPERATION]
    sources = [box for box in dict.fromkeys(sources + others[:reach]) if not box.inner]
    kept.update(sources[: max(0, limit - len(kept) - 4)])  # four folds at most

    shown: dict[Box, Box] = {}
    run = None
    for box in operations:
        run = None if box in kept else run or Box(box.node, Kind.FOLD)
        shown[box] = run or copy.copy(box)
    spare = Box(boxes[0].node, Kind.FOLD)  # sources that only kept operations use
    for box in boxes:
        if box not in shown:
            folds = [shown[link.target] for link in box.uses if link.target not in kept]
            shown[box] = copy.copy(box) if box in kept else folds[-1] if folds else spare
        if box not in kept:
            shown[box].contents.append(box)

    order = [box for box in boxes if box in kept or box.kind is Kind.OPERATION]
    order = list(dict.fromkeys([spare] * bool(spare.contents) + [shown[box] for box in order]))
    _relink(links, shown, order)
    for box in order:
        if box.kind is Kind.FOLD:
            box.symbol = counted(box.contents)
    left_out = [box for box in boxes if box not in kept]
    advice = f"max_nodes={needed} shows all" if needed <= MOST_BOXES else "Raise max_nodes for more"
    return order, shown, [f"Too large to read, so {describe(left_out)} are folded. {advice}."]


def first_faults(operations: list[Box]) -> list[Box]:
    """Where the forward pass first gives NaN or inf, and where the backward pass first does."""
    forward = (box for box in operations if not figures.is_finite(box.value))
    backward = (
        box
        for box in reversed(operations)
        if any(link.part is not None and not figures.is_finite(link.part) for link in box.inputs)
    )
    return [box for box in (next(forward, None), next(backward, None)) if box is not None]


def _relink(links: list[Link], shown: dict[Box, Box], order: list[Box]) -> None:
    """Join the links that run between the same two boxes, once either is a fold."""
    place = {box: index for index, box in enumerate(order)}
    for box in order:
        box.inputs, box.uses = [], []
    merged: dict[tuple[Box, Box], Link] = {}
    for link in links:
        source, target = shown[link.source], shown[link.target]
        if place[source] >= place[target]:  # inside one fold, or from a source folded further on
            continue
        known = merged.get((source, target)) if Kind.FOLD in (source.kind, target.kind) else None
        if known is None:
            merged[source, target] = known = dataclasses.replace(link, source=source, target=target)
            target.inputs.append(known)
            source.uses.append(known)
            continue
        known.first, known.last = min(known.first, link.first), max(known.last, link.last)
        if link.part is None:
            continue
        if source.kind is not Kind.FOLD:
            known.part = link.part if known.part is None else known.part + link.part
        elif known.part is None or figures.norm(known.part) < figures.norm(link.part):
            known.position, known.part = link.position, link.part  # the strongest speaks for all
    for box in order:
        box.uses.sort(key=lambda link: (-place[link.target], link.position))


def counted(boxes: list[Box]) -> str:
    """Such as "12 operations", or if there are none, "3 inputs"."""
    operations = sum(bool(box.inner) for box in boxes)
    return figures.count(operations or len(boxes), "operation" if operations else "input")


def describe(boxes: list[Box]) -> str:
    """Such as "49,992 operations and 12 inputs"."""
    kinds = Counter(box.kind for box in boxes)
    nouns = {Kind.OPERATION: "operation", Kind.PARAMETER: "parameter", Kind.INPUT: "input"}
    parts = [figures.count(kinds[kind], noun) for kind, noun in nouns.items() if kinds[kind]]
    if constants := kinds[Kind.DATA] + kinds[Kind.CONSTANT]:
        parts.append(figures.count(constants, "constant"))
    return " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))


def commonest(boxes: list[Box]) -> list[str]:
    """Such as ["25,000 × sin", "24,992 × add"]."""
    counts = Counter(box.operation or box.role for box in boxes if box.inner or box.tracked)
    lines = [f"{n:,} × {label}" for label, n in counts.most_common(3)]
    rest = counts.total() - sum(n for _, n in counts.most_common(3))
    return lines + [f"and {rest:,} more"] * bool(rest)
