"""The NumPy back end. The others are tested against it, and it serves where no compiler does."""

from __future__ import annotations

import weakref
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from ..._core import is_complex
from ..._ir.function import Value, on_arrays
from ..._ops.results import each, packed_like
from ..program import Program


class Runner(Protocol):
    """Runs a program on the C-contiguous arrays bound to its slots, for one thread at a time."""

    def bind(self, slot: int, array: NDArray[Any]) -> None:
        """Use `array` from now on. The caller keeps it alive; the runner holds no reference."""

    def run(self, times: int) -> None: ...


class Executable(Protocol):
    backend: str

    @property
    def source(self) -> str: ...

    def runner(self) -> Runner: ...


def evaluate(value: Value, operands: list[Any]) -> Any:
    """One operation through NumPy."""
    with np.errstate(all="ignore"):
        found = on_arrays(value, operands)
    results = []
    for result, spec in zip(map(np.asarray, each(found)), each(value.spec), strict=True):
        if result.shape != spec.shape:
            raise ValueError(
                f"{value.op.name} gave shape {result.shape}, but {spec.shape} when it was "
                "compiled. Under ag.jit, shapes cannot depend on the data: call it outside."
            )
        if is_complex(result.dtype) and not is_complex(spec.dtype):
            raise TypeError(
                f"{value.op.name} gave {result.dtype}, but {spec.dtype} when it was compiled. "
                "Under ag.jit, types cannot depend on the data: make its result always complex."
            )
        results.append(result.astype(spec.dtype, copy=False))
    return packed_like(found, results)


class Interpreter:
    backend = "numpy"

    def __init__(self, program: Program) -> None:
        self.program = program

    @property
    def source(self) -> str:
        return f"{self.program.function}\n"

    def runner(self) -> Runner:
        return _InterpreterRunner(self.program)


class _InterpreterRunner:
    def __init__(self, program: Program) -> None:
        self.program = program
        self.arrays: dict[int, Any] = {}

    def bind(self, slot: int, array: NDArray[Any]) -> None:
        self.arrays[slot] = weakref.ref(array)

    def run(self, times: int) -> None:
        program, arrays = self.program, self.arrays
        args = [arrays[slot]() if slot in program.inputs else None for slot in program.input_slots]
        for _ in range(times):
            # Copied first, since a result may be a view of state that is about to be overwritten.
            results = [result.copy() for result in program.function.run(args, evaluate)]
            for slot, result in zip(program.outputs, results, strict=True):
                arrays[slot]()[...] = result
