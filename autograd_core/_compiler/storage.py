"""Memory that compiled code may overwrite in place."""

from __future__ import annotations

import ctypes
import math
import os
from typing import Any

import numpy as np
from numpy.typing import NDArray

ALIGNMENT = 64
# Builds generated code with AddressSanitizer, and gives each buffer an allocation of its own.
SANITIZE = bool(os.environ.get("AUTOGRAD_CORE_SANITIZE"))


class _Block(bytearray):
    """Memory from `allocate`. Only the array made there has it as `base`; its views do not."""


def allocate(shape: tuple[int, ...], dtype: Any) -> NDArray[Any]:
    """A zeroed array that starts on a cache line, as full-speed vector loads need."""
    nbytes = math.prod(shape) * np.dtype(dtype).itemsize
    block = _Block(nbytes + (0 if SANITIZE else ALIGNMENT))
    start = 0 if SANITIZE else -ctypes.addressof(ctypes.c_char.from_buffer(block)) % ALIGNMENT
    return np.ndarray(shape, dtype, block, start)


def is_allocated_here(array: NDArray[Any]) -> bool:
    """Whether `allocate` made this very array."""
    return type(array.base) is _Block
