"""The reverse walk: the chain rule, applied from the results back to the leaves."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from .dtypes import is_complex
from .node import Array, Node, Results, Spec, ancestors
from .primitive import placeholder, rescope, unpack
from .retention import LARGE_BYTES
from .scope import Scope, keeps_graph, recording, state
from .tensor import BaseTensor, read, wrap

Parts: TypeAlias = Sequence[Array | None]  # a cotangent, or None, for each input of a node
# apply_rule(node, its cotangent, what is kept of its inputs, which of them want a cotangent)
RuleApplier: TypeAlias = Callable[[Node, Array, list[Array], list[bool]], Parts]
# on_edge(node, position of the input, node's cotangent, what it adds to the input, the new total)
EdgeListener: TypeAlias = Callable[[Node, int, Array, Array, Array], None]


def pull_back(
    seeds: list[tuple[Node, Any]],
    scope: Scope,
    on_edge: EdgeListener | None = None,
    apply_rule: RuleApplier | None = None,
) -> dict[Node, Any]:
    """Send each seed's cotangent back through `scope`, and return what reaches its sources.

    The sources are the nodes where the scope begins: leaves, or the arguments of a transform.
    `apply_rule` replaces `rule_on_tensors`, in a pass that is recorded.
    """
    order = ancestors([root for root, _ in seeds], lambda node: scope in node.scopes)
    muted = state.muted
    try:  # Ctrl-C can skip the exit of a `with` block, which would leave gradients off for good
        state.muted = muted | {scope}
        # Rules run on bare arrays, unless an outer transform has to see this pass too.
        is_recorded = False
        for root, seed in seeds:
            is_recorded |= keeps_graph(recording(root.scopes | read(seed).scopes))
        if not is_recorded:
            apply_rule = _rule_on_arrays if on_edge else _rule_in_place
        totals: dict[Node, Array] = {}
        for root, seed in seeds:
            g = wrap(read(seed)) if is_recorded else read(seed).value
            totals[root] = totals[root] + g if root in totals else g
        return _walk(order, totals, scope, apply_rule or rule_on_tensors, on_edge)
    finally:
        state.muted = muted


@np.errstate(all="ignore")
def _walk(
    order: list[Node],
    totals: dict[Node, Array],
    scope: Scope,
    apply_rule: RuleApplier,
    on_edge: EdgeListener | None,
) -> dict[Node, Any]:
    sources = {}
    for node in reversed(order):
        g = totals.pop(node, None)
        inputs, wanted = [], []
        for source in node.inputs:
            inputs.append(source.kept)
            wanted.append(scope in source.scopes)
        if True not in wanted:
            sources[node] = own_tensor(placeholder(node.kept) if g is None else g)
        elif g is not None:
            if isinstance(g, Accumulator) and node.op.in_place_pullback is None:
                g = g.array()
            for position, part in enumerate(apply_rule(node, g, inputs, wanted)):
                if part is not None and wanted[position]:
                    source, like = node.inputs[position], inputs[position]
                    if part.shape != like.shape or part.dtype is not like.dtype:
                        part = unbroadcast(part, like)
                    totals[source] = _sum(totals[source], part) if source in totals else part
                    if on_edge is not None:
                        on_edge(node, position, g, part, totals[source])
    return sources


def _rule_on_arrays(node: Node, g: Array, inputs: list[Array], wanted: list[bool]) -> Parts:
    return node.op.pullback(g, node.kept, inputs, wanted, **node.params)


def rule_on_tensors(node: Node, g: Array, inputs: list[Array], wanted: list[bool]) -> Parts:
    *inputs, out = [x.kept if type(x.kept) is Spec else wrap(x) for x in (*node.inputs, node)]
    out = unpack(node) if type(node.kept) is Results else out
    return (node.op.in_place_pullback or node.op.pullback)(g, out, inputs, wanted, **node.params)


class Accumulator:
    """A cotangent that only the walk can see, so that `+` may change it, or put the work off.

    This is the walk's one fast path. With it, the gradient of a loop over the pieces of a large
    array costs as much as the pieces do. Only an `in_place_pullback` gives or is given one.
    """

    def array(self) -> Array:
        raise NotImplementedError


def _sum(total: Array, part: Array) -> Array:
    return part + total if isinstance(part, Accumulator) else total + part


def _rule_in_place(node: Node, g: Array, inputs: list[Array], wanted: list[bool]) -> Parts:
    op = node.op
    if op.in_place_pullback and (inputs[0].nbytes > LARGE_BYTES or isinstance(g, Accumulator)):
        return op.in_place_pullback(g, node.kept, inputs, wanted, **node.params)
    if not node.params:  # the same call, which Python makes much more quickly without `**`
        return op.pullback(g, node.kept, inputs, wanted)
    return op.pullback(g, node.kept, inputs, wanted, **node.params)


def unbroadcast(cotangent: Array, like: Array) -> Array:
    """An input that was broadcast was used many times, so it gets the sum over those uses."""
    if cotangent.shape != like.shape and cotangent.ndim > like.ndim:
        cotangent = cotangent.sum(axis=tuple(range(cotangent.ndim - like.ndim)))
    if cotangent.shape != like.shape:
        stretched = tuple(axis for axis, length in enumerate(like.shape) if length == 1)
        cotangent = cotangent.sum(axis=stretched, keepdims=True)
    if is_complex(cotangent.dtype) and not is_complex(like.dtype):
        cotangent = cotangent.real  # a real input cannot move in the imaginary direction
    return cotangent if cotangent.dtype == like.dtype else cotangent.astype(like.dtype)


def own_tensor(g: Array) -> Any:
    """A tensor that shares nothing, so that writing to one gradient changes no other."""
    g = g.array() if isinstance(g, Accumulator) else g
    if isinstance(g, BaseTensor):
        node = read(g)
        result = wrap(rescope(node, recording(node.scopes)))
    else:
        # A broadcast is copied out, or a write through a reshaped view of it would be lost.
        result = wrap(Node(g.copy() if 0 in g.strides else g))
    result._is_result = False
    return result
