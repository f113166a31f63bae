"""Links each box to its operands, in the order of the arguments that its call recorded."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .._core import Node, is_differentiable
from .._debug.snapshot import Snapshot
from .._numpy_api.labels import Call, calls_around
from .._ops.elementwise import where
from . import figures
from .model import Box, Kind, Link

JOINS = {"concatenate", "concat", "stack", "hstack", "vstack", "column_stack"}
_SETTING = "setting"  # an argument such as a string or a shape, which is left out if it is last


def connect(box: Box, box_of: dict[Node, Box], snapshot: Snapshot) -> dict[tuple[Node, int], Link]:
    """Link `box` to its operands. Returns the link that each edge of a primitive belongs to."""
    edges = _entering_edges(box, box_of)
    sources = operands = [box_of[node.inputs[position]] for node, position in edges]
    has_own_mask = box.node.op is where and box.builtin != "where"  # as clip has
    has_link_per_edge = box.builtin in JOINS or (len(box.inner) == 1 and not has_own_mask)
    if call := box.call:
        inside = [x for x in sources if not x.tracked and call in calls_around(x.node)]
        matched = _match_arguments(call, sources, inside, snapshot)
        # `x @ x` takes x twice and uses it twice, whereas `var(x)` takes it once.
        has_link_per_edge |= len(set(matched.values())) < len(matched) == len(sources)
        others = [x for x in sources if x not in matched.values()]
        if not has_link_per_edge:
            # Leave out the constants that the call made for itself, such as the count in a mean.
            # Some stay: those it named, and arrays that may have come in a list, as for `block`.
            named = [x for x in inside if x.name and x not in matched.values()]
            came_in_list = not matched and (list in call.args or tuple in call.args)
            made_here = set(inside)
            rest = [x for x in others if x not in made_here or (came_in_list and x.value.ndim)]
            others = list(dict.fromkeys(named + rest))
        written = _written_arguments(call, matched, others)
        if not has_link_per_edge:
            operands = list(dict.fromkeys(x for x in [*written, *others] if isinstance(x, Box)))
        places = {operand: place for place, operand in enumerate(operands)}
        box.arguments = [places[x] if isinstance(x, Box) else x for x in written]

    box.operands = operands
    box.inputs = [Link(operand, box, place) for place, operand in enumerate(operands)]
    for link in box.inputs:
        link.source.uses.append(link)
    if has_link_per_edge:
        return dict(zip(edges, box.inputs, strict=True))
    links = {link.source: link for link in box.inputs}
    return {edge: links[x] for edge, x in zip(edges, sources, strict=True) if x in links}


def _entering_edges(box: Box, box_of: dict[Node, Box]) -> list[tuple[Node, int]]:
    """The edges that enter `box`, from left to right as in a written expression."""
    found, seen = [], {box.node}
    pending = [(box.node, position) for position in range(len(box.node.inputs))][::-1]
    while pending:
        node, position = pending.pop()
        source = node.inputs[position]
        if box_of[source] is not box:
            found.append((node, position))
        elif source not in seen:
            seen.add(source)
            pending += [(source, position) for position in range(len(source.inputs))][::-1]
    return found


def _match_arguments(
    call: Call, sources: list[Box], constants: list[Box], snapshot: Snapshot
) -> dict[int | str, Box]:
    """The source that stands for each array argument of `call`, by position or keyword.

    Untracked data keeps no history, so it may reach the graph as one of the `constants` that were
    made in the call, after it was converted or reshaped.
    """
    by_node = {source.node: source for source in sources}
    unused = sorted(dict.fromkeys(constants), key=lambda x: x.node.serial)
    matched: dict[int | str, Box] = {}
    given: list[tuple[int | str, Any]] = [*enumerate(call.args), *call.kwargs.items()]
    for key, argument in given:
        if not isinstance(argument, tuple):
            continue
        shape, serial, first = argument
        if (node := snapshot.by_serial.get(serial)) in by_node:
            matched[key] = by_node[node]
        elif constant := next((x for x in unused if _holds(x, shape, first)), None):
            unused.remove(matched.setdefault(key, constant))
            if len(shape) == 1:  # a matrix product makes a matrix of a vector
                constant.node = Node(constant.value.ravel())
        elif key == 1 and 0 in matched and shape:
            # A loss may have turned its second argument into one-hot or smoothed rows.
            like = matched[0].value.shape
            for x in unused:
                is_rows = x.value.shape == like and is_differentiable(x.value.dtype)
                if is_rows and shape in (like, like[:-1], like[:1] + like[2:]):
                    matched.setdefault(key, x)
    return matched


def _holds(constant: Box, shape: tuple[int, ...], first: Any) -> bool:
    """Whether it has as many elements as `shape`, and starts with `first` if that is known."""
    value = constant.value
    if value.size != math.prod(shape):
        return False
    if not isinstance(first, int | float):
        return value.dtype != bool  # a mask of that size is more likely the call's own
    return bool(np.isclose(value.flat[0], first, rtol=1e-3, equal_nan=True))


def _written_arguments(
    call: Call, matched: dict[int | str, Box], others: list[Box]
) -> list[Box | str]:
    """The arguments as a heading shows them: boxes, plain numbers, and "…" for anything else.

    `others` are the operands that matched no argument, such as the items of a list, or weights.
    """
    has_numbers = any(isinstance(x, int | float) for x in call.args)  # each is written only once
    others = [x for x in others if not (has_numbers and x.kind is Kind.CONSTANT)]
    written: list[Box | str] = []
    for position, argument in enumerate(call.args):
        if position in matched:
            written.append(matched[position])
        elif others and argument in (list, tuple):
            written, others = written + others, []
        elif others and isinstance(argument, tuple):
            written.append(others.pop(0))
        elif isinstance(argument, int | float | None):
            written.append(_number(argument))
        elif isinstance(argument, tuple):
            written.append("…")
        elif written:  # a method's `self` is not written
            written.append(_SETTING)
    while written and written[-1] in (_SETTING, "None") and not others:
        written.pop()
    written = ["…" if x is _SETTING else x for x in written]
    written += [matched[key] for key in call.kwargs if key in matched] + others
    settings = [(key, x) for key, x in call.kwargs.items() if isinstance(x, int | float)]
    return written + [f"{figures.legible(key)}={_number(x)}" for key, x in settings]


def _number(x: float | None) -> str:
    return f"{x:.4g}" if isinstance(x, float) else str(x)
