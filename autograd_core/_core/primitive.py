"""The record of a primitive operation, and what happens when one is applied to tensors."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, TypeAlias

import numpy as np

from .dtypes import is_complex, is_differentiable
from .node import NO_PARAMS, Array, Node, Results, Spec
from .retention import record
from .scope import LEAVES_ONLY, NO_SCOPES, Scopes, keeps_graph, recording, state, tracing_only
from .tensor import BaseTensor, read, wrap

Pullback: TypeAlias = Callable[..., Sequence[Array | None]]
PRIMITIVES: dict[str, "Primitive"] = {}  # the built-in ones
NUMBERS = (float, int, bool, complex)  # Python's own, which NumPy types weakly


@dataclass(eq=False, repr=False)
class Primitive:
    """Everything about one operation. Each function here also gets the call's `**params`.

    value(*inputs)
        The result, from arrays, which it leaves unchanged. A tuple is several results.
    shape_rule(*specs)
        The `Spec` of the result, or a tuple of them, from those of the inputs.
    pullback(g, out, inputs, wanted)
        The reverse rule: a cotangent for each input, or None where it is zero or not wanted.
        The reverse walk sums over broadcast axes and restores the dtype. An operation without
        one has no derivative, like a comparison. A complex cotangent is dL/dRe + i dL/dIm.
    batch(inputs, batched)
        The results with a leading batch axis, when the inputs flagged in `batched` have one.
        Without it, the operation runs once for each example.
    forward(tangents, out, inputs)
        The tangent of the result. Without it, forward mode transposes the reverse rule.
    reads(position)
        The places in `(*inputs, out)` whose elements the reverse rule reads for that input. For
        the others it may be given a `Spec`. Integers and booleans need not be listed. Without
        this, the rule gets every value.

    Called on plain arrays, a primitive just computes. That lets each rule be written once: it gets
    arrays in an ordinary backward pass, and tensors when that pass must be recorded in turn.
    """

    name: str
    value: Callable[..., Array]
    shape_rule: Callable[..., Any]
    pullback: Pullback | None = None
    batch: Callable[..., Array] | None = None
    _: KW_ONLY
    forward: Callable[..., Array] | None = None
    reads: Callable[[int], Iterable[int]] | None = None
    in_place_pullback: Pullback | None = None  # see `reverse.Accumulator`
    write_back: Callable[..., Array] | None = None  # for a view: (base, view) to the new base
    code: Any = None  # a C expression (see `Elementwise`), or code(*specs) that gives statements
    takes_complex: bool = False  # its rules are right for complex inputs, so these are let in
    overwrites: bool = False  # it can make its result in the memory of its first input
    expands: bool = False  # `value` is itself written in supported operations
    checks: bool = False  # it can raise on bad values, so it runs even if its result is unused
    builtin: bool = True  # it is listed in PRIMITIVES, and equal inputs give equal results

    def __post_init__(self) -> None:
        if self.builtin:
            PRIMITIVES[self.name] = self

    def __repr__(self) -> str:
        return f"<primitive {self.name}>"

    def __call__(self, *args: Any, **params: Any) -> Array:
        for arg in args:
            if isinstance(arg, BaseTensor):
                break
        else:
            return self.value(*args, **params)

        observer = state.observer
        if observer is not None:
            args = observer.operands(self, args)
        inputs: list[Any] = []
        values = []
        scopes = NO_SCOPES
        has_python_number = False
        for arg in args:
            if isinstance(arg, BaseTensor):
                if arg._is_weak:  # type: ignore[attr-defined]  # it stands for a Python number
                    return self(*arg._typed_operands(self, args), **params)  # type: ignore[attr-defined]
                node = arg._node if observer is None and arg._view is None else read(arg)
            elif type(arg) in NUMBERS:  # passed as it is, so that NumPy types it weakly
                has_python_number = True
                inputs.append(arg)
                values.append(arg)
                continue
            else:
                node = read(BaseTensor._convert(arg))
            inputs.append(node)
            values.append(node.value)
            if node.scopes is not scopes and node.scopes:
                scopes = scopes | node.scopes if scopes else node.scopes

        if has_python_number and type(values[0]) is complex:  # 1j * np.float64 would be Python's
            values[0] = np.result_type(*values).type(values[0])
        if not self.takes_complex and self.pullback is not None:
            self._refuse_complex(values)
        try:
            if observer is not None and self._must_not_run(scopes):
                value = placeholder(self.shape_rule(*map(spec_of, values), **params))
            else:
                value = self.value(*values, **params) if params else self.value(*values)
        except Exception as error:
            if self.checks or not self.builtin or isinstance(error, FloatingPointError):
                for scope in scopes:
                    scope.note_error(error)
            if isinstance(error, ValueError):
                self.explain(error, values)
            raise

        has_several = isinstance(value, tuple)
        if scopes is not LEAVES_ONLY or state.muted:
            scopes = recording(scopes)
        if self.pullback is None or not (has_several or is_differentiable(value.dtype)):
            scopes = tracing_only(scopes)
        value = Results(value) if has_several else value
        if keeps_graph(scopes):
            if has_python_number:
                _type_numbers(inputs, values, value.dtype)
            node = record(self, inputs, params or NO_PARAMS, value, scopes)
        else:
            node = Node(value, scopes)
        return unpack(node) if has_several else wrap(node)

    def _refuse_complex(self, values: list[Array]) -> None:
        for x in values:
            if type(x) is complex or is_complex(getattr(x, "dtype", None)):
                name = (state.call and state.call.entry_point()) or self.name
                raise TypeError(
                    f"{name} has no rule for complex numbers. Apply it to real values, such as "
                    "z.real, z.imag or abs(z)."
                )

    def _must_not_run(self, scopes: Scopes) -> bool:
        """Placeholders could make a check fail, or a user's own function misbehave."""
        return (self.checks or not self.builtin) and not all(scope.has_data for scope in scopes)

    def explain(self, error: ValueError, values: list[Array]) -> None:
        """Raise a clearer error than NumPy's, if there is one to give."""


def _type_numbers(inputs: list[Any], values: list[Array], dtype: Any) -> None:
    """Make a node of each Python number, in the dtype that NumPy computed with."""
    if is_test := dtype is None or dtype.kind == "b":  # then the result does not show it
        dtype = np.result_type(*values)
        dtype = dtype if dtype.kind in "fcb" or dtype == np.uint64 else np.dtype(np.int64)
    for position, number in enumerate(inputs):
        if not isinstance(number, Node):
            try:
                inputs[position] = Node(dtype.type(number))
            except OverflowError:  # NumPy compares such an int exactly, and `where` wraps it
                beyond = np.float64(np.inf if number > 0 else -np.inf)
                inputs[position] = Node(beyond if is_test else np.array(number).astype(dtype)[()])


def spec_of(value: Array) -> Any:
    """The `Spec` of a value, or a tuple of them for several. A Python number stays as it is."""
    if isinstance(value, tuple):
        return tuple(map(spec_of, value))
    return value if type(value) in NUMBERS else Spec(value.shape, value.dtype)


def placeholder(spec: Any) -> Array:
    """Zeros like `spec`, or a tuple of them."""
    if isinstance(spec, tuple):
        return tuple(map(placeholder, spec))
    return np.zeros(spec.shape, spec.dtype)


def _select_pullback(g: Array, *_: Any, index: int, count: int) -> list[Results]:
    return [Results(g if place == index else None for place in range(count))]


# One of several results. The node that holds them all is never seen by a user.
select = Primitive(
    "select",
    lambda results, index, count: results[index],
    lambda specs, index, count: specs[index],
    _select_pullback,
    lambda inputs, batched, index, count: inputs[0][index],
    takes_complex=True,
)

identity: Primitive = Primitive(
    "identity",
    lambda x: x,
    lambda x: x,
    lambda g, out, inputs, wanted: (g,),
    lambda inputs, batched: identity(*inputs),
    reads=lambda position: (),
    takes_complex=True,
)


def unpack(node: Node) -> tuple[Any, ...]:
    """A tensor for each result of a node that has several."""
    results, count = wrap(node), len(node.value)
    return tuple(select(results, index=index, count=count) for index in range(count))


def rescope(node: Node, scopes: Scopes) -> Node:
    """A new node with the same value in other scopes, linked to `node` only if they share one."""
    if keeps_graph(scopes & node.scopes):
        return record(identity, [node], NO_PARAMS, node.value, scopes)
    return Node(node.value, scopes)
