"""What layers share: how they are drawn and printed, and the checks of their arguments."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import numpy as np

import autograd_core as ag

from .._arguments import Data, number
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


def flag(value: Any, name: str) -> bool:
    """Anything but a boolean here is most often an argument in the wrong place."""
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


def chance(value: Any, name: str) -> float:
    """A probability. True is a flag in the wrong place, which as 1 would drop everything."""
    if isinstance(value, bool) and value:
        raise TypeError(f"{name} must be a number from 0 to 1, not True. Give flags by keyword.")
    return number(value, name, most=1)


def renamed(error: Exception, names: dict[str, str]) -> Exception:
    """The error of an inner call, with the names that the user's own call has for things."""
    message = re.sub(r"\w+", lambda word: names.get(word[0], word[0]), str(error))
    return type(error)(message)


def features(layer: object, x: Data, count: int, dtype: np.dtype[Any]) -> ag.Tensor:
    """`x` as a tensor of this dtype, with `count` values on its last axis."""
    x = ag.as_tensor(x, dtype)
    if x.shape[-1:] != (count,):
        raise ValueError(
            f"{type(layer).__name__}: got shape {x.shape}, but needs {count} values for each "
            "example on the last axis. Give each example one row, as in x.reshape(len(x), -1)."
        )
    return x
