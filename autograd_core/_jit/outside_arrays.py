"""Which outside arrays of `autograd_core.numpy` a compiled function takes to be constants.

They are constants as NumPy's arrays are, so that they can be masks, shapes and loop bounds. They
are also tensors, so one that turns out to vary becomes an input, as any other tensor is.
"""

from __future__ import annotations

import weakref
from typing import Any

from .._core import is_differentiable
from .._numpy_api.array_tensor import ArrayTensor


class OutsideArrays:
    def __init__(self) -> None:
        # By id: the tensor, and the serial of its first node, or None if the function writes to it.
        self._known: dict[int, tuple[weakref.ref[Any], int | None]] = {}
        self._floats_may_vary, self._has_varying = True, False

    def is_constant(self, tensor: Any) -> bool:
        if type(tensor) is not ArrayTensor or tensor._node.scopes:
            return False
        if id(tensor) not in self._known:
            self._note(tensor, tensor._node.serial)
        serial = self._known[id(tensor)][1]
        if serial is None or serial == tensor._node.serial:
            return serial is not None
        # Integers and masks often decide shapes, so a change to one compiles again.
        varies = self._floats_may_vary and is_differentiable(tensor.dtype)
        self._has_varying |= varies
        return not varies

    def note_write(self, tensor: Any) -> None:
        self._note(tensor, None)

    def give_way(self) -> bool:
        """After a trace has failed, make the arrays that changed constants again, if any did."""
        had_varying = self._has_varying
        self._floats_may_vary &= not had_varying
        self._has_varying = False
        return had_varying

    def _note(self, tensor: Any, serial: int | None) -> None:
        key, known = id(tensor), self._known
        known[key] = weakref.ref(tensor, lambda _: known.pop(key, None)), serial
