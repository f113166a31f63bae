"""Attention by blocks, which never holds all the scores (Dao et al., 2022, "FlashAttention").

`q`, `k` and `v` are stacks of matrices with the same stack shape and dtype. A mask, if there is
one, is the last input. It has as many axes, and is added to the scores. With `causal`, query i sees
only the keys up to i. A query that sees no key has weights of zero.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from .._core import Array, Primitive, Spec
from .elementwise import where
from .reduction import reduce_max, reduce_sum
from .results import filled
from .shape import batch_all
from .shape_rules import like_first

_SCORES_IN_A_BLOCK = 1 << 18
_FEWEST_ROWS = 32


def _row_sums(x: Array) -> Array:
    return reduce_sum(x, axes=(x.ndim - 1,), keepdims=True)


def _peaks(scores: Array) -> Array:
    """The highest score of each row. It is finite in a masked row, so that exp gives zeros."""
    highest = reduce_max(scores, axes=(scores.ndim - 1,), keepdims=True)
    return np.maximum(highest, np.finfo(scores.dtype).min)


def _inverse(total: Array) -> Array:
    """A total includes its peak's 1, unless the row is masked and has nothing to scale."""
    return 1 / np.maximum(total, 1)


@np.errstate(over="ignore", invalid="ignore", under="ignore")
def _masked_softmax(scores: Array) -> Array:
    weights = np.exp(scores - _peaks(scores))
    return weights * _inverse(_row_sums(weights))


def _through_softmax(weights: Array, g: Array) -> Array:
    return weights * (g - _row_sums(weights * g))


# Softmax along the last axis, in which a row of -inf gives zeros.
masked_softmax: Primitive = Primitive(
    "masked_softmax",
    _masked_softmax,
    like_first,
    lambda g, out, inputs, wanted: (_through_softmax(out, g),),
    lambda inputs, batched: masked_softmax(*inputs),
    reads=lambda position: (1,),
    expands=True,
)


def _scores(
    q: Array, k: Array, masks: Sequence[Array], causal: bool, scale: float, first: int = 0
) -> Array:
    """`first` is the position of the first of these queries."""
    scores = sum(masks, (q * scale) @ k.mT)
    queries, keys = scores.shape[-2:]
    return where(np.tri(queries, keys, first, bool), scores, -np.inf) if causal else scores


def all_weights(q: Array, k: Array, *masks: Array, causal: bool, scale: float) -> Array:
    """The weight of each key for each query, in operations that have every derivative."""
    scores = _scores(q, k, masks, causal, scale)
    return masked_softmax(scores) if scores.size else scores


def _laid_out_like(x: Array, width: int) -> Array:
    """Zeros in the memory order of `x`, so that heads which are views of one array join freely."""
    return np.zeros_like(x, order="C" if 0 in x.strides else "K", shape=(*x.shape[:-1], width))


def _blocks(
    q: Array, k: Array, masks: Sequence[Array], causal: bool, scale: float
) -> Iterator[tuple[Any, Any, Array]]:
    """For each block of queries: its index, that of the keys which it may see, and its scores."""
    rows = max(_SCORES_IN_A_BLOCK // max(math.prod(k.shape[:-1]), 1), _FEWEST_ROWS)
    masks = [np.broadcast_to(mask, (*q.shape[:-1], k.shape[-2])) for mask in masks]
    for first in range(0, q.shape[-2], rows):
        block, seen = slice(first, first + rows), slice(first + rows if causal else None)
        queries, keys = np.s_[..., block, :], np.s_[..., seen, :]
        parts = [mask[..., block, seen] for mask in masks]
        yield queries, keys, _scores(q[queries], k[keys], parts, causal, scale, first)


@np.errstate(over="ignore", invalid="ignore", under="ignore")
def _attention(
    q: Array, k: Array, v: Array, *masks: Array, causal: bool, scale: float
) -> tuple[Array, Array]:
    out, rows = _laid_out_like(q, v.shape[-1]), _laid_out_like(q, 2)
    for queries, keys, scores in _blocks(q, k, masks, causal, scale):
        peaks = _peaks(scores)
        weights = np.exp(np.subtract(scores, peaks, out=scores), out=scores)
        inverse = _inverse(_row_sums(weights))
        out[queries] = weights @ v[keys] * inverse
        rows[queries] = np.concatenate([peaks, inverse], -1)
    return out, rows


@np.errstate(over="ignore", invalid="ignore", under="ignore")
def _gradients(*inputs: Array, causal: bool, scale: float) -> tuple[Array, Array, Array]:
    q, k, v, g, out, rows, *masks = inputs
    by_q, by_k, by_v = (_laid_out_like(x, x.shape[-1]) for x in (q, k, v))
    for queries, keys, scores in _blocks(q, k, masks, causal, scale):
        scores -= rows[queries][..., :1]
        weights = np.exp(scores, out=scores)
        weights *= rows[queries][..., 1:]
        by_scores = g[queries] @ v[keys].mT
        by_scores -= _row_sums(g[queries] * out[queries])
        by_scores *= weights
        by_q[queries] = by_scores @ k[keys] * scale
        by_k[keys] += by_scores.mT @ (q[queries] * scale)
        by_v[keys] += weights.mT @ g[queries]
    return by_q, by_k, by_v


def _whole_attention(q: Array, k: Array, v: Array, *masks: Array, **params: Any) -> Array:
    """The second result is left blank, since `_whole_gradients` does not read it."""
    return all_weights(q, k, *masks, **params) @ v, np.zeros((*q.shape[:-1], 2), q.dtype)


def _whole_gradients(*inputs: Array, causal: bool, scale: float) -> tuple[Array, ...]:
    """The gradients of q, k, v and the scores, from all the weights at once."""
    q, k, v, g, _, _, *masks = inputs
    weights = all_weights(q, k, *masks, causal=causal, scale=scale)
    by_scores = _through_softmax(weights, g @ v.mT)
    return by_scores @ k * scale, by_scores.mT @ (q * scale), weights.mT @ g, by_scores


def _pullback(
    g: Array, out: Array, inputs: list[Array], wanted: list[bool], causal: bool, scale: float
) -> Sequence[Array | None]:
    operands = (*inputs[:3], filled(g, out)[0], *out, *inputs[3:])
    if any(wanted[3:]):  # a mask that is learned needs the gradient of every score
        return _whole_gradients(*operands, causal=causal, scale=scale)
    return [*attention_gradients(*operands, causal=causal, scale=scale), *[None] * len(inputs[3:])]


def _second_pullback(
    given: Array, found: Array, inputs: list[Array], wanted: list[bool], causal: bool, scale: float
) -> Sequence[Array | None]:
    """The results of `attention` only save work, so the derivative passes by the other inputs."""
    (q, k, v, g, _, _, *masks), (to_q, to_k, to_v) = inputs, filled(given, found)
    weights = all_weights(q, k, *masks, causal=causal, scale=scale)
    by_weights = g @ v.mT
    centred = by_weights - _row_sums(weights * by_weights)
    by_scores = weights * centred
    # Each `to_` is the cotangent of the first pass's `by_` of the same name.
    to_scores = (to_q @ k.mT + q @ to_k.mT) * scale
    to_centred = to_scores - _row_sums(weights * to_scores)
    to_weights = weights * to_centred
    scores = _through_softmax(weights, g @ to_v.mT + to_centred * centred)
    return [
        (scores @ k + by_scores @ to_k) * scale,
        (scores.mT @ q + by_scores.mT @ to_q) * scale,
        to_weights.mT @ g,
        to_weights @ v + weights @ to_v,
        None,
        None,
        *[scores] * len(masks),
    ]


# The second result has two numbers for each query: its highest score, and the inverse of its total.
# Their usual sum, the log of the total, would lose the total beside a mask such as -1e9.
attention: Primitive = Primitive(
    "attention",
    _attention,
    lambda q, k, v, *masks, **_: tuple(Spec((*q.shape[:-1], n), q.dtype) for n in (v.shape[-1], 2)),
    _pullback,
    lambda inputs, batched, **params: attention(*batch_all(inputs, batched), **params),
)
# From q, k, v, the cotangent, both results of `attention` and its mask: the gradients of q, k, v.
attention_gradients: Primitive = Primitive(
    "attention_gradients",
    _gradients,
    lambda *inputs, **_: inputs[:3],
    _second_pullback,
    lambda inputs, batched, **params: attention_gradients(*batch_all(inputs, batched), **params),
)

# For a back end that has matrix products, but no kernel for the blocks.
WHOLE_EQUATIONS: dict[Primitive, Callable[..., Any]] = {
    attention: _whole_attention,
    attention_gradients: lambda *inputs, **params: _whole_gradients(*inputs, **params)[:3],
}
