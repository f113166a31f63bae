"""What an opened primitive shows, where its own code is arranged for speed or accuracy."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from .._core import Array, Primitive, Spec
from .._numpy_api.stable_functions import log_softmax, softmax
from .._ops import attention, network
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


def _attention(q: Array, k: Array, v: Array, *masks: Array, causal: bool, scale: float) -> Array:
    """The second result is the primitive's own bookkeeping, which nothing outside it reads."""
    scores = sum(masks, q @ k.mT * scale)
    if causal:
        scores = np.where(np.tri(scores.shape[-2], scores.shape[-1], 0, np.bool_), scores, -np.inf)
    weights = (attention.masked_softmax if masks else softmax)(scores.named("scores"))
    return weights.named("weights") @ v, np.zeros((*q.shape[:-1], 2), q.dtype)


_EXPANSIONS: dict[Primitive, Callable[..., Array]] = {
    network.softmax_loss: lambda x, labels: -np.mean(_pick(log_softmax(x), labels), axis=-1),
    softmax_ops.log_softmax: _log_softmax,
    attention.attention: _attention,
}


def can_expand(op: Primitive) -> bool:
    return op.expands or op in _EXPANSIONS


def expansion(op: Primitive) -> Callable[..., Array]:
    """`op` in simpler operations, taking its inputs and parameters."""
    return _EXPANSIONS.get(op, op.value)
