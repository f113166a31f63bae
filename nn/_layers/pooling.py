"""Pooling: layers without weights that reduce each window of an image to one number."""

from __future__ import annotations

import dataclasses

import numpy as np

import autograd_core as ag

from .._arguments import Data, floating, integer, number
from .common import composite_method, settings_text
from .module import Module
from .windows import Size, Window, batch_first, batch_last, pair

_WINDOW_AXES = (2, 4)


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

    def forward(self, x: Data) -> ag.Tensor:
        return self._pool2d(floating(x, type(self).__name__))

    @composite_method
    def _pool2d(self, x: ag.Tensor) -> ag.Tensor:
        images = batch_last(self, x)
        return batch_first(self._reduce(images, self._window(images.shape[1:3])), x.ndim)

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

    def _reduce(self, images: Data, window: Window) -> Data:
        windows = window.tiles(images, constant_values=-np.inf)
        values, count = windows.detach(), window.size[0] * window.size[1]
        order = np.arange(count, dtype=np.int32).reshape(window.size[0], 1, window.size[1], 1)
        is_top = (values == values.max(_WINDOW_AXES, keepdims=True)) | (values != values)  # or NaN
        first = np.where(is_top, order, count).min(_WINDOW_AXES, keepdims=True)
        return np.where(order == first, windows, 0).sum(_WINDOW_AXES)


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

    def _reduce(self, images: Data, window: Window) -> Data:
        totals = window.tiles(images).sum(_WINDOW_AXES)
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

    def _reduce(self, images: Data, window: Window) -> Data:
        return np.sqrt(self.eps + window.tiles(np.square(images)).sum(_WINDOW_AXES))
