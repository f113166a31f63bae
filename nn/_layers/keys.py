"""The keys of a model's modules and weights, which each call records for drawings.

Walking the model in every call would slow small models down, so the keys are kept until its
structure changes. Nothing here holds a member strongly, or a model could never be freed.
"""

from __future__ import annotations

import weakref
from typing import Any, NamedTuple

from .parameter import Stored

CONTAINERS = (list, tuple, dict)


class _Keys(NamedTuple):
    version: object
    modules: dict[int, str]  # by id
    tensor_keys: tuple[tuple[str, str], ...]  # each with its tensor's role
    tensors: list[weakref.ref[Any]]
    # These can change without an assignment: the module, its attribute and the `_identities`.
    containers: list[tuple[weakref.ref[Any], str, list[int]]]
    model: weakref.ref[Any]


_version = object()
_known: dict[int, _Keys] = {}


def structure_changed() -> None:
    """Call this when an attribute of any module gains or loses a member."""
    global _version
    _version = object()


def keys_of(model: Any) -> tuple[dict[int, str], tuple[tuple[str, str], ...], list[Any]]:
    """Each module's key by its id; each weight's or buffer's key and role; and those tensors."""
    keys = _known.get(id(model))
    if keys is None or not _are_current(keys):
        keys = _known[id(model)] = _find(model)
    return keys.modules, keys.tensor_keys, [reference() for reference in keys.tensors]


def _are_current(keys: _Keys) -> bool:
    if keys.version is not _version:
        return False
    for module, name, identities in keys.containers:
        if _identities(getattr(module(), name, ())) != identities:
            return False
    return True


def _identities(container: Any, depth: int = 0) -> list[int]:
    items = [*container, *container.values()] if isinstance(container, dict) else container
    found = [*map(id, items)]
    for item in items if depth < 3 else ():
        if isinstance(item, CONTAINERS):
            found += _identities(item, depth + 1)
    return found


def _find(model: Any) -> _Keys:
    modules: dict[int, str] = {}
    tensors: dict[int, tuple[str, Stored]] = {}
    containers = []
    for key, member in model._walk():
        if isinstance(member, Stored):
            tensors.setdefault(id(member), (key, member))
        elif modules.setdefault(id(member), key) is key:
            reference = weakref.ref(member)
            containers += [(reference, *x) for x in _watched(member)]
    # A freed member's id may be used again, so its end makes the keys stale.
    place = id(model)

    def forget(_: Any) -> None:
        _known.pop(place, None)

    return _Keys(
        _version,
        modules,
        tuple((key, x._role) for key, x in tensors.values()),
        [weakref.ref(x, forget) for _, x in tensors.values()],
        containers,
        weakref.ref(model, forget),
    )


def _watched(module: Any) -> list[tuple[str, list[int]]]:
    """The lists and dicts that hold members, or are empty and so may come to."""
    return [
        (name, _identities(value))
        for name, value in vars(module).items()
        if isinstance(value, CONTAINERS) and module._may_hold_members(value)
    ]
