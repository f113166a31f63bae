"""Times the models of models.py against PyTorch. `--write` updates docs/performance.md.

python benchmarks/networks.py --quick attention recurrent:cell=GRU,width=100,batch=7
"""

from __future__ import annotations

import argparse
import math
from contextlib import ExitStack
from typing import NamedTuple

import models
import report
import workloads
from measure import Entry, cold, take_turns
from report import amount, row

NAMES = [model.__name__ for model in models.MODELS]
OTHER_SIZES = [
    "recurrent:cell=GRU,width=100,layers=2,length=77,batch=13",
    "recurrent:width=256,length=64,batch=64",
    "attention:width=72,heads=3,layers=2,length=201,batch=5",
    "residual:widths=(10,22,37),side=33,colours=3,batch=19",
]
_SPEED, _SPARE_MEMORY, _FIRST_CALL, _EAGER_TIME = 1.5, 30e6, 3, 1.5  # the targets
_HEADS = (
    "Model",
    "PyTorch's step",
    f"Compiled step, and its speed (target {_SPEED}×)",
    f"Eager step, and its time over PyTorch's (at most {_EAGER_TIME}×)",
    f"Memory gained: ours, PyTorch's (at most {_SPARE_MEMORY / 1e6:.0f} MB more)",
    f"First call (under {_FIRST_CALL} s)",
)


class Start(NamedTuple):
    first: float
    gained: float
    losses: list[float]


def _entries(case: str, is_eager_timed: bool) -> dict[str, Entry]:
    entries: dict[str, Entry] = {"ours": ("ours", "model", case), "torch": ("torch", "model", case)}
    if case.startswith("residual"):  # PyTorch gets the better of its two layouts
        entries["torch, channels last"] = ("torch", "model", case, True)
    if is_eager_timed:
        entries["eager"] = ("ours", "model", case, False)
    return entries


def _marked(text: str, is_met: bool) -> str:
    return text + ", **missed**" * (not is_met)


def measure(case: str, is_eager_timed: bool, rounds: int) -> str:
    entries, starts, workers = _entries(case, is_eager_timed), {}, {}
    with ExitStack() as stack:
        for name, (who, *task) in entries.items():
            workers[name] = stack.enter_context(cold(who))
            starts[name] = Start(*workers[name].ask("first_steps", *task))
        for name, start in starts.items():
            pairs = zip(start.losses, starts["torch"].losses, strict=True)
            if not all(math.isclose(a, b, rel_tol=1e-3) for a, b in pairs):
                raise SystemExit(f"{case}: {name} computes something else: {starts}")
        best = take_turns(workers, {name: (name, *entries[name][1:]) for name in entries}, rounds)
    peer = min(seconds for name, seconds in best.items() if name.startswith("torch"))
    ours, speed, eager = starts["ours"], peer / best["ours"], best.get("eager", 0)
    theirs = min(start.gained for name, start in starts.items() if name.startswith("torch"))
    memory = f"{amount(ours.gained, 'B')}, {amount(theirs, 'B')}"
    return row(
        case.replace(",", ", ").replace(":", ": "),
        amount(peer),
        _marked(f"{amount(best['ours'])}, **{speed:.2f}×**", speed >= _SPEED),
        _marked(f"{amount(eager)}, {eager / peer:.2f}×", eager <= _EAGER_TIME * peer) * bool(eager),
        _marked(memory, ours.gained <= theirs + _SPARE_MEMORY),
        _marked(amount(ours.first), ours.first < _FIRST_CALL),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="NAME[:SIZE=N,...]", help=", ".join(NAMES))
    parser.add_argument("--quick", action="store_true", help="two rounds in place of eight")
    parser.add_argument("--no-eager", action="store_true", help="leave out the eager step")
    parser.add_argument("--write", action="store_true", help="measure all, and update the page")
    options = parser.parse_args()
    if options.write and (options.cases or options.quick or options.no_eager):
        parser.error("--write needs all the figures, from one full run")
    for case in options.cases:
        try:
            workloads.settings_of(case, models.MODELS, skipped=1)
        except ValueError as error:
            parser.error(str(error))
    machine = report.machine("numpy", "torch")
    print(machine)
    cases = options.cases or NAMES + OTHER_SIZES
    lines = (measure(case, not options.no_eager, 2 if options.quick else 8) for case in cases)
    table = report.shown(_HEADS, lines)
    if options.write:
        report.rewrite({"models machine": machine, "models": table})


if __name__ == "__main__":
    main()
