"""A convolution as two kernels: the sums, and one that packs filters or unpacks their gradient."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ...._core import Spec
from ...._ir.editing import Builder
from ...._ir.function import Value
from ...._ops import shape
from ...._ops.conv import CONVOLUTIONS, FEATURES, FILTERS, IMAGES, space_of, with_result
from ...memory import View
from ...passes.operations import Unlisted
from ...passes.schedule import Step
from .conv_direct import Direct
from .conv_panels import Problem
from .conv_winograd import Winograd, suits_winograd
from .kernel import Kernel, loop, without_denormals


class Stage(Unlisted):
    """An operation that is never evaluated. Its `value(*reads, write, threads)` is its kernel."""

    def __init__(self, name: str, result: Spec, kernel: Callable[..., Kernel]) -> None:
        super().__init__(name, kernel, lambda *_: result)


def stage_kernel(step: Step, threads: int) -> Kernel:
    kernel = step.values[0].op.value(*step.reads, *step.writes, threads)
    if threads == 1 and kernel.parts > 1:
        kernel = kernel._replace(body=loop("part", kernel.parts, kernel.body), parts=1)
    is_single = step.values[0].dtype == np.float32
    return kernel._replace(body=without_denormals(kernel.body) if is_single else kernel.body)


def conv_form(builder: Builder, value: Value) -> Value | None:
    """There are kernels for float32 and float64 in one or two dimensions."""
    role, rank = CONVOLUTIONS.index(value.op), len(value.shape) - 3
    if value.dtype.char not in "fd" or rank > 2:
        return None
    arrays = with_result(role, value.inputs, value)
    specs = [_in_two_dimensions(r, x) for r, x in enumerate(arrays)]
    # The filters' gradient is the same sum whether it runs over the places of y or those of x.
    # The second has more to pack, but fills the vectors where y has few channels.
    sides = [False, True] if role == FILTERS else [role == IMAGES]
    problems = [_problem(specs, value.params, is_transposed) for is_transposed in sides]
    methods: list[Direct | Winograd] = [Direct(problem) for problem in problems]
    methods += [Winograd(problem) for problem in problems[:1] if suits_winograd(problem)]
    method = min(methods, key=lambda x: x.work * (1.5 if x.problem is not problems[0] else 1))
    problem, panels, name = method.problem, method.panels, value.op.name
    source, result = (FEATURES, IMAGES) if problem.is_transposed else (IMAGES, FEATURES)

    def operand(r: int) -> Value:
        x = (
            arrays[r]
            if rank == 2
            else builder.apply(shape.reshape, arrays[r], shape=specs[r].shape)
        )
        # Depthwise sums load each vector of the source many times, so it had better be dense.
        is_copied = problem.is_depthwise and r != FILTERS
        return builder.apply(shape.copy, x, order="C") if is_copied else x

    def oriented(w: View) -> View:
        return method.oriented(w.transposed((0, 2, 1, 3, 4)) if problem.is_transposed else w)

    def pack(w: View, packed: View, threads: int) -> Kernel:
        return panels.moving(oriented(w), packed, method.pack, threads)

    def partial_sums(x: View, y: View, packed: View, threads: int) -> Kernel:
        return method.filters(x, packed, y, threads)

    def unpack(packed: View, w: View, threads: int) -> Kernel:
        return panels.moving(oriented(w), packed, method.unpack, threads)

    if role == FILTERS:
        copies = Spec((method.copies, panels.total), value.dtype)
        sums = builder.apply(Stage(name, copies, partial_sums), operand(source), operand(result))
        found = builder.apply(Stage("unpack_filters", specs[role], unpack), sums)
    else:
        packing = Stage("pack_filters", Spec((panels.total,), value.dtype), pack)
        packed = builder.apply(packing, operand(FILTERS))
        found = builder.apply(Stage(name, specs[role], method.results), operand(source), packed)
    return found if rank == 2 else builder.apply(shape.reshape, found, shape=value.shape)


def _in_two_dimensions(role: int, x: Value) -> Spec:
    at = 3 if role == FILTERS else 1
    return Spec((*x.shape[:at], *[1] * (5 - len(x.shape)), *x.shape[at:]), x.dtype)


def _problem(specs: list[Spec], params: dict[str, Any], is_transposed: bool) -> Problem:
    x, w, y = specs
    source, result = (y, x) if is_transposed else (x, y)
    neutral = {"stride": 1, "dilation": 1, "before": 0}
    return Problem(
        *(x.dtype, x.shape[0], w.shape[0], source.shape[-1], result.shape[-1]),
        *(space_of(IMAGES, source), space_of(IMAGES, result), space_of(FILTERS, w)),
        **{name: (number, *params[name])[-2:] for name, number in neutral.items()},
        is_transposed=is_transposed,
    )
