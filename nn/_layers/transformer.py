"""A transformer's layer: self-attention, then a small network at each position."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from numpy.typing import DTypeLike

import autograd_core as ag

from .._arguments import Data
from .activations import GELU, ReLU
from .attention import MultiheadAttention
from .basic import Dropout
from .common import features, renamed
from .linear import Linear
from .module import Module
from .normalization import LayerNorm

_ACTIVATIONS = {"relu": ReLU, "gelu": GELU}
_OWN_NAMES = {
    "MultiheadAttention": "TransformerEncoderLayer",
    "attn_mask": "src_mask",
    "key_padding_mask": "src_key_padding_mask",
}


class TransformerEncoderLayer(Module):
    """`x = norm1(x + self_attn(x))`, then `norm2(x + linear2(activation(linear1(x))))`.

    With `norm_first`, each norm is applied to the input of its branch instead. `activation` is
    `"relu"`, `"gelu"`, a function or a module. Shapes and masks are those of `MultiheadAttention`.

    >>> layer = TransformerEncoderLayer(8, 2, 32, batch_first=True)
    >>> layer(np.ones((3, 10, 8)), is_causal=True).shape
    (3, 10, 8)
    """

    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: str | Callable[[Data], Data] = "relu",
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        bias: bool = True,
        *,
        dtype: DTypeLike = np.float32,
    ) -> None:
        if isinstance(activation, str) and activation in _ACTIVATIONS:
            activation = _ACTIVATIONS[activation]()
        if not callable(activation) or isinstance(activation, type):
            raise ValueError(
                "TransformerEncoderLayer: activation must be 'relu', 'gelu', a function or a layer "
                f"such as nn.SiLU(), not {activation!r}."
            )
        self.self_attn = MultiheadAttention(
            d_model, nhead, dropout, bias, batch_first=batch_first, dtype=dtype
        )
        self.linear1 = Linear(d_model, dim_feedforward, bias, dtype=dtype)
        self.dropout = Dropout(dropout)
        self.linear2 = Linear(dim_feedforward, d_model, bias, dtype=dtype)
        self.norm_first = bool(norm_first)
        self.norm1 = LayerNorm(d_model, layer_norm_eps, bias=bias, dtype=dtype)
        self.norm2 = LayerNorm(d_model, layer_norm_eps, bias=bias, dtype=dtype)
        self.dropout1, self.dropout2 = Dropout(dropout), Dropout(dropout)
        self.activation = activation

    def forward(
        self,
        src: Data,
        src_mask: Data | None = None,
        src_key_padding_mask: Data | None = None,
        is_causal: bool = False,
    ) -> ag.Tensor:
        """The masks are `MultiheadAttention`'s `attn_mask` and `key_padding_mask`."""

        def attended(x: ag.Tensor) -> ag.Tensor:
            try:
                y, _ = self.self_attn(
                    x, x, x, src_key_padding_mask, False, src_mask, is_causal=is_causal
                )
            except (TypeError, ValueError) as error:
                if not str(error).startswith("MultiheadAttention:"):
                    raise
                raise renamed(error, _OWN_NAMES) from None
            return self.dropout1(y)

        def fed_forward(x: ag.Tensor) -> ag.Tensor:
            return self.dropout2(self.linear2(self.dropout(self.activation(self.linear1(x)))))

        x = features(self, src, self.self_attn.embed_dim, self.self_attn.in_proj_weight.dtype)
        if self.norm_first:
            x = x + attended(self.norm1(x))
            return x + fed_forward(self.norm2(x))
        x = self.norm1(x + attended(x))
        return self.norm2(x + fed_forward(x))

    def extra_repr(self) -> str:
        return "norm_first=True" * self.norm_first
