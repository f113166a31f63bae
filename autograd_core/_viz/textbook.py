"""What an opened primitive shows, where its own code is arranged for speed or accuracy."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from .._core import Array, Primitive, Spec
from .._numpy_api.stable_functions import log_softmax
from .._ops import network
from .._ops import softmax as softmax_ops


def _pick_pullback(g: Array, out: Array, inputs: list[Array], wanted: list[bool]) -> list[Array]:
    rows, labels = inputs
    return [np.where(labels[..., None] == np.arange(rows.shape[-1]), g[..., None], 0), None]


# From each row, the element that its label points to.
_pick = Primitive(
    "pick",
    lambda rows, labels: np.take_along_axis(rows, labels[..., None], -1)[..., 0],
    lambda rows, labels: Spec(labels.shape, rows.dtype),
    _pick_pullback,
    builtin=False,
)
_pick.builtin = True  # set afterwards, to stay out of the table of primitives


def _log_softmax(x: Array, axis: int) -> Array:
    below = x - np.max(x, axis, keepdims=True)
    return below - np.log(np.sum(np.exp(below), axis, keepdims=True))


_EXPANSIONS: dict[Primitive, Callable[..., Array]] = {
    network.softmax_loss: lambda x, labels: -np.mean(_pick(log_softmax(x), labels), axis=-1),
    softmax_ops.log_softmax: _log_softmax,
}


def expansion(op: Primitive) -> Callable[..., Array]:
    """`op` in simpler operations, taking its inputs and parameters."""
    return _EXPANSIONS.get(op, op.value)
