"""Runs a function once on stand-ins, and notes what it computed, read and assigned.

Nothing outside is changed: a write to an outside tensor goes to a stand-in as well.
"""

from __future__ import annotations

import gc
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._capture.follower import following
from .._capture.reads import Reads
from .._core import (
    UNOBSERVED,
    BaseTensor,
    Node,
    Primitive,
    ancestors,
    observing,
    read,
    wrap,
)
from .._ir.function import Function
from .._ir.tracing import Tracer, to_function
from .._ir.tree import Structure, flatten, holding, is_not_numeric, never, statics, unflatten
from .._mutation.leaves import Owner
from .._numpy_api.promotion import is_weak
from .._numpy_api.scalars import ValueNeeded, like
from .._numpy_api.tensor import Tensor
from .._ops.arithmetic import power
from .._transforms.stand_ins import was_written_in_copy
from .arguments import LEAF, PLAIN, SCOPES, Arguments, is_scalar, role_of
from .call_scope import CallScope, with_checked_exponent
from .dataclass_arguments import made_anew, note_statics
from .outside_arrays import OutsideArrays

MAX_OPERATIONS = 1_000_000

Listener = Callable[[Node], None]  # is told of the node of each operation, as it is recorded


@dataclass
class Use:
    """What the function did with one tensor's value, or with its `.grad`."""

    tensor: Tensor
    is_read: bool = False
    before: Node | None = None  # None if it was not read, or was a `.grad` of None
    after: Node | None = None
    is_written: bool = False
    held: Any = None  # keeps a large value of `after` alive, as its tensor would
    constant: Node | None = None  # what was read in place of `before`; see `OutsideArrays`


@dataclass
class Trace:
    tracer: Tracer
    data: list[Node] = field(default_factory=list)  # one for each of `Arguments.data`
    values: list[Use] = field(default_factory=list)  # outside tensors
    grads: list[Use] = field(default_factory=list)  # and their gradients
    assigned: dict[int, Node] = field(default_factory=dict)  # by position among the leaves
    written_in_copy: set[int] = field(default_factory=set)  # by an inner transform's function
    assigned_grads: dict[int, Node | None] = field(default_factory=dict)
    results: list[Any] = field(default_factory=list)  # nodes, and static values
    structure: Structure = None
    numbers: list[int] = field(default_factory=list)  # the results that are Python numbers
    made: dict[int, tuple[list[Any], Structure]] = field(default_factory=dict)  # see `made_anew`
    stored_new_tensors: bool = False
    is_labelled: bool = False  # its function is to remember where each value came from

    def function(self, inputs: Iterable[Node], outputs: Iterable[Node]) -> Function:
        return to_function(self.tracer, [*inputs], [*outputs], is_labelled=self.is_labelled)[0]


class _CallTracer(Tracer):
    """Gives each outside tensor a stand-in, which takes its reads and writes."""

    scope: CallScope

    def __init__(self, listener: Listener | None, arrays: OutsideArrays) -> None:
        super().__init__(CallScope())
        self.listener, self.arrays = listener, arrays
        self.outer, self.operations = UNOBSERVED, 0
        self.values: dict[int, Use] = {}
        self.grads: dict[int, Use] = {}
        self.current_grads: dict[int, Tensor | None] = {}
        self.scopes = {role: scopes | {self.scope} for role, scopes in SCOPES.items()}

    def created(self, tensor: Any) -> None:
        super().created(tensor)
        if tensor._node.op is not None:
            self.operations += 1
            self.scope.limit_memory(tensor)
            if self.listener is not None:
                self.listener(tensor._node)
            if self.operations > MAX_OPERATIONS:
                raise ValueError(
                    f"ag.jit takes at most {MAX_OPERATIONS:,} operations, and Python loops are "
                    "unrolled. Write the loop with ag.scan."
                )

    def operands(self, op: Primitive, args: tuple[Any, ...]) -> tuple[Any, ...]:
        if not self.scope.has_data:
            np.seterr(all="ignore")  # what placeholders cause is no warning about the user's data
            args = with_checked_exponent(*args) if op is power else args
        if not op.builtin and self.scope.follower is not None:
            self.scope.follower.has_users_rules = True
        return args

    def input_node(self, value: Any, role: str, owner: Tensor | None = None) -> Node:
        node = Node(value, self.scopes[role])
        if role == LEAF and owner is not None:
            node.owner = Owner(owner)
        return node

    def read(self, tensor: Any) -> Node:
        if self.is_inside(tensor):
            return tensor._node
        use = self.values.get(id(tensor))
        if use is None:
            node = self.input_node(tensor._node.value, role_of(tensor._node), tensor)
            node.name = tensor._node.name
            use = self.values[id(tensor)] = Use(tensor, True, node, node)
            use.constant = tensor._node if self.arrays.is_constant(tensor) else None
        assert use.after is not None
        return use.constant if use.constant and use.after is use.before else use.after

    def write(self, tensor: Any, node: Node) -> None:
        if self.is_inside(tensor):
            self.outer.write(tensor, node)
        else:
            self.read(tensor)
            use = self.values[id(tensor)]
            use.after, use.held = node, node.held
            if use.constant:
                self.arrays.note_write(tensor)

    def read_grad(self, tensor: Any) -> Tensor | None:
        if self.is_inside(tensor):
            return tensor._grad
        if id(tensor) not in self.grads:
            use = self.grads[id(tensor)] = Use(tensor, is_read=True)
            self.current_grads[id(tensor)] = self.stand_in_for_grad(tensor)
            use.before = _node_of(self.current_grads[id(tensor)])
        return self.current_grads[id(tensor)]

    def write_grad(self, tensor: Any, gradient: Tensor | None) -> None:
        if self.is_inside(tensor):
            tensor._grad = gradient
        else:
            self.grads.setdefault(id(tensor), Use(tensor))
            self.current_grads[id(tensor)] = gradient

    def stand_in_for_grad(self, tensor: Any) -> Tensor | None:
        if tensor._grad is None:
            return None
        with observing(None):  # the gradient is found through its owner, not captured itself
            value = read(tensor._grad).value
        gradient = wrap(self.input_node(value, PLAIN))
        gradient._is_result = False
        return gradient

    def stand_in(self, trace: Trace, leaf: Any, value: Any, role: str) -> Tensor:
        """What the function gets in place of one traced argument."""
        result = wrap(Node(None))
        result._node = self.input_node(np.asarray(value), role, result)
        trace.data.append(result._node)
        if isinstance(leaf, Tensor):
            result._is_leaf, result._is_result = leaf._is_leaf, leaf._is_result
            result._grad = self.stand_in_for_grad(leaf)
            if result._grad is not None:
                trace.data.append(result._grad._node)
        else:
            result._is_result = isinstance(leaf, float | complex | np.generic)
            like(leaf, result)
        return result

    def run(
        self, trace: Trace, f: Callable[..., Any], arguments: Arguments, roles: list[str]
    ) -> None:
        leaves = list(arguments.leaves)
        first: dict[int, int] = {}
        for i, place in enumerate(arguments.places):
            if place is not None and first.setdefault(place, i) == i:
                leaves[i] = self.stand_in(trace, leaves[i], arguments.data[place], roles[i])
            elif place is not None:
                leaves[i] = leaves[first[place]]
        given = {i: (leaves[i]._node, _node_of(leaves[i]._grad)) for i in first.values()}

        passed = leaves if arguments.labels is None else arguments.labels.attach(leaves)
        args, kwargs = unflatten(arguments.structure, passed)
        whole = set(map(id, arguments.leaves + statics(arguments.structure)))
        layout = flatten((args, kwargs), lambda x: id(x) not in whole, never)
        results = self.take_apart(trace, f(*args, **kwargs))
        after = flatten((args, kwargs), lambda x: id(x) not in whole, never)
        _refuse_changed_containers(layout, after)

        trace.results = [read(x) if isinstance(x, Tensor) else x for x in results]
        for i, (node, gradient) in given.items():
            if leaves[i]._node is not node:
                trace.assigned[i] = leaves[i]._node
            if was_written_in_copy(leaves[i]):
                trace.written_in_copy.add(i)
            if _node_of(leaves[i]._grad) is not gradient:
                trace.assigned_grads[i] = _node_of(leaves[i]._grad)
        for key, use in self.grads.items():
            use.after = _node_of(self.current_grads.pop(key))
        trace.values, trace.grads = list(self.values.values()), list(self.grads.values())
        for use in trace.values + trace.grads:
            use.is_written = use.after is not use.before or not use.is_read

    def take_apart(self, trace: Trace, result: Any) -> list[Any]:
        """The leaves of a result. A dataclass that holds nothing traced is one static leaf."""
        in_fields = set()

        def is_static(value: Any, *_: Any) -> bool:
            in_fields.add(id(value))
            return is_not_numeric(value)

        is_traced = holding(lambda x: isinstance(x, Tensor) and self.is_inside(x))
        leaves, trace.structure = flatten(result, is_traced, is_static)
        # A float field stays a float, or it would widen float32 fields in the next call.
        trace.numbers = [i for i, x in enumerate(leaves) if id(x) in in_fields and is_weak(x)]
        return leaves

    def live_tensors(self) -> list[BaseTensor]:
        return [tensor for known in self.inside.values() if (tensor := known()) is not None]


def _node_of(tensor: Tensor | None) -> Node | None:
    return None if tensor is None else read(tensor)


def _refuse_changed_containers(before: Any, after: Any) -> None:
    if before[1] != after[1] or any(a is not b for a, b in zip(before[0], after[0], strict=True)):
        raise TypeError(
            "ag.jit: the function replaced an item of a list or dict that it was passed, and the "
            "caller would not see that. Return the new container, or write item[...] = value."
        )


class StaticScalars(Exception):
    """The function needs the values of the scalar arguments at these places among the leaves.

    With no places, the arguments must be described again for another reason.
    """

    def __init__(self, positions: set[int]) -> None:
        self.positions = positions


def _ask_for_static_scalars(trace: Trace, arguments: Arguments) -> None:
    scope = trace.tracer.scope
    sources = set(ancestors(filter(None, [scope.needed]), lambda node: scope in node.scopes))
    positions = {
        i
        for i, place in enumerate(arguments.places)
        if place is not None and trace.data[place] in sources and is_scalar(arguments.leaves[i])
    }
    if positions:
        raise StaticScalars(positions)


def trace_call(
    f: Callable[..., Any],
    arguments: Arguments,
    listener: Listener | None = None,
    reads: Reads | None = None,
    needs_data: bool = False,
) -> Trace:
    """`reads` gets what the function reads.

    Unless it `needs_data`, the values are placeholders from the first loop or branch on, and once
    large arrays have taken some megabytes.
    """
    opened = arguments.dataclasses
    if opened is None or reads is None:
        return _trace_call(f, arguments, listener, reads, needs_data)
    note_statics(reads, arguments.structure)
    try:
        trace = _trace_call(f, arguments, listener, reads, needs_data)
    except StaticScalars:
        raise
    except Exception:
        if not opened.policy.give_way(opened):
            raise
        raise StaticScalars(set()) from None
    if trace.tracer.scope.refusal is not None and opened.records:
        must_repeat = opened.policy.give_way(opened)
    else:
        must_repeat = opened.policy.learn(opened, reads, trace.results, trace.structure)
    if must_repeat:
        raise StaticScalars(set())
    return trace


def _trace_call(
    f: Callable[..., Any],
    arguments: Arguments,
    listener: Listener | None,
    reads: Reads | None,
    needs_data: bool,
) -> Trace:
    roles = [role_of(read(x)) if isinstance(x, Tensor) else PLAIN for x in arguments.leaves]
    tracer = _CallTracer(listener, arguments.arrays or OutsideArrays())
    tracer.scope.needs_data = needs_data
    result = Trace(tracer, is_labelled=listener is not None)

    def followed(*args: Any, **kwargs: Any) -> Any:
        assert reads is not None
        with following(reads) as follower:
            tracer.scope.follower, follower.has_users_rules = follower, False
            return f(*args, **kwargs)

    try:
        with tracer.active(), np.errstate():
            tracer.run(result, f if reads is None else followed, arguments, roles)
    except ValueNeeded:
        _ask_for_static_scalars(result, arguments)
        raise
    finally:
        tracer.scope.follower = None
        tracer.scope.recovered.clear()

    if tracer.live_tensors():
        gc.collect()  # some may be garbage that is kept alive only by a reference cycle
    for tensor in tracer.live_tensors():
        result.stored_new_tensors = True
        if tracer.scope in tensor._node.scopes:
            raise TypeError(
                "ag.jit: the function stored a tensor that it computed (in an attribute, a list or "
                "a global), and later calls would not repeat that. Return the tensor, or create it "
                "before the first call and update it in place with t[...] = value. If a function "
                "given to ag.custom_vjp closes over it, pass it as an argument."
                + " Do not assign to a field of a dataclass: return dataclasses.replace(...)."
                * (arguments.dataclasses is not None)
            )
    result.made = {} if reads is None else made_anew(reads, result.results)
    return result
