"""The kinds of array that rows are read from, and the checks of what users pass as one.

A column is a NumPy array, or a `LazyRows`. Either gives a dense array for an array of row numbers.
"""

from __future__ import annotations

import math
import mmap
import sys
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.typing import DTypeLike, NDArray

import autograd_core as ag

Array: TypeAlias = NDArray[Any]
Rows: TypeAlias = NDArray[np.intp]
Column: TypeAlias = Any

CHUNK_BYTES = 1 << 23  # how much of a column is copied at once, unless one batch is larger
_MOST_DENSE_BYTES = 1 << 31  # of one batch of sparse rows
_MOST_LISTED = 5


class LazyRows:
    """Rows that are converted to a dense array of `dtype` only when they are read."""

    def __init__(self, stored: Any, dtype: DTypeLike | None = None) -> None:
        self.stored, self.shape = stored, tuple(map(int, stored.shape))
        self.ndim, self.size = len(self.shape), math.prod(self.shape)
        self.dtype = np.dtype(dtype or stored.dtype).newbyteorder("=")

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: Any) -> Array:
        return np.ascontiguousarray(self.stored[rows], self.dtype)


class SparseRows(LazyRows):
    """A SciPy sparse matrix or array of any format, which is held as compressed rows."""

    def __init__(self, matrix: Any, label: str, dtype: DTypeLike | None = None) -> None:
        super().__init__(matrix, dtype)
        self._label = label
        try:
            self.stored = _compressed_rows(matrix).astype(self.dtype, copy=False)
        except ValueError as error:
            raise ValueError(f"{label} is a malformed matrix: {error}. Build it again.") from None

    def __getitem__(self, rows: Any) -> Array:
        chosen = self.stored[rows]
        count = chosen.shape[0]
        if count > 1 and count * row_bytes(self) > _MOST_DENSE_BYTES:
            raise ValueError(
                f"{self._label} is sparse, and a batch of {count:,} of its rows would take "
                f"{count * row_bytes(self) / 1e9:.1f} GB as a dense array. Use smaller batches."
            )
        return chosen.toarray().reshape(count, *self.shape[1:])


def _compressed_rows(matrix: Any) -> Any:
    """SciPy's C code trusts every index. The checks run on new objects, which share the arrays."""
    from scipy.sparse import csr_array

    if matrix.ndim != 2:
        matrix = matrix.tocoo().reshape((matrix.shape[0], math.prod(matrix.shape[1:])))
    own = type(matrix)(matrix) if matrix.format in ("csr", "csc", "bsr", "coo") else matrix
    if hasattr(own, "check_format"):
        own.check_format(full_check=True)
    return csr_array(own)


def column(data: Any, label: str) -> Column:
    """`data` in a form whose rows can be read. A memory map is never copied, nor made dense."""
    if isinstance(data, LazyRows):
        return data
    return SparseRows(data, label) if is_sparse(data) else numeric_array(data, label)


def numeric_array(data: Any, label: str, allows_number: bool = False) -> Array:
    """`data` as an array that compiled code can read, unless a copy could be too large."""
    array = data if type(data) is np.ndarray else _converted(data, label)
    if array.ndim == 0 and not (allows_number and array.dtype.kind in "fiubc"):
        fix = "its .toarray()" if is_sparse(data) else "an array, a list or a data frame"
        raise TypeError(
            f"{label} must have one row for each example, but is a {type(data).__name__}. Pass "
            f"{fix}."
        )
    if array.dtype.kind not in "fiubc":
        array = _numbers(data, array, label)
    return array if is_native(array) or is_mapped(array) or _overlaps(array) else native(array)


def row_bytes(column: Column) -> int:
    return math.prod(column.shape[1:]) * column.dtype.itemsize


def rows_in_a_chunk(bytes_in_a_row: int) -> int:
    return max(1, CHUNK_BYTES // max(1, bytes_in_a_row))


def is_native(column: Column) -> bool:
    """Whether compiled code can read the column in place."""
    if isinstance(column, LazyRows):
        return False
    flags = column.flags
    return flags.c_contiguous and flags.aligned and column.dtype.isnative


def native(array: Array) -> Array:
    return array if is_native(array) else np.array(array, array.dtype.newbyteorder("="), order="C")


def is_mapped(column: Column) -> bool:
    owner = column.stored if isinstance(column, LazyRows) else column
    while getattr(owner, "base", None) is not None:
        owner = owner.base
    return isinstance(owner.obj if isinstance(owner, memoryview) else owner, mmap.mmap)


def is_sparse(data: Any) -> bool:
    module = sys.modules.get("scipy.sparse")
    return module is not None and module.issparse(data)


def _overlaps(array: Array) -> bool:
    """Whether a copy would be much larger than the array's memory, as for sliding windows."""
    low, high = byte_bounds(array)
    return array.nbytes > max(high - low, CHUNK_BYTES)


def _converted(data: Any, label: str) -> Array:
    if isinstance(data, ag.Tensor):
        return data.numpy()
    if hasattr(data, "filled") and np.ma.is_masked(data):
        return data.astype(float).filled(np.nan)
    if hasattr(data, "detach"):  # PyTorch refuses to convert a tracked tensor, or bfloat16
        data = data.detach()
        data = data.float() if "bfloat16" in str(getattr(data, "dtype", "")) else data
    try:
        return np.asarray(data)
    except ValueError:
        for row, example in enumerate(data):
            if np.shape(example) != np.shape(data[0]):
                raise ValueError(
                    f"{label}: row {row} has shape {np.shape(example)} but row 0 has shape "
                    f"{np.shape(data[0])}. Pad or cut the rows to one length."
                ) from None
        raise


def _numbers(data: Any, array: Array, label: str) -> Array:
    """Convert an array of objects, which frames of mixed columns and lists with None give."""
    if array.dtype.kind == "O":
        if hasattr(data, "isna"):
            array = np.where(np.asarray(data.isna()), np.nan, array)
        kinds = set(map(type, array.flat))
        if all(issubclass(kind, int | np.integer) for kind in kinds):
            return array.astype(np.int64)
        if all(kind is type(None) or _is_number(kind) for kind in kinds):
            return array.astype(np.float64)
    where = f"has the dtype {array.dtype}"
    for place in np.ndindex(array.shape) if array.dtype.kind == "O" else ():
        if array[place] is not None and not _is_number(type(array[place])):
            column = f", column {data.columns[place[1]]!r}" if hasattr(data, "columns") else ""
            where = f"has {array[place]!r} in row {place[0]}{column}"
            break
    raise TypeError(
        f"{label} must hold numbers, but {where}. Convert it with .astype(float), or number "
        "the categories with np.unique(column, return_inverse=True)[1]."
    )


def _is_number(kind: type) -> bool:
    return hasattr(kind, "__float__") and not issubclass(kind, str | bytes | complex | np.ndarray)


def check_finite(column: Column, label: str, weights: Array | None = None) -> None:
    """Refuse NaN and infinity, except in the rows whose `weights` are 0."""
    if column.dtype.kind not in "fc" or not column.size:
        return
    column = column if column.ndim else column[None]
    bad = _rows_not_finite(column)
    bad = bad if weights is None or len(weights) != len(column) else bad[weights[bad] != 0]
    if bad.size:
        example = np.ravel(column[bad[:1]])
        place = np.flatnonzero(~np.isfinite(example))[0]
        what = "NaN" if np.isnan(example[place]) else example[place]
        where = f"row {bad[0]}, column {place}" if column.ndim == 2 else f"row {bad[0]}"
        listed = ", ".join(map(str, bad[:_MOST_LISTED])) + ", ..." * (bad.size > _MOST_LISTED)
        more = f" ({bad.size} rows are not finite: {listed})" if bad.size > 1 else ""
        raise ValueError(
            f"{label} has {what} in {where}{more}. Drop such rows or fill them in; rows count "
            "from 0."
        )


def _rows_not_finite(column: Column) -> Rows:
    if isinstance(column, SparseRows):
        entries = np.flatnonzero(~np.isfinite(column.stored.data))
        return np.unique(np.searchsorted(column.stored.indptr, entries, "right") - 1)
    # The sum of squares is a quick test with no temporary array. It can overflow on finite data,
    # and then the full search below finds nothing.
    if is_native(column) and column.itemsize > 2 and math.isfinite(np.vdot(column, column).real):
        return np.empty(0, np.intp)
    stride, others = rows_in_a_chunk(row_bytes(column)), tuple(range(1, column.ndim))
    return np.concatenate(
        [
            start + np.flatnonzero(~np.isfinite(column[start : start + stride]).all(others))
            for start in range(0, len(column), stride)
        ]
    )


def check_weights(weights: Array, label: str) -> None:
    if weights.ndim != 1:
        raise ValueError(f"{label} needs one number for each row, not shape {weights.shape}.")
    check_finite(weights, label)
    if weights.min() < 0:
        row = np.argmax(weights < 0)
        raise ValueError(f"{label} is {weights[row]} in row {row}. Weights must be 0 or more.")
