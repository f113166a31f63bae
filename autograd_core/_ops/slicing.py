"""Reading and replacing a slice. A loop of these costs only as much as the slices themselves."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._graph import Array, Node, state
from .._numpy_api.tensor import Tensor
from .._primitive import Primitive, Totals, identity, linear
from .shape import batch_all

Key = tuple[Any, ...]  # ints, slices, None and Ellipsis
LARGE = 512  # elements
_BATCH = (slice(None),)


class _Slicing(Primitive):
    """Keeps a loop of `y[i + 1] = f(y[i])` from holding every version of a large `y`.

    These rules need only the shape of `y`. So a write's node keeps no values: they hang on an
    identity node after it, which later reads and writes step over, and which so dies with the
    tensor unless some other operation has used it.
    """

    in_place_from = LARGE

    def __call__(self, *args: Any, **params: Any) -> Array:
        result = super().__call__(*args, **params)
        if not isinstance(result, Tensor) or not result._node.inputs:
            return result
        node, whole = result._node, result._node.inputs[0]
        if whole.value.size < LARGE or state.observer is not None:  # tracers need every value
            return result
        if is_stepped_over(whole):
            node.inputs = (whole.inputs[0], *node.inputs[1:])
            if self is get_slice and 8 * node.value.size < whole.value.size:
                node.value = node.value.copy()  # as a view, it would keep this version alive
        if self is set_slice:
            result._node = Node(node.value, node.scopes, identity, (node,))
            node.value = np.broadcast_to(node.value.dtype.type(0), node.value.shape)
        return result

    def pull_in_place(
        self, node: Node, g: Array, wanted: list[bool], totals: Totals, owned: Totals
    ) -> list[Array]:
        whole, key = node.inputs[0], node.params["key"]
        if self is get_slice:
            total: Array = totals.get(whole)
            if total is None or total is not owned.get(whole):
                like = whole.value
                total = np.zeros(like.shape, like.dtype) if total is None else np.array(total)
                totals[whole] = owned[whole] = total
            total[key] += g
            return [None]
        part = g[key].copy()
        rest: Array = g if g is owned.get(node) else np.array(g)
        rest[key] = 0
        if wanted[0]:
            owned[whole] = rest
        return [rest, part]


def is_stepped_over(node: Node) -> bool:
    """Whether this is the identity node that holds the values of a write."""
    if node.op is not identity or node.owner is not None:
        return False
    return node.inputs[0].op is set_slice and node.inputs[0].scopes == node.scopes


get_slice: Primitive = _Slicing(
    "index",
    lambda x, key: x[key],
    linear(lambda g, x, key: set_slice(np.zeros(x.shape, g.dtype), g, key=key)),
    lambda inputs, batched, key: get_slice(inputs[0], key=_BATCH + key),
    write_back=lambda base, view, key: set_slice(base, view, key=key),
)


def _set_slice(x: Array, part: Array, key: Key) -> Array:
    result = x if x is state.spare else np.array(x)
    result[key] = part
    return result


# `part` has the dtype of `x` and exactly the shape of `x[key]`.
set_slice: Primitive = _Slicing(
    "assign",
    _set_slice,
    lambda g, out, inputs, wanted, key: (
        set_slice(g, np.zeros(inputs[1].shape, g.dtype), key=key) if wanted[0] else None,
        get_slice(g, key=key) if wanted[1] else None,
    ),
    lambda inputs, batched, key: set_slice(*batch_all(inputs, batched), key=_BATCH + key),
)
