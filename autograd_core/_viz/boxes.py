"""The graph as the user wrote it: one box for each of their operations, and the links between."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Callable, Sequence

from .._core import Array, Node, Scope
from .._debug.snapshot import OneResult, Snapshot
from .._numpy_api.labels import Call, calls_around
from . import figures
from .model import Box, Kind, Link
from .operands import connect

PLAIN_NAMES = {"add.reduce": "sum", "maximum.reduce": "max", "minimum.reduce": "min"}


def boxes_behind(
    snapshot: Snapshot,
    roots: Sequence[Node],
    seeds: Sequence[tuple[Node, Array]],
    scope: Scope | None,
    is_open: Callable[[str], bool],
) -> tuple[list[Box], list[Box]]:
    """The boxes that `roots` depend on, and those of `roots`.

    Their gradients are those of a real backward pass from `seeds`.
    """
    boxes, ends, link_at = linked_boxes(snapshot, [snapshot[x] for x in roots], scope, is_open)
    edges, gradients = ([], {}) if scope is None else snapshot.backward(seeds, scope)
    for edge in edges:
        if link := link_at.get((edge.node, edge.position)):
            link.part = edge.part if link.part is None else link.part + edge.part
    for box in boxes:
        box.gradient = gradients.get(box.node)
        for link in box.uses:
            if link.target.tracked:
                link.first = link.last = box.use_count = box.use_count + 1
    for box in boxes:
        box.tracked &= not box.is_block  # only its results have gradients
        if box.is_block_result:
            box.inputs[0].part = box.gradient
    return boxes, ends


def linked_boxes(
    snapshot: Snapshot, roots: list[Node], scope: Scope | None, is_open: Callable[[str], bool]
) -> tuple[list[Box], list[Box], dict[tuple[Node, int], Link]]:
    """The boxes that `roots` depend on, those of `roots`, and the link of each primitive's edge."""
    forced_open: set[Call] = set()

    def is_frame(call: Call) -> bool:
        return call.is_cluster or call in forced_open or is_open(call.label)

    while True:
        box_of, shared_calls = _group(snapshot.nodes, roots, scope, is_frame)
        if not shared_calls:
            break
        forced_open |= shared_calls
    boxes = [box for node, box in box_of.items() if box.node is node]
    _note_result_keys(boxes, snapshot)

    link_at: dict[tuple[Node, int], Link] = {}
    for box in boxes:
        if box.inner:
            link_at |= connect(box, box_of, snapshot)
    ends = [box_of[root] for root in roots]
    is_end = set(ends).__contains__
    boxes = [box for box in reversed(boxes) if box.uses or is_end(box)]
    _repeat_shared_numbers(boxes, set(roots).__contains__)
    boxes = _in_reading_order(boxes)
    _drop_idle_frames(boxes)
    return boxes, ends, link_at


def _group(
    nodes: list[Node], roots: list[Node], scope: Scope | None, is_frame: Callable[[Call], bool]
) -> tuple[dict[Node, Box], set[Call]]:
    """Give each node a box. A primitive joins the box of its users if they are in the same call.

    Also returns the calls whose several results share their work, and so cannot be one box each.
    """
    box_of: dict[Node, Box] = {}
    users: dict[Node, set[Box]] = {}
    shared_calls = set()
    for node in reversed(nodes):
        # The outermost call that is not drawn as a frame is drawn as the box.
        calls = calls_around(node)
        frames = tuple(itertools.takewhile(is_frame, calls))
        call = calls[len(frames)] if len(frames) < len(calls) else None
        name = figures.legible(node.name) if node.name else None
        if node.op is None:
            kind = _source_kind(node, scope)
            box_of[node] = Box(node, kind, "", frames, scope in node.scopes, name)
            continue
        used_by = users.pop(node, set())
        box = next((box for box in used_by if call and box.call is call), None)
        if box is None:
            label = figures.legible(call.label if call else node.op.name)
            label, is_tracked = PLAIN_NAMES.get(label, label), scope in node.scopes
            box = Box(node, Kind.OPERATION, label, frames, is_tracked, name, call=call)
        elif call and (len(used_by) > 1 or node in roots):
            shared_calls.add(call)
        box_of[node] = box
        box.inner.append(node)
        for source in node.inputs:
            users.setdefault(source, set()).add(box)
    return box_of, shared_calls


def _note_result_keys(boxes: list[Box], snapshot: Snapshot) -> None:
    keys = {
        (call, snapshot.by_serial.get(serial)): key
        for call in {box.call for box in boxes}
        if call and call.results
        for serial, key in call.results.items()
    }
    for box in boxes:
        if box.call:
            box.result_key = keys.get((box.call, box.node))
        elif isinstance(box.node.op, OneResult):
            box.result_key = box.node.op.index


def _source_kind(node: Node, scope: Scope | None) -> Kind:
    if scope not in node.scopes:
        return Kind.DATA if node.name or node.value.ndim else Kind.CONSTANT
    return Kind.PARAMETER if node.owner and node.owner.role == "parameter" else Kind.INPUT


def _repeat_shared_numbers(boxes: list[Box], is_input: Callable[[Node], bool]) -> None:
    """A plain number is written beside each use, which spares the edges that would cross."""
    for box in boxes:
        while box.kind is Kind.CONSTANT and len(box.uses) > 1 and not is_input(box.node):
            link = box.uses.pop()
            link.source = Box(box.node, Kind.CONSTANT, uses=[link])
            link.target.operands[link.position] = link.source


def _in_reading_order(boxes: list[Box]) -> list[Box]:
    """Operations in the order they ran, each source just before its first use."""
    order: dict[Box, None] = {}
    for box in boxes:
        if box.kind is Kind.OPERATION or not box.uses:
            order.update(dict.fromkeys(box.operands))
            order[box] = None
    for box in order:
        box.uses.sort(key=lambda link: (-link.target.node.serial, link.turn))
        if box.kind not in (Kind.OPERATION, Kind.INPUT):
            # Weights are made long before their module runs, but belong in its frame.
            box.frames = shared_frames([link.target.frames for link in box.uses])
    return list(order)


def _drop_idle_frames(boxes: list[Box]) -> None:
    """An opened call that holds a single operation, such as `sum`, needs no frame."""
    sizes = Counter(call for box in boxes if box.inner for call in box.frames)
    for box in boxes:
        if box.frames:
            box.frames = tuple(call for call in box.frames if call.is_cluster or sizes[call] > 1)


def shared_frames(nestings: list[tuple[Call, ...]]) -> tuple[Call, ...]:
    levels = zip(*nestings, strict=False)
    return tuple(level[0] for level in levels if all(call is level[0] for call in level))
