"""Traces the functions that users give to loops and branches, with what they use from outside.

An outside tensor that such a function reads becomes a further input. One that it writes to, such as
the position of the random stream, becomes a further result, and is written when the whole is done.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from ..._core import (
    NO_PARAMS,
    Array,
    BaseTensor,
    Node,
    Primitive,
    Scope,
    Spec,
    identity,
    is_differentiable,
    keeps_graph,
    open_scopes,
    placeholder,
    read,
    record,
    recording,
    rescope,
    running,
    state,
    wrap,
)
from ..._ir.function import Function, Value
from ..._ir.higher_order import HigherOrder
from ..._ir.tracing import Tracer, TracingScope, to_function
from ..._mutation.writes import write
from ..._numpy_api.promotion import is_stand_in, is_weak
from ..._numpy_api.tensor import Tensor, as_tensor
from ..._numpy_api.warning import warn
from ..._ops.logic import CountingScope
from ..._ops.results import chosen
from ..._ops.shape import broadcast_to
from .. import stream
from ..call_out import CallOut
from ..example_scope import ExampleScope
from .loop import Loop
from .parts import row_major

MAX_NESTING = 32


class _BodyScope(TracingScope):
    def check_backward(self) -> None:
        raise TypeError(
            f"backward cannot run inside ag.{self.name}. Use ag.grad there, or call backward on "
            "the result."
        )


class BodyTracer(Tracer):
    """With `holds_all`, operations on outside tensors alone also become a part of the function.

    Otherwise they are done once, outside it, unless they can raise. The `carried` tensors are read
    through inputs of their own, so that a loop can pass their new values to its next step.
    """

    def __init__(self, name: str, holds_all: bool, carried: Sequence[Tensor] = ()) -> None:
        if sum(isinstance(scope, _BodyScope) for scope in state.transforms) >= MAX_NESTING:
            raise ValueError(
                f"ag.{name}: loops and branches are nested more than {MAX_NESTING} deep. Both "
                "branches of ag.cond are traced, so write a recursion as an ag.while_loop."
            )
        super().__init__(_BodyScope(name, has_data=False))
        self.holds_all, self.gradient_scope = holds_all, Scope(name, differentiates=True)
        self.inputs: list[Node] = []
        # Tensors compare by their elements, but hash by identity, which is all that a dict needs.
        self.carried = {x: self._input_node(x) for x in carried}
        self.written: dict[Tensor, Tensor] = {}

    @contextmanager
    def active(self) -> Iterator[None]:
        with running(self.gradient_scope), super().active(), np.errstate(all="ignore"):
            yield
        if self.scope.refusal is not None:
            warn(f"ag.{self.scope.name}: the function caught this error: {self.scope.refusal}.")

    def _input_node(self, like: Any) -> Node:
        scopes = (
            {self.scope, self.gradient_scope} if is_differentiable(like.dtype) else {self.scope}
        )
        return Node(placeholder(Spec(like.shape, like.dtype)), frozenset(scopes))

    def input(self, like: Any) -> Tensor:
        """A stand-in for the function's next input."""
        self.inputs.append(self._input_node(like))
        return wrap(self.inputs[-1])

    def operands(self, op: Primitive, args: tuple[Any, ...]) -> tuple[Any, ...]:
        args = super().operands(op, args)
        if not (self.holds_all or op.checks or not op.builtin) or any(map(is_weak, args)):
            return args
        if op.write_back is not None or op is broadcast_to:
            return args  # an outside view may be taken again in here, and must then stay outside
        nodes = {place: read(x) for place, x in enumerate(args) if isinstance(x, BaseTensor)}
        inner = state.transforms[state.transforms.index(self.scope) :]
        for scope in inner:
            if not scope.has_data and any(scope in node.scopes for node in nodes.values()):
                return args
        for place, node in nodes.items():
            if keeps_graph(node.scopes & open_scopes) or isinstance(op, CallOut):
                scopes = recording(node.scopes) | {self.scope}
                inside = wrap(record(identity, [node], NO_PARAMS, node.value, scopes))
                return (*args[:place], inside, *args[place + 1 :])
        return args

    def read(self, tensor: Any) -> Node:
        if self.is_inside(tensor) or is_stand_in(tensor):
            return super().read(tensor)
        if tensor in self.written:
            return self.written[tensor]._node
        if tensor is stream.position and tensor not in self.carried:
            self.carried[tensor] = self._input_node(tensor)
        return self.carried.get(tensor) or super().read(tensor)

    def write(self, tensor: Any, node: Node) -> None:
        if self.is_inside(tensor):
            return super().write(tensor, node)
        if tensor.is_leaf:
            self.check_outside_write(node)
        self.written[tensor] = wrap(node)

    def check_outside_write(self, node: Node) -> None:
        raise TypeError(
            f"ag.{self.scope.name}: the function changes a weight, or its .grad, from outside it. "
            "Pass the weight in, and return its new value."
        )

    def to_functions(
        self, runs: Sequence[tuple[Sequence[Node], Sequence[Node]]], inputs: Sequence[Node]
    ) -> tuple[list[Function], list[Tensor]]:
        """A function for the outputs and checks of each run, and the tensors that any closes over.

        All take `inputs`, and then all those tensors.
        """
        functions: list[Function] = []
        captured: list[Node] = []
        for outputs, checks in runs:
            function, more = to_function(
                self, [*inputs, *captured], outputs, self.gradient_scope, checks
            )
            functions.append(function)
            captured += more
        for function in functions:
            lacking = [*inputs, *captured][len(function.inputs) :]
            function.inputs += [Value.like(node.kept) for node in lacking]
        return functions, [wrap(node) for node in captured]


def apply(
    op: HigherOrder, inputs: Sequence[Array], written: dict[Tensor, int], run: Any = None
) -> list[Tensor]:
    """The results of `op`, after writing those at the places in `written` to outside tensors."""
    inputs, written = list(inputs), dict(written)
    is_mapped = any(isinstance(scope, ExampleScope) for scope in state.transforms)
    if is_mapped and stream.position in written:
        _advance_stream(op, inputs, written.pop(stream.position))
    scopes = [read(as_tensor(x)).scopes for x in inputs]
    results = [as_tensor(y) for y in (run or op)(*inputs)]

    # As in a Python loop, a result is tracked only if a gradient can flow back from it.
    tracking = {scope for found in scopes for scope in found if scope.differentiates}
    moving = {scope: op.moving([scope in found for found in scopes]) for scope in tracking}
    for scope in tracking:
        if isinstance(scope, CountingScope) and isinstance(op, Loop) and not any(moving[scope]):
            scope.tests *= op.length  # those in its body were counted only once
    # In an enclosing body, leaving one scope is traced as a cut of the gradient for all of them.
    is_nested = any(not scope.has_data and scope.name != "jit" for scope in state.transforms)
    for place, node in enumerate(map(read, results)):
        present = tracking & node.scopes
        idle = {scope for scope in present if not moving[scope][place]}
        if idle and (idle == present or not is_nested):
            results[place] = wrap(rescope(node, recording(node.scopes) - idle))

    for tensor, place in written.items():
        write(tensor, results[place], None)
    return list(map(row_major, results))


def call(
    kind: Any,
    tracer: BodyTracer,
    runs: Sequence[tuple[list[Node], list[Node]]],
    args: Sequence[Tensor],
    outside: Sequence[Tensor],
) -> list[Tensor]:
    """The results of a primitive of this `kind`. The last outputs of each run go to `outside`."""
    functions, shared = tracer.to_functions(runs, [*tracer.inputs, *tracer.carried.values()])
    count = len(runs[0][0]) - len(outside)
    written = {x: place for place, x in enumerate(outside, count)}
    return apply(kind(*functions), [*args, *tracer.carried, *shared], written)[:count]


def _advance_stream(op: HigherOrder, inputs: list[Array], result: int) -> None:
    """Under `vmap` all results of `op` are by example, but the stream must have one position.

    If it does not depend on the example, it is computed apart. Otherwise each example gets a
    stream of its own, from one draw.
    """
    place = next(n for n, x in enumerate(inputs) if x is stream.position)
    alone, taken, given = op.pruned([n == result for n in range(len(op.results))], False)
    needed = [as_tensor(x) for x in chosen(inputs, taken)]
    if any(isinstance(scope, ExampleScope) for x in needed for scope in read(x).scopes):
        inputs[place] = stream.next_bits((1,))
    else:
        inputs[place] = stream.position.copy()
        stream.position[...] = alone(*needed)[sum(given[:result])]
