"""One kernel for small complex linear systems and determinants, which come to it as pairs.

As in linalg.py, it leaves a matrix that is nearly singular or not finite to NumPy, unless it is
`portable`. The algorithms are in complex_linalg.h.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ...._ir.function import Value
from ...._ops import linalg
from ...passes.schedule import Step
from .kernel import Kernel, loop, part_count, position, shared_nest
from .linalg import DOUBTFUL_PIVOT

_SYSTEMS = (linalg.solve, linalg.solve_triangular)
_DETERMINANTS = (linalg.det, linalg.slogdet)
_MOST_ROWS = 32  # and right-hand sides. Beyond that LAPACK is quicker
_MOST_REPEATED = 4  # rows of a matrix that is eliminated again for each of a stack of right sides


def has_complex_code(value: Value, portable: bool = False) -> bool:
    """Whether the kernel serves this `OnPairs` value."""
    op, inputs = value.op.original.op, value.inputs
    # The cofactors come from the inverse, so only NumPy has those of a singular matrix.
    is_known = op in (*_SYSTEMS, *_DETERMINANTS, linalg.inv) or (
        op is linalg.cofactors and len(inputs) == 1 and not portable
    )
    if not is_known or not all(value.op.is_paired) or not all(x.size for x in inputs):
        return False
    a, b = inputs[0].shape, inputs[-1].shape
    is_repeated = np.broadcast_shapes(a[:-3], b[:-3]) != a[:-3] and a[-2] > _MOST_REPEATED
    return portable or (max(b[-3:-1]) <= _MOST_ROWS and not is_repeated)


def complex_kernel(step: Step, threads: int, portable: bool = False) -> Kernel:
    original = step.values[0].op.original
    op, n = original.op, step.reads[0].shape[-2]
    stack = np.broadcast_shapes(*(view.shape[:-3] for view in step.reads))
    views = [view.broadcast(stack + view.shape[-3:]) for view in step.reads] + step.writes
    columns = 0 if op in _DETERMINANTS else step.reads[-1].shape[-2]
    width, out = n + columns, len(step.reads)
    # With its rows and columns reversed, a lower triangle is an upper one, and needs no exchange.
    r, c = (f"({n - 1} - {x})" if original.params.get("lower") else x for x in "rc")

    def given(number: int, *indices: object) -> str:
        counters = [*(f"i{axis}" for axis in range(len(stack))), *map(str, indices)]
        return f"a{number}[{position(views[number].strides, counters)}]"

    def own(part: int, first: int = n) -> str:
        return f"{('re', 'im')[part]}[r * {width} + {first} + c]"

    def each_element(count: int, statement: Callable[[int], str]) -> list[str]:
        return loop("r", n, loop("c", count, [statement(0), statement(1)]))

    def matrix(part: int) -> str:
        if op is not linalg.solve_triangular:
            return given(0, r, c, part)
        diagonal = f"c == r ? {1 - part} : " * original.params["unit_diagonal"]
        return f"c < r ? 0 : {diagonal}{given(0, r, c, part)}"

    def right_side(part: int) -> str:
        return given(1, r, "c", part) if op in _SYSTEMS else ("r == c", "0")[part]

    def result(part: int) -> str:
        if op is not linalg.cofactors:
            return f"{given(out, r, 'c', part)} = {own(part)};"
        turned = f"det[0] * {own(part)} {'-+'[part]} det[1] * {own(1 - part)}"
        return f"{given(out, 'c', 'r', part)} = ({turned}) * det[2];"

    work = f"{n}, {width}, re, im"
    eliminate = f"ag_complex_eliminate({work}, {DOUBTFUL_PIVOT})"
    body = each_element(n, lambda part: f"{own(part, 0)} = {matrix(part)};")
    body += each_element(columns, lambda part: f"{own(part)} = {right_side(part)};") * bool(columns)
    body += [f"{eliminate};" if portable else f"if ({eliminate}) return 1;"]
    if portable or op not in (*_SYSTEMS, linalg.inv):
        body += [f"double sizes[{n}], det[4];", f"ag_complex_determinant({work}, sizes, det);"]
    if op is linalg.slogdet:
        body += [f"{given(out + 1)} = det[3] + log(det[2]);"]
        body += [f"{given(out, part)} = det[{part}];" for part in (0, 1)]
    elif op is linalg.det:
        body += ["if (det[3] != 0) det[2] = exp(det[3] + log(det[2]));"]
        body += [f"{given(out, part)} = det[{part}] * det[2];" for part in (0, 1)]
    else:
        failures = [f"ag_any_not_finite({x}, {n * width})" for x in ("re", "im")]
        failures += ["det[3] != 0"] * (op is linalg.cofactors)
        body += [f"ag_complex_substitute({work});"]
        body += [f"if ({'det[2] == 0' if portable else ' || '.join(failures)}) return 1;"]
        body += each_element(columns, result)

    parts = part_count(stack, 16 * n * n * width + 400, threads)
    arrays = f"{'static ' * portable}double re[{n * width}], im[{n * width}];"
    lines = [arrays, *shared_nest(stack, body, parts), "return 0;"]
    title = f"{op.name} of complex {n} by {n} matrices"
    return Kernel(title, views, lines, parts, weight=100, can_fail=True, may_contract=True)
