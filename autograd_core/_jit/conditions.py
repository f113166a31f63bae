"""What runs before every compiled call, written out as one flat Python function.

A loop over the same checks takes longer than a small training step does.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .._mutation.ownership import count_references


class Conditions:
    def __init__(self) -> None:
        self.tests: list[str] = []
        self._objects: dict[str, Any] = {"count_references": count_references}

    def name(self, thing: Any) -> str:
        """What to call `thing` in a test."""
        name = f"o{id(thing)}"
        self._objects[name] = thing
        return name

    def check(self, result: str, failure: str) -> list[str]:
        """Lines that set `result`, or return `failure` if a test fails or cannot be made."""
        return [
            "try:",
            f"    result = {result}",
            f"    if not ({' and '.join(self.tests) or 'True'}): return {failure}",
            f"except Exception: return {failure}",
        ]

    def define(self, parameters: str, lines: list[str]) -> Callable[..., Any]:
        exec("\n    ".join([f"def generated({parameters}):", *lines]), self._objects)
        return self._objects.pop("generated")

    def function(self, result: str = "True") -> Callable[[], Any]:
        """Gives `result` if all the tests pass, and else False."""
        return self.define("", [*self.check(result, "False"), "return result"])
