"""Checks and converts the arguments that users pass to layers, losses and `fit`."""

from __future__ import annotations

import math
import numbers
from typing import Any, TypeAlias

import numpy as np

import autograd_core as ag

# A tensor, an array, a number, or nested lists of them.
Data: TypeAlias = Any


def inexact(x: Data) -> ag.Tensor:
    """`x` as a floating-point or complex tensor. Integers and booleans become float64."""
    x = ag.as_tensor(x)
    return x if x.dtype.kind in "fc" else x.astype(np.float64)


def floating(x: Data, caller: str) -> ag.Tensor:
    """The same, for a layer or a loss that has no meaning for complex numbers."""
    x = inexact(x)
    if x.dtype.kind == "c":
        raise TypeError(
            f"{caller} has no rule for complex numbers. Apply it to real values, such as z.real, "
            "z.imag or abs(z)."
        )
    return x


def integer(value: Any, name: str, least: int = 1) -> int:
    """Check that `value` is an integer of `least` or more."""
    if label(value, name) < least:
        raise ValueError(f"{name} must be {least} or more, not {value}.")
    return int(value)


def label(value: Any, name: str) -> int:
    """Check that `value` is an integer, of either sign."""
    if isinstance(value, bool) or not isinstance(value, int | np.integer):
        raise TypeError(f"{name} must be an integer, not {value!r}.")
    return int(value)


def number(value: Any, name: str, most: float = math.inf) -> float:
    """Check that `0 <= value <= most`. A Python float is returned, as it never widens float32."""
    if not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, not {value!r}.")
    if not (0 <= float(value) <= most and math.isfinite(value)):
        allowed = "finite and 0 or more" if most == math.inf else f"from 0 to {most}"
        raise ValueError(f"{name} must be {allowed}, not {value}.")
    return float(value)


def positive(value: Any, name: str) -> float:
    """Check that `value` is a number above 0. It may be infinite."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, not {value!r}.")
    if not float(value) > 0:
        raise ValueError(f"{name} must be above 0, not {value}.")
    return float(value)
