"""Sorts a call's arguments into the traced and the static, and makes the key of its program."""

from __future__ import annotations

from collections.abc import Container, Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._core import (
    LEAVES_ONLY,
    NO_SCOPES,
    USUAL_DTYPES,
    Marker,
    Node,
    Scopes,
    is_numeric,
    permanent_scopes,
    read,
)
from .._ir.records import is_record
from .._ir.tree import Structure, flatten, never
from .._numpy_api.array_tensor import ArrayTensor
from .._numpy_api.foreign import IS_FOREIGN
from .._numpy_api.tensor import Tensor, numeric_copy
from .argument_labels import ArgumentLabels
from .dataclass_arguments import Opened, Policy
from .outside_arrays import OutsideArrays

# A tensor's role in `backward`: it has no gradient, collects one, or passes one on.
PLAIN, LEAF, TRACKED = "plain", "leaf", "tracked"


class _CompiledResult(Marker):
    """Marks what eager code would have tracked, so that `backward` cannot silently stop there."""

    def check_backward(self) -> None:
        raise ValueError(
            "backward reached a result of ag.jit, which keeps no graph. Call backward inside the "
            "compiled function, differentiate it with ag.grad, or .detach() the result."
        )


# The scopes that a value of each role has outside the compiled function.
SCOPES: dict[str, Scopes] = {
    PLAIN: NO_SCOPES,
    LEAF: LEAVES_ONLY,
    TRACKED: frozenset({_CompiledResult("result of jit")}),
}


def role_of(node: Node) -> str:
    if node.owner is not None:
        return LEAF
    return PLAIN if node.scopes.isdisjoint(permanent_scopes) else TRACKED


class _Identity:
    """Makes any object a dictionary key, equal only to itself."""

    def __init__(self, target: Any) -> None:
        self.target = target

    def __hash__(self) -> int:
        return id(self.target)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and other.target is self.target


@dataclass
class Arguments:
    """`data` has the traced numbers and arrays; `places[i]` says where leaf i stands in it.

    A place of None marks a static leaf. A tensor with a gradient is followed by that gradient.
    """

    leaves: list[Any]
    structure: Structure
    places: list[int | None]
    data: list[Any]
    key: tuple[Any, ...]
    labels: ArgumentLabels | None = None
    dataclasses: Opened | None = None
    arrays: OutsideArrays | None = None


def describe(
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    outside: Container[int],
    static: Container[tuple[Structure, int]] = (),
    policy: Policy | None = None,
    arrays: OutsideArrays | None = None,
) -> Arguments:
    """`outside` has the ids of tensors that the function also reaches without its arguments.

    `static` has the scalars whose values it needs, each as a structure and a place in its leaves.
    `policy` says which dataclasses to take apart, and `arrays` which outside arrays are constants.
    """
    leaves, structure = flatten((args, kwargs), never)
    opened = None
    if policy is not None and any(map(is_record, map(type, leaves))):
        leaves, structure, opened = policy.take_apart((args, kwargs))
    places: list[int | None] = []
    data: list[Any] = []
    key: list[Any] = [structure]
    repeats: dict[int, int] = {}
    for leaf in leaves:
        place: int | None = len(data)
        if id(leaf) in repeats:  # the function may ask whether `a is b`, or write to one of them
            place = repeats[id(leaf)]
            key.append(place)
        elif type(leaf) is np.ndarray and leaf.dtype in USUAL_DTYPES:
            repeats[id(leaf)] = len(data)
            data.append(leaf)
            key.append((*_form(leaf), False))
        elif isinstance(leaf, Tensor):
            if id(leaf if leaf._view is None else leaf._view.base) in outside:
                place = None
                key.append(_Identity(leaf))
            else:
                repeats[id(leaf)] = len(data)
                node, gradient = read(leaf), leaf._grad
                data += [node.value] if gradient is None else [node.value, read(gradient).value]
                rebinds = leaf._is_result and not leaf.shape
                facts = role_of(node), gradient is None, rebinds, type(leaf) is ArrayTensor
                key.append((*_form(node.value), *facts))
        elif static and is_scalar(leaf) and (structure, len(places)) in static:
            place = None
            key.append((type(leaf), repr(leaf)))  # as text, NaN equals itself and -0.0 is not 0.0
        elif type(leaf) in (float, complex):
            data.append(leaf)
            key.append(type(leaf))
        elif hasattr(leaf, "__array__") and not isinstance(leaf, type | str):
            array = plain_array(leaf)
            data.append(array)
            key.append((*_form(array), isinstance(leaf, np.generic)))
        else:
            place = None
            key.append((type(leaf), leaf if _is_hashable(leaf) else _Identity(leaf)))
        places.append(place)
    labels = ArgumentLabels(leaves) if any(IS_FOREIGN[type(x)] for x in leaves) else None
    return Arguments(leaves, structure, places, data, (*key, labels), labels, opened, arrays)


def _form(array: Any) -> tuple[Any, ...]:
    """The layout counts, since it decides whether `reshape` gives a view or a copy."""
    return array.shape, array.dtype, None if array.flags.c_contiguous else array.strides


def is_scalar(leaf: Any) -> bool:
    return type(leaf) in (float, complex) or issubclass(type(leaf), np.generic)


def plain_array(data: Any) -> Any:
    """`data` as an ndarray that a tensor could hold, not copied if it already is one."""
    if type(data) in (np.ndarray, np.memmap) and is_numeric(data.dtype) and data.dtype.isnative:
        return np.asarray(data)
    return numeric_copy(data)


def _is_hashable(value: Any) -> bool:
    try:
        return isinstance(value, Hashable) and hash(value) is not None
    except TypeError:  # a frozen dataclass that holds an array
        return False
