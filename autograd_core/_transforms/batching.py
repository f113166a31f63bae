"""Run a function on one example, then replay what it did with a batch axis in front."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._core import (
    Array,
    BaseTensor,
    Node,
    Primitive,
    Spec,
    ancestors,
    calling,
    gradient_scopes,
    muting,
    open_scopes,
    placeholder,
    read,
    unbroadcast,
    wrap,
)
from .._ir.tracing import Tracer
from .._mutation.ownership import donating, spare_memory
from .._numpy_api.labels import note_stand_in
from .._numpy_api.tensor import Tensor, as_tensor
from .._numpy_api.warning import warn
from .._ops.results import as_given, chosen, each, filled, packed_like, replaced
from .boundary import enter
from .draws import Draws
from .example_scope import ExampleScope


class Batching(Tracer):
    """One run of `f`, whose arguments stand for any row of `batches`.

    `f` gives a flat list of results, and `replay` gives them for all rows. `users` are the user's
    function and arguments, from which no random generator may be drawn.
    """

    def __init__(
        self, f: Callable[..., Sequence[Any]], batches: Sequence[Array], users: Sequence[Any] = ()
    ) -> None:
        self._batches = [wrap(read(as_tensor(batch))) for batch in batches]
        self.count = len(self._batches[0])
        self._batches.append(as_tensor(np.arange(self.count, dtype=np.uint64)))
        super().__init__(scope := ExampleScope(self.count))
        self._latest = 0
        self._draws = Draws(list(users))
        with self.active(), np.errstate(all="ignore"):
            *examples, scope.number = rows = [enter(_first(x), scope) for x in self._batches]
            self._sources = {x._node: read(y) for x, y in zip(rows, self._batches, strict=True)}
            # Tensors of its own keep alive the results that do not depend on the example.
            given = self._draws.run(f, examples)
            results = [None if x is None else wrap(read(as_tensor(x))) for x in given]
            self._results = [None if x is None else x._node for x in results]
            self._shared = [x for x in results if x is not None and scope not in x._node.scopes]
            self._draws.refuse_new()
            if scope.failure is not None:
                raise TypeError(
                    f"ag.vmap: the function went on after {scope.failure} in the first example, "
                    "and every example would take that branch. Call it in a Python loop instead."
                )
            if scope.refusal is not None:
                warn(f"ag.vmap: the function caught this error for all examples: {scope.refusal}.")
            scope.number = None  # nodes keep their scope alive, and need not keep this
            if any(node and self.has_escaped(node) for node in self._results):
                raise TypeError(
                    "ag.vmap: a result was made inside another ag.vmap or ag.jit and kept after "
                    "that call. Return it from that function instead of storing it."
                )

    def operands(self, op: Primitive, args: tuple[Any, ...]) -> tuple[Any, ...]:
        if op.batch is None:
            self._draws.refuse_new()
        return super().operands(op, args)

    def created(self, tensor: BaseTensor) -> None:
        super().created(tensor)
        node = tensor._node
        is_looped = node.op is not None and node.op.batch is None and self.scope in node.scopes
        if is_looped and node.serial > self._latest:
            self._draws.accept()  # it will run again for each example, so it may draw
        self._latest = max(self._latest, node.serial)

    def check_outside_write(self, node: Node) -> None:
        if self.scope in node.scopes:
            raise TypeError(
                "under ag.vmap, every example would write its own value into this one tensor from "
                "outside the function. Return the value instead, or write into t.copy()."
            )

    def is_mapped(self, position: int) -> bool:
        """Whether that result differs between examples."""
        node = self._results[position]
        return node is not None and self.scope in node.scopes

    @np.errstate(all="ignore")  # rules meet inf and NaN on purpose, as in the reverse walk
    def replay(self) -> list[Any]:
        """The results as tensors, with a leading batch axis on those that are mapped."""
        roots = [node for node in self._results if node is not None] + self.checks()
        order = ancestors(roots, lambda node: self.scope in node.scopes)
        # Rules run on bare arrays, unless an outer transform or a leaf has to see them.
        self.was_recorded = recorded = any(
            not open_scopes.isdisjoint(node.scopes) for node in order
        )
        operand: Callable[[Node], Array] = wrap if recorded else lambda node: node.value
        uses = Counter([source for node in order for source in node.inputs] + self._results)
        batches = {node: operand(batch) for node, batch in self._sources.items()}
        for node in order:
            if node in self._sources:
                continue
            batched = [source in batches for source in node.inputs]
            inputs = [batches[x] if x in batches else operand(x) for x in node.inputs]
            if recorded and node.call is not None:
                for source in chosen(node.inputs, batched):
                    if isinstance(batches[source], Tensor):
                        note_stand_in(node.call, source.serial, read(batches[source]))
            for source in node.inputs:  # at its last use, a batch may be overwritten
                uses[source] -= 1
                if not uses[source]:
                    batches.pop(source, None)
            rule = _record_batch if recorded else _apply_batch
            batches[node] = rule(node, inputs, batched)
        found = [
            batches[node] if node in batches else node and wrap(node) for node in self._results
        ]
        return [x if x is None or isinstance(x, Tensor) else wrap(Node(x)) for x in found]

    def stacked(self) -> list[Any]:
        """The results as tensors, all with a leading batch axis."""
        return [
            x if x is None or self.is_mapped(position) else repeated(x, self.count)
            for position, x in enumerate(self.replay())
        ]


def repeated(x: Tensor, count: int) -> Array:
    """The batch in which every example is `x`."""
    return np.broadcast_to(x, (count, *x.shape))


def _first(batch: Tensor) -> Tensor:
    """The first example. For an empty batch it is a placeholder in the batch's scopes."""
    return batch[0] if len(batch) else batch.sum(axis=0).astype(batch.dtype)


def _apply_batch(node: Node, inputs: list[Array], batched: list[bool]) -> Array:
    if node.op.batch is None:
        return _looped(node, batched)(*inputs)
    if not node.op.overwrites:
        return node.op.batch(inputs, batched, **node.params)
    with donating(spare_memory(inputs)):
        return node.op.batch(inputs, batched, **node.params)


def _record_batch(node: Node, inputs: list[Array], batched: list[bool]) -> Array:
    """Apply the batch rule as the node itself was made: same label, same gradients cut."""
    with muting(gradient_scopes() - node.scopes), calling(node.call):
        result = _apply_batch(node, inputs, batched)
        result = packed_like(result, [as_tensor(y) for y in each(result)])
    return result if node.name is None else result.named(node.name)


class LoopedCode(NamedTuple):
    """The `code` of an operation that runs the code of `op` once for each example."""

    op: Primitive
    params: dict[str, Any]
    batched: list[bool]


def _looped(node: Node, batched: list[bool]) -> Primitive:
    """For a primitive with no batch rule, the one that applies it to each example in turn."""
    op, params = node.op, node.params

    def shape_rule(*specs: Array) -> Any:
        examples = chosen(specs, batched)[0].shape[:1]
        return packed_like(node.kept, [Spec(examples + y.shape, y.dtype) for y in each(node.kept)])

    def value(*inputs: Array) -> Array:
        results = placeholder(shape_rule(*inputs))
        for number, rows in enumerate(zip(*chosen(inputs, batched), strict=True)):
            found = op.value(*replaced(inputs, batched, rows), **params)
            for result, row in zip(each(results), each(found), strict=True):
                result[number] = row
        return results

    def pullback(g: Array, out: Array, inputs: list[Array], wanted: list[bool]) -> list[Array]:
        count = len(each(out))

        def pull_one(*rows: Tensor) -> list[Array]:
            g_row, out_row = (packed_like(out, rows[at : at + count]) for at in (0, count))
            operands = [as_tensor(x) for x in replaced(inputs, batched, rows[2 * count :])]
            parts = op.pullback(g_row, out_row, operands, wanted, **params)
            return [
                unbroadcast(part, x) if part is not None and is_wanted else None
                for part, x, is_wanted in zip(parts, operands, wanted, strict=False)
            ]

        # The reverse walk sums the batch axis away for an input that the examples share.
        batches = [*each(filled(g, out)), *each(out), *chosen(inputs, batched)]
        return as_given(Batching(pull_one, batches).stacked(), batches)

    def forward(tangents: list[Array], out: Array, inputs: list[Array]) -> Array:
        moves, count = [t is not None for t in tangents], len(each(out))
        operands = [*each(out), *inputs, *chosen(tangents, moves)]
        flags = [True] * count + batched + chosen(batched, moves)

        def push_one(*rows: Tensor) -> tuple[Array, ...]:
            row = [as_tensor(x) for x in replaced(operands, flags, rows)]
            moved = replaced(tangents, moves, row[count + len(inputs) :])
            out_row, primals = packed_like(out, row[:count]), row[count : count + len(inputs)]
            return each(op.forward(moved, out_row, primals, **params))

        pushed = Batching(push_one, chosen(operands, flags)).stacked()
        return packed_like(out, as_given(pushed, operands))

    return Primitive(
        op.name,
        value,
        shape_rule,
        op.pullback and pullback,
        forward=op.forward and forward,
        code=op.code and LoopedCode(op, params, batched),
        takes_complex=op.takes_complex,
        checks=op.checks,
        builtin=False,
    )
