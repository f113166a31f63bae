"""Gives a module of this package every name of one of NumPy's."""

from __future__ import annotations

import sys
from collections.abc import Callable
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np

from ._callbacks import CALLING_BACK
from ._functions import Function, Ufunc, call
from ._hips import make_diagonal, where
from ._makers import INDEXED, MAKERS, make

_OWN_MODULES = ("fft", "linalg")
_CALLS = {np.where: where, **CALLING_BACK}


def names_of(
    source: ModuleType, module: str
) -> tuple[Callable[[str], Any], Callable[[], list[str]], list[str]]:
    """The `__getattr__`, `__dir__` and `__all__` of `module`."""

    def __getattr__(name: str) -> Any:
        if source is np and name in _OWN_MODULES:
            return import_module(f"{module}.{name}")
        if source is np and name == "make_diagonal":
            return make_diagonal
        if name == "__path__":  # it would make NumPy's files submodules of this one
            raise AttributeError(name)
        found = getattr(source, name)
        found = INDEXED[name] if name in INDEXED else _ours(found, module, name)
        setattr(sys.modules[module], name, found)
        return found

    return __getattr__, lambda: dir(source), [*source.__all__]


_made: dict[Any, Function] = {}  # so that two names of one function stay one object


def _ours(found: Any, module: str, name: str) -> Any:
    if not callable(found):
        return found
    if isinstance(found, np.ufunc):
        ours: Function = Ufunc(found, call)
    elif found in MAKERS:
        ours = Function(found, make)
    elif type(found) is type(np.sum):  # the functions that NumPy dispatches
        ours = Function(found, _CALLS.get(found, call))
    else:
        return found
    ours.place = module, name
    return _made.setdefault(found, ours)
