"""Records the inside of each loop, branch and checkpoint on real values, step by step."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._core import (
    UNOBSERVED,
    Array,
    BaseTensor,
    Node,
    ancestors,
    calling,
    read,
    select,
    state,
    wrap,
)
from .._ir.function import Function, Value
from .._ir.higher_order import HigherOrder, Interpreter
from .._numpy_api.arguments import is_traced
from .._numpy_api.tensor import Tensor, as_tensor
from .._ops.results import chosen
from .._transforms.control.branch import Branch
from .._transforms.control.loop import Loop
from .observer import InLoop, LoopStep, Site, current_site, site_in, site_of, steps_of

_FAN = 4  # rows are split and joined in a tree, since each edge's gradient is a whole array
_PATIENCE = 500  # the steps of a while loop to record before asking whether it ever ends
_STRIDE = 100  # the steps between two looks at its state
_ORDERINGS = {"less", "less_equal", "greater", "greater_equal"}


@dataclass
class NeverEnds(ValueError):
    """A while loop would run past its `max_steps`, and tests or holds the `faulty` value."""

    loop: Loop
    site: Site
    faulty: Node


class Unrolling(Interpreter):
    """`last_tests` collects the test that ended each while loop.

    `known` has nodes by their serials, so that a constant in a body can keep its history. With
    `users_only`, what holds none of the user's own operations is left whole.
    """

    def __init__(self, name: str, known: dict[int, Node], users_only: bool = False) -> None:
        super().__init__(name, differentiates=True)
        self.known, self.users_only = known, users_only
        self.last_tests: list[Node] = []
        self._constants: dict[Value, Tensor] = {}

    def apply(self, op: HigherOrder, inputs: Sequence[Array]) -> tuple[Array, ...] | None:
        """What is being traced is left whole, and comes here again when it has real values.

        So is a choice or a number of steps that differs between the examples of a `vmap`.
        """
        if (self.users_only and op.builtin) or not any(isinstance(x, BaseTensor) for x in inputs):
            return None
        args = [as_tensor(x) for x in (state.observer or UNOBSERVED).operands(op, tuple(inputs))]
        if not all(scope.has_data for x in args for scope in read(x).scopes):
            return None
        steps = steps_of(state.call)
        if isinstance(op, Branch):
            choice, *args = args
            if is_traced(choice):
                return None
            return self._run(op.functions[bool(read(choice).value)], args, steps)
        if not isinstance(op, Loop):
            return self._run(op.functions[0], args, steps)
        if op.stop == "test" and any(map(is_traced, args)):
            # The first example is about to run alone, and would raise before the batch comes here.
            last = _steps_to_record(op, args, 0)
            return None if last is None else self._loop(op, args, last)
        return None if op.stop == "count" and is_traced(args[-1]) else self._loop(op, args)

    def _run(
        self, function: Function, args: Sequence[Tensor], steps: tuple[LoopStep, ...]
    ) -> tuple[Array, ...]:
        def apply(value: Value, operands: list[Array]) -> Array:
            if value.op is select:
                return operands[0][value.params["index"]]
            origin = value.origin
            operands = [self._tensor(*pair) for pair in zip(value.inputs, operands, strict=True)]
            with calling(InLoop(steps, origin.call if origin else state.call)):
                result = value.op(*operands, **value.params)
            return result.named(origin.name) if origin and origin.name else result

        results = function.run(args, apply)
        return tuple(self._tensor(*pair) for pair in zip(function.outputs, results, strict=True))

    def _tensor(self, value: Value, operand: Array) -> Tensor:
        """For a constant, the node that it was traced from, which knows how it was made."""
        if value.data is None:
            return operand
        if value not in self._constants:
            node = self.known.get(value.origin.serial) if value.origin else None
            if node is None:
                node = Node(operand)
                node.name = value.origin and value.origin.name
            self._constants[value] = wrap(node)
        return self._constants[value]

    def _loop(self, op: Loop, args: list[Tensor], last: int | None = None) -> tuple[Array, ...]:
        outer, own = steps_of(state.call), site_in(state.call) or current_site(state.call)
        name, site = _users_loop(op.name, own)
        first = 0
        if outer and outer[-1].site is site:  # a rule has divided one loop into nested ones
            outer, first = outer[:-1], outer[-1].number * op.length
        moving = InLoop(outer, own, moves_rows=True)

        states, stacks, shared = op.parts(args)
        numbers = op.steps([read(x).value for x in args])
        with calling(moving):
            columns = [list(_rows(x[: len(numbers)])) for x in stacks]
        rows, history = {}, [states]
        for number in numbers:
            if op.stop == "test":
                if number == _PATIENCE and last is None:
                    last = _steps_to_record(op, states + shared, number)
                if number == last or not read(states[0]).value:
                    break
            steps = (*outer, LoopStep(name, site, first + number))
            found = self._run(op.body, [*states, *(x[number] for x in columns), *shared], steps)
            states, rows[number] = [*found[: op.states]], found[op.states :]
            history.append(states)

        if op.stop == "test" and not read(states[0]).value:
            self.last_tests.append(read(states[0]))
        elif op.stop == "test" and (faulty := _first_faulty(history)):
            raise NeverEnds(op, site, faulty)
        with calling(moving):
            ordered = [rows[number] for number in sorted(rows)]
            stacked = [
                _stacked([row[place] for row in ordered], spec)
                for place, spec in enumerate(op.results[op.states :])
            ]
            return (*(x.copy() for x in states), *stacked)


def _users_loop(name: str, site: Site) -> tuple[str, Site]:
    """The name and line of a loop, or of the user's loop whose derivative it is."""
    while site.differentiated is not None and (earlier := site_of(site.differentiated)):
        name, site = site.differentiated.op.name, earlier
    return name, site


def _rows(stack: Tensor) -> Iterator[Tensor]:
    if len(stack) <= _FAN:
        yield from (stack[row] for row in range(len(stack)))
        return
    size = -(-len(stack) // _FAN)
    for start in range(0, len(stack), size):
        yield from _rows(stack[start : start + size])


def _stacked(rows: list[Tensor], spec: Any) -> Tensor:
    """The rows, and zeros for those of the steps that were not taken."""
    pieces: list[Array] = [np.stack(rows[at : at + _FAN]) for at in range(0, len(rows), _FAN)]
    if len(rows) < spec.shape[0] or not rows:
        pieces.append(as_tensor(np.zeros((spec.shape[0] - len(rows), *spec.shape[1:]), spec.dtype)))
    while len(pieces) > 1:
        pieces = [np.concatenate(pieces[at : at + _FAN]) for at in range(0, len(pieces), _FAN)]
    return pieces[0]


def _worst(arrays: Sequence[Array]) -> int:
    """2 if they hold a NaN, else 1 if they hold an inf, else 0."""
    return max(int(np.isnan(x).any()) + int(not np.isfinite(x).all()) for x in arrays)


def _first_faulty(history: list[list[Tensor]]) -> Node | None:
    """The first NaN that a while loop tested. Or else where its last state's fault began."""
    if tested := compared_nans([read(states[0]) for states in history]):
        return tested[0]
    found = None
    for states in reversed(history):
        node = max(map(read, states), key=lambda node: _worst([node.value]))
        if _worst([node.value]) < (1 if found is None else _worst([found.value])):
            break
        found = node
    return found


def _steps_to_record(op: Loop, args: list[Tensor], taken: int) -> int | None:
    """None if a while loop ends. Otherwise enough steps to reach any NaN or inf that it keeps.

    This runs on bare arrays, since a million steps would be too many to record.
    """
    is_tested = op.pruned([False] * op.states, keeps_checks=False).results
    is_tested[1] = False  # the count of the steps
    states, _, shared = op.parts([read(x).value for x in args])
    worst, since = _worst(states), taken + 1
    while states[0] and taken < op.length:
        stride, before = min(_STRIDE, op.length - taken), states
        states = [*op.like(op.body, length=stride).evaluate(*states, *shared)]
        taken += stride
        if _worst(states) > worst:
            worst, since = _worst(states), taken
        pairs = chosen(list(zip(before, states, strict=True)), is_tested)
        if all(a.tobytes() == b.tobytes() for a, b in pairs):
            break
    return since if states[0] else None


def compared_nans(tests: Sequence[Node]) -> list[Node]:
    """The values with a NaN that these truth values compare by size, which is always false."""
    nodes = ancestors(tests, lambda node: node.value.dtype == bool)
    compared = [x for node in nodes if node.op and node.op.name in _ORDERINGS for x in node.inputs]
    return [x for x in compared if np.isnan(x.value).any()]
