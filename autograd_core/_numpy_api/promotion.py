"""The dtype that a stand-in for a Python number takes: that of the arrays beside it, or its own."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from .._core import (
    NUMBERS,
    Array,
    BaseTensor,
    Primitive,
    differentiated,
    is_differentiable,
    read,
    spec_of,
    wrap,
)
from .._ops.elementwise import Elementwise, cast
from .._ops.indexing import in_range
from .._ops.shape import broadcast_to

# The compositions in which NumPy types a Python number weakly, each with the position of the first
# argument for which it does. The others make an array of it, so that a float becomes float64.
_WEAK_FROM = {
    getattr(np, name): position
    for position, names in {
        0: "allclose concatenate divmod isclose linspace logspace union1d",
        1: "choose clip copyto fill_diagonal gradient nanpercentile nanquantile percentile "
        "quantile select unwrap where",
        2: "place put putmask trapezoid",
    }.items()
    for name in names.split()
}


def is_weak(x: Any) -> bool:
    return getattr(type(x), "_is_weak", False)


def is_number(x: Any) -> bool:
    """Whether `x` is a Python number or stands for one, and so has no dtype of its own."""
    return type(x) in NUMBERS or is_weak(x)


def is_stand_in(x: Any) -> bool:
    return isinstance(x, BaseTensor) and x.__class__ is not type(x)


def strong(x: Any) -> Any:
    """An ordinary tensor in place of a stand-in."""
    return wrap(read(x)) if is_stand_in(x) else x


def for_primitive(op: Primitive, args: Sequence[Any]) -> list[Any]:
    """The operands of `op`, with ordinary tensors in place of the stand-ins."""
    args = [x if type(x) in NUMBERS else BaseTensor._convert(x) for x in args]
    is_double = all(type(x) in NUMBERS or is_weak(x) or x.dtype.char in "dD" for x in args)
    if is_double or not (isinstance(op, Elementwise) and op.builtin):
        return list(map(strong, args))
    examples = list(map(example, args))
    result = op.shape_rule(*map(spec_of, examples))
    dtype = np.result_type(*examples) if result.dtype == bool else result.dtype
    if result.dtype == bool and not is_differentiable(dtype):
        return list(map(strong, args))  # integers of any two types compare exactly
    return [_converted(x, dtype, result.shape) for x in args]


def for_function(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[Any, Any]:
    """The arguments of a composition, with stand-ins left only where their types are weak."""
    if not any(map(is_stand_in, tensors_in([*args, *kwargs.values()]))):
        return args, kwargs

    def typed(x: Any, stays_weak: bool) -> Any:
        if isinstance(x, list | tuple) and any(map(is_stand_in, tensors_in(x))):
            if stays_weak and function in (np.choose, np.concatenate, np.select):  # not arrays
                return tuple(typed(item, True) for item in x)
            return (list if isinstance(x, list) else tuple)(typed(item, False) for item in x)
        return x if stays_weak and is_weak(x) else strong(x)

    first = _WEAK_FROM.get(function, len(args))
    return [typed(x, position >= first) for position, x in enumerate(args)], {
        key: typed(x, key == "mean" or function in _WEAK_FROM) for key, x in kwargs.items()
    }


def tensors_in(items: Iterable[Any], depth: int = 0) -> Iterator[BaseTensor]:
    """Also those in nested lists, down to NumPy's limit, since a list may contain itself."""
    for x in items:
        if isinstance(x, BaseTensor):
            yield x
        elif isinstance(x, (list, tuple)) and depth < 64:
            yield from tensors_in(x, depth + 1)


def example(x: Any) -> Any:
    """A plain value that NumPy types as it does `x`."""
    if is_weak(x):
        return x.__class__(1)
    return x if type(x) in NUMBERS else read(BaseTensor._convert(x)).value


def as_integer(x: Array, dtype: np.dtype[Any]) -> Array:
    """A stand-in in an integer type. As for a Python number, one that does not fit raises."""
    x, limits = strong(x), np.iinfo(dtype)
    if x.dtype.kind == "f":  # the check takes integers, and NaN must fail it
        fits = (np.trunc(x) >= float(limits.min)) & (x < float(limits.max + 1))
        message = f"a Python float is NaN, or does not fit {dtype}."
        in_range(fits.astype(np.int8), low=1, high=2, message=message)
    elif x.dtype.kind != "b":
        message = f"the Python integer {{value}} does not fit {dtype}."
        x = in_range(x, low=limits.min, high=min(limits.max + 1, 2**63 - 1), message=message)
    return cast(x, dtype=dtype)


def _converted(x: Any, dtype: np.dtype[Any], shape: tuple[int, ...]) -> Array:
    if not is_weak(x) or x.dtype in (dtype, bool):
        return strong(x)
    if dtype.kind in "iu":
        return as_integer(x, dtype)
    x = strong(x)
    if shape and differentiated(x._node.scopes):
        x = broadcast_to(x, shape=shape)  # so that its gradient is summed in float64
    return cast(x, dtype=dtype)
