"""NumPy's makers of arrays, which here give tensors."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from .._core import differentiated, read
from .._numpy_api.arguments import concrete, require
from .._numpy_api.array_tensor import (
    NEEDS_RULE,
    can_hold,
    holding,
    in_numpy,
    like_array,
)
from .._numpy_api.dispatch import RULES
from .._numpy_api.promotion import example, is_stand_in
from .._numpy_api.shapes import at_least
from .._numpy_api.tensor import Tensor, as_tensor
from ._functions import by_rule, tensors_among


def _array(
    object: Any,
    dtype: Any = None,
    *,
    copy: bool | None = True,
    order: str | None = "K",
    subok: bool = False,
    ndmin: int = 0,
) -> Any:
    x = RULES[np.asarray](object, dtype)
    flags = read(x).value.flags
    is_in_order = {"C": flags.c_contiguous, "F": flags.f_contiguous}.get(order or "K", True)
    if copy is False and not (is_in_order and (x is object or is_stand_in(object))):
        raise ValueError("np.array cannot do this without a copy. Leave out copy=False.")
    is_given = x is object or x._view is not None
    x = x.copy(order or "K") if (copy and is_given) or not is_in_order else x
    return at_least(x, ndmin) if x.ndim < ndmin else x


def _asarray(a: Any, dtype: Any = None, order: str | None = None, *, copy: Any = None) -> Any:
    return _array(a, dtype, copy=copy, order=order)


def _asarray_chkfinite(a: Any, dtype: Any = None, order: str | None = None) -> Any:
    x = _asarray(a, dtype, order)
    require(np.isfinite(x), "np.asarray_chkfinite: the array must not contain inf or NaN.")
    return x


def _require(a: Any, dtype: Any = None, requirements: Any = None) -> Any:
    wanted = {flag[0].upper() for flag in requirements or ()}
    order = "F" if "F" in wanted else "C" if "C" in wanted else None
    return _asarray(a, dtype, order, copy=True if "O" in wanted else None)


def arange(start: Any = 0, stop: Any = None, step: Any = 1, dtype: Any = None) -> Any:
    """Its length has no derivative, but its elements move with `start` and `step`."""
    start, stop = (0, start) if stop is None else (start, stop)
    step = 1 if step is None else step
    values = np.arange(*map(_number, (start, stop, step)), dtype=dtype)
    if not any(isinstance(x, Tensor) and differentiated(read(x).scopes) for x in (start, step)):
        return holding(values)
    return as_tensor(start + step * np.arange(len(values)), values.dtype)


def _number(x: Any) -> Any:
    return x._number("np.arange") if is_stand_in(x) else concrete(x, "np.arange")


_CONVERSIONS: dict[Any, Callable[..., Any]] = {
    np.array: _array,
    np.asarray: _asarray,
    np.asanyarray: _asarray,
    np.asarray_chkfinite: _asarray_chkfinite,
    np.ascontiguousarray: lambda a, dtype=None: _array(a, dtype, copy=None, order="C", ndmin=1),
    np.asfortranarray: lambda a, dtype=None: _array(a, dtype, copy=None, order="F", ndmin=1),
    np.require: _require,
}
# NumPy looks for no tensor in the arguments of these.
_UNDISPATCHED = _CONVERSIONS | {
    np.arange: arange,
    np.full: lambda *args, **kwargs: RULES[np.full](*args, **kwargs),
}
# What `np.empty` leaves in memory would differ from one trace to the next.
_UNFILLED = (np.empty, np.empty_like)

MAKERS = {
    *_UNDISPATCHED,
    *_UNFILLED,
    *(np.zeros, np.zeros_like, np.ones, np.ones_like, np.full_like, np.eye, np.identity, np.copy),
    *(np.linspace, np.logspace, np.geomspace, np.meshgrid, np.indices),
    *(np.diag, np.diagflat, np.tri, np.tril, np.triu, np.vander),
    *(np.fromfile, np.fromfunction, np.fromiter, np.fromstring, np.genfromtxt, np.loadtxt),
    *(np.bartlett, np.blackman, np.hamming, np.hanning, np.kaiser),
    *(np.fft.fftfreq, np.fft.rfftfreq),
}


def make(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if isinstance(kwargs.get("like"), Tensor):
        del kwargs["like"]
    if function is np.fromiter:
        function, args, kwargs = _from_iterator(*args, **kwargs)
    if not tensors_among((*args, *kwargs.values())):
        result = function(*args, **kwargs)
        if kwargs.get("copy") is False:  # only an array can share memory with one
            return result
        may_share = function in _CONVERSIONS and (function is not np.array or "copy" in kwargs)
        return _as_tensors(result, may_share, function in _UNFILLED)

    function = {np.empty: np.zeros, np.empty_like: np.zeros_like}.get(function, function)
    if (result := in_numpy(function, args, kwargs)) is not NEEDS_RULE:
        return result
    if function not in _UNDISPATCHED:
        return like_array(by_rule(function, args, kwargs))
    if kwargs.get("device") in (None, "cpu"):
        kwargs.pop("device", None)
    return _UNDISPATCHED[function](*args, **kwargs)


def _from_iterator(iter: Any, dtype: Any, count: int = -1) -> tuple[Any, Any, Any]:
    items = list(itertools.islice(iter, None if count < 0 else count))
    if tensors_among(items) and len(items) >= count:
        return np.array, (items, np.dtype(dtype).base), {}
    return np.fromiter, (items, dtype, count), {}


def _as_tensors(result: Any, may_share: bool = False, is_unfilled: bool = False) -> Any:
    """NumPy's result as tensors, unless it holds what a tensor cannot, such as strings."""
    if type(result) in (tuple, list):
        return type(result)(map(_as_tensors, result))
    if not can_hold(result):
        return result
    if is_unfilled:
        result.fill(0)
    return holding(result.copy("K") if may_share or result.base is not None else result)


def _range(bounds: slice) -> Any:
    """What a slice stands for in `np.r_` and `np.mgrid`. An imaginary step is a count."""
    start = 0 if bounds.start is None else bounds.start
    if np.iscomplexobj(bounds.step):
        return make(np.linspace, (start, bounds.stop, int(abs(bounds.step))), {})
    return make(np.arange, (start, bounds.stop, bounds.step), {})


def _has_tensor_bound(item: Any) -> bool:
    return type(item) is slice and bool(tensors_among((item.start, item.stop, item.step)))


class _Concatenator:
    """`np.r_` or `np.c_`."""

    def __init__(self, original: Any) -> None:
        self._original, self.__doc__ = original, original.__doc__

    def __getitem__(self, key: Any) -> Any:
        given = key if type(key) is tuple else (key,)
        items = tuple(_range(x) if _has_tensor_bound(x) else x for x in given)
        if not tensors_among(items):
            return _as_tensors(self._original[key])
        if (result := in_numpy(self._original.__getitem__, [items], {})) is not NEEDS_RULE:
            return result

        directive = items[:1] if isinstance(items[0], str) else ()
        if directive in (("r",), ("c",)):
            raise TypeError(f"a tensor cannot be an np.matrix. Leave out {directive[0]!r}.")
        axis = int(directive[0].partition(",")[0]) if directive else self._original.axis
        parts = [
            self._original[*directive, x] if type(x) is slice else x
            for x in items[len(directive) :]
        ]
        dtype = np.result_type(*map(example, parts))
        # NumPy only adds axes of length 1 to a part. It shows where on an array of that shape.
        parts = [as_tensor(x, dtype) for x in parts]
        shapes = [self._original[*directive, np.empty(x.shape, bool)].shape for x in parts]
        pairs = zip(parts, shapes, strict=True)
        return np.concatenate([x if x.shape == to else x.reshape(to) for x, to in pairs], axis)


class _Grid:
    """`np.mgrid` or `np.ogrid`."""

    def __init__(self, original: Any) -> None:
        self._original, self.__doc__ = original, original.__doc__

    def __getitem__(self, key: Any) -> Any:
        if not any(map(_has_tensor_bound, key if type(key) is tuple else [key])):
            return _as_tensors(self._original[key])
        if type(key) is slice:
            return _range(key)
        lines = [_range(bounds) for bounds in key]
        dtype, is_sparse = np.result_type(*lines), self._original.sparse
        grids = np.meshgrid(*(x.astype(dtype) for x in lines), indexing="ij", sparse=is_sparse)
        return grids if is_sparse else np.stack(grids)


INDEXED = {
    "r_": _Concatenator(np.r_),
    "c_": _Concatenator(np.c_),
    "mgrid": _Grid(np.mgrid),
    "ogrid": _Grid(np.ogrid),
}
