"""The dtype that a stand-in for a Python number takes: that of the arrays beside it, or its own."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._core import Array, BaseTensor, Primitive, differentiated, read, spec_of, wrap
from .._ops.elementwise import Elementwise, cast
from .._ops.indexing import in_range
from .._ops.shape import broadcast_to

NUMBERS = (bool, int, float)

# The functions other than ufuncs in which NumPy types a Python number weakly, each with the place
# of the first argument that takes part. The rest convert it to an array, which makes it float64.
_WEAK_FROM = {
    getattr(np, name): place
    for place, names in {
        0: "allclose clip copyto divmod gradient isclose linspace logspace nanpercentile "
        "nanquantile percentile quantile unwrap",
        1: "choose select where",
    }.items()
    for name in names.split()
}


def is_weak(x: Any) -> bool:
    return getattr(type(x), "_is_weak", False)


def is_stand_in(x: Any) -> bool:
    return isinstance(x, BaseTensor) and x.__class__ is not type(x)


def strong(x: Any) -> Any:
    """An ordinary tensor in place of a stand-in."""
    return wrap(read(x)) if is_stand_in(x) else x


def for_primitive(op: Primitive, args: Sequence[Any]) -> list[Any]:
    """The operands of `op`, with ordinary tensors in place of the stand-ins."""
    args = [x if type(x) in NUMBERS else BaseTensor._convert(x) for x in args]
    is_double = all(type(x) in NUMBERS or is_weak(x) or x.dtype == np.float64 for x in args)
    if is_double or not (isinstance(op, Elementwise) and op.builtin):
        return list(map(strong, args))
    examples = list(map(example, args))
    result = op.shape_rule(*map(spec_of, examples))
    dtype = np.result_type(*examples) if result.dtype == bool else result.dtype
    if result.dtype == bool and dtype.kind != "f":  # integers of any two types compare exactly
        return list(map(strong, args))
    return [_converted(x, dtype, result.shape) for x in args]


def for_function(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[Any, Any]:
    """The same for a composition, which may take them in lists."""
    given = [*args, *kwargs.values()]
    if not any(map(is_stand_in, items_of(given))):
        return args, kwargs
    first = _WEAK_FROM.get(function, len(given))
    if function is np.clip and is_weak(given[0]):  # only the bounds are weak
        given[0] = strong(given[0])
    is_listed = function in (np.choose, np.select)  # other lists become arrays
    group = [y for x in given[first:] for y in (x if is_listed and _is_list(x) else [x])]
    numeric = [x for x in group if isinstance(x, (*NUMBERS, list, tuple)) or hasattr(x, "dtype")]
    dtype = np.result_type(*map(example, numeric), False)

    def replaced(x: Any, place: int) -> Any:
        if _is_list(x) and any(map(is_stand_in, items_of(x))):
            items = [replaced(item, place) for item in x]
            return items if isinstance(x, list) else tuple(items)
        return _converted(x, dtype) if place >= first else strong(x)

    given = [replaced(x, place) for place, x in enumerate(given)]
    return given[: len(args)], dict(zip(kwargs, given[len(args) :], strict=True))


def _is_list(x: Any) -> bool:
    return isinstance(x, list | tuple)


def items_of(nested: Sequence[Any], depth: int = 0) -> list[Any]:
    """The depth is limited as NumPy's is, so that a list may contain itself."""
    inner = (items_of(x, depth + 1) if _is_list(x) and depth < 64 else [x] for x in nested)
    return [x for items in inner for x in items]


def example(x: Any) -> Any:
    """A plain value that NumPy types as it does `x`."""
    if is_weak(x):
        return x.__class__(1)
    return x if type(x) in NUMBERS else read(BaseTensor._convert(x)).value


def _converted(x: Any, dtype: np.dtype[Any], shape: tuple[int, ...] = ()) -> Array:
    if not is_weak(x) or x.dtype in (dtype, bool):
        return strong(x)
    x = strong(x)
    if dtype.kind in "iu":
        limits, message = np.iinfo(dtype), f"the Python integer {{value}} does not fit {dtype}."
        x = in_range(x, low=limits.min, high=min(limits.max + 1, 2**63 - 1), message=message)
    elif shape and differentiated(x._node.scopes):
        x = broadcast_to(x, shape=shape)  # so that its gradient is summed in float64
    return cast(x, dtype=dtype)
