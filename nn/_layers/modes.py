"""Temporary changes between training mode and evaluation mode."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from .module import Module


class Modes:
    """Switches the modes of all modules below `roots`, and restores them when its block ends.

    A caller that has listed those `modules` already can pass them instead.
    """

    def __init__(self, roots: Iterable[Any] = (), modules: Iterable[Module] = ()) -> None:
        below = (m for root in roots if isinstance(root, Module) for m in root.modules())
        modules = (*below, *modules)
        self._before = [(module, module.training) for module in modules]
        self._overriding = [m for m, _ in self._before[::-1] if type(m).train is not Module.train]

    def train(self, mode: bool) -> None:
        for module, _ in self._before:
            if module.training != mode:
                module.training = mode
        for module in self._overriding:
            module.train(mode)

    def __enter__(self) -> Modes:
        return self

    def __exit__(self, *exception: object) -> None:
        for module, mode in self._before[::-1] if self._overriding else ():
            if module in self._overriding:
                module.train(mode)
        for module, mode in self._before:
            if module.training != mode:
                module.training = mode
