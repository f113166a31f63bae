"""The `nan*` reductions. An element that is NaN is left out, and gets no gradient."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from .._core import Array, is_complex, is_differentiable
from .arguments import require
from .dispatch import implements
from .statistics import safe_sqrt, var
from .tensor import as_tensor


def _replace_nan(a: Array, value: complex) -> Array:
    a = as_tensor(a)
    return np.where(np.isnan(a), value, a) if is_differentiable(a.dtype) else a


def _not_nan(a: Array, where: Array) -> Array:
    return ~np.isnan(as_tensor(a)) & where


def _filling(function: Callable[..., Array], value: float) -> Callable[..., Array]:
    def rule(a: Array, axis: Any = None, dtype: Any = None, *args: Any, **options: Any) -> Array:
        return function(_replace_nan(a, value), axis, dtype, None, *args, **options)

    return rule


implements(np.nansum)(_filling(np.sum, 0))
implements(np.nanprod)(_filling(np.prod, 1))
implements(np.nancumsum)(_filling(np.cumsum, 0))
implements(np.nancumprod)(_filling(np.cumprod, 1))


def _extreme(function: Callable[..., Array], identity: float) -> Callable[..., Array]:
    def rule(
        a: Array,
        axis: Any = None,
        keepdims: bool = False,
        initial: Array = None,
        where: Array = True,
    ) -> Array:
        a = as_tensor(a)
        last = complex(identity, identity) if is_complex(a.dtype) else identity
        result = function(_replace_nan(a, last), axis, None, keepdims, initial, where)
        if initial is not None or not is_differentiable(result.dtype):
            return result
        return np.where(np.any(_not_nan(a, True), axis, keepdims=keepdims), result, np.nan)

    return rule


implements(np.nanmax)(_extreme(np.max, -np.inf))
implements(np.nanmin)(_extreme(np.min, np.inf))


def _position(function: Callable[..., Array], identity: float) -> Callable[..., Array]:
    def rule(a: Array, axis: int | None = None, *, keepdims: bool = False) -> Array:
        has_number = np.any(_not_nan(a, True), axis)
        require(has_number, "a slice is all NaN, so it has no maximum or minimum.")
        return function(_replace_nan(a, identity), axis, keepdims=keepdims)

    return rule


implements(np.nanargmax)(_position(np.argmax, -np.inf))
implements(np.nanargmin)(_position(np.argmin, np.inf))


@implements(np.nanmean)
def nanmean(
    a: Array, axis: Any = None, dtype: Any = None, keepdims: bool = False, *, where: Array = True
) -> Array:
    return np.mean(as_tensor(a), axis, dtype, keepdims=keepdims, where=_not_nan(a, where))


@implements(np.nanvar)
def nanvar(a: Array, *args: Any, where: Array = True, **options: Any) -> Array:
    a = as_tensor(a)
    result = var(a, *args, where=_not_nan(a, where), **options)
    if not is_differentiable(a.dtype):
        return result
    # Where too few elements are left, np.var gives inf but np.nanvar gives NaN.
    options["mean"] = 0
    zeros = var(np.zeros_like(a), *args, where=_not_nan(a, where), **options)
    return np.where(np.isnan(zeros), np.nan, result)


@implements(np.nanstd)
def nanstd(a: Array, *args: Any, **options: Any) -> Array:
    return safe_sqrt(nanvar(a, *args, **options))
