"""What a fused group does at one point, in statements that serve both C and CUDA."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from ...._ir.function import Value
from ...._ops import reduction
from ...memory import Box, Shape, View
from ...passes.nest import Nest
from ...passes.operations import REDUCTIONS, expression, placed, within
from ...passes.schedule import Step
from .kernel import c_type, comment_text, literal, position, suffix, unsigned_type, wrapping
from .own_code import definition


class Total(NamedTuple):
    """A reduction: `term` is to be combined into `element`, of `a{pointer}`."""

    value: Value
    term: str
    element: str
    pointer: int
    row: str  # where the innermost loop's terms lie side by side from `start` on, if they do

    @property
    def start(self) -> str:
        return neutral(self.value)

    @property
    def dtype(self) -> np.dtype[Any]:
        """That of its terms, which may be wider than the result. Integers take the result's."""
        (terms,) = self.value.inputs
        return terms.dtype if terms.dtype.kind == "f" else self.value.dtype

    @property
    def running_type(self) -> str:
        """A float32 sum runs in double, which is at least as accurate as NumPy's pairwise sum."""
        is_sum = self.value.op is reduction.reduce_sum and self.value.dtype.kind == "f"
        return "double" if is_sum else c_type(self.value.dtype)

    def combined(self, a: str, b: str) -> str:
        op = self.value.op
        if op in (reduction.reduce_sum, reduction.reduce_prod):
            return wrapping(a, "+" if op is reduction.reduce_sum else "*", b, self.value.dtype)
        or_nan = f" | ({a} != {a})" * (self.value.dtype.kind == "f")
        return f"(({a} {'>' if op is reduction.reduce_max else '<'} {b}){or_nan}) ? {a} : {b}"


def neutral(total: Value) -> str:
    """What a reduction starts from."""
    if total.op in (reduction.reduce_sum, reduction.reduce_prod):
        return literal(total.op is reduction.reduce_prod, total.dtype)
    return literal(_extreme(total.dtype, lowest=total.op is reduction.reduce_max), total.dtype)


class Spread(NamedTuple):
    """An element of a component, whose neighbours in the innermost loop lie apart."""

    element: str
    type: str
    is_written: bool


class Statements(NamedTuple):
    """`body` runs at each point `i0`, `i1`, ... of loops of `lengths`, and `before` only once."""

    title: str
    arguments: list[View]
    lengths: list[int]
    before: list[str]
    body: list[str]
    totals: list[Total]
    total_strides: Shape  # in each loop. They are 0 in those that reduce
    is_in_place: bool  # it writes an element that it reads, so no point may run twice
    spread: list[Spread]
    joins_rows: bool
    repeated: list[tuple[str, str]]  # the elements that are then the same in each row, and types


def statements(step: Step, inline_constants: bool) -> Statements:
    operands: list[Any] = step.operands or [None]
    names: dict[Any, str] = {}
    reads = []
    for operand, view in zip(operands, step.reads, strict=True):
        if inline_constants and operand is not None and operand.uniform is not None:
            names[operand] = literal(operand.uniform, operand.dtype)
        else:
            reads.append((operand, view))
    loops = _Loops(step, [*(view for _, view in reads), *step.writes])

    before: list[str] = []
    body: list[str] = []
    loaded: dict[str, str] = {}
    for operand, view in reads:
        is_placed = operand is not None and operand.op is placed
        load = loops.element_in(operand.params["box"], view) if is_placed else loops.element(view)
        if load not in loaded:
            loaded[load] = name = f"x{len(loaded)}"
            line = f"{_register(view.dtype)} {name} = {load};"
            (body if any(view.strides) else before).append(line)
        names[operand] = loaded[load]
    for number, value in enumerate(x for x in step.values if x.op not in REDUCTIONS):
        names[value] = f"v{number}"
        inside = loops.test(value.params["box"]) if value.op is within else ""
        body.append(f"{_register(value.dtype)} v{number} = {_expression(value, names, inside)};")

    totals: list[Total] = []
    total_strides: Shape = ()
    results: list[Any] = step.stored or [None]
    written = set(map(_place, step.writes))
    intact = [(operand, view) for operand, view in reads if _place(view) not in written]
    in_memory = dict([*intact, *zip(results, step.writes, strict=True)])
    for stored, view in zip(results, step.writes, strict=True):
        if stored is not None and stored.op in REDUCTIONS:
            term, pointer = names[stored.inputs[0]], loops.pointer(view)
            row = loops.row(in_memory.get(stored.inputs[0]))
            totals.append(Total(stored, term, loops.element(view), pointer, row))
            total_strides = loops.strides[view.strides]
        else:
            body.append(f"{loops.element(view)} = {names[stored]};")

    before += loops.bounds()
    title = ", ".join(dict.fromkeys(comment_text(value.op.name) for value in step.values)) or "copy"
    is_in_place = len(intact) < len(reads)
    spread = [
        Spread(loops.element(view), c_type(view.dtype), is_written)
        for views, is_written in (([view for _, view in reads], False), (step.writes, True))
        for view in views
        if loops.lengths and loops.is_spread(view)
    ]
    repeated = {
        loops.element(view): c_type(view.dtype)
        for _, view in (reads if loops.joins_rows else ())
        if loops.strides[view.strides][-1] and not loops.strides[view.strides][-2]
    }
    nest = loops.arguments, loops.lengths, before, body
    rows = is_in_place, spread, loops.joins_rows, list(repeated.items())
    return Statements(title, *nest, totals, total_strides, *rows)


class _Loops(Nest):
    """The C that names the elements of a step's views."""

    def __init__(self, step: Step, views: list[View]) -> None:
        super().__init__(step)
        self.runs: dict[range, int] = {}  # of the innermost loop, by the number of their bounds
        self.has_components = step.is_unrolled and not self.boxes

        firsts: dict[Any, View] = {}
        for view in views:
            inside = view._replace(offset=min(max(view.offset, 0), max(view.buffer.size - 1, 0)))
            first = firsts.setdefault(self.key(view), inside)
            firsts[self.key(view)] = min(first, inside, key=lambda x: x.offset)
        self.arguments = list(firsts.values())
        self.numbers = {key: number for number, key in enumerate(firsts)}

    def is_spread(self, view: View) -> bool:
        return self.has_components and self.strides[view.strides][-1:] not in ((0,), (1,))

    def key(self, view: View) -> tuple[Any, ...]:
        """Views with one key share a pointer, as an update in place must: each is `restrict`.

        So do an array's components, and the two halves of a pair, which the compiler then moves as
        whole vectors. Other views do not, so that equal kernels have equal text.
        """
        if self.strides[view.strides][-1:] == (2,) and not self.has_components:
            return _place(view._replace(offset=view.offset // 2 * 2))
        return _memory(view) if self.is_spread(view) else _place(view)

    def pointer(self, view: View) -> int:
        return self.numbers[self.key(view)]

    def element(self, view: View, counters: list[str] | None = None) -> str:
        number = self.pointer(view)
        shift = view.offset - self.arguments[number].offset
        index = position(self.strides[view.strides], counters)
        return f"a{number}[{index}{f' + {shift}' * (shift != 0)}]".replace("+ -", "- ")

    def row(self, view: View | None) -> str:
        if view is None or self.strides[view.strides][-1:] != (1,):
            return ""
        outer = [f"i{loop}" for loop in range(len(self.lengths) - 1)]
        return f"&{self.element(view, [*outer, 'start'])}"

    def element_in(self, box: Box, view: View) -> str:
        """Outside `box`, outer loops read its nearest row, and the innermost reads nothing."""
        counters, last = [f"i{loop}" for loop in range(len(self.lengths))], len(self.lengths) - 1
        for loop, axis in self.cut.items():
            if loop < last and len(box[axis]) < self.lengths[loop]:
                counters[loop] = f"ag_clamp(i{loop}, {box[axis][0]}, {box[axis][-1]})"
        test = self.test(box, last) if self.strides[view.strides][last] else ""
        return (
            f"{test} ? {self.element(view, counters)} : 0" if test else self.element(view, counters)
        )

    def test(self, box: Box, first: int = 0) -> str:
        """Whether the counters from loop `first` on are in `box`. Empty if they always are."""
        tests = []
        for loop, axis in self.cut.items():
            run, length = box[axis], self.lengths[loop]
            if loop >= first and len(run) < length:
                start, stop = str(run.start), str(run.stop)
                if loop == len(self.lengths) - 1:
                    number = self.runs.setdefault(run, len(self.runs))
                    start, stop = f"start{number}", f"stop{number}"
                tests += [f"(i{loop} >= {start})"] * (run.start > 0)
                tests += [f"(i{loop} < {stop})"] * (run.stop < length)
        return " & ".join(tests)

    def bounds(self) -> list[str]:
        """A compiler that knew them would split the innermost loop, and then not vectorise it."""
        lines = ["volatile int64_t unknown = 0;"] if self.runs else []
        for run, number in self.runs.items():
            lines += [f"int64_t start{number} = unknown + {run.start};"] * (run.start > 0)
            lines += [f"int64_t stop{number} = unknown + {run.stop};"] * (
                run.stop < self.lengths[-1]
            )
        return lines


def _memory(view: View) -> tuple[Any, ...]:
    return view.buffer.slot, view.buffer.offset, view.dtype


def _place(view: View) -> tuple[Any, ...]:
    return *_memory(view), view.offset, view.strides


def _register(dtype: np.dtype[Any]) -> str:
    return "int" if dtype.kind == "b" else c_type(dtype)


def _expression(value: Value, names: dict[Any, str], inside: str) -> str:
    if not value.op.builtin:
        return f"{definition(value).symbol}({', '.join(names[source] for source in value.inputs)})"
    template = expression(value)
    assert template is not None
    operands = dict(zip("xyzw", (names[source] for source in value.inputs), strict=False))
    words = {"T": c_type(value.dtype), "f": suffix(value.inputs[-1].dtype), "inside": inside or "1"}
    return template.format(U=unsigned_type(value.dtype), **words, **operands)


def _extreme(dtype: np.dtype[Any], lowest: bool) -> Any:
    if dtype.kind == "f":
        return -math.inf if lowest else math.inf
    if dtype.kind == "b":
        return not lowest
    return np.iinfo(dtype).min if lowest else np.iinfo(dtype).max
