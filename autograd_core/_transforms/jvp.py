"""Forward mode, with no rules of its own: it is the transpose of the pullback."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._graph import Array, Node
from .._ir.tree import leaves_like, unflatten
from .._numpy_api.tensor import Tensor, as_tensor
from .boundary import any_tensor, leave
from .grad import Function, Recording

TRANSPOSING = "jvp's transposition"  # the name of the scope in which a pullback is recorded


def pushforward(run: Recording) -> Callable[[Sequence[Any]], list[Tensor]]:
    """The function from a tangent for each of `run.inputs` to one for each of `run.outputs`.

    The pullback u -> J'u is linear, so its own pullback, taken at any u, is v -> Jv. It is not
    taken at 0, where a rule that has no answer would see no reason to refuse.
    """
    point = [uneven_weights(node) for node in run.outputs]
    return Recording(lambda *cotangents: run.pull_flat(cotangents), point, TRANSPOSING).pull_flat


def uneven_weights(result: Node) -> Array:
    """A cotangent that is 1 for a scalar. Equal weights could cancel, as they do in a softmax."""
    size = result.value.size
    return (
        (1 + np.arange(size) / max(size, 1)).astype(float_dtype(result)).reshape(result.value.shape)
    )


def float_dtype(node: Node) -> np.dtype[Any]:
    """The dtype of a result's tangent. An integer result has one too: it is zero."""
    return node.value.dtype if node.value.dtype.kind == "f" else np.dtype(float)


def jvp(f: Function, args: Sequence[Any], tangents: Sequence[Any]) -> tuple[Any, Any]:
    """`f(*args)`, and how fast it changes as the arguments move along `tangents`.

    >>> out, tangent = jvp(np.multiply, (2.0, 3.0), (1.0, 0.0))
    >>> float(out), float(tangent)
    (6.0, 3.0)
    """
    if not isinstance(args, tuple | list) or not isinstance(tangents, tuple | list):
        raise TypeError(
            "ag.jvp takes its arguments and their tangents as two tuples, even if there is only "
            "one of each. Write ag.jvp(f, (x,), (v,))."
        )
    run = Recording(f, args, "jvp")
    pairs = zip(run.inputs, leaves_like(run.in_structure, tangents, "the tangents"), strict=True)
    given = [_checked_tangent(tangent, node) for node, tangent in pairs]
    pushed = unflatten(run.out_structure, pushforward(run)(given))
    return leave((run.out, pushed), any_tensor((args, tangents)))


def _checked_tangent(tangent: Any, argument: Node) -> Tensor:
    if tangent is None:
        raise TypeError("a tangent is None. Give zeros for an argument that does not move.")
    result = as_tensor(tangent, argument.value.dtype)
    if result.shape != argument.value.shape:
        raise ValueError(
            f"a tangent has shape {result.shape} but its argument has shape "
            f"{argument.value.shape}. Give one rate of change for each element."
        )
    return result
