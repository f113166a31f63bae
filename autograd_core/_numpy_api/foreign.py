"""What other libraries' arrays carry, and what those libraries ask. They are not imported."""

import functools
import operator
import sys
from collections.abc import Callable
from types import FrameType, MethodType
from typing import Any

import numpy as np

_LABELLED = {"DataArray", "DataFrame", "Index", "Series", "Variable"}


def _library(kind: type) -> str | None:
    packages = [base.__module__.partition(".")[0] for base in kind.__mro__]
    return next((name for name in ("pandas", "xarray", "polars") if name in packages), None)


def library_of(x: Any) -> str | None:
    return _library(type(x))


def _has_labels(kind: type) -> bool:
    names = {base.__name__ for base in kind.__mro__}
    return _library(kind) in ("pandas", "xarray") and not names.isdisjoint(_LABELLED)


def has_labels(x: Any) -> bool:
    return IS_FOREIGN[type(x)] and _has_labels(type(x))


class _ForeignTypes(dict[type, bool]):
    """For each type, whether it has labels or units. Every operator looks here."""

    def __missing__(self, kind: type) -> bool:
        has_units = hasattr(kind, "unit") or hasattr(kind, "units")
        is_special = hasattr(kind, "__array__") and (has_units or _library(kind) == "polars")
        self[kind] = found = _has_labels(kind) or is_special
        return found


IS_FOREIGN = _ForeignTypes()


def holding(like: Any, values: Any) -> Any:
    """An object with the labels of `like` and the given values."""
    if library_of(like) == "xarray":
        return like.copy(deep=False, data=values)
    pandas = sys.modules["pandas"]
    if isinstance(like, pandas.Index):
        return pandas.Index(values)
    return (pandas.Series if like.ndim == 1 else pandas.DataFrame)(values, *like.axes)


def named_axes(like: Any) -> list[tuple[Any, Any]]:
    """The name and the index of each axis. Either may be None."""
    if library_of(like) == "xarray":
        return [(name, getattr(like, "indexes", {}).get(name)) for name in like.dims]
    return [(None, index) for index in getattr(like, "axes", [None])]


def first_along(like: Any, axis: int) -> Any:
    """The first slice along an axis, which has the labels of the other axes."""
    if like.ndim < 2 or not like.shape[axis]:
        return None
    key = (slice(None),) * (axis % like.ndim) + (0,)
    return like[key] if library_of(like) == "xarray" else like.iloc[key]


def positions(likes: dict[int, Any], place: int) -> Any:
    """Where each element of the result lies in one operand, as its library pairs them."""
    terms = [
        holding(like, np.arange(like.size, dtype=float).reshape(like.shape) * (other == place))
        for other, like in likes.items()
    ]
    return functools.reduce(operator.add, terms)


def ends_with(a: Any, b: Any) -> bool:
    """Whether the last axes of `a` are those of `b`, so that broadcasting pairs them by label."""
    last = slice(a.ndim - b.ndim, None)
    return a.shape[last] == b.shape and all(map(same_axis, named_axes(a)[last], named_axes(b)))


def same_axis(a: Any, b: Any) -> bool:
    (name, index), (other_name, other) = a, b
    return name == other_name and (index is other or (index is not None and index.equals(other)))


def is_at_its_position(label: int, like: Any) -> bool:
    """Whether `like[label]` is the element that an array has there."""
    if like.ndim > 1 or library_of(like) == "xarray":
        return like.ndim == 1
    index = named_axes(like)[0][1]
    return index is None or (index.is_unique and 0 <= label < len(index) and index[label] == label)


def admit_plain_arrays(frame: FrameType) -> None:
    """Let SciPy take NumPy's arrays beside a tensor, if `frame` is choosing a namespace for it.

    With SCIPY_ARRAY_API set, SciPy lists the namespace of each argument, NumPy's first, and refuses
    two. The tensor's can stand for both, since each of its functions takes plain arrays.
    """
    if not str(frame.f_globals.get("__name__")).startswith("scipy."):
        return
    found = frame.f_locals.get("namespaces")
    if isinstance(found, set):
        found -= {x for x in found if x.__name__.rpartition(".")[2] == "numpy"}


class SolverMethod:
    """A method that only `scipy.sparse.linalg` sees, so that it takes a tensor as an operator.

    It then gets the products of a constant, and the usual refusal from those of a tracked tensor.
    """

    def __init__(self, function: Callable[[Any, Any], Any]) -> None:
        self.function = function

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        if instance is None:
            return self
        if not str(sys._getframe(1).f_globals.get("__name__")).startswith("scipy.sparse.linalg."):
            raise AttributeError(f"a tensor has no .{self.name}. Multiply with @.")
        return MethodType(self.function, instance)
