"""A convolution as two kernels: the sums, and one that packs filters or unpacks their gradient."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ...._core import Spec
from ...._ir.editing import Builder
from ...._ir.function import Value
from ...._ops import shape
from ...._ops.conv import CONVOLUTIONS, FEATURES, FILTERS, IMAGES, ROLES, with_result
from ...memory import View
from ...passes.expand import traced
from ...passes.operations import Unlisted
from ...passes.schedule import Step
from .conv_direct import Direct, padded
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
    # One dimension is taken as two, of which the first has length 1.
    axes = [3 if r == FILTERS else 1 for r in ROLES]
    arrays = with_result(role, value.inputs, value)
    shapes = [
        (*x.shape[:a], *[1] * (2 - rank), *x.shape[a:]) for x, a in zip(arrays, axes, strict=True)
    ]
    specs = [Spec(dims, value.dtype) for dims in shapes]
    method = _best_method(role, specs, value.params)
    problem, panels, name = method.problem, method.panels, value.op.name
    source, result = (FEATURES, IMAGES) if problem.is_transposed else (IMAGES, FEATURES)

    def operand(r: int) -> Value:
        x = arrays[r] if rank == 2 else builder.apply(shape.reshape, arrays[r], shape=shapes[r])
        if r == source and problem.margins:
            widths = [(0, 0), *problem.margins, (0, 0), (0, 0)]
            return traced(builder, lambda x: np.pad(x, widths), x)[0]
        # Depthwise sums load each vector of the source many times, so it had better be dense.
        is_copied = problem.is_depthwise and r == source
        return builder.apply(shape.copy, x, order="C") if is_copied else x

    def oriented(w: View) -> View:
        return w.transposed((0, 2, 1, 3, 4)) if problem.is_transposed else w

    def pack(w: View, packed: View, threads: int) -> Kernel:
        return method.pack(oriented(w), packed, threads)

    def partial_sums(x: View, y: View, packed: View, threads: int) -> Kernel:
        return method.filters(x, packed, y, threads)

    def unpack(packed: View, w: View, threads: int) -> Kernel:
        return method.unpack(packed, oriented(w), threads)

    if role == FILTERS:
        copies = Spec((method.copies, panels.total), value.dtype)
        sums = builder.apply(Stage(name, copies, partial_sums), operand(source), operand(result))
        found = builder.apply(Stage("unpack_filters", specs[role], unpack), sums)
    else:
        packing = Stage("pack_filters", Spec((method.packed_size,), value.dtype), pack)
        packed = builder.apply(packing, operand(FILTERS))
        found = builder.apply(Stage(name, specs[role], method.results), operand(source), packed)
    return found if rank == 2 else builder.apply(shape.reshape, found, shape=value.shape)


def _best_method(role: int, specs: list[Spec], params: dict[str, Any]) -> Direct | Winograd:
    plain = _problem(specs, params, is_transposed=role == IMAGES)
    problems = {plain: 1.0}  # and by how much each must be less work, for what it has to copy
    if role == FILTERS:
        # The same sum can run over the places of x, which fills vectors where y has few channels.
        problems[_problem(specs, params, is_transposed=True)] = 1.5
    # Large filters have so many regions at the edges that it is quicker to multiply zeros there.
    problems = {padded(x): 1.25 * factor for x, factor in problems.items()} | problems
    costs: dict[Direct | Winograd, float] = {}
    for problem, factor in problems.items():
        direct = Direct(problem)
        costs[direct] = factor * (direct.work + direct.waste(role == FILTERS))
    if suits_winograd(plain):
        winograd = Winograd(plain)
        costs[winograd] = winograd.work
    return min(costs, key=costs.__getitem__)


def _problem(specs: list[Spec], params: dict[str, Any], is_transposed: bool) -> Problem:
    x, w, y = specs
    source, result = (y, x) if is_transposed else (x, y)
    neutral = {"stride": 1, "dilation": 1, "before": 0}
    stride, dilation, before = ((n, *params[name])[-2:] for name, n in neutral.items())
    channels = w.shape[0], source.shape[-1], result.shape[-1]
    sizes = source.shape[1:3], result.shape[1:3], w.shape[3:]
    return Problem(x.dtype, x.shape[0], *channels, *sizes, stride, dilation, before, is_transposed)
