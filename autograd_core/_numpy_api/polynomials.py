"""Polynomials, as vectors of coefficients with the highest power first.

A leading zero is not trimmed if it has a gradient, or is traced: shapes cannot depend on data.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from .._core import Array
from .arguments import floating, is_traced, on_axis
from .dispatch import implements
from .shapes import at_least
from .tensor import Tensor, as_tensor


@implements(np.polyval)
def polyval(p: Array, x: Array) -> Array:
    x = as_tensor(x)
    y = np.zeros_like(x)
    for coefficient in as_tensor(p):
        y = y * x + coefficient
    return y


def _same_degree(a1: Array, a2: Array) -> list[Array]:
    a1, a2 = at_least(a1, 1), at_least(a2, 1)
    return [np.pad(p, (max(len(a1), len(a2)) - len(p), 0)) for p in (a1, a2)]


@implements(np.polyadd)
def polyadd(a1: Array, a2: Array) -> Array:
    return np.add(*_same_degree(a1, a2))


@implements(np.polysub)
def polysub(a1: Array, a2: Array) -> Array:
    return np.subtract(*_same_degree(a1, a2))


def _is_constant(p: Array) -> bool:
    return not (p.requires_grad or is_traced(p))


@implements(np.polymul)
def polymul(a1: Array, a2: Array) -> Array:
    a1, a2 = at_least(a1, 1), at_least(a2, 1)
    a1, a2 = (as_tensor(np.poly1d(p.numpy()).coeffs) if _is_constant(p) else p for p in (a1, a2))
    return np.convolve(a1, a2)


@implements(np.polydiv)
def polydiv(u: Array, v: Array) -> tuple[Array, Array]:
    rest, v = floating(at_least(u, 1)), floating(at_least(v, 1))
    if _is_constant(rest) and _is_constant(v):
        plain = np.polydiv(rest.numpy(), v.numpy())
        return as_tensor(plain[0]), as_tensor(plain[1])
    rest = rest.astype(np.result_type(rest, v))
    quotient = np.zeros_like(rest, shape=max(len(rest) - len(v) + 1, 1))
    for place in range(len(rest) - len(v) + 1):
        quotient[place] = rest[0] / v[0]
        rest = rest[1:] - np.pad(quotient[place] * v[1:], (0, len(rest) - len(v)))
    return quotient, rest if len(rest) else np.zeros_like(rest, shape=1)


def _order(m: int) -> range:
    if m < 0:
        raise ValueError(f"the order cannot be negative, but is {m}. See np.polyder, np.polyint.")
    return range(int(m))


@implements(np.polyder)
def polyder(p: Array, m: int = 1) -> Array:
    for _ in _order(m):
        p = p[:-1] * np.arange(len(p) - 1, 0, -1)
    return p


@implements(np.polyint)
def polyint(p: Array, m: int = 1, k: Array = None) -> Array:
    constants = at_least(0.0 if k is None else k, 1)
    if 1 != len(constants) < m:
        raise ValueError(f"polyint takes one constant k, or one for each of the {m} integrals.")
    for step in _order(m):
        p = np.append(as_tensor(p) / np.arange(len(p), 0, -1), constants[step % len(constants)])
    return p


@implements(np.poly)
def poly(seq_of_zeros: Array) -> Array:
    zeros = floating(at_least(seq_of_zeros, 1))
    coefficients: Array = Tensor([1], zeros.dtype)
    if zeros.ndim == 1:
        for zero in zeros:
            coefficients = np.pad(coefficients, (0, 1)) - zero * np.pad(coefficients, (1, 0))
        return coefficients if zeros.size else 1.0
    raise TypeError(
        "np.poly of a matrix needs its eigenvalues, which may be complex. For a symmetric one, use "
        "np.poly(np.linalg.eigvalsh(a))."
    )


@implements(np.vander)
def vander(x: Array, N: int | None = None, increasing: bool = False) -> Array:
    if x.ndim != 1:
        raise ValueError(f"vander takes a vector, not the shape {x.shape}.")
    count = len(x) if N is None else N
    factors = np.broadcast_to(x[:, None], (len(x), count))[:, 1:]
    dtype = np.promote_types(x.dtype, int)
    powers = np.cumulative_prod(factors, axis=1, dtype=dtype, include_initial=True)[:, :count]
    return powers if increasing else powers[:, ::-1]


@implements(np.polyfit)
def polyfit(
    x: Array,
    y: Array,
    deg: int,
    rcond: float | None = None,
    full: bool = False,
    w: Array = None,
    cov: bool | str = False,
) -> Any:
    x, y = floating(x), floating(y)
    if deg < 0 or x.ndim != 1 or not x.size or y.ndim not in (1, 2) or len(x) != len(y):
        raise ValueError(
            "polyfit takes a vector x, one y or row of y for each x, and a degree of 0 or more, "
            f"not the shapes {x.shape} and {y.shape} and degree {deg}."
        )
    design = vander(x, int(deg) + 1)
    if w is not None:
        w = as_tensor(w).reshape(x.shape)
        design, y = design * w[:, None], y * on_axis(w, 0, y.ndim)
    scale = np.sqrt(np.square(design).sum(axis=0))  # unit columns improve the conditioning
    design = design / scale
    cutoff = len(x) * np.finfo(x.dtype).eps if rcond is None else rcond
    solution, *diagnostics = np.linalg.lstsq(design, y, cutoff)
    coefficients = solution / on_axis(scale, 0, y.ndim)
    if full:
        return coefficients, *diagnostics, cutoff
    if not cov:
        return coefficients
    covariance = np.linalg.inv(design.T @ design) / np.outer(scale, scale)
    covariance = covariance if y.ndim == 1 else covariance[..., None]
    if cov == "unscaled":
        return coefficients, covariance
    if len(x) <= deg + 1:
        raise ValueError("polyfit needs more points than coefficients to estimate a covariance.")
    return coefficients, covariance * np.square(design @ solution - y).sum(0) / (len(x) - deg - 1)
