"""A copy of a part of a program, as a graph of its own that can be made into boxes."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from .._core import (
    LEAVES,
    LEAVES_ONLY,
    NO_SCOPES,
    Array,
    Node,
    Results,
    is_differentiable,
    select,
)
from .._ir.function import Function, Origin, Value
from .._ir.tracing import cut_gradient
from .._numpy_api.labels import Call, calls_around
from .._ops.shape import transpose
from .blocks import BlockSnapshot, is_draw, is_like_stream
from .boxes import shared_frames

_ADAPTERS = {"astype", "barrier", "copy", "reshape"}  # idle, if shape and dtype stay the same


class Replay:
    """Without `has_values`, only constants are true, and the other values are zeros.

    Gradients flow in the scope `LEAVES`. `aliases` gives nodes by the serials that calls know their
    arguments by. `keys` tells, by serial, what a node is in every replay of the same function.
    """

    def __init__(
        self,
        node: Node,
        within: Replay | None,
        has_values: bool,
        known: Mapping[Value, Array] | None = None,
    ) -> None:
        """It is the inside of `node`, which may itself lie `within` a replay."""
        self.has_values, self._known = has_values, known or {}
        self._originals: dict[Call, Call] = within._originals if within else {}
        # The calls that are drawn around it already.
        self.outer: set[Call] = {*calls_around(node), *(within.outer if within else ())}
        self.outer |= set(map(self.original, self.outer))
        self.aliases: dict[int, Node] = {}
        self.keys: dict[int, Any] = {}
        self._variable: set[int] = set()
        self._frames: dict[int, Call | None] = {}
        self.stream = self.input(np.zeros(1, np.uint64), False, "stream")
        self.stream.name = "stream"

    def input(self, value: Any, is_tracked: bool, key: Any = None) -> Node:
        """`value` may be a `Spec` if there are no values."""
        return self._node(value, is_tracked, key)

    def apply(
        self, op: Any, inputs: Sequence[Node], params: Any, value: Any, key: Any = None
    ) -> Node:
        """The node for an operation whose result is `value`."""
        if op is transpose and inputs[0].op is transpose:  # compiled code orders axes its own way
            axes = [inputs[0].params["axes"][axis] for axis in params["axes"]]
            if axes == sorted(axes):
                return inputs[0].inputs[0]
        is_tracked = op.pullback is not None and any(LEAVES in x.scopes for x in inputs)
        is_tracked &= isinstance(value, tuple) or is_differentiable(value.dtype)
        return self._node(value, is_tracked, key, op, tuple(inputs), params)

    def _node(self, value: Any, is_tracked: bool, key: Any, *how: Any) -> Node:
        if not self.has_values:
            value = tuple(map(_zeros, value)) if isinstance(value, tuple) else _zeros(value)
        value = Results(value) if isinstance(value, tuple) else value
        node = Node(value, LEAVES_ONLY if is_tracked else NO_SCOPES, *how)
        self._variable.add(node.serial)
        self.keys[node.serial] = key
        return node

    def run(self, function: Function, args: list[Node], frame: Call | None = None) -> list[Node]:
        """The nodes of the function's outputs. All its nodes are drawn inside `frame`."""
        nodes = dict(zip(function.inputs, args, strict=True))
        for value in function.values:
            inputs = [nodes[x] for x in value.inputs]
            draw = _draw_around(value)
            is_adapter = bool(value.op and value.op.builtin and value.op.name in _ADAPTERS)
            is_adapter |= value.op is cut_gradient and self._is_untracked(inputs[0])
            if is_adapter and not draw and value.inputs[0].spec == value.spec:
                nodes[value] = inputs[0]
                continue
            if value.data is not None:
                node = Node(value.constant())
                self.keys[node.serial] = value
            else:
                result = self._result(value, inputs)
                for place, x in enumerate(value.inputs if draw else ()):
                    if _is_position(x) and _draw_around(x) is not draw:
                        inputs[place] = self.stream
                node = self.apply(value.op, inputs, value.params, result, value)
            nodes[value] = node
            if self.keys[node.serial] is value:
                node.call, self._frames[node.serial] = value.origin and value.origin.call, frame
                if value.op is select:
                    node.value = inputs[0].value[value.params["index"]]
        for value, node in nodes.items():
            if value.origin:
                self.aliases[value.origin.serial] = node
                node.name = node.name or value.origin.name
        return [nodes[value] for value in function.outputs]

    def _is_untracked(self, node: Node) -> bool:
        return self.has_values and LEAVES not in node.scopes

    def _result(self, value: Value, inputs: list[Node]) -> Any:
        if not self.has_values:
            return value.spec
        if value in self._known:
            return self._known[value]
        return value.op.value(*(x.value for x in inputs), **value.params)

    def is_variable(self, node: Node) -> bool:
        """Whether it is an input or depends on one."""
        return node.serial in self._variable or LEAVES in node.scopes

    def snapshot(self, roots: Sequence[Node], drops_common: bool = False) -> BlockSnapshot:
        """The graph behind `roots`, in which each node has only the calls inside the replay.

        With `drops_common`, a call that holds all the operations counts as one around it.
        """
        snapshot = BlockSnapshot(roots, self.is_variable)
        known = snapshot.by_serial
        known |= {n: known[x.serial] for n, x in self.aliases.items() if x.serial in known}
        chains = {node: self._calls_of(node) for node in snapshot.nodes}
        common = shared_frames([chains[x] for x in chains if x.op]) if drops_common else ()
        self.outer |= {*common, *map(self.original, common)}
        copies: dict[tuple[Call | None, Call], Call] = {}
        for node, chain in chains.items():
            parent = None
            for call in chain:
                if call not in self.outer:
                    if (parent, call) not in copies:
                        copies[parent, call] = moved = copy.copy(call)
                        moved.parent, self._originals[moved] = parent, self.original(call)
                    parent = copies[parent, call]
            node.call = snapshot.originals[node.serial].call = parent
        return snapshot

    def original(self, call: Call) -> Call:
        """The call that this one is a copy of, which is the one that traced functions know."""
        return self._originals.get(call, call)

    def _calls_of(self, node: Node) -> tuple[Call, ...]:
        frame = Origin(self._frames.get(node.serial), None, 0)
        return *calls_around(frame), *calls_around(node)


def recorded_serials(call: Call) -> Iterator[int]:
    """Those of the nodes that a call knows; see `labels._summary`."""
    pending: list[Any] = [call.args, call.kwargs]
    for item in pending:
        if isinstance(item, list | dict):
            pending += item.values() if isinstance(item, dict) else item
        elif isinstance(item, tuple) and item:
            yield item[1]
    yield from call.results or ()
    yield from (x.serial for found in getattr(call, "stand_ins", {}).values() for x in found)


def _zeros(spec: Any) -> Array:
    return np.broadcast_to(spec.dtype.type(0), spec.shape)


def _is_position(value: Value) -> bool:
    return value.data is None and is_like_stream(value)


def _draw_around(value: Value) -> Call | None:
    return next(filter(is_draw, calls_around(value.origin)), None) if value.origin else None
