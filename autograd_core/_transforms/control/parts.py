"""Checks of what users' functions give to a loop or a branch, with errors that name the part."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._core import NUMBERS, Array, read, wrap
from ..._ir.tree import Structure, fixed_parts, flatten, paths, paths_in
from ..._numpy_api.arguments import is_traced
from ..._numpy_api.promotion import as_integer, example, is_number, is_weak
from ..._numpy_api.scalars import like
from ..._numpy_api.tensor import Tensor, as_tensor
from ..._ops.elementwise import UFUNCS

MAX_STEPS = 2**62


def tensors_of(tree: Any, what: str) -> list[Tensor]:
    """The leaves of `tree`. One made from a Python number takes its dtype as that would."""
    found = []
    for leaf, path in zip(flatten(tree)[0], paths(tree), strict=True):
        if not (is_number(leaf) or hasattr(leaf, "__array__") or type(leaf) is range):
            raise TypeError(
                f"{what}{path} is a {type(leaf).__name__}, but must be a number or an array. Use "
                "anything else from outside the function."
            )
        found.append(like(leaf, as_tensor(leaf)) if type(leaf) in NUMBERS else as_tensor(leaf))
    return found


def matching(structure: Structure, tree: Any, what: str, other: str) -> list[Tensor]:
    """The leaves of `tree` in the order of `structure`, which must have the same parts."""
    found = dict(zip(paths(tree), tensors_of(tree, what), strict=True))
    expected = paths_in(structure)
    if found.keys() != set(expected):
        raise TypeError(
            f"{what} has {_listed(list(found))}, but {other} has {_listed(expected)}. "
            f"{'Return it' if tree is None else 'Nest both alike'}."
        )
    ours, theirs = fixed_parts(flatten(tree)[1]), fixed_parts(structure)
    for path in ours | theirs:
        if ours.get(path) != theirs.get(path):
            raise TypeError(
                f"{what}{path} is {ours.get(path)!r}, but in {other} it is {theirs.get(path)!r}. "
                "Only numbers and arrays may differ."
            )
    return [found[path] for path in expected]


def _listed(names: Sequence[str]) -> str:
    if len(names) == 0 or names == [""]:
        return "one array" if names else "no array"
    return f"the parts {', '.join(names[:12])}{', ...' * (len(names) > 12)}"


def common_dtype(a: Array, b: Array, part: str, places: tuple[str, str]) -> np.dtype[Any]:
    """The dtype of a part that may be `a` or `b`. Only a Python number adapts to the other."""
    if a.shape != b.shape:
        raise ValueError(
            f"{part} has shape {a.shape} {places[0]}, but {b.shape} {places[1]}. Give it one "
            "shape, for example with np.zeros or np.broadcast_to."
        )
    dtype = np.result_type(example(a), example(b))
    if any(x.dtype != dtype and not is_weak(x) for x in (a, b)):
        raise TypeError(
            f"{part} is {a.dtype} {places[0]}, but {b.dtype} {places[1]}. Give it one dtype, with "
            ".astype."
        )
    return dtype


def typed(x: Tensor, dtype: np.dtype[Any], is_number: bool) -> Tensor:
    """A new tensor with the value of `x` in this dtype, which may stand for a Python number."""
    if is_weak(x) and dtype.kind in "iu" and x.dtype != dtype:
        x = as_integer(x, dtype)  # a Python int that does not fit raises
    result = as_tensor(wrap(read(x)), dtype)
    return like(0, result) if is_number else result


def copied(x: Tensor) -> Tensor:
    """A tensor that acts as `x` does, but whose writes do not reach it."""
    return typed(x, x.dtype, is_weak(x))


def row_major(x: Tensor) -> Tensor:
    """Each result has this layout, traced or not, since that decides what `reshape` can view."""
    return x if read(x).value.flags.c_contiguous else x.copy()


def step_count(n: Any, what: str) -> int:
    if isinstance(n, bool) or not hasattr(n, "__index__"):
        raise TypeError(f"{what} must be an int, not {n!r}.")
    if not 0 <= (n := n.__index__()) <= MAX_STEPS:
        raise ValueError(f"{what} must be from 0 to 2**62, not {n}.")
    return n


def truth(test: Any, what: str) -> Tensor:
    """`test` as one boolean."""
    if not is_number(test) and not hasattr(test, "__array__"):
        raise TypeError(f"{what} must be true or false, not a {type(test).__name__}.")
    found = as_tensor(test)
    if is_number(test) and found.dtype.kind == "i" and _is_inverted(found):
        raise TypeError(
            f"{what} is the int that ~ makes of a Python bool, which is always true. Write "
            "np.logical_not in place of ~."
        )
    if found.size != 1:
        raise ValueError(
            f"{what} must be one truth value, but has shape {found.shape}. Reduce it with .any() "
            "or .all(), or choose by element with np.where."
        )
    return found.reshape(()).astype(bool)


def _is_inverted(number: Tensor) -> bool:
    return read(number).op is UFUNCS[np.invert] if is_traced(number) else int(number) in (-1, -2)
