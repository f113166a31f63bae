"""Runs Python code on stand-ins for its arguments, and turns what it records into a `Function`."""

import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from .._capture.origins import is_frameworks_probe
from .._core import (
    UNOBSERVED,
    BaseTensor,
    Node,
    Observer,
    Primitive,
    Scope,
    Spec,
    ancestors,
    differentiated,
    identity,
    is_differentiable,
    observing,
    open_scopes,
    placeholder,
    read,
    running,
    state,
    tracing_only,
    wrap,
)
from .._numpy_api.tensor import Tensor, as_tensor
from .._ops.results import each
from .._ops.shape_rules import like_first
from .function import Function, Origin, Value

# In a `Function`, this stands where `detach` or `no_grad` cut the gradient.
cut_gradient: Primitive = Primitive(
    "stop_gradient", lambda x: x, like_first, batch=lambda inputs, batched: cut_gradient(*inputs)
)


class TracingScope(Scope):
    """Remembers errors: code that catches one takes a branch that other data would not take."""

    needs_data = True  # or else it goes on with placeholders from its first loop or branch

    def __init__(self, name: str, has_data: bool = True) -> None:
        super().__init__(name, differentiates=False, has_data=has_data)
        self.failure: str | None = None  # an error that the data caused
        self.refusal: str | None = None  # one that only tracing causes
        self.needed: Node | None = None  # the node whose value was refused

    def note_error(self, error: Exception, needed: Any = None) -> None:
        if needed is None:
            self.failure = repr(error)
        elif not is_frameworks_probe():
            self.refusal, self.needed = str(error).rstrip("."), needed


def is_tracing() -> bool:
    """Whether `jit`, `vmap` or any other trace is running."""
    return bool(tracing_only(frozenset(state.transforms)))


@contextmanager
def forgetting_errors() -> Iterator[None]:
    """For a block whose errors the library itself handles, in a way that suits any data."""
    scopes = [scope for scope in state.transforms if isinstance(scope, TracingScope)]
    before = [(scope.failure, scope.refusal) for scope in scopes]
    try:
        yield
    except Exception:
        for scope, errors in zip(scopes, before, strict=True):
            scope.failure, scope.refusal = errors
        raise


class Tracer(Observer):
    """Follows one run in a tracing scope, and passes each event on to the observer before it."""

    def __init__(self, scope: TracingScope) -> None:
        self.scope, self.outer = scope, state.observer or UNOBSERVED
        self.inside: dict[int, weakref.ref[BaseTensor]] = {}  # the tensors made during the run
        self._checks: dict[Node, None] = {}

    @contextmanager
    def active(self) -> Iterator[None]:
        with running(self.scope), observing(self):
            yield

    def is_inside(self, tensor: BaseTensor) -> bool:
        known = self.inside.get(id(tensor))
        return known is not None and known() is tensor

    def checks(self) -> list[Node]:
        """The operations that can raise, which must run even where no result needs them.

        One inside a nested trace is left out: it was recorded again when that trace was applied.
        """
        return [node for node in self._checks if not self.has_escaped(node)]

    def has_escaped(self, node: Node) -> bool:
        """Whether the node belongs to another trace that has ended."""
        return bool(tracing_only(node.scopes - open_scopes - {self.scope}))

    def created(self, tensor: BaseTensor) -> None:
        self.outer.created(tensor)
        self.inside[id(tensor)] = weakref.ref(tensor)
        node = tensor._node
        if node.op is not None and node.op.checks and self.scope in node.scopes:
            self._checks[node] = None

    def operands(self, op: Primitive, args: tuple[Any, ...]) -> tuple[Any, ...]:
        return self.outer.operands(op, args)

    def read(self, tensor: BaseTensor) -> Node:
        return self.outer.read(tensor)

    def read_grad(self, tensor: BaseTensor) -> Any:
        return self.outer.read_grad(tensor)

    def write(self, tensor: BaseTensor, node: Node) -> None:
        if not self.is_inside(tensor):
            self.check_outside_write(node)
        self.outer.write(tensor, node)

    def write_grad(self, tensor: BaseTensor, gradient: Any) -> None:
        if gradient is not None and not self.is_inside(tensor):
            self.check_outside_write(read(gradient))
        self.outer.write_grad(tensor, gradient)

    def check_outside_write(self, node: Node) -> None:
        """Raise if `node` may not be written into a tensor that is older than the trace."""
        raise TypeError(
            "a traced function cannot draw random numbers or write to a tensor from outside it, "
            "since that would happen only once. Pass the value in, and return the new one."
        )


def to_function(
    tracer: Tracer,
    inputs: Sequence[Node],
    outputs: Sequence[Node],
    gradient_scope: Scope | None = None,
    checks: Sequence[Node] | None = None,
    is_labelled: bool = False,
) -> tuple[Function, list[Node]]:
    """The function that a trace recorded, and the outside nodes that became its last inputs.

    With `gradient_scope`, which the inputs were in, it can be differentiated: it keeps the cuts of
    the gradient, and takes tracked outside values as inputs. Otherwise they are constants.
    """
    known = {node: Value.like(node.kept) for node in inputs}
    function, captured = Function(list(known.values()), [], []), []

    def add(value: Value) -> Value:
        function.values.append(value)
        return value

    def value_of(node: Node) -> Value:
        if node not in known:
            known[node] = value = Value.like(node.kept)
            if gradient_scope is not None and not open_scopes.isdisjoint(node.scopes):
                captured.append(node)
                function.inputs.append(value)
            else:
                add(value).data = np.asarray(node.value)
        return known[node]

    def operand(source: Node, node: Node) -> Value:
        value = value_of(source)
        is_cut = gradient_scope is not None and _cuts_gradient(source, node, gradient_scope)
        return add(Value.like(value.spec, cut_gradient, [value])) if is_cut else value

    roots = [*outputs, *(tracer.checks() if checks is None else checks)]
    for node in ancestors(roots, lambda node: tracer.scope in node.scopes and node not in known):
        operands = [operand(source, node) for source in node.inputs]
        if node.op is identity:
            known[node] = operands[0]
        else:
            known[node] = add(Value.like(node.kept, node.op, operands, node.params))
    function.outputs += map(value_of, outputs)
    if is_labelled or gradient_scope is not None:  # such a function is applied to tensors again
        for node, value in known.items():
            value.origin = value.origin or Origin(node.call, node.name, node.serial)
    return function, captured


def _cuts_gradient(source: Node, node: Node, gradient_scope: Scope) -> bool:
    """Whether a gradient that is still wanted reaches `source`, but not `node` after it."""
    lost = source.scopes - node.scopes
    if not lost or node.op.pullback is None:
        return False
    has_derivative = isinstance(node.kept, tuple) or is_differentiable(node.kept.dtype)
    is_wanted = gradient_scope in lost or differentiated((lost & open_scopes) - state.muted)
    return has_derivative and is_wanted


def trace(f: Callable[..., Any], specs: Sequence[Spec]) -> tuple[Function, list[Tensor]]:
    """`f` of arrays like `specs` as a `Function`, and the tracked tensors that it closes over.

    Those tensors are the function's last inputs. `f` runs once on placeholders, and gives an array
    or a tuple of them.

    >>> function, _ = trace(lambda x: np.sin(x).sum(), [Spec((3,), np.dtype("f4"))])
    >>> function
    function(v0: float32[3]) {
        v1 = sin(v0)  # float32[3]
        v2 = sum(v1, axes=(0,), keepdims=False)  # float32[]
        return v2
    }
    """
    tracer = Tracer(TracingScope("trace", has_data=False))
    gradient_scope = Scope("trace", differentiates=True)
    plain, tracked = frozenset({tracer.scope}), frozenset({tracer.scope, gradient_scope})
    inputs = [Node(placeholder(x), tracked if is_differentiable(x.dtype) else plain) for x in specs]
    with running(gradient_scope), tracer.active(), np.errstate(all="ignore"):
        outputs = [read(as_tensor(y)) for y in each(f(*map(wrap, inputs)))]
    function, captured = to_function(tracer, inputs, outputs, gradient_scope)
    return function, [wrap(node) for node in captured]
