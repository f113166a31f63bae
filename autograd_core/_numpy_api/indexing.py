"""`t[key]` and `t[key] = value` for every kind of key."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from .._core import LEAVES, Array, read, state, wrap
from .._mutation.views import View, view
from .._mutation.writes import write
from .._ops import indexing as ops
from .._ops.shape import broadcast_to, reshape, transpose
from .._ops.slicing import get_slice, set_slice
from .arguments import concrete, index_array, is_traced, require
from .dispatch import RULES
from .labels import composite
from .promotion import as_integer
from .tensor import Tensor, as_tensor
from .warning import warn


def _entries(key: Any) -> tuple[tuple[Any, ...], bool]:
    """`key` as ints, slices, None, Ellipsis and tensors, and whether it has no tensor."""
    entries, is_basic = [], True
    for entry in key if isinstance(key, tuple) else (key,):
        if type(entry) is int or entry is None or entry is Ellipsis:
            pass
        elif type(entry) is slice:
            bounds = entry.start, entry.stop, entry.step
            entry = slice(*[None if n is None else operator.index(n) for n in bounds])
        elif isinstance(entry, np.integer) or (
            isinstance(entry, Tensor) and _is_known_integer(entry)
        ):
            entry = int(entry)
        else:
            entry, is_basic = index_array(entry), False
        entries.append(entry)
    return tuple(entries), is_basic


def _is_known_integer(entry: Tensor) -> bool:
    return _is_integer_scalar(entry) and not is_traced(entry)


def _is_integer_scalar(entry: Tensor) -> bool:
    return entry._is_result and not entry.shape and entry.dtype.kind in "iu"


class Selection:
    """A key with arrays in it, as three steps: slice, move the indexed axes first, gather."""

    def __init__(self, entries: tuple[Any, ...], shape: tuple[int, ...]) -> None:
        used = sum(_axes_used(entry) for entry in entries)
        ellipses = sum(entry is Ellipsis for entry in entries)
        if used > len(shape) or ellipses > 1:
            raise IndexError(f"too many indices or ellipses for a tensor of shape {shape}.")
        key: list[Any] = []
        self.indices: list[Array] = []
        indexed: list[int] = []  # axes of the sliced array
        for entry in entries:
            if entry is Ellipsis:
                key += [slice(None)] * (len(shape) - used)
            elif entry is None or type(entry) is slice:
                key.append(entry)
            else:
                index = as_tensor(entry)
                axis = sum(part is not None for part in key)
                arrays = _positions(index, shape[axis:]) if index.dtype == bool else [index]
                indexed += range(len(key), len(key) + len(arrays))
                key += [slice(None) if _axes_used(entry) else None] * len(arrays)
                self.indices += arrays
        self.key = tuple(key) if any(part != slice(None) for part in key) else None
        rank = len(shape) + key.count(None)
        self.order = (*indexed, *(axis for axis in range(rank) if axis not in indexed))

        # NumPy leaves the gathered axes in place if their indices stand together, else first.
        places = [i for i, entry in enumerate(entries) if isinstance(entry, int | Tensor)]
        self.place = indexed[0] if places[-1] - places[0] < len(places) else 0

    def _indexed_first(self, x: Array) -> Array:
        x = x if self.key is None else get_slice(x, key=self.key)
        return _permuted(x, self.order)

    def _result_order(self, ndim: int) -> tuple[int, ...]:
        gathered = ndim - (len(self.order) - len(self.indices))
        before = range(gathered, gathered + self.place)
        return (*before, *range(gathered), *range(gathered + self.place, ndim))

    def get(self, x: Array) -> Array:
        result = ops.gather(self._indexed_first(x), *self.indices)
        return _permuted(result, self._result_order(result.ndim)) if self.place else result

    def put(self, x: Array, value: Array, add: bool = False) -> Array:
        """A copy of `x` with `value` written over, or added to, the selected elements."""
        moved = self._indexed_first(x)
        places = np.broadcast_shapes(*(index.shape for index in self.indices))
        shape = places + moved.shape[len(self.indices) :]
        order = self._result_order(len(shape))
        parts = _permuted(_fitted(value, tuple(shape[axis] for axis in order)), _inverse(order))
        moved = ops.scatter(moved, parts, *self.indices, add=add)
        result = _permuted(moved, _inverse(self.order))
        return result if self.key is None else set_slice(x, result, key=self.key)


def _axes_used(entry: Any) -> int:
    if isinstance(entry, Tensor) and entry.dtype == bool:
        return entry.ndim
    return entry is not None and entry is not Ellipsis


def _positions(mask: Tensor, lengths: tuple[int, ...]) -> list[Array]:
    if mask.shape != lengths[: mask.ndim] and mask.shape != (0,):
        raise IndexError(
            f"a boolean mask of shape {mask.shape} does not match axes of lengths "
            f"{lengths[: mask.ndim]}. Give one truth value for each element along them."
        )
    return list(np.nonzero(np.atleast_1d(concrete(mask, "a boolean mask"))))


def _inverse(order: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(sorted(range(len(order)), key=order.__getitem__))


def _permuted(x: Array, order: tuple[int, ...]) -> Array:
    return x if order == tuple(range(len(order))) else transpose(x, axes=order)


def _fitted(value: Array, shape: tuple[int, ...]) -> Array:
    """`value` broadcast to `shape` as assignment does it, which also drops leading axes of 1."""
    given = value.shape
    if given == shape:
        return value
    extra = max(len(given) - len(shape), 0)
    try:
        return broadcast_to(reshape(value, shape=given[extra:]) if extra else value, shape=shape)
    except ValueError:
        raise ValueError(
            f"a value of shape {given} cannot be assigned to a place of shape {shape}. "
            "Reshape it so that it broadcasts there."
        ) from None


def selection(x: Array, key: Any) -> Selection:
    """Any key as a `Selection`, even one with no arrays in it."""
    entries, is_basic = _entries(key)
    return Selection((as_tensor(True), *entries) if is_basic else entries, x.shape)


_gather = composite(lambda x, entries: Selection(entries, x.shape).get(x), "index")


class _TracedIndex:
    """`x[i]` for a traced integer. It gives a view, so that `x[i][j] = v` reaches `x`."""

    def __init__(self, entries: tuple[Any, ...]) -> None:
        self.entries = tuple(wrap(read(e)) if isinstance(e, Tensor) else e for e in entries)

    def __call__(self, x: Array) -> Array:
        return _gather(x, self.entries)

    def write_back(self, base: Array, part: Array) -> Array:
        return Selection(self.entries, base.shape).put(base, part)


def getitem(x: Tensor, key: Any) -> Array:
    entries, is_basic = _entries(key)
    if is_basic:
        # A tensor that is being filled in a loop can be written in place only while no slice
        # shares its memory.
        if x._node.op is set_slice and x._held is not None:
            return view(get_slice, x, key=entries, copy=True)
        return view(get_slice, x, key=entries)
    result = _gather(x, entries)
    given = key if isinstance(key, tuple) else (key,)
    arrays = [raw for raw, entry in zip(given, entries, strict=True) if isinstance(entry, Tensor)]
    if result.ndim and all(isinstance(a, Tensor) and _is_integer_scalar(a) for a in arrays):
        traced_index: Any = _TracedIndex(entries)
        result._view, result._is_result = View(x, traced_index, {}), False
    return result


def _placed_by_traced_mask(old: Tensor, entries: tuple[Any, ...], mask: Array, new: Array) -> Array:
    """Select every place and keep the old value where `mask` is false, which fixes all shapes."""
    full = as_tensor(np.ones(mask.shape, bool))
    everywhere = Selection(tuple(full if entry is mask else entry for entry in entries), old.shape)
    if len(entries) == 1 and new.ndim <= old.ndim - mask.ndim:
        spread = mask.reshape(mask.shape + (1,) * (old.ndim - mask.ndim))
        return np.where(spread, _fitted(new, old.shape[mask.ndim :]), old)
    current = everywhere.get(old)
    axis = everywhere.place - current.ndim
    if new.ndim >= -axis and new.shape[axis] != 1:  # one value for each selected place
        count = new.shape[axis]
        require(mask.sum() == count, f"{count} values are assigned to a mask with another count.")
        if count == 0:
            return old.copy("K")
        new = np.take(new, np.cumsum(mask) - 1, axis, mode="clip")
    chosen = mask.reshape((mask.size,) + (1,) * (-axis - 1))
    return everywhere.put(old, np.where(chosen, _fitted(new, current.shape), current))


def _placed(old: Tensor, entries: tuple[Any, ...], is_basic: bool, value: Tensor) -> Array:
    if is_basic:
        shape = np.shape(old._node.value[entries])
        return set_slice(old, _fitted(value, shape), key=entries)
    arrays = [e for e in entries if isinstance(e, Tensor) and (e.ndim or e.dtype == bool)]
    if len(arrays) == 1 and arrays[0].dtype == bool and is_traced(arrays[0]):
        return _placed_by_traced_mask(old, entries, arrays[0], value)
    return Selection(entries, old.shape).put(old, value)


def _warn_if_leaf_is_lost(x: Tensor, entries: tuple[Any, ...], value: Tensor) -> None:
    """A recorded write of `value` to all of a leaf leaves nothing for its gradient to reach."""
    base = x if x._view is None else x._view.base
    if not base._is_leaf or LEAVES in state.muted or LEAVES in read(value).scopes:
        return
    is_whole = 0 < np.size(x._node.value[entries]) == base.size
    if is_whole and LEAVES in read(base).scopes and base.grad is None:  # with one, `write` raises
        warn(
            "this write replaces all of a tensor that has requires_grad=True, so backward will no "
            "longer give it a gradient. Set weights inside `with ag.no_grad():`."
        )


def overwrite(x: Tensor, value: Tensor) -> None:
    """Replace all of `x` but keep its memory order, which decides what `reshape` can view."""
    _warn_if_leaf_is_lost(x, (...,), value)
    old, new = x._node.value, value._node.value
    is_alike = old.strides == new.strides or (old.flags.c_contiguous and new.flags.c_contiguous)
    if is_alike or (x._view is not None and x._view.op is get_slice):  # copied into its base
        write(x, value, None)
    elif old.flags.c_contiguous:
        write(x, value.copy(), None)
    else:
        write(x, value, lambda before, after: set_slice(before, after, key=(...,)))


def assignable(value: Any, dtype: np.dtype[Any]) -> Tensor:
    """`value` as it is stored in `dtype`. A Python number that does not fit raises, as in NumPy."""
    if not isinstance(value, Tensor):
        return as_tensor(value, dtype) if type(value) in (int, float) else as_tensor(value)
    if value._is_weak and dtype.kind in "iu" and not value.requires_grad:
        return as_integer(value, dtype)
    return value


def setitem(x: Tensor, key: Any, value: Any) -> None:
    value = assignable(value, x.dtype)
    if key is Ellipsis and value.shape == x.shape:
        overwrite(x, value)
    else:
        entries, is_basic = _entries(key)
        if is_basic:
            _warn_if_leaf_is_lost(x, entries, value)
        write(x, value, lambda old, new: _placed(old, entries, is_basic, new))


RULES[operator.getitem] = getitem
RULES[operator.setitem] = composite(setitem, "assign")
