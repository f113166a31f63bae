"""`step_through`: the forward and backward pass, played on the drawing one step at a time."""

from __future__ import annotations

import os
from functools import cached_property
from pathlib import Path
from typing import Any

from .._numpy_api.tensor import Tensor
from . import layout, page
from .build_view import MAX_NODES, Expand, build_graph, unobserved
from .dot import checked_direction, to_dot
from .model import Graph
from .steps import Step, scenes_of


class Stepper:
    """A player for the two passes. It shows in a notebook, prints its steps, and can be saved."""

    def __init__(self, graph: Graph, direction: str | None) -> None:
        direction = checked_direction(graph, direction)
        with unobserved():
            scenes = scenes_of(graph)
            self._steps = [scene.step for scene in scenes]
            self._source = to_dot(graph, direction, page.room_for_gradients(scenes))
            self._script = page.Script(graph, scenes, direction)

    @property
    def steps(self) -> list[Step]:
        """The steps in order: the forward pass, the result's own gradient, then each edge."""
        return list(self._steps)

    @cached_property
    def _svg(self) -> str | None:
        return layout.to_svg(self._source) if layout.is_available() else None

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one `.html` file, which needs no network and no Python to play."""
        path = Path(path)
        if path.suffix.lower() not in (".html", ".htm"):
            raise ValueError(
                f"cannot save a stepper as {path.name!r}. Use .html, or ag.draw(t).save(...) for "
                "a still picture."
            )
        path.write_bytes(page.document(self._script, self._svg).encode())

    def _repr_html_(self) -> str:
        return page.fragment(self._script, self._svg)

    def __str__(self) -> str:
        return "\n".join(f"{step.phase:9}{step}" for step in self._steps)

    __repr__ = __str__


def step_through(
    tensor: Tensor,
    cotangent: Any = None,
    *,
    expand: Expand = False,
    max_nodes: int = MAX_NODES,
    direction: str | None = None,
) -> Stepper:
    """Play the forward and backward pass behind `tensor`. Takes the options of `draw`.

    The figures come from a real backward pass, and no `.grad` changes.

    >>> import numpy as np, autograd_core as ag
    >>> x = ag.tensor(1.0, requires_grad=True, name="x")
    >>> y = np.sin(x).named("y")
    >>> print(ag.step_through(y / 2).steps[-1])
    ∂L/∂x += ∂L/∂y · cos(x) = 0.50 × 0.54 = 0.27
    """
    return Stepper(build_graph(tensor, cotangent, expand, max_nodes), direction)
