"""What a fused group does at one point, in statements that serve both C and CUDA."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from ...._ir.function import Value
from ...._ops import reduction
from ...memory import Shape, View, merge_axes
from ...passes.fuse import REDUCTIONS, expression
from ...passes.schedule import Step
from .kernel import c_type, comment_text, literal, position, suffix
from .own_code import definition


class Total(NamedTuple):
    """The reduction that ends a group: `term` is to be combined into `element`, of `a{pointer}`."""

    value: Value
    term: str
    element: str
    pointer: int

    @property
    def start(self) -> str:
        op, dtype = self.value.op, self.value.dtype
        if op in (reduction.reduce_sum, reduction.reduce_prod):
            return literal(op is reduction.reduce_prod, dtype)
        return literal(_extreme(dtype, lowest=op is reduction.reduce_max), dtype)

    @property
    def running_type(self) -> str:
        """A float32 sum runs in double, which is at least as accurate as NumPy's pairwise sum."""
        is_sum = self.value.op is reduction.reduce_sum and self.value.dtype.kind == "f"
        return "double" if is_sum else c_type(self.value.dtype)

    def combined(self, a: str, b: str) -> str:
        op = self.value.op
        if op in (reduction.reduce_sum, reduction.reduce_prod):
            return f"{a} {'+' if op is reduction.reduce_sum else '*'} {b}"
        or_nan = f" | ({a} != {a})" * (self.value.dtype.kind == "f")
        return f"(({a} {'>' if op is reduction.reduce_max else '<'} {b}){or_nan}) ? {a} : {b}"


class Statements(NamedTuple):
    """`body` runs at each point `i0`, `i1`, ... of `loops`, and `before` once for them all."""

    title: str
    arguments: list[View]
    loops: list[tuple[int, Shape]]  # each a length, and the stride of every argument
    before: list[str]
    body: list[str]
    total: Total | None


def statements(step: Step, inline_constants: bool) -> Statements:
    operands: list[Any] = step.operands or [None]
    names: dict[Any, str] = {}
    reads = []
    for operand, view in zip(operands, step.reads, strict=True):
        if inline_constants and operand is not None and operand.uniform is not None:
            names[operand] = literal(operand.uniform, operand.dtype)
        else:
            reads.append((operand, view))

    # An update in place must read and write through one pointer, since each is `restrict`.
    arguments = list({_place(v): v for v in [*(v for _, v in reads), *step.writes]}.values())
    numbers = {_place(view): number for number, view in enumerate(arguments)}
    loops = merge_axes(step.writes[0].shape, [view.strides for view in arguments])

    def element(view: View) -> str:
        number = numbers[_place(view)]
        return f"a{number}[{position([strides[number] for _, strides in loops])}]"

    before: list[str] = []
    body: list[str] = []
    for operand, view in reads:
        names[operand] = f"x{numbers[_place(view)]}"
        line = f"{_register(view.dtype)} {names[operand]} = {element(view)};"
        if line not in before and line not in body:
            (body if any(view.strides) else before).append(line)
    last = step.values[-1] if step.values else None
    reduces = last is not None and last.op in REDUCTIONS
    for number, value in enumerate(step.values[: -1 if reduces else None]):
        names[value] = f"v{number}"
        body.append(f"{_register(value.dtype)} v{number} = {_expression(value, names)};")
    results: list[Any] = step.stored or [None]
    for stored, view in zip(results, step.writes, strict=True):
        if not (reduces and stored is last):
            body.append(f"{element(view)} = {names[stored]};")

    total = None
    if last is not None and reduces:
        view = step.writes[-1]
        total = Total(last, names[last.inputs[0]], element(view), numbers[_place(view)])
    title = ", ".join(dict.fromkeys(comment_text(value.op.name) for value in step.values)) or "copy"
    return Statements(title, arguments, loops, before, body, total)


def _place(view: View) -> tuple[Any, ...]:
    return view.buffer.slot, view.buffer.offset, view.offset, view.strides, view.dtype


def _register(dtype: np.dtype[Any]) -> str:
    return "int" if dtype.kind == "b" else c_type(dtype)


def _expression(value: Value, names: dict[Any, str]) -> str:
    if not value.op.builtin:
        return f"{definition(value).symbol}({', '.join(names[source] for source in value.inputs)})"
    template = expression(value)
    assert template is not None
    operands = dict(zip("xyz", (names[source] for source in value.inputs), strict=False))
    return template.format(T=c_type(value.dtype), f=suffix(value.inputs[-1].dtype), **operands)


def _extreme(dtype: np.dtype[Any], lowest: bool) -> Any:
    if dtype.kind == "f":
        return -math.inf if lowest else math.inf
    if dtype.kind == "b":
        return not lowest
    return np.iinfo(dtype).min if lowest else np.iinfo(dtype).max
