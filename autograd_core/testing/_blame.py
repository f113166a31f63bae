"""Finding the operation at fault, by checking each one alone at the inputs that it really had."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from .._core import PRIMITIVES, Array, Node, ancestors, pull_back
from .._numpy_api.tensor import Tensor, as_tensor
from .._transforms.grad import Recording
from ._comparison import BrokenRule, Comparison, Function, Mismatch, derivative
from ._differences import SAFETY

MAX_CALLS = 12  # of one kind of operation; a loop repeats it thousands of times


@dataclass
class Culprit:
    name: str
    inputs: list[int]  # the positions, among the operation's inputs, of the arrays in `point`
    point: list[Array]
    mismatch: Mismatch


class Audit:
    """The operations of one recorded run. `has_kink` tells whether one could not be measured."""

    def __init__(self, run: Recording, order: int) -> None:
        self.scope, self.order, self.has_kink = run.scope, order, False
        kinds = defaultdict(list)
        for node in ancestors(run.outputs, lambda node: run.scope in node.scopes):
            if node.op is not None and any(run.scope in x.scopes for x in node.inputs):
                kinds[node.op.name, _is_custom(node)].append(node)
        spread = [nodes[:: -(-len(nodes) // MAX_CALLS)] for nodes in kinds.values()]
        self.nodes = sorted(
            (node for nodes in spread for node in nodes),
            key=lambda node: (not _is_custom(node), node.serial),
        )

    def culprit(self, *, custom_only: bool = False) -> Culprit | None:
        for node in self.nodes:
            if custom_only and not _is_custom(node):
                break
            places = [i for i, x in enumerate(node.inputs) if self.scope in x.scopes]
            point = [np.array(node.inputs[i].value, np.float64) for i in places]
            for times in range(self.order):
                try:
                    comparison = Comparison(derivative(_alone(node, places), times), point)
                    mismatch = next(comparison.mismatches(), None)
                except BrokenRule:  # singular, for cotangents that the whole function never sends
                    self.has_kink = True
                    continue
                if mismatch is not None:
                    return Culprit(_name(node), places, point, mismatch)
                # A NaN on the way to a finite result is a branch that was not taken.
                self.has_kink |= bool(comparison.unclear) and not np.isnan(node.value).any()
        return None


def _is_custom(node: Node) -> bool:
    return node.op is not None and PRIMITIVES.get(node.op.name) is not node.op


def _name(node: Node) -> str:
    """The primitive, and the calls that it ran in: `matmul (in Linear)`."""
    assert node.op is not None
    labels, call = [node.op.name], node.call
    while call is not None:
        labels.append(call.label)
        call = call.parent
    name, *callers = dict.fromkeys(labels)
    return f"{name} ({', '.join(f'in {label}' for label in callers)})" if callers else name


def _alone(node: Node, places: list[int]) -> Function:
    """The operation of `node`, as a function of its inputs at `places`."""
    symmetric = [_is_computed_symmetric(node.inputs[place]) for place in places]

    def operation(*moved: Tensor) -> list[Tensor]:
        assert node.op is not None
        inputs = [as_tensor(x.value) for x in node.inputs]
        for place, x, is_symmetric in zip(places, moved, symmetric, strict=True):
            x = (x + x.mT) / 2 if is_symmetric else x
            # A custom call has fixed the dtype of its results, so it must keep those of its inputs.
            inputs[place] = as_tensor(x, inputs[place].dtype) if _is_custom(node) else x
        return [node.op(*inputs, **node.params)]

    return operation


def _is_computed_symmetric(node: Node) -> bool:
    """A rule such as Cholesky's need be right only for changes that keep its input symmetric."""
    x = node.value
    if not node.inputs or x.ndim < 2 or x.shape[-1] != x.shape[-2] or not x.size:
        return False
    return bool(np.allclose(x, x.mT, rtol=1e-10, atol=0) and np.ptp(x) > 0)


def is_rounding(comparison: Comparison, mismatch: Mismatch) -> bool:
    """Whether rounding inside the function, which its results do not show, explains a mismatch.

    Each intermediate value is off by up to its last digit, and its cotangent says how much of that
    reaches the result. The gradient's own terms are rounded too, and may cancel.
    """
    in_values = in_gradient = 0.0

    def note(node: Node, position: int, g: Array, part: Array, total: Array) -> None:
        nonlocal in_values, in_gradient
        eps = float(np.finfo(node.value.dtype).eps)
        reach, terms = abs(g * node.value), abs(part)
        in_values += eps * float(np.sum(reach, where=np.isfinite(reach)))
        in_gradient = max(in_gradient, eps * np.max(terms, where=np.isfinite(terms), initial=0))

    run = comparison.run
    unit = comparison.split(mismatch.cotangent / abs(mismatch.cotangent).max())
    seeds = [(n, as_tensor(g, n.value.dtype)) for n, g in zip(run.outputs, unit, strict=True)]
    pull_back(seeds, run.scope, note)
    bound = in_values / mismatch.step + SAFETY * in_gradient
    return abs(mismatch.claimed - mismatch.measured) <= 2 * bound
