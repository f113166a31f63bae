"""Two functions that most programs written for HIPS autograd use."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .._core import is_complex
from .._ir import tree
from .._numpy_api.tensor import Tensor, as_tensor, require_real_loss
from .boundary import has_no_gradient, leave, tensor_class
from .grad import AnyFunction, Argnums, Recording, select_arguments


def elementwise_grad(f: AnyFunction, argnums: Argnums = 0) -> AnyFunction:
    """The function that gives the slope of `f` at each element of its argument.

    It is the gradient of the sum of the results, so each result must depend on one element alone.

    >>> elementwise_grad(np.square)(np.array([1.0, 2.0]))
    array([2., 4.])
    """

    @functools.wraps(f, updated=())
    def slopes(*args: Any, **kwargs: Any) -> Any:
        run = Recording(*select_arguments(f, argnums, args, kwargs), "elementwise_grad").checked()
        outputs = tree.flatten(run.out, is_static=has_no_gradient)[0]
        for out in outputs:
            require_real_loss(out, "ag.elementwise_grad")
        found = tree.unflatten(run.in_structure, run.pull_flat([np.ones(y.shape) for y in outputs]))
        result = found[0] if isinstance(argnums, int | np.integer) else found
        return run.returned(result, (args, kwargs))[0]

    return slopes


def flatten(values: Any) -> tuple[Any, Callable[[Any], Any]]:
    """All the numbers in nested containers as one vector, and the function that nests one again.

    Gradients flow through both. The vector has the type that holds all the values.

    >>> vector, unflatten = flatten({"bias": 1.0, "weights": np.eye(2)})
    >>> vector, unflatten(2 * vector)["bias"]
    (array([1., 1., 0., 0., 1.]), np.float64(2.0))
    """
    leaves, structure = tree.flatten(values, is_static=has_no_gradient)
    parts = [as_tensor(x) for x in leaves]
    vector = np.concatenate([x.ravel() for x in parts]) if parts else Tensor([])
    specs, size = [(x.shape, x.dtype) for x in parts], vector.size
    ends = list(itertools.accumulate(math.prod(shape) for shape, _ in specs))

    def unflatten(vector: Any) -> Any:
        flat = as_tensor(vector)
        if flat.shape != (size,):
            raise ValueError(
                f"ag.flatten gave {size} numbers, but this array has shape {flat.shape}. Pass a "
                "vector of that length."
            )
        found = []
        for start, end, (shape, dtype) in zip([0, *ends], ends, specs, strict=False):
            part = flat[start:end].reshape(shape)
            # A gradient or a step of an integer is no integer, so only a float gets its type back.
            if dtype.kind == "f" or is_complex(dtype):
                part = as_tensor(part if is_complex(dtype) else part.real, dtype)
            found.append(part)
        return leave(tree.unflatten(structure, found), tensor_class(vector))

    return leave(vector, tensor_class(values)), unflatten
