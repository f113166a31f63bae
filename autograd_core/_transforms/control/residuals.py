"""Splits one step of a loop and its pullback in two, and chooses the values that pass between.

Those *residuals* are stacked for every step. A cheap value can be computed again from others
instead, so the fewest bytes that will do are a minimum cut of the graph.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from ..._ir.editing import checks_of, descendants, extract, needed_for
from ..._ir.function import Function, Value
from ..._ir.higher_order import barrier
from ..._ir.tracing import cut_gradient
from ..._ops import indexing, shape, slicing
from ..._ops.elementwise import Elementwise

# These only move elements, as views do.
_MOVES = (
    *(barrier, cut_gradient, indexing.gather, indexing.in_range),
    *(shape.broadcast_to, shape.concatenate, shape.copy, slicing.add_slices, slicing.set_slice),
)


def split(joint: Function, body: Function, states: int, rows: int) -> tuple[Function, Function]:
    """`joint` has the inputs and outputs of `body`, and then those of its pullback.

    Gives `body` with the residuals as further outputs, and the pullback. That takes the residuals
    in place of the states.
    """
    inputs, outputs = len(body.inputs), len(body.outputs)
    primal = needed_for(joint, joint.outputs[:outputs])
    barriers = [x for x in joint.values if x.op is barrier and x not in primal]
    backward = descendants(joint, [*joint.inputs[inputs:], *barriers])
    read = [x for value in joint.values if value in backward for x in value.inputs]
    needed = [x for x in dict.fromkeys(read + joint.outputs[outputs:]) if x not in backward]
    residuals = _cheapest(joint, needed, joint.inputs[:states], joint.inputs[states:][:rows])

    checks = checks_of(joint)
    early, late = [x for x in checks if x not in backward], [x for x in checks if x in backward]
    return (
        extract(joint, joint.inputs[:inputs], joint.outputs[:outputs] + residuals, early),
        extract(joint, residuals + joint.inputs[states:], joint.outputs[outputs:], late),
    )


def _is_cheap(op: Any) -> bool:
    is_view = op is not None and op.write_back is not None
    return is_view or op in _MOVES or (isinstance(op, Elementwise) and op.builtin)


def _cheapest(
    joint: Function, needed: list[Value], states: Sequence[Value], rows: Sequence[Value]
) -> list[Value]:
    """The values to store, from which `needed` follows by cheap operations alone.

    The rows are stacked already, and a value that is the same in every step is never stacked.
    """
    own = [x for x in joint.values if x.op is not None and not x.op.builtin]
    varying = descendants(joint, [*states, *rows, *own])
    # Each value is an edge from (value, 0) to (value, 1), as wide as the value is large.
    capacity: dict[Any, dict[Any, float]] = defaultdict(lambda: defaultdict(float))
    values = [x for x in needed if x in varying and x not in rows]
    seen, sinks, sources = {*values, *rows}, [(x, 1) for x in values], set()
    for value in values:  # the list grows as it is read
        # To store a transpose takes a slow copy, so its source wins a tie.
        capacity[value, 1][value, 0] = 2 * (value.nbytes + 1) + (value.op is shape.transpose)
        if not _is_cheap(value.op):
            sources.add((value, 0))
            continue
        for source in value.inputs:
            if source in varying:
                capacity[value, 0][source, 1] = math.inf
                if source not in seen:
                    seen.add(source)
                    values.append(source)
    reached = _saturate(capacity, sinks, sources)
    return [x for x in values if (x, 1) in reached and (x, 0) not in reached]


def _saturate(capacity: dict[Any, dict[Any, float]], starts: list[Any], ends: set[Any]) -> set[Any]:
    """Send the maximum flow (Edmonds and Karp), and give what the starts can then still reach."""
    reached: set[Any] = set()
    for start in starts:
        while start not in reached:
            before, queue, end = {start: None}, [start], None
            for vertex in queue:
                if vertex in ends:
                    end = vertex
                    break
                for other, room in capacity[vertex].items():
                    if room and other not in before and other not in reached:
                        before[other] = vertex
                        queue.append(other)
            if end is None:
                reached.update(queue)
                break
            path = []
            while before[end] is not None:
                path.append((before[end], end))
                end = before[end]
            flow = min(capacity[a][b] for a, b in path)
            for a, b in path:
                capacity[a][b] -= flow
                capacity[b][a] += flow
    return reached
