"""Which elements of one operation's inputs and result bear on one another. Masks are boolean."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from .._core import Array, Node, is_differentiable, unbroadcast
from .._ops.elementwise import Elementwise, where
from .snapshot import apply_rule

# Ordinary numbers to put in place of candidates. Nearly every function is finite at one of them.
HARMLESS = (0.7, 1.3)


def bad(x: Array) -> Array:
    return ~np.isfinite(x)


def first(mask: Array) -> tuple[int, ...]:
    return tuple(int(i) for i in np.unravel_index(np.argmax(mask), np.shape(mask)))


def replaced(x: Array, candidates: Callable[[Array], Array], fill: float) -> Array:
    return np.where(candidates(x), x.dtype.type(fill), x) if is_differentiable(x.dtype) else x


def attempt(compute: Callable[[], Array], otherwise: Any) -> Array:
    """Operations are rerun here on made-up values, which they may reject in any way."""
    try:
        return compute()
    except Exception:
        return otherwise


def rerun(node: Node, values: list[Array]) -> Array:
    assert node.op is not None
    return node.op.value(*values, **node.params)


def _ordinary_inputs(node: Node) -> list[Array]:
    return [replaced(x.value, lambda x: bad(x) | (x == 0), HARMLESS[0]) for x in node.inputs]


def feeding(node: Node, position: int, mask: Array) -> Array:
    """The elements of one input that the result's elements in `mask` are computed from."""
    op, x = node.op, node.inputs[position].value
    assert op is not None
    everything = np.ones(x.shape, bool)
    if isinstance(op, Elementwise):
        if op is where and position:
            mask = mask & (node.inputs[0].value.astype(bool) == (position == 1))
        return unbroadcast(mask, everything)
    if not op.builtin:  # a user's own rule is no guide to their function
        return everything
    if "keepdims" in node.params:
        kept = mask if node.params["keepdims"] else np.expand_dims(mask, node.params["axes"])
        return everything & kept

    def by_derivative() -> Array:
        marked = np.where(mask, np.nan, 0).astype(node.value.dtype)
        part = apply_rule(node, position, marked, _ordinary_inputs(node))
        return unbroadcast(part != 0, everything)

    if op.expands and "axis" in node.params:
        return everything & mask.any(node.params["axis"], keepdims=True)
    return attempt(by_derivative, everything)


def fed(node: Node, position: int, mask: Array) -> Array:
    """The elements of the result that are computed from one input's elements in `mask`."""
    everything = np.ones(node.value.shape, bool)
    if isinstance(node.op, Elementwise):
        return everything & mask
    values = _ordinary_inputs(node)
    values[position] = np.where(mask, np.nan, values[position])
    marked = attempt(lambda: np.isnan(rerun(node, values)), everything)
    return marked if marked.any() else everything
