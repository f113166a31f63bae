"""Gives each box its symbol. This is done on the whole graph, so that folding changes none."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Collection, Iterable, Iterator

from .._numpy_api.labels import Call, Model
from . import figures
from .blocks import BlockSnapshot, calls_inside
from .formulas import LOSSES
from .model import Box, Kind

_SUBSCRIPT = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")
_SUPERSCRIPT = str.maketrans("0123456789()", "⁰¹²³⁴⁵⁶⁷⁸⁹⁽⁾")
_LETTERS_BY_DEPTH = "vurq"  # for unnamed results: at the top, inside an operation, and so on


def ordinal(number: int) -> str:
    """Such as ⁽²⁾."""
    return f"({number})".translate(_SUPERSCRIPT)


class Models:
    """The models that ran in a graph, as their calls recorded them.

    If two of them have a key in common, each one's keys start with its class and its number.
    """

    def __init__(self, snapshot: BlockSnapshot) -> None:
        self._runs = list({id(x.model): x.model for x in _calls(snapshot) if x.model}.values())
        distinct = {id(run.owner): run for run in self._runs if run.tensor_keys}
        # A part of a model that also ran by itself is no second model.
        largest: dict[int, Model] = {}
        for run in sorted(self._runs, key=lambda run: -len(run.tensor_keys)):
            for serial in run.serials:
                largest.setdefault(serial, run)
        wholes = {id(run.owner) for run in largest.values()}
        models = [run for key, run in distinct.items() if key in wholes]
        self._of_serial, self._prefixes = largest, {}
        keys = [key for run in models for key, *_ in run.tensor_keys]
        if len(set(keys)) < len(keys):
            labels, seen = Counter(run.label for run in models), Counter[str]()
            for run in models:
                seen[run.label] += 1
                number = ordinal(seen[run.label]) if labels[run.label] > 1 else ""
                self._prefixes[id(run.owner)] = run.label + number

    def title(self, call: Call) -> tuple[str, str]:
        """A frame's key in its model, or "", and its label."""
        prefix = self._prefix(call.model) if call.model else ""
        if not call.key:
            return "", figures.legible(prefix or call.label)
        return figures.legible(_joined(prefix, call.key)), figures.legible(call.label)

    def name_weights(self, boxes: list[Box], snapshot: BlockSnapshot) -> None:
        """Give weights and buffers their keys, unless the user gave them names of their own."""
        by_node, repeats = {box.node: box for box in boxes}, Counter(box.name for box in boxes)
        for run in self._runs:
            for serial, (key, role, automatic) in zip(run.serials, run.tensor_keys, strict=True):
                node = snapshot.by_serial.get(serial)
                if node not in by_node or self._of_serial[serial] is not run:
                    continue
                box = by_node.pop(node)
                if box.name not in (None, automatic) and not f".{key}".endswith(f".{box.name}"):
                    if repeats[box.name] > 1:
                        module = _joined(self._prefix(run), key.rpartition(".")[0])
                        box.name = figures.legible(_joined(module, box.name or ""))
                else:
                    box.name = figures.legible(_joined(self._prefix(run), key))
                if not box.inner:
                    box.kind = Kind.PARAMETER if role == "parameter" else box.kind
                    box.is_buffer = role == "buffer"

    def _prefix(self, run: Model) -> str:
        return self._prefixes.get(id(run.owner), "")


def _joined(*parts: str) -> str:
    return ".".join(filter(None, parts))


def _calls(snapshot: BlockSnapshot) -> Iterable[Call]:
    """Every call that a node was made in, in the order of the nodes."""
    found: dict[Call, None] = {}
    for node in snapshot.nodes:
        inside = calls_inside(node.op) if node in snapshot.blocks else ()
        for call in (node.call, *inside) if node.op else ():
            while call is not None and call not in found:
                found[call], call = None, call.parent
    return found


def with_contents(boxes: list[Box]) -> Iterator[Box]:
    """The boxes in reading order, with those inside their frames."""
    for box in boxes:
        if box.block:
            yield from with_contents(box.block.boxes)
        yield box


def name_graph(boxes: list[Box], is_objective: bool) -> str:
    """Name the boxes of a whole graph. Returns the symbol of what is being differentiated."""
    taken = {box.name for box in with_contents(boxes)}
    objective, result = next(_unused("L", taken, is_bare=True)), boxes[-1]
    if result.inner and not result.name:
        result.symbol = objective if is_objective else next(_unused("y", taken, is_bare=True))
    name_boxes(boxes)
    return result.symbol if is_objective else objective


def name_boxes(boxes: list[Box], outside: Collection[str] = (), depth: int = 0) -> None:
    """Give a symbol of its own to each box that has none. Those `outside` are not used again."""
    everything = list(with_contents(boxes))
    for box in everything:
        if box.builtin in (*LOSSES, "pick") and len(box.operands) >= 2:
            target = box.operands[1]
            target.name = target.name or ("target" if target.kind is Kind.DATA else None)
    unnamed = [box for box in everything if not box.symbol and box.kind is not Kind.SHARED]
    repeats = Counter(box.name for box in unnamed)
    taken = {*repeats, *outside}
    letters = {Kind.INPUT: "x", Kind.PARAMETER: "w", Kind.DATA: "c", Kind.STATE: "s"}
    letters[Kind.OPERATION] = _LETTERS_BY_DEPTH[min(depth, len(_LETTERS_BY_DEPTH) - 1)]
    made_up = {kind: _unused(letter, taken) for kind, letter in letters.items()}
    made_up[Kind.ROW] = made_up[Kind.INPUT]
    numbered: dict[str, Iterator[str]] = {}
    for box in unnamed:
        if box.name and repeats[box.name] == 1 and box.name not in outside:
            box.symbol = box.name
        elif box.name:
            box.symbol = next(numbered.setdefault(box.name, _numbered(box.name, taken)))
        elif box.is_block:
            box.symbol = box.operation
        elif box.kind is Kind.CONSTANT:
            box.symbol = figures.constant(box.value)
        else:
            box.symbol = next(made_up[box.kind])
    for box in everything:
        if box.kind is Kind.SHARED and box.stands_for:
            box.symbol = box.stands_for.symbol


def _unused(letter: str, taken: Collection[str | None], is_bare: bool = False) -> Iterator[str]:
    numbered = (letter + str(n).translate(_SUBSCRIPT) for n in itertools.count(1))
    return (x for x in itertools.chain([letter] * is_bare, numbered) if x not in taken)


def _numbered(name: str, taken: Collection[str | None]) -> Iterator[str]:
    return (x for n in itertools.count(1) if (x := name + ordinal(n)) not in taken)
