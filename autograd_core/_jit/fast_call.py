"""The fast path of a compiled call: `Launcher.call`, generated as one function with no loop.

It serves arrays like those of an earlier call, when nothing outside has changed since. Any other
call takes the general path, against which it is tested.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from .._core import Node, state, wrap
from .._ir.tree import Structure, flatten
from .arguments import PLAIN, SCOPES, TRACKED
from .binding import Port
from .conditions import Conditions
from .launch import NO_MATCH, Launcher

FastCall = Callable[[tuple[Any, ...]], Any]


def fast_call(launcher: Launcher, args: tuple[Any, ...]) -> FastCall | None:
    """A function of the arguments, which gives the result, or gives NO_MATCH and does nothing.

    `args` are those of an earlier call. All their leaves are arrays.
    """
    workspace = next(reversed(launcher.workspaces), None)
    if workspace is None or launcher.writes_arguments:
        return None
    conditions = Conditions()
    name = conditions.name
    conditions.tests += [
        f"workspace is {name(workspace)}",
        f"{name(state)}.muted == {name(state.muted)}",
    ]
    examples, structure = flatten(args)
    leaves = _leaves(structure, "args", conditions)
    for i, (leaf, example) in enumerate(zip(leaves, examples, strict=True)):
        conditions.tests.append(f"{name(type)}(a{i} := {leaf}) is {name(np.ndarray)}")
        conditions.tests += [
            f"a{i}.shape == {example.shape}",
            f"a{i}.dtype is {name(launcher.data[i].dtype)}",
        ]
        if example.flags.c_contiguous:
            conditions.tests.append(f"a{i}.flags.c_contiguous")
        else:
            conditions.tests.append(f"a{i}.strides == {example.strides}")
    calls_left = f"{name(launcher.backstop)}.calls_left"
    conditions.tests.append(f"{calls_left} > 0")
    launcher.guard.add_tests(conditions)
    held = workspace.binding.add_tests(conditions)

    lines = conditions.check(held, name(NO_MATCH))
    lines.append(f"{calls_left} -= 1")
    lines += [f"{name(buffer)}[...] = a{i}" for i, buffer in workspace.small_inputs]
    outputs = name(workspace.small_outputs)
    if workspace.has_large:
        arrays = "".join(f"a{i}, " for i in range(len(launcher.data)))
        lines.append(f"outputs = {name(workspace.bind_large)}(({arrays}))")
        outputs = "outputs"
    lines.append(f"{name(workspace.run)}(1)")
    loss = launcher.results[0] if launcher.structure is None else None
    if isinstance(loss, Port) and not loss.shape and loss.role is not PLAIN:
        value = f"{name(workspace.small_outputs[loss.slot])}[()]"
        lines.append(f"return {name(wrap)}({name(Node)}({value}, {name(SCOPES[TRACKED])}))")
    else:
        lines.append(f"return {name(launcher.results_in)}({outputs})")
    workspaces = name(launcher.workspaces)
    borrowing = [
        f"try: workspace = {workspaces}.pop()",
        f"except IndexError: return {name(NO_MATCH)}",
        "try:",
    ]
    returning = f"finally: {workspaces}.append(workspace)"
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
