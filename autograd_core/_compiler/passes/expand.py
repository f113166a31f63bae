"""Replaces the operations that a back end has no kernel for by their equations."""

from __future__ import annotations

from collections.abc import Callable, Container, Mapping
from functools import partial
from typing import Any

from ..._core import Primitive
from ..._ir.editing import Builder, Replacer, rebuild
from ..._ir.function import Function, Value
from ..._ir.tracing import trace
from ..._transforms.control.branch import Branch
from ..._transforms.control.loop import Loop
from ..program import Program
from .simplify import simplify


def expand(program: Program, equations: Mapping[Primitive, Callable[..., Any]]) -> Program:
    """An equation is called like its primitive's `value`, but on tensors."""

    def by_equation(builder: Builder, value: Value, inputs: list[Value]) -> Any:
        results = traced(builder, partial(equations[value.op], **value.params), *inputs)
        return results if value.results else results[0]

    return replace_operations(program, equations, by_equation)


def replace_operations(program: Program, ops: Container[Primitive], replace: Replacer) -> Program:
    """`replace` gets each use of one of `ops`, also inside loops and branches."""

    def has_any(function: Function) -> bool:
        return any(value.op in ops for value in function.all_values())

    def visit(builder: Builder, value: Value, inputs: list[Value]) -> Any:
        op = value.op
        if isinstance(op, Loop | Branch) and any(map(has_any, op.functions)):
            inner = [rebuild(function, visit) for function in op.functions]
            op = op.like(*inner) if isinstance(op, Loop) else Branch(*inner)
            return builder.apply(op, *inputs)
        return replace(builder, value, inputs) if op in ops else None

    if not has_any(program.function):
        return program
    return program.with_function(rebuild(program.function, visit))


def traced(builder: Builder, f: Callable[..., Any], *inputs: Value) -> list[Value]:
    """The results of code for tensors, which is simplified and added to `builder`."""
    function, _ = trace(f, [x.spec for x in inputs])
    return builder.inline(simplify(function), inputs)
