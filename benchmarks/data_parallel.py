"""One rank against two, beside PyTorch. `--write` puts the figures into docs/mpi.md.

pip install -e ".[bench,mpi]" mpich && python benchmarks/data_parallel.py --write
"""

from __future__ import annotations

import argparse
import json
import math
import os
import shutil
import subprocess
import sys
import tempfile
from importlib.metadata import version
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from report import DOCS, amount, machine, row, table
from workloads import NETWORKS

BATCH, TARGET = 2000, 1.6
WEIGHTS = sum((before + 1) * after for before, after in pairwise(NETWORKS["deep"][0]))
CONTENDERS = {"ours": "ours, compiled", "torch": "PyTorch, `DistributedDataParallel` on gloo"}
# Assumed for the estimate, not measured.
GIGABITS, LATENCY = (1, 10, 100), 50e-6
MACHINES = (10, 100, 1000)

Job = tuple[str, int, int]  # contender, ranks, rows in the global batch


def _run(job: Job, blocks: int) -> dict[str, float]:
    contender, ranks, rows = job
    launcher = shutil.which("mpiexec", path=Path(sys.executable).parent)
    if launcher is None:
        raise SystemExit("This needs MPICH's launcher beside Python: pip install mpich")
    script = Path(__file__).resolve().with_name("rank.py")
    command = [launcher, "-n", ranks, sys.executable, script, contender, rows, blocks]
    environment = {k: v for k, v in os.environ.items() if not k.startswith("OPENBLAS_")}
    environment |= dict.fromkeys(
        ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "AUTOGRAD_CORE_THREADS"), "1"
    )
    environment |= {"GLOO_SOCKET_IFNAME": "lo", "MPIEXEC_TIMEOUT": "300"}
    with tempfile.TemporaryDirectory() as folder:
        output = subprocess.check_output(list(map(str, command)), cwd=folder, env=environment)
    return json.loads(output)


def measure(rounds: int, blocks: int) -> dict[Job, float]:
    """Each job's best time for a step. All with the same batch must give the same loss."""
    jobs = [(who, ranks, BATCH) for who in CONTENDERS for ranks in (1, 2)]
    best = dict.fromkeys([*jobs, ("ours", 2, 2)], math.inf)
    losses: dict[int, float] = {}
    for _ in range(rounds):
        for job in best:
            found = _run(job, blocks)
            if not math.isclose(
                found["loss"], losses.setdefault(job[2], found["loss"]), rel_tol=1e-5
            ):
                raise SystemExit(f"{job} ends at the loss {found['loss']}, not {losses[job[2]]}")
            best[job] = min(best[job], found["seconds"])
    return best


def _table(heads: list[str], rows: list[list[str]]) -> str:
    return table(heads, [row(*cells) for cells in rows])


def measured(seconds: dict[Job, float]) -> str:
    rows = []
    for who, name in CONTENDERS.items():
        one, two = (seconds[who, ranks, BATCH] for ranks in (1, 2))
        target = f"{TARGET}×" + ", **missed**" * (one / two < TARGET) if who == "ours" else ""
        rows.append([name, amount(one), amount(two), f"**{one / two:.2f}×**", target])
    times = _table(["A step", "1 rank", "2 ranks", "Speed-up", "Target"], rows)
    setting = machine("numpy", "jax", "torch", "scikit-learn")
    return f"{times}\n\n{setting}\nMPICH {version('mpich')}, mpi4py {version('mpi4py')}."


class Cluster(NamedTuple):
    """The model of a step that docs/mpi.md explains. `compute` and `fixed` are in seconds."""

    compute: float
    fixed: float
    message_bytes: float
    bytes_a_second: float

    def exchange(self, machines: int) -> float:
        sending = 2 * (1 - 1 / machines) * self.message_bytes / self.bytes_a_second
        return sending + 2 * math.log2(machines) * LATENCY

    def speed_up(self, machines: int) -> float:
        return self.compute / (self.compute / machines + self.fixed + self.exchange(machines))

    def last_that_pays(self) -> str:
        """The most machines that are each worth at least half of one alone."""
        counts = range(2, MACHINES[-1] + 1)
        last = max((n for n in counts if self.speed_up(n) >= n / 2), default=1)
        return f"{last:,}" + " or more" * (last == MACHINES[-1])


def estimate(seconds: dict[Job, float]) -> str:
    compute, fixed = seconds["ours", 1, BATCH], seconds["ours", 2, 2]
    rows = []
    for weights, cores, batch in (WEIGHTS, 1, BATCH), (10**9, 16, BATCH), (10**9, 16, 200_000):
        scale = weights / WEIGHTS / cores
        for gigabits in GIGABITS:
            cluster = Cluster(
                compute * scale * batch / BATCH, fixed * scale, 4 * weights, gigabits * 1e9 / 8
            )
            case = [f"{weights:,}", str(cores), f"{batch:,}", f"{gigabits} Gbit/s"]
            gains = [f"{cluster.speed_up(n):.{int(cluster.speed_up(n) < 10)}f}×" for n in MACHINES]
            rows.append([*case, *gains, f"**{cluster.last_that_pays()}**"])
    heads = ["Weights", "Cores each", "Batch", "Network", *(f"{n:,} machines" for n in MACHINES)]
    # The rows that 16 cores compute in the time that 10 Gbit/s takes to send the message twice.
    least_rows = 2 * 4 * WEIGHTS / (10e9 / 8) / (compute / BATCH / 16)
    return (
        f"Measured: C = {amount(compute)}, F = {amount(fixed)} and "
        f"M = {amount(4 * WEIGHTS, 'B')}. Assumed: L = {amount(LATENCY)}. Estimated speed-up "
        f"over one machine:\n\n{_table([*heads, 'Pays up to'], rows)}\n\n"
        f"A machine of 16 such cores on 10 Gbit/s needs about {round(least_rows, -1):,.0f} rows of "
        "each batch to compute for as long as it\nexchanges, however many weights there are. So "
        f"1,000 of them need a batch of about {least_rows / 1000:.1f} million rows."
    )


def write(parts: dict[str, str]) -> None:
    page = DOCS / "mpi.md"
    text = page.read_text(encoding="utf-8")
    for name, part in parts.items():
        before, rest = text.split(f"<!-- {name} -->")
        text = f"{before}<!-- {name} -->\n{part}\n<!-- end -->{rest.split('<!-- end -->', 1)[1]}"
    page.write_text(text, encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--quick", action="store_true", help="one short round, to see that it runs")
    choice.add_argument("--write", action="store_true", help="update the page")
    options = parser.parse_args()
    seconds = measure(rounds=1, blocks=1) if options.quick else measure(rounds=4, blocks=4)
    parts = {"measured": measured(seconds), "estimate": estimate(seconds)}
    print(*parts.values(), sep="\n\n")
    if options.write:
        write(parts)


if __name__ == "__main__":
    main()
