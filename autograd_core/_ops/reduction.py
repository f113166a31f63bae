"""Reductions and scans. `axes` is a sorted tuple and `axis` an int, none of them negative."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .._core import Array, Primitive, Pullback, Spec
from .elementwise import chain, conj
from .linear import linear
from .shape import along, broadcast_to
from .shape_rules import result_dtype

Axes = tuple[int, ...]


def reduced_shape(x: Spec, axes: Axes, keepdims: bool = True) -> Spec:
    shape = [1 if axis in axes else n for axis, n in enumerate(x.shape)]
    return Spec(tuple(n for axis, n in enumerate(shape) if keepdims or axis not in axes), x.dtype)


def _kept(reduced: Array, x: Array, axes: Axes) -> Array:
    """`reduced` with its lost axes back at length 1, so that it broadcasts against `x`."""
    if reduced.ndim in (0, x.ndim):
        return reduced
    return reduced.reshape([1 if axis in axes else n for axis, n in enumerate(x.shape)])


def _reduction(name: str, ufunc: np.ufunc, rule: Callable[..., Array], reads: Axes) -> Primitive:
    def shape_rule(x: Spec, axes: Axes, keepdims: bool) -> Spec:
        return Spec(
            reduced_shape(x, axes, keepdims).shape, result_dtype(ufunc.reduce, x, axis=None)
        )

    def pullback(
        g: Array, out: Array, inputs: list[Array], wanted: list[bool], axes: Axes, keepdims: bool
    ) -> tuple[Array]:
        return (rule(_kept(g, inputs[0], axes), out, inputs[0], axes),)

    primitive: Primitive = Primitive(
        name,
        lambda x, axes, keepdims: ufunc.reduce(x, axes, keepdims=keepdims),
        shape_rule,
        pullback,
        lambda inputs, batched, axes, keepdims: primitive(
            inputs[0], axes=tuple(axis + 1 for axis in axes), keepdims=keepdims
        ),
        reads=lambda position: reads,
        takes_complex=True,
    )
    return primitive


def _share_among_ties(g: Array, out: Array, x: Array, axes: Axes) -> Array:
    chosen = (x == _kept(out, x, axes)).astype(x.dtype)
    return chain(g, chosen / chosen.sum(axis=axes, keepdims=True))


def _product_of_the_others(g: Array, out: Array, x: Array, axes: Axes) -> Array:
    """Multiply what lies before each element by what lies after it: out / x fails at zeros."""
    order = [axis for axis in range(x.ndim) if axis not in axes] + list(axes)
    moved = conj(x).transpose(order)
    rows = moved.reshape(*moved.shape[: x.ndim - len(axes)], math.prod(x.shape[a] for a in axes))
    last = rows.ndim - 1
    before = _shifted(cumprod(rows, axis=last), 1, last, fill=1)
    after = _shifted(cumprod(rows[..., ::-1], axis=last), 1, last, fill=1)[..., ::-1]
    return chain(g, chain(before, after).reshape(moved.shape).transpose(np.argsort(order).tolist()))


reduce_sum = _reduction("sum", np.add, lambda g, out, x, axes: broadcast_to(g, shape=x.shape), ())
reduce_max = _reduction("max", np.maximum, _share_among_ties, (0, 1))
reduce_min = _reduction("min", np.minimum, _share_among_ties, (0, 1))
reduce_prod = _reduction("prod", np.multiply, _product_of_the_others, (0,))


def along_axis(
    name: str,
    value: Callable[..., Array],
    shape_rule: Callable[..., Spec],
    pullback: Pullback | None = None,
    **options: Any,
) -> Primitive:
    """A primitive that works along one `axis` and treats all the others alike."""
    primitive: Primitive = Primitive(
        name,
        value,
        shape_rule,
        pullback,
        lambda inputs, batched, axis, **params: primitive(inputs[0], axis=axis + 1, **params),
        **options,
    )
    return primitive


def _shifted(x: Array, steps: int, axis: int, fill: int) -> Array:
    """`x` moved `steps` places up `axis`, with `fill` coming in behind."""
    length = x.shape[axis]
    padding = np.full((*x.shape[:axis], min(steps, length), *x.shape[axis + 1 :]), fill, x.dtype)
    return np.concatenate([padding, x[along(axis, slice(max(length - steps, 0)))]], axis)


def _cumprod_pullback(
    g: Array, out: Array, inputs: list[Array], wanted: list[bool], axis: int
) -> tuple[Array]:
    # tail[i] = g[i] + x[i+1] * tail[i+1], solved from the far end by doubling. Nothing is divided,
    # so zeros in x are exact at every order.
    tail, factor = np.flip(g, axis), _shifted(np.flip(conj(inputs[0]), axis), 1, axis, fill=0)
    reach = 1
    while reach < g.shape[axis]:
        tail = tail + chain(factor, _shifted(tail, reach, axis, fill=0))
        factor = chain(factor, _shifted(factor, reach, axis, fill=0))
        reach *= 2
    return (chain(_shifted(conj(out), 1, axis, fill=1), np.flip(tail, axis)),)


def _running_shape(x: Spec, axis: int) -> Spec:
    return Spec(x.shape, result_dtype(np.cumsum, x))


def _position_shape(x: Spec, axis: int) -> Spec:
    return Spec(x.shape[:axis] + x.shape[axis + 1 :], np.dtype(np.intp))


cumsum: Primitive = linear(
    "cumsum",
    np.cumsum,
    lambda g, x, axis: np.flip(cumsum(np.flip(g, axis), axis=axis), axis),
    lambda x, axis: cumsum(x, axis=axis + 1),
    _running_shape,
)
cumprod = along_axis("cumprod", np.cumprod, _running_shape, _cumprod_pullback, takes_complex=True)
argmax = along_axis("argmax", np.argmax, _position_shape)
argmin = along_axis("argmin", np.argmin, _position_shape)
