"""Times this checkout beside another one, to show that a change made nothing slower.

git worktree add ../before main~1 && python benchmarks/compare.py ../before
"""

import argparse
import tempfile
from pathlib import Path

from measure import Worker, alone, race
from workloads import LARGE, SCALAR_ROUNDS, SMALL

TASKS = [
    *(("step", name) for name in (*SMALL, *LARGE, "conv", "odd")),
    *(("epoch", name) for name in SMALL),
    *(("estimator", defaults) for defaults in (False, True)),
    *(("eager_step", name) for name in (*SMALL, "mnist", "conv")),
    *((kind, SCALAR_ROUNDS) for kind in ("scalars", "compiled_scalars")),
    ("simulation",),
    ("per_example",),
]
FIRST_CALLS = [*(("step", name) for name in SMALL), ("simulation",)]


def show(label: str, seconds: dict[str, float]) -> None:
    ours, other = seconds["ours"], seconds["other"]
    print(f"{label:38}{ours * 1e6:12.1f} µs{other * 1e6:12.1f} µs{other / ours:8.2f}×", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--only", default="", help="the tasks whose name contains this")
    options = parser.parse_args()
    paths = {
        "ours": str(Path(__file__).resolve().parents[1]),
        "other": str(options.checkout.resolve()),
    }
    print(f"{'':38}{'this':>15}{'the other':>15}{'speed':>9}")
    with (
        Worker("ours", PYTHONPATH=paths["ours"]) as ours,
        Worker("ours", PYTHONPATH=paths["other"]) as other,
    ):
        workers = {"ours": ours, "other": other}
        for task in TASKS:
            if options.only in (label := " ".join(map(str, task))):
                show(label, race(workers, {who: (who, *task) for who in workers}, 0.05))
    for task in FIRST_CALLS:
        if options.only in (label := "first call, " + " ".join(task)):
            rounds = [
                {who: _first_calls(task, path) for who, path in paths.items()} for _ in range(3)
            ]
            for place, cache in enumerate(("cold", "warm")):
                show(
                    f"{label}, {cache}", {who: min(r[who][place] for r in rounds) for who in paths}
                )


def _first_calls(task: tuple[str, ...], path: str) -> list[float]:
    with tempfile.TemporaryDirectory() as cache:
        environment = {"PYTHONPATH": path, "AUTOGRAD_CORE_CACHE": cache}
        return [alone("start", ("ours", *task), **environment)["first"] for _ in range(2)]


if __name__ == "__main__":
    main()
