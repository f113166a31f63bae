"""`ag.update`: the in-place update of weights, as an optimizer makes it."""

from collections.abc import Callable, Sequence
from typing import Any

from .._core import LEAVES_ONLY, BaseTensor, Node, gradient_scopes, muting, permanent_scopes, state


def update(rule: Callable[..., Any], written: Sequence[BaseTensor], *read: BaseTensor) -> None:
    """Call `rule(*written, *read)` under `no_grad`, for its in-place writes to `written`.

    Outside transforms the rule gets bare NumPy arrays, which is several times quicker for small
    tensors. So it must use only what arrays and tensors share, and must not write to `read`.

    >>> import autograd_core as ag
    >>> w = ag.tensor([1.0, 2.0], requires_grad=True)
    >>> def descend(w, g):
    ...     w -= 0.5 * g
    >>> update(descend, [w], ag.tensor([1.0, 1.0]))
    >>> w.tolist()
    [0.5, 1.5]
    """
    is_plain = not state.transforms and state.observer is None
    arrays = []
    for tensor in written:
        node = tensor._node
        is_plain &= tensor._view is None and (node.owner is not None or not node.scopes)
        arrays.append(node.value.copy("K") if node.value.ndim else node.value[...].copy())
    for tensor in read:
        is_plain &= tensor._view is None and tensor._node.scopes <= permanent_scopes
        arrays.append(tensor._node.value)
    if not is_plain:
        with muting(gradient_scopes()):
            rule(*written, *read)
        return
    rule(*arrays)
    for tensor, array in zip(written, arrays):  # noqa: B905
        old, new = tensor._node, Node(array)
        new.name = old.name
        if old.owner is not None:
            new.owner, new.scopes = old.owner, LEAVES_ONLY
        tensor._node, tensor._held = new, None
