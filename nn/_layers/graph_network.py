"""A network of single units, wired by a list of edges."""

from __future__ import annotations

import graphlib
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike

import autograd_core as ag

from .._arguments import Data, integer
from .common import features, settings_text
from .module import Module
from .parameter import Parameter
from .precision import widened

_MOST_STEPS = 2000  # for settling, beyond those in which a signal can reach every unit


class GraphNetwork(Module):
    """Units that each give `activation(bias + sum of weight * source)` over their incoming edges.

    An edge is `(source, target)`, or `(source, target, name)`: edges of one name share a weight.
    `inputs` and `outputs` order the columns. By default they are the units with no incoming edge
    and those with no outgoing edge, as they first appear.

    A cycle is refused unless `steps` is given. Then all units start at 0 and update together that
    many times while the inputs are held, so a signal crosses one edge in each step. With
    `steps="settle"` they update until nothing changes, and the gradient is that of this fixed point
    (recurrent backpropagation). A network that does not settle raises `ValueError`.

    `weight[i]` belongs to `weight_names[i]`, a name or `(source, target)`; `bias[i]` to `units[i]`.

    >>> xor = GraphNetwork([("a", "h"), ("b", "h"), ("a", "y"), ("b", "y"), ("h", "y")])
    >>> xor.inputs, xor.outputs, xor([[0, 1], [1, 1]]).shape
    (('a', 'b'), ('y',), (2, 1))
    """

    def __init__(
        self,
        edges: Iterable[Sequence[Hashable]],
        inputs: Iterable[Hashable] | None = None,
        outputs: Iterable[Hashable] | None = None,
        activation: Callable[..., Any] = ag.sigmoid,
        *,
        steps: int | Literal["settle"] | None = None,
        bias: bool = True,
        dtype: DTypeLike = np.float32,
    ) -> None:
        self._incoming, self.weight_names = _wiring(edges)
        self.inputs, self.outputs = _inputs_and_outputs(self._incoming, inputs, outputs)
        self.units = tuple(unit for unit, sources in self._incoming.items() if sources)
        if isinstance(steps, str) and steps != "settle":
            raise ValueError(f'steps must be an integer or "settle", not {steps!r}.')
        self.steps = steps if steps is None or steps == "settle" else integer(steps, "steps")
        self._order = _topological_order(self._incoming) if steps is None else self.units
        self.activation = activation() if isinstance(activation, type) else activation

        # As in Linear, a unit's weights and bias start within 1 / sqrt(its number of inputs).
        unit_bounds = np.array([len(self._incoming[unit]) ** -0.5 for unit in self.units])
        bounds = np.ones(len(self.weight_names))
        for unit, bound in zip(self.units, unit_bounds, strict=True):
            np.minimum.at(bounds, list(self._incoming[unit].values()), bound)

        def initial(bound: Data) -> Parameter:
            return Parameter(ag.random.uniform(-bound, bound, dtype=dtype))

        self.weight = initial(bounds)
        self.bias = initial(unit_bounds) if bias else None

    def activations(self, x: Data) -> dict[Hashable, ag.Tensor]:
        """The value of every unit, inputs included, for each example."""
        x = features(self, x, len(self.inputs), self.weight.dtype)
        values = {unit: x[..., i].named(str(unit)) for i, unit in enumerate(self.inputs)}
        weights = {unit: self.weight[list(self._incoming[unit].values())] for unit in self.units}
        biases = {} if self.bias is None else dict(zip(self.units, self.bias, strict=True))

        def activate(unit: Hashable, values: dict[Hashable, ag.Tensor]) -> ag.Tensor:
            sources = np.stack([values[source] for source in self._incoming[unit]], -1)
            net = widened(sources) @ weights[unit]
            net = ag.as_tensor(net + biases[unit] if biases else net, sources.dtype)
            return self.activation(net).named(str(unit))

        def update(state: list[ag.Tensor]) -> list[ag.Tensor]:
            known = values | dict(zip(self.units, state, strict=True))
            return [activate(unit, known) for unit in self.units]

        if self.steps is None:
            for unit in self._order:
                values[unit] = activate(unit, values)
            return values
        state = [ag.as_tensor(np.zeros(x.shape[:-1], x.dtype))] * len(self.units)
        if self.steps == "settle":
            state = ag.fixed_point(update, state, max_steps=_MOST_STEPS + len(state))
            state = [y.named(str(unit)) for unit, y in zip(self.units, state, strict=True)]
        else:
            for _ in range(self.steps):
                state = update(state)
        return values | dict(zip(self.units, state, strict=True))

    def forward(self, x: Data) -> Data:
        values = self.activations(x)
        return np.stack([values[unit] for unit in self.outputs], -1)

    def extra_repr(self) -> str:
        return settings_text(self, ["inputs", "outputs"], steps=None)


Wiring = dict[Hashable, dict[Hashable, int]]  # for each unit, its sources and their weights' places


def _wiring(edges: Iterable[Sequence[Hashable]]) -> tuple[Wiring, tuple[Hashable, ...]]:
    incoming: Wiring = {}
    places: dict[Hashable, int] = {}
    for edge in edges.tolist() if isinstance(edges, np.ndarray) else edges:
        if not isinstance(edge, tuple | list) or len(edge) not in (2, 3):
            raise ValueError(
                f"an edge is (source, target) or (source, target, weight's name), not {edge!r}."
            )
        source, target, name = (*edge, tuple(edge))[:3]
        incoming.setdefault(source, {})
        if source in incoming.setdefault(target, {}):
            raise ValueError(f"the edge from {source!r} to {target!r} is listed twice. Drop one.")
        incoming[target][source] = places.setdefault(name, len(places))
    if not incoming:
        raise ValueError('a network needs at least one edge, as in [("x", "y")].')
    return incoming, tuple(places)


def _inputs_and_outputs(
    incoming: Wiring, inputs: Iterable[Hashable] | None, outputs: Iterable[Hashable] | None
) -> tuple[tuple[Hashable, ...], tuple[Hashable, ...]]:
    roots = [unit for unit, sources in incoming.items() if not sources]
    has_outgoing = {source for sources in incoming.values() for source in sources}
    inputs = tuple(roots if inputs is None else inputs)
    outputs = tuple((u for u in incoming if u not in has_outgoing) if outputs is None else outputs)
    if len(inputs) != len(roots) or set(inputs) != set(roots):
        raise ValueError(
            f"inputs must list each unit that has no incoming edge once: {roots}, in any order, "
            f"not {list(inputs)}."
        )
    if unknown := [unit for unit in outputs if unit not in incoming]:
        raise ValueError(f"the outputs {unknown} are on no edge. Check their spelling.")
    if not (inputs and outputs):
        _topological_order(incoming, "To unroll it, it needs an input, outputs=[...] and steps=n.")
        raise ValueError("outputs must name at least one unit.")
    return inputs, outputs


def _topological_order(
    incoming: Wiring, fix: str = 'Remove one of its edges, or give steps=n or steps="settle".'
) -> tuple[Hashable, ...]:
    try:
        order = graphlib.TopologicalSorter(incoming).static_order()
        return tuple(unit for unit in order if incoming[unit])
    except graphlib.CycleError as error:
        cycle = " -> ".join(map(str, error.args[1]))
        raise ValueError(f"the edges form a cycle: {cycle}. {fix}") from None
