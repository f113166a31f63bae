"""How values enter and leave a transform."""

from __future__ import annotations

from numbers import Number
from typing import Any

import numpy as np

from .._core import (
    Scope,
    is_differentiable,
    keeps_graph,
    open_scopes,
    permanent_scopes,
    read,
    recording,
    rescope,
    wrap,
)
from .._ir.records import declares_int, is_record
from .._ir.tree import Test, flatten, holding, is_not_numeric, never, unflatten
from .._numpy_api.array_tensor import ArrayTensor, class_of_results, like_array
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
            f"ag.{transform} differentiates by numbers, arrays and tensors, or lists, tuples, "
            f"dicts and dataclasses of them, but got a {type(value).__name__}. Put its arrays in a "
            "dict, or leave it out of argnums."
        )
    result = as_tensor(value, float if value.__class__ is int else None)
    if not is_differentiable(result.dtype):
        raise TypeError(
            f"ag.{transform} can only differentiate by floating-point values, but an argument is "
            f"{result.dtype}. Convert it with .astype(float), or leave it out of argnums."
        )
    return result


def has_no_gradient(value: Any, kind: type, name: str) -> bool:
    """Whether this field of a dataclass is a setting. An int is one only if it is declared so."""
    if is_not_numeric(value):
        return True
    dtype = getattr(value, "dtype", None)
    if isinstance(value, bool) or dtype == np.bool_:
        return True
    is_integer = isinstance(value, int) or getattr(dtype, "kind", None) in ("i", "u")
    return is_integer and declares_int(kind, name)


def _is_in_transform(x: Any) -> bool:
    return isinstance(x, Tensor) and not x._node.scopes & open_scopes <= permanent_scopes


holds_any_tensor = holding(lambda x: isinstance(x, Tensor))
# Any other dataclass that is given to a user's own operation is a setting, and is left whole.
holds_transformed = holding(_is_in_transform)


def any_tensor(tree: Any, opens: Test = holds_any_tensor) -> bool:
    return any(isinstance(leaf, Tensor) for leaf in flatten(tree, opens)[0])


def tensor_class(tree: Any, opens: Test = holds_any_tensor) -> type[Tensor] | None:
    """For `leave`: the class of the results for these arguments, if there is a tensor in them."""
    return class_of_results(flatten(tree, opens)[0])


def leave(tree: Any, result_class: type[Tensor] | None, opens: Test = holds_any_tensor) -> Any:
    """A transform's results: plain NumPy, unless tensors came in or something still tracks them."""

    def convert(leaf: Any) -> Any:
        if not isinstance(leaf, Tensor):
            return leaf
        node = read(leaf)
        scopes = recording(node.scopes)
        if result_class or keeps_graph(scopes):
            result = wrap(rescope(node, scopes))
            return like_array(result) if result_class is ArrayTensor else result
        return np.array(node.value)[()] if node.value.ndim == 0 else np.array(node.value, order="C")

    leaves, structure = flatten(tree, opens, never)
    return unflatten(structure, map(convert, leaves))


def dataclasses_to_differentiate(args: Any) -> Test:
    """For a tool that takes every float it finds: the test of which dataclasses to look into.

    One that holds only single numbers is a configuration, unless there are no other floats.
    """
    leaves = flatten(args, never)[0]
    has_floats = any(map(_is_float, flatten(args, holding(_is_float_array))[0]))
    opens = holding(_is_float_array) if has_floats else holding(_is_float)
    return opens if any(is_record(type(x)) and opens(x) for x in leaves) else never


def _is_float_array(x: Any) -> bool:
    return isinstance(x, Tensor | np.ndarray) and is_differentiable(x.dtype)


def _is_float(x: Any) -> bool:
    return _is_float_array(x) or isinstance(x, float | complex | np.inexact)
