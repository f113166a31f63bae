"""The reverse walk: the chain rule, applied from the results back to the leaves."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from ._graph import (
    LEAVES,
    SEVERED,
    SEVERED_ONLY,
    Array,
    Examples,
    Node,
    Scope,
    ancestors,
    recording,
    state,
)
from ._numpy_api.tensor import Tensor, as_tensor, read, rescope, set_grad, wrap

# on_edge(node, position of the input, node's cotangent, what it adds to the input, the new total)
EdgeListener: TypeAlias = Callable[[Node, int, Array, Array, Array], None]

_DOUBLE = np.float64
_accumulating = threading.Lock()  # threads may share a leaf


def pull_back(
    seeds: list[tuple[Node, Tensor]], scope: Scope, on_edge: EdgeListener | None = None
) -> dict[Node, Tensor]:
    """Send each seed's cotangent back through `scope`, and return what reaches its sources.

    The sources are the nodes where the scope begins: leaves, or the arguments of a transform.
    """
    order = ancestors([root for root, _ in seeds], lambda node: scope in node.scopes)
    muted = state.muted
    try:  # not `with`, whose exit Ctrl-C can skip, leaving gradients off for good
        state.muted = muted | {scope}
        # Rules run on bare arrays, unless an outer transform has to see this pass too.
        recorded = False
        for root, seed in seeds:
            recorded |= not recording(root.scopes | read(seed).scopes) <= SEVERED_ONLY
        totals: dict[Node, Array] = {}
        for root, seed in seeds:
            g = wrap(read(seed)) if recorded else read(seed).value
            totals[root] = totals[root] + g if root in totals else g
        return _walk(order, totals, scope, recorded, on_edge)
    finally:
        state.muted = muted


@np.errstate(all="ignore")
def _walk(
    order: list[Node],
    totals: dict[Node, Array],
    scope: Scope,
    recorded: bool,
    on_edge: EdgeListener | None,
) -> dict[Node, Tensor]:
    sources = {}
    owned: dict[Node, Array] = {}
    is_private = not recorded and on_edge is None
    for node in reversed(order):
        g = totals.pop(node, None)
        operands, wanted = [], []
        for source in node.inputs:
            operands.append(wrap(source) if recorded else source.value)
            wanted.append(scope in source.scopes)
        if True not in wanted:
            sources[node] = _own_tensor(np.zeros_like(node.value) if g is None else g)
            continue
        if g is None:
            continue
        op: Any = node.op
        out = wrap(node) if recorded else node.value
        if not node.params:  # as the last case, but Python makes this call more quickly
            parts = op.pullback(g, out, operands, wanted)
        elif is_private and 0 < op.in_place_from <= operands[0].size:
            parts = op.pull_in_place(node, g, wanted, totals, owned)
        else:
            parts = op.pullback(g, out, operands, wanted, **node.params)
        if owned:
            owned.pop(node, None)
        for position, part in enumerate(parts):
            if part is None or not wanted[position]:
                continue
            source = node.inputs[position]
            like = source.value
            if not type(part) is type(like) is _DOUBLE and (
                part.shape != like.shape or part.dtype is not like.dtype
            ):
                part = _fit(part, like)
            totals[source] = total = totals[source] + part if source in totals else part
            if on_edge is not None:
                on_edge(node, position, g, part, total)
    return sources


def _own_tensor(g: Array) -> Tensor:
    """A handle that nothing else shares, so that writing to one gradient changes no other."""
    if isinstance(g, Tensor):
        node = read(g)
        result = wrap(rescope(node, recording(node.scopes)))
    else:
        # A broadcast is spread out, or a write through a reshaped view of it would be lost.
        result = wrap(Node(g.copy() if 0 in g.strides else g))
    result._is_result = False
    return result


def _fit(cotangent: Array, like: Array) -> Array:
    """An input that was broadcast was used many times, so it gets the sum over those uses."""
    added = cotangent.ndim - like.ndim
    if added:
        cotangent = cotangent.sum(axis=tuple(range(added)))
    if cotangent.shape != like.shape:
        stretched = tuple(axis for axis, length in enumerate(like.shape) if length == 1)
        cotangent = cotangent.sum(axis=stretched, keepdims=True)
    return cotangent if cotangent.dtype == like.dtype else cotangent.astype(like.dtype)


def checked_cotangent(cotangent: Any, result: Node) -> Tensor:
    """`cotangent` as a tensor of the result's shape and dtype."""
    seed = as_tensor(cotangent, result.value.dtype)
    if seed.shape != result.value.shape:
        raise ValueError(
            f"the cotangent has shape {seed.shape} but the result has shape {result.value.shape}. "
            "Give one weight for each element of the result."
        )
    return seed


def backward(result: Tensor, cotangent: Any) -> None:
    root = read(result)
    if SEVERED in root.scopes:
        raise ValueError(
            "backward reached a result of ag.jit, which keeps no graph. Call backward inside the "
            "compiled function, differentiate it with ag.grad, or .detach() the result."
        )
    if LEAVES not in root.scopes:
        raise ValueError(
            "backward: this tensor does not depend on any tensor with requires_grad=True. Create "
            "its inputs with ag.tensor(..., requires_grad=True), and compute it outside no_grad."
        )
    if Examples in map(type, state.transforms):
        raise TypeError("backward cannot run under ag.vmap. Use ag.vmap(ag.grad(f)).")
    if cotangent is None:
        if root.value.size != 1:
            raise ValueError(
                f"backward needs a scalar, but this tensor has shape {root.value.shape}. Reduce it "
                "with .sum() or .mean(), or pass a cotangent of that shape."
            )
        seed = wrap(Node(np.ones_like(root.value) if result.ndim else result.dtype.type(1)))
    else:
        seed = checked_cotangent(cotangent, root)

    for node, gradient in pull_back([(root, seed)], LEAVES).items():
        leaf = None if node.owner is None else node.owner()
        if leaf is not None and leaf._is_leaf:
            with _accumulating:
                earlier = leaf.grad
                total = gradient if earlier is None else _own_tensor(earlier.detach() + gradient)
                set_grad(leaf, total)
