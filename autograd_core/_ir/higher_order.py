"""The base of the primitives that hold traced functions: loops, branches and checkpoints."""

from collections.abc import Sequence
from typing import Any

from .._core import Array, Primitive, Spec
from .function import Function


class HigherOrder(Primitive):
    """Each use makes a new one, which holds its `functions` and gives a tuple of results.

    Its first `states` results are later versions of its first inputs.
    """

    states = 0

    def __init__(self, name: str, functions: Sequence[Function], results: Sequence[Spec]) -> None:
        self.functions, self.results = tuple(functions), tuple(results)
        super().__init__(name, self.evaluate, lambda *inputs: self.results, builtin=False)

    def evaluate(self, *inputs: Any) -> tuple[Array, ...]:
        raise NotImplementedError
