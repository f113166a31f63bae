"""Convolutions and linear filters of `scipy.signal`, with derivatives."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.fft
import scipy.signal
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from .._core import Array, is_complex, is_differentiable, real_dtype
from .._numpy_api.arguments import broadcasts_to, floating, require
from .._numpy_api.labels import composite
from .._numpy_api.tensor import as_tensor, holds_tensor
from .._ops.complex_parts import conj
from .._ops.complex_products import by_parts, parts_of
from .._ops.filtering import convolution, recurrence
from .._transforms.boundary import leave
from ._wrapping import counterpart, like_arguments, scipys_own

__getattr__, __dir__ = scipys_own(__name__)

Shape = tuple[int, ...]
Box = tuple[list[int], list[int]]  # where a part of the full convolution starts, and its lengths
_PAD_MODES = {
    **dict.fromkeys(["fill", "pad"], "constant"),
    **dict.fromkeys(["wrap", "circular"], "wrap"),
    **dict.fromkeys(["symm", "symmetric"], "symmetric"),
}
_FFT_COST = 4  # products of the direct method that take as long as one of n log n steps


def convolve(
    in1: Any,
    in2: Any,
    mode: str = "full",
    method: str = "auto",
    *,
    axes: Any = None,
    dot_axes: Any = None,
) -> Any:
    """`scipy.signal.convolve`, with two more keywords from HIPS autograd.

    `axes` and `dot_axes` are each a pair of lists: axes of `in1`, and the matching axes of `in2`.
    Those in `axes` are convolved, and those in `dot_axes` are multiplied and summed. The result has
    the other axes of `in1`, then the other axes of `in2`, then the convolved ones.

    >>> images, filters = np.ones((10, 3, 8, 8)), np.ones((3, 5, 2, 2))
    >>> convolve(images, filters, "valid", axes=([2, 3], [2, 3]), dot_axes=([1], [0])).shape
    (10, 5, 7, 7)
    """
    has_tensor = holds_tensor((in1, in2))
    if not has_tensor and axes is None and dot_axes is None:
        return scipy.signal.convolve(in1, in2, mode, method)
    found = _labelled_convolve(in1, in2, mode, method, axes, dot_axes)
    return like_arguments(found, (in1, in2)) if has_tensor else leave(found, None)


@counterpart(scipy.signal.correlate)
def correlate(in1: Any, in2: Any, mode: str = "full", method: str = "auto") -> Any:
    """`scipy.signal.correlate`: a convolution with the reversed conjugate of `in2`."""
    return _convolve(in1, conj(np.flip(as_tensor(in2))), mode, method, name="correlate")


@counterpart(scipy.signal.fftconvolve)
def fftconvolve(in1: Any, in2: Any, mode: str = "full", axes: Any = None) -> Any:
    """`scipy.signal.fftconvolve`. The axes that are not in `axes` broadcast."""
    a, v = floating(in1), floating(in2)
    _require_same_rank("fftconvolve", a, v)
    if not a.size or not v.size:
        return a.ravel()[:0].astype(np.float64)
    listed = normalize_axis_tuple(range(a.ndim) if axes is None else axes, a.ndim, "axes")
    if a.ndim and not listed:
        raise ValueError("scipy.signal.fftconvolve: axes is empty. Leave it out for all axes.")
    listed = tuple(axis for axis in listed if a.shape[axis] > 1 and v.shape[axis] > 1)
    pairs = enumerate(zip(a.shape, v.shape, strict=True))
    if any(n != m and min(n, m) > 1 and axis not in listed for axis, (n, m) in pairs):
        raise ValueError(
            f"scipy.signal.fftconvolve: shapes {a.shape} and {v.shape} do not broadcast along the "
            f"axes that are not in axes={axes}. Give them equal lengths there, or 1."
        )
    box = _box("fftconvolve", _lengths(a, listed), _lengths(v, listed), mode)
    found = _by_fft(a, v, listed, box)
    if mode == "same":  # also an axis along which `in1` was broadcast is cut to its length
        middles = [(whole - n) // 2 for whole, n in zip(found.shape, a.shape, strict=True)]
        return _cut(found, range(a.ndim), (middles, list(a.shape)))
    return found


@counterpart(scipy.signal.convolve2d)
def convolve2d(
    in1: Any, in2: Any, mode: str = "full", boundary: str = "fill", fillvalue: Any = 0
) -> Any:
    """`scipy.signal.convolve2d`, differentiable by `fillvalue` too."""
    return _on_image("convolve2d", as_tensor(in1), as_tensor(in2), mode, boundary, fillvalue)


@counterpart(scipy.signal.correlate2d)
def correlate2d(
    in1: Any, in2: Any, mode: str = "full", boundary: str = "fill", fillvalue: Any = 0
) -> Any:
    """`scipy.signal.correlate2d`, differentiable by `fillvalue` too."""
    # Reversing the image instead of the kernel centres an even kernel as SciPy does.
    a, v = np.flip(as_tensor(in1)), conj(as_tensor(in2))
    found = np.flip(_on_image("correlate2d", a, v, mode, boundary, fillvalue))
    # SciPy conjugates the smaller input in this mode, whichever that is.
    return conj(found) if mode == "valid" and a.size < v.size else found


@counterpart(scipy.signal.lfilter)
def lfilter(b: Any, a: Any, x: Any, axis: int = -1, zi: Any = None) -> Any:
    """`scipy.signal.lfilter`, differentiable by `b`, `a`, `x` and `zi`. With `zi` it gives a pair.

    >>> import autograd_core as ag
    >>> ag.grad(lambda x: lfilter([1.0], [1.0, -0.5], x)[-1])(np.zeros(3))
    array([0.25, 0.5 , 1.  ])
    """
    given = [as_tensor(y) for y in (b, a, x, *[zi] * (zi is not None))]
    dtype = np.result_type(*(y.dtype for y in given))
    dtype = np.promote_types(dtype, np.float32) if is_differentiable(dtype) else np.dtype(float)
    b, a, x, *state = (as_tensor(y, dtype) for y in given)
    if max(b.ndim, a.ndim) > 1 or not b.size or not a.size:
        raise ValueError(
            f"scipy.signal.lfilter: b and a have shapes {b.shape} and {a.shape}, but each must be "
            "a vector with at least one element. For several filters, use ag.vmap."
        )
    b, a = b.ravel(), a.ravel()
    require(a[0] != 0, "scipy.signal.lfilter: a[0] is 0. Remove the leading zeros of a.")
    b, a, order = b / a[0], a[1:] / a[0], max(len(b), len(a)) - 1
    axis = normalize_axis_index(axis, x.ndim, "scipy.signal.lfilter")
    shape, length = (*x.shape[:axis], order, *x.shape[axis + 1 :]), x.shape[axis]
    stack = shape[:axis] + shape[axis + 1 :]

    def as_rows(y: Array) -> Array:
        return np.moveaxis(y, axis, -1).reshape(1, math.prod(stack), 1, y.shape[axis])

    def restored(y: Array) -> Array:
        return np.moveaxis(y.reshape(*stack, y.shape[-1]), -1, axis)

    def filtered(y: Array, taps: Array, start: int, count: int) -> Array:
        return _directly(y, taps.reshape(1, 1, 1, -1), ([start], [count]))

    # The state is what earlier samples add to the coming ones. It goes in as more input, and what
    # the filter would add beyond the end of `x` is the state that comes out.
    y = filtered(as_rows(x), b, 0, length + order * len(state))
    if state:
        if (
            state[0].ndim != x.ndim
            or state[0].shape[axis] != order
            or (not broadcasts_to(state[0].shape, shape))
        ):
            raise ValueError(
                f"scipy.signal.lfilter: zi has shape {state[0].shape}, but this filter and x need "
                f"{shape}. Reshape it."
            )
        y = y + np.pad(as_rows(np.broadcast_to(state[0], shape)), [(0, 0)] * 3 + [(0, length)])
        y, last = y[..., :length], y[..., length:]
    if len(a) and length:
        y = recurrence(y[:, :, 0], a[None])[:, :, None]
        if state:
            last = last - filtered(y[..., -len(a) :], a, min(len(a), length) - 1, order)
    return (restored(y), restored(last)) if state else restored(y)


def _convolve(
    in1: Any,
    in2: Any,
    mode: str,
    method: str,
    axes: Any = None,
    dot_axes: Any = None,
    name: str = "convolve",
) -> Array:
    a, v = as_tensor(in1), as_tensor(in2)
    if method not in ("auto", "direct", "fft"):
        raise ValueError(
            f"scipy.signal.{name}: method is 'auto', 'direct' or 'fft', not {method!r}."
        )
    summed = _paired("dot_axes", ((), ()) if dot_axes is None else dot_axes, a, v)
    if axes is None:
        _require_same_rank(name, a, v)
        axes = [[i for i in range(a.ndim) if i not in listed] for listed in summed]
    spatial = _paired("axes", axes, a, v)
    if _lengths(a, summed[0]) != _lengths(v, summed[1]):
        raise ValueError(
            f"scipy.signal.convolve: shapes {a.shape} and {v.shape} differ along "
            f"dot_axes={dot_axes}. List axes of equal lengths."
        )
    (a, signals), (v, filters) = map(_arranged, (a, v), summed, spatial)
    box, dtype = _box(name, a.shape[3:], v.shape[3:], mode), np.result_type(a.dtype, v.dtype)
    if method == "fft" or (method == "auto" and _prefers_fft(a, v, mode, box)):
        a, v = floating(a)[:, :, None], floating(v)[:, None]
        found = _by_fft(a, v, tuple(range(4, a.ndim)), box).sum(3)
        found = as_tensor(found if is_differentiable(dtype) else np.round(found), dtype)
    else:
        found = _directly(a, v, box)
    return found.reshape((*signals, *filters, *box[1]))


_labelled_convolve = composite(_convolve, "convolve")


def _require_same_rank(name: str, a: Array, v: Array) -> None:
    if a.ndim != v.ndim:
        raise ValueError(
            f"scipy.signal.{name}: shapes {a.shape} and {v.shape} have different numbers of axes. "
            "Add axes of length 1 to the shorter."
        )


def _paired(keyword: str, given: Any, a: Array, v: Array) -> tuple[Shape, Shape]:
    if not hasattr(given, "__len__") or len(given) != 2 or np.size(given[0]) != np.size(given[1]):
        raise ValueError(
            f"scipy.signal.convolve: {keyword} must list as many axes of in1 as of in2, as in "
            f"([2, 3], [2, 3]), but is {given!r}."
        )
    first, second = (normalize_axis_tuple(given[i], x.ndim, keyword) for i, x in enumerate((a, v)))
    return first, second


def _lengths(x: Array, axes: Sequence[int]) -> Shape:
    return tuple(x.shape[axis] for axis in axes)


def _arranged(x: Array, summed: Shape, spatial: Shape) -> tuple[Array, Shape]:
    """`x` with the axes that `correlation` takes, and the lengths of those that were not listed."""
    if set(summed) & set(spatial):
        raise ValueError("scipy.signal.convolve: an axis is in both axes and dot_axes. Choose one.")
    others = [axis for axis in range(x.ndim) if axis not in summed + spatial]
    shape = [1, *(math.prod(_lengths(x, group)) for group in (others, summed))]
    arranged = x.transpose([*others, *summed, *spatial]).reshape(*shape, *_lengths(x, spatial))
    return arranged, _lengths(x, others)


def _box(name: str, first: Shape, second: Shape, mode: str) -> Box:
    pairs, start = list(zip(first, second, strict=True)), f"scipy.signal.{name}:"
    if 0 in first + second:
        raise ValueError(f"{start} lengths {first} and {second} include 0. Give each an element.")
    if mode == "full":
        return [0] * len(pairs), [n + m - 1 for n, m in pairs]
    if mode == "same":
        return [(m - 1) // 2 for m in second], list(first)
    if mode != "valid":
        raise ValueError(f"{start} mode is 'full', 'same' or 'valid', not {mode!r}.")
    if any(n < m for n, m in pairs) and any(n > m for n, m in pairs):
        raise ValueError(
            f"{start} in mode 'valid' one input must be at least as long as the other along every "
            f"convolved axis, but their lengths are {first} and {second}. Use mode 'full'."
        )
    return [min(pair) - 1 for pair in pairs], [abs(n - m) + 1 for n, m in pairs]


def _prefers_fft(a: Array, v: Array, mode: str, box: Box) -> bool:
    """Only where SciPy does too, since an FFT spreads NaN and rounding over the whole result."""
    first, second = a.shape[3:], v.shape[3:]
    size = math.prod(n + m - 1 for n, m in zip(first, second, strict=True))
    products = math.prod(box[1]) * min(math.prod(first), math.prod(second))
    is_exact = not is_differentiable(np.result_type(a.dtype, v.dtype))
    if is_exact or a.shape[2] != 1 or products <= _FFT_COST * size * math.log2(2 * size):
        return False
    empty = [np.broadcast_to(0.0, shape) for shape in (first, second)]
    return bool(scipy.signal.choose_conv_method(*empty, mode) == "fft")


def _directly(a: Array, v: Array, box: Box) -> Array:
    dtype = np.result_type(a.dtype, v.dtype)
    if not a.size or not v.size:
        return np.zeros_like(a, dtype, shape=(*a.shape[:2], v.shape[1], *box[1]))
    working = np.dtype(np.int64) if dtype.kind == "b" else real_dtype(dtype)
    operands = ([as_tensor(part, working) for part in parts_of(x)] for x in (a, v))
    product = functools.partial(convolution, starts=box[0], lengths=box[1])
    return as_tensor(by_parts(product, *operands), dtype)


def _by_fft(a: Array, v: Array, axes: Shape, box: Box) -> Array:
    if not axes:
        return a * v
    is_real = not is_complex(np.result_type(a.dtype, v.dtype))
    forward, inverse = (np.fft.rfftn, np.fft.irfftn) if is_real else (np.fft.fftn, np.fft.ifftn)
    sizes = [scipy.fft.next_fast_len(a.shape[i] + v.shape[i] - 1, is_real) for i in axes]
    return _cut(inverse(forward(a, sizes, axes) * forward(v, sizes, axes), sizes, axes), axes, box)


def _cut(x: Array, axes: Sequence[int], box: Box) -> Array:
    key = [slice(None)] * x.ndim
    for axis, start, length in zip(axes, *box, strict=True):
        key[axis] = slice(start, start + length)
    return x[tuple(key)]


def _on_image(name: str, a: Array, v: Array, mode: str, boundary: str, fillvalue: Any) -> Array:
    start, fill = f"scipy.signal.{name}:", as_tensor(fillvalue)
    dtype = np.result_type(a.dtype, v.dtype)
    if a.ndim != 2 or v.ndim != 2:
        raise ValueError(f"{start} shapes {a.shape} and {v.shape} must be 2-D. Use convolve.")
    if boundary not in _PAD_MODES:
        raise ValueError(f"{start} boundary is 'fill', 'wrap' or 'symm', not {boundary!r}.")
    starts, lengths = _box(name, a.shape, v.shape, mode)
    if mode != "valid":
        options = {}
        if _PAD_MODES[boundary] == "constant":
            if fill.size != 1 or (is_complex(fill.dtype) and not is_complex(dtype)):
                raise ValueError(
                    f"{start} fillvalue must be one number, and complex only if an input is."
                )
            options["constant_values"] = fill.reshape(())
        sides = zip(a.shape, v.shape, starts, lengths, strict=True)
        margins = [(m - 1 - first, first + length - n) for n, m, first, length in sides]
        a = as_tensor(
            a, dtype if is_complex(fill.dtype) else np.result_type(a.dtype, real_dtype(dtype))
        )
        a = np.pad(a, margins, _PAD_MODES[boundary], **options)  # type: ignore[call-overload]
    return _convolve(a, v, "valid", "direct", name=name)
