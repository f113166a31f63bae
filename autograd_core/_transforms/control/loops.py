"""`scan` and `while_loop`."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..._capture.follower import following
from ..._capture.places import is_numeric_state, restoring
from ..._capture.reads import Reads
from ..._capture.silence import unnoticed
from ..._core import Array, Spec, read, state, tracing_only
from ..._ir.function import Function
from ..._ir.higher_order import in_place_of, interpreter
from ..._ir.summary import summary
from ..._ir.tree import Structure, flatten, paths, unflatten
from ..._numpy_api.arguments import require
from ..._numpy_api.promotion import is_weak, strong
from ..._numpy_api.scalars import like
from ..._numpy_api.tensor import Tensor, as_tensor
from ..._numpy_api.warning import warn
from ..._ops.results import chosen, replaced
from ..boundary import any_tensor, leave
from . import bodies
from .branch import Checkpoint
from .derived import traced
from .loop import Loop
from .parts import common_dtype, matching, row_major, tensors_of, truth, typed

MAX_STEPS = 2**62


def scan(
    f: Callable[[Any, Any], tuple[Any, Any]],
    init: Any,
    xs: Any = None,
    length: int | None = None,
    reverse: bool = False,
    *,
    checkpoint: bool = False,
) -> tuple[Any, Any]:
    """Run `state, y = f(state, x)` for each row `x` of `xs`. Gives the last state and all `y`.

    Each of the three may be a nested container, and `y` may be None. Without `xs`, give `length`.
    With `reverse` the last row comes first, and each `y` still stands beside its `x`. With
    `checkpoint` the backward pass keeps about `sqrt(length)` states, and computes the others again.

    `f` is traced once, so the loop compiles as a loop. It may use tensors and modules from outside,
    and draw from `ag.random`.

    >>> total, sums = scan(lambda total, x: (total + x, total + x), 0.0, np.array([1.0, 2.0, 3.0]))
    >>> float(total), sums
    (6.0, array([1., 3., 6.]))
    """
    stacks = [strong(x) for x in tensors_of(xs, "ag.scan: xs")]
    length = _length(stacks, paths(xs), length)
    structure: list[Structure] = []

    def step(state: Any, rows: Sequence[Tensor]) -> tuple[Any, list[Tensor]]:
        found = f(state, unflatten(flatten(xs)[1], rows))
        if not isinstance(found, tuple | list) or len(found) != 2:
            raise TypeError(
                f"ag.scan: f must return the pair (state, y), but gave a {type(found).__name__}"
                f"{f' of length {len(found)}' if isinstance(found, tuple | list) else ''}. Return "
                "(state, None) if there is no y."
            )
        structure[:] = [flatten(found[1])[1]]
        return found[0], tensors_of(found[1], "ag.scan: y")

    body = _Body("scan", step, [f], init, stacks)
    last, ys = body.run([], length, reverse=bool(reverse), is_blocked=checkpoint)
    results = unflatten(body.structure, last), unflatten(structure[0], ys)
    return leave(results, any_tensor((init, xs)))


def while_loop(
    cond: Callable[[Any], Any], body: Callable[[Any], Any], init: Any, *, max_steps: int = 1_000_000
) -> Any:
    """Repeat `state = body(state)` while `cond(state)` holds, and give the last state.

    It differentiates in both modes, also compiled. Under `vmap` each example stops by itself. If
    `cond` still holds after `max_steps` steps, it raises `ValueError`.

    >>> float(while_loop(lambda x: x < 100, lambda x: 2 * x, 3.0))
    192.0
    """
    max_steps = _whole_number(max_steps, "ag.while_loop: max_steps")
    what = "ag.while_loop: the result of cond"
    traced_body = _Body(
        "while_loop",
        lambda state, _: (body(state), []),
        [cond, body],
        init,
        [],
        lambda state: truth(cond(state), what),
    )
    goes_on = truth(cond(unflatten(traced_body.structure, map(_copy, traced_body.first))), what)
    (goes_on, _, *last), _ = traced_body.run([goes_on, as_tensor(0)], max_steps)
    require(
        ~goes_on,
        f"ag.while_loop: cond still holds after max_steps={max_steps:,} steps. Raise max_steps, "
        "if the loop does end.",
    )
    return leave(unflatten(traced_body.structure, last), any_tensor(init))


def _whole_number(n: Any, what: str) -> int:
    if isinstance(n, bool) or not hasattr(n, "__index__"):
        raise TypeError(f"{what} must be an int, not {n!r}.")
    if not 0 <= (n := n.__index__()) <= MAX_STEPS:
        raise ValueError(f"{what} must be from 0 to 2**62, not {n}.")
    return n


def _length(stacks: list[Tensor], names: list[str], length: int | None) -> int:
    lengths = {} if length is None else {"length": _whole_number(length, "ag.scan: length")}
    for stack, name in zip(stacks, names, strict=True):
        if not stack.ndim:
            raise ValueError(
                f"ag.scan: xs{name} is a single number, so it has no rows. Turn a list of steps "
                "into one array, and use what all steps share from outside f."
            )
        lengths[f"len(xs{name})"] = len(stack)
    if not lengths:
        raise ValueError("ag.scan needs the number of steps. Give xs or length.")
    (first, count), *others = lengths.items()
    for name, other in others:
        if other != count:
            raise ValueError(
                f"ag.scan: {first} is {count}, but {name} is {other}. Give every part of xs one "
                "row for each step."
            )
    return count


def _copy(x: Tensor) -> Tensor:
    return typed(x, x.dtype, is_weak(x))


class _Body:
    """A user's step as a `Function`, with a state whose shapes and dtypes stay the same.

    `step(state, rows)` gives the next state and a list of rows. With a `test` of the next state,
    that and a count of the steps come before the state, as `Loop` has them.
    """

    def __init__(
        self,
        name: str,
        step: Callable[[Any, Sequence[Tensor]], tuple[Any, list[Tensor]]],
        users: list[Any],
        init: Any,
        stacks: list[Tensor],
        test: Callable[[Any], Tensor] | None = None,
    ) -> None:
        if not all(map(callable, users)):
            raise TypeError(f"ag.{name} takes its functions first, and then the first state.")
        self.name, self.step, self.test, self.stacks = name, step, test, stacks
        self.first = [_copy(x) for x in tensors_of(init, f"ag.{name}: init")]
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
            new = matching(self.structure, found, f"ag.{self.name}: the new state", "init")
            dtypes = [
                common_dtype(a, b, f"ag.{self.name}: state{path}", ("in init", "after a step"))
                for a, b, path in zip(self.first, new, self.paths, strict=True)
            ]
            is_weak_after = list(map(is_weak, new))
            new = list(map(typed, new, dtypes, map(is_weak, old)))
            outputs = [read(y) for y in new]
            if self.test:
                goes_on = self.test(unflatten(self.structure, map(_copy, new)))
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

    def run(
        self, counters: list[Tensor], length: int, reverse: bool = False, is_blocked: bool = False
    ) -> tuple[list[Tensor], list[Tensor]]:
        """The last state and the stacked rows."""
        first = [*counters, *map(strong, self.first), *self.carried]
        body, count = self.function, len(first)
        # A part of the state that no step changes is shared by the steps, and so never stacked.
        changes = [a is not b for a, b in zip(body.inputs[:count], body.outputs, strict=False)]
        changes[count - len(self.carried) :] = [True] * len(self.carried)
        stays = [not flag for flag in changes]
        inputs, outputs = body.inputs[:count], body.outputs[:count]
        body = Function(
            chosen(inputs, changes) + body.inputs[count:] + chosen(inputs, stays),
            chosen(outputs, changes) + body.outputs[count:],
            body.values,
        )
        states = sum(changes)
        loop = Loop(
            body, states, len(self.stacks), length, reverse, "test" if counters else "length"
        )
        args = [*chosen(first, changes), *self.stacks, *self.shared, *chosen(first, stays)]
        places = range(states - len(self.carried), states)
        written = dict(zip(self.carried, zip(places, self.tracked, strict=True), strict=True))
        results = bodies.apply(loop, args, written, _runner(loop, is_blocked))
        last = list(map(row_major, replaced(first, changes, results)))
        return last[: count - len(self.carried)], results[states:]


def _summary(function: Function, shared: list[Tensor]) -> Any:
    return summary([function, *(read(x).value for x in shared)])


def _runner(loop: Loop, is_blocked: bool) -> Callable[..., Sequence[Array]]:
    if interpreter() is not None:
        return loop
    is_eager = not tracing_only(frozenset(state.transforms))
    if is_blocked and loop.length > 3:
        run = lambda *inputs: _in_blocks(loop, inputs)  # noqa: E731
        return functools.partial(in_place_of, loop, run) if is_eager else run
    # A user's own operation may not give the same result twice, so eager code records each step.
    if is_eager and not loop.builtin:
        return functools.partial(in_place_of, loop, loop.unrolled)
    return loop


def _in_blocks(loop: Loop, inputs: Sequence[Array]) -> Sequence[Array]:
    """The same results from a loop over checkpoints, each of about `sqrt(length)` steps."""
    size = math.isqrt(loop.length)
    blocks, rest = divmod(loop.length, size)
    states, stacks, shared = loop.parts(inputs)
    whole, left = slice(blocks * size), slice(blocks * size, None)
    if loop.reverse:
        whole, left = slice(rest, None), slice(rest)
    grouped = [x[whole].reshape(blocks, size, *x.shape[1:]) for x in stacks]
    specs = [*states, *(Spec(x.shape[1:], x.dtype) for x in grouped), *shared]
    block = Checkpoint(traced(loop.like(loop.body, length=size), specs))
    found = loop.like(traced(block, specs), length=blocks)(*states, *grouped, *shared)
    states = list(found[: loop.states])
    results = [y.reshape(blocks * size, *y.shape[2:]) for y in found[loop.states :]]
    if rest:
        found = loop.like(loop.body, length=rest)(*states, *(x[left] for x in stacks), *shared)
        states = list(found[: loop.states])
        pairs = zip(results, found[loop.states :], strict=True)
        results = [np.concatenate(pair[::-1] if loop.reverse else pair) for pair in pairs]
    return [*states, *results]
