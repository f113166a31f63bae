"""Run a function on one example, then replay what it did with a batch axis in front."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._graph import Array, Examples, Node, ancestors, muting, open_scopes, running, state
from .._numpy_api.tensor import Tensor, as_tensor, read, wrap
from .._primitive import Primitive
from .._reverse import _fit
from .boundary import enter
from .draws import Draws
from .watching import Watcher


class Batching(Watcher):
    """One run of `f`, whose arguments stand for any row of `batches`.

    `f` gives a flat list of results, and `replay` gives them for all rows. `users` are the user's
    function and arguments, from which no random generator may be drawn.
    """

    def __init__(
        self, f: Callable[..., Sequence[Any]], batches: Sequence[Array], users: Sequence[Any] = ()
    ) -> None:
        tensors = [as_tensor(batch) for batch in batches]
        self.count = len(tensors[0])
        self.scope = scope = Examples(self.count)
        self._made_inside: set[int] = set()
        self._checks: list[Node] = []
        self._latest = 0
        self._draws = Draws(list(users))
        tensors.append(as_tensor(np.arange(self.count, dtype=np.uint64)))
        with running(scope), self, np.errstate(all="ignore"):
            self._sources = {enter(_first(batch), scope): read(batch) for batch in tensors}
            *examples, scope.number = map(wrap, self._sources)
            self._results = [None if x is None else read(as_tensor(x)) for x in f(*examples)]
            self._draws.refuse_new()
            scope.number = None  # nodes keep their scope alive, and need not keep this
            # A check inside a nested vmap was seen a second time, when that vmap replayed it.
            self._checks = [node for node in self._checks if not _has_escaped(node)]
            if any(node and _has_escaped(node) for node in self._results):
                raise TypeError(
                    "ag.vmap: a result was made inside another ag.vmap or ag.jit and kept after "
                    "that call. Return it from that function instead of storing it."
                )

    def operands(self, op: Primitive, args: tuple[Any, ...]) -> tuple[Any, ...]:
        if op.batch is None:
            self._draws.refuse_new()
        return super().operands(op, args)

    def created(self, tensor: Tensor) -> None:
        super().created(tensor)
        self._made_inside.add(id(tensor))
        node = tensor._node
        if node.op is not None and self.scope in node.scopes:
            if node.op.checks:
                self._checks.append(node)
            if node.op.batch is None and node.serial > self._latest:
                self._draws.accept()  # it will run again for each example, so it may draw
        self._latest = max(self._latest, node.serial)

    def write(self, tensor: Tensor, node: Node) -> None:
        self._refuse_outside(tensor, node)
        super().write(tensor, node)

    def write_grad(self, tensor: Tensor, gradient: Tensor | None) -> None:
        if gradient is not None:
            self._refuse_outside(tensor, read(gradient))
        super().write_grad(tensor, gradient)

    def _refuse_outside(self, tensor: Tensor, node: Node) -> None:
        if self.scope in node.scopes and id(tensor) not in self._made_inside:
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
        roots = [node for node in self._results if node is not None] + self._checks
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
            rule = _record_batch if recorded else _apply_batch
            batches[node] = rule(node, inputs, batched)
            for source in node.inputs:  # free each batch after its last use
                uses[source] -= 1
                if not uses[source]:
                    batches.pop(source, None)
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
    if len(batch):
        return batch[0]
    # With no example, make one up that stays in the batch's scopes, and that linalg accepts.
    zeros = batch.sum(axis=0).astype(batch.dtype)
    is_matrix = zeros.ndim > 1 and zeros.dtype.kind == "f"
    return zeros + np.eye(*zeros.shape[-2:], dtype=zeros.dtype) if is_matrix else zeros


def _has_escaped(node: Node) -> bool:
    return any(not scope.differentiates for scope in node.scopes - open_scopes)


def _apply_batch(node: Node, inputs: list[Array], batched: list[bool]) -> Array:
    assert node.op is not None
    if node.op.batch is None:
        return _looped(node, batched)(*inputs)
    return node.op.batch(inputs, batched, **node.params)


def _record_batch(node: Node, inputs: list[Array], batched: list[bool]) -> Array:
    """Apply the batch rule as the node itself was made: same label, same gradients cut."""
    cut = frozenset(scope for scope in open_scopes - node.scopes if scope.differentiates)
    outer, state.call = state.call, node.call
    try:
        with muting(cut):
            result = as_tensor(_apply_batch(node, inputs, batched))
    finally:
        state.call = outer
    if node.name is not None:
        result.named(node.name)
    return result


def _looped(node: Node, batched: list[bool]) -> Primitive:
    """For a primitive with no batch rule, the one that applies it to each example in turn."""
    op, params, shape, dtype = node.op, node.params, node.value.shape, node.value.dtype
    assert op is not None

    def example(rows: Any, inputs: Sequence[Array]) -> list[Array]:
        rows = iter(rows)
        return [next(rows) if flag else x for x, flag in zip(inputs, batched, strict=True)]

    def mapped(inputs: Sequence[Array]) -> list[Array]:
        return [x for x, flag in zip(inputs, batched, strict=True) if flag]

    def value(*inputs: Array) -> Array:
        batches = mapped(inputs)
        result = np.empty((len(batches[0]), *shape), dtype)
        for number, rows in enumerate(zip(*batches, strict=True)):
            result[number] = op.value(*example(rows, inputs), **params)
        return result

    def pullback(g: Array, out: Array, inputs: list[Array], wanted: list[bool]) -> list[Array]:
        def pull_one(g: Tensor, out: Tensor, *rows: Tensor) -> list[Array]:
            assert op.pullback is not None
            operands = [as_tensor(x) for x in example(rows, inputs)]
            parts = op.pullback(g, out, operands, wanted, **params)
            return [
                _fit(part, x) if part is not None and is_wanted else None
                for part, x, is_wanted in zip(parts, operands, wanted, strict=False)
            ]

        # The reverse walk sums the batch axis away for an input that the examples share.
        parts = Batching(pull_one, [g, out, *mapped(inputs)]).stacked()
        return (
            parts if isinstance(g, Tensor) else [x if x is None else read(x).value for x in parts]
        )

    return Primitive(op.name, value, op.pullback and pullback, checks=op.checks, listed=False)
