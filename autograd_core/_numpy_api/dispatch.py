"""The table that sends a NumPy function, called on a tensor, to its rule."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from .._core import state
from .labels import composite
from .promotion import for_function

F = TypeVar("F", bound=Callable[..., Any])


class _Rules(dict[Any, Callable[..., Any]]):
    """Keyed by NumPy function or ufunc, by `(ufunc, method)`, or by `operator` function."""

    load: Callable[[bool], None]  # set by the package, which fills the table on first use

    def __missing__(self, key: Any) -> Callable[..., Any]:
        self.load(_is_from_scipy(key))
        if key in self:
            return self[key]
        if isinstance(key, np.ufunc) and key.__name__ == "clip":  # `array.clip(t, high)` calls this
            return self[np.clip]
        raise TypeError(
            f"{describe(key)} has no derivative rule, so it cannot take a Tensor. Give it one with "
            "ag.custom_vjp, or call it on t.detach().numpy() if no gradient should pass through it."
        )


RULES = _Rules()


def _is_from_scipy(key: Any) -> bool:
    special = sys.modules.get("scipy.special")
    return special is not None and any(key is known for known in vars(special).values())


def describe(key: Any) -> str:
    """A key of `RULES` as the user would write it, such as `np.linalg.solve` or `np.add.at`."""
    if isinstance(key, tuple):
        return f"{describe(key[0])}.{key[1]}"
    if _is_from_scipy(key) and key is not np.sinc:  # which SciPy re-exports
        return f"scipy.special.{key.__name__}"
    module = getattr(key, "__module__", None) or ("numpy" if hasattr(np, key.__name__) else "")
    return f"{module.replace('numpy', 'np', 1)}.{key.__name__}".lstrip(".")


def _typing_scalars(key: Any, rule: Callable[..., Any]) -> Callable[..., Any]:
    """No composition need know of the stand-ins that transforms give for Python numbers."""

    @functools.wraps(rule)
    def typed(*args: Any, **kwargs: Any) -> Any:
        if state.transforms:
            args, kwargs = for_function(key, args, kwargs)
        return rule(*args, **kwargs)

    return typed


def implements(*functions: Any) -> Callable[[F], F]:
    """Register a composition as the rule for NumPy functions. It is drawn as one operation."""

    def register(rule: F) -> F:
        for key in functions:
            label = f"{key[0].__name__}.{key[1]}" if isinstance(key, tuple) else key.__name__
            RULES[key] = _typing_scalars(key, composite(rule, label))
        return rule

    return register
