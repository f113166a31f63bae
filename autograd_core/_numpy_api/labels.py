"""Remembers which function or module made each node, so drawings can speak the user's terms."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import ParamSpec, TypeAlias, TypeVar

from .._core import Node, calling, state

P = ParamSpec("P")
R = TypeVar("R")
# A call's arguments by position or keyword, with `...` for all but plain numbers and None, so that
# no array is kept alive.
Numbers: TypeAlias = dict[int | str, object]
_NUMBERS = {int, float}


class Call:
    """One run of a composite function (drawn as one box) or of a module (drawn as a cluster)."""

    __slots__ = ("is_cluster", "label", "numbers", "parent")

    def __init__(
        self, label: str, is_cluster: bool, parent: Call | None, numbers: Numbers | None = None
    ) -> None:
        self.label = label
        self.is_cluster = is_cluster
        self.parent = parent
        self.numbers = numbers


def calls_around(node: Node) -> list[Call]:
    """The calls that were running when `node` was made, outermost first."""
    found, call = [], node.call
    while call is not None:
        found.append(call)
        call = call.parent
    return found[::-1]


def composite(function: Callable[P, R], label: str | None = None) -> Callable[P, R]:
    """Make `function` count as one operation in drawings and messages. Its results are unchanged.

    >>> import autograd_core as ag
    >>> @ag.composite
    ... def swish(x):
    ...     return x * ag.sigmoid(x)
    >>> float(swish(ag.tensor(0.0)))
    0.0
    """
    shown = label or function.__name__

    @functools.wraps(function)
    def labelled(*args: P.args, **kwargs: P.kwargs) -> R:
        outer, numbers = state.call, None
        if kwargs or not _NUMBERS.isdisjoint(map(type, args)):
            given: tuple[tuple[int | str, object], ...] = (*enumerate(args), *kwargs.items())
            numbers = {key: x if x is None or type(x) in _NUMBERS else ... for key, x in given}
        state.call = Call(shown, False, outer, numbers)
        try:  # as `with calling(...)`, which would slow down every NumPy function
            return function(*args, **kwargs)
        finally:
            state.call = outer

    return labelled


class cluster(calling):
    """Draw the operations run inside `with ag.cluster("encoder"):` in one labelled frame."""

    def __init__(self, label: str) -> None:
        self._label = label

    def __enter__(self) -> None:
        self._value = Call(self._label, True, state.call)
        super().__enter__()
