"""Prints a module: as nested text in a terminal, and as a table in a notebook."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, TypeAlias

from .parameter import Buffer, Parameter

Module: TypeAlias = Any  # module.py imports this file, so the class cannot be imported here
Cells: TypeAlias = tuple[str, ...]


def module_text(root: Module) -> str:
    """The tree of layers, laid out as PyTorch does it."""
    lines = []
    # Each entry is a finished line, or a module with its line's opening and its parents.
    pending: list[str | tuple[str, Module, tuple[Module, ...]]] = [("", root, ())]
    while pending:
        entry = pending.pop()
        if isinstance(entry, str):
            lines.append(entry)
            continue
        opening, module, parents = entry
        indent, parents = "  " * len(parents), (*parents, module)
        settings = module.extra_repr()
        inside: list[str | tuple[str, Module, tuple[Module, ...]]] = []
        for name, member in module._members():
            if isinstance(member, Parameter):
                if not settings:  # the settings already give the shapes
                    inside.append(f"{indent}  ({name}): Parameter({_describe(member)})")
            elif not isinstance(member, Buffer) and not any(member is parent for parent in parents):
                inside.append((f"{indent}  ({name}): ", member, parents))
        lines.append(f"{opening}{type(module).__name__}({settings}{'' if inside else ')'}")
        if inside:
            pending += [f"{indent})", *inside[::-1]]
    return "\n".join(lines)


def module_table(root: Module) -> str:
    """One row for each layer, with the shapes and the number of its own weights."""
    rows = []
    for key, module in root.named_modules():
        own = [(name, x) for name, x in module._members() if isinstance(x, Parameter)]
        shapes = ", ".join(f"{name} {x.shape}{'' if x.is_leaf else ' frozen'}" for name, x in own)
        settings = module.extra_repr()
        layer = type(module).__name__ + (f"({settings})" if settings else "")
        rows.append((key, layer, shapes, f"{sum(x.size for _, x in own):,}" * bool(own)))
    total = "Total", "", "", f"{sum(x.size for x in root.parameters()):,}"
    return html_table(("Key", "Layer", "Parameters", "Count"), rows, [total])


def html_table(head: Cells, rows: Iterable[Cells], totals: Iterable[Cells]) -> str:
    """A table with three columns of text and one of numbers."""
    body = [*(_row("td", *cells) for cells in rows), *(_row("th", *cells) for cells in totals)]
    # The classes keep a notebook from typesetting a user's text between dollar signs.
    table = '<table class="tex2jax_ignore mathjax_ignore" style="white-space:nowrap">'
    return f"{table}<thead>{_row('th', *head)}</thead><tbody>{''.join(body)}</tbody></table>"


def _describe(parameter: Parameter) -> str:
    frozen = "" if parameter.is_leaf else ", requires_grad=False"
    return f"shape={parameter.shape}, dtype={parameter.dtype}{frozen}"


def _row(tag: str, *cells: str) -> str:
    from html import escape

    sides = ("left", "left", "left", "right")
    html = "".join(
        f'<{tag} style="text-align:{side}">{escape(cell)}</{tag}>'
        for side, cell in zip(sides, cells, strict=True)
    )
    return f"<tr>{html}</tr>"
