"""What the modules here share: standing in for SciPy's functions, and passing on its others."""

from __future__ import annotations

import functools
from collections.abc import Callable
from importlib import import_module
from typing import Any

from .._numpy_api.labels import composite
from .._numpy_api.tensor import holds_tensor

AnyFunction = Callable[..., Any]


def counterpart(original: AnyFunction) -> Callable[[AnyFunction], AnyFunction]:
    """Use the decorated function when an argument holds a tensor, and SciPy's otherwise."""

    def decorate(function: AnyFunction) -> AnyFunction:
        on_tensors = composite(function)

        @functools.wraps(function)
        def either(*args: Any, **kwargs: Any) -> Any:
            has_tensor = holds_tensor((*args, *kwargs.values()))
            return (on_tensors if has_tensor else original)(*args, **kwargs)

        return either

    return decorate


def scipys_own(module: str) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """The `__getattr__` and `__dir__` that give a module here the other names of SciPy's."""
    original = import_module(module.removeprefix("autograd_core."))
    return functools.partial(getattr, original), functools.partial(dir, original)
