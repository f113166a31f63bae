"""Polynomials, as vectors of coefficients with the highest power first.

A leading zero is not trimmed if it has a gradient, or is traced: shapes cannot depend on data.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from .._core import Array, is_complex
from .._ops import nonsymmetric
from .arguments import floating, is_traced, on_axis, require
from .dispatch import implements
from .linalg import real_if_possible, squared_modulus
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
    if zeros.ndim > 1:
        if zeros.shape != (len(zeros),) * 2 or not zeros.size:
            raise ValueError(
                f"poly takes a vector or a square matrix, not the shape {zeros.shape}."
            )
        found = poly(np.linalg.eigvals(zeros))
        return found if is_complex(zeros.dtype) else found.real.copy()
    if not zeros.size:
        return 1.0
    # NumPy drops the imaginary parts for conjugate pairs, but here their gradient would go too.
    if is_complex(zeros.dtype) and _is_constant(zeros):
        return as_tensor(np.poly(zeros.numpy()))
    coefficients: Array = Tensor([1], zeros.dtype)
    for zero in zeros:
        coefficients = np.pad(coefficients, (0, 1)) - zero * np.pad(coefficients, (1, 0))
    return coefficients


@implements(np.roots)
def roots(p: Array) -> Array:
    p = floating(at_least(p, 1))
    if p.ndim != 1:
        raise ValueError(f"roots takes a vector of coefficients, not the shape {p.shape}.")
    if _is_constant(p):
        return as_tensor(np.roots(p.numpy()))
    if len(p) < 2:
        return as_tensor(np.zeros(0))
    message = "roots: the leading coefficient is 0, so one root is infinite. Leave it out: p[1:]."
    require(p[0] != 0, message)
    below = np.eye(len(p) - 2, len(p) - 1, dtype=p.dtype)
    companion = np.concatenate([-p[None, 1:] / p[0], below])
    return real_if_possible(p, nonsymmetric.roots(companion))[0]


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
        if is_complex(w.dtype) and not (is_complex(x.dtype) and is_complex(y.dtype)):
            raise TypeError("polyfit cannot give real data complex weights. Use abs(w).")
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
    residuals = squared_modulus(design @ solution - y).sum(0)
    return coefficients, covariance * residuals / (len(x) - deg - 1)
