"""The standard's reductions, running totals and differences."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .._numpy_api.arguments import axes_of
from .._numpy_api.dispatch import RULES
from .._numpy_api.tensor import Tensor, as_tensor
from ._naming import named
from ._types import DType


def _reduction(function: Any) -> Callable[..., Tensor]:
    def apply(x: Tensor, /, *, axis: Any = None, keepdims: bool = False) -> Tensor:
        return function(as_tensor(x), axis=axis, keepdims=keepdims)

    return named(apply, function)


def _total(function: Any) -> Callable[..., Tensor]:
    def apply(
        x: Tensor, /, *, axis: Any = None, dtype: DType = None, keepdims: bool = False
    ) -> Tensor:
        return function(as_tensor(x), axis=axis, dtype=dtype, keepdims=keepdims)

    return named(apply, function)


def _spread(function: Any) -> Callable[..., Tensor]:
    def apply(
        x: Tensor, /, *, axis: Any = None, correction: float = 0.0, keepdims: bool = False
    ) -> Tensor:
        x = as_tensor(x)
        count = math.prod(x.shape[place] for place in axes_of(axis, x.ndim)) if x.ndim else 1
        if count <= correction:  # where NumPy gives infinity
            return function(x, axis=axis, keepdims=keepdims) * math.nan
        return function(x, axis=axis, ddof=correction, keepdims=keepdims)

    return named(apply, function)


def _cumulative(function: Any) -> Callable[..., Tensor]:
    def apply(
        x: Tensor, /, *, axis: int | None = None, dtype: DType = None, include_initial: bool = False
    ) -> Tensor:
        return function(as_tensor(x), axis=axis, dtype=dtype, include_initial=include_initial)

    return named(apply, function)


all, any, count_nonzero = map(_reduction, (np.all, np.any, np.count_nonzero))
argmax, argmin, max, min, mean = map(_reduction, (np.argmax, np.argmin, np.max, np.min, np.mean))
prod, sum = _total(np.prod), _total(np.sum)
std, var = map(_spread, (np.std, np.var))
cumulative_prod, cumulative_sum = _cumulative(np.cumulative_prod), _cumulative(np.cumulative_sum)


def diff(
    x: Tensor,
    /,
    *,
    axis: int = -1,
    n: int = 1,
    prepend: Tensor | None = None,
    append: Tensor | None = None,
) -> Tensor:
    """The differences between neighbours along an axis, taken `n` times."""
    if n == 0:  # where NumPy leaves out the ends
        return RULES[np.concatenate]([end for end in (prepend, x, append) if end is not None], axis)
    ends = {"prepend": prepend, "append": append}
    given = {name: end for name, end in ends.items() if end is not None}
    return RULES[np.diff](as_tensor(x), n, axis, **given)
