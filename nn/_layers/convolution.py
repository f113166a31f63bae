"""Layers whose units each see one window of an image, with shared weights or with their own."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, ClassVar

import numpy as np
from numpy.typing import DTypeLike

import autograd_core as ag

from .._arguments import Data, integer
from .common import composite_method, named_after, settings_text
from .module import Module
from .parameter import default_parameter
from .precision import widened
from .windows import Size, Window, batch_first, batch_last, check_images, pair, sizes

_PAD_MODES = {"zeros": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}


@ag.fused
def convolution(x: Data, weight: Data, bias: Data, mode: Any, *settings: Any) -> ag.Tensor:
    stride, margins, dilation, groups = settings
    if mode != "constant" and any(map(any, margins)):
        axis = -1 - len(margins)  # the channels stay innermost in memory
        widths = [*[(0, 0)] * (x.ndim + axis), *margins, (0, 0)]
        padded: Data = np.moveaxis(np.pad(np.moveaxis(x, axis, -1), widths, mode), -1, axis)
        # Untracked data has no history, so a drawing finds it by its name.
        x, margins = padded.named(x.name) if x.name and not x.requires_grad else padded, 0
    return ag.conv(x, weight, bias, stride, margins, dilation, groups)


@ag.fused
def transposed_convolution(x: Data, weight: Data, bias: Data, *settings: Any) -> ag.Tensor:
    return ag.conv_transpose(x, weight, bias, *settings)


class _Filters(Module):
    """What the convolutions and their transposes share."""

    _rank: ClassVar[int]  # the number of axes of space
    _is_transposed: ClassVar[bool] = False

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
        self.kernel_size = sizes(kernel_size, "kernel_size", self._rank)
        self.stride = sizes(stride, "stride", self._rank)
        is_named = isinstance(padding, str) and not self._is_transposed
        self.padding: Any = padding if is_named else sizes(padding, "padding", self._rank, least=0)
        self.dilation = sizes(dilation, "dilation", self._rank)
        self.groups, self.padding_mode = integer(groups, "groups"), padding_mode
        if in_channels % groups or out_channels % groups:
            raise ValueError(
                f"groups={groups} must divide in_channels={in_channels} and "
                f"out_channels={out_channels}."
            )
        modes = ["zeros"] if self._is_transposed else list(_PAD_MODES)
        if padding_mode not in modes:
            raise ValueError(f"padding_mode is one of {modes}, not {padding_mode!r}.")
        self._window()  # raises now if the padding is invalid
        filters, seen = (out_channels, in_channels)[:: -1 if self._is_transposed else 1]
        field = (seen // groups, *self.kernel_size)  # the receptive field of one unit
        self.weight = default_parameter((filters, *field), math.prod(field), dtype)
        self.bias = default_parameter((out_channels,), math.prod(field), dtype) if bias else None

    def _window(self) -> Window:
        return Window.of(self.kernel_size, self.stride, self.padding, self.dilation)

    def _checked(self, x: Data) -> ag.Tensor:
        x = ag.as_tensor(x, self.weight.dtype)
        check_images(self, x, self.in_channels, self._rank)
        return x

    def _convolved(self, x: ag.Tensor) -> ag.Tensor:
        window = self._window()
        window.places(x.shape[-self._rank :])  # raises if it does not fit
        settings = self.stride, window.margins, self.dilation, self.groups
        return convolution(x, self.weight, self.bias, _PAD_MODES[self.padding_mode], *settings)

    def extra_repr(self) -> str:
        ones, zeros = (1,) * self._rank, (0,) * self._rank
        return settings_text(
            self,
            ["in_channels", "out_channels", "kernel_size"],
            stride=ones,
            padding=zeros,
            **{"output_padding": zeros} if self._is_transposed else {},
            dilation=ones,
            groups=1,
            padding_mode="zeros",
        )


class Conv1d(_Filters):
    """`Conv2d` for signals of shape `(batch, in_channels, length)`.

    >>> Conv1d(2, 8, 5, padding="same")(np.ones((4, 2, 100))).shape
    (4, 8, 100)
    """

    _rank = 1

    def forward(self, x: Data) -> ag.Tensor:
        return self._conv1d(self._checked(x))

    @composite_method
    def _conv1d(self, x: ag.Tensor) -> ag.Tensor:
        return self._convolved(x)


class Conv2d(_Filters):
    """Slides filters over images of shape `(batch, in_channels, height, width)`.

    `weight` has shape `(out_channels, in_channels / groups, *kernel_size)`, and is not flipped.
    Sizes are one number or `(height, width)`; `padding` may also be `"same"` or `"valid"`.

    >>> Conv2d(1, 8, 3, stride=2, padding=1)(np.ones((5, 1, 28, 28))).shape
    (5, 8, 14, 14)
    """

    _rank = 2

    def forward(self, x: Data) -> ag.Tensor:
        return self._conv2d(self._checked(x))

    @composite_method
    def _conv2d(self, x: ag.Tensor) -> ag.Tensor:
        return self._convolved(x)


class ConvTranspose2d(_Filters):
    """The transpose of `Conv2d`: each input value adds a multiple of a filter to a larger image.

    `weight` has shape `(in_channels, out_channels / groups, *kernel_size)`. With a stride, images
    of several sizes shrink to the same one. Choose among them with `output_padding`, or with
    `output_size` in the call.

    >>> layer = ConvTranspose2d(8, 1, 3, stride=2, padding=1)
    >>> x = np.ones((5, 8, 14, 14))
    >>> layer(x).shape, layer(x, output_size=(28, 28)).shape
    ((5, 1, 27, 27), (5, 1, 28, 28))
    """

    _rank, _is_transposed = 2, True

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        stride: Size = 1,
        padding: Size = 0,
        output_padding: Size = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Size = 1,
        padding_mode: str = "zeros",
        *,
        dtype: DTypeLike = np.float32,
    ) -> None:
        shape = in_channels, out_channels, kernel_size, stride, padding, dilation
        super().__init__(*shape, groups, bias, padding_mode, dtype=dtype)
        self.output_padding = pair(output_padding, "output_padding", least=0)
        axes = zip(self.output_padding, self.stride, self.dilation, strict=True)
        if any(extra >= max(step, gap) for extra, step, gap in axes):
            raise ValueError(
                f"output_padding={output_padding} must be less than stride={stride} or "
                f"dilation={dilation}."
            )

    def forward(self, x: Data, output_size: Sequence[int] | None = None) -> ag.Tensor:
        x = self._checked(x)
        extra = self.output_padding if output_size is None else self._padding_for(x, output_size)
        return self._conv_transpose(x, extra)

    @partial(ag.composite, label="conv_transpose")
    def _conv_transpose(self, x: ag.Tensor, output_padding: tuple[int, ...]) -> ag.Tensor:
        settings = self.stride, self.padding, output_padding, self.groups, self.dilation
        return transposed_convolution(x, self.weight, self.bias, *settings)

    def _padding_for(self, x: ag.Tensor, output_size: Sequence[int]) -> tuple[int, ...]:
        """`output_size` may be a whole shape."""
        is_whole = np.ndim(output_size) == 1 and len(output_size) == x.ndim
        wanted = pair(output_size[-2:] if is_whole else output_size, "output_size")
        axes = zip(x.shape[-2:], self.stride, self.padding, self._window().span, strict=True)
        least = tuple((n - 1) * step - 2 * p + span for n, step, p, span in axes)
        most = tuple(n + step - 1 for n, step in zip(least, self.stride, strict=True))
        if not all(low <= n <= high for low, n, high in zip(least, wanted, most, strict=True)):
            raise ValueError(
                f"ConvTranspose2d: an input of size {x.shape[-2:]} cannot give output_size="
                f"{wanted}. Choose one from {least} to {most}."
            )
        return tuple(n - low for n, low in zip(wanted, least, strict=True))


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
        filters, columns = self._matrices(x)
        y = (filters @ columns).reshape(*self.output_size, self.out_channels, columns.shape[2])
        return batch_first(y.transpose(2, 0, 1, 3), x.ndim)

    def _matrices(self, x: ag.Tensor) -> tuple[ag.Tensor, ag.Tensor]:
        """For each place, its filters as rows, and its window of each image as a column."""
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
        return self.weight.reshape(count, -1, field), columns

    def reconstruction_error(self, x: Data) -> ag.Tensor:
        """For each image, `|Wᵀ W p - p|²` summed over its windows `p`, each with its own `W`.

        This is the first term of reconstruction ICA (Le et al., 2011). It is least when a place's
        filters are orthonormal and span what its window holds. The bias plays no part.

        >>> LocallyConnected2d(1, 8, 20, 8).reconstruction_error(np.ones((5, 1, 20, 20))).shape
        (5,)
        """
        x = ag.as_tensor(x, self.weight.dtype)
        filters, columns = self._matrices(widened(x))
        error = np.square(filters.swapaxes(1, 2) @ (filters @ columns) - columns).sum((0, 1))
        return ag.as_tensor(error.reshape(x.shape[:-3]), x.dtype)

    def decode(self, y: Data) -> ag.Tensor:
        """`Wᵀ y`: the images in which each filter is added at its place, scaled by its output."""
        y = ag.as_tensor(y, self.weight.dtype)
        blank = np.zeros((*y.shape[:-3], self.in_channels, *self.input_size), y.dtype)
        _, transposed = ag.vjp(self._local_filters, ag.as_tensor(blank))
        return transposed(y)[0]

    def extra_repr(self) -> str:
        always = ["in_channels", "out_channels", "input_size", "kernel_size"]
        return settings_text(self, always, stride=(1, 1), padding=(0, 0))
