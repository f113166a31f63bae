"""The fast path of a compiled call: `Launcher.call`, generated as one function with no loop.

It serves arrays like those of an earlier call, when nothing outside has changed since. Any other
call takes the general path, against which it is tested.
"""

from __future__ import annotations

from collections.abc import Callable, Container
from typing import Any

import numpy as np

from .._compiler.backends.c.native import NativeRunner
from .._core import Node, read, state, wrap
from .._ir.records import attributes_of
from .._ir.tree import Record, Static, Structure
from .._numpy_api.array_tensor import ArrayTensor
from .arguments import PLAIN, SCOPES, TRACKED, Arguments
from .backstop import Backstop
from .binding import Port
from .conditions import Conditions
from .fast_checks import native_check, native_run
from .launch import NO_MATCH, Launcher

FastCall = Callable[..., Any]


def fast_call(launcher: Launcher, example: Arguments, backstop: Backstop) -> FastCall | None:
    """A function of the arguments, which gives the result, or gives NO_MATCH and does nothing.

    It also takes `times`, as `Launcher.call` does.
    `example` is an earlier call, with no keywords. All its leaves are arrays, of NumPy's or of
    `autograd_core.numpy`.
    """
    workspace = next(reversed(launcher.workspaces), None)
    may_overlap = launcher.written and len(example.leaves) + len(launcher.guard.arrays) > 1
    if workspace is None or launcher.writes_arguments or may_overlap:
        return None
    pairs = zip(example.leaves, example.places, strict=True)
    if any(type(x) is ArrayTensor and (i is None or not _is_plain(x)) for x, i in pairs):
        return None
    binding, runner, check = workspace.binding, workspace.runner, None
    copied = {i: x for i, x in workspace.small_inputs if _is_like(example.data[i], x)}
    if isinstance(runner, NativeRunner):
        check = native_check(binding.watched, binding.serials, list(copied.values()))
    copied = copied if check else {}
    conditions = Conditions()
    name = conditions.name
    conditions.tests += [
        f"workspace is {name(workspace)}",
        f"{name(state)}.muted == {name(state.muted)}",
    ]
    _add_argument_tests(launcher, example, copied, conditions)
    backstop.add_tests(launcher.guard, conditions)
    launcher.guard.add_tests(conditions)
    if check:  # holding the state's arrays keeps other threads from freeing or overwriting them
        given = ", ".join(f"a{i}" for i in copied)
        conditions.tests.append(f"(held := {name(check)}({given})) is not None")
    held = "None" if check else binding.add_tests(conditions)

    lines = conditions.check(held, name(NO_MATCH))
    lines.append(f"{name(backstop)}.calls_left -= times")
    lines += [
        f"{name(buffer)}[...] = a{i}" for i, buffer in workspace.small_inputs if i not in copied
    ]
    outputs = name(workspace.small_outputs)
    if workspace.has_large:
        arrays = "".join(f"a{i}, " for i in range(len(launcher.data)))
        lines.append(f"outputs = {name(workspace.bind_large)}(({arrays}))")
        outputs = "outputs"
    if isinstance(runner, NativeRunner) and (run := native_run(runner)):
        lines.append(f"if times > 1: {name(runner.run)}(times)")
        lines.append(f"elif stop := {name(run)}(): {name(runner.resume)}(stop)")
    else:
        lines.append(f"{name(runner.run)}(times)")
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
    return conditions.define("args, times=1", [*borrowing, *(f"    {x}" for x in lines), returning])


def _add_argument_tests(
    launcher: Launcher, example: Arguments, copied: Container[int], conditions: Conditions
) -> None:
    """They name the arrays `a0`, `a1`, ... The forms of those that are `copied` are tested in C."""
    name = conditions.name
    assert example.structure is not None
    records: list[str] = []
    leaves = _leaves(example.structure[2][0], "args", conditions, records)
    if records and example.dataclasses is not None:
        identities = "{" + ", ".join(f"id({x})" for x in records) + "}"
        outside = name(example.dataclasses.policy.outside)
        conditions.tests.append(f"len({identities}.difference({outside})) == {len(records)}")
    for position, (leaf, i) in enumerate(zip(leaves, example.places, strict=True)):
        if i in example.places[:position]:
            conditions.tests.append(f"{leaf} is {leaves[example.places.index(i)]}")
        elif i is not None:
            if type(example.leaves[position]) is ArrayTensor:
                _add_tensor_tests(leaf, launcher, conditions)
                leaf = "t._node.value"
            conditions.tests.append(f"{name(type)}(a{i} := {leaf}) is {name(np.ndarray)}")
            if i not in copied:
                _add_array_tests(f"a{i}", example.data[i], conditions)
    if len({array.shape for array in example.data}) < (count := len(example.data)):
        identities = ", ".join(f"id(a{i})" for i in range(count))
        conditions.tests.append(
            "a0 is not a1" if count == 2 else f"len({{{identities}}}) == {count}"
        )


def _is_like(array: Any, buffer: Any) -> bool:
    return array.dtype is buffer.dtype and array.shape == buffer.shape and array.flags.c_contiguous


def _is_plain(x: ArrayTensor) -> bool:
    return not read(x).scopes and x._grad is None


def _add_tensor_tests(source: str, launcher: Launcher, conditions: Conditions) -> None:
    """Tests that the expression `source` is a constant that the function gets in no other way."""
    name = conditions.name
    outside = {id(state.tensor) for state in launcher.values + launcher.grads}
    conditions.tests += [
        f"{name(type)}(t := {source}) is {name(ArrayTensor)} and {name(_is_plain)}(t)",
        f"id(t._view.base if t._view else t) not in {name(outside)}",
    ]


def _add_array_tests(array: str, like: Any, conditions: Conditions) -> None:
    """Tests that the array of this name has the shape, dtype and layout of `like`."""
    is_dense = like.flags.c_contiguous
    conditions.tests += [
        f"{array}.shape == {like.shape}",
        f"{array}.dtype is {conditions.name(like.dtype)}",
        f"{array}.flags.c_contiguous" if is_dense else f"{array}.strides == {like.strides}",
    ]


def _leaves(
    structure: Structure, tree: str, conditions: Conditions, records: list[str]
) -> list[str]:
    """Tests that the expression `tree` is nested like `structure`, and gives one for each leaf.

    `records` gets one for each dataclass.
    """
    if structure is None:
        return [tree]
    (kind, keys, children), name = structure, conditions.name
    if type(kind) is Static:
        is_equal = f"{name(Static)}({tree}) == {name(kind)}"
        conditions.tests.append(f"({tree} is {name(kind.value)} or {is_equal})")
        return []
    if type(kind) is Record:
        records.append(tree)
        conditions.tests.append(f"{name(type)}({tree}) is {name(kind.kind)}")
        conditions.tests.append(f"(r{len(records)} := {name(attributes_of)}({tree})) is not None")
        tree = f"r{len(records)}"
    elif tree != "args":
        conditions.tests.append(f"{name(type)}({tree}) is {name(kind)}")
    if keys is not None:
        conditions.tests.append(f"{name(tuple)}({tree}) == {name(keys)}")
    elif kind is not type(None):
        conditions.tests.append(f"len({tree}) == {len(children)}")
    places = range(len(children)) if keys is None else map(name, keys)
    parts = zip(children, (f"{tree}[{place}]" for place in places), strict=True)
    return [leaf for child, part in parts for leaf in _leaves(child, part, conditions, records)]
