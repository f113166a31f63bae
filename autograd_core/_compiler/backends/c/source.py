"""Assembles a plan's kernels, and the function that calls them in order, into one C file."""

from __future__ import annotations

from dataclasses import dataclass, field

from ...._ops.matmul import matmul
from ...memory import View
from ...passes.plan import Plan
from .helpers import definitions_for
from .kernel import Kernel, block, c_type
from .lowerings import step_kernel
from .machine import thread_count
from .own_code import INCLUDES, Definition, definitions

_LISTED_CALLS = 300  # beyond this, calls are read from a table, which costs no compile time

_RUN = """\
// Runs the steps from `start` on, `times` times. Gives 0, or 1 plus the number of a step that NumPy
// must take: an operation with no C form, or a check that has failed.
long run(char **memory, long start, long times) {
    long stop = 0;
    while (times-- && !(stop = steps(memory, start))) {}
    return stop;
}
"""


class TooLongError(Exception):
    """The C compiler would take too long over this source."""


@dataclass
class Source:
    """`memory` has the plan's slots, then `table`, then the function that runs parts on threads."""

    text: str = ""
    table: list[int] = field(default_factory=list)
    is_threaded: bool = False
    own: list[Definition] = field(default_factory=list)


def generate(plan: Plan, inline_constants: bool, most_weight: float) -> Source:
    table_slot = plan.program.slots + 1 + len(plan.scratch)
    # BLAS keeps its own threads spinning, and they would compete with ours for the cores.
    uses_blas = any(s.kind == "host" and s.values[0].op is matmul for s in plan.steps)
    threads = 1 if uses_blas else thread_count()
    functions: dict[str, int] = {}
    kernels: list[Kernel] = []
    calls: list[tuple[int, list[View]] | None] = []
    weight = 0
    for step in plan.steps:
        if step.kind == "host":
            calls.append(None)
            continue
        kernel = step_kernel(step, plan.program.state, inline_constants, threads)
        number = functions.setdefault(_function(kernel), len(functions))
        if number == len(kernels):
            kernels.append(kernel)
            weight += kernel.weight
            if weight > most_weight:
                raise TooLongError
        calls.append((number, kernel.arguments))

    source = Source(is_threaded=any(kernel.parts > 1 for kernel in kernels))
    if len(calls) <= _LISTED_CALLS:
        body = _listed(calls, kernels)
    else:
        body = _tabled(calls, kernels, table_slot, source.table)
    if source.is_threaded:
        signature = "void (*)(void (*)(long, void **), long, void **)"
        body.insert(0, f"__auto_type in_parallel = ({signature})memory[{table_slot + 1}];")
    parts = [text.replace("@name", f"kernel{number}") for text, number in functions.items()]
    parts += ["\n".join(block("static long steps(char **memory, long start)", body)), _RUN]
    code = "\n\n".join(parts)
    source.own = definitions(plan.steps)
    own = [found.text for found in source.own]
    source.text = "\n\n".join(filter(None, [INCLUDES, definitions_for(code), *own, code]))
    return source


def _function(kernel: Kernel) -> str:
    """The definition, with `@name` for its name, so that equal kernels have equal text."""
    pointers = [f"{c_type(v.dtype)} *restrict a{i}" for i, v in enumerate(kernel.arguments)]
    parameters = ", ".join(["long part"] * (kernel.parts > 1) + pointers)
    attribute = "ag_contracted" if kernel.may_contract else "ag_kernel"
    head = f"static {attribute} {'int' if kernel.can_fail else 'void'} @name({parameters})"
    lines = [f"// {kernel.title}", *block(head, kernel.body)]
    if kernel.parts > 1:
        unpacked = ", ".join(f"a[{i}]" for i in range(len(pointers)))
        lines.append(f"static void @name_part(long part, void **a) {{ @name(part, {unpacked}); }}")
    return "\n".join(lines)


def _call(number: int, kernel: Kernel, addresses: list[str], stop: str) -> str:
    pointers = ", ".join(f"(void *)({address})" for address in addresses)
    if kernel.parts > 1:
        return f"in_parallel(kernel{number}_part, {kernel.parts}, (void *[]){{{pointers}}});"
    call = f"kernel{number}({pointers})"
    return f"if ({call}) return {stop};" if kernel.can_fail else f"{call};"


def _listed(calls: list[tuple[int, list[View]] | None], kernels: list[Kernel]) -> list[str]:
    lines = ["case 0:"]
    for position, call in enumerate(calls):
        if call is None:
            lines += [f"    return {position + 1};", f"case {position + 1}:"]
        else:
            starts = (view.start for view in call[1])
            addresses = [f"memory[{slot}]" + (f" + {at}" if at else "") for slot, at in starts]
            lines.append(f"    {_call(call[0], kernels[call[0]], addresses, str(position + 1))}")
    return [*block("switch (start)", [*lines, "    break;"]), "return 0;"]


def _tabled(
    calls: list[tuple[int, list[View]] | None], kernels: list[Kernel], slot: int, table: list[int]
) -> list[str]:
    """The table has where each step's entry starts: its kernel, then (slot, offset) pairs."""
    table += [0] * len(calls)
    for position, call in enumerate(calls):
        table[position] = len(table)
        table += [-1] if call is None else [call[0], *(n for v in call[1] for n in v.start)]
    cases = []
    for number, kernel in enumerate(kernels):
        pairs = range(1, 2 * len(kernel.arguments), 2)
        addresses = [f"memory[entry[{i}]] + entry[{i + 1}]" for i in pairs]
        cases.append(f"case {number}: {_call(number, kernel, addresses, 'step + 1')} break;")
    dispatch = block("switch (entry[0])", [*cases, "default: return step + 1;"])
    return [
        f"const int64_t *table = (int64_t *)memory[{slot}];",
        *block(
            f"for (long step = start; step < {len(calls)}; step++)",
            ["const int64_t *entry = table + table[step];", *dispatch],
        ),
        "return 0;",
    ]
