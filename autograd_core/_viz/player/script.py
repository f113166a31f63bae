"""What the page plays, as data: a tree of nodes, the edges between them, and every step.

The steps are those with everything open. `web/model.js` reads this, and says what the fields mean.
"""

from __future__ import annotations

import dataclasses
import itertools
import json
import statistics
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ..._core import Array
from ..._transforms.control.loop import Loop
from .. import figures
from ..blocks import BlockSnapshot
from ..headings import gradient_text
from ..model import Box, Graph, Kind, Link
from ..naming import with_contents
from ..steps import Backward, Figure, Scene, forward, has_forward_step, links_back, seed
from .first_view import open_at_first
from .nodes import Entry, Nodes, Tables
from .opening import Part, may_open, opened, symbols_of
from .pictures import BYTES_FOR_AN_ELEMENT
from .unrolling import OneStep, Unrolling

_BYTES_FOR_A_SCALAR, _BYTES_FOR_AN_ARRAY = 1000, 3000  # of a box, with its steps and least pictures
_LOOP_CLAIM, _SMALLEST_SHARE = 40, 60  # a loop's claim to room beside an operation's; in boxes
_MOST_OPENED_ELEMENTS = 1 << 27  # of the results of all the operations that are computed again
_NO_ROOM = "The page has no room for its inside. Raise megabytes for that."


class Sheet(NamedTuple):
    """One forward and backward pass, and in training the changes of the weights after it."""

    graph: Graph
    snapshot: BlockSnapshot
    updates: Sequence[Scene] = ()


class Passes(NamedTuple):
    forward: list[Entry]
    backward: list[Entry]


def script(sheets: Sequence[Sheet], max_nodes: int, megabytes: float) -> str:
    """The data as JSON, of about that many megabytes at most."""
    page = Tables(max_nodes)
    steps: list[Entry] = []
    for sheet in sheets:
        sizes = [x.value.size for x in with_contents(sheet.graph.boxes)]
        costs = (_BYTES_FOR_AN_ARRAY if size > 4 else _BYTES_FOR_A_SCALAR for size in sizes)
        steps += _steps(page, sheet, int(megabytes * 1e6 / len(sheets) / statistics.fmean(costs)))
    open_at_first(page.nodes, max_nodes)
    data = {"nodes": page.nodes, "edges": page.edges, "steps": steps, "notes": [*page.notes]}
    data |= {"pictures": page.pictures.summaries()}
    room = (megabytes * 1e6 - len(_compact(data).encode())) / BYTES_FOR_AN_ELEMENT
    return _compact(data | {"thinned": page.pictures.fill(int(room)), "leftOut": page.left_out})


def _steps(page: Tables, sheet: Sheet, allowance: int) -> list[Entry]:
    graph, page.title = sheet.graph, sheet.graph.title
    page.most_nodes = len(page.nodes) + allowance
    root = page.node("sheet", None, graph.objective, notes=graph.notes)
    part = Part(graph.boxes, sheet.snapshot, symbols_of(graph.boxes))
    writer = _Writer(page, allowance, part, root, {}, 1, Backward(graph.objective))
    page.nodes[writer.id_of(graph.result)]["result"] = 1
    passes = writer.passes()
    start = [writer.entry(seed(graph))] if graph.result.tracked else []
    updates = sheet.updates
    # Each row of a weight's update takes about the room of a box. The last is the change itself.
    if sum(len(x.rows) for x in updates) > allowance // 2:
        updates = [dataclasses.replace(x, rows=x.rows[-1:]) for x in updates]
    return [*passes.forward, *start, *passes.backward, *map(writer.entry, updates)]


def _compact(data: Any) -> str:
    return json.dumps(data, ensure_ascii=False, separators=(",", ":"), allow_nan=False)


class _Writer(Nodes):
    """Writes the steps of one part, and what lies inside its boxes, in `allowance` boxes in all."""

    def __init__(
        self,
        page: Tables,
        allowance: int,
        part: Part,
        parent: int,
        ids: dict[Box, int],
        weight: float,
        walk: Backward,
    ) -> None:
        count = len(page.nodes)
        super().__init__(page, allowance * 3 // 4, part, parent, ids, weight)
        self.walk, self.allowance = walk, allowance - (len(page.nodes) - count)
        shown = (box for box in self.boxes if box not in self.gaps)
        self.claims = {box: _claim(box) for box in shown if box.is_block or may_open(box)}
        self.claimed = sum(self.claims.values())

    def passes(self) -> Passes:
        insides: dict[Box, Passes] = {}
        backward = []
        for gap, run in itertools.groupby(reversed(self.boxes), self.gaps.get):
            if gap is not None:
                backward.append(self._back_through_gap(gap, [*run]))
                continue
            for box in run:
                if box in self.claims and (inside := self._open(box)):
                    insides[box] = inside
                    backward += inside.backward
                for link in links_back(box):
                    if link not in self.edge_ids:
                        self.walk.add(link)
                        continue
                    backward.append(self.entry(self.walk.scene(link)))
                    if box in insides and _is_told_inside(link):
                        backward[-1]["ifClosed"] = 1
        return Passes([*self._forward(insides)], backward)

    def _forward(self, insides: dict[Box, Passes]) -> Iterator[Entry]:
        for gap, run in itertools.groupby(self.boxes, self.gaps.get):
            if gap is not None:
                yield self._gap_entry(gap, "forward", "Run")
            for box in filter(has_forward_step, run if gap is None else ()):
                yield from insides[box].forward if box in insides else ()
                yield self.entry(forward(box)) | ({"ifClosed": 1} if box in insides else {})

    def _gap_entry(self, gap: int, phase: str, verb: str) -> Entry:
        formula = f"{verb} {self.page.nodes[gap]['title']}"
        note = self.page.note("The page has no room for these. Raise megabytes for more.")
        return {"phase": phase, "at": gap, "box": gap, "formula": formula, "note": note}

    def _back_through_gap(self, gap: int, boxes: list[Box]) -> Entry:
        reached: dict[Box, Link] = {}
        for link in (link for box in boxes for link in links_back(box)):
            if link.source.tracked:
                self.walk.add(link)
                reached[link.source] = link
        pairs = ((box, link) for box, link in reached.items() if box in self.ids)
        gradients = [[self.ids[x], _text(link, self.walk.totals[x.outermost])] for x, link in pairs]
        return self._gap_entry(gap, "backward", "Back through") | {"gradients": gradients}

    def entry(self, scene: Scene) -> Entry:
        step, links = scene.step, scene.links
        box = self.parent if scene.box is None else self.id_of(scene.box)
        is_back = step.phase == "backward" and bool(links)
        entry = {
            "phase": step.phase,
            "at": self.id_of(links[0].target) if is_back else box,
            "box": box,
            "formula": step.formula,
            "note": self.page.note(step.note),
        }
        more: Entry = {"numbers": step.numbers, "arriving": scene.arriving, "lines": scene.lines}
        more["edges"] = [self.edge_ids[link] for link in links if link in self.edge_ids]
        more["rows"] = [[self._figure(x) for x in row] for row in scene.rows]
        if step.gradient is not None and step.phase != "update":
            text = _text(links[0], step.gradient) if is_back else figures.gradient(step.gradient)
            more["gradients"] = [[box, text]]
        more["value"] = scene.new_value
        more["fault"] = int(step.value is not None and not figures.is_finite(step.value))
        return entry | {key: x for key, x in more.items() if x}

    def _figure(self, figure: Figure | str) -> Any:
        if isinstance(figure, str):
            return figure
        return [figure.caption, self.page.pictures.add(figure.array, self.weight / 4)]

    # What lies inside a box

    def _open(self, box: Box) -> Passes | None:
        page, claim = self.page, self.claims[box]
        share = max(self.allowance * claim // self.claimed, min(self.allowance, _SMALLEST_SHARE))
        self.claimed -= claim
        count = len(page.nodes)
        page.opened_elements += box.value.size
        found: Passes | str | None = _NO_ROOM
        if share > 0 and count < page.most_nodes and page.opened_elements <= _MOST_OPENED_ELEMENTS:
            with page.pictures.passing():
                found = self._unroll(box, share) if box.is_block else self._expand(box, share)
        self.allowance -= len(page.nodes) - count
        if isinstance(found, str):
            page.left_out += found is _NO_ROOM
            page.nodes[self.ids[box]]["remark"] = page.note(found)
            return None
        return found

    def _inner(self, part: Part, parent: int, where: str, share: int, weight: float) -> _Writer:
        ports = {x: x.stands_for for x in part.boxes if x.kind is Kind.SHARED and x.stands_for}
        ids = {port: self.id_of(outer) for port, outer in ports.items()}
        shared = {
            x for x, outer in ports.items() if outer.use_count > 1 or outer in self.walk.shared
        }
        walk = Backward(self.walk.objective, where, shared)
        return _Writer(self.page, share, part, parent, ids, weight, walk)

    def _totals(self, box: Box) -> dict[Box, Array]:
        """What has reached the gradients of its operands so far."""
        keys, totals = (x.outermost for x in box.operands), self.walk.totals
        return {key: totals[key] for key in keys if key in totals}

    def _expand(self, box: Box, share: int) -> Passes | str | None:
        part = opened(box, self.part)
        if not isinstance(part, Part):
            return part
        node = self.ids[box]
        inner = self._inner(part, node, f" inside {box.operation}", share, self.weight / 6)
        inner.walk.totals |= self._totals(box)
        self.page.nodes[node] |= {"out": inner.ids[part.boxes[-1]], "frame": box.operation}
        return inner.passes()

    def _unroll(self, box: Box, share: int) -> Passes | str:
        page, node, unrolling = self.page, self.ids[box], Unrolling(box, self.part)
        if unrolling.remark:
            return unrolling.remark
        count, each = len(unrolling.order), []
        steps = unrolling.steps(self._totals(box), share * 3 // 4)
        share = max(share // count, unrolling.boxes_in_a_step * 4 // 3)
        for step in steps:
            parent = node
            if unrolling.is_loop:
                parent = page.node("step", node, f"step {step.number:,}", number=step.number)
            with page.pictures.passing():
                each.append(self._write_step(box, step, parent, count, share))
        page.left_out += len(each) < count
        if unrolling.is_loop:
            page.add_plot(node, unrolling.sizes)
        forwards = [entry for passes in reversed(each) for entry in passes.forward]
        return Passes(forwards, [entry for passes in each for entry in passes.backward])

    def _write_step(self, box: Box, step: OneStep, parent: int, count: int, share: int) -> Passes:
        is_loop, states = parent != self.ids[box], box.node.op.states
        where = " in this step" if is_loop else " in this frame"
        inner = self._inner(step.part, parent, where, share, self.weight / 2)
        walk = inner.walk
        walk.shared |= {x for x in step.part.boxes if x.kind is Kind.SHARED and count > 1}
        walk.totals |= step.totals
        for port in step.part.boxes:
            is_read = port.kind is Kind.ROW or (port.kind is Kind.STATE and step.number == 1)
            if is_read and port.stands_for:
                self.page.edges.append([self.id_of(port.stands_for), inner.id_of(port)])
        # Only the last step's states leave the loop.
        leaving = [
            x.target for x in box.uses if x.target.result_key >= states or step.number == count
        ]
        for outer in leaving:
            if output := step.outputs.get(outer.result_key):
                self.page.edges.append([inner.id_of(output), self.id_of(outer)])
        entries = []
        for result, g in step.seeds.items():
            places = [index for index, x in step.outputs.items() if x is result]
            origins = [f"step {step.number + 1:,}"] * (min(places) < states and step.number < count)
            origins += [x.symbol for x in reversed(leaving) if x.result_key in places]
            entries.append(inner.entry(walk.arrival(result, g, origins)) | {"at": parent})
        passes = inner.passes()
        return Passes(passes.forward, entries + passes.backward)


def _claim(box: Box) -> int:
    return _LOOP_CLAIM if any(_has_loop(node.op) for node in box.inner) else 1


def _has_loop(op: Any) -> bool:
    values = (x for function in getattr(op, "functions", ()) for x in function.values)
    return isinstance(op, Loop) or any(_has_loop(x.op) for x in values)


def _is_told_inside(link: Link) -> bool:
    """Whether the steps inside the link's target add up to what this link adds."""
    block = link.target.block
    return block is None or block.inputs[link.position].kind is Kind.SHARED


def _text(link: Link, total: Array) -> str:
    """The gradient on a box after a step along `link`. It is called dead only once it is whole."""
    box = link.source.outermost
    return gradient_text(box) if link.is_last and box.is_dead else figures.gradient(total)
