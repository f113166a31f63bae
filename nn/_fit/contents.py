"""The layers and buffers of a model, which are listed again only when it has changed."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from typing import Any

from .._layers.module import Module


class Contents:
    """Listing them takes a good part of a small epoch, and checking for a change does not."""

    def __init__(self, roots: Iterable[Module]) -> None:
        roots = list(roots)
        self.layers = [layer for root in roots for layer in root.modules()]
        self.buffers = [buffer for root in roots for buffer in root.buffers()]
        self._containers: list[Any] = []
        pending: list[Any] = [vars(layer) for layer in self.layers]
        seen = set()
        while pending:
            if id(container := pending.pop()) not in seen:
                seen.add(id(container))
                items = container.values() if isinstance(container, dict) else container
                self._containers.append(items)  # a dict's values follow its changes
                pending += [item for item in items if isinstance(item, list | tuple | dict)]
        self._items = self._present_items()

    def _present_items(self) -> list[Any]:
        items: list[Any] = []
        for container in self._containers:
            items += container
            items.append(self._containers)  # marks the end, so that no item can move unnoticed
        return items

    def are_current(self) -> bool:
        items = self._present_items()
        return len(items) == len(self._items) and all(map(operator.is_, items, self._items))
