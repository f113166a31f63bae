"""`Source`, the interface to all data, and `Dataset`, whose rows can be read in any order."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Self, TypeAlias

import numpy as np

import autograd_core as ag

from .columns import (
    CHUNK_BYTES,
    LazyRows,
    Rows,
    check_finite,
    check_weights,
    column,
    is_mapped,
    is_sparse,
    native,
    numeric_array,
    row_bytes,
    rows_in_a_chunk,
)
from .inputs import Inputs, labelled, members, read_inputs, with_each

BatchFunction: TypeAlias = Callable[..., ag.Tensor]  # from (x, y) and any weights to a loss

_SAMPLED_ROWS = 16
_ROWS_AT_ONCE, _BYTES_AT_ONCE = 256, 4 * CHUNK_BYTES  # for predictions


class Source:
    """Data that can be gone through. A pass gives one or more `Dataset`s, its parts."""

    name: str

    def parts(self) -> Iterable[Dataset]:
        """Start a pass."""
        raise NotImplementedError

    def known_parts(self) -> Iterable[Dataset]:
        """The parts that can be looked at before training without using any up."""
        return self.parts()

    def shuffled(self, batch_size: int | None) -> Source:
        """The source for one epoch in a random order, if the order is for `fit` to choose."""
        return self

    def count_batches(self, batch_size: int | None) -> int | None:
        """How many batches a pass has, if that is known."""
        raise NotImplementedError

    def require_passes(self, count: int, needed_by: str) -> None:
        """Raise if it is known that the source cannot be gone through so often."""

    def describe(self) -> tuple[int | str, int]:
        """For a checkpoint: the number of rows, and a checksum of which are in use."""
        raise NotImplementedError

    def fingerprint(self) -> int:
        """A checksum of a sample of the values, or 0 if they cannot be sampled."""
        return 0


class Dataset(Source):
    """`x`, `y` and any weights, with the rows that are in use. So a subset copies no data."""

    def __init__(self, name: str, arrays: tuple[Any, ...], rows: Rows) -> None:
        self.name, self.arrays, self.rows = name, arrays, rows
        self.all_columns = [*members(arrays[0]), *arrays[1:]]

    @property
    def row_bytes(self) -> int:
        return sum(map(row_bytes, self.all_columns))

    def with_rows(self, rows: Rows) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), rows=rows)
        return twin

    def subset(self, positions: Rows) -> Self:
        return self.with_rows(self.rows[positions])

    def take(self, rows: Rows) -> list[Any]:
        """These rows of `x`, `y` and any weights, as dense arrays."""
        return with_each(lambda column: native(column[rows]), self.arrays)

    def split(self, batch_size: int | None) -> list[Rows]:
        """The full batches as the rows of one matrix, and a short last batch as a second matrix."""
        return split_batches(self.rows, batch_size)

    def batches_in_a_chunk(self, batch_size: int) -> int:
        """How many batches to take at once, where compiled code cannot read the columns."""
        return rows_in_a_chunk(batch_size * self.row_bytes)

    def pieces(self) -> list[Rows]:
        """The rows in groups that a model can take at once. There is always one group."""
        stride = _ROWS_AT_ONCE
        if any(isinstance(each, LazyRows) or is_mapped(each) for each in self.all_columns):
            stride = max(1, min(stride, _BYTES_AT_ONCE // max(1, self.row_bytes)))
        return [self.rows[at : at + stride] for at in range(0, max(1, len(self.rows)), stride)]

    def parts(self) -> Iterable[Dataset]:
        return (self,)

    def shuffled(self, batch_size: int | None) -> Source:
        if batch_size is None or batch_size >= len(self.rows):
            return self
        return self.with_rows(new_generator().permutation(self.rows))

    def count_batches(self, batch_size: int | None) -> int:
        return 1 if batch_size is None else -(-len(self.rows) // batch_size)

    def describe(self) -> tuple[int | str, int]:
        return len(self.rows), zlib.crc32(self.rows.astype("<i8").tobytes())

    def fingerprint(self) -> int:
        return fingerprint(self.all_columns, self.rows)


def dataset(data: Any, name: str, model: Any = None, scan: bool = True) -> Dataset:
    """Check `(x, y)` or `(x, y, sample_weight)`. Errors name the argument and the row.

    The `model`, if it is known, helps to tell its arguments from rows. Without `scan`, looking for
    NaN and infinity in `x` and `y` is left to the caller.
    """
    if isinstance(data, Dataset):
        return data
    if not isinstance(data, tuple | list) or len(data) not in (2, 3):
        given = f" of {len(data)}" if isinstance(data, tuple | list) else ""
        raise TypeError(
            f"{name} must be (x, y) or (x, y, sample_weight), or a source of such batches, not a "
            f"{type(data).__name__}{given}. For an autoencoder, pass (x, x)."
        )
    y = column(data[1], f"y of {name}")
    x = read_inputs(data[0], f" of {name}", column, model, len(y))
    weights = [numeric_array(each, f"sample_weight of {name}") for each in data[2:]]
    others = zip(("y", "sample_weight"), (y, *weights), strict=False)
    count = equal_length([*labelled(x), *others], name)
    if not count:
        raise ValueError(f"{name} has no rows.")
    for each in weights:
        check_weights(each, f"sample_weight of {name}")
        if not each.any():
            raise ValueError(
                f"sample_weight of {name} is zero in every row, which leaves nothing to learn from."
            )
    if scan:
        check_values(name, x, y, *weights)
    return Dataset(name, (x, y, *weights), np.arange(count))


def equal_length(columns: list[tuple[str, Any]], name: str) -> int:
    """The number of rows, which all these labelled columns must share."""
    first, x = columns[0]
    for label, other in columns:
        if len(other) != len(x):
            fix = "Give each example one row in both."
            if x.ndim > 1 and len(other) == x.shape[0] * x.shape[1]:
                fix = f"Pass {label}.reshape({len(x)}, -1), and flatten it inside the loss."
            raise ValueError(
                f"{name}: {first} has {len(x)} rows but {label} has {len(other)}, so row "
                f"{min(len(x), len(other))} has no partner. {fix}"
            )
    return len(x)


def check_values(name: str, x: Inputs, y: Any, *weights: Any) -> None:
    for label, each in labelled(x):
        check_finite(each, f"{label} of {name}")
    check_finite(y, f"y of {name}", *weights)


def check_same_columns(data: Any, validation: Any) -> None:
    """Refuse frames whose columns differ. They are read by position, so nothing else would."""
    if isinstance(data, Mapping) and isinstance(validation, Mapping) and not is_sparse(data):
        for key in data.keys() & validation.keys():
            check_same_columns(data[key], validation[key])
    elif isinstance(data, tuple | list) and isinstance(validation, tuple | list):
        for ours, theirs in zip(data, validation, strict=False):
            if not isinstance(ours, list):  # it may be a long list of rows
                check_same_columns(ours, theirs)
    elif hasattr(data, "columns") and hasattr(validation, "columns"):
        expected, found = list(data.columns), list(validation.columns)
        if found != expected:
            raise ValueError(
                f"validation has the columns {found}, but data has {expected}. Select the same "
                "columns in the same order."
            )


def split_batches(order: Rows, batch_size: int | None) -> list[Rows]:
    batch_size = batch_size or len(order)
    whole = len(order) - len(order) % batch_size
    groups = order[:whole].reshape(-1, batch_size), order[None, whole:]
    return [batches for batches in groups if batches.size]


def batch_weight(batch: Sequence[Any]) -> Any:
    """How much a batch counts in a mean: its number of targets, each times its sample weight."""
    y = batch[1]
    in_a_row = max(1, y.size // len(y))
    return in_a_row * (len(y) if len(batch) < 3 else batch[2].astype(np.float64).sum())


@np.errstate(over="ignore")
def fingerprint(columns: Iterable[Any], rows: Rows) -> int:
    """A checksum of a sample of these rows."""
    rows, checksum = rows[:: max(1, len(rows) // _SAMPLED_ROWS)], 0
    for each in columns:
        dtype = "<c8" if each.dtype.kind == "c" else "<f4"
        for row in range(len(rows)):
            checksum = zlib.crc32(np.asarray(each[rows[row : row + 1]], dtype).tobytes(), checksum)
    return checksum


def new_generator() -> np.random.Generator:
    """A NumPy generator seeded from the `ag.random` stream, which this advances."""
    bits = np.random.SFC64(ag.random.get_state())
    ag.random.set_state(bits.random_raw())
    return np.random.Generator(bits)
