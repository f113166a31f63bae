"""The look of a drawing, as DOT.

All text sits on an opaque card and all lines are mid-tones, so one picture serves light and dark
pages without a style sheet. The hues are told apart with any colour vision, and never used alone:
kinds also differ in outline and wording, and gradients in width and dashes.
"""

from __future__ import annotations

import html
import math
import textwrap
from collections import Counter

import graphviz

from .._numpy_api.labels import Call
from . import figures, folding, wiring
from .formulas import LOSSES
from .headings import gradient_text, heading
from .model import Box, Graph, Kind, Link

INK, FAINT, LINE, PAPER = "#1c2430", "#5b6675", "#8792a2", "#f4f6f9"
FLOW, FLOW_TEXT = "#e07b18", "#a34a00"
FAULT, FAULT_TEXT, FAULT_FILL = "#d6249a", "#a30d6f", "#ffdff3"
DEAD_FILL = "#d5dae1"
LOOP, LOOP_TEXT, LOOP_FILL = "#7d62d9", "#4b32a0", "#ece6ff"
FONT = "Helvetica,Arial,sans-serif"

_STYLES = {
    Kind.INPUT: {"fillcolor": "#dcecff", "color": "#2f81d6", "penwidth": "2"},
    Kind.PARAMETER: {
        "fillcolor": "#d7f4e8",
        "color": "#0f9d72",
        "shape": "box3d",
        "margin": "0.15,0.09",
    },
    Kind.DATA: {"fillcolor": "#fbf6dc", "shape": "note", "style": "filled"},
    Kind.CONSTANT: {"fillcolor": "#e9ecf1", "shape": "ellipse", "margin": "0.04,0.02"},
    Kind.OPERATION: {"fillcolor": "#ffffff"},
    Kind.FOLD: {"fillcolor": PAPER, "shape": "folder", "style": "filled,dashed"},
    Kind.STATE: {"fillcolor": LOOP_FILL, "color": LOOP, "penwidth": "2"},
    Kind.ROW: {"fillcolor": LOOP_FILL, "color": LOOP},
    Kind.SHARED: {"fillcolor": "#e9ecf1", "margin": "0.06,0.02"},
}
_THINNEST, _THICKEST = 1.2, 5.0
_CHIP = 'CELLPADDING="3"'
_FEW = 4
_MOST_LETTERS_ACROSS = 150  # about 1,100 pixels


def checked_direction(graph: Graph, direction: str | None) -> str:
    """By default left to right, unless that would shrink a long graph to fit the page."""
    if direction in ("LR", "TB"):
        return direction
    if direction is not None:
        raise ValueError(f"direction is 'LR' (across) or 'TB' (down), not {direction!r}.")
    stacked: dict[Box, list[Box]] = {}
    for before, weight in _stacking(graph):
        stacked.setdefault(before, []).append(weight)
    rank: dict[Box, int] = {}
    for link in graph.links + wiring.inner_links(graph.boxes):
        stacked.setdefault(wiring.start(link), []).append(wiring.end(link))
    for box in reversed(wiring.placed(graph.boxes)):
        rank[box] = 1 + max((rank.get(x, 0) for x in stacked.get(box, ())), default=0)
    letters: dict[int, int] = {}
    for box, column in rank.items():
        letters[column] = max(letters.get(column, 0), _letters_across(box))
    is_wide = max(Counter(rank.values()).values()) > len(letters)
    return "LR" if is_wide or sum(letters.values()) <= _MOST_LETTERS_ACROSS else "TB"


def _letters_across(box: Box) -> int:
    """Roughly how much room a box and the gap after it take."""
    figure = gradient_text(box) if box.tracked else figures.value(box.value)
    return 8 + max(len(heading(box)), len(figure) + 5)


def to_dot(graph: Graph, direction: str) -> str:
    dot = graphviz.Digraph(
        graph_attr={
            "rankdir": direction,
            "bgcolor": "transparent",
            "fontname": FONT,
            "fontsize": "11",
            "nodesep": "0.3" if direction == "LR" else "0.38",
            "ranksep": "0.42" if direction == "LR" else "0.34",
            "pad": "0.12",
            "label": _legend(graph, direction),
        },
        node_attr={
            "shape": "box",
            "style": "rounded,filled",
            "color": LINE,
            "fontname": FONT,
            "fontsize": "12",
            "fontcolor": INK,
            "margin": "0.13,0.05",
            "width": "0.4",
            "height": "0.3",
        },
        edge_attr={"color": LINE, "fontname": FONT, "fontsize": "11", "arrowsize": "0.7"},
    )
    ids = {box: f"b{index}" for index, box in enumerate(graph.boxes)}
    blocks = {block.frame: block for block in wiring.blocks_in(graph.boxes)}
    frames: dict[tuple[Call, ...], graphviz.Digraph] = {(): dot}
    for box, nesting in wiring.placed(graph.boxes).items():
        for depth, call in enumerate(nesting, 1):
            if nesting[:depth] not in frames:
                frames[nesting[:depth]] = _frame(call, graph, len(frames), call in blocks)
        name = ids.setdefault(box, f"i{len(ids)}")
        frames[nesting].node(name, _card(box), id=name, **_box_style(box, graph))
    for nesting in sorted(frames, key=len, reverse=True)[:-1]:
        frames[nesting[:-1]].subgraph(frames[nesting])

    links = graph.links
    sizes = [None if link.part is None else figures.norm(link.part) for link in links]
    flowing = [size for size in sizes if size and math.isfinite(size)] or [1.0]
    for index, (link, size) in enumerate(zip(links, sizes, strict=True)):
        style = _link_style(link, size, min(flowing), max(flowing))
        if link.source.inputs and len(link.target.inputs) <= _FEW:
            style["weight"] = "4"  # keep the main line straight, and let its inputs hang off it
        ends = [ids[wiring.start(link)], ids[wiring.end(link)]]
        if direction == "TB" and link in (beside := _beside(link.target)):
            style["minlen"] = "0"
            if link is not beside[0]:  # level edges run left to right, so this puts it on the right
                ends, style["dir"] = ends[::-1], "back"
        dot.edge(*ends, id=f"e{index}", **style)
    for link in wiring.inner_links(graph.boxes):
        dot.edge(ids[wiring.start(link)], ids[wiring.end(link)], id="inner", weight="4")
    for block in blocks.values():
        for new, old in block.returns:
            # Laid out from the old state to the new, so that it does not upset the order.
            dot.edge(ids[block.shown[old]], ids[block.shown[new]], **_way_back())
    for before, weight in _stacking(graph):
        dot.edge(ids[before], ids[weight], style="invis")
    return dot.source


def _way_back() -> dict[str, str]:
    label = _table([f"<TD>{_text('next step', LOOP_TEXT)}</TD>"], f'{_CHIP} BGCOLOR="{LOOP_FILL}"')
    return {"id": "back", "dir": "back", "color": LOOP, "penwidth": "2", "label": label}


def _beside(box: Box) -> list[Link]:
    """Weights and targets stand level with their operation, which keeps a deep network short."""
    if len(box.inputs) > _FEW or box.block:
        return []
    kinds = (Kind.PARAMETER, Kind.DATA) if box.builtin in LOSSES else (Kind.PARAMETER,)
    return [x for x in box.inputs if x.source.kind in kinds and len(x.source.uses) == 1][:2]


def _stacking(graph: Graph) -> list[tuple[Box, Box]]:
    """Pairs that put a module's weights after its input, so that frames follow one another."""
    entering: dict[Call, Box] = {}
    pairs = []
    for box in graph.boxes:
        if not box.frames:
            continue
        frame = box.frames[-1]
        for link in box.inputs:
            if link.source.inputs and frame not in link.source.frames and not link.source.block:
                entering.setdefault(frame, link.source)
    place = {box: index for index, box in enumerate(graph.boxes)}
    for box in graph.boxes:
        before = entering.get(box.frames[-1]) if box.frames and not box.inputs else None
        if before is not None and place[before] < place[box]:
            pairs.append((before, box))
    return pairs


def _frame(call: Call, graph: Graph, index: int, is_block: bool) -> graphviz.Digraph:
    key, label = graph.title(call)
    title = _text(label, INK, bold=True)
    if key:
        title = _text(key, INK, bold=True) + _text("  ", FAINT) + _text(label, FAINT)
    style = {
        "label": _table([f"<TD>{title}</TD>"], f'{_CHIP} BGCOLOR="{PAPER}"'),
        "labeljust": "l",
        "labelloc": "t",
        "style": "rounded,filled" if call.is_cluster else "rounded,dashed",
        "color": LINE,
        "fillcolor": LINE + "1c",
        "margin": "10",
        "penwidth": "1",
    }
    if is_block:
        style |= {"color": LOOP, "fillcolor": LOOP + "14", "penwidth": "2"}
    return graphviz.Digraph(f"cluster{index}", graph_attr=style)


def _box_style(box: Box, graph: Graph) -> dict[str, str]:
    style = dict(_STYLES[box.kind])
    if box is graph.result and box.inner:
        style |= {"penwidth": "2.5", "color": FLOW}
    if box.is_faulty:
        style |= {"fillcolor": FAULT_FILL, "color": FAULT, "penwidth": "3"}
    elif box.is_dead:
        style |= {"fillcolor": DEAD_FILL, "style": "rounded,filled,dashed"}
    if box.kind is Kind.PARAMETER:
        style["style"] = style.get("style", "filled").removeprefix("rounded,")
    return style


def _card(box: Box) -> str:
    if box.kind in (Kind.CONSTANT, Kind.SHARED):
        return _table([f"<TD>{_text(box.symbol, INK)}</TD>"])
    title = _text(heading(box), INK, size=14, bold=True)
    if box.kind is Kind.FOLD:
        lines = ["folded", *folding.commonest(box.contents), *["with NaN or inf"] * box.is_faulty]
        read = {x for link in box.uses for x in link.target.operands}
        if read_later := [x.symbol for x in box.contents if x.inner and x in read]:
            lines.append("gives " + ", ".join(read_later[:_FEW] + ["…"] * (len(read_later) > _FEW)))
        return _table([f"<TD>{line}</TD>" for line in (title, *(_text(x, FAINT) for x in lines))])
    if box.kind is not Kind.OPERATION:
        title += _text(f"  {box.role}", FAINT, size=11)
    if not box.has_value:
        lines = [_text(x, FAINT, size=11) for x in (figures.form(box.value), box.remark) if x]
        return _table([f"<TD>{line}</TD>" for line in (title, *lines)])
    rows = [f'<TD COLSPAN="2">{title}</TD>']
    rows.append(_row("value", figures.value(box.value), INK, figures.is_finite(box.value)))
    if box.tracked:
        is_finite = box.gradient is None or figures.is_finite(box.gradient)
        colour = INK if box.is_dead else FLOW_TEXT
        rows.append(_row("grad", gradient_text(box), colour, is_finite))
    return _table(rows)


def _row(title: str, figure: str, colour: str, is_finite: bool) -> str:
    text = _text(figure, colour if is_finite else FAULT_TEXT, bold=not is_finite)
    return f'<TD ALIGN="RIGHT">{_text(title + " ", FAINT, size=11)}</TD>' + _cell(text)


def _link_style(link: Link, size: float | None, least: float, most: float) -> dict[str, str]:
    if not link.source.tracked and link.source.kind is not Kind.FOLD and not link.source.block:
        return {}
    if not size:
        return {"style": "dashed", "penwidth": "1.4"}
    if not math.isfinite(size):
        style = {"color": FAULT, "penwidth": "4", "arrowsize": "1"}
    else:
        # Logarithmic, since gradients span orders of magnitude; over at least 1.5 of them.
        span = max(math.log10(most) - math.log10(least), 1.5)
        share = 1 - (math.log10(most) - math.log10(size)) / span
        width = _THINNEST + (_THICKEST - _THINNEST) * share
        style = {"color": FLOW, "penwidth": f"{width:.2f}", "arrowsize": f"{0.7 + share / 2.5:.2f}"}
    is_one_of_few = 1 < link.source.use_count <= _FEW and link.first == link.last
    # Show the shares that add up.
    if is_one_of_few and link.source.value.ndim == 0 and not link.source.block:
        text = _text(figures.number(link.part), FLOW_TEXT if math.isfinite(size) else FAULT_TEXT)
        chip = _table([f"<TD>{text}</TD>"], f'{_CHIP} BGCOLOR="#fff1e0"')[1:-1]
        style["label"] = _table([f"<TD>{chip}</TD>"], 'CELLPADDING="4"')
    return style


def _legend(graph: Graph, direction: str) -> str:
    keys = []
    if len(graph.boxes) > 1:
        keys.append(
            _text(f"━━  gradient of {graph.objective}: thicker edges carry more", FLOW_TEXT)
        )
    if any(box.is_dead for box in graph.boxes):
        keys.append(_text("- - -  no gradient flows", FAINT))
    if any(box.is_faulty for box in graph.boxes):
        keys.append(_text("━━  NaN or inf", FAULT_TEXT, bold=True))
    if any(block.returns for block in wiring.blocks_in(graph.boxes)):
        keys.append(_text("━━  the state's way back; a loop's frame holds one step", LOOP_TEXT))
    width = 100 if direction == "LR" else 52
    keys += [_text(line, INK) for note in graph.notes for line in textwrap.wrap(note, width)]
    if not keys:
        return ""
    box = _table([_cell(key) for key in keys], f'{_CHIP} BGCOLOR="{PAPER}"')[1:-1]
    return _table(['<TD HEIGHT="8"></TD>', f"<TD>{box}</TD>"])


def _table(rows: list[str], options: str = 'CELLPADDING="1"') -> str:
    body = "".join(f"<TR>{row}</TR>" for row in rows)
    return f'<<TABLE BORDER="0" CELLSPACING="0" {options}>{body}</TABLE>>'


def _cell(text: str) -> str:
    return f'<TD ALIGN="LEFT">{text}</TD>'


def _text(text: str, colour: str, size: int | None = None, bold: bool = False) -> str:
    # Graphviz expands \N and its kin even in an HTML label, and misreads a bare ].
    text = html.escape(text).replace("\\", "\\\\").replace("]", "&#93;")
    sized = f' POINT-SIZE="{size}"' if size else ""
    return f'<FONT COLOR="{colour}"{sized}>{f"<B>{text}</B>" if bold else text}</FONT>'
