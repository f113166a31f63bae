"""NumPy's functions under the standard's two commonest signatures."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from .._numpy_api.dispatch import describe
from .._numpy_api.tensor import Tensor, as_tensor

F = TypeVar("F", bound=Callable[..., Any])


def named(wrapper: F, function: Any) -> F:
    """Give `wrapper` the name of the NumPy function that it calls, and a docstring."""
    wrapper.__name__ = wrapper.__qualname__ = function.__name__
    wrapper.__doc__ = f"`{describe(function)}` on tensors, with the standard's signature."
    return wrapper


def unary(function: Any) -> Callable[[Any], Any]:
    def apply(x: Tensor, /) -> Any:
        return function(as_tensor(x))

    return named(apply, function)


def binary(function: Any) -> Callable[[Any, Any], Tensor]:
    def apply(x1: Any, x2: Any, /) -> Tensor:
        return as_tensor(function(x1, x2))  # a Python number must stay weakly typed

    return named(apply, function)
