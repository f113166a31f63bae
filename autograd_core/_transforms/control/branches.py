"""`cond` and `checkpoint`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from contextlib import suppress
from numbers import Number
from typing import Any

import numpy as np

from ..._capture.follower import following
from ..._capture.places import Content, Items, Length, Place
from ..._capture.reads import Reads
from ..._capture.silence import unnoticed
from ..._core import Node, is_numeric, read, wrap
from ..._ir.tracing import forgetting_errors
from ..._ir.tree import Structure, flatten, paths, paths_in, unflatten
from ..._numpy_api.arguments import is_traced
from ..._numpy_api.array_tensor import ArrayTensor
from ..._numpy_api.promotion import is_weak
from ..._numpy_api.scalars import like
from ..._numpy_api.tensor import Tensor, as_tensor
from ..._numpy_api.warning import warn
from ..._ops.results import chosen, replaced
from ..boundary import leave, tensor_class
from . import bodies
from .branch import Branch, Checkpoint
from .parts import common_dtype, copied, matching, row_major, tensors_of, truth, typed

_PLAIN = (Tensor, ArrayTensor)  # not stand-ins, weights or tensors with labels


def cond(
    pred: Any, if_true: Callable[..., Any], if_false: Callable[..., Any], *operands: Any
) -> Any:
    """`if_true(*operands)` if `pred` holds, and else `if_false(*operands)`, also for a traced one.

    Both must give the same nesting, shapes and dtypes, and only one is run. Under `vmap` each runs
    on the examples that chose it, so the other can neither raise nor spoil a gradient.

    >>> float(cond(2 > 1, np.sqrt, np.negative, 9.0))
    3.0
    """
    if not callable(if_true) or not callable(if_false):
        raise TypeError(
            "ag.cond takes a function for each branch. Write lambda: value, or use np.where."
        )
    choice = truth(pred, "ag.cond: pred")
    leaves, structure = flatten(operands)
    is_array = [type(x) is np.ndarray and is_numeric(x.dtype) for x in leaves]
    arrays = [as_tensor(x) for x in chosen(leaves, is_array)]

    def call(branch: Callable[..., Any], given: Sequence[Tensor]) -> Any:
        copies = [copied(x) if type(x) in _PLAIN else x for x in leaves]
        return branch(*unflatten(structure, replaced(copies, is_array, given)))

    choose = _traced_choice if is_traced(choice) else _known_choice
    found, structure_out = choose(choice, if_true, if_false, call, arrays)
    results = leave(found, tensor_class((pred, operands)))
    return unflatten(structure_out, map(_as_weak_as, found, results))


def _as_weak_as(found: Any, result: Any) -> Any:
    """`result`, as a Python number or a stand-in for one if `found` is."""
    if not is_weak(found):
        return result
    return like(found, result) if isinstance(result, Tensor) else result.item()


def _known_choice(
    choice: Tensor, if_true: Any, if_false: Any, call: Any, arrays: list[Tensor]
) -> tuple[list[Any], Structure]:
    """Run one branch as Python would. The other is only traced, to see that the two agree."""
    taken, other = (if_true, if_false) if choice else (if_false, if_true)
    tracer, reads = bodies.BodyTracer("cond", holds_all=True), Reads([other])
    others = None
    with suppress(Exception):  # it is not run, so it may fail on these values
        try:
            with forgetting_errors(), unnoticed(), tracer.active(), following(reads):
                expected = call(other, [tracer.input(x) for x in arrays])
                others = tensors_of(expected, "")
        finally:
            reads.undo()
    found = call(taken, arrays)
    if others is None:
        return flatten(found)
    results = _agreeing(found, flatten(expected)[1], others, is_true=bool(choice))
    by_path = dict(zip(paths(expected), map(row_major, results), strict=True))
    return [by_path[path] for path in paths(found)], flatten(found)[1]


def _agreeing(
    found: Any, structure: Structure, others: list[Tensor], is_true: bool
) -> list[Tensor]:
    """One branch's results in the other's order, and in the dtypes that the two have in common."""
    mine, theirs = ("if_true", "if_false") if is_true else ("if_false", "if_true")
    results = matching(structure, found, f"ag.cond: the result of {mine}", f"that of {theirs}")
    for place, (a, b, path) in enumerate(zip(results, others, paths_in(structure), strict=True)):
        dtype = common_dtype(a, b, f"ag.cond: result{path}", (f"in {mine}", f"in {theirs}"))
        results[place] = typed(a, dtype, is_weak(a) and is_weak(b))
    return results


def _traced_choice(
    choice: Tensor, if_true: Any, if_false: Any, call: Any, arrays: list[Tensor]
) -> tuple[list[Any], Structure]:
    tracer = bodies.BodyTracer("cond", holds_all=True)
    with tracer.active():
        inputs = [read(tracer.input(x)) for x in arrays]
        first = _followed(call, if_true, inputs)
        structure = flatten(first)[1]
        on_true = [copied(y) for y in tensors_of(first, "ag.cond: result")]
        true_checks, true_writes, tracer.written = tracer.checks(), tracer.written, {}
        second = _followed(call, if_false, inputs)
        on_false = _agreeing(second, structure, on_true, is_true=False)
        false_checks = tracer.checks()[len(true_checks) :]
        on_true = [typed(a, b.dtype, False) for a, b in zip(on_true, on_false, strict=True)]
        true_checks = [node for node in tracer.checks() if node not in false_checks]
        false_writes, tracer.written = tracer.written, {}
        outside = list(true_writes | false_writes)
        runs = [
            ([*map(read, results), *(read(writes.get(x, x)) for x in outside)], checks)
            for results, writes, checks in [
                (on_false, false_writes, false_checks),
                (on_true, true_writes, true_checks),
            ]
        ]
    results = bodies.call(Branch, tracer, runs, [choice, *arrays], outside)
    return list(map(_as_weak_as, on_false, results)), structure


def _followed(call: Any, branch: Any, inputs: list[Node]) -> Any:
    """Trace a branch. What it changes in Python is changed whether or not it is taken."""
    with following(reads := Reads([branch])):
        found = call(branch, [wrap(node) for node in inputs])
    if changed := [place for place in reads.changed() if place.is_ours and _has_numbers(place)]:
        warn(
            f"ag.cond runs both branches once, to trace them, and one changes {changed[0].label}. "
            "That happens whichever is taken, so return the new value from both instead."
        )
    return found


def _has_numbers(place: Place) -> bool:
    """A cache of other things may be filled, since that does no harm."""
    if isinstance(place, Items | Length):
        held = place.holder if isinstance(place.holder, list) else []
    else:
        held = [place.now()]
    return isinstance(place, Content) or any(isinstance(x, Number) for x in held)


def checkpoint(f: Callable[..., Any]) -> Callable[..., Any]:
    """`f`, but the backward pass computes its inner values again instead of keeping them.

    It gets the same random draws both times.

    >>> import autograd_core as ag
    >>> float(ag.grad(checkpoint(lambda x: np.sin(np.sin(x))))(0.0))
    1.0
    """
    if not callable(f):
        raise TypeError(f"ag.checkpoint takes a function, not a {type(f).__name__}.")

    @functools.wraps(f, updated=())
    def checkpointed(*args: Any, **kwargs: Any) -> Any:
        tracer = bodies.BodyTracer("checkpoint", holds_all=True)
        with tracer.active():
            leaves, structure = flatten(f(*args, **kwargs))
            inside = [isinstance(x, Tensor) and tracer.scope in read(x).scopes for x in leaves]
            found, outside = chosen(leaves, inside), list(tracer.written)
            runs = [([read(x) for x in found + outside], tracer.checks())]
        results = bodies.call(Checkpoint, tracer, runs, [], outside)
        results = list(map(_as_weak_as, found, results))
        # A result that needed no tracing is a new tensor too, or tracking would change what it is.
        leaves = [
            row_major(wrap(read(x))) if type(x) in _PLAIN and not flag else x
            for x, flag in zip(leaves, inside, strict=True)
        ]
        return unflatten(structure, replaced(leaves, inside, results))

    return checkpointed
