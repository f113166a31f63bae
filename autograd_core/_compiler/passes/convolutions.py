"""Replaces each convolution by operations that a back end has kernels for."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from ..._core import Array
from ..._ir.editing import Builder, rebuild
from ..._ir.function import Function, Value
from ..._ir.tracing import trace
from ..._ops.conv import CONVOLUTIONS, FEATURES, as_columns, as_matrices, windows_of, with_result
from ..._transforms.control.branch import Branch
from ..._transforms.control.loop import Loop
from ..._transforms.grad import vjp
from ..program import Program
from .simplify import simplify

# form(builder, convolution) gives what stands for it, or None to leave it to NumPy.
Form: TypeAlias = Callable[[Builder, Value], Value | None]


def unfolded(builder: Builder, value: Value) -> Value | None:
    """A matrix product with a copy of all the windows, or its transpose."""
    role, geometry = CONVOLUTIONS.index(value.op), dict(value.params)
    y = with_result(role, value.inputs, value)[FEATURES]
    del geometry["size"]

    def features(x: Array, w: Array) -> Array:
        windows = windows_of(x, y.shape[1:-2], w.shape[3:], **geometry)
        return (as_matrices(windows) @ as_columns(w)).swapaxes(0, 1).reshape(y.shape)

    def transposed(other: Array, g: Array) -> Array:
        blank = np.zeros(value.shape, value.dtype)
        return vjp(lambda found: features(*with_result(role, [other], found)), blank)[1](g)[0]

    if role != FEATURES and value.dtype.kind != "f":
        return None
    return traced(builder, features if role == FEATURES else transposed, *value.inputs)


def traced(builder: Builder, f: Callable[..., Array], *inputs: Value) -> Value:
    """The one result of code for tensors."""
    function, _ = trace(f, [x.spec for x in inputs])
    return builder.inline(simplify(function), inputs)[0]


def lower_convolutions(program: Program, form: Form = unfolded) -> Program:
    """The same program, with each convolution in that form, also inside loops and branches."""
    if not _has_convolution(program.function):
        return program

    def replace(builder: Builder, value: Value, inputs: list[Value]) -> Value | list[Value] | None:
        op, first = value.op, len(builder.values)
        if isinstance(op, Loop | Branch) and any(map(_has_convolution, op.functions)):
            inner = [rebuild(function, replace) for function in op.functions]
            return builder.apply(
                op.like(*inner) if isinstance(op, Loop) else Branch(*inner), *inputs
            )
        if op not in CONVOLUTIONS:
            return None
        if not all(x.size for x in (value, *inputs)):
            zero = np.zeros((), value.dtype)
            return builder.add(Value(None, (), {}, value.shape, value.dtype, zero))
        found = form(builder, value.with_inputs(inputs))
        for made in builder.values[first:]:  # for `ag.profile`
            made.origin = value.origin
        return found

    function = rebuild(program.function, replace)
    return Program(function, program.input_slots, program.outputs, program.state, program.is_atomic)


def _has_convolution(function: Function) -> bool:
    return any(value.op in CONVOLUTIONS for value in function.all_values())
