"""In-place writes. Nodes never change, so a write points the tensor, or its base, at a new one."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from .._core import (
    LARGE_BYTES,
    LEAVES,
    NO_SCOPES,
    Array,
    BaseTensor,
    Node,
    Scopes,
    differentiated,
    is_differentiable,
    muting,
    permanent_scopes,
    point,
    read,
    recording,
    rescope,
    spec_of,
    state,
    tracing_only,
    wrap,
)
from .gaps import has_gaps, with_gaps
from .leaves import Tracking, leaf_node
from .ownership import donating, may_be_overwritten, memory_of, reusable_memory
from .views import View, note_partial_write

# place(old, value) gives a copy of `old` with `value` in some part of it.
Place: TypeAlias = Callable[[Array, Array], Array]


def write(
    target: Array, value: Array, place: Place | None, indices: Sequence[Array] = (), skip: int = 0
) -> None:
    """Put the tensor `value` into `target`: into all of it, or where `place` puts it.

    `indices` are the other tensors that `place` uses. It is given the target as it is before the
    last `skip` steps of its view.
    """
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
    is_released = False
    try:
        if place is not None or base is not target:
            others = target._node.scopes.union(*(read(x).scopes for x in (new, *indices)))
            is_released = base is not target and _release(target, base)
            # The elements that are not written keep their gradient, even under no_grad.
            with muting(frozenset(permanent_scopes) if stays_leaf else NO_SCOPES):
                new = _written_base(steps[: len(steps) - skip], base, new, place, others)
        _replace(base, new, stays_leaf)
    finally:
        if is_released:
            read(target)
    for step in steps:
        if type(step.op) is Tracking:  # as for any leaf, `.grad` is that of the values before
            step.op.is_spent = True


def _release(target: Array, base: Array) -> bool:
    """Make a view let go of its base's memory, which can then be reused, until it is next read."""
    if not target._view.is_plain or not may_be_overwritten(base):
        return False
    if memory_of(target._node.value) is not memory_of(base._node.value):
        return False
    empty = Node(spec_of(target), target._node.scopes)
    empty.name = target._node.name
    target._view.base_serial, target._node, target._held = -1, empty, None
    return True


def _replace(base: Array, new: Array, stays_leaf: bool) -> None:
    if state.transforms and tracing_only((old := read(base)).scopes) and has_gaps(old.value):
        with muting(NO_SCOPES):  # a traced argument has its caller's strides, which must last
            new = with_gaps(new, old.value)
    point(base, leaf_node(read(new), base) if stays_leaf else read(new))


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


def _written_base(
    steps: list[View], base: Array, value: Array, place: Place | None, others: Scopes
) -> Array:
    """Take the view from the base again, write to it, and carry the change back step by step."""
    if any(step.op.write_back is None for step in steps):
        raise ValueError("a broadcast view is read-only, as in NumPy. Write to t.copy().")
    if is_large := base._node.kept.nbytes > LARGE_BYTES:
        note_partial_write(base)
    with donating(reusable_memory(base, others) if is_large else None):
        parents = [base]
        for step in steps if place else steps[:-1]:
            parents.append(step.op(parents[-1], **step.params))
        new = value if place is None else place(old := parents.pop(), value)
        if place and not steps and not _are_laid_out_alike(old._node.value, new._node.value):
            old = old.copy("K")  # a write keeps the memory order, which decides what reshape views
            old[...], new = new, old
        for step in reversed(steps):
            new = step.op.write_back(parents.pop(), new, **step.params)
    return new
