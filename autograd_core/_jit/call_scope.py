"""The scope of `jit`'s trace, which keeps few large values and computes them again if asked."""

from __future__ import annotations

import mmap
from typing import Any

import numpy as np

from .._capture.follower import Follower
from .._core import (
    Node,
    Results,
    Spec,
    ancestors,
    identity,
    observing,
)
from .._ir.higher_order import HigherOrder
from .._ir.tracing import TracingScope
from .._numpy_api.promotion import is_weak
from .._numpy_api.tensor import Tensor
from .._ops.indexing import in_range
from .._transforms.call_out import CallOut

_LARGE_BYTES, _BYTES_WITH_DATA = 1 << 17, 1 << 24


class CallScope(TracingScope):
    follower: Follower | None = None

    def __init__(self) -> None:
        super().__init__("jit")
        self.large_bytes = 0
        self.recovered: dict[Node, Any] = {}

    def limit_memory(self, tensor: Any) -> None:
        """Past the first megabytes, a large result gives way to a placeholder that takes none.

        Otherwise tracing would hold all that an eager backward pass needs, which is several times
        what the compiled call does.
        """
        node = tensor._node
        if type(node.kept) is Results or node.kept.nbytes < _LARGE_BYTES or node.op.overwrites:
            return
        if self.needs_data or self not in node.scopes or not _is_new_memory(node):
            return
        self.large_bytes += node.kept.nbytes
        if self.large_bytes > _BYTES_WITH_DATA:
            self.has_data, is_kept, old = False, type(node.kept) is not Spec, node.value
            untouched = mmap.mmap(-1, old.nbytes, access=mmap.ACCESS_COPY)
            node.value = zeros = np.ndarray(old.shape, old.dtype, untouched, 0, old.strides)
            node.kept, tensor._held = zeros if is_kept else node.kept, zeros

    def real_value(self, node: Node) -> Any:
        """What a placeholder stands for, or None if that takes a loop or a call out.

        The values are kept, so that asking for many costs no more than one eager call.
        """
        known = self.recovered

        def value_of(x: Node) -> Any:
            return known[x] if x in known else x.value  # noqa: SIM401, as x.value may compute

        order = ancestors([node], lambda x: self in x.scopes and x.op and x not in known)
        if any(isinstance(x.op, HigherOrder | CallOut) for x in order):
            return None
        try:
            with observing(None), np.errstate(all="ignore"):
                for x in order:
                    known[x] = x.op.value(*map(value_of, x.inputs), **x.params)
        except Exception:  # the compiled call raises it
            return None
        return value_of(node)

    def is_printing(self) -> bool:
        # A trace with no follower repeats one that had one, and that settled what is static.
        return self.follower is None or self.follower.is_printing()


def _is_new_memory(node: Node) -> bool:
    """Whether its value fills a block of memory, in any order of the axes, and is no view."""
    value = node.value
    if node.op.write_back is not None or node.op is identity or type(value) is not np.ndarray:
        return False
    return value.transpose(np.argsort(value.strides)).flags.f_contiguous


def with_checked_exponent(x: Any, y: Any) -> tuple[Any, Any]:
    """NumPy would refuse a negative placeholder. A check is not run on one, and gives zeros."""
    if not isinstance(y, Tensor) or is_weak(y) or y.dtype.kind != "i":
        return x, y
    if np.result_type(getattr(x, "dtype", x), y.dtype).kind != "i":
        return x, y
    message = "Integers to negative integer powers are not allowed."
    return x, in_range(y, low=0, high=np.iinfo(np.int64).max, message=message)
