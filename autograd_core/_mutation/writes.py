"""In-place writes. Nodes never change, so a write points the tensor, or its base, at a new one."""

import weakref
from collections.abc import Callable
from typing import TypeAlias

from .._core import (
    LARGE_BYTES,
    LEAVES,
    LEAVES_ONLY,
    NO_SCOPES,
    Array,
    BaseTensor,
    LargeNode,
    Node,
    differentiated,
    is_differentiable,
    keeps_graph,
    muting,
    permanent_scopes,
    point,
    read,
    recording,
    rescope,
    state,
    wrap,
)
from .ownership import donating, reusable_memory

# place(old, value) gives a copy of `old` with `value` in some part of it.
Place: TypeAlias = Callable[[Array, Array], Array]


def write(target: Array, value: Array, place: Place | None) -> None:
    """Put the tensor `value` into `target`: into all of it, or where `place` puts it."""
    if not is_differentiable(target.dtype) and differentiated(recording(read(value).scopes)):
        raise TypeError(
            f"writing a tracked value into a tensor of {target.dtype} would drop its gradient. "
            "Make the target floating-point, for example with dtype=float."
        )
    value = BaseTensor._convert(value, target.dtype)
    node = read(value)
    new = wrap(rescope(node, recording(node.scopes)))

    base = target if target._view is None else target._view.base
    stays_leaf = base._is_leaf and LEAVES in state.muted
    if base._is_leaf and not stays_leaf and base.grad is not None:
        raise ValueError(
            "this write to a leaf would be recorded, and its .grad would go on referring to the "
            "old values. Update weights inside `with ag.no_grad():`, or write to t.copy()."
        )
    if place is not None or base is not target:
        # The elements that are not written keep their gradient, even under no_grad.
        with muting(frozenset(permanent_scopes) if stays_leaf else NO_SCOPES):
            memory = _memory_to_reuse(base, new)
            if memory is None:
                new = _written_base(target, base, new, place)
            else:
                with donating(base._node.value, memory):
                    new = _written_base(target, base, new, place)
    point(base, leaf_node(read(new), base) if stays_leaf else read(new))


def _memory_to_reuse(base: Array, value: Array) -> Array | None:
    """The memory of `base`, if its old elements need not outlive this write."""
    if base.nbytes <= LARGE_BYTES or state.observer is not None:
        return None
    stays_in_graph = keeps_graph(recording(base._node.scopes | value._node.scopes))
    can_recompute = type(base._node) is LargeNode
    return reusable_memory(base) if can_recompute or not stays_in_graph else None


def _written_base(target: Array, base: Array, value: Array, place: Place | None) -> Array:
    """Take the view from the base again, write to it, and carry the change back step by step."""
    steps = [] if target._view is None else target._view.steps()
    parents = [base]
    for step in steps:
        parents.append(step.op(parents[-1], **step.params))
    old = parents.pop()
    new = value if place is None else place(old, value)
    for step in reversed(steps):
        if step.op.write_back is None:
            raise ValueError("a broadcast view is read-only, as in NumPy. Write to t.copy().")
        new = step.op.write_back(parents.pop(), new, **step.params)
    return new


def leaf_node(node: Node, owner: BaseTensor) -> Node:
    """A node with the same value, at which `backward` stops and adds into `owner.grad`."""
    others = node.scopes - permanent_scopes
    if others:
        leaf = rescope(rescope(node, others), others | {LEAVES})
    else:
        leaf = Node(node.value, LEAVES_ONLY)
    leaf.owner = weakref.ref(owner)
    return leaf
