"""Who else can see a tensor's memory. This is the only module that reads reference counts.

Memory that nothing else can see may be overwritten, which saves a copy and changes no result.
With `AUTOGRAD_CORE_REFCOUNTS=0` all memory counts as shared, so every write copies.
"""

import os
import sys
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

import numpy as np

from .._core import Array, BaseTensor, LargeNode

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


def _layout(array: Array) -> tuple[Any, ...]:
    return array.shape, array.strides, array.dtype


def reusable_memory(tensor: BaseTensor) -> Array | None:
    """The array that owns the tensor's memory, if overwriting it could change nothing else.

    A node that refers weakly to the tensor's array is safe only if that array is a view, because
    the view then dies with the write.
    """
    if not is_unshared(tensor):
        return None
    array = owner = tensor._node.value
    if array.base is not None:
        if type(array.base) is not np.ndarray or not is_sole_owner(array, "base"):
            return None
        owner = array.base
    # A view with its owner's layout has no room to start anywhere but at the first element.
    is_whole = _layout(owner) == _layout(array)
    is_free = owner.flags.owndata and owner.flags.writeable and not weakref.getweakrefcount(owner)
    return owner if is_whole and is_free else None


class _Donation(threading.local):
    array: Array = None
    memory: Array = None


_donation = _Donation()


@contextmanager
def donating(array: Array, memory: Array) -> Iterator[None]:
    """In this block, `writable(array)` hands over its `memory` instead of copying it."""
    try:
        _donation.array, _donation.memory = array, memory
        yield
    finally:
        _donation.array = _donation.memory = None


def writable(array: Array) -> Array:
    """An array with the same elements that the caller may change. It is always a new view."""
    return (_donation.memory if array is _donation.array else np.array(array)).view()
