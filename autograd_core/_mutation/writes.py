"""In-place writes. Nodes never change, so a write points the tensor, or its base, at a new one."""

from collections.abc import Callable
from typing import TypeAlias

from .._core import (
    LARGE_BYTES,
    LEAVES,
    NO_SCOPES,
    Array,
    BaseTensor,
    LargeNode,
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
    tracing_only,
    wrap,
)
from .gaps import has_gaps, with_gaps
from .leaves import Tracking, leaf_node
from .ownership import donating, reusable_memory
from .views import View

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
    if base._is_leaf and not stays_leaf:
        _refuse_old_gradient(base)
    steps = [] if target._view is None else [s for s in target._view.steps() if _is_needed(s)]
    if place is not None or base is not target:
        # The elements that are not written keep their gradient, even under no_grad.
        with muting(frozenset(permanent_scopes) if stays_leaf else NO_SCOPES):
            memory = _memory_to_reuse(base, new)
            if memory is None:
                new = _written_base(steps, base, new, place)
            else:
                with donating(base._node.value, memory):
                    new = _written_base(steps, base, new, place)
    if state.transforms and tracing_only((old := read(base)).scopes) and has_gaps(old.value):
        with muting(NO_SCOPES):  # a traced argument has its caller's strides, which must last
            new = with_gaps(new, old.value)
    point(base, leaf_node(read(new), base) if stays_leaf else read(new))
    for step in steps:
        if type(step.op) is Tracking:  # as for any leaf, `.grad` is that of the values before
            step.op.is_spent = True


def _refuse_old_gradient(leaf: Array) -> None:
    if leaf.grad is not None:
        raise ValueError(
            "this write to a leaf would be recorded, and its .grad would go on referring to the "
            "old values. Update weights inside `with ag.no_grad():`, or write to t.copy()."
        )


def _is_needed(step: View) -> bool:
    """A view that is a leaf becomes a part of its base's history only by a recorded write."""
    if type(step.op) is not Tracking:
        return True
    leaf = step.op.leaf()
    if leaf is None or LEAVES in state.muted:
        step.op.is_spent = False
        return False
    _refuse_old_gradient(leaf)
    return True


def _are_laid_out_alike(a: Array, b: Array) -> bool:
    return a.strides == b.strides or (a.flags.c_contiguous and b.flags.c_contiguous)


def _memory_to_reuse(base: Array, value: Array) -> Array | None:
    """The memory of `base`, if its old elements need not outlive this write."""
    if base.nbytes <= LARGE_BYTES or state.observer is not None:
        return None
    stays_in_graph = keeps_graph(recording(base._node.scopes | value._node.scopes))
    can_recompute = type(base._node) is LargeNode
    return reusable_memory(base) if can_recompute or not stays_in_graph else None


def _written_base(steps: list[View], base: Array, value: Array, place: Place | None) -> Array:
    """Take the view from the base again, write to it, and carry the change back step by step."""
    parents = [base]
    for step in steps:
        parents.append(step.op(parents[-1], **step.params))
    old = parents.pop()
    new = value if place is None else place(old, value)
    if not steps and not _are_laid_out_alike(old._node.value, new._node.value):
        old = old.copy("K")  # a write keeps the memory order, which decides what reshape can view
        old[...], new = new, old
    for step in reversed(steps):
        if step.op.write_back is None:
            raise ValueError("a broadcast view is read-only, as in NumPy. Write to t.copy().")
        new = step.op.write_back(parents.pop(), new, **step.params)
    return new
