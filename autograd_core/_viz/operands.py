"""Links each box to its operands, in the order of the arguments that its call recorded."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from .._core import Node, is_numeric
from .._debug.snapshot import Snapshot
from .._numpy_api.labels import Call, StandIn, calls_around
from .._ops.elementwise import where
from . import figures
from .model import Box, Kind, Link

JOINS = {"concatenate", "concat", "stack", "hstack", "vstack", "column_stack"}
_SETTING = "setting"  # an argument such as a string or a shape, which is left out if it is last


class _Given(NamedTuple):
    """What a call recorded of an array; see `labels._summary`."""

    shape: tuple[int, ...]
    identity: int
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
        direct = [_known(x, call, box_of, snapshot) for x in arrays]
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
        content = tuple(argument) if is_numpy else np.array(argument)
        yield key, _Given((len(argument),), -1, None, content)
    else:
        for place, item in enumerate(argument):
            yield from _items("" if place else key, item, call)


def _stand_ins(given: _Given, call: Call) -> list[StandIn]:
    """What the call used in place of an argument, and in place of those in turn."""
    noted = getattr(call, "stand_ins", {})
    found = dict.fromkeys(noted.get(given.identity, ()))
    for stand_in in (pending := list(found)):
        more = [x for x in dict.fromkeys(noted.get(stand_in.serial, ())) if x not in found]
        pending += more
        found |= dict.fromkeys(more)
    return pending


def _known(given: _Given, call: Call, box_of: dict[Node, Box], snapshot: Snapshot) -> Box | None:
    serials = [*(x.serial for x in reversed(_stand_ins(given, call))), given.identity]
    nodes = (snapshot.by_serial.get(serial) for serial in serials)
    return next((box_of[node] for node in nodes if node in box_of), None)


class _Finder:
    """Finds the box that stands for each argument of one call, by what the call recorded.

    Untracked data keeps no history, so it may reach the graph only after the call has converted it
    or computed with it. It then gets a box of its own, if its elements are still known.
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
        self.call, self.sources, self.box_of, self.snapshot = call, set(sources), box_of, snapshot
        self.shows_sources = shows_sources  # exactly as the primitives read them, and nothing else
        self.unused = dict.fromkeys(x for x in sources if x not in direct)
        untracked = (x for x in self.unused if not x.tracked)
        self.made = dict.fromkeys(x for x in untracked if call in calls_around(x.node))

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
        known = _known(given, self.call, self.box_of, self.snapshot)
        if known in self.sources:
            known.name = known.name or name
            self.unused.pop(known, None)
            return known
        elements = self._elements(given)
        made = [x for x in self.made if x in self.unused]
        suffix = f"({name or 'input'})"  # as in `windows(X)`, which a layer gave it
        prepared = next((x for x in made if (x.name or "").endswith(suffix)), None)
        source = next((x for x in made if _holds(x, elements)), None)
        for x in filter(None, (prepared, source)):
            self.unused.pop(x, None)
        if not self.shows_sources and isinstance(elements, np.ndarray | np.generic):
            if known is None and (name or given.shape):
                known = Box(Node(elements), Kind.DATA, name=name)
                if given.identity >= 0:  # other calls may take this tensor too
                    self.snapshot.by_serial[given.identity] = known.node
                    self.box_of[known.node] = known
            return None if known is None or known.tracked else known
        if source is None:
            return prepared
        source.name = source.name or name
        if len(given.shape) == 1 and not self.shows_sources:
            source.node = Node(source.value.ravel())  # a matrix product makes a matrix of a vector
        return source

    def _elements(self, given: _Given) -> Any:
        """Those that the call recorded, or a large array that the graph has a view of."""
        if given.content is not None and type(given.content) is not int:
            return given.content
        copies = [x.array() for x in _stand_ins(given, self.call) if x.array]
        wanted = {given.content, *(id(x) for x in copies if x is not None)}
        arrays = (x for source in self.made for x in (source.value, source.value.base))
        return next((x for x in arrays if id(x) in wanted), None)

    def others(self) -> list[Box]:
        """The sources that are no argument, such as a layer's weights.

        The constants that the call made for itself are left out, such as the count in a mean.
        """
        return [x for x in self.unused if x.name or x not in self.made]


def _holds(box: Box, elements: Any) -> bool:
    """Whether the box has these very elements in this order, whatever its shape and dtype."""
    if elements is None or box.value.size != np.size(elements):
        return False
    elements = np.ravel(elements)
    if not is_numeric(elements.dtype) or np.iscomplexobj(elements) > np.iscomplexobj(box.value):
        return False
    return np.array_equal(box.value.ravel(), elements.astype(box.value.dtype), equal_nan=True)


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
