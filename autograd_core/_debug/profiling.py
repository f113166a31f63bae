"""`ag.profile`: puts the time and memory of a compiled call down to the user's layers and lines."""

from __future__ import annotations

import linecache
import traceback
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from .._compiler.backends.c.timing import Measured, measure
from .._core import Node, pull_back, state
from .._ir.function import Origin, Value
from .._jit.compiled import Compiled, jit
from .._numpy_api.labels import Call, calls_around
from .._ops.indexing import scatter
from .observer import current_site, site_in, site_of
from .profile_report import Cost, NumPyCall, Profile

_UNKNOWN = "(copies of inputs and results)"


class _Place(NamedTuple):
    layer: str
    line: str
    is_backward: bool


def profile(f: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Profile:
    """Time `f(*args, **kwargs)` as compiled C, by layer and by source line. Print the result.

    It runs on copies, so weights, optimizers and the random stream stay as they were.

    >>> import numpy as np
    >>> found = profile(lambda x: np.sort(x * x).sum(), np.ones(3))
    >>> [call.operation for call in found.numpy_calls]
    ['argsort']
    """
    if not callable(f):
        raise TypeError(
            f"ag.profile takes a function and then its arguments, not a {type(f).__name__}. Write "
            "ag.profile(step, x, y)."
        )
    if state.transforms:
        raise TypeError("ag.profile cannot run inside ag.jit or a transform. Call it outside.")
    if isinstance(getattr(f, "__func__", None), Compiled):  # a compiled method
        f, args = f.__func__, (f.__self__, *args)  # type: ignore[attr-defined]
    compiled = f if isinstance(f, Compiled) else jit(f, "numpy")
    program, inputs = compiled._labelled_program(_note_site, args, kwargs)
    steps = measure(program, inputs)
    places = _Places()
    layers: dict[str, list[float]] = defaultdict(lambda: [0, 0, 0])
    lines: dict[str, list[float]] = defaultdict(lambda: [0, 0, 0])
    numpy_calls = []
    for measured, shares in zip(steps, places.of_steps(steps), strict=True):
        for place in shares:  # a fused loop is shared out evenly among its operations
            for totals in layers[place.layer], lines[place.line]:
                totals[place.is_backward] += measured.seconds / len(shares)
                totals[2] += measured.held / len(shares)
        if measured.step.kind == "host" or measured.returns:
            name = measured.step.values[0].op.name
            numpy_calls.append(NumPyCall(name, *shares[0], measured.returns, measured.seconds))
    return Profile(_costs(layers), _costs(lines), numpy_calls)


def _costs(totals: dict[str, list[float]]) -> list[Cost]:
    costs = [Cost(name, a, b, round(held)) for name, (a, b, held) in totals.items()]
    return sorted((x for x in costs if x.seconds or x.memory), key=lambda x: -x.seconds)


def _note_site(node: Node) -> None:
    """A node that a traced function makes has the site of the one that it was traced from."""
    if site_of(node) is None:
        node.call = site = current_site(node.call)
        # The walk adds up the cotangents of gathers later. Their indices tell whose they are.
        if node.op is scatter and site.differentiated is None and _is_in_reverse_walk():
            site.differentiated = node.inputs[-1]


def _is_in_reverse_walk() -> bool:
    return any(frame.f_code is pull_back.__code__ for frame, _ in traceback.walk_stack(None))


class _Places:
    def __init__(self) -> None:
        self.names: dict[int, dict[int, str]] = {}  # of the modules in each outermost one

    def of_steps(self, steps: list[Measured]) -> Iterator[list[_Place]]:
        """A step that only copies belongs to the next one that computes, which needs the copy."""
        found = [[_Place(_UNKNOWN, _UNKNOWN, False)]]
        for measured in reversed(steps):
            origins = filter(None, map(_origin, measured.step.values))
            found.append([self.of_call(origin.call) for origin in origins] or found[-1][:1])
        return reversed(found[1:])

    def of_call(self, call: Call | None) -> _Place:
        """An operation of a backward pass is put with the one that it differentiates."""
        site, is_backward = site_in(call), False
        while site is not None and site.differentiated is not None:
            is_backward = True
            if (earlier := site_of(site.differentiated)) is None:
                break
            site = earlier
        if site is None:
            return _Place(_UNKNOWN, _UNKNOWN, False)
        code = linecache.getline(site.file, site.line).strip()
        line = f"{Path(site.file).name}:{site.line}  {code}".strip()
        clusters = [x for x in calls_around(Origin(site, None, 0)) if x.is_cluster]
        return _Place(self.layer(clusters) if clusters else line, line, is_backward)

    def layer(self, clusters: list[Call]) -> str:
        """The innermost module's key in the outermost one that has it, and its class."""
        *outer, inner = clusters
        for root in (x.owner() for x in outer if x.owner and inner.owner):
            if id(root) not in self.names:
                modules: Any = getattr(root, "named_modules", tuple)()
                self.names[id(root)] = {id(module): key for key, module in modules}
            if key := self.names[id(root)].get(id(inner.owner and inner.owner())):
                return f"{key} ({inner.label})"
        return inner.label


def _origin(value: Value) -> Any:
    """A value that a pass made up takes the place of the nearest one that it is computed from."""
    pending, seen = [value], {value}
    for x in pending:
        if x.op is not None and x.origin is not None:
            return x.origin
        pending += [source for source in x.inputs if source not in seen]
        seen.update(x.inputs)
    return None
