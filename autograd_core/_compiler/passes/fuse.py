"""Gathers elementwise operations into groups that each become one loop."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from ..._ir.function import Value
from ..._ops import reduction
from ..._ops.elementwise import Elementwise, cast, where
from ..._ops.results import each
from ..program import Program

REDUCTIONS = (
    reduction.reduce_sum,
    reduction.reduce_prod,
    reduction.reduce_max,
    reduction.reduce_min,
)


@dataclass(eq=False, slots=True)
class Group:
    """Values computed together. With a `shape` it is a loop, which may end in a reduction."""

    position: int
    shape: tuple[int, ...] | None
    values: list[Value] = field(default_factory=list)
    stored: set[Value] = field(default_factory=set)  # those that are needed outside the group


def is_native(value: Value) -> bool:
    """Whether C has the types of this value and its operands: all but half and long double."""
    return all(x.dtype.char not in "eg" for x in (*each(value.spec), *value.inputs))


def expression(value: Value) -> str | None:
    """The C expression for an elementwise value, if it has one."""
    if not isinstance(value.op, Elementwise) or not is_native(value):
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


def fuse(program: Program, longest: int) -> list[Group]:
    """Walking backwards, each elementwise value joins the loop that is the first to need it."""
    users: dict[Value, list[Group]] = {}
    outputs = set(program.outputs.values())
    groups = []
    for position, value in reversed(list(enumerate(program.values))):
        needed_by = users.pop(value, [])
        group = min(needed_by, key=lambda user: user.position, default=None)
        is_elementwise = expression(value) is not None
        joins = is_elementwise and group is not None and group.shape == value.shape
        if group is None or not joins or len(group.values) >= longest:
            reduces = value.op in REDUCTIONS and is_native(value)
            shape = value.inputs[0].shape if reduces else value.shape if is_elementwise else None
            group = Group(position, shape)
            groups.append(group)
        if not group.values or value in outputs or any(user is not group for user in needed_by):
            group.stored.add(value)
        group.values.append(value)
        for source in value.inputs:
            users.setdefault(source, []).append(group)
    for group in groups:
        group.values.reverse()
    return groups[::-1]
