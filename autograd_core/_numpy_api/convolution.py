"""`ag.conv` and `ag.conv_transpose`, with PyTorch's arguments.

Results have the channels innermost in memory, behind a transposed view.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from .._core import Array
from .._ops import conv as primitives
from .._ops.complex_products import by_parts, parts_of
from .labels import composite
from .tensor import Tensor, as_tensor

Size: TypeAlias = int | Sequence[int]  # one number for all spatial axes, or one for each


@composite
def conv(
    x: Array,
    weight: Array,
    bias: Array = None,
    stride: Size = 1,
    padding: Size | Sequence[Sequence[int]] | str = 0,
    dilation: Size = 1,
    groups: int = 1,
) -> Tensor:
    """Slide filters over `x` of shape `(batch, channels, *space)`, without flipping them.

    `weight` has shape `(out_channels, channels / groups, *kernel_size)`. `padding` adds zeros: a
    number, a number or `(before, after)` for each axis, `"valid"` or `"same"`.

    >>> conv([[[1.0, 2.0, 4.0, 8.0]]], [[[-1.0, 1.0]]]).tolist()
    [[[1.0, 2.0, 4.0]]]
    """
    x, weight, groups = _checked("conv", x, weight, groups)
    kernel, space = weight.shape[2:], x.shape[2 - weight.ndim :]
    stride = _sizes("conv: stride", stride, len(kernel))
    dilation = _sizes("conv: dilation", dilation, len(kernel))
    spans = tuple(d * (k - 1) + 1 for k, d in zip(kernel, dilation, strict=True))
    margins = _margins(padding, spans, stride)
    padded = tuple(n + sum(margin) for n, margin in zip(space, margins, strict=True))
    size = tuple((n - span) // s + 1 for n, span, s in zip(padded, spans, stride, strict=True))
    if min(size) < 1:
        raise ValueError(
            f"conv: a window that covers {spans} does not fit in an input of size {padded}, "
            "padding included. Use a smaller kernel, more padding or a larger input."
        )
    before = tuple(margin[0] for margin in margins)
    product = partial(primitives.conv, stride=stride, dilation=dilation, before=before, size=size)
    return _applied("conv", product, x, weight, bias, groups, groups * weight.shape[1])


@composite
def conv_transpose(
    x: Array,
    weight: Array,
    bias: Array = None,
    stride: Size = 1,
    padding: Size = 0,
    output_padding: Size = 0,
    groups: int = 1,
    dilation: Size = 1,
) -> Tensor:
    """The transpose of `conv`: each value of `x` adds a multiple of a filter to the result.

    `weight` has shape `(channels, out_channels / groups, *kernel_size)`. `padding` is cut from both
    ends of each axis of the result, and `output_padding` is given back at the far end.

    >>> conv_transpose([[[1.0, 10.0]]], [[[1.0, 2.0, 3.0]]], stride=2).tolist()
    [[[1.0, 2.0, 13.0, 20.0, 30.0]]]
    """
    x, weight, groups = _checked("conv_transpose", x, weight, groups)
    kernel, space = weight.shape[2:], x.shape[2 - weight.ndim :]
    stride = _sizes("conv_transpose: stride", stride, len(kernel))
    dilation = _sizes("conv_transpose: dilation", dilation, len(kernel))
    before = _sizes("conv_transpose: padding", padding, len(kernel), least=0)
    extra = _sizes("conv_transpose: output_padding", output_padding, len(kernel), least=0)
    if any(e >= max(s, d) for e, s, d in zip(extra, stride, dilation, strict=True)):
        raise ValueError(
            f"conv_transpose: output_padding={extra} must be less than stride={stride} or "
            f"dilation={dilation}. To make the result larger still, use np.pad."
        )
    axes = zip(space, kernel, stride, dilation, before, extra, strict=True)
    size = tuple((n - 1) * s + (k - 1) * d + 1 - 2 * b + e for n, k, s, d, b, e in axes)
    if min(size + space) < 1:
        raise ValueError(
            f"conv_transpose: an input of size {space} with padding={before} leaves no result. "
            "Use less padding or a larger input."
        )

    def product(y: Array, w: Array) -> Array:
        geometry = {"stride": stride, "dilation": dilation, "before": before}
        return primitives.conv_transpose(w, y, **geometry, size=size)

    return _applied("conv_transpose", product, x, weight, bias, groups, len(weight))


def _checked(name: str, x: Array, weight: Array, groups: Any) -> tuple[Tensor, Tensor, int]:
    x, weight = as_tensor(x), as_tensor(weight)
    if weight.ndim < 3 or x.ndim not in (weight.ndim, weight.ndim - 1) or 0 in weight.shape[2:]:
        raise ValueError(
            f"{name}: the input has shape {x.shape} and the weight {weight.shape}. Give an input "
            "(batch, channels, *space), and a weight with two axes of channels and then a length "
            "of 1 or more for each axis of space."
        )
    (groups,) = _sizes(f"{name}: groups", groups, 1)
    if len(weight) % groups:
        raise ValueError(
            f"{name}: groups={groups} must divide the first axis of the weight {weight.shape}."
        )
    return x, weight, groups


def _sizes(name: str, value: Any, count: int, least: int = 1) -> tuple[int, ...]:
    sizes = list(value) if isinstance(value, tuple | list) or np.ndim(value) else [value]
    if not all(isinstance(n, int | np.integer) and not isinstance(n, bool) for n in sizes):
        raise TypeError(f"{name} must be given in integers, not as {value!r}.")
    if len(sizes) not in (1, count) or min(sizes) < least:
        several = f", or {count} such numbers" * (count > 1)
        raise ValueError(f"{name} must be a number of {least} or more{several}, not {value!r}.")
    return tuple(map(int, sizes * (count // len(sizes))))


def _margins(padding: Any, spans: Sequence[int], stride: Sequence[int]) -> list[tuple[int, ...]]:
    """The zeros before and after each axis."""
    if isinstance(padding, str):
        if padding != "valid" and (padding != "same" or max(stride) > 1):
            raise ValueError(
                'conv: padding must be numbers, "valid", or "same" with a stride of 1, not '
                f"{padding!r} with stride {stride}."
            )
        return [((span - 1) // 2, span // 2) if padding == "same" else (0, 0) for span in spans]
    if not isinstance(padding, tuple | list) or len(padding) != len(spans):
        padding = _sizes("conv: padding", padding, len(spans), least=0)
    return [_sizes("conv: padding", margin, 2, least=0) for margin in padding]


def _applied(
    name: str,
    product: Callable[[Array, Array], Array],
    x: Array,
    weight: Array,
    bias: Array,
    groups: int,
    channels: int,
) -> Tensor:
    """`product` takes real images and filters, with the axes that the primitives have."""
    rank = weight.ndim - 2
    if x.shape[-rank - 1] != channels:
        raise ValueError(
            f"{name}: the input {x.shape} has {x.shape[-rank - 1]} channels, but the weight "
            f"{weight.shape} with groups={groups} takes {channels}. Put them after the batch axis."
        )
    biases = [] if bias is None else [as_tensor(bias)]
    dtype = np.result_type(*(a.dtype for a in (x, weight, *biases)))
    wide = np.dtype(np.float32) if dtype == np.float16 else dtype  # for the long sums
    batch, space = x.shape[: -rank - 1], x.shape[-rank:]
    images = np.moveaxis(x, -rank - 1, -1)
    images = images.reshape(math.prod(batch), *space, groups, channels // groups)
    if not images.requires_grad:  # it has no history, so a drawing could not show its origin
        images = images.named(f"windows({x.name or 'input'})")
    filters = weight.reshape(groups, len(weight) // groups, *weight.shape[1:])
    real = np.finfo(wide).dtype if wide.kind == "c" else wide
    y = by_parts(product, *([as_tensor(p, real) for p in parts_of(a)] for a in (images, filters)))
    y = y.reshape(*batch, *y.shape[1:-2], groups * y.shape[-1])
    for given in biases:
        if given.shape != y.shape[-1:]:
            raise ValueError(
                f"{name}: the bias has shape {given.shape}. Give one number for each of the "
                f"{y.shape[-1]} channels of the result."
            )
        y = y + given
    return as_tensor(np.moveaxis(y, -1, -rank - 1), dtype)
