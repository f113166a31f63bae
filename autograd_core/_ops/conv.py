"""The convolution of neural networks, and its two transposes.

All three are derivatives of one number: the sum of `x[n, q, g, i] * w[g, o, i, k] * y[n, p, g, o]`
over all `q = p * stride + k * dilation - before` that lie in `x`. Each primitive takes two of these
arrays and gives the coefficients of the third, so its reverse rules are the other two.

n is the example, g the group, and i and o are channels. p, q and k stand for any number of spatial
axes, whose lengths in the result are `size`. The operands have one real dtype.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .._core import Array, Primitive, Spec
from .linear import reads_the_other

Sizes = tuple[int, ...]

IMAGES, FILTERS, FEATURES = ROLES = range(3)  # x, w and y
_AXES = ({"n": 0, "g": -2, "i": -1}, {"g": 0, "o": 1, "i": 2}, {"n": 0, "g": -2, "o": -1})
_COPIED_AT_ONCE = 1 << 18  # elements of the windows, which then stay in the cache


def space_of(role: int, x: Array) -> Sizes:
    """The lengths of the spatial axes."""
    return x.shape[3:] if role == FILTERS else x.shape[1:-2]


def with_result(role: int, operands: Sequence[Any], result: Any) -> list[Any]:
    """x, w and y."""
    return [*operands[:role], result, *operands[role:]]


def _others(role: int) -> list[int]:
    return [other for other in ROLES if other != role]


def _shape_rule(role: int, *operands: Spec, size: Sizes, **geometry: Sizes) -> Spec:
    pairs = zip(_others(role), operands, strict=True)
    lengths = {name: x.shape[axis] for r, x in pairs for name, axis in _AXES[r].items()}
    a, b, c = (lengths[name] for name in _AXES[role])
    return Spec((a, b, c, *size) if role == FILTERS else (a, *size, b, c), operands[0].dtype)


def _pullback(
    role: int, g: Array, out: Array, inputs: list[Array], wanted: list[bool], **params: Sizes
) -> list[Array]:
    arrays = with_result(role, inputs, g)
    return [
        CONVOLUTIONS[r](*(arrays[i] for i in _others(r)), **params | {"size": space_of(r, x)})
        if is_wanted
        else None
        for r, x, is_wanted in zip(_others(role), inputs, wanted, strict=True)
    ]


def _batch(role: int, inputs: list[Array], batched: list[bool], **params: Sizes) -> Array:
    """The examples join the axis that only the batched operands and the result have."""
    first, roles = batched.index(True), _others(role)
    shared = _AXES[roles[first]].keys() & _AXES[role].keys() - {"g"}
    name = "g" if all(batched) else shared.pop()
    operands = list(inputs)
    for place in np.flatnonzero(batched):
        count, *shape = inputs[place].shape
        axis = _AXES[roles[place]][name] % len(shape)
        length, shape[axis] = shape[axis], count * shape[axis]
        operands[place] = np.moveaxis(inputs[place], 0, axis).reshape(shape)
    found = CONVOLUTIONS[role](*operands, **params)
    axis = _AXES[role][name] % found.ndim
    parted = found.reshape(*found.shape[:axis], count, length, *found.shape[axis + 1 :])
    return np.moveaxis(parted, axis, 0)


# The values in NumPy


def _reach(places: Sizes, kernel: Sizes, stride: Sizes, dilation: Sizes) -> list[int]:
    """How far the windows extend along each axis."""
    axes = zip(places, kernel, stride, dilation, strict=True)
    return [(p - 1) * s + (k - 1) * d + 1 for p, k, s, d in axes]


def _sliding(padded: Array, kernel: Sizes, stride: Sizes, dilation: Sizes, **options: Any) -> Array:
    span = _reach((1,) * len(kernel), kernel, stride, dilation)
    view = sliding_window_view(padded, span, tuple(range(1, len(span) + 1)), **options)
    return view[tuple(slice(None, None, step) for step in (1, *stride, 1, 1, *dilation))]


def windows_of(
    x: Array, places: Sizes, kernel: Sizes, stride: Sizes, dilation: Sizes, before: Sizes
) -> Array:
    """A view (n, p, g, i, k) of the padded images, which may be tensors."""
    reach = _reach(places, kernel, stride, dilation)
    axes = zip(reach, before, space_of(IMAGES, x), strict=True)
    margins = [(b, max(end - b - n, 0)) for end, b, n in axes]
    if any(map(any, margins)):
        x = np.pad(x, [(0, 0), *margins, (0, 0), (0, 0)])
    return _sliding(x[(slice(None), *map(slice, reach))], kernel, stride, dilation)


def _blocks(lengths: Sizes, filters: Array) -> Iterator[tuple[slice, ...]]:
    """Keys that cut the examples and places into boxes whose windows are few enough to copy."""
    most = max(_COPIED_AT_ONCE, 4 * filters.size) // filters[:, 0].size + 1
    axis = next(axis for axis in range(len(lengths)) if math.prod(lengths[axis + 1 :]) <= most)
    step = most // math.prod(lengths[axis + 1 :])
    for outer in np.ndindex(lengths[:axis]):
        for start in range(0, lengths[axis], step):
            yield (*(slice(i, i + 1) for i in outer), slice(start, start + step))


def as_matrices(windows: Array) -> Array:
    """For each group, a row for each place and a column for each (k, i)."""
    rank = (windows.ndim - 3) // 2
    places, field = range(rank + 1), (*range(rank + 3, windows.ndim), rank + 2)
    groups, size = windows.shape[rank + 1], math.prod(windows.shape[rank + 2 :])
    if windows.shape[rank] > windows.shape[rank + 2] * windows.shape[-1]:  # copy the longer runs
        return windows.transpose(rank + 1, *field, *places).reshape(groups, size, -1).mT
    return windows.transpose(rank + 1, *places, *field).reshape(groups, -1, size)


def as_columns(w: Array) -> Array:
    """For each group, a row for each (k, i) and a column for each o."""
    return w.transpose(0, *range(3, w.ndim), 2, 1).reshape(len(w), -1, w.shape[1])


def _by_group(y: Array) -> Array:
    return y.reshape(-1, *y.shape[-2:]).swapaxes(0, 1)


def _is_depthwise(w: Array) -> bool:
    """Then each product is one number by one, and it is quicker to go through the taps."""
    return len(w) > 1 and w.shape[1:3] == (1, 1)


def _fill_features(x: Array, w: Array, y: Array, **geometry: Sizes) -> None:
    windows = windows_of(x, space_of(FEATURES, y), w.shape[3:], **geometry)
    columns = as_columns(w)
    for key in _blocks(y.shape[:-2], w):
        if _is_depthwise(w):
            for k in np.ndindex(w.shape[3:]):
                y[key] += windows[key][..., *k] * w[:, 0, :, *k].copy()
        else:
            np.matmul(as_matrices(windows[key]), columns, out=_by_group(y[key]))


def _fill_filters(x: Array, w: Array, y: Array, **geometry: Sizes) -> None:
    windows = windows_of(x, space_of(FEATURES, y), w.shape[3:], **geometry)
    keys = _blocks(y.shape[:-2], w)
    total: Array = sum(as_matrices(windows[key]).mT @ _by_group(y[key]) for key in keys)
    w[...] = np.moveaxis(total.reshape(len(w), *w.shape[3:], *w.shape[2:0:-1]), (-1, -2), (1, 2))


def _fill_images(
    x: Array, w: Array, y: Array, stride: Sizes, dilation: Sizes, before: Sizes
) -> None:
    kernel, space = w.shape[3:], space_of(IMAGES, x)
    reach = _reach(space_of(FEATURES, y), kernel, stride, dilation)
    lengths = [max(end, b + n) for end, b, n in zip(reach, before, space, strict=True)]
    padded = np.zeros((len(x), *lengths, *x.shape[-2:]), x.dtype)
    windows = _sliding(padded[:, *map(slice, reach)], kernel, stride, dilation, writeable=True)
    taps = np.moveaxis(w.reshape(*w.shape[:3], -1), -1, 0).copy()
    for key in _blocks(y.shape[:-2], w):
        target, features = windows[key], _by_group(y[key])
        for k, tap in zip(np.ndindex(kernel), taps, strict=True):
            term = y[key] * tap[:, 0] if tap.shape[1] == 1 else (features @ tap).swapaxes(0, 1)
            target[..., *k] += term.reshape(target.shape[: x.ndim])
    x[...] = padded[:, *(slice(b, b + n) for b, n in zip(before, space, strict=True))]


def _primitive(name: str, role: int, fill: Callable[..., None]) -> Primitive:
    def value(*operands: Array, size: Sizes, **geometry: Sizes) -> Array:
        result = np.zeros(_shape_rule(role, *operands, size=size).shape, operands[0].dtype)
        if all(x.size for x in (result, *operands)):
            fill(*with_result(role, operands, result), **geometry)
        return result

    rules: list[Any] = [partial(rule, role) for rule in (_shape_rule, _pullback, _batch)]
    return Primitive(name, value, *rules, reads=reads_the_other)


conv_transpose = _primitive("conv_transpose", IMAGES, _fill_images)  # of w and y
conv_filters = _primitive("conv_filters", FILTERS, _fill_filters)  # of x and y
conv = _primitive("conv", FEATURES, _fill_features)  # of x and w
CONVOLUTIONS = (conv_transpose, conv_filters, conv)  # by the role of the result
