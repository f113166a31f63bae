"""`ag.fused`: a composite function whose large eager calls run as compiled code."""

from __future__ import annotations

import functools
import itertools
import os
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec, TypeVar

import numpy as np

from .._core import BaseTensor, differentiated, read, recording, state
from .._ir.higher_order import interpreter
from .._ir.tracing import is_tracing
from .._ir.tree import flatten, never
from .._numpy_api.labels import composite
from .._numpy_api.tensor import Tensor

P = ParamSpec("P")
R = TypeVar("R")

_COMPILED_FROM = 1 << 14  # elements in all the arguments
# Code whose shapes keep changing must not spend its time compiling. For one set of settings and
# shapes of weights, this many forms are compiled, and one more for each so many compiled calls.
_FIRST_FORMS, _CALLS_FOR_A_FORM = 6, 100
_FIRST_FORMS_IN_ALL = 64  # the same for all the settings and weights of one function
_SETTINGS = (bool, int, float, str, np.dtype, np.generic)


def fused(
    function: Callable[P, R], label: str | None = None, *, also_if: Callable[P, bool] | None = None
) -> Callable[P, R]:
    """`ag.composite`, for a function of its arguments alone that is worth compiling in eager code.

    A call on large arrays that needs a gradient runs as one compiled operation, and so does its
    part of the backward pass. Any other call just runs `function`. The layers of `nn` use this.
    `also_if` gets the same arguments, and picks small calls that are slow too, such as a long loop.

    >>> import autograd_core as ag
    >>> @ag.fused
    ... def swish(x, beta):
    ...     return x * ag.sigmoid(beta * x)
    >>> float(swish(ag.tensor(0.0), 2.0))
    0.0
    """
    if not callable(function):
        raise TypeError(f"ag.fused takes a function, not a {type(function).__name__}.")
    forms = _Forms(function, label or getattr(function, "__name__", "fused"))

    def is_slow(*args: P.args, **kwargs: P.kwargs) -> bool:
        return _elements(args) >= _COMPILED_FROM or bool(also_if and also_if(*args, **kwargs))

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        if state.observer is None and is_slow(*args, **kwargs) and _may_compile():
            leaves, structure = flatten((args, kwargs), never)
            if (form := forms.find(leaves, structure)) is not None:
                return form(leaves)
        return function(*args, **kwargs)

    return composite(call, forms.name)


def _elements(args: Sequence[Any]) -> int:
    total = 0
    for x in args:
        if isinstance(x, BaseTensor):
            total += x._node.kept.size
        elif type(x) is np.ndarray:
            total += x.size
        elif type(x) is tuple or type(x) is list:
            total += _elements(x)
    return total


def _may_compile() -> bool:
    is_on = os.environ.get("AUTOGRAD_CORE_FUSED") != "0"
    return is_on and not is_tracing() and interpreter() is None


class _Forms:
    """The compilations of one function. A call that is refused one is refused one ever after, so
    equal calls give equal results to the last digit."""

    def __init__(self, function: Callable[..., Any], name: str) -> None:
        self.function, self.name = function, name
        self.known: dict[Any, Any] = {}
        self.refused: set[int] = set()  # hashes, since there may be a new one in every call
        self.forms: Counter[Any] = Counter()  # by `_family`
        self.calls: Counter[Any] = Counter()

    def find(self, leaves: list[Any], structure: Any) -> Any:
        """The compiled form for these arguments, or None."""
        if not all(isinstance(x, (Tensor, *_SETTINGS)) or type(x) is np.ndarray for x in leaves):
            return None
        keys = tuple(map(_key, leaves))
        if not any(key[0] is True for key in keys):
            return None
        family, key = _family(structure, keys, leaves), (structure, keys, _firsts(leaves))
        form = self.known.get(key)
        if form is None or form.is_stale():
            form = None
            if hash(key) not in self.refused and self._has_room(family):
                from .fused_form import compile_form

                self.forms[family] += 1
                wanted = [key[0] for key in keys]
                form = compile_form(self.function, self.name, leaves, structure, wanted)
            if form is None:
                self.known.pop(key, None)
                self.refused.add(hash(key))
                return None
            self.known[key] = form
        self.calls[family] += 1
        return form

    def _has_room(self, family: Any) -> bool:
        return (
            self.forms[family] < _FIRST_FORMS + self.calls[family] // _CALLS_FOR_A_FORM
            and self.forms.total() < _FIRST_FORMS_IN_ALL + self.calls.total() // _CALLS_FOR_A_FORM
        )


def _family(structure: Any, keys: Sequence[Any], leaves: list[Any]) -> Any:
    """What the calls of one layer share. A float may follow a schedule, and the first argument is
    the data even if it is a leaf, so both are left out."""
    fixed = [
        not isinstance(x, float | np.floating)
        if isinstance(x, _SETTINGS)
        else place > 0 and getattr(x, "_is_leaf", False)
        for place, x in enumerate(leaves)
    ]
    return structure, *itertools.compress(keys, fixed)


def _firsts(leaves: list[Any]) -> tuple[int, ...]:
    """For each array, the first place of that object. A function may ask `query is key`."""
    identities = [id(x) for x in leaves if not isinstance(x, _SETTINGS)]
    return tuple(map(identities.index, identities))


def _key(x: Any) -> tuple[Any, ...]:
    """Starts with whether an array needs a gradient, or with None for a setting."""
    if isinstance(x, _SETTINGS):
        return None, type(x), repr(x)
    node = read(x) if isinstance(x, Tensor) else None
    array = x if node is None else node.value
    is_wanted = node is not None and differentiated(recording(node.scopes))
    return is_wanted, type(x), array.shape, array.dtype, array.strides
