"""Nested lists, tuples, dicts and dataclasses, taken apart into their leaves and put together.

`None` counts as a container with nothing in it, so it passes through every transform. So does a
*static* value: one inside a dataclass that is no number or array, which the structure keeps.
"""

from __future__ import annotations

import enum
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .._core import BaseTensor
from .records import attributes_of, is_record, rebuilt

# None for a leaf, else (container type, keys or field names or None, children). Hashable and
# comparable.
Structure: TypeAlias = tuple[Any, tuple[Any, ...] | None, tuple["Structure", ...]] | None
Test: TypeAlias = Callable[[Any], bool]
# Gets a value, and the class and the name of the innermost field that holds it.
FieldTest: TypeAlias = Callable[[Any, type, str], bool]

MAX_DEPTH = 100
_CONTAINERS = (list, tuple, dict)
_PLAIN = (str, int, float, complex, np.number)
_NOTHING: Structure = (type(None), None, ())


class _DefaultDict(NamedTuple):
    """Stands for the type of a defaultdict, which alone would not rebuild it."""

    factory: Any


class Record(NamedTuple):
    """Stands for the type of a dataclass, whose keys are the names of attributes."""

    kind: type


class Static:
    """Stands in the place of a type for a static value. An unhashable one equals only itself."""

    def __init__(self, value: Any) -> None:
        self.value = value
        self._key: Any = value
        if isinstance(value, BaseTensor):
            self._key = id(value)
        elif isinstance(value, float | complex | np.inexact):  # as text, NaN equals itself
            self._key = repr(value)
        try:
            hash(self._key)
        except TypeError:
            self._key = id(value)

    def __hash__(self) -> int:
        # A closure that each run makes anew must not make the hashes of two traces differ.
        return hash(self._key if isinstance(self.value, _PLAIN) else type(self.value))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Static) or type(self.value) is not type(other.value):
            return False
        return self.value is other.value or bool(self._key == other._key)

    def __repr__(self) -> str:
        return repr(self.value)


def always(*_: Any) -> bool:
    return True


def never(*_: Any) -> bool:
    return False


def is_not_numeric(value: Any, *_: Any) -> bool:
    if isinstance(value, BaseTensor | int | float | complex):
        return isinstance(value, enum.Enum)
    kind = getattr(getattr(value, "dtype", None), "kind", "f")
    return not hasattr(type(value), "__array__") or kind not in "biufc"


def holding(test: Test) -> Test:
    """The test of whether a dataclass has such a value at any depth. One with a cycle has not."""

    def holds(record: Any) -> bool:
        try:
            return any(map(test, flatten(record, always, never)[0]))
        except ValueError:
            return False

    return holds


def flatten(
    tree: Any, opens: Test = always, is_static: FieldTest = is_not_numeric
) -> tuple[list[Any], Structure]:
    """The leaves and the structure. A dataclass that fails the test `opens` is left whole."""
    leaves: list[Any] = []
    return leaves, _take_apart(tree, leaves, 0, opens, is_static, None)


def _take_apart(
    tree: Any,
    leaves: list[Any],
    depth: int,
    opens: Test,
    is_static: FieldTest,
    field: tuple[type, str] | None,
) -> Structure:
    kind: Any = type(tree)
    is_container = isinstance(tree, _CONTAINERS)
    if not is_container and not (is_record(kind) and opens(tree)):
        if tree is None:
            return _NOTHING
        if field and is_static(tree, *field):
            return Static(tree), None, ()
        leaves.append(tree)
        return None
    if depth > MAX_DEPTH:
        raise ValueError(
            f"containers are nested more than {MAX_DEPTH} deep, or one contains itself. "
            "Pass a flatter structure."
        )
    depth += 1
    if not is_container:
        found = attributes_of(tree)
        parts = [_take_apart(found[x], leaves, depth, opens, is_static, (kind, x)) for x in found]
        return Record(kind), tuple(found), tuple(parts)
    keys, items = (tuple(tree), tree.values()) if isinstance(tree, dict) else (None, tree)
    parts = [_take_apart(item, leaves, depth, opens, is_static, field) for item in items]
    return _DefaultDict(tree.default_factory) if kind is defaultdict else kind, keys, tuple(parts)


def unflatten(structure: Structure, leaves: Iterable[Any]) -> Any:
    return _put_together(structure, iter(leaves))


def _put_together(structure: Structure, leaves: Iterator[Any]) -> Any:
    if structure is None:
        return next(leaves)
    kind, keys, children = structure
    items = [_put_together(child, leaves) if child else next(leaves) for child in children]
    if kind is tuple or kind is list:
        return kind(items)
    if keys is not None:
        if type(kind) is Record:
            return rebuilt(kind.kind, zip(keys, items, strict=True))
        # A subclass of dict may take other arguments, so its constructor is not called.
        mapping = defaultdict(kind.factory) if type(kind) is _DefaultDict else dict.__new__(kind)
        mapping.update(dict(zip(keys, items, strict=True)))
        return mapping
    if structure is _NOTHING:
        return None
    if type(kind) is Static:
        return kind.value
    return kind(*items) if hasattr(kind, "_fields") else kind(items)


def tree_map(function: Callable[[Any], Any], tree: Any, opens: Test = always) -> Any:
    leaves, structure = flatten(tree, opens)
    return unflatten(structure, [function(leaf) for leaf in leaves])


def statics(structure: Structure) -> list[Any]:
    """The static values in a structure, and the class of each dataclass."""
    if structure is None:
        return []
    kind, _, children = structure
    own = [kind.value] if type(kind) is Static else [kind.kind] if type(kind) is Record else []
    return own + [x for child in children if child for x in statics(child)]


def paths(tree: Any, opens: Test = always) -> list[str]:
    """How each leaf is reached, such as `['w'][0]` or `.name`."""
    return paths_in(flatten(tree, opens)[1])


def paths_in(structure: Structure) -> list[str]:
    if structure is None:
        return [""]
    return [step + path for step, child in steps_in(structure) for path in paths_in(child)]


def steps_in(structure: Structure) -> list[tuple[str, Structure]]:
    """Each child of a container, after the text that reaches it."""
    assert structure is not None
    kind, keys, children = structure
    step = ".{}" if type(kind) is Record else "[{!r}]"
    return list(zip(map(step.format, keys or range(len(children))), children, strict=True))


def fixed_parts(structure: Structure) -> dict[str, Any]:
    """By its path, each static value and the class of each dataclass, in a form that compares."""
    if structure is None:
        return {}
    found = {
        step + path: part
        for step, child in steps_in(structure)
        for path, part in fixed_parts(child).items()
    }
    if type(kind := structure[0]) in (Static, Record):
        found[""] = kind if type(kind) is Static else kind.kind
    return found


def _has_leaves(structure: Structure) -> bool:
    return structure is None or any(map(_has_leaves, structure[2]))


def _parts_like(structure: Structure, tree: Any, what: str) -> Iterable[tuple[Structure, Any]]:
    """Each child of `structure`, with the part of `tree` that stands in its place."""
    assert structure is not None
    kind, keys, children = structure
    if structure is _NOTHING or type(kind) is Static:
        return []
    if keys is None:
        expected = f"{len(children)} items"
        is_sequence = isinstance(tree, list | tuple) or getattr(tree, "ndim", 0) > 0
        if is_sequence and len(tree) == len(children):
            return zip(children, tree, strict=True)
    elif type(kind) is Record:
        needed = {key: x for key, x in zip(keys, children, strict=True) if _has_leaves(x)}
        expected = f"a {kind.kind.__name__} or a dict with {list(needed)}"
        found = attributes_of(tree) if isinstance(tree, kind.kind) else tree
        if isinstance(found, dict) and needed.keys() <= found.keys() <= set(keys):
            return [(child, found[key]) for key, child in needed.items()]
    else:
        expected = f"a dict with keys {list(keys)}"
        if isinstance(tree, dict) and set(tree) == set(keys):
            return zip(children, [tree[key] for key in keys], strict=True)
    length = f" of length {len(tree)}" if isinstance(tree, _CONTAINERS) else ""
    raise ValueError(
        f"{what} must be nested like the value it belongs to: expected {expected}, "
        f"got a {type(tree).__name__}{length}."
    )


def leaves_like(structure: Structure, tree: Any, what: str) -> list[Any]:
    """The parts of `tree` that stand where `structure` has its leaves.

    Lists, tuples and the rows of an array match each other, dicts match in any order, and a dict
    of its fields matches a dataclass. `what` names `tree` in errors.
    """
    if structure is None:
        return [tree]
    parts = _parts_like(structure, tree, what)
    return [leaf for child, part in parts for leaf in leaves_like(child, part, what)]


def spread(prefix: Any, structure: Structure, what: str, is_checked: bool = True) -> list[Any]:
    """One entry of `prefix` for each leaf of `structure`; an entry serves all below it.

    Unless it `is_checked`, the entry for a leaf may be nested further.
    """
    is_nested = isinstance(prefix, _CONTAINERS) or is_record(type(prefix))
    if structure is None:
        if is_nested and is_checked:
            raise ValueError(f"{what} has {prefix!r} for a single array. Give one entry for it.")
        return [prefix]
    whole = [(child, prefix) for child in structure[2]]
    parts = _parts_like(structure, prefix, what) if is_nested else whole
    return [leaf for child, entry in parts for leaf in spread(entry, child, what, is_checked)]
