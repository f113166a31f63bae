"""Records which function or module made each node, so that tools can show the user's own calls."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec, TypeVar

import numpy as np

from .._core import BaseTensor, Node, state

P = ParamSpec("P")
R = TypeVar("R")
_PLAIN = {int, float, type(None)}
_CONTAINERS = (tuple, list, dict)
_MOST_AXES = 64  # NumPy's limit, which also ends the loop over a list that contains itself
_NO_KEYWORDS: dict[str, Any] = {}


class Call:
    """One run of a composite function (drawn as one box) or of a module (drawn as a cluster).

    `args` and `kwargs` hold a `_summary` of each argument. If the function returns several tensors,
    `results` has the index or key of each, by the serial of its node.
    """

    __slots__ = ("args", "is_cluster", "kwargs", "label", "parent", "results")

    def __init__(
        self,
        label: str,
        is_cluster: bool,
        parent: Call | None,
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] = _NO_KEYWORDS,
    ) -> None:
        self.label = label
        self.is_cluster = is_cluster
        self.parent = parent
        self.args = args
        self.kwargs = kwargs
        self.results: dict[int, Any] | None = None


def _summary(x: Any) -> Any:
    """What a call records of an argument. It must not keep an array or a graph alive.

    A tensor gives `(shape, serial of its node, None)`, and an array or a list of numbers gives
    `(shape, None, first element)`. A plain number stands for itself. Anything else gives its type.
    """
    if isinstance(x, BaseTensor):
        return x._node.kept.shape, x._node.serial, None
    kind = type(x)
    if kind in _PLAIN:
        return x
    if kind is np.ndarray:
        return x.shape, None, x.item(0) if x.size else None
    if kind is list:
        shape: tuple[int, ...] = ()
        while type(x) is list and x and len(shape) < _MOST_AXES:
            shape, x = (*shape, len(x)), x[0]
        return (shape, None, x) if isinstance(x, int | float) else list
    return x.item() if isinstance(x, np.number) else kind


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
        outer = state.call
        keywords = {key: _summary(x) for key, x in kwargs.items()} if kwargs else _NO_KEYWORDS
        state.call = call = Call(shown, False, outer, [*map(_summary, args)], keywords)
        try:  # `with calling(...)` does the same, but would slow down every NumPy function
            result = function(*args, **kwargs)
        finally:
            state.call = outer
        if type(result) is not BaseTensor._public and isinstance(result, _CONTAINERS):
            items = result.items() if isinstance(result, dict) else enumerate(result)
            call.results = {x._node.serial: key for key, x in items if isinstance(x, BaseTensor)}
        return result

    return labelled


class cluster:
    """Draw the operations run inside `with ag.cluster("encoder"):` in one labelled frame."""

    # This repeats `calling`, whose generic code would slow down every call of a module.
    __slots__ = ("_label", "_outer")

    def __init__(self, label: str) -> None:
        self._label = label

    def __enter__(self) -> None:
        self._outer = state.call
        state.call = Call(self._label, True, self._outer)

    def __exit__(self, *exception: object) -> None:
        state.call = self._outer
