"""What a loop can compute, what is only a view, and the operations that fusion itself brings in."""

from __future__ import annotations

import functools
import re
from itertools import chain
from typing import Any, NoReturn

import numpy as np

from ..._core import Primitive, select
from ..._ir.function import Function, Value
from ..._ops import indexing, reduction, shape, slicing
from ..._ops.elementwise import Elementwise, cast, where
from ..._ops.windows import windows

REDUCTIONS = (
    reduction.reduce_sum,
    reduction.reduce_prod,
    reduction.reduce_max,
    reduction.reduce_min,
)
CALL = re.compile(r"\b(?!fabs|sqrt|ag_chain|ag_clamp|ag_pick|sizeof)\w+(?:\{f\})?\(")
CALL_COST = 16  # in plain operations
WORK_IN_A_PART = 1 << 16  # operations that are worth giving to another thread
LARGE = 1 << 13  # elements. The passes that save loads are not even imported for less.
_FOREIGN = frozenset("egFDG")
FEWEST_SHARED_TERMS = 64  # in each total, for threads to share its terms


def _never_run(*inputs: Any, **params: Any) -> NoReturn:
    raise NotImplementedError("this operation exists only between fusion and scheduling.")


class Unlisted(Primitive):
    def __post_init__(self) -> None:
        """No trace holds it, so it is left out of `PRIMITIVES`."""


class UnlistedElementwise(Unlisted, Elementwise):
    pass


# An array of disjoint `boxes`. Each input is a `move`, which a loop writes straight into its box.
assemble = Unlisted("assemble", _never_run, _never_run)
move = UnlistedElementwise("copy", _never_run, code={"fiub": "{x}"})
# A view that has its input in `box`. What a loop reads from the rest of it is arbitrary.
placed = Unlisted("placed", _never_run, _never_run)
# The first input inside `box`, and the second outside.
within = UnlistedElementwise(
    "within",
    _never_run,
    code={"f": "ag_pick{f}({inside}, {x}, {y})", "iub": "{inside} ? {x} : {y}"},
)

# Operations that only change how memory is read.
VIEWS = {
    select,
    shape.transpose,
    shape.broadcast_to,
    shape.reshape,
    slicing.get_slice,
    windows,
    indexing.diagonal,
    placed,
}


def is_native(value: Value) -> bool:
    """Whether C has the types of this value and its operands: not half, long or complex."""
    return _FOREIGN.isdisjoint([x.dtype.char for x in (*(value.results or [value]), *value.inputs)])


def is_split(dtype: np.dtype[Any]) -> bool:
    """Whether this is a complex type whose parts C has a type for."""
    return dtype.char in "FD"


def has_complex(function: Function) -> bool:
    """Whether it has a value to split, also inside its loops and branches."""
    return any(is_split(x.dtype) for x in chain(function.inputs, function.all_values()))


def expression(value: Value) -> str | None:
    """The C expression for an elementwise value, if it has one."""
    if not isinstance(value.op, Elementwise):
        return None
    for x in value.inputs:
        if x.dtype is not value.dtype:
            return _mixed_expression(value)
    return None if value.dtype.char in _FOREIGN else value.op.code.get(value.dtype.kind)


def _mixed_expression(value: Value) -> str | None:
    if not is_native(value):
        return None
    if value.op is cast:
        source = value.inputs[0].dtype
        if source.kind == "f" and value.dtype.kind in "iu":  # undefined in C if out of range
            is_wide = value.dtype in (np.uint64, np.uint32)
            return (
                None if is_wide else f"({{T}})ag_to_int{max(8 * value.dtype.itemsize, 32)}({{x}})"
            )
        return cast.code[value.dtype.kind]
    # An expression is written for operands of one type. A user's must also give that type.
    operands = value.inputs[1:] if value.op is where else value.inputs
    dtypes = {x.dtype for x in (operands if value.op.builtin else (value, *operands))}
    return value.op.code.get(dtypes.pop().kind) if len(dtypes) == 1 else None


def cost(value: Value) -> int:
    """About how many plain operations a loop spends on each element of this value."""
    return _cost(expression(value) or "") if value.op.builtin else CALL_COST


@functools.cache
def _cost(code: str) -> int:
    if CALL.search(code):
        return CALL_COST
    return 8 if "/" in code or "sqrt" in code else 4 if "ag_" in code else 1


def loop_shape(value: Value) -> tuple[int, ...] | None:
    """The shape of the loop that can compute this value, if there is one."""
    if value.op in REDUCTIONS:
        return value.inputs[0].shape if is_native(value) else None
    return None if expression(value) is None else value.shape
