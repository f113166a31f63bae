"""The NumPy back end: the oracle for the others, and the fallback where there is no compiler."""

from __future__ import annotations

import weakref
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from ..program import Program, Value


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
    assert value.op is not None
    with np.errstate(all="ignore"):
        result = np.asarray(value.op.value(*operands, **value.params))
    if result.shape != value.shape:
        raise ValueError(
            f"{value.op.name} gave shape {result.shape}, but {value.shape} when it was compiled. "
            "Under ag.jit, shapes cannot depend on the data: call it outside."
        )
    return result.astype(value.dtype, copy=False)


class Replay:
    backend = "numpy"

    def __init__(self, program: Program) -> None:
        self.program = program
        last_use = {source: value for value in program.values for source in value.inputs}
        self.finished: dict[Value, list[Value]] = {}
        for source in last_use.keys() - set(program.outputs.values()):
            self.finished.setdefault(last_use[source], []).append(source)

    @property
    def source(self) -> str:
        return self.program.listing()

    def runner(self) -> Runner:
        return _ReplayRunner(self)


class _ReplayRunner:
    def __init__(self, replay: Replay) -> None:
        self.replay = replay
        self.arrays: dict[int, Any] = {}

    def bind(self, slot: int, array: NDArray[Any]) -> None:
        self.arrays[slot] = weakref.ref(array)

    def run(self, times: int) -> None:
        program = self.replay.program
        for _ in range(times):
            known = {value: self.arrays[slot]() for slot, value in program.inputs.items()}
            for value in program.values:
                if value.op is not None:
                    known[value] = evaluate(value, [known[source] for source in value.inputs])
                elif value.data is not None:
                    same = value.data.shape == value.shape
                    known[value] = value.data if same else np.broadcast_to(value.data, value.shape)
                for source in self.replay.finished.get(value, ()):
                    del known[source]
            # Copied first, since a result may be a view of state that is about to be overwritten.
            results = {slot: known[value].copy() for slot, value in program.outputs.items()}
            for slot, result in results.items():
                self.arrays[slot]()[...] = result
