"""The change of one weight as a step, in the equations of its optimizer."""

from __future__ import annotations

import functools
import operator
import re
from typing import Any

import numpy as np

from .._core import Array
from . import figures
from .model import Box
from .steps import Figure, Scene, Step, frozen
from .updates import Change

_NAME = re.compile(r"\b[a-z]\w*")


def update_scene(change: Change, box: Box | None, objective: str, optimizer: str) -> Scene:
    """`box` is that of the weight, unless the graph has none."""
    name = box.symbol if box else figures.legible(change.weight.name or "w")
    old, new = change.weight.value, change.new
    # The user's name may be one that the optimizer has too, such as g.
    is_taken = name in ("g", "change", *change.state, *dict(change.equations))
    symbol = f"“{name}”" if is_taken else name
    found = _worked_out(change, symbol)
    lines: list[str] = []
    rows: list[list[Figure | str]]
    if found is None:
        delta, rule, rows = new - old, "+ change", [[Figure("g", change.gradient)]]
        for key, before in change.state.items():
            if not np.array_equal(before, after := change.new_state[key], equal_nan=True):
                rows.append([Figure(key, before), "→", Figure(f"new {key}", after)])
        used = {key for key, x in change.figures.items() if type(x) in (int, float) and x}
    else:
        delta, (*lines, rule), rows = found
        used = {x for _, terms in change.equations for term in terms for x in _NAME.findall(term)}
    settings = [f"{key} = {_constant(x)}" for key, x in change.figures.items() if key in used]
    note = f"{optimizer}{', with ' * bool(settings)}{', '.join(settings)}."
    note += f" g is the gradient, ∂{objective}/∂{symbol}."
    numbers = ""
    if not old.ndim:
        numbers = f"{figures.number(old)} + {figures.factor(delta)} = {figures.number(new)}"
    parts: list[Figure | str] = [Figure(symbol, old), "+", Figure("change", delta), "="]
    rows += [[*parts, Figure(f"new {symbol}", new)]] * bool(old.ndim)
    arrays = frozen(delta), frozen(change.gradient)
    step = Step("update", name, None, f"{symbol} ← {symbol} {rule}", numbers, note, *arrays)
    after = f"{figures.value(old)} → {figures.value(new)}"
    if new.size > 1:
        after = f"{figures.value(new)}, updated"
    return Scene(step, box, [], lines=lines, rows=rows, new_value=after)


def _worked_out(
    change: Change, name: str
) -> tuple[Array, list[str], list[list[Figure | str]]] | None:
    """The change, each equation's text and its figures, if these give what really happened."""
    if not change.equations:
        return None
    old = change.weight.value
    wide = np.promote_types(old.dtype, np.float32)
    known = {**change.figures, **change.state, "sqrt": np.sqrt}
    known |= {"w": old.astype(wide), "g": change.gradient.astype(wide)}
    lines, rows = [], []
    for target, terms in change.equations:
        # These expressions are the optimizer's own code.
        values = [np.asarray(eval(term, {"__builtins__": {}}, known)) for term in terms]
        values = [x.astype(wide) if x.ndim else x for x in values]
        total = known[target] = np.asarray(functools.reduce(operator.add, values))
        written = [_written(term, change.figures, name) for term in terms]
        added = " ".join(f"− {x[1:]}" if x[0] == "−" else f"+ {x}" for x in written)
        lines.append(added if target == "change" else f"{target} ← {added.removeprefix('+ ')}")
        if total.ndim == 0 and target != "change":
            summed = " + ".join([figures.number(values[0]), *map(figures.factor, values[1:])])
            lines[-1] += f" = {summed}" * (len(terms) > 1) + f" = {figures.number(total)}"
        elif total.ndim and len(terms) > 1:
            row = [x for pair in zip(written, values, strict=True) for x in ("+", Figure(*pair))]
            caption = target if target == "change" else f"new {target}"
            rows.append([*row[1:], "=", Figure(caption, total)])
    delta, rounding = known["change"], 4 * np.finfo(old.dtype).eps
    margin = rounding * np.abs(old) + 1e-4 * figures.peak(delta) + np.finfo(old.dtype).tiny
    is_right = np.isclose(old + delta, change.new, rounding, margin, equal_nan=True).all()
    states = (target for target, _ in change.equations if target in change.state)
    if is_right and all(figures.agree(known[key], change.new_state[key]) for key in states):
        return delta, lines, rows
    return None


def _constant(x: Any) -> str:
    return re.sub(r"e\+?(-?)0*", r"e\1", f"{x:.6g}")


def _written(term: str, settings: dict[str, Any], name: str) -> str:
    """A term as a textbook has it, with the rate and the settings as numbers."""
    for code, sign in ("**2", "²"), ("**", "^"), (" * ", " · "), ("-", "−"):
        term = term.replace(code, sign)
    words = {key: _constant(x) for key, x in settings.items() if type(x) in (int, float)}
    return re.sub(
        r"[a-z][a-z_0-9]*", lambda word: (words | {"w": name}).get(word[0], word[0]), term
    )
