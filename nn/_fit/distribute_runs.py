"""Independent runs of `fit`, such as restarts or folds, which the ranks of a job take in turn."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import filterfalse
from typing import Any, TypeAlias, TypeVar

import numpy as np

import autograd_core as ag
import optim

from .._history import History
from .._saving.checkpoint import group_of
from .._saving.files import numbered_path
from .data import dataset, new_generator
from .data_parallel import SAME_DATA, require_same_data, require_same_model
from .folds import Fold
from .forms import gives_batches
from .loop import fit
from .strategy import Strategy

Build: TypeAlias = Callable[[], Sequence[Any] | Mapping[str, Any]]
T = TypeVar("T")


class Runs:
    """Each run has its own seed, so its result depends neither on its rank nor on earlier runs."""

    def __init__(
        self, build: Build, count: int, options: dict[str, Any], group: optim.ProcessGroup
    ) -> None:
        if not callable(build) or hasattr(build, "state_dict"):
            raise TypeError("build must be a function that makes a new (model, loss, optimizer).")
        if options.get("schedule") is not None:
            raise TypeError("each run needs its own schedule. Return it from build(), in a dict.")
        if isinstance(options.get("callbacks"), Iterator):  # the first run would exhaust it
            options = options | {"callbacks": list(options["callbacks"])}
        self._build, self._options, self._group = build, options, group
        with group.shared_random():
            self.seeds: list[int] = new_generator().integers(2**63, size=count).tolist()
        self.may_print = group.rank == 0
        self._previous: tuple[Any, ...] = ()

    def require_same(self, data: Iterable[Any], folds: Iterable[Fold] = ()) -> None:
        """Raise on every rank unless all have the same runs, data, folds and model."""
        group = self._group
        if group.size == 1:
            return
        group.require_equal({"the number of runs": len(self.seeds)}, "Ask every rank for as many.")
        for each in filterfalse(gives_batches, data):
            require_same_data(group, dataset(each, "data", scan=False))
        sums = [zlib.crc32(rows.astype(np.int64).tobytes()) for fold in folds for rows in fold]
        group.require_equal({"the folds (a checksum)": zlib.crc32(repr(sums).encode())}, SAME_DATA)
        with group.shared_errors(), self._seeded(0):
            require_same_model(group, strategy_of(self._built()))

    def map(self, run: Callable[[int], T]) -> list[T]:
        """Call `run(index)` for this rank's runs, and return the results of all the runs."""
        group, count = self._group, len(self.seeds)
        with group.shared_errors():
            own = [run(index) for index in range(group.rank, count, group.size)]
        results = group.all_gather(own)
        return [results[index % group.size][index // group.size] for index in range(count)]

    def train(self, index: int, data: Any, **more: Any) -> tuple[dict[str, Any], History]:
        """Build and fit one run, and return the arguments of `fit` with its result."""
        with self._seeded(index):
            arguments = self._options | more | self._built()
            if arguments.get("checkpoint") is not None:
                arguments["checkpoint"] = numbered_path(arguments["checkpoint"], index)
            if group_of(arguments["optimizer"]).rank:
                self.may_print = False
            if not self.may_print:
                arguments["progress"] = False
            return arguments, fit(data=data, **arguments)

    def share_model(self, index: int, arguments: dict[str, Any]) -> Any:
        """The trained model of one run, on every rank. Its own rank passes its `arguments`."""
        root = index % self._group.size
        if self._group.rank != root:
            with self._seeded(index):
                arguments = self._built()
        self._group.broadcast(strategy_of(arguments).weights(), root)
        return arguments["model"]

    @contextmanager
    def _seeded(self, index: int) -> Iterator[None]:
        """A block for one run. A `DataParallel` made in it does not wait for other runs' ranks."""
        stream = ag.random.get_state()
        try:
            ag.seed(self.seeds[index])
            with self._group.independent():
                yield
        finally:
            ag.random.set_state(stream)

    def _built(self) -> dict[str, Any]:
        built, names = self._build(), ("model", "loss", "optimizer")
        if isinstance(built, tuple | list) and len(built) == len(names):
            built = dict(zip(names, built, strict=True))
        if not isinstance(built, Mapping) or not built.keys() >= set(names):
            raise TypeError(
                "build() must return (model, loss, optimizer), or a dict with those keys, not a "
                f"{type(built).__name__}."
            )
        parameters = tuple(getattr(built["optimizer"], "params", ()))
        trained = {id(parameter) for parameter in self._previous}
        if any(id(p) in trained and p.requires_grad for p in parameters):
            raise ValueError(
                "build() returned weights that were trained already. Make the model inside it."
            )
        self._previous = parameters
        return dict(built)


def strategy_of(arguments: dict[str, Any]) -> Strategy:
    """The model, loss and optimizer among the arguments of `fit`, for use in this process."""
    return Strategy(arguments["model"], arguments["loss"], arguments["optimizer"])
