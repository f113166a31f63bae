"""Softmax and its logarithms along one axis, exact even when one element takes nearly all."""

from __future__ import annotations

import numpy as np

from .._core import Array, Primitive
from .elementwise import chain, where
from .reduction import along_axis, reduce_max, reduce_sum, reduced_shape
from .shape_rules import like_first


def _total(x: Array, axis: int) -> Array:
    return reduce_sum(x, axes=(axis,), keepdims=True)


def minus_peak(x: Array, peak: Array) -> Array:
    """`x - peak`, in which an element of +inf gives 0, so that a certain answer has a loss."""
    if type(peak) is np.ndarray and np.vdot(peak, peak) < np.inf:  # a quick test for the usual case
        return x - peak
    is_certain = x == np.inf
    return where(is_certain, 0, x) - where(is_certain, 0, peak)


def _below_peak(x: Array, axis: int) -> tuple[Array, Array]:
    """The largest element, and how far each lies below it: exp of that cannot overflow."""
    peak = reduce_max(x, axes=(axis,), keepdims=True)
    return peak, x - peak


def _log_total(below: Array, axis: int) -> Array:
    """log(sum(exp(below))). The peak's 1 is left out of the sum, so that tiny terms count."""
    at_peak = (below == 0).astype(below.dtype)
    return np.log1p(_total(np.exp(below) - at_peak, axis) + (_total(at_peak, axis) - 1))


@np.errstate(over="ignore", invalid="ignore")
def _softmax(x: Array, axis: int) -> Array:
    weights = np.exp(_below_peak(x, axis)[1])
    return weights / _total(weights, axis)


@np.errstate(over="ignore", invalid="ignore")
def _log_softmax(x: Array, axis: int) -> Array:
    below = minus_peak(x, reduce_max(x, axes=(axis,), keepdims=True))
    return below - _log_total(below, axis)


@np.errstate(over="ignore", invalid="ignore")
def _logsumexp(x: Array, axis: int) -> Array:
    peak, below = _below_peak(x, axis)
    return where(np.isinf(peak), peak, peak + _log_total(below, axis))


def _summing_to_zero(gradient: Array, p: Array, axis: int) -> tuple[Array]:
    """The gradient sums to 0, so find its largest element from the others, which is exact."""
    dominant = p > 0.75
    others = where(dominant, 0, gradient)
    return (where(dominant, -_total(others, axis), others),)


softmax: Primitive = along_axis(
    "softmax",
    _softmax,
    like_first,
    lambda g, p, inputs, wanted, axis: _summing_to_zero(
        chain(p, g - _total(chain(p, g), axis)), p, axis
    ),
    reads=lambda position: (1,),
    expands=True,
)


def _log_softmax_pullback(
    g: Array, out: Array, inputs: list[Array], wanted: list[bool], axis: int
) -> tuple[Array]:
    p = np.exp(out)
    return _summing_to_zero(g - chain(p, _total(g, axis)), p, axis)


log_softmax = along_axis(
    "log_softmax",
    _log_softmax,
    like_first,
    _log_softmax_pullback,
    reads=lambda position: (1,),
    expands=True,
)

# Keeps the reduced axis, at length 1.
logsumexp = along_axis(
    "logsumexp",
    _logsumexp,
    lambda x, axis: reduced_shape(x, (axis,)),
    lambda g, out, inputs, wanted, axis: (chain(g, softmax(inputs[0], axis=axis)),),
    expands=True,
)
