"""Follows non-finite elements to where they began. Those that reach nothing are never visited."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from .._core import Array, Node, unbroadcast
from .._ops.elementwise import Elementwise
from .dependence import HARMLESS, attempt, bad, fed, feeding, replaced, rerun
from .snapshot import Edge, apply_rule

Masks = dict[Node, Array]
_KINDS = (np.isnan, lambda x: np.isinf(x) & (x != -np.inf), lambda x: x == -np.inf)


@dataclass
class Trail:
    """The nodes that one non-finite value passed through, from its origin on, and its elements."""

    nodes: list[Node]
    masks: Masks


def trace_forward(seeds: Masks, graph: list[Node]) -> Trail:
    """The trail from the earliest node that causes an element in `seeds`."""
    # `detach` makes a node without inputs, but it shares its array with the node that it came from.
    first_holders = {id(node.value): node for node in reversed(graph)}
    masks, user = dict(seeds), dict[Node, Node]()
    waiting = [(-node.serial, node) for node in masks]
    heapq.heapify(waiting)
    while waiting:  # latest first, so the last one taken has no earlier cause
        _, node = heapq.heappop(waiting)
        holder = first_holders[id(node.value)]
        is_detached = node.op is None and holder is not node
        for source, mask in [(holder, masks[node])] if is_detached else _causes(node, masks[node]):
            if source not in masks:
                heapq.heappush(waiting, (-source.serial, source))
            masks[source] = masks.get(source, False) | mask
            user[source] = node
    nodes = [node]
    while nodes[-1] in user:
        nodes.append(user[nodes[-1]])
    return Trail(nodes, masks)


def _causes(node: Node, mask: Array) -> Iterable[tuple[Node, Array]]:
    """The non-finite elements of the inputs that suffice to make an element in `mask` so."""
    values = [source.value for source in node.inputs]
    faulty = [x for x in values if not np.isfinite(x).all()]
    kinds = [kind for kind in _KINDS if any(kind(x).any() for x in faulty)]
    if not kinds:
        return

    def still_bad(candidates: Callable[[Array], Array], fill: float, if_unknown: bool) -> Array:
        cleaned = [replaced(x, candidates, fill) for x in values]
        return attempt(lambda: bad(rerun(node, cleaned)), np.bool(if_unknown))

    own = mask & still_bad(bad, HARMLESS[0], False)
    inherited = mask & ~(own & still_bad(bad, HARMLESS[1], False)) if own.any() else mask
    for kind in kinds:  # one at a time: beside a NaN, the -inf of a masked logit is not a cause
        others = lambda x, kind=kind: bad(x) & ~kind(x)  # noqa: E731
        due = inherited & still_bad(others, HARMLESS[0], True) if len(kinds) > 1 else inherited
        if due.any():
            candidates = [(x, kind(x.value)) for x in node.inputs]
            causes = [
                (x, held & feeding(node, position, due))
                for position, (x, held) in enumerate(candidates)
                if held.any()
            ]
            narrowed = any(held.any() for _, held in causes)
            yield from ((x, held) for x, held in (causes if narrowed else candidates) if held.any())


def trace_backward(seeds: Masks, edges: list[Edge]) -> tuple[Edge, Array]:
    """The first of `edges` that causes the gradients' elements in `seeds`, and its elements.

    They are elements of the edge's input. If none is non-finite in `part`, a sum overflowed.
    """
    masks = dict(seeds)
    into: dict[Node, list[Edge]] = {}
    for edge in edges:
        into.setdefault(edge.node.inputs[edge.position], []).append(edge)
    responsible: dict[int, Array] = {}
    for source in sorted(into, key=lambda node: node.serial):
        if source not in masks:
            continue
        causes = [(edge, masks[source] & bad(edge.part)) for edge in into[source]]
        causes = [(edge, mask) for edge, mask in causes if mask.any()]
        if not causes:
            responsible[id(into[source][-1])] = masks[source]
        for edge, mask in causes:
            responsible[id(edge)] = mask
            inherited = bad_outputs(edge, mask) & bad(edge.g)
            if inherited.any():
                masks[edge.node] = masks.get(edge.node, False) | inherited
    return next((edge, responsible[id(edge)]) for edge in edges if id(edge) in responsible)


def bad_outputs(edge: Edge, mask: Array) -> Array:
    """The elements of the edge's node through which the input's elements in `mask` went bad."""
    node = edge.node
    outputs = fed(node, edge.position, mask)
    if not isinstance(node.op, Elementwise):
        return outputs
    affected = outputs & bad(apply_rule(node, edge.position, edge.g))
    return affected if affected.any() else outputs


def hidden_causes(edge: Edge, mask: Array) -> Masks:
    """Non-finite values of the forward pass that missed the result but reached this rule."""
    node, outputs = edge.node, bad_outputs(edge, mask)
    candidates = {}
    for position, source in enumerate(node.inputs):
        causes = bad(source.value) & feeding(node, position, outputs)
        if causes.any():
            candidates[source] = causes
    if not candidates:
        overflowed = outputs & bad(node.value)
        return {node: overflowed} if overflowed.any() else {}

    def fails_anyway(fill: float) -> bool:
        values = [replaced(source.value, bad, fill) for source in node.inputs]
        part = apply_rule(node, edge.position, edge.g, values)
        return bool((unbroadcast(bad(part), np.asarray(mask)) & mask).any())

    own_fault = attempt(lambda: all(map(fails_anyway, HARMLESS)), False)
    return {} if own_fault else candidates
