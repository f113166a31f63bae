"""Functions that only describe, print or save an array."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from .._core import Primitive, read
from .arguments import on_arrays, on_metadata
from .dispatch import RULES
from .indexing import TracedIndex
from .tensor import Tensor

_function: Callable[..., Any]
for _function in (
    np.shape,
    np.ndim,
    np.size,
    np.result_type,
    np.can_cast,
    np.common_type,
    np.iscomplexobj,
    np.isrealobj,
    np.diag_indices_from,
    np.tril_indices_from,
    np.triu_indices_from,
):
    RULES[_function] = on_metadata(_function)


def _overlap_rule(function: Callable[..., bool]) -> Callable[..., bool]:
    """Only views of one base overlap. Other tensors never see each other's writes."""

    def base(x: Tensor) -> Tensor:
        return x if x._view is None else x._view.base

    def elements(x: Tensor) -> Any:
        """The view as NumPy takes it. The node of a small slice may hold a copy."""
        array = read(base(x)).value
        for step in x._view.steps() if x._view else ():
            if type(step.op) is TracedIndex:
                array = array[step.op.current_key()]
            elif type(step.op) is Primitive:
                array = step.op(array, **step.params)
        return array

    def rule(a: Any, b: Any, /, *args: Any, **options: Any) -> bool:
        related = isinstance(a, Tensor) and isinstance(b, Tensor) and base(a) is base(b)
        return related and function(elements(a), elements(b), *args, **options)

    return rule


for _function in (np.shares_memory, np.may_share_memory):
    RULES[_function] = _overlap_rule(_function)
for _function in (
    np.save,
    np.savez,
    np.savez_compressed,
    np.savetxt,
    np.array2string,
    np.array_str,
):
    RULES[_function] = on_arrays(_function, lambda x: x.numpy())
