"""What the engine takes each NumPy dtype to be. The other modules ask here."""

from typing import Any

import numpy as np

# The types that nearly all data has. They need no checking or conversion.
USUAL_DTYPES = frozenset(map(np.dtype, (np.float32, np.float64, np.int64)))


def is_numeric(dtype: np.dtype[Any]) -> bool:
    """Whether a tensor can hold this type."""
    return dtype.kind in "fiubc"


def is_differentiable(dtype: np.dtype[Any]) -> bool:
    """Whether a value of this type can have a gradient."""
    return dtype.kind in "fc"


def is_complex(dtype: np.dtype[Any] | None) -> bool:
    return dtype is not None and dtype.kind == "c"


def real_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The type of the real and imaginary parts of such a value."""
    return np.dtype(dtype.char.lower()) if is_complex(dtype) else dtype


def tangent_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The type of a derivative of such a value. That of an integer is a float64 zero."""
    return dtype if is_differentiable(dtype) else np.dtype(np.float64)
