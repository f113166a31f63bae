"""Detects draws from NumPy's or Python's generators, which `vmap` would repeat for each example."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from .._capture.follower import following
from .._capture.generators import Generators, may_draw
from .._capture.reach import within_reach
from .._capture.reads import Reads
from .._numpy_api.warning import warn


class Draws:
    """Watches the random generators that a function reaches from `roots`, if there are any.

    Following a function is slow, so that is done only if something random is within its reach.
    """

    def __init__(self, roots: list[Any]) -> None:
        is_followed = any(map(may_draw, within_reach(roots)))
        self._reads = Reads(roots, compares_arrays=False) if is_followed else None
        self._generators = self._reads.generators if self._reads else Generators()
        if roots and not is_followed:
            self._generators.add_numpys_global()

    def run(self, f: Callable[..., Any], arguments: Sequence[Any]) -> Any:
        if self._reads is None:
            return f(*arguments)
        with following(self._reads):
            results = f(*arguments)
        if self._reads.seeds_from_system:
            warn("ag.vmap: all examples get one draw from a new generator. Use ag.random.")
        return results

    def accept(self) -> None:
        self._generators.accept_draws()

    def refuse_new(self) -> None:
        if self._generators.have_drawn():
            raise TypeError(
                "ag.vmap: the function draws from np.random or random, but it runs only once, so "
                "all examples would get the same numbers. Use ag.random, or draw outside and pass "
                "the numbers in."
            )
