"""The C of the steps that steer a program, over the pointers `{0}`, `{1}`, ... to their reads."""

import math
from collections.abc import Sequence

from ...._ir.function import Value
from ...._ir.higher_order import HigherOrder
from ...._ops.matmul import matmul
from ...passes.operations import is_native
from ...passes.schedule import Step
from ...passes.split_loop import SplitLoop


def has_control_flow(value: Value) -> bool:
    """Whether this is a loop or branch that C can run."""
    return isinstance(value.op, HigherOrder) and is_native(value)


def condition(step: Step) -> str:
    """The test of a `while` or an `if`."""
    if step.kind == "if":
        return "*{0}"
    if step.values[0].op.reverse:
        return "--*{0} >= 0"
    return "++*{0} < *{1}" + " && *{2}" * (len(step.reads) > 2)


def row_address(step: Step) -> str:
    return f"{{0}} + *{{1}} * {step.writes[0].size}"


def swap(kind: str, a: str, b: str) -> str:
    return f"{{ {kind} *held = {a}; {a} = {b}; {b} = held; }}"


def work(steps: Sequence[Step]) -> int:
    """About how many cycles these steps take, if each runs once."""
    total = 0
    for step in steps:
        size = max((view.size for view in step.reads + step.writes), default=0)
        if isinstance(step, SplitLoop):
            size = step.cycles
        elif step.kind == "kernel" and step.values[0].op is matmul:
            size += math.prod(step.writes[0].shape) * step.reads[0].shape[-1] // 16
        total += 4 + size * (step.kind in ("loop", "kernel"))
    return total


def indented(lines: list[str]) -> list[str]:
    """Indent lines by the blocks that their braces open."""
    found, depth = [], 0
    for line in lines:
        depth -= line.startswith("}")
        found.append("    " * depth + line)
        depth += line.endswith("{")
    return found
