"""A fused group as one nest of loops, whose innermost the C compiler vectorises."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ...._ops import reduction
from ...passes.operations import CALL, CALL_COST
from ...passes.schedule import Step
from .kernel import (
    Kernel,
    c_type,
    loop,
    nest,
    part_count,
    shared_nest,
    suffix,
    vector_nest,
    without_denormals,
)
from .machine import machine
from .statements import Spread, Statements, Total, statements

_FLUSHED_FROM = 256  # elements
_MOST_TERMS = 1024  # that are collected before they are combined
_FEWEST_LANES = 4
_SPREAD_LANES = 32


class _Row(NamedTuple):
    """The innermost loop, which runs `lanes` points at a time."""

    counter: str
    length: int
    lanes: int
    spread: list[Spread]

    def span(self, body: list[str], start: int | str = 0, stop: int | str = "") -> list[str]:
        """The last vector overlaps the one before it, so the compiler writes the body only once."""
        if self.length % self.lanes == 0 and not (stop or self.spread):
            return ["#pragma omp simd", *loop(self.counter, self.length, body)]
        first = f"ag_least(j, {self.length - self.lanes})" if self.length % self.lanes else "j"
        lines, gathers, scatters = [f"long first = {first};"], [], []
        # Scalar loops move spread elements to and from arrays, which leaves the body plain vectors.
        for number, (element, kind, is_written) in enumerate(self.spread):
            local = f"dense{number}[lane]"
            lines.append(f"{kind} dense{number}[{self.lanes}];")
            if is_written:
                body = [line.replace(f"{element} =", f"{local} =") for line in body]
                scatters.append(f"{element} = {local};")
            else:
                body = [line.replace(f"= {element};", f"= {local};") for line in body]
                gathers.append(f"{local} = {element};")
        lines += [*self.each_lane(gathers), "#pragma omp simd", *self.each_lane(body)]
        return loop("j", stop or self.length, lines + self.each_lane(scatters), start, self.lanes)

    def each_lane(self, body: list[str]) -> list[str]:
        counter = f"long {self.counter} = first + lane;"
        return loop("lane", self.lanes, [counter, *body]) if body else []


def loop_kernel(step: Step, state: set[int], inline_constants: bool, threads: int) -> Kernel:
    work = statements(step, inline_constants)
    lengths, calls = work.lengths, len(CALL.findall("".join(work.body)))
    weight = len(work.body) + len(work.before) + CALL_COST * calls
    parts, row = part_count(lengths, weight, threads), _row(step, work)
    if work.totals:
        # Threads may share the outermost loop if each then has its own run of totals.
        if not (lengths[1:] and work.total_strides[0] * lengths[0] == work.totals[0].value.size):
            parts = 1
        lines = _reduction(work, row, parts)
    elif row is None:
        lines = vector_nest(lengths, work.body, parts)
    elif len(lengths) > 1 or parts == 1:
        lines = shared_nest(lengths[:-1], row.span(work.body), parts)
    else:  # in units of 64, so that threads share no cache line
        share = -(-row.length // (parts * 64)) * 64
        stop = f"ag_least((part + 1) * {share}, {row.length})"
        lines = row.span(work.body, f"part * {share}", stop)
    lines = work.before + lines

    updates = any(view.buffer.slot in state for view in step.writes)
    all_single = all(value.dtype in (np.float32, bool) for value in step.values)
    if updates and step.values and all_single and math.prod(lengths) >= _FLUSHED_FROM:
        lines = without_denormals(lines)
    return Kernel(work.title, work.arguments, lines, parts, weight * (3 if lengths else 1))


def _row(step: Step, work: Statements) -> _Row | None:
    """None if the row is very short, or if its vectors would overlap and must not."""
    if not work.lengths or work.lengths[-1] < _FEWEST_LANES:
        return None
    sizes = [view.dtype.itemsize for view in work.arguments]
    sizes += [4 if value.dtype == bool else value.dtype.itemsize for value in step.values]
    length = work.lengths[-1]
    lanes = max(machine().vector_bytes // min(sizes), _SPREAD_LANES if work.spread else 1)
    lanes = min(lanes, 1 << length.bit_length() - 1)
    if work.is_in_place and length % lanes:
        return None
    return _Row(f"i{len(work.lengths) - 1}", length, lanes, work.spread)


def _reduction(work: Statements, row: _Row | None, parts: int) -> list[str]:
    """The loops that accumulate the totals."""
    lengths, totals, strides = work.lengths, work.totals, work.total_strides
    outer = max((axis + 1 for axis, stride in enumerate(strides) if stride), default=0)
    lines = []
    is_revisited = not all(strides[:outer])
    if is_revisited:
        run = totals[0].value.size // (lengths[0] if parts > 1 else 1)
        index = f"i0 * {run} + i" if parts > 1 else "i"
        resets = [line for x in totals for line in loop("i", run, [_reset(x, index)])]
        lines = shared_nest(lengths[:1], resets, parts) if parts > 1 else resets

    def stored(total: Total, result: str) -> str:
        so_far = total.element if is_revisited else total.start
        return f"{total.element} = {total.combined(so_far, result)};"

    if outer == len(lengths):  # the innermost loop runs over the totals
        return lines + vector_nest(
            lengths, [*work.body, *(stored(x, x.term) for x in totals)], parts
        )

    named = {f"running{number}": total for number, total in enumerate(totals)}
    if row is None:
        updates = [f"{name} = {total.combined(name, total.term)};" for name, total in named.items()]
        inner = loop(f"i{len(lengths) - 1}", lengths[-1], work.body + updates)
    else:
        inner = _collected(work.body, named, row)
    turn = [f"{total.running_type} {name} = {total.start};" for name, total in named.items()]
    turn += nest(lengths[outer:-1], inner, first=outer)
    turn += [stored(total, name) for name, total in named.items()]
    return lines + shared_nest(lengths[:outer], turn, parts)


def _reset(total: Total, index: str) -> str:
    return f"a{total.pointer}[{index}] = {total.start};"


def _collected(body: list[str], named: dict[str, Total], row: _Row) -> list[str]:
    """A plain loop notes the terms of a row, and a helper that all kernels share combines them."""
    is_long = row.length > _MOST_TERMS
    # The last vector of a long row may begin ahead of the last stretch of terms.
    first, count = (row.lanes, "count") if is_long else (0, row.length)
    index = f"{row.counter} - start + {first}" if is_long else row.counter
    size = first + min(row.length, _MOST_TERMS)
    arrays, notes, updates = [], [], []
    for number, (name, total) in enumerate(named.items()):
        if total.row:
            notes.append(f"(void){total.term};")
        else:
            arrays.append(f"{c_type(total.value.dtype)} terms{number}[{size}];")
            notes.append(f"terms{number}[{index}] = {total.term};")
        terms = total.row or f"terms{number}" + f" + {first}" * is_long
        updates += _combination(name, total, terms, count)
    if not is_long:
        return [
            *arrays,
            *["long start = 0;"] * (len(arrays) < len(named)),
            *row.span(body + notes),
            *updates,
        ]
    stretch = [f"long count = ag_least({row.length} - start, {_MOST_TERMS});"]
    stretch += row.span(body + notes, "start", "start + count")
    return [*arrays, *loop("start", row.length, stretch + updates, step=_MOST_TERMS)]


def _combination(name: str, total: Total, terms: str, count: int | str) -> list[str]:
    op, dtype = total.value.op, total.value.dtype
    if dtype.kind != "f" or op is reduction.reduce_prod:  # a product keeps its order
        update = f"{name} = {total.combined(name, f'({terms})[k]')};"
        clause = {
            reduction.reduce_sum: "+",
            reduction.reduce_max: "max",
            reduction.reduce_min: "min",
        }
        pragma = [f"#pragma omp simd reduction({clause[op]}: {name})"] if op in clause else []
        return [*pragma, *loop("k", count, [update])]
    operands = f"{terms}, {count}"
    if op is reduction.reduce_sum:
        return [f"{name} += ag_sum{suffix(dtype)}({operands});"]
    sign, found = 1 if op is reduction.reduce_max else -1, f"{name}_in_row"
    return [
        f"{c_type(dtype)} {found} = ag_extreme{suffix(dtype)}({operands}, {sign});",
        f"{name} = {total.combined(name, found)};",
    ]
