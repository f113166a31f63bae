"""Replaces each convolution by operations that a back end has kernels for."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from ..._core import Array
from ..._ir.editing import Builder
from ..._ir.function import Value
from ..._ops.conv import CONVOLUTIONS, FEATURES, as_columns, as_matrices, windows_of, with_result
from ..._transforms.grad import vjp
from ..program import Program
from .expand import replace_operations, traced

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
    return traced(builder, features if role == FEATURES else transposed, *value.inputs)[0]


def lower_convolutions(program: Program, form: Form = unfolded) -> Program:
    """The same program, with each convolution in that form, also inside loops and branches."""

    def replace(builder: Builder, value: Value, inputs: list[Value]) -> Value | None:
        if not all(x.size for x in (value, *inputs)):
            zero = np.zeros((), value.dtype)
            return builder.add(Value(None, (), {}, value.shape, value.dtype, zero))
        first = len(builder.values)
        found = form(builder, value.with_inputs(inputs))
        for made in builder.values[first:]:  # for `ag.profile`
            made.origin = value.origin
        return found

    return replace_operations(program, CONVOLUTIONS, replace)
