"""The elements behind a traced tensor, for what cannot make do with a placeholder."""

from __future__ import annotations

from typing import Any

from .._core import BaseTensor, read


def is_placeholder(tensor: BaseTensor) -> bool:
    return not all(scope.has_data for scope in read(tensor).scopes)


def real_value(tensor: BaseTensor) -> Any:
    """Its elements, or None if they are unknown. `jit` computes again those that it has dropped."""
    node = read(tensor)
    lacking: list[Any] = [scope for scope in node.scopes if not scope.has_data]
    if not lacking:
        return node.value
    return lacking[0].real_value(node) if [x.name for x in lacking] == ["jit"] else None
