"""The nodes and edges of a page. `web/model.js` reads them, and says what the fields mean."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from ..._numpy_api.labels import Call
from .. import figures, folding
from ..blocks import bookkeeping
from ..frames import block_title
from ..headings import heading
from ..model import Box, Kind, Link
from .opening import Part
from .outline import Group, Item, Sizes, boxes_in, outline
from .pictures import Pictures

Entry: TypeAlias = dict[str, Any]
_NAMED_CLAIM = 6  # of the pictures of a box with a name, beside those of others in its part
_MOST_PLOTTED, _MOST_FROM_GAPS = 1000, 16


class Tables:
    """The nodes, edges, words and pictures of the whole page."""

    def __init__(self, max_nodes: int) -> None:
        self.max_nodes, self.pictures = max_nodes, Pictures()
        self.title: Callable[[Call], tuple[str, str]]  # of a frame in the sheet being written
        self.nodes: list[Entry] = []
        self.edges: list[list[Any]] = []
        self.notes: dict[str, int] = {}  # many steps have the same words
        self.left_out, self.opened_elements = 0, 0
        self.most_nodes = 0  # past this, nothing more is opened

    def node(self, kind: str, parent: int | None, title: str, **more: Any) -> int:
        given = {key: x for key, x in more.items() if x}
        self.nodes.append({"kind": kind, "parent": parent, "title": title, **given})
        return len(self.nodes) - 1

    def add_plot(self, loop: int, sizes: list[Sizes]) -> None:
        """The sizes of the gradients at each step of a loop, or at every so many."""
        every = math.ceil(len(sizes) / _MOST_PLOTTED)
        numbers = sorted({*range(0, len(sizes), every), len(sizes) - 1})
        plot = [[n + 1, *(x and _size(x[1]) for x in sizes[n])] for n in numbers]
        self.nodes[loop] |= {"count": len(sizes), "plot": plot}
        for node in self.nodes[loop:]:
            if node["parent"] == loop and node["kind"] == "step":
                node["sizes"] = [x and [x[0], _size(x[1])] for x in sizes[node["number"] - 1]]

    def note(self, text: str) -> int:
        return self.notes.setdefault(text, len(self.notes))


class Nodes:
    """Writes about `allowance` boxes of one part into the page, below the node `parent`.

    `ids` has the nodes of the boxes outside it, and `weight` is the claim of its pictures to room.
    """

    def __init__(
        self,
        page: Tables,
        allowance: int,
        part: Part,
        parent: int,
        ids: dict[Box, int],
        weight: float,
    ) -> None:
        self.page, self.part, self.parent, self.ids, self.weight = page, part, parent, ids, weight
        self.gaps: dict[Box, int] = {}  # for each box that is left out, the node of its gap
        self.edge_ids: dict[Link, int] = {}
        self.boxes = [box for box in part.boxes if box.kind is not Kind.SHARED]
        self._add_items(outline(self.boxes, page.max_nodes, allowance), parent)
        shown = [box for box in self.boxes if box not in self.gaps]
        for box in shown:
            self._add_edges(box)
        # These come first, so that the inside of a box finds its operands' pictures here.
        for box in shown:
            share = min(weight * _NAMED_CLAIM, 1) if box.name else weight
            for x in box.value, box.gradient:
                if x is not None and x.ndim:
                    page.pictures.add(x, share)

    def _add_items(self, items: Sequence[Item], parent: int) -> None:
        for item in items:
            if isinstance(item, Box):
                self._add_box(item, parent)
            elif item.kind == "gap":
                self.page.left_out += 1
                self.gaps |= dict.fromkeys(boxes_in([item]), self._add_group(item, parent))
            else:
                node = self._add_group(item, parent)
                self._add_items(item.children, node)
                if item.kind == "loop":
                    self.page.add_plot(node, item.sizes)

    def _add_group(self, group: Group, parent: int) -> int:
        page, numbers = self.page, group.numbers
        if group.kind == "step":
            return page.node("step", parent, f"step {numbers[0]:,}", number=numbers[0])
        boxes = [*boxes_in([group])]
        gives = f"gives {boxes[-1].symbol}"
        if group.kind == "loop":
            return page.node("loop", parent, f"loop, {len(group.sizes):,} repeats", lines=[gives])
        operations = [box for box in boxes if box.inner]
        size = folding.counted(boxes)
        if group.call:
            key, label = page.title(group.call)
            more = {"label": label if key else "", "dashed": not group.call.is_cluster}
            return page.node("frame", parent, key or label, lines=[size, gives], **more)
        named = operations or boxes
        lines = [f"{named[0].symbol} to {named[-1].symbol}", *folding.commonest(operations)[:2]]
        if numbers:
            size = f"step {numbers[0]:,}" if len(numbers) == 1 else ""
            size = size or f"steps {numbers[0]:,} to {numbers[-1]:,}"
        return page.node(
            group.kind, parent, size, lines=lines, label="left out" * (group.kind == "gap")
        )

    def _add_box(self, box: Box, parent: int) -> int:
        if box.is_block:
            op, whole = box.node.op, self.part.snapshot.blocks[box.node]
            title = block_title(op, whole.results[1] if bookkeeping(op) else None)
            self.ids[box] = self.page.node("block", parent, title)
        elif box.kind is Kind.CONSTANT:
            self.ids[box] = self.page.node("constant", parent, box.symbol)
        else:
            more = {"label": "" if box.inner else box.role, "tracked": int(box.tracked)}
            more |= {"name": box.symbol, "value": figures.value(box.value)}
            self.ids[box] = self.page.node(box.kind.value, parent, heading(box), **more)
        return self.ids[box]

    def id_of(self, box: Box) -> int:
        """A box that was left out gets a node in its gap once something that is shown reads it."""
        return self.ids[box] if box in self.ids else self._add_box(box, self.gaps[box])

    def _add_edges(self, box: Box) -> None:
        """An operation with very many operands gets one edge, and no step, for all in a gap."""
        from_gaps: dict[int, None] = {}
        for link in box.inputs:
            if len(box.inputs) > _MOST_FROM_GAPS and link.source in self.gaps:
                from_gaps[self.gaps[link.source]] = None
            else:
                self.edge_ids[link] = self._edge(link)
        self.page.edges += ([gap, self.ids[box]] for gap in from_gaps)

    def _edge(self, link: Link) -> int:
        source, part = link.source, link.part
        edge: list[Any] = [self.id_of(source), self.id_of(link.target)]
        if source.tracked or (source.is_block and part is not None):
            edge.append(0 if part is None else _size(figures.norm(part)))
            if part is not None and not part.ndim and 1 < source.use_count <= 4 and source.tracked:
                edge.append(figures.number(part))  # the shares that add up
        self.page.edges.append(edge)
        return len(self.page.edges) - 1


def _size(norm: float) -> float:
    """For JSON, which has no NaN or inf: those are -1."""
    return float(f"{min(norm, 1e308):.3g}") if math.isfinite(norm) else -1
