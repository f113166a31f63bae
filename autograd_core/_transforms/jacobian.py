"""Whole matrices of derivatives: one recorded run, and a batch of unit vectors sent through it."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._core import Array, Node, ancestors, tangent_dtype
from .._ir.tree import unflatten
from .._numpy_api.tensor import as_tensor
from .._ops.results import each
from .batching import Batching
from .grad import AnyFunction, Argnums, Recording, select_arguments
from .jvp import pushforward

# Unit vectors go through in groups, so that no batch of intermediate values is larger than this.
MAX_BATCH_ELEMENTS = 2**21


def jacobian(f: AnyFunction, argnums: Argnums = 0, has_aux: bool = False) -> AnyFunction:
    """The function that gives every partial derivative of `f`, in shape `out.shape + x.shape`.

    For nested values, it is nested like the result, and within that like the argument. `argnums`
    and `has_aux` are as in `grad`.

    >>> jacobian(np.cumsum)(np.zeros(2))
    array([[1., 0.],
           [1., 1.]])
    """

    @functools.wraps(f, updated=())
    def derivatives(*args: Any, **kwargs: Any) -> Any:
        run = Recording(*select_arguments(f, argnums, args, kwargs), "jacobian", has_aux)
        rows = []
        for blocks in _blocks(run.checked()):
            row = unflatten(run.in_structure, blocks)
            rows.append(row[0] if isinstance(argnums, int | np.integer) else row)
        result = unflatten(run.out_structure, rows)
        result, aux = run.returned(result, (args, kwargs))
        return (result, aux) if has_aux else result

    return derivatives


def hessian(f: AnyFunction, argnums: Argnums = 0, has_aux: bool = False) -> AnyFunction:
    """The function that gives the second derivatives of `f`, in `out.shape + x.shape + x.shape`.

    >>> hessian(np.prod)(np.array([2.0, 3.0]))
    array([[0., 1.],
           [1., 0.]])
    """
    return jacobian(jacobian(f, argnums, has_aux), argnums, has_aux)


def _blocks(run: Recording) -> list[list[Array]]:
    """For each output, its derivative by each input."""
    inputs, outputs = run.inputs, run.outputs
    if not outputs:
        return []
    graph = ancestors(outputs, lambda node: run.scope in node.scopes)
    sizes = [y.size for node in graph for y in each(node.kept)]
    widest = max([_size(inputs), _size(outputs), 1, *sizes])
    group = max(MAX_BATCH_ELEMENTS // widest, 1)

    # Forward mode costs an extra pass, and a user's own operation may not have it at all.
    built_in = all(node.op is None or node.op.builtin for node in graph)
    if built_in and 0 < 2 * _size(inputs) < _size(outputs):
        columns = _images(pushforward(run), inputs, group)
        return [
            [_block(np.moveaxis(stack[span], 0, -1), y, x) for x, span in _spans(inputs)]
            for y, stack in zip(outputs, columns, strict=True)
        ]
    rows = _images(run.pull_flat, outputs, group)
    return [
        [_block(stack[span], y, x) for x, stack in zip(inputs, rows, strict=True)]
        for y, span in _spans(outputs)
    ]


def _images(
    linear: Callable[[Sequence[Any]], list[Any]], space: list[Node], group: int
) -> list[Any]:
    """What `linear` makes of each unit vector of `space`, stacked on a first axis."""
    size = _size(space)
    groups = []
    for start in range(0, max(size, 1), group):
        units = np.eye(min(group, size - start), size, start, bool)
        parts = [
            units[:, span]
            .astype(tangent_dtype(node.kept.dtype))
            .reshape(len(units), *node.kept.shape)
            for node, span in _spans(space)
        ]
        if len(units) == 1:  # nothing to batch
            groups.append([x[None] for x in linear([p[0] for p in parts])])
        else:
            groups.append(Batching(lambda *unit: linear(unit), parts).stacked())
    return [
        stacks[0] if len(stacks) == 1 else np.concatenate(stacks)
        for stacks in zip(*groups, strict=True)
    ]


def _size(nodes: list[Node]) -> int:
    return sum(node.kept.size for node in nodes)


def _spans(nodes: list[Node]) -> list[tuple[Node, slice]]:
    """Where each node's elements lie, when all are laid end to end."""
    ends = itertools.accumulate(node.kept.size for node in nodes)
    return [(n, slice(end - n.kept.size, end)) for n, end in zip(nodes, ends, strict=True)]


def _block(elements: Array, y: Node, x: Node) -> Array:
    return as_tensor(elements.reshape(y.kept.shape + x.kept.shape), x.kept.dtype)
