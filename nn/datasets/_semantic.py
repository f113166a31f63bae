"""What Rumelhart's semantic network knows about eight living things."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

_RELATIONS = ("isa", "is", "can", "has")
# Each item's attributes, under each of the relations in turn. Every item also "isa" living thing
# and "isa" itself, which `semantic_facts` adds.
_KNOWLEDGE = {
    "pine": ("plant, tree", "big, living, green", "grow", "roots, bark, branch"),
    "oak": ("plant, tree", "big, living", "grow", "roots, leaves, bark, branch"),
    "rose": ("plant, flower", "pretty, living, red", "grow", "roots, leaves, petals"),
    "daisy": ("plant, flower", "pretty, living, yellow", "grow", "roots, leaves, petals"),
    "robin": ("animal, bird", "living, red", "grow, move, fly", "skin, wings, feathers"),
    "canary": ("animal, bird", "living, yellow", "grow, move, fly, sing", "skin, wings, feathers"),
    "sunfish": ("animal, fish", "living, yellow", "grow, move, swim", "skin, gills, scales"),
    "salmon": ("animal, fish", "living, red", "grow, move, swim", "skin, gills, scales"),
}


class SemanticFacts(NamedTuple):
    """One row for each of the 32 pairs of an item and a relation, item by item.

    `item` `(32, 8)` and `relation` `(32, 4)` are one-hot, and `target` `(32, 36)` is 1 for each
    attribute that holds. `items`, `relations` and `attributes` name their columns, and `facts`
    lists the 93 true `(item, relation, attribute)`.
    """

    item: NDArray[np.float32]
    relation: NDArray[np.float32]
    target: NDArray[np.float32]
    items: tuple[str, ...]
    relations: tuple[str, ...]
    attributes: tuple[str, ...]
    facts: tuple[tuple[str, str, str], ...]


def semantic_facts() -> SemanticFacts:
    """Facts about four plants and four animals, such as "canary can sing". It needs no file.

    By Rumelhart, and Rogers and McClelland, as listed in Brenden Lake's course Computational
    Cognitive Modeling (MIT licence, copyright 2024 Brenden Lake).

    >>> semantic_facts().facts[2]
    ('pine', 'isa', 'tree')
    """
    items = tuple(_KNOWLEDGE)
    table = {x: (f"living thing, {isa}, {x}", *rest) for x, (isa, *rest) in _KNOWLEDGE.items()}
    facts = tuple(
        (item, relation, attribute)
        for item in items
        for relation, listed in zip(_RELATIONS, table[item], strict=True)
        for attribute in listed.split(", ")
    )
    attributes = tuple(dict.fromkeys(a for kind in _RELATIONS for _, r, a in facts if r == kind))
    pairs = [(item, relation) for item in items for relation in _RELATIONS]
    return SemanticFacts(
        np.array([[item == name for name in items] for item, _ in pairs], np.float32),
        np.array([[relation == name for name in _RELATIONS] for _, relation in pairs], np.float32),
        np.array([[(*pair, name) in facts for name in attributes] for pair in pairs], np.float32),
        items,
        _RELATIONS,
        attributes,
        facts,
    )
