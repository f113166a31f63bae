"""A quick estimate of what a function may use, for eager calls, which are too brief to follow."""

from __future__ import annotations

import functools
import gc
import itertools
import types
from collections.abc import Iterator
from typing import Any

import numpy as np

from .._core import BaseTensor
from .lookup import own_attributes
from .origins import MAY_CHANGE, Origin, origin_of, origin_of_class
from .places import ATOMS, CONTAINERS, items_of

_MOST_OBJECTS = 10_000
_WRAPPERS = (types.MethodType, functools.partial, property, staticmethod, classmethod)
_IMPLICIT = ("__getitem__", "__wrapped__", "_user_functions")
_CALLED = ("__call__", "forward")


def within_reach(roots: list[Any]) -> Iterator[Any]:
    """Closures, items, and the globals and attributes whose names occur in the code that is met."""
    found, seen, names = list(roots), set(map(id, roots)), set[str]()
    namespaces: list[Any] = []
    receivers = set()  # of bound methods, and their classes: these are not called themselves
    for x in itertools.islice(found, _MOST_OBJECTS):  # the list grows as it is read
        yield x
        kind, more, own = type(x), [], []
        if kind is types.FunctionType:
            more = gc.get_referents(*x.__closure__ or ())
            if origin_of(x.__globals__) in MAY_CHANGE:
                used = _names_in(x.__code__)
                more += [x.__defaults__, x.__kwdefaults__, *map(x.__globals__.get, used)]
                more += [space[name] for space in namespaces for name in used if name in space]
                names |= used
        elif kind is types.BuiltinMethodType:
            more = [x.__self__]
        elif issubclass(kind, _WRAPPERS):
            more = gc.get_referents(x)
            if kind is types.MethodType:
                receivers |= {id(x.__self__), id(type(x.__self__))}
        elif issubclass(kind, (*CONTAINERS, tuple)):
            more = list(items_of(x)[-_MOST_OBJECTS:])
        elif issubclass(kind, type):
            own = [vars(base) for base in x.__mro__ if origin_of_class(base) in MAY_CHANGE]
        elif issubclass(kind, types.ModuleType):
            own = [vars(x)]
        elif not issubclass(kind, np.ndarray | BaseTensor):
            more, own = [kind], [own_attributes(x)]
            if origin_of_class(kind) is Origin.FRAMEWORK:  # its code is not searched for names
                more += own[0].values()
        namespaces += own
        wanted = (*names, *_IMPLICIT, *(() if id(x) in receivers else _CALLED)) if own else ()
        more += [space[name] for space in own for name in wanted if name in space]
        for y in more:
            if id(y) not in seen and not issubclass(type(y), ATOMS):
                seen.add(id(y))
                found.append(y)


@functools.lru_cache(maxsize=1024)
def _names_in(code: types.CodeType) -> frozenset[str]:
    inner = [_names_in(x) for x in code.co_consts if isinstance(x, types.CodeType)]
    return frozenset(code.co_names).union(*inner)
