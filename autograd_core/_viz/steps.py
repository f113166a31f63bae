"""The forward and backward pass as a list of steps."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._core import Array
from . import figures, folding, notation
from .formulas import Formula, chain_rule
from .model import Box, Graph, Kind, Link

_MOST_OPERANDS = 3
_SIGNS = {"add": "+", "subtract": "−", "multiply": "×", "divide": "/", "matmul": "@"}


@dataclass(frozen=True, eq=False)
class Step:
    """One moment of the two passes. Its arrays are read-only.

    phase       "forward", "seed" (the result's own gradient) or "backward"
    name        the value that is computed, or whose gradient grows
    through     in a backward step, the value that the gradient comes from
    formula     the step in symbols
    numbers     the same in numbers
    note        the same in words
    value       the value computed, or what is added to the gradient; None for a fold or a loop
    gradient    the gradient of `name` after this step; None in the forward pass, and for those
    """

    phase: Literal["forward", "seed", "backward"]
    name: str
    through: str | None
    formula: str
    numbers: str
    note: str = field(repr=False)
    value: NDArray[Any] | None = field(repr=False)
    gradient: NDArray[Any] | None = field(repr=False)

    def __str__(self) -> str:
        return f"{self.formula} = {self.numbers}" if self.numbers else self.formula


class Figure(NamedTuple):
    caption: str
    array: Array


@dataclass
class Scene:
    """A step, with what lights up in the drawing and the arrays to show beside it."""

    step: Step
    box: Box
    links: list[Link]
    arriving: str = ""  # the symbol of the gradient that comes in
    tally: str = ""  # how a gradient adds up over several uses
    rows: list[list[Figure | str]] = field(default_factory=list)  # figures, and signs between


def scenes_of(graph: Graph) -> list[Scene]:
    result = graph.result
    scenes = [_forward(box) for box in graph.boxes if box.kind is not Kind.CONSTANT or not box.uses]
    if not result.tracked:
        return scenes
    scenes.append(_seed(graph))
    totals: dict[Box, Array] = {}
    for box in reversed(graph.boxes):
        for link in box.inputs:
            if link.source.tracked:
                scenes.append(_backward(link, graph.objective, totals))
            elif (link.source.kind is Kind.FOLD or link.source.block) and link.part is not None:
                scenes.append(_into_fold(link))
    return scenes


def _frozen(x: Array) -> NDArray[Any]:
    view = np.asarray(x).view()
    view.flags.writeable = False
    return view


def _forward(box: Box) -> Scene:
    if box.kind is Kind.FOLD:
        note = f"Too many to show: {folding.describe(box.contents)}."
        step = Step("forward", box.symbol, None, f"{box.symbol}, folded", "", note, None, None)
        return Scene(step, box, box.inputs)
    if box.block:
        note = f"Run the whole frame: {box.block.frame.label}."
        step = Step("forward", box.symbol, None, notation.expression(box), "", note, None, None)
        return Scene(step, box, box.inputs)
    value, operands = box.value, box.operands
    is_scalar = all(x.value.ndim == 0 for x in (box, *operands))
    numbers = figures.number(value) if value.ndim == 0 else ""
    row: list[Figure | str] = [Figure(box.symbol, value)]
    if box.is_block_result:
        formula = f"{box.symbol} = {notation.expression(box)}"
        note = f"{box.symbol} is a result of {operands[0].operation}."
    elif box.inner:
        formula = f"{box.symbol} = {notation.expression(box)}"
        note = f"Compute {box.symbol}, and remember how it was made."
        if not figures.is_finite(value) and all(figures.is_finite(x.value) for x in operands):
            note = "The values stop being finite here."
        if is_scalar:
            terms = [notation.numeral(figures.number(x.value)) for x in operands]
            numbers = f"{notation.expression(box, terms).replace(' · ', ' × ')} = {numbers}"
        elif len(operands) <= _MOST_OPERANDS:
            row = [*_operand_figures(box), *row]
    else:
        formula = box.symbol
        wanted = "we want its gradient" if box.tracked else "it needs no gradient"
        noun = {Kind.INPUT: "an input", Kind.PARAMETER: "a parameter"}.get(box.kind, "given")
        note = f"{box.symbol} is {noun}: {wanted}."
    step = Step("forward", box.symbol, None, formula, numbers, note, _frozen(value), None)
    return Scene(step, box, box.inputs, rows=[] if is_scalar else [row])


def _operand_figures(box: Box) -> list[Figure | str]:
    """What goes into an operation, up to the sign that leads to its result."""
    shown = [Figure(x.symbol, x.value) for x in box.operands if x.kind is not Kind.CONSTANT]
    if len(shown) == 2 and box.builtin in _SIGNS:
        return [shown[0], _SIGNS[box.builtin], shown[1], "="]
    return [*shown, "→"]


def _seed(graph: Graph) -> Scene:
    box, seed = graph.result, _frozen(graph.result.gradient)
    symbol = f"∂{graph.objective}/∂{box.symbol}"
    is_own = graph.objective == box.symbol
    reason = f"{box.symbol} moves one for one with itself." if is_own else graph.notes[0]
    numbers = figures.number(seed) if seed.ndim == 0 else ""
    note = f"The backward pass starts at the result. {reason}"
    step = Step("seed", box.symbol, None, symbol, numbers, note, seed, seed)
    return Scene(step, box, [], symbol, rows=[[Figure(symbol, seed)]] if seed.ndim else [])


def _into_fold(link: Link) -> Scene:
    fold, through = link.source, link.target.symbol
    hidden = "the frame, from its end to its start" if fold.block else "what is folded"
    note = f"The chain rule goes on in the same way through {hidden}."
    formula = f"Back into {fold.symbol}" + f" from {through}" * bool(fold.block)
    step = Step("backward", fold.symbol, through, formula, "", note, None, None)
    return Scene(step, fold, [link])


def _backward(link: Link, objective: str, totals: dict[Box, Array]) -> Scene:
    source, target = link.source, link.target
    growing, arriving = (f"∂{objective}/∂{box.symbol}" for box in (source, target))
    part = np.zeros_like(source.value) if link.part is None else link.part
    before = totals.get(source)
    totals[source] = total = part if before is None else before + part
    if link is source.uses[-1] and source.gradient is not None:
        total = source.gradient  # to the last bit what `backward` gives

    if target.kind is Kind.FOLD:
        words = f"The sum over every use of {source.symbol} inside the fold."
        formula = Formula(f"what comes back from {target.symbol}", words, [])
    elif target.is_block:
        formula, arriving = _through_block(link), ""
    else:
        formula = chain_rule(link, arriving)
    is_scalar = all(x.ndim == 0 for x in (part, *(array for _, array in formula.factors)))
    numbers = figures.number(part) if part.ndim == 0 else ""
    rows: list[list[Figure | str]] = []
    if not is_scalar:
        row: list[Figure | str] = []
        for factor in formula.factors:
            row += [Figure(*factor), formula.operator]
        row[-1:] = ["=" if formula.is_exact else "→"] * bool(row)
        rows.append([*row, Figure(growing if len(source.uses) == 1 else "this use", part)])
    elif len(formula.factors) == 2:
        (_, first), (_, second) = formula.factors
        left = figures.factor(first) if np.iscomplexobj(first) else figures.number(first)
        product = f"{left} × {figures.factor(second)}"
        takes_real_part = np.iscomplexobj(first) and not np.iscomplexobj(part)
        numbers = f"Re({product}) = {numbers}" if takes_real_part else f"{product} = {numbers}"

    note, tally = _remark(formula, part), ""
    if len(source.uses) > 1:
        use = f"{source.uses.index(link) + 1} of {len(source.uses)}"
        note += f" Each use of {source.symbol} adds its share ({use})."
        if part.ndim == 0:
            earlier = figures.number(0 if before is None else before)
            tally = f"{growing} = {earlier} + {figures.factor(part)} = {figures.number(total)}"
        elif before is not None:
            so_far, added = Figure("so far", before), Figure("this use", part)
            rows.append([so_far, "+", added, "=", Figure(growing, total)])
    written = f"{growing} += {formula.symbols}"
    arrays = _frozen(part), _frozen(total)
    step = Step("backward", source.symbol, target.symbol, written, numbers, note, *arrays)
    return Scene(step, source, [link], arriving, tally, rows)


def _through_block(link: Link) -> Formula:
    name, source = link.target.symbol, link.source.symbol
    assert link.target.block is not None
    words = {
        Kind.STATE: f"{source} is the first state: its gradient has come back through every step.",
        Kind.ROW: f"Each row of {source} gets its gradient from the step that read it.",
    }.get(link.target.block.inputs[link.position].kind)
    when = ", in every step" if link.target.node.op.states else ""
    words = words or f"The sum over every use of {source} inside the frame{when}."
    return Formula(f"what comes back through {name}", words, [])


def _remark(formula: Formula, part: Array) -> str:
    are_finite = [figures.is_finite(array) for _, array in formula.factors]
    if not figures.is_finite(part):
        was_finite = all(
            is_finite
            for is_finite, (symbol, _) in zip(are_finite, formula.factors, strict=True)
            if symbol.lstrip("(").startswith("∂") and symbol in formula.symbols
        )
        if was_finite and formula.factors:
            return "The gradient stops being finite here."
        return "A gradient that is not finite spreads to what lies before it."
    if not part.any():
        if not all(are_finite):
            return "In the chain rule an exact 0 wins over inf and NaN, so nothing flows back."
        return f"{formula.words} It comes to 0: nothing flows back along this edge."
    return formula.words
