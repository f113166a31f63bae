"""Links each box to its operands, in the order of the arguments that its call recorded."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from .._core import Node, is_numeric
from .._debug.snapshot import Snapshot
from .._numpy_api.labels import Call, calls_around
from .._ops.elementwise import where
from . import figures
from .model import Box, Kind, Link

JOINS = {"concatenate", "concat", "stack", "hstack", "vstack", "column_stack"}
_SETTING = "setting"  # an argument such as a string or a shape, which is left out if it is last


class _Given(NamedTuple):
    """What a call recorded of an array; see `labels._summary`."""

    shape: tuple[int, ...]
    serial: int | None
    name: str | None
    content: Any
    may_be_setting: bool = False  # as a tuple of numbers may be data, or a shape


def connect(box: Box, box_of: dict[Node, Box], snapshot: Snapshot) -> dict[tuple[Node, int], Link]:
    """Link `box` to its operands. Returns the link that each edge of a primitive belongs to."""
    edges = _entering_edges(box, box_of)
    sources = operands = [box_of[node.inputs[position]] for node, position in edges]
    has_own_mask = box.node.op is where and box.builtin != "where"  # as clip has
    has_link_per_edge = box.builtin in JOINS or (len(box.inner) == 1 and not has_own_mask)
    if call := box.call:
        given = list(_arguments(call))
        arrays = [x for _, x in given if isinstance(x, _Given) and not x.may_be_setting]
        direct = [_known(x, box_of, snapshot) for x in arrays]
        # `x @ x` takes x twice and uses it twice, whereas `var(x)` takes it once.
        has_link_per_edge |= len(set(direct)) < len(direct) and direct == sources
        finder = _Finder(call, sources, direct, box_of, snapshot, has_link_per_edge)
        written = [(key, finder.written(x)) for key, x in given]
        written = _with_others(written, finder.others())
        if not has_link_per_edge:
            operands = list(dict.fromkeys(x for _, x in written if isinstance(x, Box)))
        places = {operand: place for place, operand in [*enumerate(operands)][::-1]}
        box.arguments = [places[x] if isinstance(x, Box) else x for _, x in written]
        box.keywords = {place: key for place, (key, _) in enumerate(written) if key}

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


def _arguments(call: Call) -> Iterator[tuple[str, Any]]:
    """Each argument with its keyword or "", in the order of the function's parameters."""
    args, kwargs = list(call.args), dict(call.kwargs)
    for name in call.definition.parameters[len(args) :]:
        if not isinstance(kwargs.get(name), tuple | list):  # a number reads better with its name
            break
        args.append(kwargs.pop(name))
    for key, argument in [*(("", x) for x in args), *kwargs.items()]:
        yield from _items(key, argument, call)


def _items(key: Any, argument: Any, call: Call) -> Iterator[tuple[str, Any]]:
    """An argument, or each item of a container in turn."""
    key = key if isinstance(key, str) else ""
    if isinstance(argument, tuple):
        yield key, _Given(*argument)
    elif isinstance(argument, dict):
        for name, item in argument.items():
            yield from _items(name, item, call)
    elif not isinstance(argument, list):
        yield key, argument
    elif argument and all(isinstance(x, int | float | complex) for x in argument):
        # NumPy's functions also take axes in lists, so theirs get a box only if the graph has one.
        is_numpy = call.definition.module.startswith("autograd_core.")
        content = (argument[0], argument[-1]) if is_numpy else np.array(argument)
        yield key, _Given((len(argument),), None, None, content)
    else:
        for place, item in enumerate(argument):
            yield from _items("" if place else key, item, call)


def _known(given: _Given, box_of: dict[Node, Box], snapshot: Snapshot) -> Box | None:
    node = None if given.serial is None else snapshot.by_serial.get(given.serial)
    return None if node is None else box_of.get(node)


class _Finder:
    """Finds the box that stands for each argument of one call.

    Untracked data keeps no history, so it may reach the graph only after the call has converted it
    or computed with it. `ag.vmap` records a call on the first example, and the graph has the batch.
    """

    def __init__(
        self,
        call: Call,
        sources: list[Box],
        direct: list[Box | None],
        box_of: dict[Node, Box],
        snapshot: Snapshot,
        shows_sources: bool,
    ) -> None:
        self.sources, self.box_of, self.snapshot = set(sources), box_of, snapshot
        self.shows_sources = shows_sources  # exactly as the primitives read them, and nothing else
        self.unused = [x for x in dict.fromkeys(sources) if x not in direct]
        self.made = {x for x in self.unused if not x.tracked and call in calls_around(x.node)}
        self.found: dict[int | None, Box] = {}

    def written(self, argument: Any) -> Box | str:
        """A box, or else the text that a heading shows."""
        if type(argument) in (float, complex):
            return figures.constant(argument)
        if not isinstance(argument, _Given):
            return str(argument) if argument is None or type(argument) is int else _SETTING
        name = figures.legible(argument.name) if argument.name else None
        return self._box(argument, name) or (_SETTING if argument.may_be_setting else name or "…")

    def _box(self, given: _Given, name: str | None) -> Box | None:
        """The array itself, or else a source with its elements, or else one named after it."""
        known = self.found.get(given.serial) or _known(given, self.box_of, self.snapshot)
        if known in self.sources:
            return known
        source = next((x for x in self.unused if _holds(x, given, x in self.made)), None)
        if source is not None and source not in self.made:
            return self._taken(source, given)
        suffix = f"({name or 'input'})"  # as in `windows(X)`
        for prepared in self.unused:
            if prepared in self.made and (prepared.name or "").endswith(suffix):
                return self._taken(prepared, given)
        if not self.shows_sources and isinstance(given.content, np.ndarray | np.generic):
            if source is not None:
                self.unused.remove(source)
            if known is None and (name or given.shape):
                known = Box(Node(given.content), Kind.DATA, name=name)
                if given.serial is not None:  # other calls may take it too
                    self.snapshot.by_serial[given.serial] = known.node
                    self.box_of[known.node] = known
            return None if known is None or known.tracked else known
        if source is None:
            return None
        source.name = source.name or name
        if len(given.shape) == 1 and not self.shows_sources:
            source.node = Node(source.value.ravel())  # a matrix product makes a matrix of a vector
        return self._taken(source, given)

    def _taken(self, source: Box, given: _Given) -> Box:
        self.unused.remove(source)
        if given.serial is not None and not (self.shows_sources and source in self.made):
            self.found[given.serial] = source
        return source

    def others(self) -> list[Box]:
        """The sources that are no argument, such as a layer's weights.

        The constants that the call made for itself are left out, such as the count in a mean.
        """
        return [x for x in self.unused if x not in self.made or x.name]


def _holds(box: Box, given: _Given, is_converted: bool) -> bool:
    """Whether the box has what was recorded of an array, in any shape or as its first example."""
    value, content = box.value, given.content
    if not is_converted:
        if given.serial is None or value.ndim <= len(given.shape) or not value.size:
            return False
        value = value[(0,) * (value.ndim - len(given.shape))]
    if content is None or value.size != math.prod(given.shape):
        return False
    if isinstance(content, tuple):
        value, content = value.flat[[0, -1] if content else []], np.array(content)
    is_number = is_numeric(content.dtype)
    return is_number and np.allclose(value.ravel(), content.ravel(), 1e-3, 0, equal_nan=True)


def _with_others(
    written: list[tuple[str, Box | str]], others: list[Box]
) -> list[tuple[str, Box | str]]:
    """The arguments worth showing, with `others` between the positional ones and the keywords."""
    count = next((place for place, (key, _) in enumerate(written) if key), len(written))
    positional, keywords = [x for _, x in written[:count]], written[count:]
    while positional and positional[0] is _SETTING:  # such as a method's `self`
        positional.pop(0)
    while positional and positional[-1] in (_SETTING, "None"):
        positional.pop()
    positional = ["…" if x is _SETTING else x for x in positional] + others
    return [("", x) for x in positional] + [x for x in keywords if x[1] not in (_SETTING, "None")]
