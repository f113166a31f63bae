"""Attention (Vaswani et al., 2017): each query takes a weighted mean of the values."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import DTypeLike

import autograd_core as ag

from .._arguments import Data, floating, integer
from .common import chance, narrowed, renamed, settings_text
from .linear import Linear, linear
from .module import Module
from .parameter import Parameter
from .precision import widened


def scaled_dot_product_attention(
    query: Data,
    key: Data,
    value: Data,
    attn_mask: Data | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> ag.Tensor:
    """`softmax(scale * query @ key.mT + attn_mask) @ value`, over the last two axes.

    A boolean mask is True where a query **may** attend to a key. With `is_causal`, query i attends
    only to the keys up to i. A query that is left no key gives zeros. `scale` defaults to
    `1 / sqrt(query.shape[-1])`. With `enable_gqa`, groups of query heads (axis -3) share a key.

    >>> x = np.ones((2, 4, 10, 8))  # batch, heads, positions, features
    >>> scaled_dot_product_attention(x, x, x, is_causal=True).shape
    (2, 4, 10, 8)
    """
    q, k, v = (floating(x, "scaled_dot_product_attention") for x in (query, key, value))
    if k.shape[-2:-1] != v.shape[-2:-1]:
        raise ValueError(
            f"scaled_dot_product_attention: the key has shape {k.shape} and the value {v.shape}. "
            "Give one value for each key, along the last axis but one."
        )
    if enable_gqa:
        k, v = _for_each_head(k, q), _for_each_head(v, q)
    mask = None if attn_mask is None else ag.as_tensor(attn_mask)
    p = chance(dropout_p, "dropout_p")
    try:
        return _attend(q, k, v, mask, p, bool(is_causal), scale, False)[0]
    except (TypeError, ValueError) as error:
        calls = dict.fromkeys(["attention", "attention_weights"], "scaled_dot_product_attention")
        if str(error).partition(":")[0] not in calls:
            raise
        raise renamed(error, calls) from None


def _for_each_head(x: ag.Tensor, q: ag.Tensor) -> Data:
    if min(x.ndim, q.ndim) < 3 or not x.shape[-3] or q.shape[-3] % x.shape[-3]:
        raise ValueError(
            f"scaled_dot_product_attention: enable_gqa cannot share shape {x.shape} among queries "
            f"of shape {q.shape}. Put the heads on axis -3, in a number that divides the query's."
        )
    return np.repeat(x, q.shape[-3] // x.shape[-3], axis=-3)


def _attend(
    q: Data, k: Data, v: Data, mask: Data, p: float, causal: bool, scale: Data, need_weights: bool
) -> tuple[Data, ag.Tensor | None]:
    if not (p or need_weights):
        return attention(q, k, v, mask, causal, scale), None
    weights = attention_weights(widened(q), widened(k), mask, causal, scale)
    if p:
        kept = ag.random.bernoulli(1 - p, weights.shape, dtype=weights.dtype)
        weights = weights * (kept / (1 - p) if p < 1 else kept)
    y = weights @ v
    return (y.astype(q.dtype) if q.dtype == k.dtype == v.dtype != y.dtype else y), weights


@ag.fused
def attention(q: Data, k: Data, v: Data, mask: Data, causal: bool, scale: Data) -> ag.Tensor:
    return ag.attention(q, k, v, mask, causal=causal, scale=scale)


@ag.fused
def attention_weights(q: Data, k: Data, mask: Data, causal: bool, scale: Data) -> ag.Tensor:
    return ag.attention_weights(q, k, mask, causal=causal, scale=scale)


class MultiheadAttention(Module):
    """`num_heads` attentions side by side, each on its share of three projections of the inputs.

    Inputs are `(length, batch, features)`, or `(batch, length, features)` with `batch_first`, or
    `(length, features)`. The result is the output and the attention weights.

    >>> x = np.ones((10, 2, 8))
    >>> output, weights = MultiheadAttention(8, 4)(x, x, x)
    >>> output.shape, weights.shape
    ((10, 2, 8), (2, 10, 10))
    """

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        add_bias_kv: bool = False,
        add_zero_attn: bool = False,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
        *,
        dtype: DTypeLike = np.float32,
    ) -> None:
        self.embed_dim = width = integer(embed_dim, "embed_dim")
        self.num_heads = integer(num_heads, "num_heads")
        if width % num_heads:
            raise ValueError(
                f"MultiheadAttention: {num_heads} heads cannot share {width} features equally. "
                "Choose a number of heads that divides the number of features."
            )
        if add_bias_kv or add_zero_attn:
            raise ValueError(
                f"MultiheadAttention: {'add_bias_kv' if add_bias_kv else 'add_zero_attn'} is not "
                "supported. Append a position of your own to the key and the value."
            )
        self.head_dim = width // self.num_heads
        self.kdim = width if kdim is None else integer(kdim, "kdim")
        self.vdim = width if vdim is None else integer(vdim, "vdim")
        self.dropout, self.batch_first = chance(dropout, "dropout"), bool(batch_first)

        def weight(*shape: int) -> Parameter:
            bound = math.sqrt(6 / sum(shape))  # Glorot's, as in `init.xavier_uniform_`
            return Parameter(ag.random.uniform(-bound, bound, shape, dtype=dtype))

        is_joined = self.kdim == self.vdim == width
        self.in_proj_weight: Data = weight(3 * width, width) if is_joined else None
        self.q_proj_weight, self.k_proj_weight, self.v_proj_weight = (
            None if is_joined else weight(width, n) for n in (width, self.kdim, self.vdim)
        )
        self.in_proj_bias = Parameter(np.zeros(3 * width, dtype)) if bias else None
        self.out_proj = Linear(width, width, bias, dtype=dtype)
        self.out_proj.bias = Parameter(np.zeros(width, dtype)) if bias else None

    def forward(
        self,
        query: Data,
        key: Data,
        value: Data,
        key_padding_mask: Data | None = None,
        need_weights: bool = True,
        attn_mask: Data | None = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[ag.Tensor, ag.Tensor | None]:
        """A boolean mask is True where a key is **hidden**; a float mask is added to the scores.

        `key_padding_mask` is `(batch, keys)`. `attn_mask` is `(queries, keys)`, or
        `(batch * num_heads, queries, keys)`. `is_causal` hides later keys, with or without a mask.
        Without `need_weights`, the weights are None, which saves time and memory.
        """
        if getattr(need_weights, "ndim", 0):
            raise TypeError(
                "MultiheadAttention: the fifth argument is need_weights, but it is an array. Give "
                "the mask by keyword, as attn_mask=mask."
            )
        dtype = (self.in_proj_weight if self.q_proj_weight is None else self.q_proj_weight).dtype
        inputs = [ag.as_tensor(x, dtype) for x in (query, key, value)]
        self._check(*(x.shape for x in inputs))
        q, k, v = (self._heads(self._projected(widened(x), n)) for n, x in enumerate(inputs))
        scores = (*q.shape[:-1], k.shape[-2])
        mask = _joined_mask(key_padding_mask, attn_mask, scores, q.dtype)
        p = self.dropout if self.training else 0.0
        y, weights = _attend(q, k, v, mask, p, bool(is_causal), None, need_weights)
        y = np.moveaxis(y, -2, self._length_axis(inputs[0].ndim)).reshape(inputs[0].shape)
        if weights is None or not need_weights:
            return self.out_proj(y), None
        weights = weights.mean(-3) if average_attn_weights else weights
        return self.out_proj(y), narrowed(weights, inputs[0])

    def _projected(self, x: ag.Tensor, which: int) -> ag.Tensor:
        rows = slice(which * self.embed_dim, (which + 1) * self.embed_dim)
        own = (self.q_proj_weight, self.k_proj_weight, self.v_proj_weight)[which]
        weight = self.in_proj_weight[rows] if own is None else own
        return linear(x, weight, None if self.in_proj_bias is None else self.in_proj_bias[rows])

    def _heads(self, x: Data) -> Data:
        """`x` as `(batch, heads, length, head_dim)`, or as that without the batch."""
        split = x.reshape(*x.shape[:-1], self.num_heads, self.head_dim)
        return np.moveaxis(split, self._length_axis(x.ndim), -2)

    def _length_axis(self, ndim: int) -> int:
        return int(self.batch_first and ndim == 3)

    def _check(self, q: tuple[int, ...], k: tuple[int, ...], v: tuple[int, ...]) -> None:
        order = "batch, length" if self.batch_first else "length, batch"
        widths, batch = (self.embed_dim, self.kdim, self.vdim), 1 - self.batch_first
        if not (len(q) in (2, 3) and len(q) == len(k) == len(v)):
            fix = f"Give all three as ({order}, features), or all as (length, features)."
        elif (q[-1], k[-1], v[-1]) != widths:
            fix = f"Give their last axes the lengths of embed_dim, kdim and vdim: {widths}."
        elif k[:-1] != v[:-1]:
            fix = "Give one value for each key."
        elif len(q) == 3 and q[batch] != k[batch]:
            fix = f"Give them one batch size: batch_first={self.batch_first} takes ({order}, ...)."
        else:
            return
        raise ValueError(
            f"MultiheadAttention: the query, key and value have shapes {q}, {k} and {v}. {fix}"
        )

    def extra_repr(self) -> str:
        usual = {"dropout": 0, "kdim": self.embed_dim, "vdim": self.embed_dim, "batch_first": False}
        return settings_text(self, ["embed_dim", "num_heads"], **usual)


def _joined_mask(
    padding: Data, attn_mask: Data, scores: tuple[int, ...], dtype: np.dtype[np.floating]
) -> Data:
    """What to add to scores of this shape, or None."""
    *batch, heads, queries, keys = scores
    masks = []
    if padding is not None:
        shapes = {"(batch, keys)" if batch else "(keys,)": (*batch, keys)}
        masks.append(_added(padding, "key_padding_mask", shapes, dtype)[..., None, None, :])
    if attn_mask is not None:
        for_each_head = (heads * (batch[0] if batch else 1), queries, keys)
        shapes = {"(queries, keys)": scores[-2:], "(batch * heads, queries, keys)": for_each_head}
        mask = _added(attn_mask, "attn_mask", shapes, dtype)
        masks.append(mask if mask.ndim == 2 else mask.reshape(scores))
    with np.errstate(over="ignore"):  # twice the lowest float is -inf, which masks as well
        return sum(masks[1:], masks[0]) if masks else None


def _added(
    mask: Data, name: str, shapes: dict[str, tuple[int, ...]], dtype: np.dtype[np.floating]
) -> Data:
    mask = ag.as_tensor(mask)
    if mask.dtype.kind not in "bf":
        raise TypeError(
            f"MultiheadAttention: {name} must hold booleans, or floats to add to the scores, not "
            f"{mask.dtype}. Compare it, so that it is True where a key is hidden, as in mask == 0."
        )
    if mask.shape not in shapes.values():
        allowed = " or ".join(f"{words} = {shape}" for words, shape in shapes.items())
        raise ValueError(
            f"MultiheadAttention: {name} has shape {mask.shape}. Give it the shape {allowed}."
        )
    return np.where(mask, dtype.type(-np.inf), dtype.type(0)) if mask.dtype == bool else mask
