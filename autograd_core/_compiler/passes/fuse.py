"""Gathers elementwise operations and reductions into groups that each become one loop."""

from __future__ import annotations

import math
from collections.abc import Container
from dataclasses import dataclass, field
from typing import NamedTuple

from ..._ir.function import Function, Value
from ..memory import Shape
from ..program import Program
from .operations import (
    FEWEST_SHARED_TERMS,
    LARGE,
    REDUCTIONS,
    VIEWS,
    assemble,
    loop_shape,
)
from .pieces import Pieces
from .slopes import move_slopes
from .unroll import unroll

_FARTHEST = 8  # steps that a loop moves back to join another, which bounds the memory it ties up
_MOST_TRIED = 3  # of the loops that it could join
_UNTHREADED = 1 << 12  # elements


@dataclass(eq=False, slots=True)
class Group:
    """Values computed together. With a `shape` it is a loop, and any reductions are over `axes`."""

    position: int
    shape: Shape | None
    values: list[Value] = field(default_factory=list)
    stored: set[Value] = field(default_factory=set)  # those that are needed outside the group
    axes: Shape | None = None
    unrolled: int = 0  # how many of the values come from `unroll`

    @property
    def length(self) -> int:
        """`unroll` limits its own share."""
        return len(self.values) - self.unrolled


class Fused(NamedTuple):
    """The groups in running order, and what now computes each output of the program."""

    groups: list[Group]
    outputs: dict[Value, Value]


def fuse(program: Program, longest: int) -> Fused:
    """With a `longest` of 1 nothing is fused, which keeps the number of different kernels small."""
    function = program.function
    is_large = longest > 1 and any(x.size >= LARGE for x in (*function.inputs, *function.values))
    if is_large:
        from .align import aligned
        from .recompute import recompute
        from .sums import with_joined_sums

        function = with_joined_sums(function)
    function, unrolled = unroll(function) if longest > 1 else (function, set())
    pieces = Pieces(function, unrolled, fuses=longest > 1)
    function, unrolled = pieces.function, {pieces.new.get(x, x) for x in unrolled}
    if is_large:
        function, unrolled = aligned(function, unrolled)
    outputs = dict(zip(program.function.outputs, function.outputs, strict=True))

    bases = {x: x for x in function.inputs}  # the value whose memory each one is a view of
    for value in function.values:
        bases[value] = bases[value.inputs[0]] if value.op in VIEWS else value
    groups = _with_consumers(function, bases, unrolled, longest)
    states = {
        bases[outputs[value]]: program.inputs[slot]
        for slot, value in program.outputs.items()
        if slot in program.state and slot in program.inputs
    }
    groups = _with_siblings(groups, bases, states, longest)
    loops, fixed = [group.values for group in groups], unrolled.union(states.values())
    if longest > 1:
        move_slopes(function, loops, unrolled)
    recomputed = recompute(function, loops, bases, fixed) if is_large else set()
    groups = [group for group in groups if group.values]
    return Fused(_with_views(groups, function, recomputed), outputs)


def _with_consumers(
    function: Function, bases: dict[Value, Value], unrolled: set[Value], longest: int
) -> list[Group]:
    """Walking backwards, each elementwise value joins the loop that is the first to need it.

    If that is far off, one that frees memory does not wait for it.
    """
    first_use: dict[Value, tuple[float, Group | None]] = {}
    nearest: dict[Shape | None, Group] = {}  # since the last step that is not a loop
    groups = []
    passed = 0  # such steps so far
    passed_at: dict[Group, int] = {}
    for position, value in reversed(list(enumerate(function.values))):
        if value.op is None or value.op in VIEWS:
            continue
        needed_at, group = first_use.pop(value, (math.inf, None))
        dims, axes = loop_shape(value), value.params["axes"] if value.op in REDUCTIONS else None
        if group and (group.shape != dims or axes is not None):
            group = None
        if group and passed - passed_at[group] > _FARTHEST and _frees(value, bases, first_use):
            group = None
        # The components of one array need not share any operand, but they belong in one loop.
        if value in unrolled and (near := nearest.get(dims)) and near.position < needed_at:
            agrees = axes is None or near.axes in (None, axes)
            group = near if near.unrolled and agrees else group
        if group is None or dims is None or group.length >= longest:
            group = nearest[dims] = Group(position, dims)
            groups.append(group)
            passed_at[group] = passed
        if dims is None and value.op is not assemble:
            nearest.clear()
            passed += 1
        group.values.append(value)
        group.axes = group.axes if axes is None else axes
        group.unrolled += value in unrolled
        for source in value.inputs:
            base = bases[source]  # which must be complete before a view of it is read
            use = (group.position, group) if base is source else (group.position - 0.5, None)
            if use[0] < first_use.get(base, (math.inf,))[0]:
                first_use[base] = use
    for group in groups:
        group.values.reverse()
    return groups[::-1]


def _frees(value: Value, bases: dict[Value, Value], needed_later: Container[Value]) -> bool:
    """Whether this large value is the last to use several arrays of its size."""
    operands = {bases[x] for x in value.inputs if bases[x].op and bases[x].size >= value.size}
    return value.size >= LARGE and sum(x not in needed_later for x in operands) > 1


def _with_siblings(
    groups: list[Group], bases: dict[Value, Value], states: dict[Value, Value], longest: int
) -> list[Group]:
    """Walking forwards, each loop joins a recent one that made or read one of its operands.

    The loops that write the two halves of an array of pairs join too.
    """
    pairs = {
        x: whole for group in groups if _is_pairs(whole := group.values[0]) for x in whole.inputs
    }
    merged: list[Group] = []
    homes: dict[Value, Group] = {}
    seen_in: dict[Value, list[Group]] = {}
    for group in groups:
        operands = {x for value in group.values for x in value.inputs}.difference(group.values)
        shared = [x for x in operands if x.shape == group.shape and x.data is None]
        shared += [pairs[value] for value in group.values if value in pairs]
        earlier = {other for x in shared for other in seen_in.get(x, [])[-_MOST_TRIED:]}
        for other in sorted(earlier, key=lambda x: -x.position)[:_MOST_TRIED]:
            if (
                len(merged) - other.position <= _FARTHEST
                and other.length + group.length <= longest
                and _share_a_loop(other, group)
                and all(_is_ready(x, bases[x], homes.get(bases[x]), other) for x in operands)
                and _updates_in_place(group, other, other is merged[-1], bases, states)
            ):
                other.values += group.values
                other.axes = other.axes if group.axes is None else group.axes
                other.unrolled += group.unrolled
                break
        else:
            other, group.position = group, len(merged)
            merged.append(group)
        homes.update(dict.fromkeys(group.values, other))
        for value in (*shared, *group.values) if group.shape is not None else ():
            seen_in.setdefault(value, []).append(other)
    return merged


def _is_pairs(value: Value) -> bool:
    if value.op is not assemble or value.shape[-1:] != (2,):
        return False
    return [len(box[-1]) for box in value.params["boxes"]] == [1, 1]


def _share_a_loop(a: Group, b: Group) -> bool:
    if a.shape != b.shape or a.shape is None or 0 in a.shape:
        return False
    if a.axes == b.axes or (a.axes is not None and b.axes is not None):
        return a.axes == b.axes
    # Threads can share a loop that reduces its outermost axis only if it has many terms.
    axes = a.axes or b.axes or ()
    is_shared = math.prod(a.shape[axis] for axis in axes) >= FEWEST_SHARED_TERMS
    is_shared = is_shared and not (a.unrolled or b.unrolled)
    return 0 not in axes or is_shared or math.prod(a.shape) <= _UNTHREADED


def _is_ready(operand: Value, base: Value, home: Group | None, loop: Group) -> bool:
    if home is loop:
        return operand is base and operand.op not in REDUCTIONS
    return home is None or home.position < loop.position


def _updates_in_place(
    group: Group,
    other: Group,
    is_adjacent: bool,
    bases: dict[Value, Value],
    states: dict[Value, Value],
) -> bool:
    """Whether the states that either loop writes could still be overwritten if they were joined."""
    if not is_adjacent and any(value in states for value in group.values):
        return False
    values = other.values + group.values
    old = {states[value] for value in values if value in states}
    if old and (other.axes is None) != (group.axes is None):
        return False
    return not any(bases[x] in old and bases[x] is not x for value in values for x in value.inputs)


def _with_views(
    groups: list[Group], function: Function, recomputed: Container[Value]
) -> list[Group]:
    """Put each view and constant just ahead of its first use, and note what must be stored."""
    homes = {value: group for group in groups for value in group.values}
    result: list[Group] = []

    def need(value: Value, user: Group | None) -> None:
        views = []
        while value not in homes and value.op in VIEWS:
            views.append(value)
            value = value.inputs[0]
        if value in homes and homes[value] is not user:
            homes[value].stored.add(value)
        for view in [value] * (value.data is not None and value not in homes) + views[::-1]:
            homes[view] = Group(len(result), None, [view])
            result.append(homes[view])

    for group in groups:
        for value in group.values:
            for source in value.inputs:
                if source not in recomputed:
                    need(source, group)
        result.append(group)
    for value in function.outputs:
        need(value, None)
    return result
