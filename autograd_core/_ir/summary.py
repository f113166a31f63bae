"""Hashable summaries of constants, settings and functions, by which two traces are compared."""

import zlib
from typing import Any

import numpy as np

from .._capture.places import ATOMS
from .function import Function
from .higher_order import HigherOrder


def summary(value: Any) -> Any:
    """Of an arbitrary object, such as a new closure, only the type counts."""
    if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
        if value.size <= 64:
            return value.shape, value.dtype, value.tobytes()
        return value.shape, value.dtype, zlib.crc32(np.ravel(value).view(np.uint8).data)
    if isinstance(value, dict):
        return tuple([(key, summary(item)) for key, item in value.items()])
    if isinstance(value, tuple | list):
        return tuple([summary(item) for item in value])
    if isinstance(value, Function):
        return _of_function(value)
    return repr(value) if isinstance(value, (*ATOMS, slice, np.dtype)) else type(value)


def operation_summary(op: Any) -> Any:
    if isinstance(op, HigherOrder):
        return op.name, summary((op.settings(), op.functions))
    return op and op.name


def _of_function(function: Function) -> int:
    places = {x: n for n, x in enumerate([*function.inputs, *function.values])}
    lines = [
        (operation_summary(x.op), x.dtype, summary((x.params, x.data)), *map(places.get, x.inputs))
        for x in function.values
    ]
    return hash((*lines, *map(places.get, function.outputs)))


def constant_bytes(op: Any) -> int:
    """The size of the constants in the functions that `op` holds."""
    functions = op.functions if isinstance(op, HigherOrder) else ()
    values = [value for function in functions for value in function.all_values()]
    return sum(value.data.nbytes for value in values if value.data is not None)
