"""The geometry that convolution and pooling share: a window that slides over images.

Inside these layers, the axes are (channels, height, width, batch). With the batch innermost, each
element of a window is one long run in memory, however small the window is.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .._arguments import Data, integer

Size: TypeAlias = int | Sequence[int]  # one number for both axes, or (height, width)
Pair: TypeAlias = tuple[int, int]


def pair(value: Any, name: str, least: int = 1) -> Pair:
    """`value` as (height, width)."""
    both = [value] if np.ndim(value) == 0 else list(value)
    if len(both) not in (1, 2):
        raise ValueError(f"{name} must be an integer or a pair (height, width), not {value!r}.")
    return integer(both[0], name, least), integer(both[-1], name, least)


def batch_last(layer: object, x: Data, channels: int | None = None) -> Data:
    """Images of shape (N, C, H, W), or one of shape (C, H, W), as (C, H, W, N)."""
    if x.ndim not in (3, 4) or channels not in (None, x.shape[-3]):
        if x.ndim in (3, 4) and x.shape[-1] == channels:
            fix = "If the channels come last, use np.moveaxis(x, -1, -3)."
        elif x.ndim == 3 and channels == 1:
            fix = "Give grey images their one channel with x[:, None]."
        else:
            fix = "Reshape the input, or change the layer's channels."
        raise ValueError(
            f"{type(layer).__name__}: the input has shape {x.shape}, but the layer takes "
            f"(batch, {channels or 'channels'}, height, width). {fix}"
        )
    return x.transpose(1, 2, 3, 0) if x.ndim == 4 else x[..., None]


def batch_first(y: Data, ndim: int) -> Data:
    """The inverse of `batch_last` for an input of `ndim` axes."""
    return y.transpose(3, 0, 1, 2) if ndim == 4 else y[..., 0]


@dataclass(frozen=True)
class Window:
    """A window's size and steps, and the margins (before, after) added to each image axis."""

    size: Pair
    stride: Pair
    margins: tuple[Pair, ...]
    dilation: Pair = (1, 1)

    @staticmethod
    def of(size: Pair, stride: Pair, padding: Pair | str, dilation: Pair = (1, 1)) -> Window:
        """From PyTorch's settings, where `padding` may be "valid" or "same"."""
        if not isinstance(padding, str):
            margins = [(p, p) for p in padding]
        elif padding == "valid":
            margins = [(0, 0), (0, 0)]
        elif padding == "same" and stride == (1, 1):
            totals = [d * (k - 1) for k, d in zip(size, dilation, strict=True)]
            margins = [(total // 2, total - total // 2) for total in totals]
        else:
            raise ValueError(
                f'padding must be a number, a pair, "valid", or "same" with a stride of 1, not '
                f"{padding!r} with stride {stride}."
            )
        return Window(size, stride, tuple(margins), dilation)

    @property
    def span(self) -> tuple[int, ...]:
        """The height and width that the window covers, with its gaps."""
        return tuple(d * (k - 1) + 1 for k, d in zip(self.size, self.dilation, strict=True))

    def places(self, image_size: Sequence[int]) -> tuple[int, ...]:
        """How many times the window fits down and across an image."""
        padded = tuple(n + sum(m) for n, m in zip(image_size, self.margins, strict=True))
        spare = [n - span for n, span in zip(padded, self.span, strict=True)]
        if min(spare) < 0:
            raise ValueError(
                f"a window that covers {self.span} does not fit in images of size {padded}, "
                "padding included. Use a smaller kernel_size, more padding or larger images."
            )
        return tuple(n // step + 1 for n, step in zip(spare, self.stride, strict=True))

    def tiles(self, images: Data, **padding: Any) -> Data:
        """The same windows as `over`, as (C, rows, kh, columns, kw, N), which is memory's order."""
        if self.size != self.stride or self.size != self.span or any(map(any, self.margins)):
            return self.over(images, **padding).transpose(0, 1, 4, 2, 5, 3)
        (rows, columns), (height, width) = self.places(images.shape[1:3]), self.size
        if (rows * height, columns * width) != images.shape[1:3]:
            images = images[:, : rows * height, : columns * width]
        return images.reshape(len(images), rows, height, columns, width, images.shape[3])

    def over(self, images: Data, **padding: Any) -> Data:
        """A view (C, rows, columns, N, kh, kw) of images (C, H, W, N). `padding` goes to np.pad."""
        self.places(images.shape[1:3])
        if any(map(any, self.margins)):
            images = np.pad(images, ((0, 0), *self.margins, (0, 0)), **padding)
        (down, across), (gap_down, gap_across) = self.stride, self.dilation
        windows = sliding_window_view(images, self.span, axis=(1, 2))
        return windows[:, ::down, ::across, :, ::gap_down, ::gap_across]
