"""A step as CUDA kernels. No thread waits for another or shares an element that it writes."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ...._core import Primitive
from ...._ir.function import Value
from ...._ops import indexing, reduction
from ...._ops.matmul import matmul
from ...._ops.windows import overlap_add
from ...memory import View, allocate
from ...passes.schedule import Step
from ..c.indexing import moves, range_tests, scan
from ..c.kernel import accumulate, c_type, literal, loop, nest, position
from ..c.products import one_element
from ..c.statements import Statements, statements

_ENOUGH_THREADS = 1 << 16  # to keep a large GPU busy
_SHORT_SUM = 64  # terms that one thread adds more quickly than two kernels would


class Kernel(NamedTuple):
    """`body` runs once for each `t` below `threads`, on the pointers `a0`, `a1`, ..."""

    title: str
    arguments: list[View]
    threads: int
    body: list[str]


def kernels(step: Step, failed: View) -> list[Kernel]:
    """A failed check sets `failed`. Views that they add have no slot yet."""
    if step.kind == "loop":
        work = statements(step, inline_constants=True)
        if work.totals:
            return _reduction(work)
        return [_at_each_point(work.title, work.arguments, work.lengths, work.before + work.body)]
    return [LOWERINGS[step.values[0].op](step, failed)]


def has_kernel(value: Value) -> bool:
    return value.op in LOWERINGS and not (value.op is matmul and value.dtype.kind == "b")


def _product(step: Step, failed: View) -> Kernel:
    """For a type or layout that cuBLAS does not take."""
    arguments, body = one_element(step)
    return _at_each_point("matmul", arguments, step.writes[0].shape, body)


def _scan(step: Step, failed: View) -> Kernel:
    title, others, walk = scan(step)
    return _at_each_point(title, step.reads + step.writes, others, walk)


def _counters(flat: str, lengths: Sequence[int], axes: Sequence[int]) -> list[str]:
    """Declares `i{axis}` for each of `axes`, the last running fastest, from one flat number."""
    lines: list[str] = []
    size = math.prod(lengths[axis] for axis in axes)
    for axis in axes:
        size //= max(lengths[axis], 1)
        share = flat if size <= 1 else f"{flat} / {size}"
        lines.append(f"int64_t i{axis} = {share}{f' % {lengths[axis]}' if lines else ''};")
    return lines


def _at_each_point(
    title: str, arguments: list[View], lengths: Sequence[int], body: list[str]
) -> Kernel:
    counters = _counters("t", lengths, range(len(lengths)))
    return Kernel(title, arguments, math.prod(lengths), counters + body)


def _reduction(work: Statements) -> list[Kernel]:
    """A long sum is shared among threads, and a second kernel combines their parts in order."""
    lengths, named = work.lengths, {f"running{n}": total for n, total in enumerate(work.totals)}
    kept = [axis for axis, stride in enumerate(work.total_strides) if stride]
    reduced = [axis for axis in range(len(lengths)) if axis not in kept]
    totals, terms = work.totals[0].value.size, math.prod(lengths[axis] for axis in reduced)
    shares = min(math.isqrt(terms), _ENOUGH_THREADS // totals)
    is_ordered = any(total.value.op is reduction.reduce_prod for total in work.totals)

    start = [f"{total.running_type} {name} = {total.start};" for name, total in named.items()]
    turn = [*_counters("k", lengths, reduced), *work.body]
    turn += [f"{name} = {total.combined(name, total.term)};" for name, total in named.items()]
    finish = [f"{total.element} = {name};" for name, total in named.items()]
    if terms <= _SHORT_SUM or is_ordered or shares <= 1:
        body = [*_counters("t", lengths, kept), *work.before, *start, *loop("k", terms, turn)]
        return [Kernel(work.title, work.arguments, totals, body + finish)]

    # The parts of each reduction follow those of the one before, in eight bytes each.
    count, pointer = shares * totals, f"a{len(work.arguments)}"
    arguments = [*work.arguments, allocate((len(named) * count,), np.dtype(np.float64))]
    parts = {
        name: f"(({total.running_type} *)({pointer} + {n * count}))"
        for n, (name, total) in enumerate(named.items())
    }
    share = [
        *_counters(f"t % {totals}", lengths, kept),
        *work.before,
        *start,
        *loop("k", terms, turn, f"t / {totals}", shares),
        *(f"{parts[name]}[t] = {name};" for name in named),
    ]
    gathered = [f"{x} = {total.combined(x, f'{parts[x]}[k]')};" for x, total in named.items()]
    combine = [*_counters("t", lengths, kept), *start]
    combine += [*loop("k", count, gathered, "t", totals), *finish]
    return [
        Kernel(work.title, arguments, count, share),
        Kernel("combine the parts", arguments, totals, combine),
    ]


def _check(step: Step, failed: View) -> Kernel:
    """A bad index is replaced by a good one, so that later kernels stay in bounds."""
    (value,), (source,), (target,) = step.values, step.reads, step.writes
    good = min(max(value.params["low"], 0), value.params["high"] - 1)
    body = [
        f"{c_type(value.dtype)} index = a0[{position(source.strides)}];",
        *(
            f"if ({bad}) *a2 = 1, index = {literal(good, value.dtype)};"
            for bad in range_tests(value)
        ),
        f"a1[{position(target.strides)}] = index;",
    ]
    title = "check that indices are in range"
    return _at_each_point(title, [source, target, failed], value.shape, body)


def _indexed(step: Step, failed: View) -> Kernel:
    title, arguments, places, row, lookup, move = moves(step)
    if step.values[0].op is indexing.gather:
        return _at_each_point(title, arguments, places + row, [*lookup, move])
    # Indices may repeat, so one thread takes them all in order, for its element of the row.
    counters = _counters("t", places + row, range(len(places), len(places + row)))
    return Kernel(title, arguments, math.prod(row), counters + nest(places, [*lookup, move]))


def _overlap(step: Step, failed: View) -> Kernel:
    """Each thread collects what the windows put on one element of the target."""
    (parts,), (target,) = step.reads, step.writes
    lengths, strides, title = list(parts.shape), target.strides, "add overlapping windows"
    add = accumulate(f"a1[{position(strides)}]", "+", f"a0[{position(parts.strides)}]", parts.dtype)
    pair = [axis for axis, stride in enumerate(strides) if stride and strides.count(stride) > 1]
    if not pair:
        return _at_each_point(title, [parts, target], lengths, [add])
    short, long = sorted(pair, key=lengths.__getitem__)
    lengths[long] += lengths[short] - 1
    axes = [axis for axis in range(len(lengths)) if axis != short]
    turn = [f"if (i{long} >= 0 && i{long} < {parts.shape[long]}) {add}", f"i{long}--;"]
    body = _counters("t", lengths, axes) + loop(f"i{short}", lengths[short], turn)
    return Kernel(title, [parts, target], math.prod(lengths[axis] for axis in axes), body)


# The CUDA back end's registry. An operation that is not here or in a loop runs in NumPy.
LOWERINGS: dict[Primitive, Callable[[Step, View], Kernel]] = {
    matmul: _product,
    overlap_add: _overlap,
    indexing.in_range: _check,
    indexing.gather: _indexed,
    indexing.scatter: _indexed,
    reduction.argmax: _scan,
    reduction.argmin: _scan,
    reduction.cumsum: _scan,
    reduction.cumprod: _scan,
}
