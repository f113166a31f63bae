"""How `backward` adds gradients into the `.grad` of leaves, and of results that retain theirs."""

import threading
import weakref
from typing import Any

import numpy as np

from .._core import (
    LEAVES,
    Accumulator,
    Array,
    BaseTensor,
    Node,
    ancestors,
    get_grad,
    own_tensor,
    pull_back,
    read,
    set_grad,
    wrap,
)

_accumulating = threading.Lock()  # threads may share a leaf
_retaining: weakref.WeakValueDictionary[int, BaseTensor] = weakref.WeakValueDictionary()  # by id


def retain_grad(tensor: BaseTensor) -> None:
    """Make `backward` fill the `.grad` of this result, for as long as the tensor lives."""
    _retaining[id(tensor)] = tensor


def retains_grad(tensor: BaseTensor) -> bool:
    return id(tensor) in _retaining and not tensor._is_leaf


def accumulate_grads(root: Node, seed: Any) -> None:
    """Add the gradient of `root`, weighted by `seed`, into the `.grad` of each of its leaves."""
    if _retaining.data and (results := _retaining_results(root)):  # type: ignore[attr-defined]
        gradients, found = _pull_back_retaining(root, seed, results)
    else:
        gradients, found = pull_back([(root, seed)], LEAVES), {}
    with _accumulating:
        for node, gradient in gradients.items():
            leaf = None if node.owner is None else node.owner()
            if leaf is not None and leaf._is_leaf:
                _add_grad(leaf, gradient)
        for node, gradient in found.items():
            _add_grad(results[node], gradient)


def _add_grad(tensor: BaseTensor, gradient: Any) -> None:
    earlier = get_grad(tensor)
    set_grad(tensor, gradient if earlier is None else own_tensor(earlier.detach() + gradient))


def _retaining_results(root: Node) -> dict[Node, BaseTensor]:
    """The results that retain their gradient and that `root` depends on, by their present nodes."""
    alive = (reference() for reference in _retaining.valuerefs())
    tensors = {x._node: x for x in alive if x is not None and not x._is_leaf}
    graph = ancestors([root], lambda node: LEAVES in node.scopes)
    return {node: tensors[node] for node in graph if node in tensors}


def _pull_back_retaining(
    root: Node, seed: Any, results: dict[Node, BaseTensor]
) -> tuple[dict[Node, Any], dict[Node, Any]]:
    """The gradients of the leaves, and those of `results`."""
    totals = {root: wrap(read(seed)).detach()} if root in results else {}

    def note(node: Node, position: int, g: Array, part: Array, total: Array) -> None:
        if (source := node.inputs[position]) in results:
            if isinstance(total, Accumulator):  # the walk goes on to write into its array
                total = total.array()
                total = total.copy() if type(total) is np.ndarray else total
            totals[source] = own_tensor(total)

    gradients = pull_back([(root, seed)], LEAVES, note)
    return gradients, {node: own_tensor(total) for node, total in totals.items()}
