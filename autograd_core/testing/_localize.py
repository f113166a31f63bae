"""Finding the operation at fault, by checking each one alone at the inputs that it really had."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from .._core import Array, Node, is_complex, is_differentiable
from .._numpy_api.labels import calls_around
from .._numpy_api.tensor import Tensor, as_tensor
from .._ops.complex_parts import adjoint, as_pairs, from_pairs
from .._ops.results import each
from ._comparison import BrokenRule, Comparison, Function, Mismatch, derivative
from ._differences import SAFETY, Floats, in_double

MAX_CALLS = 12  # of one kind of operation; a loop repeats it thousands of times


@dataclass
class FaultyOperation:
    name: str
    inputs: list[int]  # the positions, among the operation's inputs, of the arrays in `point`
    point: list[Array]
    complex_inputs: list[bool]
    mismatch: Mismatch


def find_faulty_operation(
    comparison: Comparison, order: int, *, users_only: bool
) -> tuple[FaultyOperation | None, bool]:
    """The first operation whose rule is wrong, if any, and whether one could not be measured."""
    scope, has_kink = comparison.run.scope, False
    nodes = sample(node for node in comparison.snapshot.nodes if node.op is not None)
    for node in sorted(nodes, key=lambda node: (node.op.builtin, node.serial)):
        if users_only and node.op.builtin:
            break
        places = [i for i, x in enumerate(node.inputs) if scope in x.scopes]
        point = point_of(node, places)
        for times in range(order):
            try:
                alone = Comparison(derivative(in_isolation(node, places), times), point)
                mismatch = next(alone.mismatches(), None)
            except BrokenRule:  # singular, for cotangents that the whole function never sends
                has_kink = True
                continue
            if mismatch is not None:
                paired = [is_complex(node.inputs[i].kept.dtype) for i in places]
                faulty = FaultyOperation(operation_name(node), places, point, paired, mismatch)
                return faulty, has_kink
            # A NaN on the way to a finite result is a branch that was not taken.
            has_kink |= bool(alone.unclear) and not np.isnan(node.value).any()
    return None, has_kink


def sample(nodes: Iterable[Node]) -> list[Node]:
    """At most `MAX_CALLS` evenly spaced calls of each operation, or of each of its results."""
    kinds = defaultdict(list)
    for node in nodes:
        kinds[node.op.name, node.op.builtin, getattr(node.op, "index", 0)].append(node)
    return [x for calls in kinds.values() for x in calls[:: math.ceil(len(calls) / MAX_CALLS)]]


def operation_name(node: Node) -> str:
    """The primitive, and the calls that it ran in: `matmul (in Linear)`."""
    labels = [node.op.name, *(call.label for call in reversed(calls_around(node)))]
    name, *callers = dict.fromkeys(filter(None, labels))
    return f"{name} ({', '.join(f'in {label}' for label in callers)})" if callers else name


def point_of(node: Node, places: list[int]) -> list[Floats]:
    """The inputs at `places`, as `in_isolation` takes them."""
    return [as_pairs(in_double(node.inputs[place].value)) for place in places]


def in_isolation(node: Node, places: list[int]) -> Function:
    """The operation of `node`, as a function of its inputs at `places`."""
    values = [source.value for source in node.inputs]
    symmetric = [_is_computed_symmetric(node.inputs[place]) for place in places]

    def operation(*moved: Tensor) -> list[Tensor]:
        inputs = list(map(as_tensor, values))
        for place, x, is_symmetric in zip(places, moved, symmetric, strict=True):
            x = from_pairs(x) if is_complex(values[place].dtype) else x
            x = (x + adjoint(x)) / 2 if is_symmetric else x
            # A custom call has fixed the dtype of its results, so it must keep those of its inputs.
            inputs[place] = x if node.op.builtin else as_tensor(x, inputs[place].dtype)
        results = each(node.op(*inputs, **node.params))
        return [as_pairs(y) for y in results if is_differentiable(y.dtype)]

    return operation


def _is_computed_symmetric(node: Node) -> bool:
    """A rule such as Cholesky's need be right only for changes that keep its input symmetric."""
    x = node.value
    if not node.inputs or x.ndim < 2 or x.shape[-1] != x.shape[-2] or not x.size:
        return False
    return bool(np.allclose(x, adjoint(x), rtol=1e-10, atol=0) and np.any(x != x.flat[0]))


def is_rounding(comparison: Comparison, mismatch: Mismatch) -> bool:
    """Whether rounding inside the function, which its results do not show, explains a mismatch.

    Each intermediate value is off by up to its last digit, and its cotangent says how much of that
    reaches the result. The gradient's own terms are rounded too, and may cancel.
    """
    run = comparison.run
    unit = comparison.split(mismatch.cotangent / abs(mismatch.cotangent).max())
    seeds = [(y, g.astype(y.kept.dtype)) for y, g in zip(run.outputs, unit, strict=True)]
    in_values = in_gradient = 0.0
    for edge in comparison.snapshot.backward(seeds, run.scope)[0]:
        eps = float(np.finfo(edge.node.value.dtype).eps)
        reach, terms = abs(edge.g * edge.node.value), abs(edge.part)
        in_values += eps * float(np.sum(reach, where=np.isfinite(reach)))
        in_gradient = max(in_gradient, eps * np.max(terms, where=np.isfinite(terms), initial=0))
    bound = in_values / mismatch.step + SAFETY * in_gradient
    return abs(mismatch.claimed - mismatch.measured) <= 2 * bound
