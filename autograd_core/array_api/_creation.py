"""The standard's functions that make a tensor."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from .._numpy_api.array_tensor import ArrayTensor
from .._numpy_api.dispatch import RULES
from .._numpy_api.promotion import strong
from .._numpy_api.tensor import Tensor, as_tensor
from ..numpy import _makers
from ._naming import named
from ._types import DType


def _made(function: Any, device: str | None, *args: Any, **options: Any) -> Tensor:
    """NumPy would not pass these calls on, since no argument need be a tensor."""
    return _as_array(RULES[function](*args, **options).to(device or "cpu"))


def _as_array(new: Tensor) -> Tensor:
    """Unlike a computed one, a 0-d tensor that is made here keeps its type under `+=`."""
    new._is_result = False
    return new


def _of_shape(function: Any) -> Callable[..., Tensor]:
    def make(shape: Any, *, dtype: DType = None, device: str | None = None) -> Tensor:
        return _made(function, device, shape, dtype)

    return named(make, function)


def _like(function: Any) -> Callable[..., Tensor]:
    def make(x: Tensor, /, *, dtype: DType = None, device: str | None = None) -> Tensor:
        return _made(function, device, as_tensor(x), dtype)

    return named(make, function)


empty, ones, zeros = map(_of_shape, (np.empty, np.ones, np.zeros))
empty_like, ones_like, zeros_like = _like(np.empty_like), _like(np.ones_like), _like(np.zeros_like)


def asarray(
    obj: Any, /, *, dtype: DType = None, device: str | None = None, copy: bool | None = None
) -> Tensor:
    """`obj` as a tensor. Gradients flow through it, also to tensors in nested lists."""
    data = np.frombuffer(obj, np.uint8) if isinstance(obj, bytes) else obj  # NumPy sees text
    result = strong(as_tensor(data, dtype)).to(device or "cpu")
    if type(result) is ArrayTensor:  # whose elements and sums would be NumPy's scalars
        result = result[...]
    is_copy = not isinstance(obj, Tensor) or result.dtype != obj.dtype
    if copy is False and is_copy:
        raise ValueError(
            "asarray: only a tensor of the same dtype needs no copy. Leave out copy=False."
        )
    result = result.copy("K") if copy and not is_copy else result
    return result if result is obj else _as_array(result)


def from_dlpack(x: Any, /, *, device: str | None = None, copy: bool | None = None) -> Tensor:
    """A copy of another library's array. A tensor keeps its gradient, as in `asarray`."""
    if not isinstance(x, Tensor):
        x = np.from_dlpack(x, device=device)  # type: ignore[arg-type]
        if copy is False:
            raise BufferError("from_dlpack: a Tensor never shares memory. Leave out copy=False.")
    return asarray(x, device=device, copy=copy)


def arange(
    start: float,
    /,
    stop: float | None = None,
    step: float = 1,
    *,
    dtype: DType = None,
    device: str | None = None,
) -> Tensor:
    """Numbers `step` apart, from `start` up to but not including `stop`."""
    start, stop = (0, start) if stop is None else (start, stop)
    if any(isinstance(x, Tensor) for x in (start, stop, step)):
        return asarray(_makers.arange(start, stop, step, dtype), device=device)
    if type(start) is type(stop) is type(step) is int and step:
        # NumPy rounds the count to a float, which loses the last element of a very wide range.
        stop = start + len(range(start, stop, step)) * step
        dtype = np.int64 if dtype is None else dtype
    return _made(np.arange, device, start, stop, step, dtype=dtype)


def eye(
    n_rows: int,
    n_cols: int | None = None,
    /,
    *,
    k: int = 0,
    dtype: DType = None,
    device: str | None = None,
) -> Tensor:
    """A matrix with ones on its `k`th diagonal, and zeros elsewhere."""
    return _made(np.eye, device, n_rows, n_cols, k, dtype)


def full(shape: Any, fill_value: Any, *, dtype: DType = None, device: str | None = None) -> Tensor:
    """A tensor of this shape, with `fill_value` everywhere."""
    return _made(np.full, device, shape, fill_value, dtype)


def full_like(
    x: Tensor, /, fill_value: Any, *, dtype: DType = None, device: str | None = None
) -> Tensor:
    """A tensor of the shape and type of `x`, with `fill_value` everywhere."""
    return _made(np.full_like, device, as_tensor(x), fill_value, dtype)


def linspace(
    start: Any,
    stop: Any,
    /,
    num: int,
    *,
    dtype: DType = None,
    device: str | None = None,
    endpoint: bool = True,
) -> Tensor:
    """`num` evenly spaced numbers from `start` to `stop`."""
    return _made(np.linspace, device, start, stop, num, endpoint, dtype=dtype)


def meshgrid(*arrays: Tensor, indexing: Any = "xy") -> tuple[Tensor, ...]:
    """The coordinates of every point of the grid that these vectors span."""
    return RULES[np.meshgrid](*arrays, indexing=indexing)


def tril(x: Tensor, /, *, k: int = 0) -> Tensor:
    """Each matrix, with zeros above its `k`th diagonal."""
    return RULES[np.tril](as_tensor(x), k)


def triu(x: Tensor, /, *, k: int = 0) -> Tensor:
    """Each matrix, with zeros below its `k`th diagonal."""
    return RULES[np.triu](as_tensor(x), k)
