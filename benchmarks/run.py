"""Measures this library against its peers. `--write` puts the figures into docs/performance.md.

pip install -e ".[bench]" && python benchmarks/run.py --write
"""

from __future__ import annotations

import argparse
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack

import report
import workloads
from measure import Entry, Worker, alone, race
from report import Figure, Race
from workloads import LARGE, SCALAR_ROUNDS, SMALL

Workers = dict[str, Worker]
_PATIENCE = 60  # seconds; JAX can take many minutes to compile a long Python loop


def _race(
    workers: Workers,
    work: str,
    target: float | None,
    entries: dict[str, Entry],
    tolerance: float = 1e-4,
) -> Race:
    return Race(work, target, race(workers, entries, tolerance))


def steps(workers: Workers) -> Iterator[Race]:
    targets = dict.fromkeys(SMALL, 4.0) | dict.fromkeys(LARGE, 1.2) | {"conv": 1.0, "odd": None}
    for name, target in targets.items():
        entries = {
            "ours": ("ours", "step", name),
            "JAX `jit`": ("jax", "step", name),
            "PyTorch eager": ("torch", "eager_step", name),
            "`torch.compile`": ("torch", "step", name),
        }
        yield _race(workers, f"compiled step, {name}", target, entries)
    for name in LARGE:
        entries = {
            "ours": ("ours", "step", name),
            "NumPy's products alone": ("others", "products", name),
        }
        yield _race(workers, f"step against its products, {name}", 0.8, entries, float("inf"))


def fits(workers: Workers) -> Iterator[Race]:
    for name in SMALL:
        in_order = {who: (who, "epoch", name, False) for who in ("ours", "jax")}
        race(workers, in_order, 1e-4)  # only to check that they agree; ours is then timed shuffling
        entries = {"ours": ("ours", "epoch", name), "JAX `lax.scan`": ("jax", "epoch", name)}
        yield _race(workers, f"`nn.fit`, one epoch, {name}", 2.0, entries, 0.05)
    for defaults, label in ((False, "the digits network"), (True, "default settings")):
        entries = {"ours": ("ours", "estimator", defaults)}
        entries["scikit-learn"] = "others", "estimator", defaults
        yield _race(workers, f"`MLPClassifier.fit`, {label}", 10.0, entries, 0.02)


def eager(workers: Workers) -> Iterator[Race]:
    for name in SMALL:
        entries = {
            "ours": ("ours", "eager_step", name),
            "PyTorch eager": ("torch", "eager_step", name),
        }
        yield _race(workers, f"eager step, {name}", 1.5, entries)
    ours, compiled = (("ours", kind, SCALAR_ROUNDS) for kind in ("scalars", "compiled_scalars"))
    torch, micrograd = ((who, "scalars", SCALAR_ROUNDS) for who in ("torch", "others"))
    yield _race(workers, "eager scalar graph", 1.5, {"ours": ours, "PyTorch eager": torch})
    yield _race(workers, "eager scalar graph", None, {"ours": ours, "micrograd": micrograd})
    yield _race(workers, "compiled scalar graph", 100.0, {"ours": compiled, "micrograd": micrograd})


def science(workers: Workers) -> Iterator[Race]:
    entries = {"ours": ("ours", "simulation"), "JAX `lax.scan`": ("jax", "simulation")}
    yield _race(workers, "gradient of a simulation", 1.0, entries, 1e-3)
    entries = {"ours": ("ours", "per_example"), "JAX `jit`": ("jax", "per_example")}
    yield _race(workers, "per-example gradients", 1.0, entries)


def _first_calls(entry: Entry, tries: int = 3) -> tuple[float, float]:
    """With an empty cache and with a filled one, each in a fresh process."""
    times = []
    for _ in range(tries):
        with tempfile.TemporaryDirectory() as cache:
            times.append([alone("start", entry, AUTOGRAD_CORE_CACHE=cache)["first"] for _ in "cw"])
    cold, warm = map(min, zip(*times, strict=True))
    return cold, warm


def start_up(workers: Workers) -> Iterator[Figure]:
    for name in SMALL:
        cold, warm = _first_calls(("ours", "step", name))
        yield Figure(f"first call, {name}, cold cache", cold, "s", 0.5)
        yield Figure(f"first call, {name}, warm cache", warm, "s", 0.03)
    imports = report.import_ratio()
    yield Figure("import of all three packages, over NumPy's", imports, "×", 2)


def unrolled(workers: Workers) -> Iterator[Figure]:
    try:
        with Worker("jax") as worker:
            jax = worker.ask("start", "unrolled_simulation", patience=_PATIENCE)["first"]
        limit = "the limit is JAX's"
    except TimeoutError:
        jax, limit = _PATIENCE, "JAX's was stopped unfinished at the limit"
    cold, _ = _first_calls(("ours", "simulation"), tries=1)
    yield Figure(f"first call, simulation, cold cache; {limit}", cold, "s", jax)


def memory(workers: Workers) -> Iterator[Figure]:
    ours = alone("peak_memory", ("ours", "step", "deep"))
    torch = alone("peak_memory", ("torch", "eager_step", "deep"))
    yield Figure("peak memory, deep; the limit is half of PyTorch's", ours, "B", torch / 2)
    for label, kind in (("compiled", "step"), ("eager", "eager_step")):
        grown = alone("growth", ("ours", kind, "encoder"))
        yield Figure(f"memory gained over 100,000 {label} steps", grown, "B", 1e6)
    for label, compiled in (("eager", False), ("compiled", True)):
        for steps in (500, 5000):
            gained = alone("peak_gained", ("ours", "stencil", compiled, steps))
            work = f"peak memory gained, {label} gradient of {steps:,} stencil steps"
            yield Figure(work, gained, "B", 80e3 * steps)


def backstop(workers: Workers) -> Iterator[Figure]:
    for is_guarded, label in ((True, ""), (False, " that reads something no guard sees")):
        for name in ("encoder", "mnist"):
            share = alone("backstop_share", ("ours", "step", name, True, is_guarded))
            yield Figure(f"backstop's share of a long run, {name} step{label}", share, "%", 0.02)


def scaling(workers: Workers) -> Iterator[report.Scaling]:
    cases: dict[str, Entry] = {n: ("ours", "step", n) for n in workloads.NETWORKS if "mnist" in n}
    for kind, label in (("scalars", "eager"), ("compiled_scalars", "compiled")):
        cases[f"{label} scalar graph"] = ("ours", kind, SCALAR_ROUNDS)
        cases[f"{label} scalar graph, length ×10"] = ("ours", kind, 10 * SCALAR_ROUNDS)
    for work, entry in cases.items():
        with (
            tempfile.TemporaryDirectory() as cache,
            Worker("ours", AUTOGRAD_CORE_CACHE=cache) as worker,
        ):
            first = worker.ask("start", *entry[1:])["first"]
            each = min(worker.ask("speed", *entry[1:]) for _ in range(3))
            yield report.Scaling(work, each, first, worker.ask("peak_memory", *entry[1:]))


GROUPS: list[Callable[[Workers], Iterator[report.Row]]] = [
    steps, fits, eager, science, start_up, unrolled, memory, backstop, scaling
]  # fmt: skip


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=[group.__name__ for group in GROUPS])
    parser.add_argument("--write", action="store_true", help="update the page and its chart")
    options = parser.parse_args()
    if options.only and options.write:
        parser.error("--write needs all the figures, from one run")
    rows = []
    with ExitStack() as stack:
        workers = {
            who: stack.enter_context(Worker(who)) for who in ("ours", "jax", "torch", "others")
        }
        for group in GROUPS:
            for row in group(workers) if not options.only or group.__name__ in options.only else ():
                print(row.line(), flush=True)
                rows.append(row)
    if options.write:
        report.write(rows)


if __name__ == "__main__":
    main()
