"""A function that is ready to be scheduled, and the slots of memory that it reads and writes."""

from __future__ import annotations

from collections.abc import Iterable

from .._ir.function import Function


class Program:
    """Each input and output of `function` has a numbered slot. Unused inputs are left out.

    A slot in `state` outlives the call, and may be both read and written. If the program
    `is_atomic`, such a slot is not written until nothing can fail any more.
    """

    def __init__(
        self,
        function: Function,
        inputs: Iterable[int],
        outputs: Iterable[int],
        state: set[int],
        is_atomic: bool = True,
    ) -> None:
        self.function, self.values = function, function.values
        self.state, self.is_atomic = state, is_atomic
        self.input_slots = list(inputs)
        self.outputs = dict(zip(outputs, function.outputs, strict=True))
        used = {*function.outputs, *(x for value in function.values for x in value.inputs)}
        pairs = zip(self.input_slots, function.inputs, strict=True)
        self.inputs = {slot: value for slot, value in pairs if value in used}
        self.slots = max([-1, *self.input_slots, *self.outputs]) + 1

    def with_function(self, function: Function) -> Program:
        """A rewritten function on the same slots."""
        return Program(function, self.input_slots, self.outputs, self.state, self.is_atomic)
