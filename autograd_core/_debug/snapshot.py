"""A copy of a graph in the form that drawing, `explain_nan` and `check_grads` all read."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

import numpy as np

from .._core import (
    Array,
    Node,
    Primitive,
    Results,
    Scope,
    ancestors,
    identity,
    muting,
    open_scopes,
    pull_back,
    select,
    unbroadcast,
    wrap,
)
from .._ir.higher_order import HigherOrder


@dataclass
class Edge:
    """One step of a backward pass: `node` turned its cotangent `g` into `part` for one input."""

    node: Node
    position: int
    g: Array
    part: Array


class Snapshot:
    """The graph behind `roots` that lies `within` a region, and the constants that enter it.

    Each copied node holds one array, which is fetched once. A result of an operation with several
    is a node of its own, directly on that operation's inputs. Identity nodes are left out.
    `snapshot[node]` is the copy of `node`, and `nodes` lists the copies, inputs first.
    """

    def __init__(self, roots: Sequence[Node], within: Callable[[Node], bool]) -> None:
        inside = ancestors(roots, within)
        computed = {node for node in inside if any(map(within, node.inputs))}
        entering = [source for node in inside if node in computed for source in node.inputs]
        self.by_serial: dict[int, Node] = {}
        self._results: dict[tuple[int, int], Node] = {}
        # In forward order, a value that the graph dropped is one step from values that are held.
        for node in sorted(dict.fromkeys([*roots, *entering]), key=attrgetter("serial")):
            copy = self.by_serial.get(node.serial) or self._copy(node, node in computed)
            copy.name = copy.name or node.name
            self.by_serial[node.serial] = copy
        copies = dict.fromkeys(self.by_serial.values())
        self.nodes = [node for node in copies if type(node.value) is not Results]

    def __getitem__(self, node: Node) -> Node:
        return self.by_serial[node.serial]

    def _copy(self, node: Node, is_computed: bool) -> Node:
        if is_computed and node.op is identity:
            return self[node.inputs[0]]
        copy = Node(node.value, node.scopes)
        copy.serial, copy.call, copy.owner = node.serial, node.call, node.owner
        if is_computed and node.op is select:
            whole = self[node.inputs[0]]
            # `explain_nan` links untracked nodes to their inputs, but cannot see their parameters.
            index = node.params.get("index", [y is node.value for y in whole.value].index(True))
            copy.op, copy.inputs, copy.params = OneResult(whole, index), whole.inputs, whole.params
            return self._results.setdefault((whole.serial, index), copy)
        if is_computed:
            copy.op, copy.params = node.op, node.params
            copy.inputs = tuple(self[source] for source in node.inputs)
        return copy

    def backward(
        self, seeds: Sequence[tuple[Node, Array]], scope: Scope
    ) -> tuple[list[Edge], dict[Node, Array]]:
        """Run the original graph's backward pass. Give its steps and gradients for the copies."""
        edges: list[Edge] = []
        gradients = {self[root]: seed for root, seed in seeds}

        def on_edge(node: Node, position: int, g: Array, part: Array, total: Array) -> None:
            if node.op is select:
                gradients[self[node]] = total[node.params["index"]]
                return
            gradients[self[node.inputs[position]]] = total
            edges.extend(self._edges(node, position, g, part))

        with muting(frozenset(open_scopes)):  # so that rules get arrays, even inside a transform
            pull_back([(root, wrap(Node(seed))) for root, seed in seeds], scope, on_edge)
        return edges, gradients

    def _edges(self, node: Node, position: int, g: Array, part: Array) -> list[Edge]:
        """The edges between copies for one edge of the original graph."""
        if type(g) is Results:
            return self._split_by_result(node, position, g, part)
        return [] if node.op is identity else [Edge(self[node], position, g, part)]

    def _split_by_result(self, node: Node, position: int, g: Results, part: Array) -> list[Edge]:
        """Divide `part` among the results, by running the rule on one cotangent at a time."""
        used = {self._results[node.serial, i]: x for i, x in enumerate(g) if x is not None}
        if len(used) > 1 and not isinstance(node.op, HigherOrder):  # a loop's rule is a whole pass
            shares = [unbroadcast(apply_rule(y, position, x), part) for y, x in used.items()]
            if _add_up(shares, part):
                return [Edge(y, position, used[y], x) for y, x in zip(used, shares, strict=True)]
        # A rule that is not linear in `g` cannot be divided, so one result stands for them all.
        result = min(used, key=lambda y: np.isfinite(used[y]).all())
        return [Edge(result, position, used[result], part)]


def _add_up(shares: list[Array], total: Array) -> bool:
    rounding = np.sqrt(np.finfo(total.dtype).eps)
    scale = np.max(np.abs(shares), initial=0, where=np.isfinite(shares))
    return np.allclose(sum(shares), total, 0, rounding * scale, equal_nan=True)


class OneResult(Primitive):
    """The operation of the node `whole`, as if it had only its result at `index`."""

    def __init__(self, whole: Node, index: int) -> None:
        self.whole, self.index = whole, index
        super().__init__(whole.op.name, self, whole.op.shape_rule, self._pullback, builtin=False)
        self.builtin = whole.op.builtin  # set afterwards, to stay out of the table of primitives

    def __call__(self, *inputs: Any, **params: Any) -> Array:
        return self.whole.op(*inputs, **params)[self.index]

    def _pullback(self, g: Array, out: Array, inputs: Any, wanted: Any, **params: Any) -> Any:
        op, results = self.whole.op, self.whole.value
        if out is not results[self.index]:  # `explain_nan` is trying other inputs
            results = op.value(*inputs, **params)
        cotangent = Results(g if i == self.index else None for i in range(len(results)))
        return op.pullback(cotangent, results, inputs, wanted, **params)


def apply_rule(node: Node, position: int, g: Array, values: list[Array] | None = None) -> Array:
    """What the node's reverse rule makes of `g` for one input, before broadcast axes are summed.

    `values` replace the node's own inputs.
    """
    out = node.value if values is None else node.op.value(*values, **node.params)
    values = values or [source.value for source in node.inputs]
    wanted = [place == position for place in range(len(values))]
    part = node.op.pullback(g, out, values, wanted, **node.params)[position]
    return np.zeros_like(values[position]) if part is None else part
