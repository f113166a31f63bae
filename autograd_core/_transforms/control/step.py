"""Traces the step of a loop, and refuses one that would not be the same each time."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..._capture.follower import following
from ..._capture.places import is_numeric_state, restoring
from ..._capture.reads import Reads
from ..._capture.silence import unnoticed
from ..._core import Spec, read
from ..._ir.function import Function
from ..._ir.summary import summary
from ..._ir.tree import flatten, paths, unflatten
from ..._numpy_api.foreign import ends_with
from ..._numpy_api.labelled import labels_of, with_labels_of
from ..._numpy_api.promotion import is_weak, strong
from ..._numpy_api.scalars import like
from ..._numpy_api.tensor import Tensor
from ..._numpy_api.warning import warn
from . import bodies
from .branch import Checkpoint
from .parts import common_dtype, copied, matching, tensors_of, typed


class TracedStep:
    """A user's step as a `Function`, with a state whose shapes and dtypes stay the same.

    Each of `stacks` comes with what the user gave for it, which may have labels.
    `step(state, rows)` gives the next state and a list of rows. With a `test` of the next state,
    that and a count of the steps come before the state, as `Loop` has them. `words` are what
    messages call the state and its first value.
    """

    def __init__(
        self,
        name: str,
        step: Callable[[Any, Sequence[Tensor]], tuple[Any, list[Tensor]]],
        users: list[Any],
        init: Any,
        stacks: list[tuple[Tensor, Any]],
        test: Callable[[Any], Tensor] | None = None,
        words: tuple[str, str] = ("state", "init"),
    ) -> None:
        if not all(map(callable, users)):
            raise TypeError(f"ag.{name} takes its functions first, and then the first state.")
        self.name, self.step, self.test, self.stacks = name, step, test, stacks
        self.words = words
        self.first = [copied(x) for x in tensors_of(init, f"ag.{name}: {words[1]}")]
        (self.given, self.structure), self.paths = flatten(init), paths(init)
        self.carried: list[Tensor] = []
        while True:
            reads = Reads(users)
            try:
                with following(reads):
                    is_settled = self._trace()
                if is_settled:
                    return self._refuse_python_state(reads)
            except BaseException:
                reads.undo()
                raise
            reads.undo()

    def _trace(self) -> bool:
        """Trace the step. Gives False if that showed more of the state, and must be repeated."""
        tracer = bodies.BodyTracer(self.name, False, self.carried)
        with tracer.active():
            counters = [tracer.input(x) for x in (np.True_, np.int64(0))] if self.test else []
            old = [like(x, tracer.input(x)) for x in self.first]
            states = len(tracer.inputs)
            rows = [
                _labelled(tracer.input(Spec(x.shape[1:], x.dtype)), given, 0)
                for x, given in self.stacks
            ]
            found, results = self.step(self._state(old), rows)
            part, init = self.words
            new = matching(self.structure, found, f"ag.{self.name}: the new {part}", init)
            self._refuse_new_labels(found)
            dtypes = [
                common_dtype(a, b, f"ag.{self.name}: {part}{path}", (f"in {init}", "after a step"))
                for a, b, path in zip(self.first, new, self.paths, strict=True)
            ]
            is_weak_after = list(map(is_weak, new))
            new = list(map(typed, new, dtypes, map(is_weak, old)))
            outputs = [read(y) for y in new]
            if self.test:
                goes_on = self.test(self._state(new))
                outputs = [read(goes_on), read(counters[1] + 1), *outputs]
            carried = [read(x) for x in tracer.carried]
            stacked = [read(y) for y in results]

        # A Python number takes the dtype of what a step makes of it.
        is_settled = tracer.written.keys() <= tracer.carried.keys()
        self.carried = list(tracer.carried | tracer.written)
        for place, x in enumerate(self.first):
            if is_weak(x) and (x.dtype != dtypes[place] or not is_weak_after[place]):
                self.first[place] = typed(x, dtypes[place], is_weak_after[place])
                is_settled = False
        if is_settled:
            inputs = [*tracer.inputs[:states], *tracer.carried.values(), *tracer.inputs[states:]]
            runs = [([*outputs, *carried, *stacked], tracer.checks())]
            (self.function,), self.shared = tracer.to_functions(runs, inputs)
        return is_settled

    def _state(self, parts: Sequence[Tensor]) -> Any:
        return unflatten(self.structure, map(_labelled, map(copied, parts), self.given))

    def first_test(self) -> Tensor:
        """The test of the first state. It is traced too, so that it means what the others do."""
        assert self.test is not None
        tracer = bodies.BodyTracer(self.name, holds_all=False)
        with tracer.active():
            goes_on = self.test(self._state([like(x, tracer.input(x)) for x in self.first]))
            outside = list(tracer.written)
            runs = [([read(x) for x in (goes_on, *outside)], tracer.checks())]
        return bodies.call(Checkpoint, tracer, runs, list(map(strong, self.first)), outside)[0]

    def _refuse_new_labels(self, found: Any) -> None:
        after = dict(zip(paths(found), map(labels_of, flatten(found)[0]), strict=True))
        for path, old in zip(self.paths, map(labels_of, self.given), strict=True):
            if old is not None and after[path] is not None and not ends_with(old, after[path]):
                raise ValueError(
                    f"ag.{self.name}: {self.words[0]}{path} has other labels, or another order of "
                    "them, after a step. Sort the labels of all that it meets alike."
                )

    def _refuse_python_state(self, reads: Reads) -> None:
        """The step ran once, so whatever it takes from Python would be the same in every step."""
        start = f"ag.{self.name} runs its function only once, to trace it, but that"
        if reads.generators.have_drawn() or reads.seeds_from_system:
            raise TypeError(
                f"{start} draws from np.random or random, so every step would get the same "
                "numbers. Use ag.random, or draw outside and pass the numbers in."
            )
        if reads.consumed is not None:
            raise TypeError(
                f"{start} takes the next item of the iterator {reads.consumed}, so every step "
                "would get the same one. Pass the items in as an array."
            )
        changed = [place for place in reads.changed() if place.is_read and place.is_ours]
        if not changed:
            return
        # Filling a cache does no harm, and shows in no second trace.
        function, shared = self.function, self.shared
        with restoring(reads.places.values()), unnoticed():
            self._trace()
        message = f"{start} changes {changed[0].label}. Keep it in the loop's state."
        if _summary(function, shared) != _summary(self.function, self.shared):
            raise TypeError(message)
        if any(map(is_numeric_state, changed)):
            warn(message)


def _labelled(x: Tensor, given: Any, axis: int | None = None) -> Tensor:
    """The stand-in `x`, with the labels from pandas or xarray that `given` or its rows have."""
    return x if labels_of(given) is None else with_labels_of(given, x, axis)


def _summary(function: Function, shared: list[Tensor]) -> Any:
    return summary([function, *(read(x).value for x in shared)])
