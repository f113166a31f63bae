"""Hypothesis strategies for testing array code. Each shrinks towards small, round examples."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from numpy.typing import DTypeLike, NDArray

from .._core import is_complex, is_differentiable
from .._numpy_api.tensor import Tensor
from ._graphs import OPERATIONS, Graph

__all__ = ["Graph", "arrays", "broadcastable_shapes", "graphs", "indices", "shapes", "tensors"]

Shape = tuple[int, ...]
ShapeSpec = int | Shape | st.SearchStrategy[Shape] | None

_MAX_DRAWN = 64  # elements; Hypothesis limits how many values one example may draw


def shapes(
    *, min_dims: int = 0, max_dims: int = 3, min_side: int = 1, max_side: int = 4
) -> st.SearchStrategy[Shape]:
    """Small shapes. With `min_side=0`, some are empty."""
    return hnp.array_shapes(
        min_dims=min_dims, max_dims=max_dims, min_side=min_side, max_side=max_side
    )


def broadcastable_shapes(
    count: int = 2, *, min_dims: int = 0, max_dims: int = 3, min_side: int = 1, max_side: int = 4
) -> st.SearchStrategy[tuple[Shape, ...]]:
    """Tuples of `count` shapes that broadcast together."""
    return hnp.mutually_broadcastable_shapes(
        num_shapes=count, min_dims=min_dims, max_dims=max_dims, min_side=min_side, max_side=max_side
    ).map(lambda found: found.input_shapes)


@st.composite
def arrays(
    draw: st.DrawFn,
    shape: ShapeSpec = None,
    dtype: DTypeLike = np.float64,
    *,
    min_value: float | None = None,
    max_value: float | None = None,
    elements: st.SearchStrategy[Any] | None = None,
) -> NDArray[Any]:
    """Arrays of finite floats, of one shape or of those that a strategy gives.

    Most elements are of order 1, with zeros and ties among them; some arrays range from 0.001 to
    1000. `min_value` and `max_value` are inclusive. `elements` replaces all of that. For a complex
    `dtype`, this holds of the real and the imaginary part, each by itself.
    """
    if not is_differentiable(np.dtype(dtype)) and elements is None:
        raise TypeError(f"dtype={np.dtype(dtype)} is not floating-point. Give elements= for it.")
    if elements is None:
        elements = _numbers(min_value, max_value, is_wide=draw(st.integers(0, 3)) == 3)
        if is_complex(np.dtype(dtype)):
            elements = st.builds(complex, elements, elements)
    shape = shapes() if shape is None else shape
    shape = np.broadcast_shapes(draw(shape) if isinstance(shape, st.SearchStrategy) else shape)
    size = math.prod(shape)
    values = np.array([draw(elements) for _ in range(min(size, _MAX_DRAWN))], dtype)
    if size > _MAX_DRAWN:
        values = np.random.default_rng(0).choice(values, size)
    return values.reshape(shape)


def _numbers(low: float | None, high: float | None, is_wide: bool) -> st.SearchStrategy[float]:
    if low is not None and high is not None:
        if low > high:
            raise ValueError(f"min_value={low} is above max_value={high}. Swap them.")
        fractions = st.integers(0, 1000).map(lambda n: min(low + (high - low) * n / 1000, high))
        return st.floats(low, high) | fractions
    numbers = st.integers(-3, 3).map(float) | st.integers(-3000, 3000).map(lambda n: n / 1000)
    if is_wide:
        numbers = st.builds(lambda x, power: x * 10.0**power, numbers, st.integers(-3, 3))
    if low is not None:
        return numbers.map(lambda x: x if x >= low else low + abs(x))
    return numbers if high is None else numbers.map(lambda x: x if x <= high else high - abs(x))


def tensors(
    shape: ShapeSpec = None,
    dtype: DTypeLike = np.float64,
    *,
    requires_grad: bool = False,
    min_value: float | None = None,
    max_value: float | None = None,
    elements: st.SearchStrategy[Any] | None = None,
) -> st.SearchStrategy[Tensor]:
    """The same as `arrays`, but tensors."""
    values = arrays(shape, dtype, min_value=min_value, max_value=max_value, elements=elements)
    return values.map(lambda value: Tensor(value, requires_grad=requires_grad))


def indices(shape: Shape) -> st.SearchStrategy[Any]:
    """Valid keys for an array of `shape`.

    They hold integers, slices, `None`, `...`, integer arrays with repeats, masks, and mixtures.
    """
    basic = hnp.basic_indices(shape, allow_newaxis=True)
    return basic | _advanced_indices(tuple(shape)) if len(shape) else basic


@st.composite
def _advanced_indices(draw: st.DrawFn, shape: Shape) -> Any:
    if draw(st.integers(0, 3)) == 3:
        first = draw(st.integers(0, len(shape) - 1))
        covered = shape[first : draw(st.integers(first + 1, len(shape)))]
        return (slice(None),) * first + (draw(hnp.arrays(bool, covered, fill=st.nothing())),)
    key: list[Any] = []
    index_shapes = draw(broadcastable_shapes(len(shape), max_dims=2, max_side=3))
    for length, index_shape in zip(shape, index_shapes, strict=True):
        choices: st.SearchStrategy[Any] = st.slices(length)
        if length:
            positions = st.integers(-length, length - 1)
            choices = hnp.arrays(np.intp, index_shape, elements=positions) | choices | positions
        key.append(draw(choices))
    key = key[: draw(st.integers(1, len(key)))]
    if draw(st.booleans()):
        key.insert(draw(st.integers(0, len(key))), None)
    return tuple(key)


@st.composite
def graphs(draw: st.DrawFn, *, max_inputs: int = 3, max_steps: int = 12) -> Graph:
    """Random programs with shared results, fan-out and broadcasting, each with inputs to run on.

    Use one as `check_grads(graph, *graph.inputs)`. It prints as its source code.
    """
    count = draw(st.integers(1, max_inputs))
    input_shapes = draw(broadcastable_shapes(count, max_dims=2, max_side=3))
    inputs = [draw(arrays(shape, min_value=-2, max_value=2)) for shape in input_shapes]
    steps = []
    for known in range(count, count + draw(st.integers(1, max_steps))):
        text = draw(st.sampled_from(list(OPERATIONS)))
        # Counted from the latest value, so that chains are as common as fan-out.
        back = [draw(st.integers(1, known)) for _ in range(OPERATIONS[text].__code__.co_argcount)]
        steps.append((text, tuple(known - distance for distance in back)))
    return Graph(tuple(inputs), tuple(steps))
