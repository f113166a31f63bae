"""The derivatives and the batched form of a traced function, applied to tensors.

The rules of loops and branches trace these, and so get the functions of new loops and branches.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..._core import Array, Spec, is_differentiable
from ..._ir.function import Function, Value
from ..._ir.higher_order import HigherOrder
from ..._ir.tracing import trace
from ..._numpy_api.tensor import as_tensor
from ..._ops.results import chosen, replaced
from ..batching import Batching, repeated
from ..grad import Recording
from ..jvp import pushforward

Flags = Sequence[bool]


def traced(f: Callable[..., Sequence[Array]], like: Sequence[Any]) -> Function:
    """`f`, which closes over no tensor, for arguments with the shapes and dtypes of `like`."""
    return trace(lambda *args: tuple(f(*args)), [Spec(x.shape, x.dtype) for x in like])[0]


def is_given(parts: Sequence[Array | None]) -> list[bool]:
    return [part is not None for part in parts]


def or_none(flags: Flags, parts: Sequence[Array]) -> list[Array | None]:
    """`parts` in the flagged places, and None in the others."""
    return replaced([None] * len(flags), flags, parts)


def moving_outputs(function: Function, moves: Flags) -> list[bool]:
    """Which outputs have a derivative by the flagged inputs."""
    moving = set(chosen(function.inputs, moves))
    results: dict[Value, list[bool]] = {}
    for value in function.values:
        if moving.isdisjoint(value.inputs) or value.op.pullback is None:
            continue
        if isinstance(value.op, HigherOrder):
            results[value] = value.op.moving([x in moving for x in value.inputs])
        elif value.inputs[0] in results and not results[value.inputs[0]][value.params["index"]]:
            continue
        if value.results or is_differentiable(value.dtype):
            moving.add(value)
    return [output in moving for output in function.outputs]


def recorded(
    f: Callable[..., Sequence[Array]], args: Sequence[Array], moves: Flags, outputs: Flags
) -> tuple[Recording, Sequence[Array]]:
    """The flagged outputs as a function of the flagged arguments, and all the outputs."""
    run = Recording(
        lambda *moved: (chosen(found := f(*replaced(args, moves, moved)), outputs), found),
        chosen(args, moves),
        "vjp",
        has_aux=True,
    )
    return run, run.aux  # type: ignore[return-value]


def pulled(function: Function, args: Sequence[Array], wanted: Flags, g: Sequence[Any]) -> Any:
    """The cotangents of the wanted arguments. `g` has None for an output that nothing used."""
    return recorded(function, args, wanted, is_given(g))[0].pull_flat(chosen(g, is_given(g)))


def pushed(
    function: Function, args: Sequence[Array], tangents: Sequence[Any], outputs: Flags
) -> tuple[Sequence[Array], list[Any]]:
    """All the outputs, and the tangents of the flagged ones."""
    moves = is_given(tangents)
    run, results = recorded(function, args, moves, outputs)
    return results, pushforward(run)(chosen(tangents, moves))


def mapped(function: Function, args: Sequence[Array], batched: Flags, outputs: Flags) -> Any:
    """The outputs for a batch. The flagged ones get its axis; the others must not need it."""
    run = Batching(lambda *rows: function(*replaced(args, batched, rows)), chosen(args, batched))
    return [
        repeated(y, run.count) if outputs[place] and not run.is_mapped(place) else y
        for place, y in enumerate(run.replay())
    ]


def mapped_where(active: Array, function: Function, args: Sequence[Array], batched: Flags) -> Any:
    """The outputs for the `active` examples of a batch, of which there must be one.

    The others repeat the first active one, so they meet no error, inf or NaN of their own.
    """
    first = np.argmax(active)
    safe = [by_example(active, x, x.detach()[first]) for x in chosen(args, batched)]
    if not safe:
        return [repeated(as_tensor(y), len(active)) for y in function(*args)]
    return mapped(function, replaced(args, batched, safe), batched, [True] * len(function.outputs))


def by_example(active: Array, if_true: Array, if_false: Array) -> Array:
    return np.where(active.reshape(-1, *[1] * (if_true.ndim - 1)), if_true, if_false)


def no_examples(results: Sequence[Spec]) -> tuple[Array, ...]:
    return tuple(np.zeros((0, *y.shape), y.dtype) for y in results)
