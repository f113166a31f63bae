"""The random generators of Python and NumPy, and whether a function has drawn from them."""

from __future__ import annotations

import random
import sys
import types
from typing import Any

import numpy as np

from .origins import MAY_CHANGE, origin_of

_RANDOM_PACKAGES = ("numpy.random", "random", "scipy.stats", "secrets")


class Generators:
    """Each generator with the state that it was found in."""

    def __init__(self) -> None:
        self._states: list[tuple[Any, Any]] = []
        self._first: list[tuple[Any, Any]] = []  # in the form that a generator can be set to

    def add_numpys_global(self) -> None:
        """SciPy and pandas draw from this one unless they are given another."""
        if "numpy.random" in sys.modules and all(x is not np.random for x, _ in self._states):
            self.add(np.random)

    def add(self, generator: Any) -> None:
        self._first.append((generator, _state(generator)))
        self._states.append((generator, _comparable(self._first[-1][1])))

    def rewind(self) -> None:
        """Put each back as it was found. Of two that share a state, the first counts."""
        for generator, first in reversed(self._first):
            if hasattr(generator, "setstate"):
                generator.setstate(first)
            elif hasattr(generator, "set_state"):
                generator.set_state(first)
            else:
                getattr(generator, "bit_generator", generator).state = first

    def have_drawn(self) -> bool:
        return any(_random_state(generator) != first for generator, first in self._states)

    def accept_draws(self) -> None:
        self._states = [(generator, _random_state(generator)) for generator, _ in self._states]


def is_generator(value: Any) -> bool:
    kinds: tuple[type, ...] = (random.Random,)
    if "numpy.random" in sys.modules:
        kinds += np.random.Generator, np.random.RandomState, np.random.BitGenerator
    return issubclass(type(value), kinds) and type(value) is not random.SystemRandom


def may_draw(value: Any) -> bool:
    """Whether this is a generator, or a module, class or function of a package of them."""
    kind = type(value)
    if kind is types.FunctionType and "random" in value.__code__.co_names:  # perhaps not loaded yet
        return origin_of(value.__globals__) in MAY_CHANGE
    if issubclass(kind, types.ModuleType):
        return value.__name__.startswith(_RANDOM_PACKAGES)
    is_code = issubclass(kind, type) or "function" in kind.__name__
    return str(getattr(value if is_code else kind, "__module__", "")).startswith(_RANDOM_PACKAGES)


def _random_state(generator: Any) -> Any:
    """A comparable snapshot of a generator of NumPy's or Python's."""
    return _comparable(_state(generator))


def _state(generator: Any) -> Any:
    if hasattr(generator, "getstate"):
        return generator.getstate()
    if hasattr(generator, "get_state"):
        return generator.get_state(False)
    return getattr(generator, "bit_generator", generator).state


def _comparable(state: Any) -> Any:
    if isinstance(state, dict):
        return {key: _comparable(item) for key, item in state.items()}
    return state.tobytes() if isinstance(state, np.ndarray) else state
