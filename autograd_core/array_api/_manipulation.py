"""The standard's functions that move, join and pick elements."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from types import FrameType
from typing import Any

import numpy as np

from .._numpy_api.dispatch import RULES
from .._numpy_api.tensor import Tensor, as_tensor
from . import special

Axes = int | tuple[int, ...]


def broadcast_arrays(*arrays: Tensor) -> tuple[Tensor, ...]:
    """Read-only views of these tensors that all have one shape."""
    return RULES[np.broadcast_arrays](*arrays)


def broadcast_shapes(*shapes: tuple[int, ...]) -> tuple[int, ...]:
    """The shape to which tensors of these shapes broadcast."""
    return np.broadcast_shapes(*shapes)


def broadcast_to(x: Tensor, /, shape: tuple[int, ...]) -> Tensor:
    """A read-only view of `x` that has this shape."""
    return RULES[np.broadcast_to](as_tensor(x), shape)


def concat(arrays: Sequence[Tensor], /, *, axis: int | None = 0) -> Tensor:
    """The tensors joined along an axis that they have, or flattened and joined."""
    return RULES[np.concatenate](arrays, axis)


def expand_dims(x: Tensor, /, axis: Axes = 0) -> Tensor:
    """A view of `x` with new axes of length 1."""
    return RULES[np.expand_dims](as_tensor(x), axis)


def flip(x: Tensor, /, *, axis: Axes | None = None) -> Tensor:
    """A view of `x` that is reversed along these axes, or along all."""
    return RULES[np.flip](as_tensor(x), axis)


def moveaxis(x: Tensor, source: Axes, destination: Axes, /) -> Tensor:
    """A view of `x` with some axes in new places."""
    return RULES[np.moveaxis](as_tensor(x), source, destination)


def permute_dims(x: Tensor, /, axes: tuple[int, ...]) -> Tensor:
    """A view of `x` with its axes in this order."""
    return RULES[np.transpose](as_tensor(x), axes)


def repeat(x: Tensor, repeats: int | Tensor, /, *, axis: int | None = None) -> Tensor:
    """Each element of `x` several times in a row."""
    if getattr(repeats, "dtype", None) == np.uint64:  # which NumPy refuses
        repeats = as_tensor(repeats, np.int64)
    return RULES[np.repeat](as_tensor(x), repeats, axis)


def reshape(x: Tensor, /, shape: tuple[int, ...], *, copy: bool | None = None) -> Tensor:
    """The elements of `x` in another shape."""
    return RULES[np.reshape](as_tensor(x), shape, copy=copy)


def roll(x: Tensor, /, shift: Axes, *, axis: Axes | None = None) -> Tensor:
    """`x` shifted, with the elements that leave one end entering at the other."""
    return RULES[np.roll](as_tensor(x), shift, axis)


def squeeze(x: Tensor, /, axis: Axes) -> Tensor:
    """A view of `x` without these axes of length 1."""
    return RULES[np.squeeze](as_tensor(x), axis)


def stack(arrays: Sequence[Tensor], /, *, axis: int = 0) -> Tensor:
    """The tensors joined along a new axis."""
    return RULES[np.stack](arrays, axis)


def take(x: Tensor, indices: Tensor, /, *, axis: int | None = None) -> Tensor:
    """The slices of `x` at `indices` along an axis."""
    x = as_tensor(x)
    if axis is None and x.ndim > 1:
        raise ValueError("take: the array has several axes. Pass axis= to choose one of them.")
    return RULES[np.take](x, indices, axis)


def take_along_axis(x: Tensor, indices: Tensor, /, *, axis: int = -1) -> Tensor:
    """The elements that `indices` picks from each line along an axis."""
    return RULES[np.take_along_axis](as_tensor(x), indices, axis)


def tile(x: Tensor, repetitions: tuple[int, ...], /) -> Tensor:
    """All of `x` several times along each axis."""
    return RULES[np.tile](as_tensor(x), repetitions)


def unstack(x: Tensor, /, *, axis: int = 0) -> tuple[Tensor, ...]:
    """The slices of `x` along an axis."""
    return RULES[np.unstack](as_tensor(x), axis=axis)


def where(condition: Tensor, x1: Any, x2: Any, /) -> Tensor:
    """`x1` where the condition holds, and `x2` elsewhere."""
    caller = sys._getframe(1)
    if caller.f_code.co_name == "logsumexp":
        x1 = _with_exact_derivatives(x1, caller)
    return RULES[np.where](as_tensor(condition), x1, x2)


def _with_exact_derivatives(result: Tensor, caller: FrameType) -> Tensor:
    """The counterpart's result, if this is the last step of SciPy's own `logsumexp`.

    SciPy merges the terms that tie for the largest, and drops those of weight 0. That leaves the
    value right, but not the derivatives: at `a = [0, 0]` the Hessian would be 0.
    """
    if caller.f_globals.get("__name__") != "scipy.special._logsumexp":
        return result
    given = caller.f_locals
    if result is not given.get("out"):
        return result
    found = special.logsumexp(given["a"], given["axis"], given["b"], True, given["return_sign"])
    return found[0] if given["return_sign"] else found
