"""The primitive behind `scan` and `while_loop`. Each of its rules is another loop."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np

from ..._core import Array, BaseTensor, Spec, placeholder, read, state
from ..._ir.editing import affected, checks_of, needed_for, prune, used_inputs, with_inputs
from ..._ir.function import Function, Value, on_tensors
from ..._ir.higher_order import HigherOrder, Pruned
from ..._numpy_api.arguments import is_traced
from ..._ops.results import chosen, each, packed_like
from .. import batching
from ..example_scope import ExampleScope
from . import derived
from .branch import Checkpoint
from .derived import Flags, is_given, or_none, traced
from .residuals import split

# The backward pass of a while_loop stores at most this much at each level of its checkpoints,
# unless that would be fewer states than `_FEWEST_STORED`.
_STORED_BYTES, _FEWEST_STORED = 1 << 22, 64
_COUNT = Spec((), np.dtype(np.int64))


class Loop(HigherOrder):
    """`body(*states, *rows, *shared)` gives the next states, and one row of each other result.

    The loop's inputs are the first states, the stacks that the rows come from, and what all steps
    share. `stop` says how many steps it takes:

    length  all `length` of them
    count   as many as its last input says. The other rows of the results are never read.
    test    as many as leave its first state true. The second state counts them from 0.

    A loop whose `lineage` begins with that of another gives all the other's results first, if it
    gets the same inputs. So the compiler need not run both.
    """

    def __init__(
        self,
        body: Function,
        states: int,
        rows: int,
        length: int,
        reverse: bool = False,
        stop: Literal["length", "count", "test"] = "length",
        lineage: tuple[Any, ...] = (),
    ) -> None:
        self.body, self.states, self.rows = body, states, rows
        self.length, self.reverse, self.stop = length, reverse, stop
        self.lineage = lineage or (object(),)
        # By step, what the user's own operations gave in `unrolled`. The stepper shows these
        # instead of running them again.
        self.users_results: dict[int, dict[Value, Array]] = {}
        self._moving: dict[tuple[bool, ...], list[bool]] = {}
        stacks = [Spec((length, *y.shape), y.dtype) for y in body.outputs[states:]]
        results = [y.spec for y in body.outputs[:states]] + stacks
        super().__init__("while_loop" if stop == "test" else "scan", [body], results)

    def settings(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in ("states", "rows", "length", "reverse", "stop")}

    def like(self, body: Function, **changes: Any) -> Loop:
        return Loop(body, **self.settings() | changes)

    def parts(self, inputs: Sequence[Any]) -> tuple[list[Any], list[Any], list[Any]]:
        """Anything that stands for the inputs, as the states, the rows and the shared."""
        middle = self.states + self.rows
        return [*inputs[: self.states]], [*inputs[self.states : middle]], [*inputs[middle:]]

    def steps(self, inputs: Sequence[Array]) -> range:
        steps = range(int(inputs[-1]) if self.stop == "count" else self.length)
        return steps[::-1] if self.reverse else steps

    def evaluate(self, *inputs: Array) -> tuple[Array, ...]:
        return self.consume([*inputs])

    def consume(self, inputs: list[Array]) -> tuple[Array, ...]:
        """Only one list holds each state, so that a step can write into it in place."""
        steps, (states, stacks, shared) = self.steps(inputs), self.parts(inputs)
        inputs.clear()
        results = placeholder(self.results[self.states :])
        for step in steps:
            if self.stop == "test" and not states[0]:
                break
            states += [stack[step] for stack in stacks] + shared
            states = self.body.consume(states)
            for result in reversed(results):
                result[step] = states.pop()
        return (*states, *results)

    def unrolled(self, *inputs: Array) -> tuple[Array, ...]:
        """The results for tensors, with every step recorded as if Python had looped."""
        states, stacks, shared = self.parts(inputs)
        rows = {}

        def apply(value: Value, operands: list[Array]) -> Array:
            result = on_tensors(value, operands)
            if not value.op.builtin:
                arrays = [read(y).value if isinstance(y, BaseTensor) else y for y in each(result)]
                self.users_results.setdefault(step, {})[value] = packed_like(result, arrays)
            return result

        for step in self.steps(inputs):
            if self.stop == "test" and not states[0]:
                break
            states += [stack[step] for stack in stacks] + shared
            states = self.body.consume(states, apply)
            states, rows[step] = states[: self.states], states[self.states :]
        columns = zip(*(rows[step] for step in sorted(rows)), strict=True)
        results = map(np.stack, columns) if rows else placeholder(self.results[self.states :])
        return (*states, *results)

    def pruned(self, results: list[bool], keeps_checks: bool = True) -> Pruned:
        results = [*results]
        if self.stop == "test":
            results[:2] = True, True
        results = self._with_needed_states(results, keeps_checks)
        body = prune(self.body, results, keeps_checks)
        inputs = results[: self.states] + used_inputs(body)[self.states :]
        if self.stop == "count":
            inputs[-1] = True
        states, rows, _ = map(sum, self.parts(inputs))
        op = self.like(with_inputs(body, inputs), states=states, rows=rows)
        if all(inputs) and all(results) and keeps_checks:
            op.lineage = self.lineage
        return Pruned(op, inputs, results)

    def moving(self, inputs: Sequence[bool]) -> list[bool]:
        if (key := tuple(inputs)) not in self._moving:  # each enclosing loop asks several times
            moves = self._with_affected_states(inputs, derived.moving_outputs)
            rows = derived.moving_outputs(self.body, moves)[self.states :]
            self._moving[key] = moves[: self.states] + rows
        return self._moving[key]

    def _with_needed_states(self, results: Flags, keeps_checks: bool) -> list[bool]:
        """The flagged results, and the states that those need in any step."""
        body, checks = self.body, checks_of(self.body) if keeps_checks else []

        def needed(states: list[bool]) -> list[bool]:
            roots = chosen(body.outputs, [*states, *results[self.states :]]) + checks
            found = needed_for(body, roots)
            return [x in found for x in body.inputs]

        return self._spread(results, needed)

    def _with_affected_states(self, inputs: Flags, outputs_of: Any) -> list[bool]:
        """The flagged inputs, and the states that those reach in any step."""
        rest = inputs[self.states :]
        return self._spread(inputs, lambda states: outputs_of(self.body, [*states, *rest]))

    def _spread(self, flags: Flags, step: Callable[[list[bool]], list[bool]]) -> list[bool]:
        """`flags`, after setting those of the states that `step` sets, until it sets no more."""
        states = [*flags[: self.states]]
        while (more := [a or b for a, b in zip(states, step(states), strict=False)]) != states:
            states = more
        return [*states, *flags[self.states :]]

    # Reverse mode

    def pull(self, g: Sequence[Any], out: Any, inputs: list[Array], wanted: list[bool]) -> Any:
        """Run forward again, storing residuals, and then through the steps in the other order."""
        if self.stop == "test":
            return self._pull_counted(g, out[1], inputs, wanted)
        body, count = self.body, self.states
        if any(isinstance(x.op, Loop) and x.op.stop == "count" for x in body.values):
            # The body is the backward pass of a while loop. Its stacks, kept for every step of
            # every level, would have room for `max_steps` states.
            checkpointed = traced(Checkpoint(body), body.inputs)
            return self.like(checkpointed, lineage=self.lineage).pull(g, out, inputs, wanted)
        moves = self._with_affected_states(wanted, derived.moving_outputs)
        used = self._with_needed_states(is_given(g), keeps_checks=False)
        moves[:count] = [a and b for a, b in zip(moves[:count], used, strict=False)]
        used[:count] = moves[:count]
        if not any(moves) or not any(used):
            return [None] * len(inputs)
        moving_states, moving_rows, moving_shared = self.parts(moves)
        _, stacks, shared = self.parts(inputs)
        totals = chosen(self.parts(body.inputs)[2], moving_shared)

        def step_and_pullback(*args: Array) -> list[Array]:
            # A shared input is also an output, whose cotangent is its total from the other steps.
            # So the gradient of a row of a large table is added to the total, at that row alone.
            run, found = derived.recorded(
                lambda *x: [*body(*x), *self.parts(x)[2]],
                args[: len(inputs)],
                moves,
                used + moving_shared,
            )
            return [*found[: len(g)], *run.pull_flat(args[len(inputs) :])]

        joint = traced(step_and_pullback, [*body.inputs, *chosen(body.outputs, used), *totals])
        forward, backward = split(joint, body, count, self.rows)
        residuals = self._residuals(forward, inputs)

        cotangents = [
            placeholder(y) if x is None else x
            for x, y in zip(g[:count], self.results, strict=False)
        ]
        states = chosen(cotangents, moving_states), [placeholder(x.spec) for x in totals]
        rows = [*residuals, *stacks], chosen(g[count:], used[count:])
        old_rows, old_shared, to_states, to_rows, to_shared = _cut(
            backward.inputs, len(rows[0]), len(shared), len(states[0]), len(rows[1])
        )
        from_states, from_rows, from_shared = _cut(
            backward.outputs, len(states[0]), sum(moving_rows)
        )
        reversed_body = Function(
            to_states + to_shared + old_rows + to_rows + old_shared,
            from_states + from_shared + from_rows,
            backward.values,
        )
        loop = self.like(
            reversed_body,
            states=len(to_states + to_shared),
            rows=len(old_rows + to_rows),
            reverse=not self.reverse,
        )
        found = loop(*states[0], *states[1], *rows[0], *rows[1], *shared)
        from_states, from_shared, from_rows = _cut(found, len(to_states), len(to_shared))
        return or_none(moves, from_states + from_rows + from_shared)

    def _residuals(self, forward: Function, inputs: list[Array]) -> Sequence[Array]:
        """The stacks of the outputs that `forward` has beyond those of the body."""
        first, states = len(self.results), forward.inputs[: self.states]
        stored = forward.outputs[first:]
        if not stored:
            return []
        if self.stop != "count" or self.reverse or not all(x in states for x in stored):
            return self.like(forward, lineage=(*self.lineage, object()))(*inputs)[first:]
        # These are checkpoints, so the last step need not run. In a short loop it is the only one.
        last = np.maximum(inputs[-1] - 1, 0)
        found = [*self.like(forward)(*inputs[:-1], last)]
        for place, x in enumerate(stored, first):
            # With no steps that row is never read, so its cotangent is arbitrary.
            before = found[states.index(x)]
            found[place][last] = np.where(inputs[-1] > 0, before, before.dtype.type(0))
        return found[first:]

    def _pull_counted(self, g: Any, taken: Array, inputs: list[Array], wanted: list[bool]) -> Any:
        """The rule of a while loop, which is a scan once its number of steps is `taken`.

        Compiled code cannot size its memory by that number. It nests checkpoints until `length`
        steps fit in little memory, and each level costs one more forward run.
        """
        if not is_traced(taken):
            return self.like(self.body, length=int(taken), stop="length").pull(
                g, (), inputs, wanted
            )
        largest = max(x.nbytes for x in self.body.values if x.op is not None)
        examples = [x.count or 1 for x in state.transforms if isinstance(x, ExampleScope)]
        nbytes, levels = (sum(y.nbytes for y in self.results) + largest) * math.prod(examples), 1
        most = max(_STORED_BYTES // nbytes, _FEWEST_STORED)
        while most**levels < self.length:
            levels += 1
        width = math.ceil(self.length ** (1 / levels))
        width += width**levels < self.length  # the root was rounded

        def repeated(f: Any, span: int) -> tuple[Loop, Any]:
            """A loop over `f`, which takes `span` steps, and how often it has to run."""
            body = traced(lambda *args: f(*args[:-1]), [*self.body.inputs, _COUNT, _COUNT])
            loop = self.like(body, length=width, stop="count")
            return loop, lambda *args: np.minimum((args[-1] - args[1] + span - 1) // span, width)

        loop, count = repeated(lambda *args: self.body(*args[:-1]), 1)
        for level in range(1, levels):
            block = traced(
                lambda *args: loop(*args, count(*args)),  # noqa: B023
                [*self.body.inputs, _COUNT],
            )
            loop, count = repeated(Checkpoint(block), width**level)
        args = [*inputs, taken, count(*inputs, taken)]
        return loop.pull(g, (), args, [*wanted, False, False])[:-2]

    # Forward mode

    def push(self, tangents: list[Any], out: Any, inputs: list[Array]) -> Any:
        """One loop that carries each state's tangent beside it, and so stores nothing."""
        body, count = self.body, self.states
        moves = self._with_affected_states(is_given(tangents), derived.moving_outputs)
        outputs = self.moving(moves)
        pairs = chosen(list(zip(tangents, inputs, strict=True)), moves)
        given = [placeholder(x) if tangent is None else tangent for tangent, x in pairs]
        sizes = [sum(flags) for flags in self.parts(moves)]

        def merged(primals: Sequence[Any], moving: Sequence[Any]) -> list[Any]:
            (a, b, c), (da, db, dc) = self.parts(primals), _cut(moving, *sizes[:2])
            return a + da + b + db + dc + c  # a count stays last

        def step(*args: Array) -> list[Array]:
            a, da, b, db, dc, c = _cut(args, count, sizes[0], self.rows, *sizes[1:])
            found, moved = derived.pushed(body, a + b + c, or_none(moves, da + db + dc), outputs)
            return [*found[:count], *moved]

        joint = traced(step, merged(body.inputs, chosen(body.inputs, moves)))
        loop = self.like(joint, states=count + sizes[0], rows=self.rows + sizes[1])
        return tuple(or_none(outputs, loop(*merged(inputs, given))[count:]))

    # Batching

    def map(self, inputs: list[Array], batched: list[bool]) -> tuple[Array, ...]:
        """One loop over batches. If the examples stop at different steps, it waits for the last."""
        size, count = len(chosen(inputs, batched)[0]), self.states
        if not size:
            return derived.no_examples(self.results)
        flags = self._with_affected_states(batched, affected)
        is_ragged = self.stop != "length" and flags[0 if self.stop == "test" else -1]
        flags[:count] = [is_ragged or flag for flag in flags[:count]]
        outputs = flags[:count] + [is_ragged or x for x in affected(self.body, flags)[count:]]

        states, stacks, shared = self.parts(inputs)
        states = [
            batching.repeated(x, size) if flags[i] and not batched[i] else x
            for i, x in enumerate(states)
        ]
        stacks = [np.swapaxes(x, 0, 1) if flags[i] else x for i, x in enumerate(stacks, count)]
        specs = [*states, *(Spec(x.shape[1:], x.dtype) for x in stacks), *shared]
        lineage = tuple((part, *batched) for part in self.lineage)
        if is_ragged:
            found = self._map_ragged(states + stacks + shared, specs, flags, lineage)
        else:
            body = traced(lambda *args: derived.mapped(self.body, args, flags, outputs), specs)
            found = self.like(body, lineage=lineage)(*states, *stacks, *shared)
        return tuple(
            (y if i < count else np.swapaxes(y, 0, 1)) if outputs[i] else batching.repeated(y, size)
            for i, y in enumerate(found)
        )

    def _map_ragged(self, inputs: list[Array], specs: list[Any], flags: Flags, lineage: Any) -> Any:
        def step(active: Array, args: Sequence[Array]) -> list[Array]:
            found = derived.mapped_where(active, self.body, args, flags)
            idle = [*args[: self.states], *(y.dtype.type(0) for y in found[self.states :])]
            return [derived.by_example(active, *pair) for pair in zip(found, idle, strict=True)]

        def tested(_: Array, taken: Array, *args: Array) -> list[Array]:
            found = step(args[0], args)
            return [found[0].any(), taken + 1, *found]

        def counted(index: Array, *args: Array) -> list[Array]:
            return [index + (-1 if self.reverse else 1), *step(index < args[-2], args[:-1])]

        f: Callable[..., list[Array]]
        if self.stop == "test":
            first, last, f = [inputs[0].any(), np.int64(0)], [], tested
        else:
            most = inputs[-1].max()
            first, last, f = [most - 1 if self.reverse else np.int64(0)], [most], counted
        body = traced(f, [*first, *specs, *last])
        loop = self.like(body, states=self.states + len(first), lineage=lineage)
        return loop(*first, *inputs, *last)[len(first) :]


def _cut(items: Sequence[Any], *sizes: int) -> list[list[Any]]:
    """Consecutive pieces of these sizes, and then the rest."""
    pieces, rest = [], list(items)
    for size in sizes:
        pieces.append(rest[:size])
        del rest[:size]
    return [*pieces, rest]
