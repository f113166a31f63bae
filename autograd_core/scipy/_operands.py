"""Converts and checks the arguments of the special functions and the distributions."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._core import Array, is_complex, state
from .._numpy_api.promotion import strong
from .._numpy_api.tensor import as_tensor, holds_tensor, numeric_copy
from .._ops.indexing import in_range


def operand(x: Any) -> Array:
    """A tensor if `x` holds one. Otherwise an array, on which NumPy computes with no record."""
    return strong(as_tensor(x)) if holds_tensor(x) else numeric_copy(x)


def double(x: Any) -> Array:
    """`x` in float64, in which SciPy's distributions compute."""
    x = operand(x)
    if is_complex(x.dtype):
        raise TypeError(
            f"{getattr(state.call, 'label', 'this function')} takes no complex numbers. "
            "Apply it to real values, such as z.real, z.imag or abs(z)."
        )
    return x if x.dtype == np.float64 else x.astype(np.float64)


def refuse_if(is_bad: Array, message: str) -> None:
    """Raise a ValueError if any element is true. Unlike an `if`, this works under jit and vmap."""
    in_range(is_bad.astype(np.int8), low=0, high=1, message=message)
