"""Scaled dot-product attention on stacks of matrices."""

from __future__ import annotations

import math
import numbers
from typing import Any

import numpy as np

from .._core import Array
from .._ops import attention as ops
from .arguments import broadcasts_to, is_traced, refuse_complex
from .labels import composite
from .tensor import Tensor, as_tensor

# Wider rows would make a block outgrow the stack. Beside them, the scores are small in any case.
_WIDEST = 256


@composite
def attention(
    q: Array,
    k: Array,
    v: Array,
    mask: Array | None = None,
    *,
    causal: bool = False,
    scale: float | None = None,
) -> Tensor:
    """`ag.attention_weights(q, k, ...) @ v`, by blocks, so that the weights are never all stored.

    >>> attention([[1.0], [1.0]], [[0.0], [0.0]], [[2.0], [4.0]], causal=True).tolist()
    [[2.0], [3.0]]
    """
    inputs, masks, options, dtype = _prepared("attention", [q, k, v], mask, causal, scale)
    stack = np.broadcast_shapes(*(x.shape[:-2] for x in inputs))
    if all(x.size and x.shape[-1] <= _WIDEST for x in inputs):
        shapes = [stack + x.shape[-2:] for x in inputs]
        pairs = zip(inputs, shapes, strict=True)
        inputs = [x if x.shape == shape else np.broadcast_to(x, shape) for x, shape in pairs]
        return _converted(ops.attention(*inputs, *masks, **options)[0], dtype)
    return _converted(ops.all_weights(*inputs[:2], *masks, **options) @ inputs[2], dtype)


@composite
def attention_weights(
    q: Array,
    k: Array,
    mask: Array | None = None,
    *,
    causal: bool = False,
    scale: float | None = None,
) -> Tensor:
    """`softmax(scale * q @ k.mT + mask)`, where `scale` defaults to `1 / sqrt(q.shape[-1])`.

    A boolean mask is True where a query may see a key. With `causal`, query i sees only the keys up
    to i. A query that sees no key gets weights of zero.

    >>> attention_weights([[1.0], [1.0]], [[0.0], [0.0]], [[True, True], [False, False]]).tolist()
    [[0.5, 0.5], [0.0, 0.0]]
    """
    inputs, masks, options, dtype = _prepared("attention_weights", [q, k], mask, causal, scale)
    return _converted(ops.all_weights(*inputs, *masks, **options), dtype)


def _converted(x: Tensor, dtype: np.dtype[Any]) -> Tensor:
    return x if x.dtype == dtype else x.astype(dtype)


def _prepared(
    call: str, given: list[Array], mask: Array | None, causal: bool, scale: float | None
) -> tuple[list[Array], list[Tensor], dict[str, Any], np.dtype[Any]]:
    """The primitive's inputs, masks and settings, and the dtype of the result."""
    inputs = list(map(as_tensor, given))
    refuse_complex(*inputs, call=call)
    scores = _shape_of_scores(call, [x.shape for x in inputs])
    dtype = np.result_type(*(x.dtype for x in inputs), 1.0)
    wide = np.promote_types(dtype, np.float32)  # float16 is too coarse to hold the sums
    scale = 1 / math.sqrt(max(inputs[0].shape[-1], 1)) if scale is None else scale
    if not isinstance(scale, numbers.Real):
        raise TypeError(
            f"{call}: scale must be a plain number, not a {type(scale).__name__}. For one that "
            "changes or is learned, multiply the query by it, and pass scale=1."
        )
    inputs = [_converted(x, wide) for x in inputs]
    if is_traced(scale):  # a Python number that is an argument of `jit`
        inputs[0], scale = inputs[0] * scale, 1
    if not math.isfinite(scale):
        raise ValueError(f"{call}: scale must be finite, not {scale}.")
    masks = [] if mask is None else [_added_mask(call, as_tensor(mask), scores, wide)]
    options = {"causal": bool(causal), "scale": float(scale)}
    return inputs, masks, options, dtype


def _shape_of_scores(call: str, shapes: list[tuple[int, ...]]) -> tuple[int, ...]:
    q, k, v = *shapes[:2], shapes[-1]
    if min(map(len, shapes)) < 2:
        fix = "Give each a row for each position, and its features on the last axis."
    elif q[-1] != k[-1]:
        fix = "Give the queries and the keys the same number of features, on the last axis."
    elif k[-2] != v[-2]:
        fix = "Give one value for each key, along the last axis but one."
    else:
        try:
            return (*np.broadcast_shapes(q[:-2], k[:-2], v[:-2]), q[-2], k[-2])
        except ValueError:
            fix = "Give the axes before the last two equal lengths, or a length of 1."
    names = "query, key and value" if shapes[2:] else "query and key"
    raise ValueError(f"{call}: the {names} have shapes {', '.join(map(str, shapes))}. {fix}")


def _added_mask(call: str, mask: Tensor, scores: tuple[int, ...], dtype: np.dtype[Any]) -> Tensor:
    if mask.dtype.kind not in "bf":
        raise TypeError(
            f"{call}: the mask must hold booleans, or floats to add to the scores, not "
            f"{mask.dtype}. For ones where a query may see a key, pass mask != 0."
        )
    if not broadcasts_to(mask.shape, scores):
        raise ValueError(
            f"{call}: the mask has shape {mask.shape}, which does not broadcast to that of the "
            f"scores, {scores}. Give it a row for each query and a column for each key, and add "
            "the missing axes, as in mask[:, None, None, :]."
        )
    mask = mask.reshape((1,) * (len(scores) - mask.ndim) + mask.shape)
    if mask.dtype.kind == "b":
        return np.where(mask, dtype.type(0), dtype.type(-np.inf))
    with np.errstate(over="ignore"):  # the lowest float64 becomes -inf, which masks as well
        return _converted(mask, dtype)
