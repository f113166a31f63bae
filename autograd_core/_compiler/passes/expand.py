"""Replaces the operations that a back end has no kernel for by their equations."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from ..._core import Primitive
from ..._ir.editing import Builder, rebuild
from ..._ir.function import Function, Value
from ..._ir.tracing import trace
from ..._transforms.control.branch import Branch
from ..._transforms.control.loop import Loop
from ..program import Program
from .simplify import simplify


def expand(program: Program, equations: Mapping[Primitive, Callable[..., Any]]) -> Program:
    """An equation is called like its primitive's `value`, but on tensors."""

    def has_any(function: Function) -> bool:
        return any(value.op in equations for value in function.all_values())

    def replace(builder: Builder, value: Value, inputs: list[Value]) -> Any:
        op = value.op
        if isinstance(op, Loop | Branch) and any(map(has_any, op.functions)):
            inner = [rebuild(function, replace) for function in op.functions]
            op = op.like(*inner) if isinstance(op, Loop) else Branch(*inner)
            return builder.apply(op, *inputs)
        if op not in equations:
            return None
        function, _ = trace(partial(equations[op], **value.params), [x.spec for x in inputs])
        results = builder.inline(simplify(function), inputs)
        return results if value.results else results[0]

    if not has_any(program.function):
        return program
    function = rebuild(program.function, replace)
    return Program(function, program.input_slots, program.outputs, program.state, program.is_atomic)
