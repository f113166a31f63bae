"""A user's function as an equation in one flat vector."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from functools import partial
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from ..._core import Array, Spec, is_complex, real_dtype
from ..._ir.editing import prune
from ..._ir.function import Function
from ..._ir.tree import Structure, flatten, unflatten
from ..._numpy_api.arguments import floating
from ..._numpy_api.labelled import labelled
from ..._numpy_api.promotion import example, is_weak, strong
from ..._numpy_api.tensor import Tensor, as_tensor
from ..._ops.complex_parts import as_pairs, from_pairs
from ..boundary import leave, tensor_class
from ..control import bodies
from ..control.branch import Checkpoint
from ..control.derived import traced
from ..control.parts import step_count, tensors_of
from ..control.step import TracedStep
from .solution import Solution, detached


class Equation(NamedTuple):
    """`function(x, *parameters)` is the user's `f`, from one real vector to another.

    `residual` is zero at the solution. For a root, the two are one function.
    """

    function: Function
    residual: Function
    precision: np.finfo[Any]  # of the narrowest dtype
    tol: float | None
    max_steps: int

    @property
    def eps(self) -> float:
        return float(self.precision.eps)


class Problem:
    """One call of `fixed_point` or `root`, whose `f` is traced like the body of a loop.

    The parameters are what `f` uses from outside. The random stream is among them, so every
    evaluation gets the same draws.
    """

    def __init__(self, name: str, f: Any, x0: Any, tol: Any, max_steps: Any) -> None:
        if not callable(f):
            raise TypeError(f"ag.{name} takes its function first, and then x0.")
        if tol is not None and (isinstance(tol, bool) or not isinstance(tol, Real)):
            raise TypeError(f"ag.{name}: tol must be a plain number or None, not {tol!r}.")
        if tol is not None and not 0 <= float(tol) < math.inf:
            raise ValueError(f"ag.{name}: tol must be finite and at least 0, not {tol}.")
        self.f, self.result_class = f, tensor_class(x0)
        tol = None if tol is None else float(tol)
        max_steps = step_count(max_steps, f"ag.{name}: max_steps")
        leaves = [_floating(x) for x in tensors_of(x0, f"ag.{name}: x0")]
        if not leaves:
            raise ValueError(f"ag.{name}: x0 holds no array. Give a first guess for each unknown.")
        is_root = name == "root"
        self.out_structure: Structure = flatten(x0)[1]
        step = self._root_step if is_root else lambda x, _: (f(x), [])
        x0 = unflatten(self.out_structure, map(labelled, leaves, flatten(x0)[0]))
        self.body = body = TracedStep(name, step, [f], x0, [], words=("x", "x0"))

        self.unknowns = [x.spec for x in body.function.inputs[: len(leaves)]]
        place = slice(len(leaves) + len(body.carried), None) if is_root else slice(len(leaves))
        self.results = [y.spec for y in body.function.outputs[place]]
        dtypes = [x.dtype for x in self.unknowns + self.results]
        precision = max(map(np.finfo, dtypes), key=lambda info: float(info.eps))
        dtype = real_dtype(np.result_type(*dtypes))
        self.start = joined(detached([strong(x) for x in body.first])).astype(dtype)
        self.parameters = [*(x.copy() for x in body.carried), *body.shared]

        def on_vector(x: Array, *parameters: Array) -> list[Array]:
            found = body.function(*split(x, self.unknowns), *parameters)
            return [joined(found[place]).astype(dtype)]

        function = residual = traced(on_vector, [self.start, *self.parameters])
        if not is_root:
            residual = traced(lambda x, *p: [function(x, *p)[0] - x], function.inputs)
        self.equation = Equation(function, residual, precision, tol, max_steps)
        self.constants = detached(self.parameters)

    def _root_step(self, x: Any, _: Any) -> tuple[Any, list[Tensor]]:
        """`x` as it is, but a Python number takes the dtype that `f` computes in."""
        found = self.f(x)
        (old, structure), self.out_structure = flatten(x), flatten(found)[1]
        results = tensors_of(found, "ag.root: the result of f")
        if any(y.dtype == bool for y in results):
            raise TypeError("ag.root: f gives a truth value. Write a == b as a - b.")
        results = [floating(strong(y)) for y in results]
        dtypes = [y.dtype for y in results]
        new = [
            as_tensor(strong(y), np.result_type(example(y), *dtypes)) if is_weak(y) else y
            for y in old
        ]
        sizes = [sum(map(_real_size, part)) for part in (results, new)]
        if sizes[0] != sizes[1] or not results:
            has_complex = any(is_complex(y.dtype) for y in results + new)
            raise ValueError(
                f"ag.root: f gives {sizes[0]} numbers, but x0 has {sizes[1]}. Return one equation "
                f"for each unknown{'; a complex number counts as two' * has_complex}."
            )
        return unflatten(structure, new), results

    def solution(self, x: Array, solve: Callable[..., Array]) -> Any:
        """`x` with its derivative, nested like `x0`. What `f` writes outside is written once."""
        body, count = self.body, len(self.unknowns)
        if x.size:
            op = Solution(self.equation.residual, partial(solve, self.equation))
            (x,) = op(as_tensor(x), *self.parameters)
        parts = split(as_tensor(x), self.unknowns)
        if body.carried:
            outputs = range(len(body.function.outputs))
            writes = prune(body.function, [0 <= n - count < len(body.carried) for n in outputs])
            written = {tensor: place for place, tensor in enumerate(body.carried)}
            bodies.apply(Checkpoint(writes), [*parts, *body.carried, *body.shared], written)
        return leave(unflatten(body.structure, [y.copy() for y in parts]), self.result_class)

    def evaluate(self, x: Array) -> Array:
        """`f` of a vector, with no gradient for the parameters."""
        return self.equation.function(x, *self.constants)[0]


def _floating(x: Tensor) -> Tensor:
    return x * 1.0 if is_weak(x) else floating(x)


def _real_size(x: Array) -> int:
    return x.size * (1 + is_complex(x.dtype))


def joined(parts: Sequence[Array]) -> Array:
    """One real vector, so that `f` need not have a complex derivative."""
    parts = [np.ravel(as_pairs(x)) for x in parts]
    return np.concatenate(parts) if parts[1:] else parts[0]


def split(vector: Array, specs: Sequence[Spec]) -> list[Array]:
    parts = []
    for y, end in zip(specs, itertools.accumulate(map(_real_size, specs)), strict=True):
        x = vector[end - _real_size(y) : end]
        x = from_pairs(x.reshape(y.size, 2)) if is_complex(y.dtype) else x
        parts.append(x.reshape(y.shape).astype(y.dtype))
    return parts
