"""A function that is ready to be scheduled, and the slots of memory that it reads and writes."""

from collections.abc import Iterable

from .._ir.function import Function


class Program:
    """Each input and output of `function` has a numbered slot. Unused inputs are left out.

    A slot in `state` outlives the call. It may be both read and written, and must not be written
    until nothing can fail any more.
    """

    def __init__(
        self, function: Function, inputs: Iterable[int], outputs: Iterable[int], state: set[int]
    ) -> None:
        self.function, self.values, self.state = function, function.values, state
        self.input_slots = list(inputs)
        self.outputs = dict(zip(outputs, function.outputs, strict=True))
        used = {*function.outputs, *(x for value in function.values for x in value.inputs)}
        pairs = zip(self.input_slots, function.inputs, strict=True)
        self.inputs = {slot: value for slot, value in pairs if value in used}
        self.slots = max([-1, *self.input_slots, *self.outputs]) + 1
