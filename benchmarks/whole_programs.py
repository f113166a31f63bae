"""Times the programs of programs.py against JAX. `--write` updates docs/performance.md.

python benchmarks/whole_programs.py --quick cameras wave:n=127,steps=333,checkpoint=True
"""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from contextlib import ExitStack
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np
import programs
import report
import workloads
from measure import Worker, cold, take_turns
from report import amount, row

NAMES = [program.__name__ for program in programs.PROGRAMS]
LONG_WAVE = "wave:steps=10000,checkpoint=True"
_TOLERANCES = {"float64": 1e-8, "float32": 1e-3}  # as a share of an array's largest value


class Cost(NamedTuple):
    each: float
    first: float
    memory: float

    def cells(self) -> list[str]:
        return [amount(self.each), amount(self.first), amount(self.memory, "B")]


Costs = dict[str, Cost]  # by contender


def _check_agreement(case: str, workers: dict[str, Worker]) -> None:
    ours, theirs = (workers[who].ask("result", "program", case) for who in ("ours", "jax"))
    for place, (mine, expected) in enumerate(zip(ours, theirs, strict=True)):
        a, b = np.array(*mine), np.array(*expected)
        if (a.shape, a.dtype) != (b.shape, b.dtype):
            raise SystemExit(
                f"{case}: result {place} is {a.dtype}{a.shape}, not {b.dtype}{b.shape}"
            )
        error, size = np.abs(a - b).max(initial=0), np.abs(b).max(initial=0)
        if not error <= _TOLERANCES[b.dtype.name] * size:
            raise SystemExit(f"{case}: result {place} is {error:.3g} from JAX's, of {size:.3g}")


def measure(case: str, contenders: list[str], starts: int, rounds: int) -> Costs:
    """The best of `starts` first calls, each in a fresh process, and of `rounds` timings."""
    firsts: dict[str, list[list[float]]] = {who: [] for who in contenders}
    with ExitStack() as stack:
        for _ in range(starts):
            stack.close()
            workers = {}
            for who in contenders:
                workers[who] = stack.enter_context(cold(who))
                firsts[who].append(workers[who].ask("first_calls", "program", case))
        if len(workers) > 1:
            _check_agreement(case, workers)
        best = take_turns(workers, {who: (who, "program", case) for who in workers}, rounds)
    return {
        who: Cost(best[who], min(t for t, _ in firsts[who]), max(m for _, m in firsts[who]))
        for who in contenders
    }


def _speed(costs: Costs) -> float:
    return costs["jax"].each / costs["ours"].each


def _line(case: str, costs: Costs) -> str:
    cells = map(", ".join, zip(*(cost.cells() for cost in costs.values()), strict=True))
    return row(case, *cells, f"**{_speed(costs):.3g}×**" if len(costs) > 1 else "")


def _target(figure: str, value: str, target: str, is_met: bool) -> str:
    return row(figure, value, target + ", **missed**" * (not is_met))


def _targets(races: dict[str, Costs]) -> list[str]:
    speeds = {case: _speed(costs) for case, costs in races.items()}
    shares = {case: costs["ours"].memory / costs["jax"].memory for case, costs in races.items()}
    first = geometric_mean(costs["ours"].first / costs["jax"].first for costs in races.values())
    mean = geometric_mean(speeds.values())
    slowest, largest = min(speeds, key=speeds.__getitem__), max(shares, key=shares.__getitem__)
    speed, share = speeds[slowest], shares[largest]
    return [
        _target("speed over JAX, geometric mean", f"{mean:.3g}×", "3×", mean >= 3),
        _target("the slowest program", f"{speed:.3g}× (`{slowest}`)", "1.3×", speed >= 1.3),
        _target("first call over JAX's, geometric mean", f"{first:.2f}×", "at most 1×", first <= 1),
        _target(
            "peak memory over JAX's, the largest",
            f"{share:.2f}× (`{largest}`)",
            "below 1×",
            share < 1,
        ),
    ]


def _long_wave() -> str:
    cost = measure(LONG_WAVE, ["ours"], 1, 1)["ours"]
    value = f"{amount(cost.memory, 'B')}, and {amount(cost.each)} a call"
    figure = "`wave` with 10,000 steps and `checkpoint=True`"
    return _target(figure, value, "under 200 MB", cost.memory < 200e6)


def _growth(case: str, before: Cost, starts: int) -> str:
    steps = 10 * workloads.sizes(case)["steps"]
    after = measure(f"{case}{',' if ':' in case else ':'}steps={steps}", ["ours"], starts, 3)[
        "ours"
    ]
    cells = zip(after.cells(), after, before, strict=True)
    return row(case, f"{steps:,}", *(f"{cell} ({new / old:.1f}×)" for cell, new, old in cells))


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="NAME[:SIZE=N,...]", help=", ".join(NAMES))
    parser.add_argument("--quick", action="store_true", help="one first call and three rounds")
    parser.add_argument("--no-jax", action="store_true", help="time ours alone, unchecked")
    parser.add_argument("--growth", action="store_true", help="also take ten times the steps")
    parser.add_argument("--write", action="store_true", help="measure all, and update the page")
    options = parser.parse_args()
    if options.write and (options.cases or options.quick or options.no_jax):
        parser.error("--write needs all the figures, from one full run")
    for case in options.cases:
        try:
            workloads.sizes(case)
        except ValueError as error:
            parser.error(str(error))
    return options


def main() -> None:
    options = _options()
    contenders = ["ours"] if options.no_jax else ["ours", "jax"]
    starts, rounds = (1, 3) if options.quick else (3, 6)
    races: dict[str, Costs] = {}

    def lines() -> Iterator[str]:
        for case in options.cases or NAMES:
            races[case] = measure(case, contenders, starts, rounds)
            yield _line(case, races[case])

    parts = {"programs machine": report.machine("numpy", *contenders[1:])}
    print(parts["programs machine"])
    whose = "" if options.no_jax else ": ours, JAX's"
    heads = (f"{head}{whose}" for head in ("Each call", "First call", "Peak memory"))
    parts["programs"] = report.shown(("Program", *heads, "Speed over JAX"), lines())
    if not options.no_jax:
        targets = _targets(races) + ([_long_wave()] if options.write else [])
        parts["programs targets"] = report.shown(("Figure", "Ours", "Target"), targets)
    if options.growth or options.write:
        loops = [case for case in races if "steps" in workloads.sizes(case)]
        parts["programs growth"] = report.shown(
            ("Program", "Steps", "Each call", "First call", "Peak memory"),
            (_growth(case, races[case]["ours"], min(starts, 2)) for case in loops),
        )
    if options.write:
        report.rewrite(parts)


if __name__ == "__main__":
    main()
