"""The text on a box."""

from __future__ import annotations

from . import figures, notation
from .model import Box, Kind

_LONGEST_HEADING = 48


def heading(box: Box) -> str:
    if box.equals:
        return f"{box.symbol} = {box.equals}"
    if box.kind is Kind.ROW and box.stands_for:
        return f"{box.symbol} = {box.stands_for.symbol}[t]"
    if box.kind is not Kind.OPERATION:
        return box.symbol
    written = notation.expression(box)
    is_long = len(written) > _LONGEST_HEADING
    return f"{box.symbol} = {f'{box.operation}(…)' if is_long else written}"


def gradient_text(box: Box) -> str:
    assert box.tracked
    return "0 (dead)" if box.is_dead else figures.gradient(box.gradient)
