"""Forward mode. It transposes the reverse rules, except where a primitive has a forward rule."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._core import (
    Array,
    Node,
    Primitive,
    is_complex,
    rule_on_tensors,
    spec_of,
    tangent_dtype,
    unpack,
    wrap,
)
from .._ir.tree import leaves_like, unflatten
from .._numpy_api.tensor import Tensor, as_tensor
from .._ops.results import chosen, each, packed_like, replaced
from .boundary import leave, tensor_class
from .grad import AnyFunction, Recording

TRANSPOSING = "jvp's transposition"  # the name of the scope in which a pullback is recorded


def pushforward(run: Recording) -> Callable[[Sequence[Any]], list[Tensor]]:
    """The function from a tangent for each of `run.inputs` to one for each of `run.outputs`.

    The pullback u -> J'u is linear, so its own pullback, taken at any u, is v -> Jv. It is not
    taken at 0, because a rule raises for a missing derivative only if its cotangent is nonzero.
    """
    point = [uneven_weights(node.kept) for node in run.outputs]
    pulled = Recording(lambda *u: run.pull_flat(u, _rule_to_transpose), point, TRANSPOSING)
    return pulled.pull_flat


def uneven_weights(like: Array) -> Array:
    """A cotangent that is 1 for a scalar. Equal weights could cancel, as they do in a softmax."""
    weights = 1 + np.arange(like.size) / max(like.size, 1)
    if is_complex(like.dtype):
        weights = weights + 1j / weights
    return weights.astype(tangent_dtype(like.dtype)).reshape(like.shape)


def _rule_to_transpose(node: Node, g: Array, kept: list[Array], wanted: list[bool]) -> Any:
    """The reverse rule, or else a linear stand-in for it whose transpose is the forward rule.

    Only that transpose is ever used, so the stand-in's values do not matter.
    """
    if node.op.forward is None:
        return rule_on_tensors(node, g, kept, wanted)
    used = [part is not None for part in each(g)]
    specs = tuple(map(spec_of, chosen(kept, wanted)))
    outs = unpack(node) if isinstance(g, tuple) else (wrap(node),)
    layout = packed_like(g, used)  # A trace keeps the rule, so the rule must hold no tensor.

    def transpose(moved: Array, _: Array, operands: list[Array], *__: Any) -> list[Array]:
        primals = operands[sum(used) :]
        out, inputs = packed_like(layout, primals[: len(used)]), primals[len(used) :]
        tangents = replaced([None] * len(inputs), wanted, moved)
        return chosen(each(node.op.forward(tangents, out, inputs, **node.params)), used)

    stand_in = Primitive(
        f"{node.op.name} transposed",
        lambda *operands: tuple(map(uneven_weights, specs)),
        lambda *operands: specs,
        transpose,
        takes_complex=True,
        expands=True,
        builtin=False,
    )
    parts = stand_in(*chosen(each(g), used), *outs, *map(wrap, node.inputs))
    return replaced([None] * len(wanted), wanted, parts)


def jvp(f: AnyFunction, args: Sequence[Any], tangents: Sequence[Any]) -> tuple[Any, Any]:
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
    run = Recording(f, args, "jvp").checked()
    pairs = zip(run.inputs, leaves_like(run.in_structure, tangents, "the tangents"), strict=True)
    given = [_checked_tangent(tangent, node) for node, tangent in pairs]
    pushed = unflatten(run.out_structure, pushforward(run)(given))
    return leave((run.out, pushed), tensor_class((args, tangents)))


def _checked_tangent(tangent: Any, argument: Node) -> Tensor:
    if tangent is None:
        raise TypeError("a tangent is None. Give zeros for an argument that does not move.")
    result = as_tensor(tangent, argument.kept.dtype)
    if result.shape != argument.kept.shape:
        raise ValueError(
            f"a tangent has shape {result.shape} but its argument has shape "
            f"{argument.kept.shape}. Give one rate of change for each element."
        )
    return result
