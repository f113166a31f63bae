"""A traced function as one portable C99 file, with the tensors that it reads written into it."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Callable
from typing import Any

import numpy as np

from ...._graph import Node
from ...._jit.arguments import describe
from ...._jit.guard import Guard
from ...._jit.trace import trace
from ...._numpy_api.tensor import as_tensor
from ...._ops.matmul import matmul
from ...._transforms.no_grad import no_grad
from ...memory import Buffer, View
from ...passes.fuse import fuse, is_native
from ...passes.plan import plan
from ...passes.schedule import Schedule, Step
from ...passes.simplify import lower
from .helpers import as_portable, definitions_for
from .kernel import Kernel, block, c_type, literal, nest
from .products import one_element
from .source import step_kernel

_MOST_STEPS = 10_000


def to_c(f: Callable[[Any], Any], example: Any, name: str = "predict") -> str:
    """Portable C99 for `int name(const T *input, U *output)`, which computes `f` of one array.

    Shapes and types are those of `example`, and outside tensors are frozen as they are now. The
    code needs only the C library. It returns 0, or 1 if an index is out of range.

    >>> "int twice(const double *input, double *output)" in to_c(lambda x: 2 * x, [1.0], "twice")
    True
    """
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name):
        raise ValueError(f"name={name!r} is not a C identifier. Use letters, digits and _.")
    array = as_tensor(example).numpy()
    guard = Guard([f])
    with no_grad():
        traced = trace(f, describe((array,), {}, ()))
    guard.settle(0)
    if traced.structure is not None or not isinstance(traced.results[0], Node):
        raise TypeError("to export a function, it must return one array computed from its input.")
    if traced.assigned or any(use.is_written for use in traced.values):
        raise ValueError(
            "a function that draws random numbers or writes to a tensor cannot be exported. "
            "Export only what computes the output, such as a model in eval mode."
        )

    (result,) = traced.results
    weights = {slot: use.before for slot, use in enumerate(traced.values, 2) if use.before}
    inputs = {0: traced.data[0], **weights}
    program = lower(traced.scope, inputs, {1: result}, traced.checks, set(), len(inputs) + 1)
    planned = plan(program, Schedule(program, fuse(program, 64)), share=False)
    if len(planned.steps) > _MOST_STEPS:
        raise ValueError(f"this takes over {_MOST_STEPS:,} loops. Use whole-array operations.")

    arrays = _Arrays(weights)
    functions, calls = [], []
    for number, step in enumerate(planned.steps):
        op = step.values[0].op if step.values else None
        is_product = op is matmul and is_native(step.values[0]) and step.values[0].dtype.kind != "b"
        if step.kind == "host" and op is not None and not is_product:
            raise ValueError(
                f"{op.name} of {step.values[0].dtype} has no C form, so it cannot be exported. "
                "Compute that part outside the exported function."
            )
        kernel = _plain_product(step) if is_product else step_kernel(step, set(), True, 1)
        functions.append(_function(f"step{number}", kernel, step))
        call = f"step{number}({', '.join(map(arrays.address, kernel.arguments))})"
        calls.append(f"if ({call}) return 1;" if kernel.can_fail else f"{call};")

    head = f"int {name}(const {c_type(array.dtype)} *input, {c_type(result.value.dtype)} *output)"
    code = "\n\n".join([*functions, "\n".join(block(head, [*calls, "return 0;"]))])
    code = as_portable(code)
    opening = (
        f"// {head};\n"
        f"// input has shape {array.shape} and output has shape {result.value.shape}, row by row.\n"
        "// Link with -lm. It works in static memory, so call it from one thread at a time.\n\n"
        "#include <math.h>\n#include <stdint.h>"
    )
    parts = [opening, *arrays.declarations(), definitions_for(code, portable=True), code]
    return "\n\n".join(filter(None, parts)) + "\n"


class _Arrays:
    """Names each buffer when it is first used."""

    def __init__(self, weights: dict[int, Node]) -> None:
        self.weights = weights
        self.names: dict[Buffer, str] = {}
        self.constants: list[str] = []
        self.temporaries: list[str] = []

    def address(self, view: View) -> str:
        buffer = view.buffer
        if buffer not in self.names:
            self.names[buffer] = self._declared(buffer)
        return self.names[buffer] + (f" + {view.offset}" if view.offset else "")

    def _declared(self, buffer: Buffer) -> str:
        if buffer.slot in (0, 1):
            return "output" if buffer.slot else "input"
        kind, size = c_type(buffer.dtype), max(buffer.size, 1)
        node = self.weights.get(buffer.slot or 0)
        data = buffer.data if node is None else node.value
        if data is None:
            name = f"work{len(self.temporaries)}"
            self.temporaries.append(f"static {kind} {name}[{size}];")
            return name
        label = re.sub(r"[^A-Za-z0-9]", "_", getattr(node, "name", None) or "constant")[:30]
        name = f"c{len(self.constants)}_{label}"
        numbers = [literal(x, buffer.dtype, bare=True) for x in np.ravel(data).tolist()] or ["0"]
        rows = (", ".join(numbers[i : i + 6]) + "," for i in range(0, len(numbers), 6))
        body = textwrap.indent("\n".join(rows), "    ")
        self.constants.append(
            f"// shape {data.shape}\nstatic const {kind} {name}[{size}] = {{\n{body}\n}};"
        )
        return name

    def declarations(self) -> list[str]:
        return [*self.constants, "\n".join(self.temporaries)]


def _plain_product(step: Step) -> Kernel:
    (a, b, out), body = one_element(step)
    return Kernel(f"matmul {a.shape} @ {b.shape}", [a, b, out], nest(out.shape, body))


def _function(name: str, kernel: Kernel, step: Step) -> str:
    written = {view.buffer for view in step.writes}
    pointers = [
        f"{'const ' * (view.buffer not in written)}{c_type(view.dtype)} *a{i}"
        for i, view in enumerate(kernel.arguments)
    ]
    head = f"static {'int' if kernel.can_fail else 'void'} {name}({', '.join(pointers)})"
    body = [line for line in kernel.body if "#pragma" not in line]
    return "\n".join([f"// {kernel.title}", *block(head, body)])
