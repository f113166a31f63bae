"""The commonest case of `Primitive.__call__`, written out for one operand and for two.

That case is a float tensor that only `backward` follows. On scalars it is over twice as quick, and
anything else falls through to the general path.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .._graph import LEAVES_ONLY, Array, Node, state
from .._numpy_api.tensor import Tensor, wrap
from .._primitive import Primitive


def unary(op: Primitive) -> Callable[[Any], Array]:
    def apply(a: Any) -> Array:
        if type(a) is Tensor and a._view is None:
            x = a._node
            if x.scopes is LEAVES_ONLY and state.observer is None and not state.muted:
                return wrap(Node(op.value(x.value), LEAVES_ONLY, op, (x,)))
        return op(a)

    return apply


def binary(op: Primitive) -> Callable[[Any, Any], Array]:
    def apply(a: Any, b: Any) -> Array:
        if type(a) is Tensor and a._view is None and a._node.scopes is LEAVES_ONLY:
            x = a._node
            if type(b) is Tensor and b._view is None and b._node.scopes <= LEAVES_ONLY:
                y = b._node
            elif type(b) is float:
                y = Node(x.value.dtype.type(b))
            else:
                return op(a, b)
        elif (
            type(a) is float
            and type(b) is Tensor
            and b._view is None
            and b._node.scopes is LEAVES_ONLY
        ):
            y = b._node
            x = Node(y.value.dtype.type(a))
        else:
            return op(a, b)
        if state.observer is None and not state.muted:
            try:
                return wrap(Node(op.value(x.value, y.value), LEAVES_ONLY, op, (x, y)))
            except ValueError:
                pass  # the general path explains it
        return op(a, b)

    return apply
