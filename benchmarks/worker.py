"""One contender's process. It reads a JSON request on each line, and answers with one."""

from __future__ import annotations

import functools
import importlib
import json
import sys
import time
from pathlib import Path
from typing import Any

from workloads import Task

ROUND_SECONDS = 0.05


@functools.cache
def _task(function: str, *args: Any) -> Task:
    return getattr(importlib.import_module(f"with_{sys.argv[1]}"), function)(*args)


def _seconds(task: Task, calls: int) -> float:
    once, start = task.once, time.perf_counter()
    for _ in range(calls):
        last = once()
    stop = time.perf_counter()
    if sys.argv[1] == "jax":  # which returns before its work is done
        sys.modules["jax"].block_until_ready(last)
        stop = time.perf_counter()
    return (stop - start) / calls


def start(task: Task) -> dict[str, float]:
    """The time of the first call, and the result of the third, to compare with the others'."""
    first = _seconds(task, 1)
    task.once()
    return {"first": first, "result": task.read(task.once())}


def first_calls(task: Task) -> tuple[float, float]:
    """The time of the first call, and the peak memory of the process after two more."""
    first = _seconds(task, 1)
    _seconds(task, 2)
    return first, _status("VmHWM")


def first_steps(task: Task) -> tuple[float, float, list[float]]:
    """The time of the first call, the most bytes that five calls add, and their results."""
    before, started = _status("VmRSS"), time.perf_counter()
    results = [task.read(task.once())]
    first = time.perf_counter() - started
    results += [task.read(task.once()) for _ in range(4)]
    return first, _status("VmHWM") - before, results


def result(task: Task) -> Any:
    return task.read(task.once())


def speed(task: Task) -> float:
    calls = 1
    while (each := _seconds(task, calls)) * calls < ROUND_SECONDS / 5:  # also warms it up
        calls *= 3
    calls = max(int(ROUND_SECONDS / each), 1)
    return min(_seconds(task, calls) for _ in range(3))


def peak_memory(task: Task) -> float:
    _seconds(task, 20)
    return _status("VmHWM")


def peak_gained(task: Task) -> float:
    """The most bytes that the first calls add to the process, compiling included."""
    before = _status("VmRSS")
    _seconds(task, 2)
    return _status("VmHWM") - before


def growth(task: Task) -> float:
    """The bytes that 100,000 calls add to the process."""
    _seconds(task, 2000)
    before = _status("VmRSS")
    _seconds(task, 100_000)
    return _status("VmRSS") - before


def backstop_share(task: Task) -> float:
    """The share of a run of about five seconds that `jit` spends on tracing again."""
    from autograd_core._jit.backstop import Backstop

    check, spent = Backstop.check, []

    def timed(*args: Any) -> Any:
        started = time.perf_counter()
        difference = check(*args)
        spent.append(time.perf_counter() - started)
        return difference

    calls = int(5 / speed(task))
    Backstop.check = timed
    total = _seconds(task, calls) * calls
    return sum(spent) / total


def _status(field: str) -> float:
    """From Linux, as `getrusage` would report the parent's peak if that was higher."""
    lines = Path("/proc/self/status").read_text().splitlines()
    return 1024 * float(next(line for line in lines if line.startswith(field)).split()[1])


if __name__ == "__main__":
    for line in sys.stdin:
        measure, *task = json.loads(line)
        if measure == "start":  # from the first weights, even if an earlier race trained them
            _task.cache_clear()
        print(json.dumps(globals()[measure](_task(*task))), flush=True)
