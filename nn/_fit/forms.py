"""Tells rows from ready batches and from a model's arguments, which may all be nested lists."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

import autograd_core as ag

from .columns import is_sparse
from .data import Source
from .inputs import accepts, is_array, length

FOR_BATCHES = "If they are batches, pass `lambda: batches`."
FOR_ARGUMENTS = "If they are the model's arguments, pass them in a dict."


def gives_batches(data: Any, has_targets: bool = True) -> bool:
    """Whether the user's data is a stream, and not `(x, y)` or, without targets, `x`."""
    if isinstance(data, Source | Mapping | str | bytes | type | range | memoryview):
        return False
    if isinstance(data, tuple | list):
        return _lists_batches(data) if has_targets else _lists_inputs(data)
    if is_sparse(data) or hasattr(data, "__array__") or hasattr(data, "__array_interface__"):
        return False
    if not has_targets and is_indexed(data):
        return bool(len(data)) and _lists_inputs([data[0]])
    return isinstance(data, Iterable) or is_indexed(data) or callable(data)


def _lists_batches(data: Any) -> bool:
    if len(data) not in (2, 3):
        return not data or isinstance(data[0], tuple | list | Mapping)
    if not all(map(_is_pair, data)):
        return False
    # Two batches are nested like an x and a y of two rows each, but rows have equal shapes.
    holds_arrays = isinstance(data, list) and all(is_array(item[1]) for item in data)
    return holds_arrays or not all(map(_is_rectangular, data))


def _lists_inputs(data: Any) -> bool:
    """Whether a list holds `(x, y)` batches or dicts. A list of arrays holds the rows of `x`."""
    first = data[0] if data else None
    if isinstance(first, Mapping):
        return True
    if not isinstance(first, tuple | list) or not 0 < len(first) <= 3:
        return False
    if not (is_array(first[-1]) or _is_pair(first)):
        return False
    return not _is_rectangular(first) or len(getattr(first[0], "shape", ())) > 1


def _is_pair(item: Any) -> bool:
    if not isinstance(item, tuple | list) or len(item) not in (2, 3):
        return False
    return all(isinstance(part, Mapping) or length(part) is not None for part in item)


def _is_rectangular(item: Any) -> bool:
    try:
        return len(set(map(np.shape, item))) == 1
    except ValueError:
        return False


def is_indexed(data: Any) -> bool:
    return hasattr(data, "__getitem__") and hasattr(data, "__len__")


def may_be_rows(batches: Any) -> bool:
    """Whether two batches can also be read as `(x, y)`, each a list of two or three rows."""
    if not isinstance(batches, tuple | list) or len(batches) != 2:
        return False
    return all(map(stacked_shape, batches)) and len(batches[0]) == len(batches[1])


def may_be_arguments(x: Any, model: Any) -> bool:
    """Whether arrays that stack can also be read as the model's arguments."""
    return isinstance(x, tuple) and all(map(is_array, x)) and accepts(model, len(x))


def has_mask(x: Any) -> bool:
    """Whether a tuple mixes truth values with numbers, which the rows of one input do not."""
    if not isinstance(x, tuple):
        return False
    return len({"bool" in str(each.dtype) for each in x if hasattr(each, "dtype")}) > 1


def stacked_shape(x: Any) -> tuple[int, ...] | None:
    """The shape of `np.array(x)`, without making it, or None if that is no array of numbers."""
    if isinstance(x, Sequence) and not isinstance(x, str):
        shapes = set(map(stacked_shape, x))
        shape = shapes.pop() if len(shapes) == 1 else None
        return None if shape is None else (len(x), *shape)
    is_dense = np.isscalar(x) or (hasattr(x, "shape") and not is_sparse(x))
    return tuple(getattr(x, "shape", ())) if is_dense else None


def runs(trial: Callable[[], Any]) -> bool:
    """Whether the model takes the data in one of its readings. The trial uses no random numbers."""
    stream = ag.random.get_state()
    try:
        with ag.no_grad(), np.errstate(all="ignore"):
            trial()
    except Exception:
        return False
    finally:
        ag.random.set_state(stream)
    return True


def doubt(caller: str, name: str, fix: str) -> str:
    """The warning for data that the model takes in both readings."""
    return (
        f"{caller} reads the arrays in {name} as rows, since their shapes are equal. {fix} If they "
        "are rows, stack them with np.array."
    )
