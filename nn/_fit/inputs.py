"""`x` in its three forms: one array, a tuple of the model's arguments, or a dict of keywords."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from .._layers.module import Module

Inputs: TypeAlias = Any  # an array, or a tuple or a dict of them


def call(model: Callable[..., Any], x: Inputs) -> Any:
    if type(x) is tuple:
        return model(*x)
    return model(**x) if type(x) is dict else model(x)


def owner_of(function: Any) -> Any:
    """The object of a method, also inside a partial. Any other function is its own owner."""
    function = function.func if isinstance(function, functools.partial) else function
    return getattr(function, "__self__", function)


def members(x: Inputs) -> Sequence[Any]:
    if type(x) is tuple:
        return x
    return list(x.values()) if type(x) is dict else (x,)


def labelled(x: Inputs) -> list[tuple[str, Any]]:
    """The members with their names in messages."""
    if type(x) not in (tuple, dict):
        return [("x", x)]
    return [(f"x[{key!r}]", each) for key, each in (x.items() if type(x) is dict else enumerate(x))]


def with_each(function: Callable[[Any], Any], batch: Sequence[Any]) -> list[Any]:
    """`(x, y)` and any weights, with `function` of each array in its place."""
    x = batch[0]
    if type(x) is tuple:
        x = tuple(map(function, x))
    else:
        x = {key: function(x[key]) for key in x} if type(x) is dict else function(x)
    return [x, *map(function, batch[1:])]


def read_inputs(
    x: Any,
    where: str,
    convert: Callable[[Any, str], Any],
    model: Any,
    rows: int | None = None,
    is_batch: bool = False,
) -> Inputs:
    """The user's `x`, with `convert(member, label)` of each member. `y` has this many `rows`."""
    if isinstance(x, Mapping) and not is_array(x):  # one of SciPy's sparse formats is a dict
        if not x or not all(isinstance(key, str) for key in x):
            raise TypeError(
                f"x{where} is a dict, so its keys must be the names of the model's arguments, but "
                f"they are {list(x)}."
            )
        return {key: convert(x[key], f"x[{key!r}]{where}") for key in x}
    if isinstance(x, tuple | list) and x and _holds_arguments(x, model, rows, is_batch):
        return tuple(convert(each, f"x[{i}]{where}") for i, each in enumerate(x))
    return convert(x, f"x{where}")


def _holds_arguments(x: Sequence[Any], model: Any, rows: int | None, is_batch: bool) -> bool:
    """A tuple or a list may also hold the rows of one input. A `DataLoader` gives only lists."""
    if length(x[0]) is None:
        return False
    if rows is not None and rows != len(x) and all(length(each) == rows for each in x):
        return True
    if not accepts(model, 1):
        return True
    if not all(map(is_array, x)) or not accepts(model, len(x)):
        return False
    return is_batch or (isinstance(x, tuple) and rows != len(x))


def accepts(model: Any, count: int) -> bool:
    """Whether the model may take so many positional arguments."""
    if isinstance(model, Module) and type(model).__call__ is Module.__call__:
        model = model.forward
    try:
        if inspect.ismethod(model) and inspect.isfunction(model.__func__):
            signature, count = _method_signature(model.__func__), count + 1
        else:
            signature = inspect.signature(model)
    except (TypeError, ValueError):  # there is no model, or it has no signature
        return True
    try:
        signature.bind(*range(count))
    except TypeError:
        return False
    return True


_method_signature = functools.lru_cache(maxsize=8)(inspect.signature)  # asked for each batch


def is_array(x: Any) -> bool:
    """Whether `x` is an array with rows, from any library."""
    return bool(getattr(x, "shape", None))


def length(x: Any) -> int | None:
    if is_array(x):
        return int(x.shape[0])
    return len(x) if isinstance(x, tuple | list | range) else None
