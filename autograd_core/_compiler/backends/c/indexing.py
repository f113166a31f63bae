"""Kernels that follow indices, check them, or walk along one axis."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ...._ir.function import Value
from ...._ops import indexing, reduction
from ...memory import Shape, View, merge_axes
from ...passes.schedule import Step
from .kernel import (
    Kernel,
    accumulate,
    block,
    c_type,
    literal,
    loop,
    nest,
    part_count,
    position,
    shared_nest,
    vector_nest,
)


def range_tests(value: Value) -> list[str]:
    """Conditions, any of which puts `index` outside the range that this value checks."""
    low, high = value.params["low"], value.params["high"]
    if value.dtype.kind == "f":
        return [f"!(index >= {low} && index < {high})"]
    limits = np.iinfo(value.dtype)
    tests = [f"index < {literal(low, value.dtype)}"] if limits.min < low <= limits.max else []
    tests += [f"index >= {literal(high, value.dtype)}"] if limits.min < high <= limits.max else []
    return tests + (["1"] if high <= limits.min or low > limits.max else [])


def check_kernel(step: Step, threads: int) -> Kernel:
    """Copies the indices as it checks them, so what later kernels trust cannot change."""
    (value,), (source,), (target,) = step.values, step.reads, step.writes
    body = [
        f"{c_type(value.dtype)} index = a0[{position(source.strides)}];",
        *(f"bad |= {test};" for test in range_tests(value)),
        f"a1[{position(target.strides)}] = index;",
    ]
    lines = ["int bad = 0;", *nest(value.shape, body), "return bad;"]
    return Kernel("check that indices are in range", [source, target], lines, can_fail=True)


class Moves(NamedTuple):
    """At each of `places`, `lookup` finds a row of the table, and `move` copies one element."""

    title: str
    arguments: list[View]
    places: Shape
    row: Shape
    lookup: list[str]
    move: str


def indexed_kernel(step: Step, threads: int) -> Kernel:
    title, arguments, places, row, lookup, move = moves(step)
    lines = [move]
    if row:
        inner = ["#pragma omp simd", *loop(f"i{len(places + row) - 1}", row[-1], lines)]
        lines = nest(row[:-1], inner, first=len(places))
    # A scatter may meet a place again, so threads would have to agree on the order.
    is_shared = places and step.values[0].op is indexing.gather
    parts = part_count(places + row, 2, threads) if is_shared else 1
    return Kernel(title, arguments, shared_nest(places, lookup + lines, parts), parts, weight=8)


def moves(step: Step) -> Moves:
    """`gather` or `scatter`. Every index has been checked, but may count from the end."""
    (value,), (first, *indices), (written,) = step.values, step.reads, step.writes
    is_gather = value.op is indexing.gather
    table, dense = (first, written) if is_gather else (written, first)
    places = dense.shape[: len(dense.shape) - len(table.shape) + len(indices)]
    row = dense.shape[len(places) :]

    lines = []
    for axis, index in enumerate(indices):
        at = position(index.broadcast(places).strides)
        lines.append(f"int64_t j{axis} = a{axis + 2}[{at}];")
        lines.append(f"if (j{axis} < 0) j{axis} += {table.shape[axis]};")
    counters = [f"j{axis}" for axis in range(len(indices))]
    counters += [f"i{len(places) + axis}" for axis in range(len(row))]
    entry = f"a0[{position(table.strides, counters)}]"
    other = f"a1[{position(dense.strides)}]"
    if is_gather:
        move = f"{other} = {entry};"
    elif value.params["add"]:
        move = accumulate(entry, "|" if value.dtype.kind == "b" else "+", other, value.dtype)
    else:
        move = f"{entry} = {other};"
    title = "gather" if is_gather else "scatter"
    return Moves(title, [table, dense, *indices], places, row, lines, move)


def overlap_kernel(step: Step, threads: int) -> Kernel:
    """Adds to a view whose elements overlap. They never do within the innermost loop."""
    (parts,), (target,) = step.reads, step.writes
    loops = merge_axes(parts.shape, [parts.strides, target.strides]) or [(1, (0, 0))]
    source, total = (position([strides[i] for _, strides in loops]) for i in range(2))
    lengths = [length for length, _ in loops]
    reach = sum((length - 1) * strides[1] for length, strides in loops[1:])
    count = part_count(lengths, 4, threads) if loops[0][1][1] > reach else 1
    lines = vector_nest(lengths, [f"a1[{total}] += a0[{source}];"], count)
    return Kernel("add overlapping windows", [parts, target], lines, count, weight=8)


def scan_kernel(step: Step, threads: int) -> Kernel:
    title, others, lines = scan(step)
    return Kernel(title, step.reads + step.writes, nest(others, lines), weight=8)


def scan(step: Step) -> tuple[str, Shape, list[str]]:
    """`argmax`, `argmin`, `cumsum` or `cumprod`: its name, the other axes, and the walk."""
    (value,), (source,), (target,) = step.values, step.reads, step.writes
    axis = value.params["axis"]
    length = source.shape[axis]
    if value.op in (reduction.cumsum, reduction.cumprod):
        sign = "+" if value.op is reduction.cumsum else "*"
        start = "1" if sign == "*" else "-0.0"  # adding +0 would turn a first -0 into +0
        lines = [f"{c_type(value.dtype)} running = {start};"]
        update = [
            accumulate("running", sign, _at("a0", source, axis), value.dtype),
            f"{_at('a1', target, axis)} = running;",
        ]
        lines += loop("k", length, update)
    else:
        beats, kind = ">" if value.op is reduction.argmax else "<", c_type(source.dtype)
        wins = f"k == 0 || x {beats} best"
        if source.dtype.kind == "f":  # the first NaN wins
            wins = f"k == 0 || (best == best && (x {beats} best || x != x))"
        update = [
            f"{kind} x = {_at('a0', source, axis)};",
            *block(f"if ({wins})", ["best = x, found = k;"]),
        ]
        lines = [f"{kind} best = 0;", "int64_t found = 0;", *loop("k", length, update)]
        lines.append(f"a1[{position(target.strides)}] = found;")
    return value.op.name, source.shape[:axis] + source.shape[axis + 1 :], lines


def _at(pointer: str, view: View, axis: int) -> str:
    counters = [f"i{other}" for other in range(len(view.shape) - 1)]
    counters.insert(axis, "k")
    return f"{pointer}[{position(view.strides, counters)}]"
