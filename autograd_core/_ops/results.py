"""Helpers for rules that serve any number of inputs and results."""

from collections.abc import Iterable, Sequence
from typing import Any

from .._core import Array, BaseTensor, placeholder, read


def each(value: Array) -> tuple[Array, ...]:
    """The results as a tuple, even if there is only one."""
    return value if isinstance(value, tuple) else (value,)


def packed_like(value: Array, results: Sequence[Array]) -> Array:
    """The inverse of `each`: `results` as a tuple only if `value` is one."""
    return tuple(results) if isinstance(value, tuple) else results[0]


def filled(g: Array, out: Array) -> Array:
    """The cotangent `g`, with zeros for the results that nothing used."""
    pairs = zip(each(g), each(out), strict=True)
    return packed_like(g, [placeholder(y) if part is None else part for part, y in pairs])


def chosen(items: Sequence[Any], flags: Sequence[bool]) -> list[Any]:
    return [item for item, flag in zip(items, flags, strict=True) if flag]


def replaced(items: Sequence[Any], flags: Sequence[bool], new: Iterable[Any]) -> list[Any]:
    """`items`, with the flagged ones replaced by those of `new` in turn."""
    new = iter(new)
    return [next(new) if flag else item for item, flag in zip(items, flags, strict=True)]


def as_given(tensors: Sequence[Any], operands: Sequence[Array]) -> list[Array]:
    """A rule that was given only bare arrays must also give bare arrays."""
    if any(isinstance(x, BaseTensor) for x in operands):
        return list(tensors)
    return [None if x is None else read(x).value for x in tensors]
