"""Detects draws from NumPy's or Python's generators, which `vmap` would repeat for each example."""

from __future__ import annotations

import warnings
from typing import Any

from .._ir.captured_values import CapturedValues, random_state


class Draws:
    """The states of the random generators that can be reached from `roots`."""

    def __init__(self, roots: list[Any]) -> None:
        captured = CapturedValues(roots) if roots else None
        self._generators = captured.generators if captured else []
        if captured and captured.makes_generator:
            message = "ag.vmap: all examples get one draw from a new default_rng(). Use ag.random."
            warnings.warn(message, RuntimeWarning, stacklevel=4)
        self.accept()

    def _states(self) -> list[Any]:
        return [random_state(generator) for generator in self._generators]

    def accept(self) -> None:
        self._accepted = self._states()

    def refuse_new(self) -> None:
        if self._states() != self._accepted:
            raise TypeError(
                "ag.vmap: the function draws from np.random or random, but it runs only once, so "
                "all examples would get the same numbers. Use ag.random, or draw outside and pass "
                "the numbers in."
            )
