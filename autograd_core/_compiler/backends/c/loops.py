"""A fused group as one nest of loops, whose innermost the C compiler vectorises."""

from __future__ import annotations

import math
import re

import numpy as np

from ...._ops import reduction
from ...passes.schedule import Step
from .kernel import Kernel, loop, nest, part_count, shared_nest, vector_nest, without_denormals
from .statements import Total, statements

_CALL = re.compile(r"\b(?!fabs|sqrt|ag_chain|sizeof)\w+\(")
_CALL_COST = 16  # in plain operations
_FLUSHED_FROM = 256  # elements


def loop_kernel(step: Step, state: set[int], inline_constants: bool, threads: int) -> Kernel:
    title, arguments, loops, before, body, total = statements(step, inline_constants)
    lengths = [length for length, _ in loops]
    weight = len(body) + len(before) + _CALL_COST * len(_CALL.findall("".join(body)))
    parts = part_count(lengths, weight, threads)
    if total is not None:
        number, size = total.pointer, total.value.size
        kept = [strides[number] != 0 for _, strides in loops]
        # Threads may share the outermost loop if each then has its own run of totals.
        if not (lengths[1:] and kept[0] and loops[0][1][number] * lengths[0] == size):
            parts = 1
        run = size // lengths[0] if parts > 1 else size
        reset = loop("i", run, [f"a{number}[{f'i0 * {run} + ' * (parts > 1)}i] = {total.start};"])
        lines = shared_nest(lengths[:1], reset, parts) if parts > 1 else reset
        lines += _reduction(total, lengths, kept, body, parts)
    else:
        lines = vector_nest(lengths, body, parts)
    lines = before + lines

    updates = any(view.buffer.slot in state for view in step.writes)
    all_single = all(value.dtype in (np.float32, bool) for value in step.values)
    if updates and step.values and all_single and math.prod(lengths) >= _FLUSHED_FROM:
        lines = without_denormals(lines)
    return Kernel(title, arguments, lines, parts, weight * (3 if lengths else 1))


def _reduction(
    total: Total, lengths: list[int], kept: list[bool], body: list[str], parts: int
) -> list[str]:
    """The loops that accumulate the totals."""
    op, term, element = total.value.op, total.term, total.element
    outer = max((axis + 1 for axis, is_kept in enumerate(kept) if is_kept), default=0)
    if outer == len(lengths):  # the innermost loop runs over the totals
        return vector_nest(lengths, [*body, f"{element} = {total.combined(element, term)};"], parts)

    setup, result = [f"{total.running_type} running = {total.start};"], "running"
    if op is reduction.reduce_sum:
        update, clauses = [f"running += {term};"], "reduction(+: running)"
    elif op is reduction.reduce_prod:
        update, clauses = [f"running *= {term};"], ""  # a product keeps its order
    else:
        beats, name = (">", "max") if op is reduction.reduce_max else ("<", "min")
        update = [f"running = {term} {beats} running ? {term} : running;"]
        clauses = f"reduction({name}: running)"
        if total.value.dtype.kind == "f":
            setup, update = [*setup, "int nans = 0;"], [*update, f"nans |= {term} != {term};"]
            clauses, result = f"{clauses} reduction(|: nans)", "(nans ? NAN : running)"

    inner = loop(f"i{len(lengths) - 1}", lengths[-1], body + update)
    inner = [f"#pragma omp simd {clauses}", *inner] if clauses else inner
    inner = nest(lengths[outer:-1], inner, first=outer)
    lines = [*setup, *inner, f"{element} = {total.combined(element, result)};"]
    return shared_nest(lengths[:outer], lines, parts)
