"""Dropout, flattening and embedding."""

from __future__ import annotations

import math

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import DTypeLike

import autograd_core as ag

from .._arguments import Data, inexact, integer, number
from .common import composite_method, settings_text
from .module import Module
from .parameter import Parameter
from .precision import widened


class Dropout(Module):
    """In training, zeroes each element with probability `p` and scales the rest by `1 / (1 - p)`.

    After `eval()` it passes its input on.
    """

    def __init__(self, p: float = 0.5) -> None:
        self.p = number(p, "p", most=1)

    def forward(self, x: Data) -> ag.Tensor:
        return self._dropout(inexact(x)) if self.training and self.p else inexact(x)

    @composite_method
    def _dropout(self, x: ag.Tensor) -> ag.Tensor:
        kept = ag.random.bernoulli(1 - self.p, x.shape, dtype=x.dtype)
        return x * (kept / (1 - self.p) if self.p < 1 else kept)

    def extra_repr(self) -> str:
        return f"p={self.p}"


class Identity(Module):
    """Gives its input back. It takes the place of a layer, and ignores that layer's arguments."""

    def __init__(self, *args: object, **kwargs: object) -> None:
        pass

    def forward(self, x: Data) -> Data:
        return x


class Flatten(Module):
    """Joins the axes from `start_dim` to `end_dim` into one. By default each example becomes a row.

    >>> Flatten()(np.ones((5, 2, 3))).shape
    (5, 6)
    """

    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        self.start_dim, self.end_dim = start_dim, end_dim

    def forward(self, x: Data) -> ag.Tensor:
        x = ag.as_tensor(x)
        start = normalize_axis_index(self.start_dim, x.ndim, "Flatten's start_dim")
        stop = normalize_axis_index(self.end_dim, x.ndim, "Flatten's end_dim") + 1
        if start >= stop:
            raise ValueError(
                f"Flatten: start_dim={self.start_dim} comes after end_dim={self.end_dim} in an "
                f"input of shape {x.shape}."
            )
        return x.reshape(*x.shape[:start], math.prod(x.shape[start:stop]), *x.shape[stop:])

    def extra_repr(self) -> str:
        return settings_text(self, [], start_dim=1, end_dim=-1)


class Embedding(Module):
    """`weight[indices]`: a learned vector for each integer. They start standard normal.

    The row `padding_idx` starts at zero and gets no gradient.

    >>> Embedding(10, 4)([[1, 2, 1]]).shape
    (1, 3, 4)
    """

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        *,
        dtype: DTypeLike = np.float32,
    ) -> None:
        self.num_embeddings = integer(num_embeddings, "num_embeddings")
        self.embedding_dim = integer(embedding_dim, "embedding_dim")
        rows = ag.random.normal(size=(num_embeddings, embedding_dim), dtype=dtype)
        if padding_idx is not None:
            if not -num_embeddings <= padding_idx < num_embeddings:
                raise ValueError(f"padding_idx={padding_idx} is not one of {num_embeddings} rows.")
            padding_idx %= num_embeddings
            rows[padding_idx] = 0
        self.padding_idx = padding_idx
        self.weight = Parameter(rows)

    def forward(self, indices: Data) -> ag.Tensor:
        indices = ag.as_tensor(indices)
        if indices.dtype.kind not in "iu":
            raise TypeError(
                f"Embedding: indices must be integers, not {indices.dtype}. Convert whole numbers "
                "with x.astype(int); for one-hot rows, use Linear."
            )
        return self._embedding(indices)

    @composite_method
    def _embedding(self, indices: ag.Tensor) -> Data:
        count = self.num_embeddings
        message = (
            "Embedding: index {value} at position {position} is not one of the "
            f"{count} rows. Number the items from 0 to {count - 1}, or raise num_embeddings."
        )
        indices = ag.check_range(indices, 0, count, message)
        rows = self.weight[indices]
        if rows.dtype == np.float16 and rows.requires_grad:  # sum a row's gradients in float32
            rows = widened(self.weight)[indices].astype(rows.dtype)
        if self.padding_idx is None:
            return rows
        return np.where((indices == self.padding_idx)[..., None], rows.detach(), rows)

    def extra_repr(self) -> str:
        return settings_text(self, ["num_embeddings", "embedding_dim"], padding_idx=None)
