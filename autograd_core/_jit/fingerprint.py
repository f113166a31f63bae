"""A short summary of a trace, by which two runs of a function are compared."""

from __future__ import annotations

from array import array
from itertools import zip_longest
from typing import Any

from .._core import NO_PARAMS, Node, ancestors
from .._ir.summary import constant_bytes, operation_summary, summary
from .trace import Trace


class Fingerprint:
    """A hash for each operation and its constants, and a last one for where the results go."""

    def __init__(self, trace: Trace) -> None:
        uses = trace.values + trace.grads
        inputs = [*trace.data, *(use.before for use in uses if use.before is not None)]
        ends = [
            *(use.after for use in uses),
            *trace.assigned.values(),
            *trace.assigned_grads.values(),
            *trace.results,
        ]
        scope, self.constant_bytes = trace.tracer.scope, 0
        self._known: dict[Node, Any] = {node: i for i, node in enumerate(inputs)}
        roots = [x for x in ends if isinstance(x, Node)] + trace.tracer.checks()
        order = ancestors(roots, lambda node: scope in node.scopes and node not in self._known)
        self.serials = array("q", [node.serial for node in order])
        self._hashes = hashes = array("q")
        for node in order:
            settings = None if node.params is NO_PARAMS else summary(node.params)
            operands = [self._name(source) for source in node.inputs]
            hashes.append(hash((operation_summary(node.op), node.kept.dtype, settings, *operands)))
            self.constant_bytes += constant_bytes(node.op)
            self._known[node] = len(self._known)
        outputs = [self._name(x) if isinstance(x, Node) else summary(x) for x in ends]
        tensors = [(id(use.tensor), use.is_written) for use in uses]
        hashes.append(hash((*outputs, *tensors, *trace.assigned, trace.structure)))
        del self._known

    def _name(self, node: Node) -> Any:
        name = self._known.get(node)
        if name is None:
            value = node.value
            name = self._known[node] = summary(value)
            self.constant_bytes += value.nbytes
        return name

    def first_difference(self, other: Fingerprint) -> int | None:
        """The position of the first operation that differs, or None."""
        if self._hashes == other._hashes:
            return None
        pairs = enumerate(zip_longest(self._hashes, other._hashes))
        return next(position for position, (ours, theirs) in pairs if ours != theirs)
