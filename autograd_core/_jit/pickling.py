"""Lets pickle find a function whose name in its module now belongs to the compiled one."""

from __future__ import annotations

import sys
import types
from typing import Any


def renamed_for_pickle(compiled: Any, function: Any, attribute: str) -> Any:
    """`function`, or a copy that is named after the `attribute` of `compiled` that will hold it.

    pickle saves a function as its name and checks that the name leads back to it, which after
    `@ag.jit` it does not.
    """
    module = sys.modules.get(getattr(function, "__module__", None) or "")
    if type(function) is not types.FunctionType or module is None:
        return function
    for name in function.__qualname__, *(key for key, x in vars(module).items() if x is compiled):
        found: Any = module
        for part in name.split("."):
            found = getattr(found, part, None)
        if found is compiled:
            parts = function.__name__, function.__defaults__, function.__closure__
            copy = types.FunctionType(function.__code__, function.__globals__, *parts)
            copy.__kwdefaults__, copy.__module__ = function.__kwdefaults__, function.__module__
            copy.__qualname__ = f"{name}.{attribute}"
            return copy
    return function
