"""One seeded stream of random numbers, the same in eager and compiled code.

Draw number n is a hash of the seed and n (the SplitMix64 generator). The position in the stream
is a tensor, so `jit` treats it as any other state that a step reads and advances.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import DTypeLike

from ._core import Array, is_complex, is_differentiable, real_dtype
from ._numpy_api.arguments import require, shape_of
from ._numpy_api.labels import composite
from ._numpy_api.promotion import strong
from ._numpy_api.tensor import Tensor, as_tensor, holds_tensor
from ._ops.complex_parts import from_parts
from ._ops.ordering import argsort
from ._transforms import stream

__all__ = [
    "bernoulli",
    "categorical",
    "get_state",
    "integers",
    "normal",
    "permutation",
    "seed",
    "set_state",
    "uniform",
]

Size = int | tuple[int, ...] | None

_MOST_COMPARED = 64  # past this many classes, many draws from one row use a binary search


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


@composite
@np.errstate(over="ignore")  # the sums and products are meant to wrap round
def integers(
    low: Array,
    high: Array = None,
    size: Size = None,
    dtype: DTypeLike = np.int64,
    endpoint: bool = False,
) -> Tensor:
    """Integers from `low` to `high - 1`, or from 0 to `low - 1`, all equally likely.

    With `endpoint`, `high` itself is drawn too. The bounds may be arrays or tensors.

    >>> integers(1, 7, size=(2, 3)).shape
    (2, 3)
    """
    if (dtype := np.dtype(dtype)).kind not in "iu":
        raise TypeError(f"ag.random.integers: dtype must be an integer type, not {dtype}.")
    low, high = (0, low) if high is None else (low, high)
    first, last = _bound("low", low, 0, dtype), _bound("high", high, int(not endpoint), dtype)
    require(first <= last, "ag.random.integers: the range is empty. Make high greater than low.")
    shape = _shape(size, first, last)
    first = first.astype(np.uint64)
    count = last.astype(np.uint64) - first + 1  # it wraps round to 0 for all 2**64 values
    # This is the whole part of `count` times a fraction of 128 bits. Unlike a rejection method it
    # takes a fixed number of draws, and each probability is still right to one part in 2**64.
    upper, lower = stream.next_bits(shape), stream.next_bits(shape)
    rest = upper * count
    offset = _high_bits(upper, count) + (rest + _high_bits(lower, count) < rest)
    return (first + np.where(count == 0, upper, offset)).astype(dtype)


def _bound(name: str, value: Array, less: int, dtype: np.dtype[Any]) -> Tensor:
    """`value - less` in `dtype`, which must hold it."""
    bound: Array = value if type(value) is int else strong(as_tensor(value))
    if type(bound) is not int and bound.dtype.kind not in "iu":
        raise TypeError(
            f"ag.random.integers: {name} must be an integer, not {bound.dtype}. For real numbers, "
            "use ag.random.uniform."
        )
    least, most = np.iinfo(dtype).min + less, np.iinfo(dtype).max + less
    if type(bound) is not int:
        least, most = max(least, np.iinfo(bound.dtype).min), min(most, np.iinfo(bound.dtype).max)
    require(
        as_tensor((least <= bound) & (bound <= most)),
        f"ag.random.integers: {name} must be from {least} to {most} for dtype={dtype}.",
    )
    return as_tensor(bound - less, dtype) if type(bound) is int else bound.astype(dtype) - less


def _high_bits(a: Array, b: Array) -> Array:
    """The upper 64 bits of a product of 128, from those of 32-bit halves."""
    (a1, a0), (b1, b0) = ((x >> 32, x & 0xFFFFFFFF) for x in (a, b))
    middle = a1 * b0 + (a0 * b0 >> 32)
    return a1 * b1 + (middle >> 32) + (a0 * b1 + (middle & 0xFFFFFFFF) >> 32)


@composite
def categorical(logits: Array, size: Size = None, *, axis: int = -1) -> Tensor:
    """The index of a class along `axis`, drawn with the probabilities `softmax(logits)`.

    There is one draw for each row, or an array of `size`, to which the rows broadcast. A logit of
    `-inf` is never drawn, and those of `inf` share all the probability.

    >>> categorical([[0.0, -np.inf], [-np.inf, 0.0]]).tolist()
    [0, 1]
    """
    scores: Array = as_tensor(logits).detach()
    if scores.dtype.kind == "c":
        raise TypeError("ag.random.categorical takes real logits, not complex ones.")
    if not scores.ndim or not scores.shape[normalize_axis_index(axis, scores.ndim)]:
        raise ValueError(
            f"ag.random.categorical: logits of shape {scores.shape} have no classes. Give one "
            "logit for each class, on the last axis."
        )
    scores = np.moveaxis(scores, axis, -1).astype(np.float64)
    top = scores.max(-1, keepdims=True)
    require(
        top > -np.inf,
        "ag.random.categorical: a row of logits holds NaN, or is all -inf. Leave a class in each.",
    )
    shape, classes = _shape(size, top[..., 0]), scores.shape[-1]
    with np.errstate(all="ignore"):
        totals = np.cumsum(np.exp(np.where(scores == top, 0, scores - top)), -1)
    # The class is the first whose running total is above the target, which is below the last total.
    target = _unit(shape, np.float64) * totals[..., -1]
    if classes <= _MOST_COMPARED or target.size == top.size:
        return (totals <= target[..., None]).sum(-1)
    starts = np.arange(top.size).reshape(top.shape[:-1]) * classes
    found: Array = as_tensor(np.zeros(shape, np.int64))
    for bit in reversed(range((classes - 1).bit_length())):
        further = np.minimum(found + 2**bit, classes)
        found = np.where(totals.ravel()[starts + further - 1] <= target, further, found)
    return found


def permutation(n: int) -> Tensor:
    """The integers from 0 to `n - 1`, shuffled."""
    return argsort(stream.next_bits((n,)), axis=0)
