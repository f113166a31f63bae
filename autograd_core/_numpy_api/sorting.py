"""Sorting, searching and sets. Indices have no derivative, but the values at them do."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from .._core import Array
from .._ops import ordering as ops
from .arguments import concrete, operand, refuse_complex, require, shape_of
from .dispatch import implements
from .gathering import flat_or_axis, take, take_along_axis
from .tensor import as_tensor


@implements(np.argsort)
def argsort(
    a: Array, axis: int | None = -1, kind: Any = None, order: Any = None, *, stable: Any = None
) -> Array:
    a, axis = flat_or_axis(a, axis)
    return ops.argsort(a, axis=axis, kind=kind, order=order, stable=stable)


@implements(np.sort)
def sort(
    a: Array, axis: int | None = -1, kind: Any = None, order: Any = None, *, stable: Any = None
) -> Array:
    # The sort is stable by default, so that tied elements get the same gradients on any processor.
    ranking = argsort(a, axis, kind, order, stable=stable if kind else True)
    return take_along_axis(a, ranking, axis)


@implements(np.sort_complex)
def sort_complex(a: Array) -> Array:
    return as_tensor(sort(a), np.sort_complex(np.zeros(0, a.dtype)).dtype)


@implements(np.argpartition)
def argpartition(
    a: Array, kth: Any, axis: int | None = -1, kind: Any = "introselect", order: Any = None
) -> Array:
    a, axis = flat_or_axis(a, axis)
    return ops.argpartition(a, axis=axis, kth=shape_of(kth), kind=kind, order=order)


@implements(np.partition)
def partition(
    a: Array, kth: Any, axis: int | None = -1, kind: Any = "introselect", order: Any = None
) -> Array:
    # np.argpartition may order each side differently from np.partition, so copy the latter's order.
    a, axis = flat_or_axis(a, axis)
    arranged = ops.arrangement(a, axis=axis, kth=shape_of(kth), kind=kind, order=order)
    return take_along_axis(sort(a, axis), argsort(argsort(arranged, axis, stable=True), axis), axis)


@implements(np.lexsort)
def lexsort(keys: Any, axis: int = -1) -> Array:
    first, *others = map(as_tensor, keys)
    order = argsort(first, axis, stable=True)
    for key in others:
        if key.shape != first.shape:
            raise ValueError(f"lexsort: keys of shapes {first.shape} and {key.shape} differ.")
        refined = argsort(take_along_axis(key, order, axis), axis, stable=True)
        order = take_along_axis(order, refined, axis)
    return order


@implements(np.searchsorted)
def searchsorted(a: Array, v: Array, side: str = "left", sorter: Array = None) -> Array:
    if np.ndim(a := as_tensor(a)) != 1:
        raise ValueError(f"searchsorted takes a sorted vector, not the shape {a.shape}.")
    return ops.searchsorted(a if sorter is None else take(a, sorter), as_tensor(v), side=side)


@implements(np.digitize)
def digitize(x: Array, bins: Array, right: bool = False) -> Array:
    bins, side = as_tensor(bins), "left" if right else "right"
    refuse_complex(x := as_tensor(x), bins)
    increasing, decreasing = np.all(bins[:-1] <= bins[1:]), np.all(bins[:-1] >= bins[1:])
    require(increasing | decreasing, "digitize: the bins must be increasing or decreasing.")
    found = searchsorted(np.where(increasing, bins, bins[::-1]), x, side)
    return np.where(increasing, found, len(bins) - found)


@implements(np.isin)
def isin(
    element: Array,
    test_elements: Array,
    assume_unique: bool = False,
    invert: bool = False,
    *,
    kind: str | None = None,  # like assume_unique, this only chooses NumPy's algorithm
) -> Array:
    element, known = as_tensor(element), as_tensor(test_elements)
    if {element.dtype.kind, known.dtype.kind} == {"i", "u"}:  # their common type may be float64
        signed = element.astype(np.int64)
        return (isin(signed, known.astype(np.int64)) & (signed >= 0)) != bool(invert)
    known = sort(known, None)
    if known.size == 0:
        return np.full_like(element, invert, bool)
    nearest = take(known, searchsorted(known, element), mode="clip")
    return nearest != element if invert else nearest == element


@implements(np.unique)
def unique(
    ar: Array,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    **options: Any,
) -> Any:
    """Each value is taken from its first occurrence, which gets its gradient."""
    _, first, *others = np.unique(  # type: ignore[call-overload]
        concrete(ar, "np.unique"), True, return_inverse, return_counts, axis, **options
    )
    extras = [first, *others] if return_index else others
    return (take(ar, first, axis), *extras) if extras else take(ar, first, axis)


def _named_unique(function: Callable[[Any], Any]) -> Callable[[Array], Any]:
    def rule(x: Array, /) -> Any:
        found = function(concrete(x, f"np.{function.__name__}"))
        return found._replace(values=unique(x, equal_nan=False))

    return rule


for _function in (np.unique_all, np.unique_counts, np.unique_inverse):
    implements(_function)(_named_unique(_function))
implements(np.unique_values)(lambda x, /: unique(x, equal_nan=False))


@implements(np.union1d)
def union1d(ar1: Array, ar2: Array) -> Array:
    return unique(np.concatenate([operand(ar1), operand(ar2)], axis=None))


@implements(np.intersect1d)
def intersect1d(
    ar1: Array, ar2: Array, assume_unique: bool = False, return_indices: bool = False
) -> Any:
    plain = [concrete(as_tensor(x), "np.intersect1d") for x in (ar1, ar2)]
    found, first, second = np.intersect1d(plain[0], plain[1], assume_unique, return_indices=True)
    common = as_tensor(take(ar1, first), found.dtype)
    return (common, first, second) if return_indices else common


@implements(np.setdiff1d)
def setdiff1d(ar1: Array, ar2: Array, assume_unique: bool = False) -> Array:
    members = as_tensor(ar1).ravel() if assume_unique else unique(as_tensor(ar1))
    return members[isin(members, ar2, invert=True)]


@implements(np.setxor1d)
def setxor1d(ar1: Array, ar2: Array, assume_unique: bool = False) -> Array:
    if assume_unique:  # only then does NumPy join them as they are, with a Python number weak
        dtype = np.result_type(operand(ar1), operand(ar2))
        ar1, ar2 = as_tensor(ar1, dtype), as_tensor(ar2, dtype)
    sides = [setdiff1d(ar1, ar2, assume_unique), setdiff1d(ar2, ar1, assume_unique)]
    return sort(np.concatenate(sides))
