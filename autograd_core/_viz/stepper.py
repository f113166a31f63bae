"""`step_through`: the forward and backward pass, played on the graph one step at a time."""

from __future__ import annotations

import dataclasses
import numbers
import os
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from .._core import wrap
from .._numpy_api.tensor import Tensor
from . import layout
from .build_view import MAX_NODES, Expand, build_graph, check_max_nodes, unobserved
from .dot import checked_direction, to_dot
from .folding import fold
from .player import page
from .player.script import Sheet, script
from .steps import Step, scenes_of
from .update_steps import update_scene
from .updates import trial_updates

MEGABYTES, _MOST_MEGABYTES = 4.5, 200
_MOST_UPDATES = 20
_FOR_THE_REST = 0.25  # megabytes, for the script, the still picture and its list


class Stepper:
    """A player for the two passes. It shows in a notebook, prints its steps, and can be saved."""

    def __init__(
        self, sheets: Sequence[Sheet], max_nodes: int, direction: str | None, megabytes: float
    ) -> None:
        self._sheets, self._max_nodes, self._megabytes = sheets, max_nodes, megabytes
        self._steps: list[Step] = []
        with unobserved():
            folded = [fold(sheet.graph, max_nodes) for sheet in sheets]
            self._direction = checked_direction(folded[0], direction)
            for number, (sheet, graph) in enumerate(zip(sheets, folded, strict=True), 1):
                steps = [scene.step for scene in (*scenes_of(graph), *sheet.updates)]
                if sheet.updates:
                    steps = [dataclasses.replace(step, update=number) for step in steps]
                self._steps += steps
        self._still, self._chosen = folded[0], direction is not None
        self._title = f"Backpropagation through {folded[0].result.symbol}"

    @property
    def steps(self) -> list[Step]:
        """The steps in order: the forward pass, the result's own gradient, then each edge."""
        return list(self._steps)

    @cached_property
    def _player(self) -> str:
        with unobserved():
            room = max(self._megabytes - _FOR_THE_REST, self._megabytes / 4)
            data = script(self._sheets, self._max_nodes, room)
            source = to_dot(self._still, self._direction)
        svg = layout.to_svg(source) if layout.is_available() else None
        classes = f"ag-{self._direction}" + " ag-auto" * (not self._chosen)
        return page.player(self._title, classes, data, svg, self._steps)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one `.html` file, which needs no network and no Python to play."""
        path = Path(path)
        if path.suffix.lower() not in (".html", ".htm"):
            raise ValueError(
                f"cannot save a stepper as {path.name!r}. Use .html, or ag.draw(t).save(...) for "
                "a still picture."
            )
        path.write_bytes(page.document(self._title, self._player).encode())

    def _repr_html_(self) -> str:
        return self._player

    def __getstate__(self) -> dict[str, Any]:
        """A graph holds functions, so a pickle or a copy has the finished page in its place."""
        return {"_player": self._player, "_steps": self._steps, "_title": self._title}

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
    megabytes: float = MEGABYTES,
) -> Stepper:
    """Play the forward and backward pass behind `tensor`. Takes the options of `draw`.

    The figures come from a real backward pass, and no `.grad` changes. To keep the page within
    about `megabytes`, large arrays and long loops are thinned out, and the page says where.

    >>> import numpy as np, autograd_core as ag
    >>> x = ag.tensor(1.0, requires_grad=True, name="x")
    >>> y = np.sin(x).named("y")
    >>> print(ag.step_through(y / 2).steps[-1])
    ∂L/∂x += ∂L/∂y · cos(x) = 0.50 × 0.54 = 0.27
    """
    _check(max_nodes, megabytes)
    return Stepper(
        [Sheet(*build_graph(tensor, cotangent, expand))], max_nodes, direction, megabytes
    )


def step_through_updates(
    compute_loss: Callable[[], Tensor],
    optimizer: Any,
    updates: int = 3,
    *,
    expand: Expand = False,
    max_nodes: int = MAX_NODES,
    direction: str | None = None,
    megabytes: float = MEGABYTES,
) -> Stepper:
    """Play whole updates: `compute_loss()`, its backward pass, and each weight's change.

    They are real, and are then taken back: weights, gradients, the optimizer and the random streams
    end as they were. `nn.step_through` does this for a model and its data.

    >>> import autograd_core as ag, optim
    >>> w = ag.tensor(3.0, requires_grad=True, name="w")
    >>> print(ag.step_through_updates(lambda: w**2, optim.SGD([w], lr=0.25), 2).steps[-1])
    w ← w − 0.25 · g = 1.50 + (-0.75) = 0.75
    >>> w.item()
    3.0
    """
    _check(max_nodes, megabytes)
    if not callable(compute_loss) or isinstance(compute_loss, Tensor):
        raise TypeError(
            "each update computes the loss anew, so step_through_updates takes a function, not a "
            f"{type(compute_loss).__name__}. Pass `lambda: ...`."
        )
    if isinstance(optimizer, type) or not all(
        hasattr(optimizer, name) for name in ("params", "zero_grad", "step")
    ):
        raise TypeError(
            f"this {type(optimizer).__name__} is no optimizer with params, zero_grad and step. "
            "Pass one such as optim.SGD(model.parameters(), lr=0.1)."
        )
    if not isinstance(updates, numbers.Integral) or not 1 <= updates <= _MOST_UPDATES:
        raise ValueError(
            f"updates is a whole number between 1 and {_MOST_UPDATES}, not {updates!r}."
        )
    expand = expand if isinstance(expand, bool | str) else list(expand)
    sheets, name = [], type(optimizer).__name__
    for loss, changes in trial_updates(compute_loss, optimizer, updates):
        graph, snapshot = build_graph(wrap(loss), None, expand)
        boxes = {box.node: box for box in graph.boxes}
        found = [boxes.get(snapshot.by_serial.get(x.weight.serial, x.weight)) for x in changes]
        with unobserved():
            pairs = zip(changes, found, strict=True)
            scenes = [update_scene(change, box, graph.objective, name) for change, box in pairs]
        sheets.append(Sheet(graph, snapshot, scenes))
    return Stepper(sheets, max_nodes, direction, megabytes)


def _check(max_nodes: int, megabytes: float) -> None:
    check_max_nodes(max_nodes)
    if not isinstance(megabytes, numbers.Real) or not 0.1 <= megabytes <= _MOST_MEGABYTES:
        raise ValueError(
            f"megabytes must lie between 0.1 and {_MOST_MEGABYTES}, not {megabytes!r}."
        )
