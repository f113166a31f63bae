"""The random generators of Python and NumPy, and whether a function has drawn from them."""

from __future__ import annotations

import random
import sys
from typing import Any

import numpy as np


class Generators:
    """Each generator with the state that it was found in. The global ones are always watched."""

    def __init__(self) -> None:
        self._states: list[tuple[Any, Any]] = []
        self.add(random)
        if "numpy.random" in sys.modules:  # SciPy and pandas draw from it without being told to
            self.add(np.random)

    def add(self, generator: Any) -> None:
        self._states.append((generator, _random_state(generator)))

    def have_drawn(self) -> bool:
        return any(_random_state(generator) != first for generator, first in self._states)

    def accept_draws(self) -> None:
        self._states = [(generator, _random_state(generator)) for generator, _ in self._states]


def is_generator(value: Any) -> bool:
    kinds: tuple[type, ...] = (random.Random,)
    if "numpy.random" in sys.modules:
        kinds += np.random.Generator, np.random.RandomState, np.random.BitGenerator
    return issubclass(type(value), kinds) and type(value) is not random.SystemRandom


def _random_state(generator: Any) -> Any:
    """A comparable snapshot of a generator of NumPy's or Python's."""
    if hasattr(generator, "getstate"):
        return generator.getstate()
    if hasattr(generator, "get_state"):
        return _comparable(generator.get_state(False))
    return _comparable(getattr(generator, "bit_generator", generator).state)


def _comparable(state: Any) -> Any:
    if isinstance(state, dict):
        return {key: _comparable(item) for key, item in state.items()}
    return state.tobytes() if isinstance(state, np.ndarray) else state
