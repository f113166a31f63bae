"""Python floats under `jit`: traced like tensors, yet weakly typed as they are in NumPy."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from .._numpy_api.tensor import Tensor, as_tensor


class TracedFloat(Tensor):
    """Stands in for a float argument. Times a float32 tensor, it gives float32."""

    __slots__ = ()
    _is_weak = True


def _stays_weak(operator: Callable[..., Any]) -> Callable[..., Any]:
    def apply(*operands: Any) -> Any:
        result = operator(*operands)
        if all(type(operand) in (TracedFloat, float, int, bool) for operand in operands):
            result.__class__ = TracedFloat
        return result

    return apply


_BINARY = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow")
for _name in ("neg", "pos", "abs", *(form + name for name in _BINARY for form in ("", "r", "i"))):
    setattr(TracedFloat, f"__{_name}__", _stays_weak(getattr(Tensor, f"__{_name}__")))


def promote(args: tuple[Any, ...]) -> tuple[Any, ...]:
    """Give the traced floats among an operation's operands the type of the arrays beside them."""
    strong = [
        as_tensor(arg).dtype for arg in args if type(arg) not in (TracedFloat, float, int, bool)
    ]
    if not strong:
        return args
    dtype = np.result_type(*strong, 0.0)
    return tuple(as_tensor(arg, dtype) if type(arg) is TracedFloat else arg for arg in args)
