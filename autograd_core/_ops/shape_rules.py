"""Rules for the shape and dtype of a result that several families of primitives share."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._core import Array, Spec, is_differentiable, spec_of


def like_first(x: Spec, *others: Spec, **params: Any) -> Spec:
    return x


def of_view(value: Callable[..., Array]) -> Callable[..., Spec]:
    """The rule of an operation that makes a view: it is applied to an array that has no memory."""
    return lambda x, **params: spec_of(
        value(np.broadcast_to(np.zeros((), x.dtype), x.shape), **params)
    )


@np.errstate(all="ignore")
def result_dtype(value: Callable[..., Array], *specs: Any, **params: Any) -> np.dtype[Any]:
    """The dtype that `value` gives, found by running it on one element of each input."""
    ones = [np.ones((1,) * x.ndim, x.dtype) if type(x) is Spec else x for x in specs]
    return value(*ones, **params).dtype


def by_running(value: Callable[..., Array]) -> Callable[..., Any]:
    """The rule of a user's function that has none: it is run on ones and identity matrices."""

    def harmless(x: Spec) -> Array:
        element = np.eye(x.shape[-2], x.shape[-1]) if x.ndim > 1 else 1
        return np.full(x.shape, element if is_differentiable(x.dtype) else 0, x.dtype)

    return lambda *specs, **params: spec_of(value(*map(harmless, specs), **params))
