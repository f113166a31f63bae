"""One seeded stream of random numbers, the same in eager and compiled code.

Draw number n is a hash of the seed and n (the SplitMix64 generator). The position in the stream
is a tensor, so `jit` treats it as any other state that a step reads and advances.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ._core import Array, is_complex, is_differentiable, real_dtype
from ._numpy_api.arguments import shape_of
from ._numpy_api.labels import composite
from ._numpy_api.tensor import Tensor, as_tensor, holds_tensor
from ._ops.complex_parts import from_parts
from ._ops.ordering import argsort
from ._transforms import stream

__all__ = ["bernoulli", "get_state", "normal", "permutation", "seed", "set_state", "uniform"]

Size = int | tuple[int, ...] | None


def seed(n: int) -> None:
    """Restart the stream that gives initial weights, shuffles and samples."""
    if not isinstance(n, int | np.integer):
        raise TypeError(f"the seed must be an integer, not {type(n).__name__}.")
    stream.position[...] = stream.scramble(np.array([int(n) % 2**64], np.uint64))


def get_state() -> int:
    """Where the stream stands. `set_state` goes back there."""
    return stream.position.item()


def set_state(position: int) -> None:
    """Go on from a position that `get_state` gave."""
    if not isinstance(position, int | np.integer) or not 0 <= position < 2**64:
        raise ValueError(f"{position!r} is not a state of the stream. Pass what get_state gave.")
    stream.position[...] = np.array([position], np.uint64)


def _unit(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """Uniform draws from [0, 1), with as many bits as `dtype` holds exactly."""
    digits = min(np.finfo(np.dtype(dtype).name).nmant + 1, 53)
    return ((stream.next_bits(shape) >> (64 - digits)).astype(np.float64) * 2.0**-digits).astype(
        dtype
    )


def _inexact(dtype: DTypeLike) -> np.dtype[Any]:
    if not is_differentiable(np.dtype(dtype)):
        raise TypeError(f"dtype must be a floating-point type, not {np.dtype(dtype)}.")
    return np.dtype(dtype)


def _shape(size: Size, *parameters: Any) -> tuple[int, ...]:
    implied = np.broadcast_shapes(*(as_tensor(parameter).shape for parameter in parameters))
    shape = implied if size is None else shape_of(size)
    if min(shape, default=0) >= 0 and np.broadcast_shapes(shape, implied) != shape:
        raise ValueError(f"parameters of shape {implied} do not broadcast to size={shape}.")
    return shape


@composite
def uniform(
    low: Array = 0, high: Array = 1, size: Size = None, *, dtype: DTypeLike = np.float32
) -> Tensor:
    """Draws spread evenly from `low` to `high`. Gradients flow to both.

    With a complex `dtype`, the real and the imaginary part are each drawn from that real range.

    >>> seed(0)
    >>> uniform(-1, 1, size=(2, 3)).shape
    (2, 3)
    """
    if is_complex(dtype := _inexact(dtype)):
        return from_parts(*(uniform(low, high, size, dtype=real_dtype(dtype)) for _ in range(2)))
    unit = _unit(_shape(size, low, high), dtype)
    low, high = as_tensor(low, dtype), as_tensor(high, dtype)
    return low + (high - low) * unit


@composite
def normal(
    loc: Array = 0, scale: Array = 1, size: Size = None, *, dtype: DTypeLike = np.float32
) -> Tensor:
    """Gaussian draws, as `loc + scale * noise`, so that gradients flow to both.

    With a complex `dtype`, each part of the noise has variance 1/2, so its mean square size is 1.
    """
    shape = _shape(size, loc, scale)
    if not holds_tensor(scale) and np.any(np.less(scale, 0)):
        raise ValueError("scale is a standard deviation, so it cannot be negative.")
    dtype = _inexact(dtype)
    radius = np.sqrt(-2 * np.log(1 - _unit(shape, np.float64)))  # the Box-Muller transform
    angle = 2 * np.pi * _unit(shape, np.float64)
    noise = radius * np.cos(angle)
    if is_complex(dtype):
        noise = from_parts(noise, radius * np.sin(angle)) * 0.5**0.5
    return as_tensor(loc, dtype) + as_tensor(scale, dtype) * noise.astype(dtype)


@composite
def bernoulli(p: Array = 0.5, size: Size = None, *, dtype: DTypeLike = np.float32) -> Tensor:
    """1 with probability `p`, else 0. No gradient flows to `p`."""
    if not holds_tensor(p) and not np.all(np.greater_equal(p, 0) & np.less_equal(p, 1)):
        raise ValueError("p must be a probability, from 0 to 1. For logits, use ag.sigmoid first.")
    return (_unit(_shape(size, p), np.float64) < p).astype(dtype)


def permutation(n: int) -> Tensor:
    """The integers from 0 to `n - 1`, shuffled."""
    return argsort(stream.next_bits((n,)), axis=0)
