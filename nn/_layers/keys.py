"""The keys of a model's modules and weights, which each call records for drawings.

Walking the model in every call would slow small models down, so the keys are kept until its
structure changes. Nothing here holds a member strongly, or a model could never be freed.
"""

from __future__ import annotations

import weakref
from collections.abc import Iterator
from typing import Any, NamedTuple

from .parameter import Stored

CONTAINERS = (list, tuple, dict)
# A longer container, such as a vocabulary, is searched only if it has a member near its start.
_MOST_SEARCHED, _MOST_DEPTH = 64, 4


class _Watched(NamedTuple):
    """A container, which can change without an assignment to its module."""

    module: weakref.ref[Any]
    path: tuple[Any, ...]  # its attribute, and then the indices that lead to it
    identities: list[int]


class _Keys(NamedTuple):
    modules: dict[int, str]  # by id
    labels: tuple[tuple[str, str, str | None], ...]  # of each tensor: key, role, automatic name
    tensors: list[weakref.ref[Any]]
    watched: list[_Watched]
    model: weakref.ref[Any]


_known: dict[int, _Keys] = {}  # by the id of the model
_models_with: dict[int, set[int]] = {}  # by the id of a module


def structure_changed(module: Any) -> None:
    """Call this when an attribute of `module` gains or loses a member."""
    for model in list(_models_with.get(id(module), ())):
        _forget(model)


def _forget(model: int) -> None:
    keys = _known.pop(model, None)
    for module in keys.modules if keys else ():
        models = _models_with.get(module, set())
        models.discard(model)
        if not models:
            _models_with.pop(module, None)


def keys_of(model: Any) -> tuple[dict[int, str], tuple[Any, ...], list[Any]]:
    """Each module's key by its id, and the labels and references of the weights and buffers."""
    keys = _known.get(id(model))
    if keys is None or not all(map(_is_unchanged, keys.watched)):
        _forget(id(model))
        keys = _known[id(model)] = _find(model)
        for module in keys.modules:
            _models_with.setdefault(module, set()).add(id(model))
    return keys.modules, keys.labels, keys.tensors


def _is_unchanged(watched: _Watched) -> bool:
    try:
        container: Any = vars(watched.module())
        for index in watched.path:
            container = container[index]
        return _identities(container) == watched.identities
    except (LookupError, TypeError):
        return False


def _identities(container: Any) -> list[int]:
    items = [*container, *container.values()] if isinstance(container, dict) else container
    return [*map(id, items)]


def _find(model: Any) -> _Keys:
    """The keys of `state_dict`. A member that has several gets the first."""
    modules: dict[int, str] = {}
    tensors: dict[int, tuple[str, Stored]] = {}
    watched: list[_Watched] = []
    pending = [("", model)]
    while pending:
        key, module = pending.pop()
        if id(module) in modules:
            continue
        modules[id(module)], children = key, []
        for name, value in type(module)._attributes(module):
            for path, x in _inside(value, (name,)):
                inner = ".".join(map(str, (key, *path) if key else path))
                if isinstance(x, Stored):
                    tensors.setdefault(id(x), (inner, x))
                elif _is_member(x):
                    children.append((inner, x))
        pending += reversed(children)
        for name, value in vars(module).items():
            found = (pair for pair in _inside(value, (name,)) if not _is_member(pair[1]))
            watched += [_Watched(weakref.ref(module), path, _identities(x)) for path, x in found]
    place = id(model)

    def forget(_: Any) -> None:  # the id of what was freed may be used again
        _forget(place)

    labels = tuple((key, x._role, x._automatic_name) for key, x in tensors.values())
    references = [weakref.ref(x, forget) for _, x in tensors.values()]
    return _Keys(modules, labels, references, watched, weakref.ref(model, forget))


def _is_member(value: Any) -> bool:
    return isinstance(value, Stored) or hasattr(type(value), "_keys_for_drawings")


def _inside(value: Any, path: tuple[Any, ...]) -> Iterator[tuple[tuple[Any, ...], Any]]:
    """The members in `value`, and the containers that hold some or are empty and may come to."""
    if _is_member(value):
        yield path, value
    elif isinstance(value, CONTAINERS) and len(path) <= _MOST_DEPTH:
        items = value.items() if isinstance(value, dict) else enumerate(value)
        found: list[tuple[tuple[Any, ...], Any]] = []
        for count, (index, item) in enumerate(items):
            found += _inside(item, (*path, index))
            if count >= _MOST_SEARCHED and not found:
                return
        if found or (len(path) == 1 and not value):
            yield from [*found, (path, value)]
