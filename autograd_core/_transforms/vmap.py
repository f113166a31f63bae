"""`vmap`: which axis of each argument holds the examples, and where they go in each result."""

from __future__ import annotations

import contextlib
import functools
from typing import Any

import numpy as np

from .._core import NUMBERS, Array, is_numeric, read
from .._ir.records import is_record
from .._ir.tracing import forgetting_errors
from .._ir.tree import (
    Structure,
    always,
    flatten,
    holding,
    is_not_numeric,
    never,
    paths_in,
    spread,
    statics,
    unflatten,
)
from .._numpy_api.tensor import Tensor, as_tensor
from .batching import Batching, repeated
from .boundary import has_no_gradient, leave, tensor_class
from .grad import AnyFunction
from .stand_ins import call_on_stand_ins


def vmap(f: AnyFunction, in_axes: Any = 0, out_axes: Any = 0) -> AnyFunction:
    """The function that applies `f` to every example of a batch at once.

    `in_axes` says which axis of each argument holds the examples: an int, `None` for an argument
    that all examples share, or a tuple with one entry for each argument, nested like it if need
    be. Keyword arguments are mapped along their first axis. `out_axes` does the same for results.

    >>> vmap(np.dot, in_axes=(0, None))(np.eye(2), np.array([3.0, 4.0]))
    array([3., 4.])
    """
    for axis in flatten((in_axes, out_axes))[0]:
        if not isinstance(axis, int | np.integer) or type(axis) is bool:
            raise TypeError(f"ag.vmap: an axis must be an int or None, not {axis!r}.")

    def applied(positional: Any, named: Any) -> Any:
        return f(*positional, **named)

    @functools.wraps(f, updated=())
    def mapped(*args: Any, **kwargs: Any) -> Any:
        if isinstance(in_axes, tuple | list) and len(in_axes) != len(args):
            raise ValueError(
                f"ag.vmap: in_axes has {len(in_axes)} entries but the call has {len(args)} "
                "positional arguments. Give one entry for each, with None for a shared one."
            )
        leaves, structure = flatten((args, kwargs), never)
        if not any(map(is_record, map(type, leaves))):
            return over(leaves, structure)
        # A dataclass that all examples share is passed as it is. If the function fails on that, it
        # may be because an example indexes one of its arrays, which must then be a tensor.
        entries = spread((in_axes, 0), structure, "in_axes", is_checked=False)
        pairs = [(x, axis) for x, axis in zip(leaves, entries, strict=True) if is_record(type(x))]
        whole = {id(x) for x, _ in pairs} - {id(x) for x, axis in pairs if axis is not None}

        def opening_all_but(whole: set[int]) -> Any:
            return over(*flatten((args, kwargs), lambda x: id(x) not in whole, _is_shared_field))

        if tables := {id(x) for x, _ in pairs if id(x) in whole and _holds_table(x)}:
            with contextlib.suppress(TypeError, IndexError), forgetting_errors():
                return opening_all_but(whole)
        return opening_all_but(whole - tables)

    def over(leaves: list[Any], structure: Structure) -> Any:
        axes = spread((in_axes, 0), structure, "in_axes")
        batches = _batches(leaves, axes, structure)
        operands = [x if place in batches else _shared(x) for place, x in enumerate(leaves)]
        out_structure: Structure = None

        def on_example(*examples: Tensor) -> list[Any]:
            nonlocal out_structure
            for place, example in zip(batches, examples, strict=True):
                operands[place] = example
            out = call_on_stand_ins(applied, structure, leaves, operands, "vmap", axes)
            results, out_structure = flatten(out, always, _is_shared_result)
            return results

        run = Batching(on_example, list(batches.values()), [f, *operands, *statics(structure)])
        pairs = zip(run.replay(), spread(out_axes, out_structure, "out_axes"), strict=True)
        results = [
            _placed(x, run.is_mapped(i), axis, run.count) for i, (x, axis) in enumerate(pairs)
        ]
        result_class = tensor_class(leaves, never)
        if not result_class and not run.was_recorded:
            _skip_copies(results, [i for i in range(len(results)) if run.is_mapped(i)])
        return leave(unflatten(out_structure, results), result_class)

    return mapped


def _skip_copies(results: list[Any], places: list[int]) -> None:
    """No graph holds these batches, and they can be huge, so they are returned without a copy."""
    taken = set()
    for place in places:
        array = read(results[place]).value
        owner = array if array.base is None else array.base
        is_whole = type(owner) is np.ndarray and owner.size == array.size
        if (
            is_whole
            and array.flags.c_contiguous
            and array.flags.writeable
            and id(owner) not in taken
        ):
            taken.add(id(owner))
            results[place] = array


def _is_table(leaf: Any) -> bool:
    return type(leaf) is np.ndarray and leaf.ndim > 0 and is_numeric(leaf.dtype)


_holds_table = holding(_is_table)


def _is_shared_field(value: Any, *_: Any) -> bool:
    """A Python number in a dataclass has no axis to map over."""
    return is_not_numeric(value) or type(value) in NUMBERS


def _is_shared_result(value: Any, kind: type, name: str) -> bool:
    return not isinstance(value, Tensor | np.ndarray) and has_no_gradient(value, kind, name)


def _shared(leaf: Any) -> Any:
    """A shared array as a tensor, so that each example can index it."""
    return as_tensor(leaf) if _is_table(leaf) else leaf


def _batches(leaves: list[Any], axes: list[Any], structure: Structure) -> dict[int, Array]:
    """The mapped leaves by their place in `leaves`, each with its examples on the first axis."""

    def name(place: int) -> str:
        assert structure is not None
        found: list[Any] = []
        for _, keys, parts in filter(None, structure[2]):  # by position, and then by keyword
            for key, part in zip(keys or range(len(parts)), parts, strict=True):
                found += [f"argument {key!r}{x if '.' in x else ''}" for x in paths_in(part)]
        return found[place]

    batches: dict[int, Array] = {}
    for place, (leaf, axis) in enumerate(zip(leaves, axes, strict=True)):
        if axis is None:
            continue
        if not -np.ndim(leaf) <= axis < np.ndim(leaf):
            raise ValueError(
                f"ag.vmap cannot map over axis {axis} of {name(place)}, which holds a value of "
                f"shape {np.shape(leaf)}. Give None in in_axes for what all examples share (by "
                "position, not by keyword), and turn a list of examples into one array."
            )
        batch: Array = as_tensor(leaf)
        batches[place] = np.moveaxis(batch, axis, 0) if axis else batch
    if not batches:
        raise ValueError("ag.vmap has nothing to map over. Give an axis for at least one argument.")
    first, *others = batches
    for place in others:
        if len(batches[place]) != len(batches[first]):
            raise ValueError(
                f"ag.vmap: {name(first)} has {len(batches[first])} examples but {name(place)} has "
                f"{len(batches[place])}. Mapped axes must have one length; check in_axes."
            )
    return batches


def _placed(result: Array, is_mapped: bool, axis: int | None, count: int) -> Array:
    """One result with its examples on `axis`."""
    if axis is None and not is_mapped:
        return result
    if axis is None:
        raise ValueError(
            "ag.vmap: out_axes is None for a result that depends on the example. Give it an axis."
        )
    result = result if is_mapped else repeated(result, count).copy()
    if not -result.ndim <= axis < result.ndim:
        raise ValueError(
            f"ag.vmap: out_axes={axis} does not fit a result of shape {result.shape[1:]} for each "
            f"example. Choose from {-result.ndim} to {result.ndim - 1}."
        )
    return np.moveaxis(result, 0, axis) if axis else result
