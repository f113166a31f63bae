"""The objects that stand in for SciPy's distributions, with and without fixed parameters."""

from __future__ import annotations

import functools
import inspect
from importlib import import_module
from typing import Any

import scipy.stats

from ..._numpy_api.tensor import holds_tensor
from .._wrapping import AnyFunction, counterpart


class Distribution:
    """SciPy's distribution of this name, in which the given methods take tensors too.

    `parameters` is the signature of the call that fixes them, as in `norm(0, 2)`.
    """

    def __init__(self, name: str, parameters: inspect.Signature, **methods: AnyFunction) -> None:
        self._name, self._parameters, self._scipys = name, parameters, getattr(scipy.stats, name)
        self._arguments = {key: inspect.signature(f).parameters for key, f in methods.items()}
        for key, method in methods.items():
            method.__name__ = f"{name}.{key}"  # as drawings and errors show it
            setattr(self, key, counterpart(getattr(self._scipys, key))(method))

    def __call__(self, *args: Any, **kwargs: Any) -> Frozen:
        return Frozen(self, bind(self._name, self._parameters, args, kwargs), args, kwargs)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(self._scipys, name)

    def __dir__(self) -> list[str]:
        return dir(self._scipys)

    def __reduce__(self) -> tuple[Any, ...]:
        return import_module, (f"{__package__}.{self._name}",)

    def __repr__(self) -> str:
        return f"<autograd_core.scipy.stats.{self._name}>"


class Frozen:
    """A distribution with its parameters, which may be tensors."""

    def __init__(self, family: Distribution, named: dict[str, Any], args: Any, kwargs: Any) -> None:
        self._family, self._named = family, named
        # `jit` looks into a partial, and so notices when an array among the parameters changes.
        self._freeze = functools.partial(family._scipys, *args, **kwargs)

    @functools.cached_property
    def _scipys(self) -> Any:
        """Made only when it is needed, since that is slow and fails on tensors."""
        try:
            return self._freeze()
        except TypeError as error:
            if not holds_tensor(tuple(self._named.values())):
                raise
            raise TypeError(
                f"{self._family._name} has tensors as parameters, so it has only "
                f"{', '.join(self._family._arguments)}. For SciPy's other attributes, give it "
                "arrays, as from t.detach().numpy()."
            ) from error

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        if name not in self._family._arguments:
            return getattr(self._scipys, name)
        return functools.partial(self._evaluate, name)

    def _evaluate(self, method: str, *args: Any, **kwargs: Any) -> Any:
        taken = {key: x for key, x in self._named.items() if key in self._family._arguments[method]}
        return getattr(self._family, method)(*args, **kwargs, **taken)


def bind(call: str, signature: inspect.Signature, args: Any, kwargs: Any) -> dict[str, Any]:
    """The arguments that were given, by name."""
    try:
        return signature.bind(*args, **kwargs).arguments
    except TypeError as error:
        raise TypeError(f"{call}{signature}: {error}.") from None
