"""`scipy.special` with derivatives.

Its ufuncs take tensors as they are, so only the functions that SciPy writes in Python are here.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import scipy.special

from .._core import Array, is_complex, is_differentiable
from .._numpy_api import stable_functions as stable
from .._numpy_api.promotion import is_weak
from .._ops.elementwise import chain, where
from .._ops.special.gamma import polygamma as _polygamma
from .._ops.special.ufuncs import sp
from ._operands import double, operand, refuse_if
from ._wrapping import counterpart, scipys_own

__getattr__, __dir__ = scipys_own(__name__)
__all__ = list(scipy.special.__all__)

Axes = int | tuple[int, ...] | None


@counterpart(scipy.special.logsumexp)
def logsumexp(
    a: Array, axis: Axes = None, b: Array = None, keepdims: bool = False, return_sign: bool = False
) -> Any:
    """`log(sum(b * exp(a)))` without overflow. With `return_sign`, that of its size, and its sign.

    >>> import autograd_core as ag
    >>> ag.grad(lambda b: logsumexp([0.0, 0.0], b=b))(np.array([4.0, 0.0]))
    array([0.25, 0.25])
    """
    a, weights = _in_one_type(a, 1 if b is None else b)
    if b is None and not return_sign and not is_complex(a.dtype):
        return stable.logsumexp(a if a.ndim else a[None], axis, keepdims)
    a, weights = np.broadcast_arrays(a if a.ndim else a[None], weights)
    with np.errstate(all="ignore"):
        counted = where(weights == 0, -np.inf, stable.stop_gradient(a).real)
        peak = np.max(counted, axis, keepdims=True, initial=-np.inf)
        peak = where(np.isinf(peak), 0, peak)
        terms = chain(weights, np.exp(a - peak))
        total = np.sum(terms, axis, keepdims=True)
        # The largest terms are kept apart from the rest, so that tiny ones count.
        largest = where(counted == peak, stable.stop_gradient(terms), 0)
        most, rest = (np.sum(x, axis, keepdims=True) for x in (largest, terms - largest))
        is_apart = (abs(rest) < abs(most) / 2) & (not is_complex(a.dtype))
        most, excess = where(is_apart, most, total), where(is_apart, rest / most, 0).real
        results = [peak + np.log(abs(most) if return_sign else most) + np.log1p(excess)]
        results += [np.sign(total)] if return_sign else []
    results = results if keepdims else [np.squeeze(x, axis).copy()[()] for x in results]
    return tuple(results) if return_sign else results[0]


def _in_one_type(*values: Any) -> list[Array]:
    """As operands of one inexact type, of which a Python number does not decide the precision."""
    operands = list(map(operand, values))
    types = [
        x.dtype.type(0).item()
        if is_weak(value) or type(value) in (int, float, complex)
        else x.dtype
        for value, x in zip(values, operands, strict=True)
    ]
    dtype = np.result_type(*types)
    dtype = dtype if is_differentiable(dtype) else np.dtype(np.float64)
    return [x if x.dtype == dtype else x.astype(dtype) for x in operands]


@counterpart(scipy.special.softmax)
def softmax(x: Array, axis: Axes = None) -> Array:
    """`exp(x)` scaled to sum to 1 along `axis`. Unlike in `ag.softmax`, the default is all axes."""
    return stable.softmax(x, axis)


@counterpart(scipy.special.log_softmax)
def log_softmax(x: Array, axis: Axes = None) -> Array:
    """`log(softmax(x))`, finite even where the probability rounds to 0."""
    return stable.log_softmax(x, axis)


@counterpart(scipy.special.polygamma)
def polygamma(n: Array, x: Array) -> Array:
    """Derivative number `n` of `digamma`, differentiable by `x`."""
    x = operand(x)
    return _polygamma(x.astype(np.result_type(x.dtype, np.float64)), double(n))


@counterpart(scipy.special.multigammaln)
def multigammaln(a: Array, d: int) -> Array:
    """The logarithm of the gamma function of dimension `d`, for `a > (d - 1) / 2`."""
    if np.ndim(d) or d != int(d) or d < 1:
        raise ValueError(f"multigammaln: the dimension d must be a positive integer, not {d}.")
    a, d = double(a), int(d)
    refuse_if(a <= (d - 1) / 2, f"multigammaln: a must be above (d - 1) / 2 = {(d - 1) / 2}.")
    terms = sp.gammaln(a[..., None] - np.arange(d) / 2)
    return terms.sum(axis=-1) + d * (d - 1) / 4 * math.log(math.pi)
