"""`custom_vjp`: a user's own function and derivative, as a primitive."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np

from .._core import (
    Array,
    Primitive,
    Scope,
    Spec,
    is_differentiable,
    is_numeric,
    keeps_graph,
    placeholder,
    read,
    recording,
    running,
    spec_of,
    unbroadcast,
    wrap,
)
from .._ir.tracing import forgetting_errors
from .._ir.tree import Structure, flatten, leaves_like, never, tree_map, unflatten
from .._numpy_api.arguments import broadcasts_to
from .._numpy_api.labels import composite
from .._numpy_api.promotion import is_weak
from .._numpy_api.real_values import is_placeholder, real_value
from .._numpy_api.tensor import Tensor, as_tensor, holds_tensor, numeric_copy
from .._ops.results import chosen, each, filled, packed_like, replaced
from .._ops.shape_rules import by_running
from .boundary import any_tensor, enter, holds_transformed
from .grad import AnyFunction
from .jvp import TRANSPOSING
from .stand_ins import watching_shared


def custom_vjp(forward: AnyFunction, backward: AnyFunction) -> AnyFunction:
    """A differentiable function, from any NumPy or SciPy code and its derivative.

    `forward(*args)` gets arrays, and gives an array or a tuple of them. `backward(g, out, *args)`
    gets the cotangent `g` of the result, and gives one cotangent for each argument, or `None` for
    zero. Keyword arguments are passed to both, and get no gradient. Forward mode and higher orders
    need `backward` to be written in supported operations, and otherwise raise.

    >>> import autograd_core as ag
    >>> cube = custom_vjp(lambda x: x**3, lambda g, out, x: (3 * x**2 * g,))
    >>> float(ag.grad(cube)(2.0))
    12.0
    """
    if not callable(forward) or not callable(backward):
        raise TypeError("ag.custom_vjp takes two functions: custom_vjp(forward, backward).")
    name = getattr(forward, "__name__", "<lambda>").replace("<lambda>", "custom_vjp")

    @functools.wraps(forward, updated=())
    def operation(*args: Any, **kwargs: Any) -> Any:
        watched = watching_shared(forward, name, (args, kwargs))
        if not any_tensor((args, kwargs), holds_transformed):
            args, kwargs = tree_map(_copied, (args, kwargs), never)
            return watched(*args, **kwargs)
        return composite(CustomCall(name, watched, backward), name)(args, kwargs)

    return operation


class CustomCall:
    """One call of a custom function. Its arrays are a primitive's inputs; the rest stays here."""

    maker, rule_names = "ag.custom_vjp", ("forward", "backward")  # for messages

    def __init__(self, name: str, forward: AnyFunction, backward: AnyFunction) -> None:
        self.name, self.forward, self.backward = name, forward, backward
        self.specs: Any = None  # of the results; known once `forward` has run
        self.out_structure: Structure = None
        self.expectation = "gave {} at first"

    def __call__(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        leaves, self.structure = flatten((args, kwargs), holds_transformed)
        self.places = [place for place, leaf in enumerate(leaves) if _is_array(leaf)]
        self.statics = [None if _is_array(leaf) else leaf for leaf in leaves]
        inputs = [leaves[place] for place in self.places]
        # A Python number that is differentiated arrives as an array, unless that widens another.
        widens = any(x.dtype.char in "efF" for x in inputs)
        numbers = [place for place in self.places if is_weak(leaves[place])]
        self.floats = {place for place in numbers if widens or not leaves[place].requires_grad}
        op = self.primitive(inputs)
        if self.specs is None and self._run_on_real_values(inputs):
            op.shape_rule = lambda *specs: self.specs
        return self.nested(op(*inputs))

    def _run_on_real_values(self, inputs: list[Array]) -> bool:
        """Find the results' shapes without made-up inputs, which `forward` may refuse."""
        tensors = [x for x in inputs if isinstance(x, Tensor)]
        if not any(map(is_placeholder, tensors)):
            return False
        values = [real_value(x) if isinstance(x, Tensor) else x for x in inputs]
        if any(x is None for x in values):
            return False
        try:
            self._value(*values)
        except Exception as error:
            for scope in {scope for x in tensors for scope in read(x).scopes}:
                scope.note_error(error)
            raise
        return True

    def primitive(self, inputs: list[Array]) -> Primitive:
        value = self._value
        return Primitive(
            self.name, value, by_running(value), self._pullback, takes_complex=True, builtin=False
        )

    def expect(self, specs: list[Spec], structure: Structure) -> None:
        self.specs, self.out_structure = tuple(specs) if specs[1:] else specs[0], structure

    def nested(self, results: Array) -> Any:
        """The primitive's results, in the containers that `forward` gave them in."""
        return unflatten(self.out_structure, each(results))

    def _arguments(self, inputs: Sequence[Array]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        leaves = list(self.statics)
        for place, x in zip(self.places, inputs, strict=True):
            is_float = place in self.floats and not isinstance(x, Tensor)
            leaves[place] = x.item() if is_float else x  # a Python number stays weakly typed
        return unflatten(self.structure, leaves)

    def _value(self, *inputs: Array) -> Array:
        args, kwargs = self._arguments([np.array(x) for x in inputs])  # it may write to them
        leaves, structure = flatten(self.forward(*args, **kwargs))
        if not leaves:
            raise TypeError(
                f"{self.name}: {self.rule_names[0]} returned no array. Return its result."
            )
        results = [plain_result(self.name, leaf) for leaf in leaves]
        specs = [spec_of(y) for y in results]
        if self.specs is None:
            self.expect(specs, structure)
        elif tuple(specs) != each(self.specs):
            expected = self.expectation.format(described(self.specs))
            raise ValueError(
                f"{self.name}: {self.rule_names[0]} {expected}, and now gave "
                f"{described(tuple(specs))}. The shape and dtype of its results may depend only on "
                "those of its arguments."
            )
        return packed_like(self.specs, results)

    def _pullback(self, g: Array, out: Array, inputs: list[Array], wanted: list[bool]) -> list[Any]:
        operands = [*each(filled(g, out)), *each(out), *inputs]
        if not holds_tensor(each(g)):
            return self._on_arrays(wanted, *operands)
        operands = [as_tensor(x) for x in operands]
        scopes = [scope for x in operands[: len(each(g))] for scope in recording(read(x).scopes)]
        if any(scope.name == TRANSPOSING for scope in scopes):
            values = [real_value(x) for x in operands[len(each(g)) :]]
            pairs = zip(values, operands[len(each(g)) :], strict=True)
            self._refuse_nonlinear(wanted, [read(x).value if y is None else y for y, x in pairs])
        try:
            # In a scope of its own, any way of reading the numbers into plain NumPy raises.
            with forgetting_errors(), running(Scope(self.name, differentiates=True)) as scope:
                parts = self._cotangents(wanted, [_guarded(x, scope) for x in operands])
                return [part if part is None else as_tensor(part) for part in parts]
        except Exception as error:  # a fault in backward itself is raised again, on arrays
            reason = f"{type(error).__name__}: {error}"
        return self._opaque(wanted, operands, reason)

    def _on_arrays(self, wanted: list[bool], *operands: Array) -> list[Any]:
        parts = self._cotangents(wanted, [np.array(x) for x in operands])
        return [part if part is None else plain_result(self.name, part) for part in parts]

    def _opaque(self, wanted: list[bool], operands: list[Array], reason: str) -> list[Any]:
        """`backward` as one more primitive, which can be compiled and batched but has no rule."""
        specs = tuple(map(spec_of, chosen(operands[-len(wanted) :], wanted)))

        def value(*operands: Array) -> tuple[Array, ...]:
            pairs = zip(chosen(self._on_arrays(wanted, *operands), wanted), specs, strict=True)
            return tuple(placeholder(x) if g is None else unbroadcast(g, x) for g, x in pairs)

        def refuse(*_: Any) -> NoReturn:
            raise TypeError(
                f"{self.name}: forward mode and higher derivatives need the {self.rule_names[1]} "
                f"function of {self.maker} to be written in supported operations, which may be "
                f"other custom functions. On tensors it raised {reason}"
            )

        op = Primitive(
            f"{self.name} backward",
            value,
            lambda *_: specs,
            refuse,
            takes_complex=True,
            builtin=False,
        )
        return replaced([None] * len(wanted), wanted, op(*operands))

    def _refuse_nonlinear(self, wanted: list[bool], values: list[Array]) -> None:
        """Forward mode transposes `backward`, which is meaningless if it clips or rescales `g`."""
        scale = -64  # a power of two, so that a linear function rounds alike
        once, scaled = (
            self._on_arrays(wanted, *(_cotangent_of(y, number) for y in each(self.specs)), *values)
            for number in (1, scale)
        )
        for a, b in zip(once, scaled, strict=True):
            if a is not None and b is not None:
                noise = 1e-3 * np.max(np.abs(b), initial=0, where=np.isfinite(b))
                if np.any(np.abs(scale * a - b) > noise):
                    raise TypeError(
                        f"{self.name}: the {self.rule_names[1]} function of {self.maker} is not "
                        "linear in g, so it has no forward mode. Use ag.grad or ag.vjp."
                    )

    def _cotangents(self, wanted: list[bool], operands: list[Array]) -> list[Any]:
        """Call `backward`, and check and order what it gives: one cotangent for each input.

        `operands` are the cotangents of the results, then the results, then the inputs.
        """
        count = len(each(self.specs))
        g, out, inputs = (
            tuple(operands[:count]),
            tuple(operands[count : 2 * count]),
            operands[2 * count :],
        )
        shapes = [x.shape for x in inputs]
        args, kwargs = self._arguments(inputs)
        given = self.backward(self.nested(g), self.nested(out), *args, **kwargs)
        if len(args) == 1 and given is not None and not _is_sequence_of(given, 1):
            is_miscounted = isinstance(given, tuple) and flatten(args[0], never)[1] is None
            given = given if is_miscounted else (given,)  # a lone cotangent needs no tuple
        if not _is_sequence_of(given, len(args)):
            found = len(given) if isinstance(given, tuple | list) else f"a {type(given).__name__}"
            raise ValueError(
                f"{self.name}: {self.rule_names[1]} must return a tuple of {len(args)} cotangents, "
                f"one for each argument, but it returned {found}. Give None for one that has no "
                "gradient."
            )

        slots = {place: slot for slot, place in enumerate(self.places) if wanted[slot]}
        parts: list[Any] = [None] * len(inputs)
        positional, named = unflatten(self.structure, range(len(self.statics)))
        if not slots.keys().isdisjoint(flatten(named)[0]):
            raise TypeError(
                f"{self.name}: a keyword argument gets no gradient. Pass it by position."
            )
        for number, (argument, cotangent) in enumerate(zip(positional, given, strict=True)):
            places, structure = flatten(argument)
            if cotangent is None or slots.keys().isdisjoint(places):
                continue
            what = f"{self.name}: the cotangent of argument {number}"
            for place, part in zip(places, leaves_like(structure, cotangent, what), strict=True):
                if place in slots and part is not None:
                    self._check_shape(as_tensor(part).shape, shapes[slots[place]], what)
                    parts[slots[place]] = part
        return parts

    def _check_shape(self, given: tuple[int, ...], needed: tuple[int, ...], what: str) -> None:
        """Allow the result's shape for an argument that was broadcast: the walk sums it."""
        is_result_shape = any(given == y.shape for y in each(self.specs))
        if given != needed and not (is_result_shape and broadcasts_to(needed, given)):
            raise ValueError(
                f"{what} has shape {given}, but the argument has shape {needed}. Make "
                f"{self.rule_names[1]} return one value for each of its elements."
            )


def plain_result(name: str, result: Any) -> Array:
    """A private array of what a user's function gave."""
    if result is None:
        raise TypeError(f"{name}: one of its functions returned None. Return the result.")
    if isinstance(result, Tensor):
        if keeps_graph(recording(read(result).scopes)):
            raise TypeError(
                f"{name} uses a tracked or traced tensor that is not one of its arguments, so its "
                "rule cannot give that gradient. Pass it as an argument."
            )
        result = read(result).value
    return numeric_copy(result)


def _cotangent_of(result: Spec, number: int) -> Array:
    return np.full(result.shape, number * is_differentiable(result.dtype), result.dtype)


def _is_array(leaf: Any) -> bool:
    return isinstance(leaf, Tensor) or (type(leaf) is np.ndarray and is_numeric(leaf.dtype))


def _copied(leaf: Any) -> Any:
    return np.array(leaf) if _is_array(leaf) else leaf


def _is_sequence_of(value: Any, length: int) -> bool:
    return isinstance(value, tuple | list) and len(value) == length


def _guarded(x: Array, scope: Scope) -> Tensor:
    return enter(x, scope) if is_differentiable(x.dtype) else wrap(read(x))


def described(results: Any) -> str:
    return ", ".join(f"{y.dtype} of shape {y.shape}" for y in each(results))
