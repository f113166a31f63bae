"""The commonest case of `Launcher.call`, written out as one function with no loop.

That case is arrays like those of the last call, and nothing outside changed since.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from .._graph import SEVERED_ONLY, Node, state
from .._ir.tree import Structure
from .._numpy_api.tensor import wrap
from .arguments import PLAIN
from .binding import Port
from .conditions import Conditions

if TYPE_CHECKING:
    from .launch import Launcher

MISFIT = object()
Shortcut = Callable[[tuple[Any, ...]], Any]


def no_shortcut(args: tuple[Any, ...]) -> Any:
    return MISFIT


def shortcut(launcher: Launcher, structure: Structure) -> Shortcut:
    """A function of the arguments, which gives the result, or gives MISFIT and does nothing.

    `structure` is how the arguments nest. All their leaves are arrays.
    """
    frame = next(reversed(launcher.frames), None)
    if frame is None or launcher.writes_arguments:
        return no_shortcut
    conditions = Conditions()
    name = conditions.name
    conditions.tests += [f"frame is {name(frame)}", f"{name(state)}.muted == {name(state.muted)}"]
    leaves = _leaves(structure, "args", conditions)
    for i, (leaf, (_, shape, dtype, _)) in enumerate(zip(leaves, launcher.data, strict=True)):
        conditions.tests.append(f"{name(type)}(a{i} := {leaf}) is {name(np.ndarray)}")
        conditions.tests += [f"a{i}.shape == {shape}", f"a{i}.dtype is {name(dtype)}"]
    launcher.guard.add_tests(conditions)
    held = frame.binding.add_tests(conditions)

    lines = conditions.check(held, name(MISFIT))
    lines += [f"{name(buffer)}[...] = a{i}" for i, buffer in frame.small_inputs]
    outputs = name(frame.small_outputs)
    if frame.has_large:
        arrays = "".join(f"a{i}, " for i in range(len(launcher.data)))
        lines.append(f"outputs = {name(frame.bind_large)}(({arrays}))")
        outputs = "outputs"
    lines.append(f"{name(frame.run)}(1)")
    loss = launcher.results[0] if launcher.structure is None else None
    if isinstance(loss, Port) and not loss.shape and loss.role is not PLAIN:
        value = f"{name(frame.small_outputs[loss.slot])}[()]"
        lines.append(f"return {name(wrap)}({name(Node)}({value}, {name(SEVERED_ONLY)}))")
    else:
        lines.append(f"return {name(launcher.results_in)}({outputs})")
    frames = name(launcher.frames)
    borrowing = [
        f"try: frame = {frames}.pop()",
        f"except IndexError: return {name(MISFIT)}",
        "try:",
    ]
    returning = f"finally: {frames}.append(frame)"
    return conditions.define("args", [*borrowing, *(f"    {line}" for line in lines), returning])


def _leaves(structure: Structure, tree: str, conditions: Conditions) -> list[str]:
    """Tests that the expression `tree` is nested like `structure`, and gives one for each leaf."""
    if structure is None:
        return [tree]
    (kind, keys, children), name = structure, conditions.name
    if tree != "args":
        conditions.tests.append(f"{name(type)}({tree}) is {name(kind)}")
    if keys is not None:
        conditions.tests.append(f"{name(tuple)}({tree}) == {name(keys)}")
    elif kind is not type(None):
        conditions.tests.append(f"len({tree}) == {len(children)}")
    places = range(len(children)) if keys is None else map(name, keys)
    parts = zip(children, (f"{tree}[{place}]" for place in places), strict=True)
    return [leaf for child, part in parts for leaf in _leaves(child, part, conditions)]
