"""Who else can see a tensor's memory, by Python's reference counts.

No other module reads them, but `_jit/fast_checks.h` repeats `sole_owner_source` in C.
Memory that nothing else can see may be overwritten, which saves a copy and changes no result.
With `AUTOGRAD_CORE_REFCOUNTS=0` all memory counts as shared, so every write copies.
"""

import os
import sys
import threading
import weakref
from types import SimpleNamespace
from typing import Any

import numpy as np

from .._core import (
    LARGE_BYTES,
    NO_SCOPES,
    Array,
    BaseTensor,
    LargeNode,
    Scopes,
    keeps_graph,
    read,
    recording,
    state,
    tracing_only,
)
from .gaps import is_compact

ENABLED = hasattr(sys, "getrefcount") and os.environ.get("AUTOGRAD_CORE_REFCOUNTS") != "0"
count_references = sys.getrefcount if ENABLED else lambda thing: 0


def _references(holder: Any, attribute: str) -> int:
    return count_references(getattr(holder, attribute))


# What the count is for an attribute that nothing else refers to. It is measured, since it differs
# between versions of Python. When counting is off, no count equals it.
_ALONE = _references(SimpleNamespace(probe=[]), "probe") if ENABLED else -1


def is_sole_owner(holder: Any, attribute: str) -> bool:
    """Whether that attribute is the only reference to its object."""
    return _references(holder, attribute) == _ALONE


def sole_owner_source(attribute: str, others: int = 0) -> str:
    """The same test as Python source, allowing for `others`. It calls `count_references`."""
    return f"count_references({attribute}) == {_ALONE + others if ENABLED else -1}"


def is_unshared(tensor: BaseTensor) -> bool:
    """Whether no graph, view or snapshot holds this tensor's array."""
    if type(tensor._node) is LargeNode:  # a graph may hold the node, and recompute its value
        return tensor._held is tensor._node.value and is_sole_owner(tensor, "_held")
    return is_sole_owner(tensor, "_node") and is_sole_owner(tensor._node, "value")


def memory_of(array: Array) -> Array:
    """The array that owns the memory of this one."""
    return array.base if type(array.base) is np.ndarray else array


def _whole_memory(array: Array) -> Array | None:
    """The memory of an array that has one holder, if it is all of it and has no other view.

    A node that refers weakly to the array is safe only if the array is a view, because the view
    then dies with the write.
    """
    if type(array) is not np.ndarray or not array.flags.writeable or not is_compact(array):
        return None
    if array.base is not None and not is_sole_owner(array, "base"):
        return None
    owner = memory_of(array)
    is_free = owner.flags.owndata and not weakref.getweakrefcount(owner)
    return owner if is_free and owner.nbytes == array.nbytes else None


def may_be_overwritten(tensor: BaseTensor) -> bool:
    """Whether it is large enough for that to pay, and no observer redirects or refuses a write."""
    observer = state.observer
    is_large = tensor._node.kept.nbytes > LARGE_BYTES
    return is_large and tensor._view is None and (observer is None or observer.is_inside(tensor))


def reusable_memory(tensor: BaseTensor, others: Scopes) -> Array | None:
    """The tensor's memory, if an operation with operands in `others` may overwrite it."""
    if not may_be_overwritten(tensor):
        return None
    scopes = tensor._node.scopes
    if type(tensor._node) is LargeNode:  # it can be computed again, but a trace keeps its constants
        is_kept = not tracing_only(others) <= scopes
    else:
        is_kept = keeps_graph(recording(scopes | others))
    return None if is_kept or not is_unshared(tensor) else _whole_memory(tensor._node.value)


def spare_memory(operands: list[Array]) -> Array | None:
    """The memory of the first operand, if only this list holds it. Drop the list after use."""
    if operands[0].nbytes <= LARGE_BYTES or count_references(operands[0]) != _ALONE:
        return None
    tensors = [x for x in operands if isinstance(x, BaseTensor)]
    if isinstance(operands[0], BaseTensor):
        return reusable_memory(operands[0], NO_SCOPES.union(*(read(x).scopes for x in tensors)))
    return None if tensors else _whole_memory(operands[0])


class _Donation(threading.local):
    memory: Array = None


_donation = _Donation()


class donating:
    """In this block, `writable` hands over `memory` instead of copying it. None gives nothing."""

    __slots__ = ("_memory",)

    def __init__(self, memory: Array | None) -> None:
        self._memory = memory

    def __enter__(self) -> None:
        _donation.memory = self._memory

    def __exit__(self, *exception: object) -> None:
        _donation.memory = None


def writable(array: Array) -> Array:
    """An array with the same elements that the caller may change. It is always a new view."""
    is_donated = memory_of(array) is _donation.memory and array.flags.writeable
    return (array if is_donated else np.array(array)).view()
