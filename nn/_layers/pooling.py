"""Pooling: layers without weights that reduce each window of an image to one number."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterable, Sequence

import numpy as np

import autograd_core as ag

from .._arguments import Data, floating, integer, number
from .common import composite_method, settings_text
from .module import Module
from .windows import Size, Window, check_images, pair

_WINDOW_AXES = (2, 4)
_MOST_TAPS = 16  # elements of a window that are compared one by one


@ag.composite
def window_maxima(images: Data, window: Window) -> Data:
    """The first of the largest in each window, or its first NaN."""
    count = math.prod(window.size)
    if _is_worth_splitting(window):
        across, down = window.by_axis()
        return window_maxima(window_maxima(images, across), down)
    if 1 < count <= _MOST_TAPS:
        best, *others = window.taps(images, constant_values=-np.inf)
        for tap in others:
            best = np.where((tap <= best) | (best != best), best, tap)
        return best
    windows = window.tiles(images, constant_values=-np.inf)
    values = windows.detach()
    order = np.arange(count, dtype=np.int32).reshape(window.size[0], 1, window.size[1], 1)
    is_top = (values == values.max(_WINDOW_AXES, keepdims=True)) | (values != values)
    first = np.where(is_top, order, count).min(_WINDOW_AXES, keepdims=True)
    return np.where(order == first, windows, 0).sum(_WINDOW_AXES)


@ag.composite
def window_sums(images: Data, window: Window) -> Data:
    count = math.prod(window.size)
    if _is_worth_splitting(window):
        across, down = window.by_axis()
        return window_sums(window_sums(images, across), down)
    if count > _MOST_TAPS:  # one long sum in float32 would lose digits
        return window.tiles(images).sum(2).sum(3)
    if count > 1 and not window.is_tiling:
        first, *others = window.taps(images)
        return sum(others, first)
    return window.tiles(images).sum(_WINDOW_AXES)


def _is_worth_splitting(window: Window) -> bool:
    """Large windows that overlap share the results of their rows."""
    return math.prod(window.size) > _MOST_TAPS and min(window.size) > 1 and not window.is_tiling


def _channels_last(x: Data) -> Data:
    """Images, or one image, as (N, H, W, C). That is how a convolution leaves them in memory."""
    return (x if x.ndim == 4 else x[None]).transpose(0, 2, 3, 1)


def _channels_first(y: Data, ndim: int) -> Data:
    return y.transpose(0, 3, 1, 2) if ndim == 4 else y[0].transpose(2, 0, 1)


class _Pool(Module):
    def __init__(
        self, kernel_size: Size, stride: Size | None, padding: Size, dilation: Size, ceil_mode: bool
    ) -> None:
        self.kernel_size = pair(kernel_size, "kernel_size")
        self.stride = self.kernel_size if stride is None else pair(stride, "stride")
        self.padding = pair(padding, "padding", least=0)
        self.dilation, self.ceil_mode = pair(dilation, "dilation"), bool(ceil_mode)
        if any(2 * p > k for p, k in zip(self.padding, self.kernel_size, strict=True)):
            raise ValueError(
                f"padding={padding} must be at most half of kernel_size={kernel_size}, or some "
                "windows would hold padding alone."
            )

    def _pool2d(self, x: ag.Tensor) -> ag.Tensor:
        check_images(self, x)
        images = _channels_last(x)
        return _channels_first(self._reduce(images, self._window(images.shape[1:3])), x.ndim)

    def _reduce(self, images: Data, window: Window) -> Data:
        raise NotImplementedError

    def _window(self, image_size: tuple[int, ...]) -> Window:
        window = Window.of(self.kernel_size, self.stride, self.padding, self.dilation)
        if not self.ceil_mode:
            return window
        # One more window may overhang the end, provided that it starts inside the image.
        margins = []
        for n, span, step, p in zip(
            image_size, window.span, self.stride, self.padding, strict=True
        ):
            overhang = (span - n - 2 * p) % step
            margins.append((p, p + overhang if p + overhang < span else p))
        return dataclasses.replace(window, margins=tuple(margins))

    def extra_repr(self) -> str:
        always = ["kernel_size", "stride"]
        return settings_text(self, always, padding=(0, 0), dilation=(1, 1), ceil_mode=False)


class MaxPool2d(_Pool):
    """The largest value in each window. `stride` is `kernel_size` unless it is given.

    At a tie, the first of the largest, row by row, gets the whole gradient, as in PyTorch.

    >>> MaxPool2d(2)(np.arange(8.0).reshape(1, 1, 2, 4)).tolist()
    [[[[5.0, 7.0]]]]
    """

    def __init__(
        self,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Size = 0,
        dilation: Size = 1,
        *,
        ceil_mode: bool = False,
    ) -> None:
        super().__init__(kernel_size, stride, padding, dilation, ceil_mode)

    def forward(self, x: Data) -> ag.Tensor:
        return self._max_pool2d(floating(x, type(self).__name__))

    @composite_method
    def _max_pool2d(self, x: ag.Tensor) -> ag.Tensor:
        return self._pool2d(x)

    def _reduce(self, images: Data, window: Window) -> Data:
        return window_maxima(images, window)


class AvgPool2d(_Pool):
    """The mean of each window. Padding counts as zeros, unless `count_include_pad` is false."""

    def __init__(
        self,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Size = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> None:
        super().__init__(kernel_size, stride, padding, 1, ceil_mode)
        self.count_include_pad = bool(count_include_pad)
        if divisor_override is not None:
            divisor_override = integer(divisor_override, "divisor_override")
        self.divisor_override = divisor_override

    def forward(self, x: Data) -> ag.Tensor:
        return self._avg_pool2d(floating(x, type(self).__name__))

    @composite_method
    def _avg_pool2d(self, x: ag.Tensor) -> ag.Tensor:
        return self._pool2d(x)

    def _reduce(self, images: Data, window: Window) -> Data:
        totals = window_sums(images, window)
        return totals / (self.divisor_override or self._counts(images, window))

    def _counts(self, images: Data, window: Window) -> Data:
        """How many values each window holds. What overhangs the padding never counts."""
        counts, size = [], images.shape[1:3]
        axes = zip(size, window.places(size), window.size, self.stride, self.padding, strict=True)
        for n, places, length, step, p in axes:
            starts = np.arange(places) * step - p
            low, high = (-p, n + p) if self.count_include_pad else (0, n)
            counts.append(np.minimum(starts + length, high) - np.maximum(starts, low))
        return np.outer(*counts)[..., None].astype(images.dtype)


class L2Pool2d(_Pool):
    """`sqrt(eps + sum(x**2))` over each window. A window of zeros has gradient 0."""

    def __init__(
        self, kernel_size: Size, stride: Size | None = None, padding: Size = 0, *, eps: float = 0.0
    ) -> None:
        super().__init__(kernel_size, stride, padding, 1, False)
        self.eps = number(eps, "eps")

    def forward(self, x: Data) -> ag.Tensor:
        return self._l2_pool2d(floating(x, type(self).__name__))

    @composite_method
    def _l2_pool2d(self, x: ag.Tensor) -> ag.Tensor:
        return self._pool2d(x)

    def _reduce(self, images: Data, window: Window) -> Data:
        return np.sqrt(self.eps + window_sums(np.square(images), window))


class AdaptiveAvgPool2d(Module):
    """Means over windows that cut images of any size into `output_size` rows and columns.

    `None` keeps an axis as it is. Where the lengths do not divide, neighbouring windows overlap.

    >>> AdaptiveAvgPool2d((1, 2))(np.arange(6.0).reshape(1, 1, 2, 3)).tolist()
    [[[[2.0, 3.0]]]]
    """

    def __init__(self, output_size: int | Sequence[int | None] | None) -> None:
        given = list(output_size) if isinstance(output_size, Iterable) else [output_size]
        lengths = pair([1 if n is None else n for n in given], "output_size")
        self.output_size = tuple(None if given[i] is None else lengths[i] for i in (0, -1))

    def forward(self, x: Data) -> ag.Tensor:
        x = floating(x, type(self).__name__)
        check_images(self, x)
        if 0 in x.shape[-2:]:
            raise ValueError(f"AdaptiveAvgPool2d: images of size {x.shape[-2:]} have no mean.")
        return self._adaptive_avg_pool2d(x)

    @composite_method
    def _adaptive_avg_pool2d(self, x: ag.Tensor) -> ag.Tensor:
        images, (height, width) = _channels_last(x), x.shape[-2:]
        rows, columns = self.output_size[0] or height, self.output_size[1] or width
        if height % rows or width % columns:
            return _channels_first(_run_means(_run_means(images, 1, rows), 2, columns), x.ndim)
        size = height // rows, width // columns
        totals = window_sums(images, Window.of(size, size, "valid"))
        return _channels_first(totals / math.prod(size), x.ndim)

    def extra_repr(self) -> str:
        return settings_text(self, ["output_size"])


def _run_means(images: Data, axis: int, count: int) -> Data:
    """The means of `count` runs along an axis: its equal shares, widened to whole elements."""
    length, trailing = images.shape[axis], (1,) * (3 - axis)
    starts, ends = np.arange(count) * length // count, -(-np.arange(1, count + 1) * length // count)
    places = starts[:, None] + np.arange((ends - starts).max())
    is_inside = (places < ends[:, None]).reshape(places.shape + trailing)
    runs = np.where(is_inside, np.take(images, np.minimum(places, length - 1), axis), 0)
    return runs.sum(axis + 1) / is_inside.sum(1).astype(images.dtype)
