"""How values enter and leave a transform."""

from __future__ import annotations

from numbers import Number
from typing import Any

import numpy as np

from .._core import Scope, is_differentiable, keeps_graph, read, recording, rescope, wrap
from .._ir.tree import flatten, tree_map
from .._numpy_api.tensor import Tensor, as_tensor


def enter(value: Any, scope: Scope) -> Tensor:
    """One argument on a fresh node, at which `scope` begins."""
    source = as_tensor(value)
    node = read(source)
    fresh = rescope(node, recording(node.scopes) | {scope})
    fresh.name = node.name
    return wrap(fresh)


def differentiable(value: Any, transform: str) -> Tensor:
    """One argument as a floating-point tensor. Python ints count as floats, as in `ag.tensor`."""
    if not isinstance(value, Number) and not hasattr(value, "__array__"):
        raise TypeError(
            f"ag.{transform} differentiates by numbers, arrays and tensors, or lists, tuples and "
            f"dicts of them, but got a {type(value).__name__}. Put its arrays in a dict, or leave "
            "it out of argnums."
        )
    result = as_tensor(value, float if value.__class__ is int else None)
    if not is_differentiable(result.dtype):
        raise TypeError(
            f"ag.{transform} can only differentiate by floating-point values, but an argument is "
            f"{result.dtype}. Convert it with .astype(float), or leave it out of argnums."
        )
    return result


def any_tensor(tree: Any) -> bool:
    return any(isinstance(leaf, Tensor) for leaf in flatten(tree)[0])


def leave(tree: Any, keep_tensors: bool) -> Any:
    """A transform's results: plain NumPy, unless tensors came in or something still tracks them."""

    def convert(leaf: Any) -> Any:
        if not isinstance(leaf, Tensor):
            return leaf
        node = read(leaf)
        scopes = recording(node.scopes)
        if keep_tensors or keeps_graph(scopes):
            return wrap(rescope(node, scopes))
        return np.array(node.value)[()] if node.value.ndim == 0 else np.array(node.value, order="C")

    return tree_map(convert, tree)
