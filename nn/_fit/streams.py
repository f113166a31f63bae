"""Data that comes in ready batches, such as a list of them or a PyTorch `DataLoader`."""

from __future__ import annotations

import inspect
import itertools
import sys
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

import optim

from .columns import Array, Rows, check_weights, column, is_sparse, native, numeric_array
from .data import Dataset, Source, check_values, fingerprint
from .forms import is_indexed
from .inputs import accepts, is_array, members, read_inputs, with_each
from .progress import warn

_END = object()
_GIVE_AGAIN = (
    "Pass a list of the batches, an object whose __iter__ starts again, or the generator function "
    "itself, without calling it."
)
_SAME_BATCHES = (
    "Give every rank the same batches in the same order, and each will take its share: seed the "
    "loader alike on every rank, and use no DistributedSampler."
)


class Batch(Dataset):
    """One batch of a stream. The model gets it whole, so its arrays need not share their rows."""

    def __init__(self, name: str, arrays: tuple[Any, ...]) -> None:
        self._count = next((len(each) for each in members(arrays[0]) if each.ndim), 1)
        super().__init__(name, arrays, np.arange(self._count))
        self._all_rows = self.rows.tobytes()

    @property
    def has_rows(self) -> bool:
        """Whether rows can be taken. The targets may be flattened, with several for each row."""
        inputs = (len(each) == self._count for each in members(self.arrays[0]) if each.ndim)
        return all(inputs) and not any(len(each) % self._count for each in self.arrays[1:])

    def take(self, rows: Rows) -> list[Any]:
        if rows.tobytes() == self._all_rows:
            return list(self.arrays)
        self.require_rows()

        def taken(array: Array) -> Array:
            if not array.ndim:
                return array
            rest = array.shape[1:]
            return array.reshape(self._count, -1, *rest)[rows].reshape(-1, *rest)

        return with_each(taken, self.arrays)

    def require_rows(self) -> None:
        if not self.has_rows:
            raise ValueError(
                f"{self.name} cannot be shared among the ranks, as its arrays have the shapes "
                f"{[each.shape for each in self.all_columns]}. Put the examples on the first axis "
                "of each, and make any mask that they share inside the model."
            )

    def split(self, batch_size: int | None) -> list[Rows]:
        return [self.rows[None]]

    def pieces(self) -> list[Rows]:
        return [self.rows]


class Stream(Source):
    """Anything that gives batches when it is iterated, or a function that returns such a thing.

    Every rank of the `group` must get the same batches. Without `has_targets`, only `x` is read.
    """

    def __init__(
        self, given: Any, name: str, model: Any, group: optim.ProcessGroup, has_targets: bool = True
    ) -> None:
        self.name, self._given, self._model, self._group = name, given, model, group
        self._read = self._with_targets if has_targets else self._without_targets
        self._count: int | None = None  # of the batches in the last pass

    def parts(self) -> Iterator[Batch]:
        with self._group.shared_random():
            items = self._items()
        for index in itertools.count():
            name = f"batch {index} of {self.name}"
            batch = self._next(items, name) if self._group.size == 1 else self._agreed(items, name)
            if batch is None:
                break
            if not index and self._count is None and _holds_examples(self._given):
                warn(
                    f"{self.name} is a PyTorch Dataset, so each of its items is taken as a whole "
                    "batch. If they are single examples, wrap it in a DataLoader."
                )
            yield batch
        if not index and self._count:
            raise ValueError(
                f"{self.name} gave {self._count} batches, and none when it was iterated again. "
                f"{_GIVE_AGAIN}"
            )
        if not index:
            spent = f" If it was used before, it is spent. {_GIVE_AGAIN}"
            raise ValueError(f"{self.name} gives no batches.{'' if self._is_listed else spent}")
        self._count = index

    def known_parts(self) -> Iterable[Batch]:
        return self.parts() if self._is_listed else ()

    def count_batches(self, batch_size: int | None) -> int | None:
        try:
            return len(self._given)
        except (TypeError, NotImplementedError):
            return self._count

    def require_passes(self, count: int, needed_by: str) -> None:
        # An iterator that is written in Python may start again in its `__iter__`.
        kind = type(self._given)
        if count > 1 and issubclass(kind, Iterator) and not inspect.isfunction(kind.__iter__):
            raise ValueError(
                f"{self.name} is a {kind.__name__}, an iterator that is spent after one pass, but "
                f"{needed_by} {count} passes. {_GIVE_AGAIN}"
            )

    def describe(self) -> tuple[int | str, int]:
        return "those of a stream", 0

    @property
    def _is_listed(self) -> bool:
        return type(self._given) in (list, tuple)

    def _items(self) -> Iterator[Any]:
        given = self._given() if inspect.isroutine(self._given) else self._given
        if isinstance(given, Iterable):
            return iter(given)
        if is_indexed(given):
            return (given[index] for index in range(len(given)))
        if callable(given):
            return iter(given())
        raise TypeError(
            f"{self.name} is a function, so it must return batches to iterate over, but it "
            f"returned a {type(given).__name__}."
        )

    def _next(self, items: Iterator[Any], name: str) -> Batch | None:
        item = next(items, _END)
        return None if item is _END else Batch(name, self._read(item, name))

    def _agreed(self, items: Iterator[Any], name: str) -> Batch | None:
        """The next batch, which is the same on every rank and can be cut into shards."""
        with self._group.shared_random():
            batch = self._next(items, name)
        facts: dict[str, Any] = {f"having a {name}": batch is not None}
        if batch is not None:
            arrays = [each.reshape(-1) if not each.ndim else each for each in batch.all_columns]
            facts[f"the shapes of {name}"] = [(each.shape, each.dtype.name) for each in arrays]
            sums = [fingerprint([each], np.arange(len(each))) for each in arrays]
            facts[f"the values of {name} (checksums)"] = sums
        self._group.require_equal(facts, _SAME_BATCHES)
        if batch is not None:
            batch.require_rows()
        return batch

    def _with_targets(self, item: Any, name: str) -> tuple[Any, ...]:
        if not isinstance(item, tuple | list) or len(item) not in (2, 3):
            given = f" of {len(item)}" if isinstance(item, tuple | list) else ""
            raise TypeError(
                f"{name} must be (x, y) or (x, y, sample_weight), not a {type(item).__name__}"
                f"{given}. Put several inputs in a tuple or a dict, as in ((a, b), y)."
            )
        y = _dense(item[1], f"y of {name}")
        if not y.ndim:
            raise TypeError(
                f"y of {name} is one number, so {self.name} seems to give single examples. Pass "
                "arrays of all the examples as (x, y), or a loader that makes batches of them."
            )
        if not len(y):
            raise ValueError(f"{name} has no rows. Leave it out.")
        x = read_inputs(item[0], f" of {name}", _dense, self._model, len(y), is_batch=True)
        weights = [_dense(each, f"sample_weight of {name}") for each in item[2:]]
        for each in weights:
            check_weights(each, f"sample_weight of {name}")
        check_values(name, x, y, *weights)
        return x, y, *weights

    def _without_targets(self, item: Any, name: str) -> tuple[Any, ...]:
        """A batch to predict is `x` alone, or a tuple or a list that starts with it."""
        x, model = item, self._model
        if isinstance(item, tuple | list) and item and not np.isscalar(item[0]):
            is_all_inputs = is_array(item[0]) and not accepts(model, 1)
            x = item if is_all_inputs else item[0]
        return (read_inputs(x, f" of {name}", _dense, model, is_batch=True),)


def _holds_examples(data: Any) -> bool:
    module = sys.modules.get("torch.utils.data")
    is_dataset = module is not None and isinstance(data, module.Dataset)
    return is_dataset and not isinstance(data, Iterable)


def _dense(data: Any, label: str) -> Array:
    if type(data) is not np.ndarray and is_sparse(data):
        return column(data, label)[:]
    return native(numeric_array(data, label, allows_number=True))
