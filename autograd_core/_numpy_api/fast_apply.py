"""The fast path for applying an elementwise primitive, written out for one operand and for two.

It serves the commonest case, a float tensor that only `backward` follows, and is over twice as
quick on scalars. Any other call goes to `Primitive.__call__`, against which it is tested.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._core import LEAVES_ONLY, NO_PARAMS, Array, BaseTensor, Node, Primitive, record, state, wrap
from .._ops.elementwise import Elementwise


def fast_unary(op: Primitive) -> Callable[[Any], Array]:
    def apply(a: Any) -> Array:
        if isinstance(a, BaseTensor) and a._view is None:
            x = a._node
            if x.scopes is LEAVES_ONLY and state.observer is None and not state.muted:
                if not op.takes_complex and x.kept.dtype.kind == "c":
                    return op(a)  # which refuses it
                value = op.value(x.value)
                if type(value) is not np.ndarray:  # from a scalar, so there is nothing to drop
                    return wrap(Node(value, LEAVES_ONLY, op, (x,)))
                return wrap(record(op, [x], NO_PARAMS, value, LEAVES_ONLY))
        return op(a)

    return apply


def fast_binary(op: Primitive) -> Callable[[Any, Any], Array]:
    def apply(a: Any, b: Any) -> Array:
        if state.observer is not None or state.muted:
            return op(a, b)
        if type(a) is float and isinstance(b, BaseTensor) and b._view is None:
            y = b._node
            if y.scopes is not LEAVES_ONLY:
                return op(a, b)
            x = Node(y.kept.dtype.type(a))
        elif isinstance(a, BaseTensor) and a._view is None and a._node.scopes is LEAVES_ONLY:
            x = a._node
            if type(b) is float:
                y = Node(x.kept.dtype.type(b))
            elif isinstance(b, BaseTensor) and b._view is None and b._node.scopes <= LEAVES_ONLY:
                if b._is_weak:  # type: ignore[attr-defined]
                    return op(a, b)
                y = b._node
            else:
                return op(a, b)
        else:
            return op(a, b)
        try:
            value = op.value(x.value, y.value)
        except (TypeError, ValueError):
            return op(a, b)  # which explains the error
        if type(value) is not np.ndarray:
            return wrap(Node(value, LEAVES_ONLY, op, (x, y)))
        return wrap(record(op, [x, y], NO_PARAMS, value, LEAVES_ONLY))

    return apply


def ufunc_rule(function: np.ufunc, op: Elementwise) -> Callable[..., Array]:
    """What to call when `function` meets a tensor."""
    # SciPy's ufuncs do not all give a Python float the type of the array beside it.
    if len(op.slopes) in (1, 2) and function is getattr(np, function.__name__, None):
        return fast_unary(op) if len(op.slopes) == 1 else fast_binary(op)
    return op
