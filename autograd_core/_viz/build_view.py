"""From a tensor and the user's options to the graph that is shown. Nothing of theirs changes."""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

import numpy as np

from .._core import (
    LEAVES,
    LEAVES_ONLY,
    NO_SCOPES,
    Marker,
    Node,
    Scope,
    ancestors,
    calling,
    differentiated,
    muting,
    observing,
    read,
    select,
    state,
    wrap,
)
from .._numpy_api.labels import Call, calls_around
from .._numpy_api.tensor import Tensor, as_tensor, checked_cotangent
from .blocks import BlockSnapshot, calls_inside
from .boxes import PLAIN_NAMES, boxes_behind
from .folding import FEWEST_BOXES, MOST_BOXES
from .frames import open_blocks
from .model import Graph
from .naming import Models, name_graph
from .textbook import can_expand, expansion

Expand: TypeAlias = bool | str | Iterable[str]
MAX_NODES = 100
_FAMILIES = {"pool2d": {"max_pool2d", "avg_pool2d", "l2_pool2d"}}  # `expand` takes these names too


@contextmanager
def unobserved() -> Iterator[None]:
    """Compute as if no transform, `no_grad` block or NumPy error setting were in force."""
    with observing(None), calling(None), muting(NO_SCOPES), np.errstate(all="ignore"):
        yield


def check_max_nodes(max_nodes: int) -> None:
    if not FEWEST_BOXES <= operator.index(max_nodes) <= MOST_BOXES:
        raise ValueError(f"max_nodes must lie between {FEWEST_BOXES} and {MOST_BOXES}.")


def build_graph(tensor: Tensor, cotangent: Any, expand: Expand) -> tuple[Graph, BlockSnapshot]:
    """The whole graph with nothing folded, and the nodes that its boxes were made of."""
    if not isinstance(tensor, Tensor):
        raise TypeError(
            f"only a Tensor has a graph to show, and this is of type {type(tensor).__name__}. Pass "
            "a result computed from ag.tensor(..., requires_grad=True), such as the loss."
        )
    root = read(tensor)
    scope = _scope_of(root)
    if cotangent is None:
        seed = np.ones(root.kept.shape, root.kept.dtype)
    else:
        seed = read(checked_cotangent(cotangent, root)).value

    with unobserved():
        is_open = _opener(expand, root, scope)
        copies: dict[Node, Node] = {}
        if expand and scope is not None:
            copies = _with_primitives_opened(root, scope, is_open)
            root, scope = copies[root], LEAVES
        snapshot = BlockSnapshot([root], lambda node: scope in node.scopes)
        for node, copy in copies.items():  # calls know their arguments by the original serials
            if isinstance(copy, Node) and copy.serial in snapshot.by_serial:
                snapshot.by_serial[node.serial] = snapshot[copy]
        boxes, _ = boxes_behind(snapshot, [root], [(root, seed)], scope, is_open)
        open_blocks(boxes, snapshot, is_open)
    models = Models(snapshot)
    models.name_weights(boxes, snapshot)
    is_objective = seed.size == 1 and bool((seed == 1).all())
    graph = Graph(boxes, [], name_graph(boxes, is_objective), models.title)

    result = graph.result.symbol
    if scope is None:
        graph.notes.append(
            "This is a result of ag.jit, which keeps no graph. Draw the uncompiled function."
            if any(isinstance(x, Marker) for x in root.scopes)
            else "Nothing was recorded: no input has requires_grad=True, or no_grad was on."
        )
    elif not is_objective:
        terms = result if cotangent is None else f"cotangent · {result}"
        graph.notes.insert(0, f"Gradients are those of {graph.objective} = sum({terms}).")
    return graph, snapshot


def _scope_of(root: Node) -> Scope | None:
    """Whose gradient to show: the innermost running transform's, else that of `backward`."""
    for scope in (*reversed(state.transforms), LEAVES, *root.scopes):
        if scope in root.scopes and differentiated(frozenset({scope})):
            return scope
    return None


def _opener(expand: Expand, root: Node, scope: Scope | None) -> Callable[[str], bool]:
    if isinstance(expand, bool):
        return lambda label: expand
    wanted = {expand} if isinstance(expand, str) else set(expand)
    nodes = ancestors([root], lambda node: scope in node.scopes)
    labels = {call.label for node in nodes for call in _composites(node)}
    labels |= {x.label for node in nodes for x in calls_inside(node.op) if not x.is_cluster}
    labels |= {PLAIN_NAMES[label] for label in labels & PLAIN_NAMES.keys()}
    for family in wanted & _FAMILIES.keys():
        if members := _FAMILIES[family] & labels:
            wanted = (wanted - ({family} - labels)) | members
    if unknown := wanted - labels:
        raise ValueError(
            f"expand: this graph has no composite operation {', '.join(map(repr, unknown))}. "
            f"Those that can be opened are: {', '.join(sorted(labels)) or 'none'}."
        )
    return lambda label: label in wanted or PLAIN_NAMES.get(label) in wanted


def _with_primitives_opened(
    root: Node, scope: Scope, is_open: Callable[[str], bool]
) -> dict[Node, Any]:
    """A copy of the graph in which primitives such as softmax are replayed as plain NumPy."""
    nodes = ancestors([root], lambda node: scope in node.scopes)
    values = {node: node.value for node in nodes}  # fetched in forward order, so each only once
    sizes = Counter(call for node in nodes if node.inputs for call in _composites(node))
    copies: dict[Node, Any] = {}  # a node, or a tuple of them for an opened call with several

    def copy_of(node: Node) -> Node:
        if node not in copies:
            copies[node] = constant = Node(node.value)
            constant.call, constant.name = node.call, node.name
        return copies[node]

    for node in nodes:
        op, inputs = node.op, tuple(map(copy_of, node.inputs))
        # The opened calls that are nothing but this primitive, such as a layer's `linear`.
        wrappers = [call for call in _composites(node) if sizes[call] == 1 and is_open(call.label)]
        if op is select and isinstance(inputs[0], tuple):
            copy = inputs[0][node.params["index"]]
        elif (
            op
            and can_expand(op)
            and (wrappers or is_open(op.name))
            and any(x.scopes for x in inputs)
        ):
            with calling(wrappers[0] if wrappers else Call(op.name, False, node.call)):
                result = expansion(op)(*map(wrap, inputs), **node.params)
            if isinstance(result, tuple):
                copies[node] = tuple(read(as_tensor(y)) for y in result)
                continue
            copy = read(result)
        else:
            copy = Node(values[node], LEAVES_ONLY, op, inputs, node.params)
            copy.call, copy.owner = node.call, node.owner
        copy.name = node.name or copy.name
        copies[node] = copy
    return copies


def _composites(node: Node) -> list[Call]:
    return [call for call in calls_around(node) if not call.is_cluster]
