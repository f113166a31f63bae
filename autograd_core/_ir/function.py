"""A traced function as a value: operations, shapes and dtypes, with no example data."""

from __future__ import annotations

import functools
import math
import textwrap
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._core import NO_PARAMS, Array, BaseTensor, Spec, calling, read, spec_of
from .._ops.results import each


class Origin(NamedTuple):
    """The labels of the node that a value was traced from."""

    call: Any
    name: str | None
    serial: int


@dataclass(eq=False, slots=True)
class Value:
    """The result of `op`. Without one it is a constant if it has `data`, and else an input.

    An operation with several results lists them in `results`, and has no shape of its own.
    """

    op: Any
    inputs: tuple[Value, ...]
    params: dict[str, Any]
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    data: Array = None  # broadcasts to `shape`
    results: tuple[Spec, ...] = ()
    origin: Origin | None = None

    @staticmethod
    def like(
        spec: Any, op: Any = None, inputs: Sequence[Value] = (), params: Any = NO_PARAMS
    ) -> Value:
        """A value with the shape and dtype of `spec`, which is a tuple for several results."""
        if isinstance(spec, tuple):
            return Value(op, tuple(inputs), params, (), np.dtype(object), None, spec_of(spec))
        return Value(op, tuple(inputs), params, spec.shape, spec.dtype)

    def with_inputs(self, inputs: Sequence[Value]) -> Value:
        fields = self.params, self.shape, self.dtype, self.data, self.results, self.origin
        return Value(self.op, tuple(inputs), *fields)

    @property
    def spec(self) -> Any:
        return self.results if self.dtype.hasobject else Spec(self.shape, self.dtype)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def uniform(self) -> Any:
        """The one number that fills this constant, if its data is 0-d. Otherwise None."""
        return self.data.item() if self.data is not None and self.data.ndim == 0 else None

    def constant(self) -> Array:
        """The elements of a constant."""
        is_whole = self.data.shape == self.shape
        return self.data if is_whole else np.broadcast_to(self.data, self.shape)


def _apply(value: Value, operands: list[Array]) -> Array:
    """The result has the labels that it was traced with."""
    if value.origin is None:
        return value.op(*operands, **value.params)
    with calling(value.origin.call):
        result = value.op(*operands, **value.params)
    if isinstance(result, BaseTensor):
        read(result).name = value.origin.name
    return result


@dataclass(eq=False, repr=False)
class Function:
    """A function from a flat list of arrays to a tuple of them. `values` is in running order.

    Calling it applies its primitives one by one. So on tensors it is recorded like any other code,
    and every transform works on it.
    """

    inputs: list[Value]
    outputs: list[Value]
    values: list[Value]

    def __call__(self, *args: Array) -> tuple[Array, ...]:
        given, traced = [Spec(x.shape, x.dtype) for x in args], [x.spec for x in self.inputs]
        if given != traced:
            raise ValueError(f"this function was traced for {traced}, but was given {given}.")
        return self.run(args, _apply)

    def all_values(self) -> Iterator[Value]:
        """Its values, and those of the functions that its operations hold."""
        for value in self.values:
            yield value
            for function in getattr(value.op, "functions", ()):
                yield from function.all_values()

    def compute(self, *args: Array) -> tuple[Array, ...]:
        """Evaluate it on arrays, which must be like those that it was traced for."""
        return self.run(args, None)

    def run(
        self, args: Sequence[Array], apply: Callable[[Value, list[Array]], Array] | None
    ) -> tuple[Array, ...]:
        """Evaluate it with `apply(value, operands)` for each operation."""
        constants, steps, outputs = self._registers
        known = [*args, *constants]
        for value, result, sources, finished in steps:
            operands = [known[source] for source in sources]
            if apply is not None:
                known[result] = apply(value, operands)
            elif value.params:
                known[result] = value.op.value(*operands, **value.params)
            else:
                known[result] = value.op.value(*operands)
            for source in finished:
                known[source] = None
        return tuple([known[output] for output in outputs])

    @functools.cached_property
    def _registers(self) -> tuple[list[Array], list[Any], list[int]]:
        """Numbers the values, and lists for each operation those that it is the last to use."""
        numbers = {value: n for n, value in enumerate(self.inputs + self.values)}
        last_use = {source: value for value in self.values for source in value.inputs}
        finished: dict[Value, list[int]] = {}
        for source in last_use.keys() - set(self.outputs):
            finished.setdefault(last_use[source], []).append(numbers[source])
        steps = [
            (value, numbers[value], [numbers[x] for x in value.inputs], finished.get(value, ()))
            for value in self.values
            if value.op is not None
        ]
        constants = [None if x.data is None else x.constant() for x in self.values]
        return constants, steps, [numbers[value] for value in self.outputs]

    def __repr__(self) -> str:
        names = {x: f"v{n}" for n, x in enumerate(dict.fromkeys(self.inputs + self.values))}
        lines = []
        for value in self.values:
            if value.op is not None:
                arguments = [names[source] for source in value.inputs]
                functions = getattr(value.op, "functions", ())
                settings = value.op.settings() if functions else value.params
                arguments += [f"{key}={setting!r}" for key, setting in settings.items()]
                arguments += map(repr, functions)
                text = f"{value.op.name}({', '.join(arguments)})"
            elif value.data is not None:
                text = "constant" if value.uniform is None else repr(value.uniform)
            else:
                continue
            lines.append(f"{names[value]} = {text}  # {_type_of(value.spec)}")
        lines.append(f"return {', '.join(names[value] for value in self.outputs)}")
        head = ", ".join(f"{names[x]}: {_type_of(x.spec)}" for x in self.inputs)
        return f"function({head}) {{\n" + textwrap.indent("\n".join(lines), "    ") + "\n}"


def _type_of(specs: Any) -> str:
    """Such as `float32[2, 3]`, for one result or several."""
    return ", ".join(f"{x.dtype}{list(x.shape)}" for x in each(specs))
