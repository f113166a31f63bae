"""`scan` and `while_loop`."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..._core import Array, Spec
from ..._ir.function import Function
from ..._ir.higher_order import in_place_of, interpreter
from ..._ir.tracing import is_tracing
from ..._ir.tree import Structure, flatten, paths, unflatten
from ..._numpy_api.arguments import require
from ..._numpy_api.promotion import strong
from ..._numpy_api.tensor import Tensor, as_tensor
from ..._ops.results import chosen, replaced
from ..boundary import leave, tensor_class
from . import bodies
from .branch import Checkpoint
from .derived import traced
from .loop import Loop
from .parts import row_major, step_count, tensors_of, truth
from .step import TracedStep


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
        if len(flatten(found[0])[0]) < len(flatten(found)[0]) == len(flatten(init)[0]):
            raise TypeError(
                "ag.scan: f must return the pair (state, y), but gave the parts of the state. "
                "Return (state, None) if there is no y."
            )
        structure[:] = [flatten(found[1])[1]]
        return found[0], tensors_of(found[1], "ag.scan: y")

    body = TracedStep("scan", step, [f], init, list(zip(stacks, flatten(xs)[0], strict=True)))
    last, ys = _run(body, [], length, reverse=bool(reverse), is_blocked=checkpoint)
    results = unflatten(body.structure, last), unflatten(structure[0], ys)
    return leave(results, tensor_class((init, xs)))


def while_loop(
    cond: Callable[[Any], Any], body: Callable[[Any], Any], init: Any, *, max_steps: int = 1_000_000
) -> Any:
    """Repeat `state = body(state)` while `cond(state)` holds, and give the last state.

    It differentiates in both modes, also compiled. Under `vmap` each example stops by itself. If
    `cond` still holds after `max_steps` steps, it raises `ValueError`.

    >>> float(while_loop(lambda x: x < 100, lambda x: 2 * x, 3.0))
    192.0
    """
    max_steps = step_count(max_steps, "ag.while_loop: max_steps")
    goes_on, last = at_most(max_steps, cond, body, init)
    require(
        ~goes_on,
        f"ag.while_loop: cond still holds after max_steps={max_steps:,} steps. Raise max_steps, "
        "if the loop does end.",
    )
    return last


def at_most(
    max_steps: int, cond: Callable[[Any], Any], body: Callable[[Any], Any], init: Any
) -> tuple[Tensor, Any]:
    """Whether `cond` still holds, and the last state. With no check, it is dropped if unused."""
    what = "ag.while_loop: the result of cond"
    traced_body = TracedStep(
        "while_loop",
        lambda state, _: (body(state), []),
        [cond, body],
        init,
        [],
        lambda state: truth(cond(state), what),
    )
    goes_on = traced_body.first_test()
    (goes_on, _, *last), _ = _run(traced_body, [goes_on, as_tensor(0)], max_steps)
    return goes_on, leave(unflatten(traced_body.structure, last), tensor_class(init))


def _length(stacks: list[Tensor], names: list[str], length: int | None) -> int:
    lengths = {} if length is None else {"length": step_count(length, "ag.scan: length")}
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


def _run(
    step: TracedStep,
    counters: list[Tensor],
    length: int,
    reverse: bool = False,
    is_blocked: bool = False,
) -> tuple[list[Tensor], list[Tensor]]:
    """The last state and the stacked rows."""
    first = [*counters, *map(strong, step.first), *step.carried]
    body, count, stacks = step.function, len(first), [stack for stack, _ in step.stacks]
    # A part of the state that no step changes is shared by the steps, and so never stacked.
    changes = [a is not b for a, b in zip(body.inputs[:count], body.outputs, strict=False)]
    changes[count - len(step.carried) :] = [True] * len(step.carried)
    stays = [not flag for flag in changes]
    inputs, outputs = body.inputs[:count], body.outputs[:count]
    body = Function(
        chosen(inputs, changes) + body.inputs[count:] + chosen(inputs, stays),
        chosen(outputs, changes) + body.outputs[count:],
        body.values,
    )
    states = sum(changes)
    loop = Loop(body, states, len(stacks), length, reverse, "test" if counters else "length")
    args = [*chosen(first, changes), *stacks, *step.shared, *chosen(first, stays)]
    places = range(states - len(step.carried), states)
    written = dict(zip(step.carried, places, strict=True))
    results = bodies.apply(loop, args, written, _runner(loop, is_blocked))
    last = list(map(row_major, replaced(first, changes, results)))
    return last[: count - len(step.carried)], results[states:]


def _runner(loop: Loop, is_blocked: bool) -> Callable[..., Sequence[Array]]:
    if interpreter() is not None:
        return loop
    is_eager = not is_tracing()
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
