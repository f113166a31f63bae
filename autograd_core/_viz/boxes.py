"""The graph as the user wrote it: one box for each of their operations, and the links between."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

from .._core import Array, Node, Scope, ancestors, identity, pull_back, wrap
from .._numpy_api.labels import Call
from .._numpy_api.tensor import Tensor
from . import figures
from .model import Box, Kind, Link
from .operands import connect

PLAIN_NAMES = {"add.reduce": "sum", "maximum.reduce": "max", "minimum.reduce": "min"}
# The outermost call around a node that is drawn as one box, and the frames around that.
Place: TypeAlias = tuple[Call | None, tuple[Call, ...]]


def boxes_behind(
    root: Node, scope: Scope | None, seed: Array, is_open: Callable[[str], bool]
) -> list[Box]:
    """The boxes that `root` depends on, with the gradients of a real backward pass from `seed`."""

    nodes = ancestors([root], lambda node: scope in node.scopes) or [root]
    constants = [x for node in nodes if _has_history(node, scope) for x in node.inputs]
    nodes = [*dict.fromkeys(x for x in constants if scope not in x.scopes), *nodes]

    # A write leaves an identity node behind, which is not an operation of the user's.
    alias: dict[Node, Node] = {}
    names: dict[Node, str] = {}
    for node in nodes:
        is_alias = node.op is identity and _has_history(node, scope)
        alias[node] = alias[node.inputs[0]] if is_alias else node
        if node.name:
            names.setdefault(alias[node], figures.legible(node.name))

    nodes = [node for node in reversed(nodes) if alias[node] is node]
    forced_open: set[Call] = set()

    def opens(call: Call) -> bool:
        return call in forced_open or is_open(call.label)

    home, entangled = _group(nodes, alias, scope, _Places(opens))
    while entangled:
        forced_open |= entangled
        home, entangled = _group(nodes, alias, scope, _Places(opens))
    boxes = [box for node, box in home.items() if box.node is node]
    for box in boxes:
        box.name = names.get(box.node)

    link_at: dict[tuple[Node, int], Link] = {}
    for box in boxes:
        link_at |= connect(box, lambda node: home[alias[node]])
    result = home[alias[root]]
    boxes = [box for box in reversed(boxes) if box.uses or box is result]

    def on_edge(node: Node, position: int, g: Array, part: Array, total: Array) -> None:
        link = link_at.get((node, position))
        if link is not None:
            part = _array(part)
            link.part = part if link.part is None else link.part + part
        source = node.inputs[position]
        if alias[source] is source and home[source].node is source:
            home[source].gradient = _array(total)

    if scope is not None:
        result.gradient = seed
        pull_back([(root, wrap(Node(seed)))], scope, on_edge)
    _repeat_shared_numbers(boxes)
    return _in_reading_order(boxes)


def _has_history(node: Node, scope: Scope | None) -> bool:
    return any(scope in source.scopes for source in node.inputs)


def _group(
    nodes: list[Node], alias: dict[Node, Node], scope: Scope | None, places: _Places
) -> tuple[dict[Node, Box], set[Call]]:
    """From the result down, hide each primitive in the box of its users if they share its call.

    Also returns the calls whose several results share their work, and so cannot be one box each.
    """
    home: dict[Node, Box] = {}
    users: dict[Node, set[Box]] = {}
    entangled = set()
    for node in nodes:
        call, frames = places.of(node.call)
        used_by = users.pop(node, set())
        if not _has_history(node, scope):
            home[node] = Box(node, _source_kind(node, scope), "", frames, scope in node.scopes)
            continue
        assert node.op is not None
        inside = [box for box in used_by if call and places.of(box.node.call)[0] is call]
        if call and inside and len(used_by) > 1:
            entangled.add(call)
        label = figures.legible(call.label if call else node.op.name)
        label = PLAIN_NAMES.get(label, label)
        home[node] = box = inside[0] if inside else Box(node, Kind.OPERATION, label, frames, True)
        box.inner.append(node)
        box.numbers = call.numbers if call else None
        for source in node.inputs:
            users.setdefault(alias[source], set()).add(box)
    return home, entangled


def _array(x: Array) -> Array:
    return x._node.value if isinstance(x, Tensor) else x


def _source_kind(node: Node, scope: Scope | None) -> Kind:
    if scope not in node.scopes:
        return Kind.DATA if node.name or node.value.ndim else Kind.CONSTANT
    owner = node.owner and node.owner()
    # `nn` sits above this package, so its Parameter is known by name alone.
    is_parameter = any(kind.__name__ == "Parameter" for kind in type(owner).__mro__)
    return Kind.PARAMETER if is_parameter else Kind.INPUT


def _repeat_shared_numbers(boxes: list[Box]) -> None:
    """A plain number is written beside each use, which spares the edges that would cross."""
    for box in boxes:
        while box.kind is Kind.CONSTANT and len(box.uses) > 1:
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
        box.uses.sort(key=lambda link: (-link.target.node.serial, link.position))
        is_orphan = box.node.owner is not None and box.node.owner() is None
        if is_orphan and box.uses and all(_is_in_module(link.target) for link in box.uses):
            box.kind = Kind.PARAMETER  # most likely, of a model that has been freed since
        if box.kind not in (Kind.OPERATION, Kind.INPUT):
            # Weights are made long before their module runs, but belong in its frame.
            box.frames = _shared([link.target.frames for link in box.uses])
    return list(order)


def _is_in_module(box: Box) -> bool:
    return any(call.is_cluster for call in box.frames)


def _shared(nestings: list[tuple[Call, ...]]) -> tuple[Call, ...]:
    levels = zip(*nestings, strict=False)
    return tuple(level[0] for level in levels if all(call is level[0] for call in level))


class _Places:
    """Works out once for each call where its nodes are drawn."""

    def __init__(self, is_open: Callable[[Call], bool]) -> None:
        self._is_open = is_open
        self._known: dict[Call | None, Place] = {None: (None, ())}

    def of(self, call: Call | None) -> Place:
        unknown = []
        while call not in self._known:
            assert call is not None
            unknown.append(call)
            call = call.parent
        closed, frames = self._known[call]
        for call in reversed(unknown):
            if closed is None and (call.is_cluster or self._is_open(call)):
                frames = (*frames, call)
            elif closed is None:
                closed = call
            self._known[call] = closed, frames
        return closed, frames
