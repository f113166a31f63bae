"""Layers whose units each see one window of an image, with shared weights or with their own."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import DTypeLike

import autograd_core as ag

from .._arguments import Data, integer
from .common import composite_method, named_after, settings_text
from .module import Module
from .parameter import default_parameter
from .precision import widened
from .windows import Size, Window, batch_first, batch_last, pair

_PAD_MODES = {"zeros": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}


class Conv2d(Module):
    """Slides filters over images of shape `(batch, in_channels, height, width)`.

    `weight` has shape `(out_channels, in_channels / groups, *kernel_size)`, and is not flipped.
    Sizes are one number or `(height, width)`; `padding` may also be `"same"` or `"valid"`.

    >>> Conv2d(1, 8, 3, stride=2, padding=1)(np.ones((5, 1, 28, 28))).shape
    (5, 8, 14, 14)
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        stride: Size = 1,
        padding: Size | str = 0,
        dilation: Size = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        *,
        dtype: DTypeLike = np.float32,
    ) -> None:
        self.in_channels = integer(in_channels, "in_channels")
        self.out_channels = integer(out_channels, "out_channels")
        self.kernel_size, self.stride = pair(kernel_size, "kernel_size"), pair(stride, "stride")
        self.padding = padding if isinstance(padding, str) else pair(padding, "padding", least=0)
        self.dilation, self.groups = pair(dilation, "dilation"), integer(groups, "groups")
        self.padding_mode = padding_mode
        if in_channels % groups or out_channels % groups:
            raise ValueError(
                f"groups={groups} must divide in_channels={in_channels} and "
                f"out_channels={out_channels}."
            )
        if padding_mode not in _PAD_MODES:
            raise ValueError(f"padding_mode is one of {list(_PAD_MODES)}, not {padding_mode!r}.")
        self._window()  # raises now if the padding is invalid
        field = (in_channels // groups, *self.kernel_size)  # the receptive field of one unit
        self.weight = default_parameter((out_channels, *field), math.prod(field), dtype)
        self.bias = default_parameter((out_channels,), math.prod(field), dtype) if bias else None

    def _window(self) -> Window:
        return Window.of(self.kernel_size, self.stride, self.padding, self.dilation)

    def forward(self, x: Data) -> ag.Tensor:
        return self._conv2d(ag.as_tensor(x, self.weight.dtype))

    @composite_method
    def _conv2d(self, x: ag.Tensor) -> ag.Tensor:
        images = batch_last(self, x, self.in_channels)
        windows = self._window().over(images, mode=_PAD_MODES[self.padding_mode])
        places, field = windows.shape[1:4], math.prod(self.weight.shape[1:])
        groups = (self.groups,) if self.groups > 1 else ()
        columns = windows.transpose(0, 4, 5, 1, 2, 3).reshape(*groups, field, math.prod(places))
        y = self.weight.reshape(*groups, -1, field) @ named_after(x, "windows", columns)
        if self.bias is not None:
            y = y + self.bias.reshape(*groups, -1, 1)
        return batch_first(y.reshape(self.out_channels, *places), x.ndim)

    def extra_repr(self) -> str:
        return settings_text(
            self,
            ["in_channels", "out_channels", "kernel_size"],
            stride=(1, 1),
            padding=(0, 0),
            dilation=(1, 1),
            groups=1,
            padding_mode="zeros",
        )


class LocallyConnected2d(Module):
    """Like `Conv2d`, but each place has filters of its own, so images have a fixed `input_size`.

    With `(rows, columns) = output_size`, `weight` has shape
    `(rows, columns, out_channels, in_channels, *kernel_size)` and `bias` has shape
    `(out_channels, rows, columns)`.

    >>> layer = LocallyConnected2d(1, 8, input_size=20, kernel_size=8, stride=4)
    >>> layer(np.ones((5, 1, 20, 20))).shape
    (5, 8, 4, 4)
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        input_size: Size,
        kernel_size: Size,
        stride: Size = 1,
        padding: Size = 0,
        bias: bool = True,
        *,
        dtype: DTypeLike = np.float32,
    ) -> None:
        self.in_channels = integer(in_channels, "in_channels")
        self.out_channels = integer(out_channels, "out_channels")
        self.input_size = pair(input_size, "input_size")
        self.kernel_size, self.stride = pair(kernel_size, "kernel_size"), pair(stride, "stride")
        self.padding = pair(padding, "padding", least=0)
        self.output_size = places = self._window().places(self.input_size)
        field = (in_channels, *self.kernel_size)
        fan_in = math.prod(field)
        self.weight = default_parameter((*places, out_channels, *field), fan_in, dtype)
        self.bias = default_parameter((out_channels, *places), fan_in, dtype) if bias else None

    def _window(self) -> Window:
        return Window.of(self.kernel_size, self.stride, self.padding)

    def forward(self, x: Data) -> ag.Tensor:
        dtype = self.weight.dtype
        y = self._local_filters(widened(ag.as_tensor(x, dtype)))
        return ag.as_tensor(y if self.bias is None else y + self.bias, dtype)

    @composite_method
    def _local_filters(self, x: ag.Tensor) -> ag.Tensor:
        """`W x`: the output without the bias."""
        images = batch_last(self, x, self.in_channels)
        if images.shape[1:3] != self.input_size:
            raise ValueError(
                f"LocallyConnected2d: the images have size {images.shape[1:3]}, but the layer has "
                f"weights for input_size={self.input_size}. Crop them, or change input_size."
            )
        count, field = math.prod(self.output_size), math.prod(self.weight.shape[3:])
        batch = images.shape[3]
        columns = self._window().over(images).transpose(1, 2, 0, 4, 5, 3)
        columns = named_after(x, "windows", columns.reshape(count, field, batch))
        y = self.weight.reshape(count, -1, field) @ columns
        y = y.reshape(*self.output_size, self.out_channels, batch)
        return batch_first(y.transpose(2, 0, 1, 3), x.ndim)

    def decode(self, y: Data) -> ag.Tensor:
        """`Wᵀ y`: the images in which each filter is added at its place, scaled by its output."""
        y = ag.as_tensor(y, self.weight.dtype)
        blank = np.zeros((*y.shape[:-3], self.in_channels, *self.input_size), y.dtype)
        _, transposed = ag.vjp(self._local_filters, ag.as_tensor(blank))
        return transposed(y)[0]

    def extra_repr(self) -> str:
        always = ["in_channels", "out_channels", "input_size", "kernel_size"]
        return settings_text(self, always, stride=(1, 1), padding=(0, 0))
