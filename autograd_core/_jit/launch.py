"""One compiled trace, and the call that connects it to the caller's arrays and tensors."""

from __future__ import annotations

import math
from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from .._compiler.backends.interpreter import Executable
from .._compiler.passes.nested import optimize
from .._compiler.program import Program
from .._compiler.storage import allocate
from .._core import Node, wrap
from .._ir.tree import Structure, unflatten
from .._mutation.writes import write
from .._numpy_api.array_tensor import ArrayTensor, holding
from .._numpy_api.tensor import Tensor
from .._transforms.call_out import CallOut
from .arguments import PLAIN, SCOPES, TRACKED, Arguments, role_of
from .binding import Binding, Port, State, repoint
from .fingerprint import Fingerprint
from .guard import Guard
from .trace import Trace, Use

NO_MATCH = object()  # what a call gives when it does not fit, and so has done nothing
_COPIED_BYTES = 1 << 14  # for a smaller array, copying is quicker than finding its address


class _Parts(NamedTuple):
    """A constant result that each call puts together anew."""

    leaves: list[Any]
    structure: Structure


class Launcher:
    executable: Executable
    guard: Guard
    fingerprint: Fingerprint
    is_reusable: bool
    may_handle_errors: bool
    had_data: bool

    def __init__(self, trace: Trace, result_class: type[Tensor] | None) -> None:
        self.workspaces: list[Workspace] = []  # one for each call that is running at the same time
        inputs: dict[int, Node] = {}
        outputs: dict[int, Node] = {}
        self._slots = 0

        def state(use: Use) -> State:
            before = after = None if use.before is None else self._port(use.before, inputs)
            if use.is_written:
                slot = None if before is None else before.slot
                after = None if use.after is None else self._port(use.after, outputs, slot)
            return State(use.tensor, use.is_read, before, use.is_written, after)

        self.values, self.grads = list(map(state, trace.values)), list(map(state, trace.grads))
        # Holding these nodes also keeps other compiled code from overwriting their memory.
        self._constants = [(use.tensor, use.constant) for use in trace.values if use.constant]
        state_slots = set(range(self._slots))
        self.data = [self._port(node, inputs) for node in trace.data]
        self.assigned = {i: self._port(node, outputs) for i, node in trace.assigned.items()}
        self.assigned_grads = {
            i: node and self._port(node, outputs) for i, node in trace.assigned_grads.items()
        }
        self.results = [self._port(x, outputs) if isinstance(x, Node) else x for x in trace.results]
        self.structure, self.result_class = trace.structure, result_class
        for i, parts in trace.made.items():
            self.results[i] = _Parts(*parts)
        self.numbers = [i for i in trace.numbers if role_of(trace.results[i]) is PLAIN]
        self._function = trace.function(inputs.values(), outputs.values())
        self._slots_of = list(inputs), list(outputs), state_slots

        # Whether a call leaves the outside tensors with the roles and types that the next needs.
        self.leaves_state_alike = all(
            _kind(s.before) == _kind(s.after) for s in self.values
        ) and all((s.before is None) == (s.after is None) for s in self.grads if s.is_read)
        self.writes_arguments = bool(self.assigned or self.assigned_grads)
        self.written = trace.written_in_copy | set(self.assigned)
        self.may_alias = bool(self.written or self.assigned_grads) or any(
            s.is_read for s in self.grads
        )
        self.steps_per_chunk, self.has_run = 1, False

    def simplify(self) -> None:
        """A separate step, so that the caller can first free the trace's graph."""
        self.program = Program(optimize(self._function), *self._slots_of)
        del self._function

    @property
    def calls_out(self) -> bool:
        """Whether a call that fails may already have had an effect."""
        return any(isinstance(value.op, CallOut) for value in self.program.function.all_values())

    def steps_at_once(self, until_check: int) -> int:
        """How many calls in a row may run without returning to Python."""
        if not self.is_reusable or self.writes_arguments or not self.leaves_state_alike:
            return 1
        if self.guard.is_complete:
            return self.steps_per_chunk
        return max(min(self.steps_per_chunk, until_check), 1)

    def _port(self, node: Node, table: dict[int, Node], slot: int | None = None) -> Port:
        if slot is None:
            slot, self._slots = self._slots, self._slots + 1
        table[slot] = node
        return Port(slot, node.kept.shape, node.kept.dtype, role_of(node))

    def mismatch(self) -> str | None:
        """Why the outside tensors are not as this trace found them, or None."""
        for tensor, _, before, _, _ in self.values:
            if _kind(before) != (role_of(tensor._node), tensor.shape, tensor.dtype):
                return f"requires_grad of {tensor.name or 'a tensor'}"
        for tensor, node in self._constants:
            if tensor._node is not node:
                return tensor.name or f"an outside array of shape {tensor.shape}"
        for tensor, is_read, before, _, _ in self.grads:
            if is_read and (before is None) != (tensor._grad is None):
                return f"whether {tensor.name or 'a tensor'} has a .grad"
        return None

    def call(self, data: Any, leaves: Any, times: int) -> Any:
        """Run `times` times and give the last result, or give NO_MATCH and do nothing."""
        if self.writes_arguments:
            self._refuse_unwritable(leaves)
        try:
            workspace = self.workspaces.pop()
        except IndexError:
            workspace = Workspace(self)
        try:
            held = workspace.binding.still_bound()  # keeps the state's memory alive during the call
            is_fresh = not held
            if is_fresh:
                if self.mismatch() is not None:
                    return NO_MATCH
                held = workspace.binding.bind()
            for index, buffer in workspace.small_inputs:
                buffer[...] = data[index]
            outputs = workspace.bind_large(data) if workspace.has_large else workspace.small_outputs
            if is_fresh:
                workspace.run(1)
                workspace.binding.commit(self.leaves_state_alike)
                times -= 1
            if times:
                workspace.run(times)
            if self.writes_arguments:
                self._write_arguments(leaves, outputs)
            return self.results_in(outputs)
        finally:
            self.workspaces.append(workspace)

    def results_in(self, outputs: dict[int, Any]) -> Any:
        if self.structure is None:
            return self._result(self.results[0], outputs)
        leaves = [self._result(x, outputs) for x in self.results]
        for i in self.numbers:
            leaves[i] = leaves[i].item()
        return unflatten(self.structure, leaves)

    def _result(self, result: Any, outputs: dict[int, Any]) -> Any:
        if type(result) is not Port:
            if type(result) is _Parts:
                return unflatten(result.structure, [self._result(x, {}) for x in result.leaves])
            return result.copy() if isinstance(result, np.ndarray) else result
        slot, shape, _, role = result
        value = _taken(outputs[slot]) if shape else outputs[slot][()]
        if role is not PLAIN:
            return wrap(Node(value, SCOPES[TRACKED]))
        if self.result_class is ArrayTensor:
            return holding(value) if shape else value
        return value if self.result_class is None else wrap(Node(value))

    def _refuse_unwritable(self, leaves: Any) -> None:
        for i in self.assigned:
            if isinstance(leaves[i], np.ndarray) and not leaves[i].flags.writeable:
                raise ValueError(
                    "ag.jit: the function writes to an array argument that is read-only. "
                    "Pass a copy."
                )

    def is_aliased(self, arguments: Arguments) -> bool:
        """Whether something that is written shares memory with another input.

        The trace took each input to be separate, so it would not show the write in the other.
        """
        leaves = arguments.leaves
        first = {place: i for i, place in reversed(list(enumerate(arguments.places)))}
        given = [(i, leaves[i]) for place, i in first.items() if place is not None]
        tensors = [(s.tensor, s.is_written) for s in self.values]
        tensors += [(s.tensor._grad, s.is_written) for s in self.grads if s.is_read]
        arrays = [(array, False) for array in self.guard.arrays]
        for i, leaf in given:
            if isinstance(leaf, Tensor):
                tensors += (leaf, i in self.written), (leaf._grad, i in self.assigned_grads)
            elif isinstance(leaf, np.ndarray):
                arrays.append((leaf, i in self.written))
        bases = [(id(t._view.base if t._view else t), w) for t, w in tensors if t is not None]
        counts = Counter(base for base, _ in bases)
        return any(counts[base] > 1 for base, is_written in bases if is_written) or any(
            i != j and np.shares_memory(array, other)
            for i, (array, is_written) in enumerate(arrays)
            for j, (other, _) in enumerate(arrays if is_written else ())
        )

    def _write_arguments(self, leaves: Any, outputs: dict[int, Any]) -> None:
        for i, port in self.assigned.items():
            argument, value = leaves[i], _taken(outputs[port.slot])
            if not isinstance(argument, Tensor):
                argument[...] = value
            elif argument._view is not None:
                write(argument, wrap(Node(value, SCOPES[port.role])), None)
            else:
                repoint(argument, value, port.role)
        for i, grad_port in self.assigned_grads.items():
            leaves[i].grad = grad_port and outputs[grad_port.slot]


def _kind(port: Port | None) -> Any:
    return port and (port.role, port.shape, port.dtype)


def _is_small(port: Port) -> bool:
    return math.prod(port.shape) * port.dtype.itemsize <= _COPIED_BYTES


def _taken(output: Any) -> Any:
    """An array that no later call writes to. A large one was made for this call alone."""
    return output if output.base is None else output.copy()


class Workspace:
    """The working memory of one call, kept for the next."""

    def __init__(self, launcher: Launcher) -> None:
        self.runner = launcher.executable.runner()
        self.run = self.runner.run
        self.binding = Binding(launcher.values, launcher.grads, self.runner)
        inputs = [(i, p) for i, p in enumerate(launcher.data) if p.slot in launcher.program.inputs]
        given = [*launcher.assigned.values(), *launcher.assigned_grads.values(), *launcher.results]
        outputs = [port for port in given if isinstance(port, Port)]
        self.small_inputs = [(i, self._buffer(port)) for i, port in inputs if _is_small(port)]
        self.small_outputs = {port.slot: self._buffer(port) for port in outputs if _is_small(port)}
        self.large_inputs = [(i, port) for i, port in inputs if not _is_small(port)]
        self.large_outputs = [port for port in outputs if not _is_small(port)]
        self.has_large = bool(self.large_inputs or self.large_outputs)

    def _buffer(self, port: Port) -> Any:
        buffer = allocate(port.shape, port.dtype)
        self.runner.bind(port.slot, buffer)
        return buffer

    def bind_large(self, data: Any) -> dict[int, Any]:
        """Gives the outputs by slot. The large inputs are included, to keep them alive."""
        arrays = {port.slot: np.empty(port.shape, port.dtype) for port in self.large_outputs}
        for index, port in self.large_inputs:
            flags = data[index].flags
            arrays[port.slot] = (
                data[index] if flags.c_contiguous and flags.aligned else data[index].copy()
            )
        for slot, array in arrays.items():
            self.runner.bind(slot, array)
        return arrays | self.small_outputs
