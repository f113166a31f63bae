"""Whole matrices of derivatives: one recorded run, and a batch of unit vectors sent through it."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._core import Array, Node, ancestors, is_complex, tangent_dtype
from .._ir.tree import unflatten
from .._numpy_api.arguments import require
from .._numpy_api.tensor import as_tensor
from .._ops.complex_parts import conj, from_parts, times_i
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

    A real result by a complex argument gives gradients, as `grad` does. Where both are complex, it
    gives the complex derivative, and raises `ValueError` if there is none.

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
    is_forward = built_in and 0 < 2 * _size(inputs) < _size(outputs)
    linear, space = (pushforward(run), inputs) if is_forward else (run.pull_flat, outputs)
    units = (1, 1j) if any(is_complex(node.kept.dtype) for node in space) else (1,)
    images = [_images(linear, space, group, unit) for unit in units]

    def block(row: int, column: int) -> Array:
        y, x = outputs[row], inputs[column]
        if is_forward:
            parts = [np.moveaxis(stacks[row][spans[column]], 0, -1) for stacks in images]
            elements = _combined(parts, x, y)
        else:
            elements = _combined([stacks[column][spans[row]] for stacks in images], y, x)
            if is_complex(y.kept.dtype) and is_complex(x.kept.dtype):
                elements = conj(elements)
        dtype = np.result_type(x.kept.dtype, 1j) if is_complex(elements.dtype) else x.kept.dtype
        return as_tensor(elements.reshape(y.kept.shape + x.kept.shape), dtype)

    spans = [span for _, span in _spans(space)]
    return [[block(row, column) for column in range(len(inputs))] for row in range(len(outputs))]


def _combined(images: list[Array], source: Node, target: Node) -> Array:
    """One block, from the images of the real unit vectors of `source` and of its imaginary ones."""
    if not is_complex(source.kept.dtype):
        return images[0]
    of_one, of_i = images
    if not is_complex(target.kept.dtype):
        return from_parts(of_one, of_i)
    # The Cauchy-Riemann equations, to half of the digits.
    eps = max(np.finfo(node.kept.dtype).eps for node in (source, target))
    scale = np.max(np.where(np.isfinite(of_one), abs(of_one), 0), initial=0)
    with np.errstate(invalid="ignore"):
        is_broken = np.any(abs(of_i - times_i(of_one)) > eps**0.5 * scale)
    require(
        ~is_broken,
        "ag.jacobian: the function has no complex derivative here, as happens with conj, abs or "
        ".real, and with the gradient of a real loss. Write it as a function of the real and "
        "imaginary parts, x + 1j * y.",
    )
    return of_one


def _images(
    linear: Callable[[Sequence[Any]], list[Any]], space: list[Node], group: int, unit: complex
) -> list[Any]:
    """What `linear` makes of each unit vector of `space`, stacked on a first axis.

    The complex parts of those vectors are multiplied by `unit`.
    """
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
        parts = [x * unit if is_complex(x.dtype) else x for x in parts]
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
