"""Short cuts for training loops. Each equals a few NumPy operations, and records less."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from .._graph import LEAVES_ONLY, PERMANENT, Array, Node, state
from .._ops import network
from .._transforms.no_grad import no_grad
from .labels import composite
from .tensor import Tensor, as_tensor


def affine(x: Array, weight: Array, bias: Array) -> Tensor:
    """`x @ weight.T + bias`.

    >>> affine([[1.0, 2.0]], [[3.0, 4.0]], [5.0]).tolist()
    [[16.0]]
    """
    x, weight, bias = as_tensor(x), as_tensor(weight), as_tensor(bias)
    rows, outputs = x.shape, bias.shape
    if len(rows) == 2 and len(outputs) == 1 and weight.shape == (outputs[0], rows[1]):
        return network.affine(x, weight, bias)
    return _affine_of_any_shape(x, weight, bias)


_affine_of_any_shape = composite(network.affine.value, "affine")


def softmax_loss(logits: Array, labels: Array) -> Tensor:
    """The mean of `-log_softmax(logits)[row, labels[row]]` over the rows of a matrix.

    >>> f"{softmax_loss([[0.0, 0.0]], [1]):.4f}"
    '0.6931'
    """
    logits, labels = as_tensor(logits), as_tensor(labels)
    shape = logits.shape
    if len(shape) != 2 or labels.shape != shape[:1] or 0 in shape:
        raise ValueError(
            f"softmax_loss: logits have shape {shape} and labels have shape {labels.shape}. Give "
            "a matrix with at least one row and class, and one label for each row."
        )
    if logits.dtype.char not in "fdg" or labels.dtype.kind not in "iu":
        raise TypeError(
            f"softmax_loss takes float32 or float64 logits and integer labels, not {logits.dtype} "
            f"and {labels.dtype}. Convert them with .astype."
        )
    return network.softmax_loss(logits, labels)


def update(rule: Callable[..., Any], written: Sequence[Tensor], *read: Tensor) -> None:
    """Call `rule(*written, *read)` under `no_grad`, for its in-place writes to `written`.

    Outside transforms the rule gets bare NumPy arrays, which is several times quicker for small
    tensors. So it must use only what arrays and tensors share, and must not write to `read`.

    >>> w = Tensor([1.0, 2.0], requires_grad=True)
    >>> def descend(w, g):
    ...     w -= 0.5 * g
    >>> update(descend, [w], Tensor([1.0, 1.0]))
    >>> w.tolist()
    [0.5, 1.5]
    """
    is_plain = not state.transforms
    arrays = []
    for tensor in written:
        node = tensor._node
        is_plain &= tensor._view is None and (node.owner is not None or not node.scopes)
        arrays.append(node.value.copy() if node.value.ndim else node.value[...].copy())
    for tensor in read:
        is_plain &= tensor._view is None and tensor._node.scopes <= PERMANENT
        arrays.append(tensor._node.value)
    if not is_plain:
        with no_grad():
            rule(*written, *read)
        return
    rule(*arrays)
    for tensor, array in zip(written, arrays):  # noqa: B905
        old, new = tensor._node, Node(array)
        new.name = old.name
        if old.owner is not None:
            new.owner, new.scopes = old.owner, LEAVES_ONLY
        tensor._node = new
