"""The stepper as HTML.

Without its script and style sheet the page is still whole: a picture, and the steps as a list.
The script reads everything that it shows from that same markup.
"""

from __future__ import annotations

import base64
import json
import re
from html import escape
from importlib.resources import files
from typing import Any

import numpy as np

from .._core import Array
from . import figures, layout
from .dot import gradient_text, look_before_gradient
from .model import Box, Graph
from .steps import Figure, Scene

_LARGEST_MAP = (12, 16)  # rows and columns


class Script:
    """What the player shows at each step. It holds no array, so the graph can be freed."""

    def __init__(self, graph: Graph, scenes: list[Scene], direction: str) -> None:
        self.direction = direction
        self.title = f"Backpropagation through {graph.result.symbol}"
        self.items = "".join(map(_item, scenes))
        boxes = {box: index for index, box in enumerate(graph.boxes)}
        links = {link: index for index, link in enumerate(graph.links)}
        maps: dict[str, int] = {}

        def entry(figure: Figure | str) -> Any:
            if isinstance(figure, str):
                return figure
            return [figure.caption, maps.setdefault(_heat_map(figure.array), len(maps))]

        steps = [
            {
                "back": int(scene.step.phase != "forward"),
                "box": boxes[scene.box],
                "edges": [links[link] for link in scene.links],
                "grad": _gradient_after(scene),
                "rows": [list(map(entry, row)) for row in scene.rows],
            }
            for scene in scenes
        ]
        self.data = _compact(
            {
                "steps": [
                    {key: x for key, x in step.items() if x or key == "box"} for step in steps
                ],
                "ends": [[boxes[link.source], boxes[link.target]] for link in links],
                "maps": [json.loads(found) for found in maps],
                "calm": {i: x for box, i in boxes.items() if (x := look_before_gradient(box))},
                "tracked": [index for box, index in boxes.items() if box.tracked],
            }
        )


def room_for_gradients(scenes: list[Scene]) -> dict[Box, int]:
    """The boxes whose gradient is longer to write while it adds up than at the end."""
    room: dict[Box, int] = {}
    for scene in scenes:
        letters = len(_gradient_after(scene))
        if letters and letters > len(gradient_text(scene.box)):
            room[scene.box] = max(room.get(scene.box, 0), letters)
    return room


def fragment(script: Script, svg: str | None) -> str:
    """For a notebook. The picture is an `<img>`, which survives where inline SVG is stripped."""
    if svg is not None:
        address = "data:image/svg+xml;base64," + base64.b64encode(svg.encode()).decode()
        svg = f'<img src="{address}" alt="{escape(script.title)}">'
    return _player(script, svg)


def document(script: Script, svg: str | None) -> str:
    return (
        '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        '<meta name="color-scheme" content="light dark">'
        f'<title>{escape(script.title)}</title></head><body class="ag-page">'
        f"{_player(script, svg)}</body></html>\n"
    )


def _player(script: Script, picture: str | None) -> str:
    picture = picture or f"<p>{escape(layout.MISSING)}</p>"
    data = escape(script.data, quote=False).replace("'", "&#39;")
    # The two "ignore" classes keep MathJax from typesetting a name such as $x$.
    return (
        f'<div class="ag-stepper ag-{script.direction} tex2jax_ignore mathjax_ignore" '
        f"data-script='{data}'><style>{_asset('stepper.css')}</style>"
        f'<div class="ag-picture">{picture}</div>'
        f"<details><summary>The steps as a list</summary><ol>{script.items}</ol></details>"
        f"<script>{_asset('stepper.js')}</script></div>"
    )


def _asset(name: str) -> str:
    """A file of this package, less its comments and indentation."""
    text = files(__package__).joinpath(name).read_text(encoding="utf-8")
    return re.sub(r"\n\s*", "", re.sub(r"/\*.*?\*/", "", text, flags=re.DOTALL))


def _item(scene: Scene) -> str:
    step = scene.step
    formula = escape(step.formula)
    if step.phase == "backward" and scene.arriving:  # colour the gradient that comes in
        growing, sign, added = step.formula.partition(" += ")
        marked = f"<i>{escape(scene.arriving)}</i>".join(map(escape, added.split(scene.arriving)))
        # A line that is too long breaks before a span, and so not within a factor.
        formula = f"{escape(growing + sign)}<span>{marked}</span>"
    numbers = escape(step.numbers)
    if scene.arriving and " × " in numbers:
        numbers = "<i>{}</i>{}{}".format(*numbers.partition(" × "))
    lines = [f"{formula} <span>= {numbers}</span>" if numbers else formula, escape(scene.tally)]
    body = "".join(f"<div>{line}</div>" for line in lines if line)
    return f"<li>{body}<small>{escape(step.note)}</small></li>"


def _gradient_after(scene: Scene) -> str:
    if scene.step.gradient is None:
        return ""
    is_final = not scene.links or scene.links[0] is scene.box.uses[-1]
    return gradient_text(scene.box) if is_final else figures.gradient(scene.step.gradient)


def _heat_map(x: Array) -> str:
    """As JSON: the shape, the number of columns (0 if it is too large to show), and the cells."""
    x = np.asarray(x)
    columns = x.shape[-1] if x.ndim else 1
    if not x.size or columns > _LARGEST_MAP[1] or x.size > columns * _LARGEST_MAP[0]:
        return _compact([figures.shape(x), 0, figures.gradient(x)])
    shape = figures.shape(x) if x.ndim else ""
    return _compact([shape, columns, " ".join(map(figures.number, x.flat))])


def _compact(data: Any) -> str:
    return json.dumps(data, ensure_ascii=False, separators=(",", ":"))
