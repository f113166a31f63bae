"""Arranges boxes as a tree of what the page can open and close: frames, loops and folds."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from ..._core import Array
from ..._numpy_api.labels import Call
from .. import figures
from ..folding import first_faults
from ..model import Box, Kind
from .repeats import FEWEST_REPEATS, Run, runs_in

_FEWEST_IN_LOOP = 8  # operations. Fewer read better side by side.
_IN_A_FOLD, _FOLDS_IN_A_FOLD, _KEPT_AT_EACH_END = 16, 10, 2
_MOST_BESIDE = 12  # sources that stay beside an operation, or outside the folds that share them
_SURELY_A_LOOP = 8  # repeats
MOST_CURVES = 3
# For each result of a step that is plotted: its symbol and the norm of its gradient.
Sizes: TypeAlias = list[tuple[str, float] | None]
_FEWEST_KEPT, _SMALLEST_SHARE = 3, 40


@dataclass(eq=False)
class Group:
    """A "gap" stands for steps or folds that the page has no room for."""

    kind: Literal["frame", "loop", "step", "fold", "gap"]
    children: list[Item]
    call: Call | None = None  # of a frame
    numbers: range = range(0)  # of a step, or of the steps in a gap, from 1
    sizes: list[Sizes] = field(default_factory=list)  # of a loop, for each step


Item: TypeAlias = Group | Box


def gradient_size(g: Array | None) -> float:
    return 0 if g is None else figures.norm(g)


def boxes_in(items: Sequence[Item]) -> Iterator[Box]:
    for item in items:
        if isinstance(item, Group):
            yield from boxes_in(item.children)
        else:
            yield item


def outline(boxes: list[Box], max_nodes: int, allowance: int) -> list[Item]:
    """With more than `max_nodes` boxes it has folds, and with more than `allowance`, gaps."""
    operations = [box for box in boxes if box.inner]
    items = _with_loops(_framed(operations, 0))
    _place_sources(items, [box for box in boxes if not box.inner])
    if len(boxes) > max_nodes:
        items = _with_folds(items, max(2 * _KEPT_AT_EACH_END + 2, max_nodes // 4))
    if len(boxes) > allowance:
        items = _thinned(items, allowance, set(first_faults(operations)))
    return items


def _framed(operations: list[Box], depth: int) -> list[Item]:
    items: list[Item] = []
    for calls, grouped in itertools.groupby(operations, lambda box: box.frames[depth : depth + 1]):
        run = [*grouped]
        items += [Group("frame", _framed(run, depth + 1), calls[0])] if calls else run
    return items


# Loops


def _with_loops(items: list[Item]) -> list[Item]:
    found: list[Item] = []
    done = 0
    for run in runs_in(list(map(_token, items))):
        steps = [items[a:b] for a, b in itertools.pairwise(_cuts(items, run))]
        for alike in filter(_is_loop, _wired_alike(steps)):
            start = items.index(alike[0][0], done)
            found += [*map(_searched, items[done:start]), _loop(alike)]
            done = start + sum(map(len, alike))
    return [*found, *map(_searched, items[done:])]


def _wired_alike(steps: list[list[Item]]) -> Iterator[list[list[Item]]]:
    """The runs of steps that read the same operands from the step before them, or none."""
    contents = [dict.fromkeys(boxes_in(step)) for step in steps]
    wirings = [
        [x in before for box in own for x in box.operands]
        for before, own in itertools.pairwise([{}, *contents])
    ]
    if len(wirings[-1]) < len(wirings[-2]) and wirings[-2][: len(wirings[-1])] == wirings[-1]:
        wirings[-1] = wirings[-2]
    if len(wirings[0]) < len(wirings[1]) and not any(wirings[1]):
        wirings[0] = wirings[1]
    free = 0
    for wiring, grouped in itertools.groupby(range(len(steps)), wirings.__getitem__):
        numbers = [*grouped]
        # A step that reads the one before it is the second of its loop.
        start = max(free, numbers[0] - any(wiring))
        if numbers[-1] + 1 - start >= FEWEST_REPEATS:
            free = numbers[-1] + 1
            yield steps[start:free]


def _is_loop(steps: list[list[Item]]) -> bool:
    """A few short repeats with other numbers and no name in them are rather the terms of a sum."""
    boxes = [[*boxes_in(step)] for step in steps]
    if sum(map(len, boxes)) < _FEWEST_IN_LOOP:
        return False
    if len(steps) >= _SURELY_A_LOOP or any(box.name or box.frames for box in boxes[1]):
        return True
    numbers = {
        tuple(x.symbol for box in step for x in box.operands if x.kind is Kind.CONSTANT)
        for step in boxes[1:-1]
    }
    return len(numbers) == 1


def _searched(item: Item) -> Item:
    if isinstance(item, Group):
        item.children = _with_loops(item.children)
    return item


def _token(item: Item) -> Hashable:
    """What is the same in each step of a loop. A name may hold the number of the step."""
    if isinstance(item, Box):
        return item.operation, item.name and re.sub(r"\d+", "", item.name)
    assert item.call is not None
    model = item.call.model
    owner = id(model.owner) if model and model.tensor_keys else None
    return re.sub(r"\d+", "", item.call.label), item.call.key, owner, *map(_token, item.children)


def _cuts(items: list[Item], run: Run) -> list[int]:
    """Where the steps begin and end. What lies beside a loop can make its run begin too early."""
    period, spare = run.period, (run.stop - run.start) % run.period

    def merit(shift: int) -> tuple[bool, bool, int, int]:
        start = run.start + shift + period
        step = dict.fromkeys(boxes_in(items[start : start + period]))
        leaving = [x for x in step if any(link.target not in step for link in x.uses)]
        ends_named = bool(next(reversed(step)).name)
        return shift <= spare, ends_named, -len(leaving), -shift

    shift = max({0, spare, *range(min(period, 32))}, key=merit)
    cuts = list(range(run.start + shift, run.stop + 1, period))
    # A first or last step may lack a few operations, which were untracked or never used.
    before = [run.start] * (2 * shift > period)
    return before + cuts + [run.stop] * (2 * (run.stop - cuts[-1]) > period)


def _loop(steps: list[list[Item]]) -> Group:
    contents = [[*boxes_in(step)] for step in steps]
    # What a step hands on is what the next one reads, or else whatever leaves it.
    middle, own, following = contents[1], set(contents[1]), set(contents[2])
    tracked = [x for x in middle if x.tracked]
    results = [x for x in tracked if any(link.target in following for link in x.uses)]
    results = results or [x for x in tracked if any(link.target not in own for link in x.uses)]
    results = sorted(results, key=lambda x: not x.name)[:MOST_CURVES]
    places = list(map(middle.index, results))
    sizes: list[Sizes] = []
    for boxes in contents:
        shift = len(boxes) - len(middle) if boxes is contents[0] else 0
        found = [boxes[at + shift] if 0 <= at + shift < len(boxes) else None for at in places]
        sizes.append([(x.symbol, gradient_size(x.gradient)) if x else None for x in found])
    is_long = len(steps[0]) >= _FEWEST_IN_LOOP or any(isinstance(x, Group) for x in steps[0])
    children: list[Item] = [
        Group("step", _with_loops(step) if is_long else step, numbers=range(n, n + 1))
        for n, step in enumerate(steps, 1)
    ]
    return Group("loop", children, sizes=sizes)


# Sources


def _place_sources(items: list[Item], sources: list[Box]) -> None:
    """Put each source just before its first use, in the innermost group that has all its uses."""
    paths: dict[Box, tuple[Item, ...]] = {}

    def visit(children: list[Item], path: tuple[Item, ...]) -> None:
        for child in children:
            if isinstance(child, Group):
                visit(child.children, (*path, child))
            else:
                paths[child] = (*path, child)

    visit(items, ())
    before: dict[Item | None, list[Box]] = {}
    for box in sources:
        # Uses are listed from the last to the first, and groups are runs of operations.
        if not box.uses:
            before.setdefault(None, []).append(box)
            continue
        first, last, depth = paths[box.uses[-1].target], paths[box.uses[0].target], 0
        while isinstance(group := first[depth], Group) and group is last[depth]:
            depth += 1
        is_users = box.kind in (Kind.INPUT, Kind.STATE, Kind.ROW) or (
            box.kind is Kind.DATA and bool(box.name) and not box.is_buffer and not box.node.call
        )
        while depth and isinstance(group := first[depth - 1], Group):
            if group.kind != "loop" and not (is_users and group.kind == "frame"):
                break
            depth -= 1
        before.setdefault(first[depth], []).append(box)

    def insert(children: list[Item]) -> None:
        for child in children:
            if isinstance(child, Group):
                insert(child.children)
        children[:] = [x for child in children for x in (*before.get(child, ()), child)]

    insert(items)
    items[:0] = before.get(None, [])


# Folds


def _with_folds(items: list[Item], most: int) -> list[Item]:
    for item in items:
        if isinstance(item, Group):
            inner = item.children
            item.children = _with_folds(inner, len(inner) if item.kind == "loop" else most)
    shared = [x for x in items if isinstance(x, Box) and not x.inner and len(x.uses) > _MOST_BESIDE]
    shared = shared[:_MOST_BESIDE]
    units = list(_units([x for x in items if x not in shared]))
    if len(units) <= most:
        return items
    ends = _KEPT_AT_EACH_END
    middle: list[Item] = [
        Group("fold", [x for unit in chunk for x in unit])
        for chunk in _chunks(units[ends:-ends], _IN_A_FOLD)
    ]
    while len(middle) > min(most, _FOLDS_IN_A_FOLD):
        middle = [Group("fold", chunk) for chunk in _chunks(middle, _FOLDS_IN_A_FOLD)]
    return [*shared, *itertools.chain(*units[:ends], middle, *units[-ends:])]


def _units(items: list[Item]) -> Iterator[list[Item]]:
    """Each operation or group with the sources before it. Very many sources count one by one."""
    waiting: list[Item] = []
    for item in items:
        waiting.append(item)
        if isinstance(item, Group) or item.inner:
            yield from [waiting] if len(waiting) <= _MOST_BESIDE else ([x] for x in waiting)
            waiting = []
    yield from ([x] for x in waiting)


def _chunks(items: list, most: int) -> list[list]:
    count = math.ceil(len(items) / most)
    cuts = [len(items) * n // count for n in range(count + 1)]
    return [items[a:b] for a, b in itertools.pairwise(cuts)]


# Gaps


def sample(count: int, room: int) -> set[int]:
    """About `room` of the numbers below `count`: a run at each end, and the rest spread evenly."""
    room = max(room, _FEWEST_KEPT)
    if count <= room:
        return set(range(count))
    end = max(1, room // 4)
    between = room - 2 * end
    spread = (end + (count - 2 * end) * (2 * n + 1) // (2 * between) for n in range(between))
    return {*range(end), *spread, *range(count - end, count)}


def _thinned(items: list[Item], allowance: int, needed: set[Box]) -> list[Item]:
    """Some steps and folds become gaps, but none that holds a `needed` box."""
    sizes = {x: sum(1 for _ in boxes_in([x])) for x in items}
    if sum(sizes.values()) <= allowance:
        return items
    alike = [x for x in items if isinstance(x, Group) and x.kind in ("step", "fold")]
    total, dropped = sum(sizes[x] for x in alike), set()
    if alike:
        room = (allowance * total // sum(sizes.values())) * len(alike) // total
        kept = sample(len(alike), room)
        dropped = {x for n, x in enumerate(alike) if n not in kept}
        dropped = {x for x in dropped if needed.isdisjoint(boxes_in([x]))}
    remaining = sum(size for x, size in sizes.items() if x not in dropped)
    found: list[Item] = []
    for is_dropped, grouped in itertools.groupby(items, dropped.__contains__):
        run = [*grouped]
        groups = [x for x in run if isinstance(x, Group)]
        if is_dropped:
            numbers = range(groups[0].numbers.start, groups[-1].numbers.stop)
            found.append(Group("gap", [*boxes_in(run)], numbers=numbers))
            continue
        for group in groups:
            share = max(_SMALLEST_SHARE, allowance * sizes[group] // remaining)
            group.children = _thinned(group.children, share, needed)
        found += run
    return found
