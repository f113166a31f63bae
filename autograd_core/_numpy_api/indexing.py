"""`t[key]` and `t[key] = value` for every kind of key."""

from __future__ import annotations

import copy
import operator
from typing import Any

import numpy as np

from .._core import LARGE_BYTES, LEAVES, Array, read, state, wrap
from .._mutation.views import View, view
from .._mutation.writes import write
from .._ops import indexing as ops
from .._ops.regions import Key, Region, inverse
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
        elif _is_known_integer(entry) if isinstance(entry, Tensor) else _is_integer_like(entry):
            entry = operator.index(entry)
        else:
            entry, is_basic = index_array(entry), False
        entries.append(entry)
    return tuple(entries), is_basic


def _is_integer_like(entry: Any) -> bool:
    """Booleans and arrays also define `__index__`, but index in their own ways."""
    is_other = isinstance(entry, bool | np.bool) or hasattr(type(entry), "__len__")
    return hasattr(entry, "__index__") and not is_other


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
        self.shape = shape
        rank = len(shape) + key.count(None)
        self.order = (*indexed, *(axis for axis in range(rank) if axis not in indexed))

        # NumPy leaves the gathered axes in place if their indices stand together, else first.
        places = [i for i, entry in enumerate(entries) if isinstance(entry, int | Tensor)]
        self.place = indexed[0] if places[-1] - places[0] < len(places) else 0

    def _result_order(self, ndim: int) -> tuple[int, ...]:
        gathered = ndim - (len(self.order) - len(self.indices))
        before = range(gathered, gathered + self.place)
        return (*before, *range(gathered), *range(gathered + self.place, ndim))

    def _moved(self, region: Region | None = None) -> Region:
        """The sliced array with its indexed axes first, within the array that `region` is of."""
        region = region or Region.whole(self.shape)
        return region.sliced(self.key or ()).transposed(self.order)

    def lengths(self) -> tuple[int, ...]:
        """The shape of the sliced array with its indexed axes first."""
        if self.key is None:
            return tuple([self.shape[axis] for axis in self.order])
        return tuple(len(positions) for _, positions in self._moved().axes)

    def gathered(self, x: Array) -> Array:
        """The selected elements, with the axes of the indices first."""
        x = x if self.key is None else get_slice(x, key=self.key)
        return ops.gather(_permuted(x, self.order), *self.indices)

    def arranged(self, parts: Array) -> Array:
        """What `gathered` gives, in NumPy's order of axes."""
        return _permuted(parts, self._result_order(parts.ndim)) if self.place else parts

    def get(self, x: Array) -> Array:
        return self.arranged(self.gathered(x))

    def parts(self, value: Array) -> Array:
        """A value for the selected elements, laid out like `gathered`."""
        places = np.broadcast_shapes(*(index.shape for index in self.indices))
        shape = places + self.lengths()[len(self.indices) :]
        order = self._result_order(len(shape))
        return _permuted(_fitted(value, tuple(shape[axis] for axis in order)), inverse(order))

    def put(self, x: Array, value: Array, add: bool = False, region: Region | None = None) -> Array:
        """A copy of `x` with `value` written over, or added to, the selected elements.

        They are selected from `region` of `x`. It is one `scatter` on `x` itself, which any back
        end can do in place.
        """
        if region is None and self.key is None and self.order == tuple(range(x.ndim)):
            return ops.scatter(x, self.parts(value), *self.indices, add=add)
        moved, indices = self._moved(region), list(self.indices)
        for at, (axis, positions) in enumerate(moved.axes[: len(indices)]):
            if region and not moved.is_whole(axis, positions):
                indices[at] = ops.in_range(indices[at], **ops.index_limits(len(positions)))
        if x.ndim:
            return ops.scatter(x, self.parts(value), *moved.as_indices(indices), add=add)
        indices = Region((1,), moved.axes, {0: 0}).as_indices(indices)
        written = ops.scatter(reshape(x, shape=(1,)), self.parts(value), *indices, add=add)
        return reshape(written, shape=())

    def write(self, x: Tensor, value: Tensor, add: bool = False) -> None:
        steps, region = _last_slices(x)
        tensors = [index for index in self.indices if isinstance(index, Tensor)]
        write(x, value, lambda old, new: self.put(old, new, add, region), tensors, len(steps))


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


class TracedIndex:
    """`x[i]` for a traced integer. It gives a view, so that `x[i][j] = v` reaches `x`."""

    def __init__(self, entries: tuple[Any, ...]) -> None:
        self.entries = tuple(wrap(read(e)) if isinstance(e, Tensor) else e for e in entries)

    def __call__(self, x: Array) -> Array:
        return _gather(x, self.entries)

    def current_key(self) -> Key:
        """The key for the values that are being traced."""
        return tuple(int(e._node.value) if isinstance(e, Tensor) else e for e in self.entries)

    def write_back(self, base: Array, part: Array) -> Array:
        return Selection(self.entries, base.shape).put(base, part)


def _is_large_view(x: Tensor) -> bool:
    """Whether to shorten the way from its base. Small arrays are drawn step by step as written."""
    link = x._view
    return link is not None and link.is_plain and link.base.nbytes > LARGE_BYTES and x.size > 0


def _last_slices(x: Tensor) -> tuple[list[View], Region | None]:
    """The slices and transposes with which a large view ends, and what they select together."""
    steps: list[View] = []
    step = x._view if _is_large_view(x) else None
    while step is not None and step.op in (get_slice, transpose) and step.muted == state.muted:
        steps.append(step)
        step = step.previous
    if not steps:
        return steps, None
    region = Region.whole(steps[-1].shape)
    for step in reversed(steps):
        region = (region.sliced if step.op is get_slice else region.transposed)(**step.params)
    return steps, region


def _slice_of_view(x: Tensor, key: Key) -> Array:
    """`x[key]`, which remembers one slice in place of a series, so that `x = x[1:]` adds none."""
    part, link = x._node.value[key], View(x, get_slice, {"key": key})
    result = None if x._view.is_stale() else link.apply(x)
    is_view = type(part) is np.ndarray
    steps, region = _last_slices(x) if part.size and (is_view or result is None) else ([], None)
    if region is not None:
        whole, order = region.sliced(key).as_slice()
        link.params = {"key": (*whole, ...) if is_view and not part.ndim else whole}
        link.previous, link.shape = steps[-1].previous, steps[-1].shape
        if order != tuple(sorted(order)):
            sliced, link = link, copy.copy(link)
            link.previous, link.op, link.params = sliced, transpose, {"axes": order}
            link.shape = tuple(part.shape[axis] for axis in inverse(order))
    # A stale `x` stays so. Up to date, it would share the memory that the next write can reuse.
    result = link.take() if result is None else result
    if is_view:
        result._view, result._is_result = link, False
    return result


def getitem(x: Tensor, key: Any) -> Array:
    entries, is_basic = _entries(key)
    is_large_view = x._view is not None and _is_large_view(x)
    if is_basic:
        return _slice_of_view(x, entries) if is_large_view else view(get_slice, x, key=entries)
    result = _gather(x._view.take() if is_large_view and x._view.is_stale() else x, entries)
    given = key if isinstance(key, tuple) else (key,)
    arrays = [raw for raw, entry in zip(given, entries, strict=True) if isinstance(entry, Tensor)]
    if result.ndim and all(isinstance(a, Tensor) and _is_integer_scalar(a) for a in arrays):
        traced_index: Any = TracedIndex(entries)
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


def _write_slice(x: Tensor, key: Key, value: Tensor) -> None:
    shape = np.shape(x._node.value[key])
    steps, region = _last_slices(x) if x._view and 0 not in shape else ([], None)
    key, order = (key, ()) if region is None else region.sliced(key).as_slice()

    def place(old: Array, new: Array) -> Array:
        return set_slice(old, _permuted(_fitted(new, shape), inverse(order)), key=key)

    write(x, value, place, skip=len(steps))


def _write_selection(x: Tensor, entries: tuple[Any, ...], value: Tensor) -> None:
    tensors = [entry for entry in entries if isinstance(entry, Tensor)]
    mask, *others = [e for e in tensors if e.ndim or e.dtype == bool] or tensors
    if not others and mask.dtype == bool and is_traced(mask):
        write(x, value, lambda old, new: _placed_by_traced_mask(old, entries, mask, new), tensors)
    else:
        Selection(entries, x.shape).write(x, value)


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
            _write_slice(x, entries, value)
        else:
            _write_selection(x, entries, value)


RULES[operator.getitem] = getitem
RULES[operator.setitem] = composite(setitem, "assign")
