"""A program as CUDA graphs. Tensors stay on the host, and cross once each way in a call."""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...._ops.attention import WHOLE_EQUATIONS
from ...._ops.results import each
from ...memory import View
from ...passes.convolutions import lower_convolutions
from ...passes.expand import expand
from ...passes.plan import plan
from ...passes.schedule import Step
from ...passes.split_complex import split_complex
from ...passes.split_forms import COMMON_FORMS
from ...program import Program
from ..interpreter import Interpreter, Runner, evaluate
from . import device
from .kernels import has_kernel
from .products import Gemm
from .source import generate

_LONGEST_GROUP = 64


class CudaGraph:
    backend = "cuda"

    def __init__(self, program: Program) -> None:
        device.require()  # fail before the work if there is none
        self.program = program
        lowered = lower_convolutions(split_complex(program, COMMON_FORMS))
        self.plan = plan(expand(lowered, WHOLE_EQUATIONS), _LONGEST_GROUP, has_kernel)
        self.generated = generate(self.plan)
        self.source = self.generated.text
        self.module = device.load(self.source)

    def runner(self) -> Runner:
        return _CudaRunner(self)


class _CudaRunner:
    def __init__(self, graph: CudaGraph) -> None:
        self.program, self.module, self.stream = graph.plan.program, graph.module, device.Stream()
        self.failed, self.reference = graph.generated.failed, Interpreter(graph.program)
        self.arrays: dict[int, Any] = {}
        self.memory = {slot: self.stream.allocate(n) for slot, n in graph.generated.sizes.items()}
        self.stream.upload(self.memory[self.program.slots], graph.plan.constants)
        self.stretches: list[Callable[[], None]] = []
        self.has_host_steps = Step in map(type, graph.generated.calls)
        for on_host, group in itertools.groupby(graph.generated.calls, lambda c: type(c) is Step):
            calls: list[Any] = list(group)
            if on_host:
                self.stretches += [partial(self.on_host, step) for step in calls]
            else:
                self.stretches.append(self.stream.capture(partial(self.enqueue, calls)))

    def bind(self, slot: int, array: NDArray[Any]) -> None:
        self.arrays[slot] = weakref.ref(array)

    def run(self, times: int) -> None:
        """The host's arrays change only once the device has reported that no check failed."""
        if self.has_host_steps and times > 1:  # one may raise, and the steps before it must count
            for _ in range(times):
                self.run(1)
            return
        flag = np.zeros((), self.failed.dtype)
        self.stream.upload(self.address(self.failed), flag)
        for slot in self.program.inputs:
            self.stream.upload(self.memory[slot], self.arrays[slot]())
        for _ in range(times):
            for stretch in self.stretches:
                stretch()
        self.stream.download(self.address(self.failed), flag)
        if flag:  # NumPy repeats the work, and raises the error that the eager call would
            replay = self.reference.runner()
            for slot, array in self.arrays.items():
                replay.bind(slot, array())
            return replay.run(times)
        for slot in self.program.outputs:
            self.stream.download(self.memory[slot], self.arrays[slot]())

    def address(self, view: View) -> int:
        slot, offset = view.start
        return self.memory[slot] + offset

    def enqueue(self, calls: list[Any]) -> None:
        for call in calls:
            addresses = [self.address(view) for view in call.arguments]
            if isinstance(call, Gemm):
                self.stream.multiply(call, addresses)
            else:
                self.stream.launch(self.module, call.name, call.blocks, addresses)

    def on_host(self, step: Step) -> None:
        results = evaluate(step.values[0], [self.fetched(view) for view in step.reads])
        for view, result in zip(step.writes, each(results), strict=True):
            if result.size:
                self.stream.upload(self.address(view), np.ascontiguousarray(result))

    def fetched(self, view: View) -> NDArray[Any]:
        buffer = view.buffer
        whole = np.empty(buffer.size, buffer.dtype)
        if view.size:
            self.stream.download(self.address(view._replace(offset=0)), whole)
        return view.over(whole, 0)
