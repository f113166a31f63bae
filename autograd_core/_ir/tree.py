"""Nested lists, tuples and dicts, taken apart into their leaves and put together again.

`None` counts as a container with nothing in it, so it passes through every transform.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, TypeAlias

# None for a leaf, else (container type, dict keys or None, children). Hashable and comparable.
Structure: TypeAlias = tuple[Any, tuple[Any, ...] | None, tuple["Structure", ...]] | None

MAX_DEPTH = 100
_CONTAINERS = (list, tuple, dict)
_NOTHING: Structure = (type(None), None, ())


class _DefaultDict(NamedTuple):
    """Stands for the type of a defaultdict, which alone would not rebuild it."""

    factory: Any


def flatten(tree: Any) -> tuple[list[Any], Structure]:
    leaves: list[Any] = []
    return leaves, _take_apart(tree, leaves, 0)


def _take_apart(tree: Any, leaves: list[Any], depth: int) -> Structure:
    if not isinstance(tree, _CONTAINERS):
        if tree is None:
            return _NOTHING
        leaves.append(tree)
        return None
    if depth > MAX_DEPTH:
        raise ValueError(
            f"containers are nested more than {MAX_DEPTH} deep, or one contains itself. "
            "Pass a flatter structure."
        )
    keys, items = (tuple(tree), tree.values()) if isinstance(tree, dict) else (None, tree)
    kind = _DefaultDict(tree.default_factory) if type(tree) is defaultdict else type(tree)
    return kind, keys, tuple([_take_apart(item, leaves, depth + 1) for item in items])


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
        # A subclass of dict may take other arguments, so its constructor is not called.
        mapping = defaultdict(kind.factory) if type(kind) is _DefaultDict else dict.__new__(kind)
        mapping.update(dict(zip(keys, items, strict=True)))
        return mapping
    if structure is _NOTHING:
        return None
    return kind(*items) if hasattr(kind, "_fields") else kind(items)


def tree_map(function: Callable[[Any], Any], tree: Any) -> Any:
    leaves, structure = flatten(tree)
    return unflatten(structure, [function(leaf) for leaf in leaves])


def paths(tree: Any) -> list[str]:
    """How each leaf is reached, such as `['w'][0]`."""
    if not isinstance(tree, _CONTAINERS):
        return [] if tree is None else [""]
    items = tree.items() if isinstance(tree, dict) else enumerate(tree)
    return [f"[{key!r}]{path}" for key, item in items for path in paths(item)]


def leaves_like(structure: Structure, tree: Any, what: str) -> list[Any]:
    """The parts of `tree` that stand where `structure` has its leaves.

    Lists, tuples and the rows of an array match each other, and dicts match in any order. `what`
    names `tree` in errors.
    """
    if structure is None:
        return [tree]
    if structure is _NOTHING:
        return []
    _, keys, children = structure
    is_sequence = isinstance(tree, list | tuple) or getattr(tree, "ndim", 0) > 0
    if keys is None and is_sequence and len(tree) == len(children):
        items = list(tree)
    elif keys is not None and isinstance(tree, dict) and set(tree) == set(keys):
        items = [tree[key] for key in keys]
    else:
        expected = f"{len(children)} items" if keys is None else f"a dict with keys {list(keys)}"
        found = f" of length {len(tree)}" if isinstance(tree, _CONTAINERS) else ""
        raise ValueError(
            f"{what} must be nested like the value it belongs to: expected {expected}, "
            f"got a {type(tree).__name__}{found}."
        )
    pairs = zip(children, items, strict=True)
    return [leaf for child, item in pairs for leaf in leaves_like(child, item, what)]


def spread(prefix: Any, structure: Structure, what: str) -> list[Any]:
    """One entry of `prefix` for each leaf of `structure`; an entry serves all below it."""
    if structure is None:
        if isinstance(prefix, _CONTAINERS):
            raise ValueError(f"{what} has {prefix!r} for a single array. Give one entry for it.")
        return [prefix]
    if structure is _NOTHING:
        return []
    kind, keys, children = structure
    if isinstance(prefix, _CONTAINERS):
        entries = leaves_like((kind, keys, (None,) * len(children)), prefix, what)
    else:
        entries = [prefix] * len(children)
    pairs = zip(entries, children, strict=True)
    return [leaf for entry, child in pairs for leaf in spread(entry, child, what)]
