"""The kernel for banded systems. The algorithm is in linalg.h.

As in linalg.py, it leaves a matrix that is nearly singular or not finite to SciPy, unless it is
`portable`.
"""

from __future__ import annotations

import math

from ...passes.schedule import Step
from .kernel import Kernel, loop, part_count, position, shared_nest
from .linalg import DOUBTFUL_PIVOT


def banded_kernel(step: Step, threads: int, portable: bool = False) -> Kernel:
    lower, upper = (step.values[0].params[name] for name in ("lower", "upper"))
    *stack, n, columns = step.writes[0].shape
    views = [view.broadcast((*stack, *view.shape[-2:])) for view in step.reads] + step.writes
    width = 2 * lower + upper + 1

    def given(number: int, row: str, column: str) -> str:
        counters = [*(f"i{axis}" for axis in range(len(stack))), row, column]
        return f"a{number}[{position(views[number].strides, counters)}]"

    is_inside = f"c <= {lower + upper} && r + c >= {lower} && r + c < {n + lower}"
    element = given(0, f"({lower + upper} - c)", f"(r + c - {lower})")
    own, sizes = f"x[r * {columns} + c]", f"{n}, {lower}, {upper}, {columns}"
    body = [
        *loop("r", n, loop("c", width, [f"a[r * {width} + c] = {is_inside} ? {element} : 0;"])),
        *loop("r", n, loop("c", columns, [f"{own} = {given(1, 'r', 'c')};"])),
        f"failed |= ag_solve_banded({sizes}, a, x, {0 if portable else DOUBTFUL_PIVOT});",
        *loop("r", n, loop("c", columns, [f"{given(2, 'r', 'c')} = {own};"])),
    ]
    parts = part_count(stack, 8 * n * (lower + 1) * (width + columns), threads)
    size = max(n * (width + columns), 1)
    lines = [
        f"static double a[{size}];" if portable else f"double *a = ag_allocate({size});",
        *["if (!a) return 1;"] * (not portable),
        f"double *x = a + {n * width};",
        "int failed = 0;",
        *(shared_nest(stack, body, parts) if math.prod(step.writes[0].shape) else []),
        *["free(a);"] * (not portable),
        "return failed;",
    ]
    title = f"solve_banded of {n} rows"
    return Kernel(title, views, lines, parts, weight=40, can_fail=True, may_contract=True)
