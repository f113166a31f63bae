"""Detects draws from NumPy's or Python's generators, which `vmap` would repeat for each example."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from .._capture.follower import following
from .._capture.reads import Reads
from .._numpy_api.warning import warn


class Draws:
    """Watches the random generators that a function reaches from `roots`, if there are any."""

    def __init__(self, roots: list[Any]) -> None:
        self._reads = Reads(roots, compares_arrays=False) if roots else None

    def run(self, f: Callable[..., Any], arguments: Sequence[Any]) -> Any:
        if self._reads is None:
            return f(*arguments)
        with following(self._reads):
            results = f(*arguments)
        if self._reads.seeds_from_system:
            warn("ag.vmap: all examples get one draw from a new generator. Use ag.random.")
        return results

    def accept(self) -> None:
        if self._reads is not None:
            self._reads.generators.accept_draws()

    def refuse_new(self) -> None:
        if self._reads is not None and self._reads.generators.have_drawn():
            raise TypeError(
                "ag.vmap: the function draws from np.random or random, but it runs only once, so "
                "all examples would get the same numbers. Use ag.random, or draw outside and pass "
                "the numbers in."
            )
