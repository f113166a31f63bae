"""What the modules here share: standing in for SciPy's functions, and passing on its others."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from importlib import import_module
from importlib.abc import Loader
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from .._numpy_api.array_tensor import ArrayTensor, like_array
from .._numpy_api.labels import composite
from .._numpy_api.tensor import holds_tensor
from .._transforms.boundary import tensor_class

AnyFunction = Callable[..., Any]


def counterpart(original: AnyFunction) -> Callable[[AnyFunction], AnyFunction]:
    """Use the decorated function when an argument holds a tensor, and SciPy's otherwise."""

    def decorate(function: AnyFunction) -> AnyFunction:
        # The guards of `jit` look into the functions in a closure, but not into a tuple. In SciPy's
        # they would find a random generator or a dispatcher, and distrust a pure function.
        forms = original, composite(function)

        @functools.wraps(function)
        def either(*args: Any, **kwargs: Any) -> Any:
            given = (*args, *kwargs.values())
            if not holds_tensor(given):
                return forms[0](*args, **kwargs)
            return like_arguments(forms[1](*args, **kwargs), given)

        return either

    return decorate


def like_arguments(result: Any, arguments: Any) -> Any:
    """What is computed from the arrays of `autograd_core.numpy` alone acts as an array too."""
    return like_array(result) if tensor_class(arguments) is ArrayTensor else result


def scipys_own(module: str) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """The `__getattr__` and `__dir__` that give a module here the other names of SciPy's."""
    original = import_module(module.removeprefix("autograd_core."))
    return lambda name: bare_ufunc(getattr(original, name)), functools.partial(dir, original)


def bare_ufunc(function: Any) -> Any:
    """With SCIPY_ARRAY_API set, SciPy wraps its ufuncs in code that will not mix array types."""
    inside = getattr(function, "__wrapped__", None)
    return inside if isinstance(inside, np.ufunc) else function


class SubmoduleFinder:
    """Lets `import` reach the submodules of SciPy's that have no file here, at any depth.

    A distribution can be imported too, as in `import autograd_core.scipy.stats.norm as norm`.
    """

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if not name.startswith(f"{__package__}."):
            return None
        # A module here that is not a package passes on the `__path__` of SciPy's.
        own_path = [folder for folder in path if Path(folder).is_relative_to(Path(__file__).parent)]
        if PathFinder.find_spec(name, own_path) is not None:
            return None
        parent, _, child = name.rpartition(".")
        found = vars(sys.modules[parent]).get(child)
        if not hasattr(found, "rvs"):
            original = name.removeprefix("autograd_core.")
            if find_spec(original) is None:
                return None
            found = import_module(original)
        return ModuleSpec(name, _Alias(found))


class _Alias(Loader):
    """Gives an existing object as the module. The import system then reads it from the table."""

    def __init__(self, found: Any) -> None:
        self._found = found

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = self._found
