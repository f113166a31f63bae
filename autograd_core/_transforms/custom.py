"""`custom_vjp`: a user's own function and derivative, as a primitive."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np

from .._graph import SEVERED_ONLY, Array, Scope, recording, running
from .._ir.tree import Structure, flatten, leaves_like, tree_map, unflatten
from .._jit.floats import TracedFloat
from .._numpy_api.labels import composite
from .._numpy_api.tensor import Tensor, as_tensor, numeric_copy, read, wrap
from .._primitive import Primitive
from .._reverse import _fit
from .boundary import any_tensor, enter
from .grad import Function
from .jvp import TRANSPOSING


def custom_vjp(forward: Function, backward: Function) -> Function:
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
        if not any_tensor((args, kwargs)):
            args, kwargs = tree_map(lambda x: np.array(x) if _is_array(x) else x, (args, kwargs))
            return forward(*args, **kwargs)
        return composite(CustomCall(name, forward, backward), name)(args, kwargs)

    return operation


class Packing:
    """Several arrays laid end to end, since a primitive has one result."""

    def __init__(self, arrays: Sequence[Array]) -> None:
        self.layout = [(x.shape, x.dtype) for x in arrays]
        dtypes = [x.dtype for x in arrays]
        self.dtype = dtypes[0] if len(set(dtypes)) == 1 else np.result_type(np.float64, *dtypes)

    def pack(self, arrays: Sequence[Array]) -> Array:
        if len(arrays) == 1:
            return arrays[0]
        return np.concatenate([x.ravel() for x in arrays], dtype=self.dtype)

    def unpack(self, packed: Array) -> list[Array]:
        if len(self.layout) == 1:
            return [packed]
        parts, start = [], 0
        for shape, dtype in self.layout:
            stop = start + math.prod(shape)
            parts.append(packed[start:stop].reshape(shape).astype(dtype))
            start = stop
        return parts


class CustomCall:
    """One call of a custom function. Its arrays are a primitive's inputs; the rest stays here."""

    def __init__(self, name: str, forward: Function, backward: Function) -> None:
        self.name, self.forward, self.backward = name, forward, backward
        self.packing: Packing | None = None  # of the results; known once `forward` has run
        self.out_structure: Structure = None

    def __call__(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        leaves, self.structure = flatten((args, kwargs))
        self.places = [place for place, leaf in enumerate(leaves) if _is_array(leaf)]
        self.statics = [None if _is_array(leaf) else leaf for leaf in leaves]
        self.floats = {place for place in self.places if type(leaves[place]) is TracedFloat}
        op = Primitive(self.name, self._value, self._pullback, listed=False)
        return self._results(op(*(leaves[place] for place in self.places)))

    def _arguments(self, inputs: Sequence[Array]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        leaves = list(self.statics)
        for place, x in zip(self.places, inputs, strict=True):
            is_float = place in self.floats and not isinstance(x, Tensor)
            leaves[place] = float(x) if is_float else x  # under jit too, a float is weakly typed
        return unflatten(self.structure, leaves)

    def _results(self, packed: Array) -> Any:
        assert self.packing is not None
        return unflatten(self.out_structure, self.packing.unpack(packed))

    def _value(self, *inputs: Array) -> Array:
        args, kwargs = self._arguments([np.array(x) for x in inputs])  # it may write to them
        leaves, structure = flatten(self.forward(*args, **kwargs))
        if not leaves:
            raise TypeError(f"{self.name}: forward returned no array. Return its result.")
        results = [self._plain(leaf) for leaf in leaves]
        packing = Packing(results)
        if self.packing is None:
            self.packing, self.out_structure = packing, structure
        elif packing.layout != self.packing.layout:
            raise ValueError(
                f"{self.name}: forward gave {_described(self.packing)} at first, and now "
                f"{_described(packing)}. Under ag.jit and ag.vmap, the shape and dtype of its "
                "results may depend only on those of its arguments."
            )
        return packing.pack(results)

    def _plain(self, result: Any) -> Array:
        """A private array of one result of `forward`."""
        if isinstance(result, Tensor):
            if not recording(read(result).scopes) <= SEVERED_ONLY:
                raise TypeError(
                    f"{self.name} uses a tracked or traced tensor that is not one of its "
                    "arguments, so backward cannot give its gradient. Pass it as an argument."
                )
            result = read(result).value
        return numeric_copy(result)

    def _pullback(self, g: Array, out: Array, inputs: list[Array], wanted: list[bool]) -> list[Any]:
        if not isinstance(g, Tensor):
            return self._on_arrays(wanted, g, out, *inputs)
        if any(scope.name == TRANSPOSING for scope in recording(read(g).scopes)):
            self._refuse_nonlinear(wanted, [read(as_tensor(x)).value for x in (out, *inputs)])
        try:
            # In a scope of its own, any way of reading the numbers into plain NumPy raises.
            with running(Scope(self.name, differentiates=True)) as scope:
                g_, out_, *inputs_ = (_guarded(x, scope) for x in (g, out, *inputs))
                parts = self._cotangents(wanted, g_, out_, inputs_)
                return [part if part is None else as_tensor(part) for part in parts]
        except Exception as error:  # a fault in backward itself is raised again, on arrays
            reason = f"{type(error).__name__}: {error}"
        return self._opaque(wanted, g, out, inputs, reason)

    def _on_arrays(self, wanted: list[bool], *operands: Array) -> list[Any]:
        g, out, *inputs = (np.array(x) for x in operands)
        return [
            part if part is None else self._plain(part)
            for part in self._cotangents(wanted, g, out, inputs)
        ]

    def _opaque(
        self, wanted: list[bool], g: Array, out: Array, inputs: list[Array], reason: str
    ) -> list[Any]:
        """`backward` as one more primitive: it can be compiled and looped over, not derived."""
        packing = Packing([x for x, is_wanted in zip(inputs, wanted, strict=True) if is_wanted])

        def value(*operands: Array) -> Array:
            triples = zip(self._on_arrays(wanted, *operands), operands[2:], wanted, strict=True)
            return packing.pack(
                [
                    np.zeros_like(x) if part is None else _fit(part, x)
                    for part, x, is_wanted in triples
                    if is_wanted
                ]
            )

        def refuse(*_: Any) -> NoReturn:
            raise TypeError(
                f"{self.name}: forward mode and higher derivatives need the backward function of "
                "ag.custom_vjp to be written in supported operations, which may be other custom "
                f"functions. On tensors it raised {reason}"
            )

        op = Primitive(f"{self.name} backward", value, refuse, listed=False)
        parts = iter(packing.unpack(op(g, out, *inputs)))
        return [next(parts) if is_wanted else None for is_wanted in wanted]

    def _refuse_nonlinear(self, wanted: list[bool], values: list[Array]) -> None:
        """Forward mode transposes `backward`, which is meaningless if it clips or rescales `g`."""
        g = np.ones_like(values[0])
        scale = -64  # a power of two, so that a linear function rounds alike
        once, scaled = (self._on_arrays(wanted, seed, *values) for seed in (g, scale * g))
        for a, b in zip(once, scaled, strict=True):
            if a is not None and b is not None:
                noise = 1e-3 * np.max(np.abs(b), initial=0, where=np.isfinite(b))
                if np.any(np.abs(scale * a - b) > noise):
                    raise TypeError(
                        f"{self.name}: the backward function of ag.custom_vjp is not linear in g, "
                        "so it has no forward mode. Use ag.grad or ag.vjp."
                    )

    def _cotangents(
        self, wanted: list[bool], g: Array, out: Array, inputs: list[Array]
    ) -> list[Any]:
        """Call `backward`, and check and order what it gives: one cotangent for each input."""
        shapes = [x.shape for x in inputs]
        args, kwargs = self._arguments(inputs)
        given = self.backward(self._results(g), self._results(out), *args, **kwargs)
        if len(args) == 1 and given is not None and not _is_sequence_of(given, 1):
            is_miscounted = isinstance(given, tuple) and flatten(args[0])[1] is None
            given = given if is_miscounted else (given,)  # a lone cotangent needs no tuple
        if not _is_sequence_of(given, len(args)):
            found = len(given) if isinstance(given, tuple | list) else f"a {type(given).__name__}"
            raise ValueError(
                f"{self.name}: backward must return a tuple of {len(args)} cotangents, one for "
                f"each argument, but it returned {found}. Give None for one that has no gradient."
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
        assert self.packing is not None
        stretches = len(given) >= len(needed) and all(
            n in (1, m) for n, m in zip(needed[::-1], given[::-1], strict=False)
        )
        if given != needed and not (stretches and given in dict(self.packing.layout)):
            raise ValueError(
                f"{what} has shape {given}, but the argument has shape {needed}. Make backward "
                "return one value for each of its elements."
            )


def _is_array(leaf: Any) -> bool:
    return isinstance(leaf, Tensor) or (type(leaf) is np.ndarray and leaf.dtype.kind in "fiub")


def _is_sequence_of(value: Any, length: int) -> bool:
    return isinstance(value, tuple | list) and len(value) == length


def _guarded(x: Array, scope: Scope) -> Tensor:
    return wrap(enter(x, scope) if x.dtype.kind == "f" else read(as_tensor(x)))


def _described(packing: Packing) -> str:
    return ", ".join(f"{dtype} of shape {shape}" for shape, dtype in packing.layout)
