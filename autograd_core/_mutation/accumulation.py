"""How `backward` adds gradients into the `.grad` of leaves."""

import threading
from typing import Any

from .._core import LEAVES, Node, get_grad, own_tensor, pull_back, set_grad

_accumulating = threading.Lock()  # threads may share a leaf


def accumulate_grads(root: Node, seed: Any) -> None:
    """Add the gradient of `root`, weighted by `seed`, into the `.grad` of each of its leaves."""
    gradients = pull_back([(root, seed)], LEAVES)
    with _accumulating:
        for node, gradient in gradients.items():
            leaf = None if node.owner is None else node.owner()
            if leaf is not None and leaf._is_leaf:
                earlier = get_grad(leaf)
                total = gradient if earlier is None else own_tensor(earlier.detach() + gradient)
                set_grad(leaf, total)
