"""Puts a trail into the user's terms: their operations, their lines, their numbers."""

from __future__ import annotations

import linecache
import sys
from collections.abc import Iterable

import numpy as np

from .._core import Array, Node
from .._numpy_api.labels import calls_around
from .._ops.elementwise import Elementwise
from .dependence import bad, feeding, first
from .observer import InLoop, Site, innermost, site_of, steps_of
from .origins import Trail, bad_outputs
from .snapshot import Edge

_SHOWN_ELEMENTS = 6


def at(index: tuple[int, ...]) -> str:
    return f" at element {list(index)}" if index else ""


def forward_lines(trail: Trail, labels: dict[Node, str]) -> list[str]:
    """`labels` names the arguments."""
    origin = trail.nodes[0]
    index = first(trail.masks[origin])
    value = origin.value[index]
    later = [node for node in trail.nodes[1:] if node.op is not None and not _moves_rows(node)]
    if origin.op is not None:
        lines = _made(origin, index, labels)
    else:
        lines = [f"It came from {describe(origin, labels)}, which holds {value}{at(index)}."]
        if later:
            lines += [f"It entered the forward pass through {_name(later[0])}.", *_place(later[0])]
    if not np.isnan(value):
        for node in later:
            turned = trail.masks[node] & np.isnan(node.value)
            if turned.any():
                heading = f"Then {_name(node)} turned it into nan{at(first(turned))}."
                return [*lines, heading, *_place(node), *_inputs(node, first(turned), labels)]
    return lines


def _made(node: Node, index: tuple[int, ...], labels: dict[Node, str]) -> list[str]:
    made = f"gave {node.value[index]}{at(index)}."
    site = site_of(node)
    if site is None or site.differentiated is None:
        heading = f"It began in the forward pass, where {_name(node)} {made}"
        return [heading, *_place(node), *_inputs(node, index, labels)]
    lines = [f"It began in a backward pass, where {_name(node)} {made}", *_place(node)]
    # A transform inside the function ran the rule. Its numbers are shown only if they line up.
    operation = site.differentiated
    own_site = site_of(operation)
    is_direct = own_site is not None and own_site.differentiated is None
    if (
        is_direct
        and all(scope.has_data for scope in operation.scopes)
        and isinstance(operation.op, Elementwise)
        and operation.kept.shape == node.value.shape
    ):
        lines += _inputs(operation, index, labels)
    return lines


def backward_lines(edge: Edge, mask: Array, labels: dict[Node, str]) -> list[str]:
    node, index = edge.node, first(mask)
    if not bad(edge.part[index]):
        heading = (
            f"It began in the backward pass, where finite gradients{at(index)} overflowed as they "
            f"were added up. The last came from {_name(node)}, and was {edge.part[index]}."
        )
        return [heading, *_place(node)]
    output = first(bad_outputs(edge, _only(index, np.shape(mask))))
    return [
        f"It began in the backward pass, where the derivative of {_name(node)}"
        f"{_by(edge)} gave {edge.part[index]}{at(index)}.",
        *_place(node),
        *_inputs(node, output, labels),
        f"    output: {node.value[output]!s}",
        f"    gradient of the output: {edge.g[output]!s}",
    ]


def reappearance(edge: Edge) -> list[str]:
    """How a value that the result does not show reached the gradient."""
    heading = f"The result hides it, but the derivative of {_name(edge.node)} reads it."
    return [heading, *_place(edge.node)]


def describe(source: Node, labels: dict[Node, str]) -> str:
    """A node with no history, as the user knows it."""
    if source in labels:
        return labels[source]
    kind = "a constant" if source.owner is None else "a parameter"
    if source.name is not None:
        return f"the tensor {source.name!r}"
    return f"{kind} of shape {source.value.shape}" if source.value.ndim else kind


def _by(edge: Edge) -> str:
    return f" by its input {edge.position + 1}" if len(edge.node.inputs) > 1 else ""


def _name(node: Node) -> str:
    """The operation that the user called, and the step within it if there were several."""
    assert node.op is not None
    site = site_of(node)
    if site is not None and site.differentiated is not None:
        return f"the derivative of {_name(site.differentiated)}"
    running = [call for call in calls_around(node) if not isinstance(call, Site | InLoop)]
    functions = [call.label for call in running if not call.is_cluster]
    modules = " > ".join(call.label for call in running if call.is_cluster)
    name = functions[0] if functions else node.op.name
    notes = [f"at its step {node.op.name}"] if name != node.op.name else []
    notes += [f"result {node.name!r}"] if node.name else []
    notes += [f"in {modules}"] if modules else []
    return f"{name} ({', '.join(notes)})" if notes else name


def _moves_rows(node: Node) -> bool:
    loop = innermost(InLoop, node.call)
    return loop is not None and loop.moves_rows


def _place(node: Node) -> list[str]:
    """The steps of the loops around `node`, and then its line."""
    steps, site = steps_of(node.call), site_of(node)
    while site is not None and site.differentiated is not None:
        steps, site = steps or steps_of(site.differentiated.call), site_of(site.differentiated)
    if site is None:
        return ["  (computed before this call)"]
    loops = [f"  in step {x.number} of the {x.loop} at {_line_number(x.site)}" for x in steps]
    return [*loops, *line_of(site)]


def _line_number(site: Site) -> str:
    return f"{_file_name(site.file)}:{site.line}"


def line_of(site: Site) -> list[str]:
    code = linecache.getline(site.file, site.line).strip()
    place = f"  {_line_number(site)}, in {site.label}"
    return [place, *([f"    {code}"] if code else [])]


def _file_name(file: str) -> str:
    """A notebook runs each cell under a made-up path, but its reader knows it as `In[3]`."""
    ipython = sys.modules.get("IPython")
    shell = ipython and ipython.get_ipython()
    cell = shell and shell.compile.format_code_name(file)
    return " ".join(cell) if cell else file


def _inputs(node: Node, index: tuple[int, ...], labels: dict[Node, str]) -> Iterable[str]:
    """The numbers that one element of the result was computed from."""
    element = _only(index, node.value.shape)
    for position, source in enumerate(node.inputs):
        if isinstance(node.op, Elementwise):
            shown = str(np.broadcast_to(source.value, node.value.shape)[index])
        else:
            used = np.asarray(source.value)[feeding(node, position, element)]
            listed = np.array2string(used, separator=", ", threshold=_SHOWN_ELEMENTS)
            shown = " ".join(listed.split())
            if used.size > _SHOWN_ELEMENTS:
                shown += f", from {used.min()!s} to {used.max()!s}"
        label = labels.get(source) or source.name
        number = f" {position + 1}" if len(node.inputs) > 1 else ""
        yield f"    input{number}{f' ({label})' if label else ''}: {shown}"


def _only(index: tuple[int, ...], shape: tuple[int, ...]) -> Array:
    mask = np.zeros(shape, bool)
    mask[index] = True
    return mask
