"""SciPy's ufuncs themselves, and the slope by an argument that has none."""

from __future__ import annotations

import inspect
from types import SimpleNamespace
from typing import NoReturn

import numpy as np
from scipy import special

from ..._core import Array
from ..elementwise import Elementwise, Slope

# With SCIPY_ARRAY_API=1, SciPy wraps its ufuncs in functions that call back into this library.
sp = SimpleNamespace(**{name: inspect.unwrap(getattr(special, name)) for name in special.__all__})


def no_slope(call: str, argument: str) -> Slope:
    def refuse(*operands: Array) -> NoReturn:
        raise TypeError(
            f"{call} has no derivative rule for {argument}. Pass a constant there "
            "(ag.stop_gradient makes one), or give it a rule with ag.custom_vjp."
        )

    return refuse


# Passes on a number that must be whole, by which there is therefore no derivative.
whole_number = Elementwise(
    "whole_number", np.positive, [no_slope("a discrete distribution", "its k, n or loc")], "{x}"
)
