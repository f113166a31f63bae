"""Primitives that find where elements belong. None of them has a derivative."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._core import Array, Primitive, Spec
from .reduction import along_axis
from .shape import batch_all
from .shape_rules import like_first


def _indices(x: Spec, **params: Any) -> Spec:
    return Spec(x.shape, np.dtype(np.intp))


argsort = along_axis(
    "argsort",
    lambda x, axis, stable=True, **how: np.argsort(x, axis, stable=stable, **how),
    _indices,
)
argpartition = along_axis("argpartition", np.argpartition, _indices)
# The order in which NumPy leaves the elements. The rule for np.partition gathers them to match.
arrangement = along_axis("arrangement", np.partition, like_first)


def _searchsorted(tables: Array, values: Array, side: Array) -> Array:
    if tables.ndim == 1:
        return np.searchsorted(tables, values, side)
    found = np.empty(values.shape, np.intp)
    for example in np.ndindex(tables.shape[:-1]):
        found[example] = np.searchsorted(tables[example], values[example], side)
    return found


def _batch_searchsorted(inputs: list[Array], batched: list[bool], side: str) -> Array:
    shares_table = not batched[0] and inputs[0].ndim == 1
    return searchsorted(*(inputs if shares_table else batch_all(inputs, batched)), side=side)


# The tables run along the last axis; any others are also the leading axes of the values.
searchsorted: Primitive = Primitive(
    "searchsorted",
    _searchsorted,
    lambda tables, values, side: _indices(values),
    batch=_batch_searchsorted,
)
