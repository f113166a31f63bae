"""The standard's functions for sorting, searching and sets."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from .._numpy_api.dispatch import RULES
from .._numpy_api.promotion import is_number
from .._numpy_api.tensor import Tensor, as_tensor
from ._manipulation import flip, take_along_axis
from ._naming import named, unary


def argsort(
    x: Tensor, /, *, axis: int = -1, descending: bool = False, stable: bool = True
) -> Tensor:
    """The indices that sort `x` along an axis. Tied elements always keep their order."""
    if descending:
        return np.shape(x)[axis] - 1 - flip(argsort(flip(x, axis=axis), axis=axis), axis=axis)
    return RULES[np.argsort](as_tensor(x), axis, stable=True)


def sort(x: Tensor, /, *, axis: int = -1, descending: bool = False, stable: bool = True) -> Tensor:
    """`x` sorted along an axis. Tied elements always keep their order."""
    return take_along_axis(x, argsort(x, axis=axis, descending=descending), axis=axis)


def searchsorted(
    x1: Tensor, x2: Any, /, *, side: str = "left", sorter: Tensor | None = None
) -> Tensor:
    """Where each element of `x2` would go in the sorted vector `x1`."""
    x1 = as_tensor(x1)
    return RULES[np.searchsorted](x1, as_tensor(x2, np.result_type(x1, x2)), side, sorter)


def nonzero(x: Tensor, /) -> tuple[Tensor, ...]:
    """The indices of the elements that are not 0, as one vector for each axis."""
    return tuple(map(as_tensor, as_tensor(x).nonzero()))


def isin(x1: Any, x2: Any, /, *, invert: bool = False) -> Tensor:
    """Whether each element of `x1` is among those of `x2`."""
    if is_number(x1) or is_number(x2):  # NumPy would compare float32 with a float64 number
        x1, x2 = (x if is_number(x) else as_tensor(x) for x in (x1, x2))
        found = as_tensor(x1 == x2)
        found = found.any() if is_number(x1) else found
        return ~found if invert else found
    return RULES[np.isin](x1, x2, invert=invert)


def _unique(function: Any) -> Callable[[Tensor], Any]:
    def apply(x: Tensor, /) -> Any:
        found = function(as_tensor(x))
        return found._make(map(as_tensor, found))

    return named(apply, function)


unique_all = _unique(np.unique_all)
unique_counts = _unique(np.unique_counts)
unique_inverse = _unique(np.unique_inverse)
unique_values = unary(np.unique_values)
