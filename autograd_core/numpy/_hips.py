"""The two spellings that HIPS autograd adds to NumPy's."""

from typing import Any

import numpy as np

from .._numpy_api.tensor import as_tensor
from ._functions import call


def where(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """`np.where`, with arguments that may also be named."""
    for name in ("condition", "x", "y")[len(args) :]:
        if name not in kwargs:
            break
        args += (kwargs.pop(name),)
    return call(function, args, kwargs)


def make_diagonal(D: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Any:
    """The inverse of `np.diagonal`: zeros, with the last axis of `D` along that diagonal."""
    values = as_tensor(D)
    size = values.shape[-1] + abs(offset)
    result = np.zeros_like(values, shape=(*values.shape[:-1], size, size))
    places = np.arange(values.shape[-1])
    result[..., places + max(-offset, 0), places + max(offset, 0)] = values
    return np.moveaxis(result, (-2, -1), (axis1, axis2))
