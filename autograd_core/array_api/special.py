"""Not in the standard: SciPy looks here for the special functions of a tensor's namespace.

Only those with a derivative rule are here. SciPy builds some of the others from them.
"""

import contextlib
from importlib import import_module
from typing import Any

import numpy as np

from .._numpy_api.dispatch import RULES


def __getattr__(name: str) -> Any:
    if not name.startswith("_"):
        found = getattr(import_module("..scipy.special", __package__), name)  # imports SciPy
        if not isinstance(found, np.ufunc) and found.__module__.startswith("autograd_core."):
            return found
        with contextlib.suppress(TypeError):
            RULES[found]  # raises if it has no rule
            return found
    raise AttributeError(f"scipy.special.{name} has no derivative rule.")
