"""Turns what users pass as data into checked arrays, and splits their rows into batches."""

from __future__ import annotations

import math
import mmap
import zlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

import autograd_core as ag

Array: TypeAlias = NDArray[Any]
Rows: TypeAlias = NDArray[np.intp]
BatchFunction: TypeAlias = Callable[..., ag.Tensor]  # from (x, y) and any weights to a loss

CHUNK_BYTES = 1 << 23  # how much of a memory map is ever copied at once
_PARTS = ("x", "y", "sample_weight")
_MOST_LISTED = 5
_SAMPLED_ROWS = 16


class Dataset(NamedTuple):
    """`x`, `y` and any weights, with the rows that are in use. So a subset copies no data."""

    name: str
    arrays: tuple[Array, ...]
    rows: Rows

    @property
    def row_bytes(self) -> int:
        return sum(array[:1].nbytes for array in self.arrays)

    def subset(self, positions: Rows) -> Dataset:
        return self._replace(rows=self.rows[positions])

    def take(self, rows: Rows) -> list[Array]:
        return [native(array[rows]) for array in self.arrays]


def dataset(data: Any, name: str, scan: bool = True) -> Dataset:
    """Check `(x, y)` or `(x, y, sample_weight)`. Errors name the argument and the row.

    Without `scan`, looking for NaN and infinity in `x` and `y` is left to the caller.
    """
    if isinstance(data, Dataset):
        return data
    if not isinstance(data, tuple | list) or len(data) not in (2, 3):
        given = f" of {len(data)}" if isinstance(data, tuple | list) else ""
        raise TypeError(
            f"{name} must be (x, y) or (x, y, sample_weight), not a {type(data).__name__}{given}. "
            "For an autoencoder, pass (x, x)."
        )
    labels = [f"{part} of {name}" for part in _PARTS]
    arrays = tuple(map(numeric_array, data, labels))
    count = len(arrays[0])
    for part, array in zip(_PARTS, arrays, strict=False):
        if len(array) != count:
            raise ValueError(
                f"{name}: x has {count} rows but {part} has {len(array)}, so row "
                f"{min(count, len(array))} has no partner. Give each example one row in both."
            )
    if not count:
        raise ValueError(f"{name} has no rows.")
    if len(arrays) == 3:
        _check_weights(arrays[2], labels[2])
    if scan:
        _check_finite(arrays[0], labels[0])
        _check_finite(arrays[1], labels[1], *arrays[2:])
    return Dataset(name, arrays, np.arange(count))


def check_same_columns(data: Any, validation: Any) -> None:
    """Refuse frames whose columns differ. They are read by position, so nothing else would."""
    for ours, theirs in zip(data, validation, strict=False):
        if hasattr(ours, "columns") and hasattr(theirs, "columns"):
            expected, found = list(ours.columns), list(theirs.columns)
            if found != expected:
                raise ValueError(
                    f"validation has the columns {found}, but data has {expected}. Select the "
                    "same columns in the same order."
                )


def split_batches(order: Rows, batch_size: int) -> list[Rows]:
    """The full batches as the rows of one matrix, and a short last batch as a second matrix."""
    whole = len(order) - len(order) % batch_size
    groups = order[:whole].reshape(-1, batch_size), order[None, whole:]
    return [batches for batches in groups if batches.size]


def batch_weight(batch: Sequence[Any]) -> Any:
    """How much a batch counts in a mean: its number of rows, or the total of its sample weights."""
    return len(batch[0]) if len(batch) < 3 else batch[2].astype(np.float64).sum()


@np.errstate(over="ignore")
def fingerprint(data: Dataset) -> int:
    """A checksum of a sample of the rows."""
    rows = data.rows[:: max(1, len(data.rows) // _SAMPLED_ROWS)]
    parts = (np.asarray(x, "<c8" if np.iscomplexobj(x) else "<f4") for x in data.take(rows))
    return zlib.crc32(b"".join(part.tobytes() for part in parts))


def new_generator() -> np.random.Generator:
    """A NumPy generator seeded from the `ag.random` stream, which this advances."""
    bits = np.random.SFC64(ag.random.get_state())
    ag.random.set_state(bits.random_raw())
    return np.random.Generator(bits)


def numeric_array(data: Any, label: str) -> Array:
    """`data` as an array that compiled code can read. A memory map is never copied."""
    array = data if type(data) is np.ndarray else _converted(data, label)
    if array.ndim == 0:
        raise TypeError(
            f"{label} must have one row for each example, but is a {type(data).__name__}. Pass "
            "an array, a list or a data frame (for a sparse matrix, its .toarray())."
        )
    if array.dtype.kind not in "fiubc":
        array = _numbers(data, array, label)
    return array if is_native(array) or is_mapped(array) else native(array)


def is_native(array: Array) -> bool:
    """Whether compiled code can read the array in place."""
    return array.flags.c_contiguous and array.flags.aligned and array.dtype.isnative


def native(array: Array) -> Array:
    return array if is_native(array) else np.array(array, array.dtype.newbyteorder("="), order="C")


def is_mapped(array: Any) -> bool:
    while getattr(array, "base", None) is not None:
        array = array.base
    return isinstance(array, mmap.mmap)


def _converted(data: Any, label: str) -> Array:
    if isinstance(data, ag.Tensor):
        return data.numpy()
    if hasattr(data, "filled") and np.ma.is_masked(data):
        return data.astype(float).filled(np.nan)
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


def _check_finite(array: Array, label: str, weights: Array | None = None) -> None:
    """Refuse NaN and infinity, except in the rows whose `weights` are 0."""
    if array.dtype.kind not in "fc" or not array.size:
        return
    # The sum of squares is a quick test with no temporary array. It can overflow on finite data,
    # and then the full search below finds nothing.
    if is_native(array) and array.itemsize > 2 and math.isfinite(np.vdot(array, array).real):
        return
    stride = max(1, CHUNK_BYTES // array[:1].nbytes)
    others = tuple(range(1, array.ndim))
    chunks = (array[start : start + stride] for start in range(0, len(array), stride))
    bad = np.flatnonzero(~np.concatenate([np.isfinite(chunk).all(others) for chunk in chunks]))
    bad = bad if weights is None else bad[weights[bad] != 0]
    if bad.size:
        example = np.ravel(array[bad[0]])
        column = np.flatnonzero(~np.isfinite(example))[0]
        what = "NaN" if np.isnan(example[column]) else example[column]
        where = f"row {bad[0]}, column {column}" if array.ndim == 2 else f"row {bad[0]}"
        listed = ", ".join(map(str, bad[:_MOST_LISTED])) + ", ..." * (bad.size > _MOST_LISTED)
        more = f" ({bad.size} rows are not finite: {listed})" if bad.size > 1 else ""
        raise ValueError(
            f"{label} has {what} in {where}{more}. Drop such rows or fill them in; rows count "
            "from 0."
        )


def _check_weights(weights: Array, label: str) -> None:
    if weights.ndim != 1:
        raise ValueError(f"{label} needs one number for each row, not shape {weights.shape}.")
    _check_finite(weights, label)
    if weights.min() < 0:
        row = np.argmax(weights < 0)
        raise ValueError(f"{label} is {weights[row]} in row {row}. Weights must be 0 or more.")
    if not weights.any():
        raise ValueError(f"{label} is zero in every row, which leaves nothing to learn from.")
