"""The benchmark's rows, and the tables and chart that docs/performance.md shows of them."""

from __future__ import annotations

import os
import platform
import re
import subprocess
import sys
from collections.abc import Iterable, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

DOCS = Path(__file__).resolve().parents[1] / "docs"


def amount(number: float, unit: str = "s") -> str:
    if unit == "B":
        return f"{number / 1e6:.1f} MB"
    if unit == "%":
        return f"{number:.1%}"
    if unit == "×":
        return f"{number:.2f}×"
    scale, unit = (1, "s") if number >= 1 else (1e3, "ms") if number >= 1e-3 else (1e6, "µs")
    return f"{number * scale:.3g} {unit}".replace("1e+03", "1000")


def row(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


def table(heads: Sequence[str], lines: list[str]) -> str:
    return "\n".join([row(*heads), "|---" * len(heads) + "|", *lines])


def shown(heads: tuple[str, ...], lines: Iterable[str]) -> str:
    """A table, printed as its lines come."""
    print(f"\n{table(heads, [])}", flush=True)
    kept = []
    for line in lines:
        print(line, flush=True)
        kept.append(line)
    return table(heads, kept)


class Race(NamedTuple):
    work: str
    target: float | None
    seconds: dict[str, float]

    @property
    def peers(self) -> list[str]:
        """The fastest first."""
        return sorted(set(self.seconds) - {"ours"}, key=self.seconds.__getitem__)

    @property
    def ratio(self) -> float:
        return self.seconds[self.peers[0]] / self.seconds["ours"]

    @property
    def is_missed(self) -> bool:
        return self.target is not None and self.ratio < self.target

    def line(self) -> str:
        peers = ", ".join(f"{peer} {amount(self.seconds[peer])}" for peer in self.peers)
        target = (
            "" if self.target is None else f"{self.target:g}×" + ", **missed**" * self.is_missed
        )
        return row(self.work, amount(self.seconds["ours"]), peers, f"**{self.ratio:.3g}×**", target)


class Figure(NamedTuple):
    work: str
    value: float
    unit: str
    limit: float

    def line(self) -> str:
        limit = amount(self.limit, self.unit) + ", **missed**" * (self.value > self.limit)
        return row(self.work, amount(self.value, self.unit), limit)


class Scaling(NamedTuple):
    work: str
    each: float
    first: float
    memory: float

    def line(self) -> str:
        return row(self.work, amount(self.each), amount(self.first), amount(self.memory, "B"))


Row = Race | Figure | Scaling
_HEADS = {
    Race: ("Work", "Ours", "Peers, fastest first", "Speed over the fastest", "Target"),
    Figure: ("Figure", "Ours", "Limit"),
    Scaling: ("Work", "Each call", "First call, cold cache", "Peak memory of the process"),
}


def import_ratio() -> float:
    script = "import time; t = time.perf_counter(); import {}; print(time.perf_counter() - t)"
    rounds = [
        [
            float(subprocess.check_output([sys.executable, "-c", script.format(modules)]))
            for modules in ("autograd_core, nn, optim", "numpy")
        ]
        for _ in range(9)
    ]
    ours, numpy = map(min, zip(*rounds, strict=True))
    return ours / numpy


def machine(*packages: str) -> str:
    from numpy._core._multiarray_umath import __cpu_features__ as features

    name = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    vectors = next((f" with {f}" for f in ("AVX512F", "AVX2", "ASIMD") if features.get(f)), "")
    compiler = subprocess.check_output(["cc", "--version"], text=True).splitlines()[0]
    libraries = ", ".join(f"{n} {version(n)}" for n in packages)
    processor = name[1] if name else platform.machine()
    return (
        f"Measured on {os.cpu_count()} cores ({processor}{vectors}),\n"
        f"Python {platform.python_version()}, {compiler}, {libraries}."
    )


def write(rows: list[Row]) -> None:
    parts = {"machine": machine("numpy", "jax", "torch", "scikit-learn")}
    for kind, heads in _HEADS.items():
        lines = [each.line() for each in rows if isinstance(each, kind)]
        parts[kind.__name__.lower()] = table(heads, lines)
    rewrite(parts)
    _chart([each for each in rows if isinstance(each, Race)])


def rewrite(parts: dict[str, str]) -> None:
    """Replaces what stands between each part's marks in the page."""
    page = DOCS / "performance.md"
    text = page.read_text(encoding="utf-8")
    for name, part in parts.items():
        before, rest = text.split(f"<!-- {name} -->")
        text = f"{before}<!-- {name} -->\n{part}\n<!-- end -->{rest.split('<!-- end -->', 1)[1]}"
    page.write_text(text, encoding="utf-8")


def _chart(races: list[Race]) -> None:
    from matplotlib.figure import Figure as Canvas

    canvas = Canvas(figsize=(9, 0.3 * len(races) + 1), layout="constrained")
    ax = canvas.subplots()
    labels = [f"{race.work}  vs  {race.peers[0]}".replace("`", "") for race in races]
    colours = ["#D55E00" if race.is_missed else "#0072B2" for race in races]
    ax.barh(labels, [race.ratio - 1 for race in races], left=1, color=colours, height=0.65)
    for place, race in enumerate(races):
        end = max(race.ratio, race.target or 1, 1)
        ax.text(end * 1.1, place, f"{race.ratio:.3g}×", va="center", fontsize=9)
    aims = [(race.target, place) for place, race in enumerate(races) if race.target]
    ax.scatter(*zip(*aims, strict=True), marker="|", s=160, color="black", label="target", zorder=3)
    ax.axvline(1, color="grey", linewidth=0.8)
    ax.set(xscale="log", xlabel="times as fast as the fastest peer", ylim=(len(races) - 0.4, -0.6))
    ax.set_xlim(
        min(0.6, *(race.ratio * 0.8 for race in races)), 2.5 * max(race.ratio for race in races)
    )
    ax.xaxis.set_major_formatter("{x:g}")
    ax.xaxis.set_minor_formatter("")
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(loc="upper right", frameon=False)
    canvas.savefig(DOCS / "images" / "performance.png", dpi=110)
