"""From a tensor and the user's options to the graph that is shown. Nothing of theirs changes."""

from __future__ import annotations

import itertools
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
from . import figures
from .blocks import BlockSnapshot, calls_inside
from .boxes import PLAIN_NAMES, boxes_behind
from .folding import FEWEST_BOXES, MOST_BOXES, fold
from .formulas import LOSSES
from .frames import open_blocks
from .model import Box, Graph, Kind
from .textbook import expansion

Expand: TypeAlias = bool | str | Iterable[str]
MAX_NODES = 100
_SUBSCRIPT = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")
_SUPERSCRIPT = str.maketrans("0123456789()", "⁰¹²³⁴⁵⁶⁷⁸⁹⁽⁾")


@contextmanager
def unobserved() -> Iterator[None]:
    """Compute as if no transform, `no_grad` block or NumPy error setting were in force."""
    with observing(None), calling(None), muting(NO_SCOPES), np.errstate(all="ignore"):
        yield


def build_graph(tensor: Tensor, cotangent: Any, expand: Expand, max_nodes: int) -> Graph:
    if not isinstance(tensor, Tensor):
        raise TypeError(
            f"only a Tensor has a graph to show, and this is of type {type(tensor).__name__}. Pass "
            "a result computed from ag.tensor(..., requires_grad=True), such as the loss."
        )
    if not FEWEST_BOXES <= operator.index(max_nodes) <= MOST_BOXES:
        raise ValueError(f"max_nodes must lie between {FEWEST_BOXES} and {MOST_BOXES}.")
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
        graph = Graph(boxes_behind(snapshot, root, scope, seed, is_open))
        graph = fold(graph, max_nodes)
        graph.notes += dict.fromkeys(open_blocks(graph.boxes, snapshot, is_open, max_nodes))
    is_objective = seed.size == 1 and bool((seed == 1).all())
    graph.objective = _name(graph.boxes, is_objective)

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
    return graph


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
        elif op and op.expands and (wrappers or is_open(op.name)) and any(x.scopes for x in inputs):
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


def _with_contents(boxes: list[Box]) -> Iterator[Box]:
    """The boxes that need a symbol, in reading order."""
    for box in boxes:
        yield from box.operands if box.block else box.operands[:4]
        if box.block:
            yield from box.block.inputs
            yield from _with_contents(box.block.boxes)
            yield from box.block.outputs.values()
        yield box


def _name(boxes: list[Box], is_objective: bool) -> str:
    """Give every box a symbol of its own, and return that of the quantity being differentiated."""
    result = boxes[-1]
    everything = list(dict.fromkeys(_with_contents(boxes)))
    mentioned = [x for x in everything if x.kind not in (Kind.FOLD, Kind.SHARED)]
    for box in everything:
        if box.builtin in (*LOSSES, "pick") and len(box.operands) >= 2:
            target = box.operands[1]
            target.name = target.name or ("target" if target.kind is Kind.DATA else None)
    repeats = Counter(box.name for box in mentioned)
    taken = {box.name for box in mentioned}

    def unused(pattern: str, script: dict[int, int], bare: str = "") -> Iterator[str]:
        numbered = (pattern.format(n).translate(script) for n in itertools.count(1))
        return (x for x in itertools.chain([bare] * bool(bare), numbered) if x not in taken)

    letters = {Kind.INPUT: "x", Kind.PARAMETER: "w", Kind.DATA: "c", Kind.OPERATION: "v"}
    made_up = {kind: unused(letter + "{}", _SUBSCRIPT) for kind, letter in letters.items()}
    made_up |= {Kind.STATE: unused("s{}", _SUBSCRIPT), Kind.ROW: made_up[Kind.INPUT]}
    objective = next(unused("L{}", _SUBSCRIPT, bare="L"))
    seen: Counter[str] = Counter()
    for box in mentioned:
        if box.name:
            seen[box.name] += 1
            number = f"({seen[box.name]})".translate(_SUPERSCRIPT)
            box.symbol = box.name + number * (repeats[box.name] > 1)
        elif box.is_block:
            box.symbol = box.operation
        elif box.kind is Kind.CONSTANT:
            box.symbol = figures.constant(box.value)
        elif box is result and box.inner:
            box.symbol = objective if is_objective else next(unused("y{}", _SUBSCRIPT, bare="y"))
        else:
            box.symbol = next(made_up[box.kind])
    for box in everything:
        if box.kind is Kind.SHARED and box.stands_for:
            box.symbol = box.stands_for.symbol
        elif box.kind is Kind.FOLD:
            operations = sum(bool(x.inner) for x in box.contents)
            noun = "operation" if operations else "input"
            box.symbol = figures.count(operations or len(box.contents), noun)
    return result.symbol if is_objective else objective
