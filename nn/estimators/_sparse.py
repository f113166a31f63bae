"""Batches of wide sparse rows, which the first layer multiplies without making them dense."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import autograd_core as ag

from .._fit.columns import Rows, SparseRows
from .._fit.data import Dataset
from ._network import forward

# Narrower or fuller rows are multiplied sooner as dense ones.
_LEAST_COLUMNS, _MOST_DENSITY = 1024, 0.1


class CompressedBatches(Dataset):
    """Gives `x` as `(data, indices, indptr)`, padded to the entries of the fullest batch."""

    def __init__(self, data: Dataset, batch_size: int) -> None:
        super().__init__(data.name, data.arrays, data.rows)
        self._matrix = data.arrays[0].stored
        fullest = int(np.sort(np.diff(self._matrix.indptr))[-batch_size:].sum())
        self._capacity = 1 << fullest.bit_length()  # so that similar data shares a compiled step

    @staticmethod
    def pays_for(data: Dataset) -> bool:
        x = data.arrays[0]
        is_wide = isinstance(x, SparseRows) and x.shape[1] >= _LEAST_COLUMNS
        return is_wide and x.stored.nnz <= _MOST_DENSITY * x.size

    def batches_in_a_chunk(self, batch_size: int) -> int:
        return 1

    def take(self, rows: Rows) -> list[Any]:
        x = self._matrix[rows]
        data, indices = (np.zeros(self._capacity, each.dtype) for each in (x.data, x.indices))
        data[: x.nnz], indices[: x.nnz] = x.data, x.indices
        return [(data, indices, x.indptr), *(each[rows] for each in self.arrays[1:])]


def forward_of_batch(weights: Sequence[Any], activation: Callable[[Any], Any], *x: Any) -> Any:
    """`forward` of one dense array, or of the three arrays of compressed rows."""
    rows = x[0] if len(x) == 1 else ag.sparse(x, (len(x[2]) - 1, len(weights[0])))
    return forward(weights, activation, rows)
