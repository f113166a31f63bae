"""The programs that `strategies.graphs` draws."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .._core import Array
from .._numpy_api.stable_functions import relu, sigmoid, softmax, softplus

# Each is defined everywhere, and gives a shape that still broadcasts against every other value.
OPERATIONS: dict[str, Callable[..., Array]] = {
    "{0} + {1}": lambda a, b: a + b,
    "{0} * {1}": lambda a, b: a * b,
    "{0} - {1}": lambda a, b: a - b,
    "{0} / (1 + {1} ** 2)": lambda a, b: a / (1 + b**2),
    "np.sin({0})": lambda a: np.sin(a),
    "np.tanh({0})": lambda a: np.tanh(a),
    "np.exp(-({0} ** 2))": lambda a: np.exp(-(a**2)),
    "np.log1p({0} ** 2)": lambda a: np.log1p(a**2),
    "np.abs({0})": lambda a: np.abs(a),
    "ag.sigmoid({0})": lambda a: sigmoid(a),
    "ag.softplus({0})": lambda a: softplus(a),
    "ag.relu({0})": lambda a: relu(a),
    "ag.softmax({0}, None)": lambda a: softmax(a, None),
    "np.maximum({0}, {1})": lambda a, b: np.maximum(a, b),
    "np.logaddexp({0}, {1})": lambda a, b: np.logaddexp(a, b),
    "np.where({0} > 0.3719, {1}, {2})": lambda a, b, c: np.where(a > 0.3719, b, c),
    "np.sum({0})": lambda a: np.sum(a),
    "np.mean({0}, keepdims=True)": lambda a: np.mean(a, keepdims=True),
    "np.max({0})": lambda a: np.max(a),
    "np.flip({0})": lambda a: np.flip(a),
    "np.ravel({0})[0]": lambda a: np.ravel(a)[0],
    "np.ravel({0}) @ np.ravel({0})": lambda a: np.ravel(a) @ np.ravel(a),
    "np.cumsum({0}).reshape(np.shape({0}))": lambda a: np.cumsum(a).reshape(np.shape(a)),
    "np.stack([{0}, np.cos({0})]).prod(0)": lambda a: np.stack([a, np.cos(a)]).prod(0),
}


@dataclass(frozen=True, eq=False, repr=False)
class Graph:
    """A random function, with `inputs` that suit it. It returns the sum of its unused values."""

    inputs: tuple[Array, ...]
    _steps: tuple[tuple[str, tuple[int, ...]], ...]

    def __call__(self, *inputs: Array) -> Array:
        if len(inputs) != len(self.inputs):
            raise TypeError(f"this graph takes {len(self.inputs)} inputs, not {len(inputs)}.")
        values = list(inputs)
        for text, operands in self._steps:
            values.append(OPERATIONS[text](*(values[operand] for operand in operands)))
        return sum(values[end] for end in self._ends())

    def _ends(self) -> list[int]:
        used = {operand for _, operands in self._steps for operand in operands}
        return [n for n in range(len(self.inputs) + len(self._steps)) if n not in used]

    @property
    def source(self) -> str:
        """The function as Python code."""
        lines = [f"def graph({', '.join(f'v{n}' for n in range(len(self.inputs)))}):"]
        for n, (text, operands) in enumerate(self._steps, len(self.inputs)):
            lines.append(f"    v{n} = {text.format(*(f'v{operand}' for operand in operands))}")
        return "\n".join([*lines, f"    return {' + '.join(f'v{n}' for n in self._ends())}"])

    def __repr__(self) -> str:
        return f"{self.source}\ninputs = {self.inputs!r}"
