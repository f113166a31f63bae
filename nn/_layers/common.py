"""What layers share: how they are drawn and printed, and the check of their input's width."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import numpy as np

import autograd_core as ag

from .._arguments import Data
from .precision import widened

L = TypeVar("L")


def composite_method(method: Callable[[L, Data], Data]) -> Callable[[L, Data], ag.Tensor]:
    """Make a layer's private method one operation, which works in float32 on a float16 input.

    It is drawn under its name without the underscore.
    """

    @functools.wraps(method)
    def operation(layer: L, x: Data) -> ag.Tensor:
        wide = widened(x)
        return method(layer, x) if wide is x else method(layer, wide).astype(x.dtype)

    return ag.composite(operation, method.__name__.lstrip("_"))


def narrowed(y: ag.Tensor, like: ag.Tensor) -> ag.Tensor:
    """A result in the dtype of the input, which may have been `widened`."""
    return y if y.dtype == like.dtype else y.astype(like.dtype)


def named_after(x: ag.Tensor, how: str, prepared: Data) -> Data:
    """Name a value computed from `x`. If it is untracked, a drawing could not show its origin."""
    return prepared if prepared.requires_grad else prepared.named(f"{how}({x.name or 'input'})")


def settings_text(layer: object, always: Iterable[str], **defaults: Any) -> str:
    """The attributes named in `always`, and those that differ from their `defaults`."""
    names = [*always, *(name for name in defaults if getattr(layer, name) != defaults[name])]
    parts = [f"{name}={getattr(layer, name)!r}" for name in names]
    weight = getattr(layer, "weight", None)
    if weight is not None and getattr(layer, "bias", True) is None:
        parts.append("bias=False")
    if weight is not None and weight.dtype != np.float32:
        parts.append(f"dtype={weight.dtype}")
    return ", ".join(parts)


def features(layer: object, x: Data, count: int, dtype: np.dtype[Any]) -> ag.Tensor:
    """`x` as a tensor of this dtype, with `count` values on its last axis."""
    x = ag.as_tensor(x, dtype)
    if x.shape[-1:] != (count,):
        raise ValueError(
            f"{type(layer).__name__}: got shape {x.shape}, but needs {count} values for each "
            "example on the last axis. Give each example one row, as in x.reshape(len(x), -1)."
        )
    return x
