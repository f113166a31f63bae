"""The table that sends a NumPy function, called on a tensor, to its rule."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from .._core import BaseTensor, state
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
        from .refusals import missing_rule

        raise missing_rule(describe(key))


RULES = _Rules()


def _is_from_scipy(key: Any) -> bool:
    special = sys.modules.get("scipy.special")
    known = vars(special).values() if special is not None else ()
    # With SCIPY_ARRAY_API set, the public names are wrappers around the ufuncs.
    return any(key is x or key is getattr(x, "__wrapped__", None) for x in known)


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


class _EinopsWatcher:
    """Gives einops a back end for tensors, whichever of the two libraries is imported first.

    einops has no hook but a subclass of its own, which can be made only once it is imported. So
    this sits among Python's module finders, where it finds nothing.
    """

    backend: type | None = None  # einops refers to its subclasses only weakly

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> None:
        base = name.startswith("einops.") and sys.modules.get("einops._backends")
        if self.backend is None and hasattr(base, "NumpyBackend"):
            members = {
                "framework_name": "autograd_core",
                "is_appropriate_type": staticmethod(lambda x: isinstance(x, BaseTensor)),
                "from_numpy": staticmethod(lambda x: BaseTensor._convert(x)),
                "to_numpy": staticmethod(lambda x: x.numpy()),
            }
            self.backend = type("TensorBackend", (vars(base)["NumpyBackend"],), members)


_watcher = _EinopsWatcher()
_watcher.find_spec("einops._backends")
sys.meta_path.insert(0, _watcher)
