"""A traced function as a value: operations, shapes and dtypes, with no example data."""

from __future__ import annotations

import functools
import math
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._core import NO_PARAMS, Array, Spec, spec_of
from .._ops.results import each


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

    @staticmethod
    def like(
        spec: Any, op: Any = None, inputs: Sequence[Value] = (), params: Any = NO_PARAMS
    ) -> Value:
        """A value with the shape and dtype of `spec`, which is a tuple for several results."""
        if isinstance(spec, tuple):
            return Value(op, tuple(inputs), params, (), np.dtype(object), None, spec_of(spec))
        return Value(op, tuple(inputs), params, spec.shape, spec.dtype)

    @property
    def spec(self) -> Any:
        return self.results or Spec(self.shape, self.dtype)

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
    return value.op(*operands, **value.params)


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

    def run(
        self, args: Sequence[Array], apply: Callable[[Value, list[Array]], Array]
    ) -> tuple[Array, ...]:
        """Evaluate it with `apply(value, operands)` for each operation."""
        known = dict(zip(self.inputs, args, strict=True))
        for value in self.values:
            if value.op is not None:
                known[value] = apply(value, [known[source] for source in value.inputs])
            elif value.data is not None:
                known[value] = value.constant()
            for source in self._finished_after.get(value, ()):
                del known[source]
        return tuple(known[value] for value in self.outputs)

    @functools.cached_property
    def _finished_after(self) -> dict[Value, list[Value]]:
        """For each operation, the values that it is the last to use."""
        last_use = {source: value for value in self.values for source in value.inputs}
        finished: dict[Value, list[Value]] = {}
        for source in last_use.keys() - set(self.outputs):
            finished.setdefault(last_use[source], []).append(source)
        return finished

    def __repr__(self) -> str:
        names = {x: f"v{n}" for n, x in enumerate(dict.fromkeys(self.inputs + self.values))}
        lines = []
        for value in self.values:
            if value.op is not None:
                arguments = [names[source] for source in value.inputs]
                arguments += [f"{key}={setting!r}" for key, setting in value.params.items()]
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
