"""Convolution along the last axis. The other axes broadcast."""

from __future__ import annotations

import math

import numpy as np

from .._core import Array, Primitive, Spec
from .elementwise import align_batches, conj
from .linear import reads_the_other


def _convolve(a: Array, v: Array, mode: Array) -> Array:
    if a.ndim == v.ndim == 1:
        return np.convolve(a, v, mode)
    if a.shape[-1] < v.shape[-1]:
        a, v = v, a
    n, m = a.shape[-1], v.shape[-1]
    stack = np.broadcast_shapes(a.shape[:-1], v.shape[:-1])
    result = np.zeros((*stack, n + m - 1 if mode == "full" else n - m + 1), np.result_type(a, v))
    if math.prod(stack) < m:  # loop over the signals or over the taps, whichever are fewer
        a, v = np.broadcast_to(a, (*stack, n)), np.broadcast_to(v, (*stack, m))
        for row in np.ndindex(stack):
            result[row] = np.convolve(a[row], v[row], mode)
        return result
    with np.errstate(all="ignore"):  # as quiet as np.convolve
        for tap in range(m):
            if mode == "full":
                result[..., tap : tap + n] += a * v[..., tap, None]
            else:
                result += a[..., m - 1 - tap : n - tap] * v[..., tap, None]
    return result


def _transposed(g: Array, mine: Array, other: Array, mode: str) -> Array:
    is_spread = mode == "valid" and mine.shape[-1] >= other.shape[-1]
    return convolve(g, conj(other)[..., ::-1], mode="full" if is_spread else "valid")


def _shape_rule(a: Spec, v: Spec, mode: str) -> Spec:
    n, m = a.shape[-1], v.shape[-1]
    length = n + m - 1 if mode == "full" else abs(n - m) + 1
    stack = np.broadcast_shapes(a.shape[:-1], v.shape[:-1])
    return Spec((*stack, length), np.result_type(a.dtype, v.dtype))


# `mode` is "full" or "valid".
convolve: Primitive = Primitive(
    "convolve",
    _convolve,
    _shape_rule,
    lambda g, out, inputs, wanted, mode: (
        _transposed(g, inputs[0], inputs[1], mode) if wanted[0] else None,
        _transposed(g, inputs[1], inputs[0], mode) if wanted[1] else None,
    ),
    lambda inputs, batched, mode: convolve(*align_batches(inputs, batched), mode=mode),
    reads=reads_the_other,
    takes_complex=True,
)
