"""A transformed function gets copies of its arguments. These keep their labels and their layout.

A copy does not share writes with its original. Where that could change the answer, this warns.
"""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._capture.reach import within_reach
from .._core import Array, read, state
from .._ir.tree import Structure, flatten, never, unflatten
from .._mutation.gaps import has_gaps, with_gaps
from .._numpy_api.arguments import is_traced
from .._numpy_api.foreign import IS_FOREIGN
from .._numpy_api.labelled import with_labels_of
from .._numpy_api.tensor import Tensor
from .._numpy_api.warning import warn

# By id. An enclosing transform made these tensors, and only it knows what their originals overlap.
_written_in_copy: weakref.WeakValueDictionary[int, Tensor] = weakref.WeakValueDictionary()


def _base_of(x: Tensor) -> Tensor:
    return x if x._view is None else x._view.base


def was_written_in_copy(x: Tensor) -> bool:
    """Whether an inner transform was passed `x` or a view of it, and its function wrote to that."""
    return id(_base_of(x)) in _written_in_copy


def call_on_stand_ins(
    f: Callable[..., Any],
    structure: Structure,
    originals: Sequence[Any],
    stand_ins: Sequence[Any],
    transform: str,
    axes: Sequence[int | None] | None = None,
) -> Any:
    """`f(*unflatten(structure, stand_ins))`. A stand-in with an axis is one slice along it."""
    given = list(stand_ins)
    watched: list[tuple[Any, ...]] = []
    for place, (original, x) in enumerate(zip(originals, stand_ins, strict=True)):
        axis = axes[place] if axes else None
        if x is original:
            continue
        if isinstance(original, Tensor):
            if has_gaps(read(x).value) and not is_traced(x):
                given[place] = x = with_gaps(x, read(x).value)
            watched.append((place, x, read(x), original, read(original).value))
        elif type(original) is np.ndarray and original.size:
            source = original if axis is None else np.moveaxis(original, axis, 0)[0]
            before = read(x).value
            given[place] = x = x if source.flags.forc else with_gaps(x, source)
            watched.append((place, x, read(x), source, before))
        if IS_FOREIGN[type(original)]:
            given[place] = with_labels_of(original, x, axis)

    result = f(*unflatten(structure, given))

    for place, x, node, source, before in watched:
        is_shared = False
        if read(x) is not node or was_written_in_copy(x):
            if isinstance(originals[place], Tensor) and state.transforms:
                base = _base_of(originals[place])
                _written_in_copy[id(base)] = base
            others = itertools.chain(originals[:place], originals[place + 1 :], within_reach([f]))
            is_shared = any(_overlap(originals[place], other) for other in others)
        if is_shared or _has_changed(source, before):
            _warn_of_sharing(f"ag.{transform}")
    return result


def watching_shared(f: Callable[..., Any], name: str, arguments: Any) -> Callable[..., Any]:
    """`f`, for a call on copies of `arguments`. If some overlap, it warns of a write to those."""
    pairs = itertools.combinations(enumerate(flatten(arguments, never)[0]), 2)
    shared = {place for (i, a), (j, b) in pairs if _overlap(a, b) for place in (i, j)}

    def watched(*args: Any, **kwargs: Any) -> Any:
        leaves = flatten((args, kwargs), never)[0]
        before = {place: np.array(leaves[place]) for place in shared}
        result = f(*args, **kwargs)
        if any(_has_changed(np.asarray(leaves[place]), old) for place, old in before.items()):
            _warn_of_sharing(name)
        return result

    return watched if shared else f


def _warn_of_sharing(name: str) -> None:
    warn(
        f"{name}: the function wrote to memory that an argument shares with another argument, or "
        "with an array from outside. It works on copies of its arguments, so the write shows in "
        "only one of them. Pass x.copy(), or write a = a + b instead of a += b."
    )


def _overlap(a: Any, b: Any) -> bool:
    is_pair = any(
        isinstance(a, kind) and issubclass(type(b), kind) for kind in (np.ndarray, Tensor)
    )
    return is_pair and bool(a.ndim) and np.shares_memory(a, b)


def _has_changed(x: Array, before: Array) -> bool:
    now = read(x).value if isinstance(x, Tensor) else x
    if now is before or (now.nbytes <= 4096 and now.tobytes() == before.tobytes()):
        return False
    return not (np.array_equal(now, before) or np.array_equal(now, before, equal_nan=True))
