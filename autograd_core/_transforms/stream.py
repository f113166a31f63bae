"""The stream of random bits behind `ag.random`, which loops and branches pass through as state."""

import math
import os
import threading

import numpy as np

from .._core import Array, observing, state
from .._numpy_api.tensor import Tensor
from .example_scope import ExampleScope

_STRIDE = 0x9E3779B97F4A7C15
with observing(None):  # this module loads on first use, which may be during a trace
    position = Tensor([int.from_bytes(os.urandom(8))], np.uint64)
_advancing = threading.Lock()


def scramble(bits: Array) -> Array:
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB
    return bits ^ (bits >> 31)


def next_bits(shape: tuple[int, ...]) -> Array:
    """The next 64-bit draws."""
    if min(shape, default=0) < 0:
        raise ValueError(f"size={shape} has a negative length. Use lengths of 0 or more.")
    used = math.prod(shape)
    numbers = np.arange(used, dtype=np.uint64)
    for scope in reversed(state.transforms):
        if isinstance(scope, ExampleScope):
            numbers = numbers + scope.number * used
            used *= scope.count
    with _advancing:
        start = position.copy()
        position[...] = start + used * _STRIDE % 2**64
    return scramble(start + (numbers + 1) * _STRIDE).reshape(shape).copy()
