"""One step of a loop, or the function of a branch or a checkpoint, as a graph of nodes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from .._core import Array, Node, Primitive
from .._ir.function import Value
from .._numpy_api.labels import Call
from .._ops.shape_rules import like_first
from .._transforms.control.branch import Branch
from .blocks import BlockSnapshot, bookkeeping, first_shared, is_like_stream
from .replay import Replay

# These stand where the two branches of a `cond` meet, and at the end of the one that was taken.
choose = Primitive("cond", lambda test, a, b: a if test else b, like_first, builtin=False)
taken = Primitive("cond", lambda test, a: a, like_first, lambda g, *_: (None, g), builtin=False)


class Inside(Replay):
    """The graph inside the block `node` of `outside`.

    `values` are the arguments of its function, and `tracked` flags those that need a gradient.
    Without them, only the constants are true. `inputs` has a node for each input of `node`, `args`
    and `results` are those of the function, and `outputs` has the user's results by index.
    """

    def __init__(
        self,
        node: Node,
        outside: BlockSnapshot,
        within: Replay | None,
        values: Sequence[Array] | None = None,
        tracked: Sequence[bool] | None = None,
        known: Mapping[Value, Array] | None = None,
    ) -> None:
        super().__init__(node, within, values is not None, known)
        op, whole = node.op, outside.blocks[node]
        given = values or [np.False_] * isinstance(op, Branch) + op.functions[0].inputs
        tracked = tracked or [False] * len(given)
        self.args = args = list(map(self.input, given, tracked, range(len(given))))
        self.inputs = [args[at] for at in whole.places]
        self._outside, self._unprepared = outside, dict[Node, Node]()
        if whole.draws:
            at = next(at for at, x in enumerate(args) if is_like_stream(x.value))
            self.stream.value, args[at] = args[at].value, self.stream
        shared: dict[Node, Node] = {}
        for position, (at, source) in enumerate(zip(whole.places, node.inputs, strict=True)):
            if at < first_shared(op):
                continue
            # A value that enters both as it is and prepared for a call is still one input.
            steps = whole.prepared.get(position, [])
            if source not in shared:
                shared[source] = self.input(source.value, tracked[at], at) if steps else args[at]
            args[at] = self.inputs[position] = shared[source]
            if steps:
                self._unprepared[source] = args[at]
            for step in steps:
                args[at] = self.apply(step.op, [args[at]], step.params, step.value, step.serial)
                args[at].call = step.call
        is_branch = isinstance(op, Branch)
        self.results = self._branches(op) if is_branch else self.run(op.functions[0], args)
        outputs = [*self.results]
        if bookkeeping(op):
            outputs[1] = outputs[0]  # the test stands for the count of the steps
        self.outputs = {
            n: y for n, y in enumerate(outputs) if not (whole.draws and is_like_stream(y.value))
        }

    def graph(self) -> BlockSnapshot:
        """The graph behind the inputs and the outputs."""
        for serial, node in self._outside.by_serial.items() if self._unprepared else ():
            if node in self._unprepared:
                self.aliases.setdefault(serial, self._unprepared[node])
        return self.snapshot([*self.inputs, *self.outputs.values()])

    def _branches(self, op: Branch) -> list[Node]:
        test, *args = self.args
        choices = [bool(test.value)] if self.has_values else [True, False]
        branches = [
            self.run(op.functions[choice], args, Call(f"if {choice}".lower(), True, None))
            for choice in choices
        ]
        meeting = taken if self.has_values else choose
        return [
            self.apply(meeting, [test, *ends], {}, ends[0].value, ("result", index))
            for index, ends in enumerate(zip(*branches, strict=True))
        ]
