"""Works out what the user passed to a composite operation, from the primitives that it left."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from .._core import Array, Node
from .._ops.elementwise import where
from .model import Box, Kind, Link

PRODUCTS = {"matmul", "dot"}
JOINS = {"concatenate", "concat", "stack", "hstack", "vstack", "column_stack"}
# These use each argument once, so every value that enters them is one.
_POSITIONAL = {*PRODUCTS, *JOINS, "inner", "outer", "vdot", "linear"}
LOSSES = {"cross_entropy", "binary_cross_entropy_with_logits", "mse_loss", "l1_loss"}
_MOST_INNER_CONSTANTS = 3


def connect(box: Box, box_of: Callable[[Node], Box]) -> dict[tuple[Node, int], Link]:
    """Link `box` to its operands. Returns the link that each edge of a primitive belongs to."""
    entries = _entries(box, box_of)
    has_own_mask = box.node.op is where and box.operation != "where"  # as clip has
    is_positional = (len(box.inner) == 1 and not has_own_mask) or box.operation in _POSITIONAL
    if not is_positional:
        hidden = _working_constants(box, [source for _, _, source in entries])
        entries = [entry for entry in entries if entry[2] not in hidden]
        # The order of the arguments is not recorded. This is the likeliest.
        entries.sort(key=lambda entry: _likely_place(entry[2], box))
    links: dict[Box, Link] = {}
    link_at = {}
    for node, position, source in entries:
        if is_positional or source not in links:  # x * x uses x twice, but var(x) takes it once
            links[source] = link = Link(source, box, len(box.inputs))
            box.inputs.append(link)
            box.operands.append(source)
            source.uses.append(link)
        link_at[node, position] = links[source]
    if box.operation in (*PRODUCTS, "linear") and len(box.inner) > 1:
        _restore_vector(box)
    return link_at


def _likely_place(source: Box, box: Box) -> tuple[bool, bool, int]:
    """A layer takes its input before its weights, and a function its variables before constants."""
    is_weight = source.kind is Kind.PARAMETER and any(call.is_cluster for call in box.frames)
    return is_weight, not source.tracked, source.node.serial


def _entries(box: Box, box_of: Callable[[Node], Box]) -> list[tuple[Node, int, Box]]:
    """The edges that enter `box`, from left to right as in a written expression."""
    found, seen = [], {box.node}
    pending = [(box.node, position) for position in range(len(box.node.inputs))][::-1]
    while pending and box.inner:
        node, position = pending.pop()
        source = node.inputs[position]
        if box_of(source) is not box:
            found.append((node, position, box_of(source)))
        elif source not in seen:
            seen.add(source)
            pending += [(source, position) for position in range(len(source.inputs))][::-1]
    return found


def _working_constants(box: Box, sources: list[Box]) -> set[Box]:
    """The constants that a composite made for itself, such as the count in a mean.

    An array that the user passed in also becomes a node inside the call. It is told apart by
    having varied elements, and by being made in the call itself and not in one nested deeper.
    """
    call = box.node.call
    enclosing = []
    while call is not None and call not in box.frames:
        enclosing.append(call)
        call = call.parent
    distinct = list(dict.fromkeys(sources))
    inside = []
    for source in distinct:
        call = source.node.call
        while call is not None and call not in enclosing:
            call = call.parent
        if call is not None and not source.tracked and not source.name:
            inside.append(source)
    if box.operation in LOSSES:  # the target, unless it came in as a tensor
        arrays = [x for x in inside if x.value.ndim and len(distinct) - len(inside) == 1]
        given = sorted(arrays, key=lambda x: x.node.serial)[:1]
    else:
        given = [x for x in inside if x.node.call is enclosing[-1] and _is_varied(x.value)]
    return set(inside) - set(given if len(given) <= _MOST_INNER_CONSTANTS else ())


def _is_varied(x: Array) -> bool:
    return x.size > 1 and x.dtype.kind != "b" and bool(np.any(x != x.flat[0]))


def _restore_vector(box: Box) -> None:
    """A product makes a matrix of a vector, and a constant keeps no record of having been one."""
    product = next((node for node in box.inner if node.op and node.op.name == "matmul"), None)
    factors = box.operands[:2]
    if product is None or max(x.value.ndim for x in factors) > 2:
        return
    vectors = product.value.ndim - box.value.ndim - sum(x.value.ndim == 1 for x in factors)
    for position, factor in enumerate(factors):
        shape = factor.value.shape
        if vectors == 1 and not factor.tracked and len(shape) == 2 and shape[position] == 1:
            factor.node = Node(factor.value.ravel())
