"""Chooses what is open when a page is first shown."""

from __future__ import annotations

from collections import deque
from typing import Any


def open_at_first(nodes: list[dict[str, Any]], max_nodes: int) -> None:
    """Open frames from the outside in, while no more than `max_nodes` boxes show.

    Operations stay closed. What is inside one is chosen in the same way, for when it is opened.
    """
    children: list[list[int]] = [[] for _ in nodes]
    for index, node in enumerate(nodes):
        if node["parent"] is not None:
            children[node["parent"]].append(index)

    def contents(index: int) -> list[int]:
        """A loop shows one step, and its steps open and close together."""
        steps = [x for x in children[index] if nodes[x]["kind"] == "step"]
        return max((children[x] for x in steps), key=len) if steps else children[index]

    for root, node in enumerate(nodes):
        if node["kind"] in ("sheet", "operation"):
            shown, waiting = len(children[root]), deque(children[root])
            while waiting:
                index = waiting.popleft()
                inside = [] if nodes[index]["kind"] in ("operation", "gap") else contents(index)
                # A loop's plot is the best view of it, and one step takes little room.
                is_loop = "plot" in nodes[index] and shown <= max_nodes
                if inside and (is_loop or shown + len(inside) - 1 <= max_nodes):
                    nodes[index]["open"], shown = 1, shown + len(inside) - 1
                    waiting += inside
