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
from ..._numpy_api.promotion import is_weak
from ..._numpy_api.scalars import like
from ..._numpy_api.tensor import Tensor
from ..._numpy_api.warning import warn
from . import bodies
from .parts import common_dtype, copied, matching, tensors_of, typed


class TracedStep:
    """A user's step as a `Function`, with a state whose shapes and dtypes stay the same.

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
        stacks: list[Tensor],
        test: Callable[[Any], Tensor] | None = None,
        words: tuple[str, str] = ("state", "init"),
    ) -> None:
        if not all(map(callable, users)):
            raise TypeError(f"ag.{name} takes its functions first, and then the first state.")
        self.name, self.step, self.test, self.stacks = name, step, test, stacks
        self.words = words
        self.first = [copied(x) for x in tensors_of(init, f"ag.{name}: {words[1]}")]
        self.structure, self.paths = flatten(init)[1], paths(init)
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
            rows = [tracer.input(Spec(x.shape[1:], x.dtype)) for x in self.stacks]
            found, results = self.step(unflatten(self.structure, old), rows)
            part, init = self.words
            new = matching(self.structure, found, f"ag.{self.name}: the new {part}", init)
            dtypes = [
                common_dtype(a, b, f"ag.{self.name}: {part}{path}", (f"in {init}", "after a step"))
                for a, b, path in zip(self.first, new, self.paths, strict=True)
            ]
            is_weak_after = list(map(is_weak, new))
            new = list(map(typed, new, dtypes, map(is_weak, old)))
            outputs = [read(y) for y in new]
            if self.test:
                goes_on = self.test(unflatten(self.structure, map(copied, new)))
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
            self.tracked = [bodies.is_tracked(node, tracer) for node in carried]
        return is_settled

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


def _summary(function: Function, shared: list[Tensor]) -> Any:
    return summary([function, *(read(x).value for x in shared)])
