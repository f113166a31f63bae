"""A program as a loaded C library, and the memory that it runs in."""

from __future__ import annotations

import ctypes
import functools
import math
import weakref
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...._ops.matmul import matmul
from ...._ops.results import each
from ...._transforms.call_out import CallOut
from ...memory import View
from ...passes.fuse import fuse
from ...passes.plan import Plan, plan
from ...passes.schedule import Schedule, Step
from ...program import Program
from ...storage import SANITIZE, allocate
from ..interpreter import Runner, evaluate
from .build import compiler, library
from .lowerings import has_kernel
from .machine import thread_count
from .own_code import require_compiling
from .source import Source, TooLongError, generate
from .thread_tuner import ThreadTuner

_LONGEST_GROUP = 64
_MOST_WEIGHT = 12_000  # a few seconds of compiling
# Converting these on every call, as `argtypes` does, would take as long as a tiny step.
_long = ctypes.c_long.from_param
_ZERO, _ONE = _long(0), _long(1)


class Native:
    backend = "c"

    def __init__(self, program: Program) -> None:
        compiler()  # fail before the work if there is none
        try:
            self.plan, source = _generate(program, _LONGEST_GROUP, _MOST_WEIGHT)
        except TooLongError:
            # Without fusion or inlined constants, even a very long graph needs only a few kernels.
            self.plan, source = _generate(program, 1, math.inf)
        require_compiling(source.own)
        self.source = source.text
        self.function = library(source.text)["run"]
        self.function.restype = ctypes.c_long
        self.table = np.array(source.table, np.int64)
        self.pool = _thread_pool() if source.is_threaded else []

    def runner(self) -> Runner:
        return _NativeRunner(self)


def _generate(program: Program, longest: int, most_weight: float) -> tuple[Plan, Source]:
    planned = plan(
        program, Schedule(program, fuse(program, longest), has_kernel), share=not SANITIZE
    )
    return planned, generate(planned, longest > 1, most_weight)


@functools.cache
def _thread_pool() -> list[int | None]:
    """The addresses of the functions that run a kernel's parts: alone, and on threads."""
    pool = library(Path(__file__).with_name("threads.h").read_text(encoding="utf-8"))
    pool.set_up(ctypes.c_long(thread_count()))
    return [ctypes.cast(f, ctypes.c_void_p).value for f in (pool.in_turn, pool.in_parallel)]


class _NativeRunner:
    def __init__(self, native: Native) -> None:
        self.steps, self.function = native.plan.steps, native.function
        self.has_host_steps = any(step.kind == "host" for step in self.steps)
        scratch = [allocate((size,), np.uint8) for size in native.plan.scratch]
        self.own = [native.plan.constants, *scratch, native.table]
        first = native.plan.program.slots
        self.memory = (ctypes.c_void_p * (first + len(self.own) + 1))()
        self.pool, self.tuner = native.pool, ThreadTuner()
        self.address = ctypes.byref(self.memory)
        self.arrays: dict[int | None, Any] = {}
        for slot, array in enumerate(self.own, first):
            self.bind(slot, array)

    def bind(self, slot: int, array: NDArray[Any]) -> None:
        self.arrays[slot] = weakref.ref(array)
        self.memory[slot] = array.ctypes.data

    def run(self, times: int) -> None:
        if self.pool:
            self.tuner.run(times, self.run_steps)
        elif self.has_host_steps or times > 1:
            self.run_steps(times)
        elif stop := self.function(self.address, _ZERO, _ONE):
            self.resume(stop)

    def run_steps(self, times: int, is_threaded: bool = False) -> None:
        if self.pool:
            self.memory[-1] = self.pool[is_threaded]
        if self.has_host_steps:
            for _ in range(times):
                self.resume(self.function(self.address, _ZERO, _ONE))
        elif stop := self.function(self.address, _ZERO, _long(times)):
            self.resume(stop)

    def resume(self, stop: int) -> None:
        while stop:
            step = self.steps[stop - 1]
            self.on_host(step)  # a failed check raises the eager call's error here
            if step.kind != "host":
                raise ValueError("an index array changed while a compiled call was reading it.")
            stop = self.function(self.address, _long(stop), _ONE)

    def on_host(self, step: Step) -> None:
        operands = [self.array(view) for view in step.reads]
        (value,), targets = step.values, [self.array(view) for view in step.writes]
        if value.op is matmul:  # these two can write their result in place
            with np.errstate(all="ignore"):
                matmul.value(*operands, out=targets[0])
        elif isinstance(value.op, CallOut):
            value.op.value(*operands, out=targets[0])
        else:
            for target, result in zip(targets, each(evaluate(value, operands)), strict=True):
                target[...] = result

    def array(self, view: View) -> NDArray[Any]:
        memory = self.arrays[view.buffer.slot]() if view.size else self.own[0]
        return view.over(memory, view.buffer.offset)
