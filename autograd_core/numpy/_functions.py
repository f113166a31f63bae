"""NumPy's functions, with tensors found wherever they stand among the arguments."""

from __future__ import annotations

import functools
import pkgutil
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._core import read
from .._numpy_api.array_tensor import NEEDS_RULE, ArrayTensor, can_hold, in_numpy
from .._numpy_api.tensor import Tensor, as_tensor

# To these a list is several arrays, which may differ in shape. NumPy looks at its items, but
# only `np.block` looks inside those.
_TAKING_SEQUENCES = {
    *(np.block, np.choose, np.column_stack, np.concatenate, np.dstack, np.histogram2d),
    *(np.histogramdd, np.hstack, np.lexsort, np.linalg.multi_dot, np.piecewise),
    *(np.ravel_multi_index, np.select, np.stack, np.vstack),
}
# These write to their first argument, so a copy of it will not do.
_WRITING = {np.copyto, np.fill_diagonal, np.place, np.put, np.put_along_axis, np.putmask}


class Function:
    """One of NumPy's functions. It is no Python function, which a class would bind as a method."""

    __wrapped__: Any
    place: tuple[str, str]  # its module and its name there

    def __init__(self, function: Any, apply: Callable[..., Any]) -> None:
        functools.update_wrapper(self, function, updated=())
        self._apply = apply

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._apply(self.__wrapped__, args, kwargs)

    def __repr__(self) -> str:
        return repr(self.__wrapped__)

    def __reduce__(self) -> tuple[Any, ...]:
        return pkgutil.resolve_name, (":".join(self.place),)


class Ufunc(Function):
    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        """`isinstance` accepts this class besides the real one."""
        return np.ufunc

    def __getattr__(self, name: str) -> Any:
        found = getattr(self.__wrapped__, name)
        is_method = name in ("accumulate", "outer", "reduce", "reduceat")
        return functools.partial(_call_method, found) if is_method else found


def _call_method(method: Any, /, *args: Any, **kwargs: Any) -> Any:
    return call(method, args, kwargs)


def call(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    given = (*args, *kwargs.values()) if kwargs else args
    is_tracked = False
    for x in given:
        if type(x) is list or type(x) is tuple:
            break
        is_tracked = is_tracked or (isinstance(x, Tensor) and bool(x._node.scopes))
    else:
        if is_tracked and isinstance(given[0], Tensor):  # the commonest call under a transform
            return function(*args, **kwargs)
    if not (tensors := tensors_among(given)):
        return function(*args, **kwargs)

    acts_as_array = ArrayTensor in map(type, tensors)
    if acts_as_array and (result := in_numpy(function, args, kwargs)) is not NEEDS_RULE:
        return result
    try:
        return by_rule(function, args, kwargs)
    except (TypeError, NotImplementedError):  # with no gradient to lose, no rule is needed
        if acts_as_array or (result := in_numpy(function, args, kwargs)) is NEEDS_RULE:
            raise
        return result


def by_rule(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Call `function` with tensors in the places where NumPy looks for them."""
    if function not in _TAKING_SEQUENCES:
        args = tuple(map(_stacked, args))
        kwargs = {name: x if name == "out" else _stacked(x) for name, x in kwargs.items()}
    elif function is not np.block:
        args = tuple(map(_each_stacked, args))
        kwargs = {name: _each_stacked(x) for name, x in kwargs.items()}
    if args and function not in _WRITING:
        is_list = type(args[0]) in (list, tuple) and function not in _TAKING_SEQUENCES
        if is_list or can_hold(args[0]):
            args = as_tensor(args[0]), *args[1:]
        elif function is np.select:  # NumPy does not look at its default
            args = [*map(as_tensor, args[0])], *args[1:]
    return function(*args, **kwargs)


def _stacked(x: Any) -> Any:
    """A list of constants is left, since it may be a shape or several axes."""
    is_tracked = type(x) in (list, tuple) and any(read(item).scopes for item in tensors_among(x))
    return as_tensor(x) if is_tracked else x


def _each_stacked(x: Any) -> Any:
    return type(x)(map(_stacked, x)) if type(x) in (list, tuple) else x


def tensors_among(items: Sequence[Any], depth: int = 0) -> list[Tensor]:
    """Also those in nested lists."""
    if depth > 64:
        raise ValueError("these lists are nested more than 64 deep, or one contains itself.")
    found = []
    if len(items) < 8 or not set(map(type, items)).issubset(np.ScalarType):  # quick on plain data
        for x in items:
            if isinstance(x, Tensor):
                found.append(x)
            elif isinstance(x, (list, tuple)):
                found += tensors_among(x, depth + 1)
    return found
