"""Which values a graph keeps: the small ones, and the large ones that a derivative rule reads.

Any other value lives only as long as a tensor holds it. If it is asked for after that, it is
computed again from its inputs, so `node.value` is always right.
"""

import weakref
from collections import Counter
from typing import Any

import numpy as np

from .dtypes import is_differentiable
from .node import Array, Node, Results, Spec, ancestors
from .scope import Scopes, differentiated, tracing_only

LARGE_BYTES = 4096
_SHARED_FROM_BYTES = 16384  # for a smaller constant, looking for an equal one is not worthwhile
_constants: weakref.WeakValueDictionary[Any, Any] = weakref.WeakValueDictionary()


class LargeNode(Node):
    """A node that refers weakly to its value, unless `keep` has been called."""

    __slots__ = ("_alive", "kept")

    @property
    def value(self) -> Array:
        value = self._alive()
        if value is None:
            return _recompute(self) if type(self.kept) is Spec else self.kept
        return value

    @value.setter
    def value(self, value: Array) -> None:
        self._alive, self.kept = weakref.ref(value), Spec(value.shape, value.dtype)

    held = value

    def keep(self) -> None:
        """Hold the value for as long as this node lives."""
        if type(self.kept) is Spec:
            value = self.value
            if value.nbytes >= _SHARED_FROM_BYTES and not differentiated(self.scopes):
                value = _shared(value)  # under a trace, a loop may compute it anew in each step
            # A small view would keep the whole of its base alive, so it is copied.
            self.kept = value.copy() if _bytes_held(value) > 8 * value.nbytes else value


def record(op: Any, inputs: Any, params: dict[str, Any], value: Array, scopes: Scopes) -> Node:
    """The node for one application of `op`. The values that its rule will read are kept."""
    is_small = value.nbytes <= LARGE_BYTES
    for position, source in enumerate(inputs):
        if type(source) is LargeNode:
            is_small = False
        elif not source.scopes and source.value.nbytes >= _SHARED_FROM_BYTES:
            inputs[position] = _shared_constant(source)
    if is_small:
        return Node(value, scopes, op, tuple(inputs), params)

    # A user's own function may not give the same result twice, so it is never run again.
    kind = LargeNode if op.builtin and _is_worth_dropping(value, inputs[0]) else Node
    node = kind(value, scopes, op, tuple(inputs), params)
    operands, traces = (*inputs, node), tracing_only(scopes)
    # To a trace, an input from outside it is a constant, whose value it will need.
    needed = [source for source in inputs if not traces <= source.scopes]
    if wanted := [i for i, source in enumerate(inputs) if differentiated(source.scopes & scopes)]:
        needed += filter(_is_index_or_mask, inputs)
        needed += [operands[i] for at in wanted for i in op.reads(at)] if op.reads else operands
    for operand in needed:
        if type(operand) is LargeNode:
            operand.keep()
    return node


def _is_index_or_mask(node: Node) -> bool:
    return type(node) is LargeNode and not is_differentiable(node.kept.dtype)


def _bytes_held(value: Array) -> int:
    return max(value.nbytes, getattr(value.base, "nbytes", 0))


def _is_worth_dropping(value: Array, source: Node) -> bool:
    """Whether it holds a large block of memory that its first input does not hold anyway."""
    if type(value) is not np.ndarray or _bytes_held(value) <= LARGE_BYTES:
        return False
    kept = source.kept
    if type(kept) is Results:
        return False
    return type(kept) is not np.ndarray or _memory_of(value) is not _memory_of(kept)


def _memory_of(array: Array) -> Any:
    return array.base if type(array.base) is np.ndarray else array


def _shared(value: Array) -> Array:
    """An equal array that some graph already holds, or else `value`."""
    sample = value.flat[:: value.size // 16 + 1].tobytes()
    key = (value.shape, value.dtype, value.strides, sample)
    known = _constants.get(key)
    if known is None or (known is not value and known.tobytes() != value.tobytes()):
        _constants[key] = known = value
    return known


def _shared_constant(node: Node) -> Node:
    """`node`, or a twin that shares the array of an equal constant.

    A NumPy array is copied each time it meets a tensor. Without this, a loop that uses one would
    keep a copy for each step.
    """
    known = _shared(node.value)
    if known is node.value:
        return node
    twin = Node(known, node.scopes, node.op, node.inputs, node.params)
    twin.serial, twin.name, twin.call = node.serial, node.name, node.call
    return twin


@np.errstate(all="ignore")  # any warning was given when the value was first computed
def _recompute(target: LargeNode) -> Array:
    """Run the operations between the nearest values that are still there and `target`."""

    def is_lost(node: Any) -> bool:
        return type(node.kept) is Spec and (node is target or node._alive() is None)

    order: list[Any] = ancestors([target], is_lost)
    uses = Counter(source for node in order for source in node.inputs)
    values = {}
    for node in order:
        values[node] = node.op.value(*(source.value for source in node.inputs), **node.params)
        node._alive = weakref.ref(values[node])
        for source in node.inputs:
            uses[source] -= 1
            if not uses[source]:
                values.pop(source, None)
    return values[target]
