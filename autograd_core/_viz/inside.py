"""The traced functions that a block holds, as a graph of nodes that can be made into boxes."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from typing import Any

import numpy as np

from .._core import LEAVES, LEAVES_ONLY, Node, Primitive, Results, select
from .._ir.function import Function, Value
from .._numpy_api.labels import Call, calls_around
from .._ops.shape_rules import like_first
from .._transforms.control.branch import Branch
from .blocks import BlockSnapshot, bookkeeping, calls_inside, is_draw, is_like_stream

# It stands where the two branches of a `cond` meet.
choose = Primitive("cond", lambda test, a, b: a if test else b, like_first, builtin=False)
_ADAPTERS = {"astype", "barrier", "copy", "reshape"}  # idle, if shape and dtype stay the same


class Inside:
    """The graph inside the block `node` of `outside`. Only its constants have true values.

    The other nodes are in the scope `LEAVES`. `inputs` has one for each input of `node`, and
    `outputs` one for each of the user's results, by index. The `outer` calls are drawn around the
    block already. `originals` gives the call that each call in here is a copy of.
    """

    def __init__(self, node: Node, outside: BlockSnapshot, outer: set[Call]) -> None:
        op, whole = node.op, outside.blocks[node]
        self.originals: dict[Call, Call] = {}
        self._aliases: dict[int, Node] = {}  # calls know their arguments by the original serials
        self._frames: dict[int, Call | None] = {}
        self.stream = Node(np.zeros(1, np.uint64), LEAVES_ONLY)
        self.stream.name = "stream"

        specs = [np.False_] * isinstance(op, Branch) + op.functions[0].inputs
        args = [self.stream if is_like_stream(x) else _dummy(x) for x in specs]
        self.inputs: list[Node] = []
        for position, at in enumerate(whole.places):
            steps = whole.prepared.get(position, [])
            args[at] = _dummy(node.inputs[position].value if steps else specs[at])
            self.inputs.append(args[at])
            if steps:
                serials = [n for n, x in outside.by_serial.items() if x is node.inputs[position]]
                self._aliases |= dict.fromkeys(serials, args[at])
                for step in steps:
                    args[at] = _dummy(step.value, step.op, (args[at],), step.params)
                    args[at].call = step.call
        if isinstance(op, Branch):
            if_true = self._add(op.functions[1], args[1:], Call("if true", True, None))
            if_false = self._add(op.functions[0], args[1:], Call("if false", True, None))
            pairs = zip(if_true, if_false, strict=True)
            outputs = [_dummy(a.value, choose, (args[0], a, b)) for a, b in pairs]
        else:
            outputs = self._add(op.functions[0], args, None)
        if bookkeeping(op):
            outputs[1] = outputs[0]  # the test stands for the count of the steps
        draws = any(map(is_draw, calls_inside(op)))
        self.outputs = {
            n: y for n, y in enumerate(outputs) if not (draws and is_like_stream(y.value))
        }
        roots = [*self.inputs, *self.outputs.values()]
        self.snapshot = BlockSnapshot(roots, lambda x: LEAVES in x.scopes)
        known = self.snapshot.by_serial
        known |= {n: known[x.serial] for n, x in self._aliases.items() if x.serial in known}
        self._relabel(outer)

    def _add(self, function: Function, args: list[Node], frame: Call | None) -> list[Node]:
        nodes = dict(zip(function.inputs, args, strict=True))
        for value in function.values:
            draw = _draw_around(value)
            inputs = tuple(
                self.stream
                if draw and _is_position(x) and _draw_around(x) is not draw
                else nodes[x]
                for x in value.inputs
            )
            is_adapter = value.op and value.op.builtin and value.op.name in _ADAPTERS
            if is_adapter and not draw and value.inputs[0].spec == value.spec:
                nodes[value] = inputs[0]
                continue
            if value.data is not None:
                node = Node(value.constant())
            else:
                node = _dummy(value.spec, value.op, inputs, value.params)
            if value.op is select:
                node.value = inputs[0].value[value.params["index"]]
            nodes[value], node.call = node, value.origin and value.origin.call
            self._frames[node.serial] = frame
        for value, node in nodes.items():
            if value.origin:
                self._aliases[value.origin.serial] = node
                node.name = node.name or value.origin.name
        return [nodes[value] for value in function.outputs]

    def _relabel(self, outer: set[Call]) -> None:
        """Give each node its calls within the block alone."""
        copies: dict[tuple[Call | None, Call], Call] = {}
        for node in self.snapshot.nodes:
            parent = self._frames.get(node.serial)
            for call in calls_around(node):
                if call not in outer:
                    if (parent, call) not in copies:
                        copies[parent, call] = self._moved(call, parent)
                    parent = copies[parent, call]
            node.call = parent

    def _moved(self, call: Call, parent: Call | None) -> Call:
        """A copy. It lists its arguments only if all are here, since it recorded placeholders."""
        moved = copy.copy(call)
        moved.parent, self.originals[moved] = parent, call
        if not self.snapshot.by_serial.keys() >= set(_serials([call.args, call.kwargs])):
            moved.args, moved.kwargs = (), {}
        return moved


def _dummy(spec: Any, *how: Any) -> Node:
    def zeros(x: Any) -> Any:
        return np.broadcast_to(x.dtype.type(0), x.shape)

    value = Results(map(zeros, spec)) if isinstance(spec, tuple) else zeros(spec)
    return Node(value, LEAVES_ONLY, *how)


def _is_position(value: Value) -> bool:
    return value.data is None and is_like_stream(value)


def _draw_around(value: Value) -> Call | None:
    return next(filter(is_draw, calls_around(value.origin)), None) if value.origin else None


def _serials(recorded: Any) -> Iterator[int]:
    """Those of the tensors in what a call recorded; see `labels._summary`."""
    if isinstance(recorded, list | dict):
        for item in recorded.values() if isinstance(recorded, dict) else recorded:
            yield from _serials(item)
    elif isinstance(recorded, tuple) and recorded and recorded[1] is not None:
        yield recorded[1]
