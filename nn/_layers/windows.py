"""The geometry that the layers for images share: a window that slides over them.

A window takes images with height and width as the middle two of four axes. The last is the channels
or the batch, so each element of a window is one run in memory, however small the window is.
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
Sizes: TypeAlias = tuple[int, ...]


def sizes(value: Any, name: str, count: int, least: int = 1) -> tuple[int, ...]:
    """`value` as one integer for each of `count` axes."""
    given = [value] if np.ndim(value) == 0 else list(value)
    if len(given) not in (1, count):
        several = {1: "", 2: " or a pair (height, width)"}.get(count, f" or {count} of them")
        raise ValueError(f"{name} must be an integer{several}, not {value!r}.")
    return tuple(integer(n, name, least) for n in given * (count // len(given)))


def pair(value: Any, name: str, least: int = 1) -> Pair:
    """`value` as (height, width)."""
    height, width = sizes(value, name, 2, least)
    return height, width


def check_images(layer: object, x: Data, channels: int | None = None, rank: int = 2) -> None:
    """Require the shape (N, C, *space), or (C, *space), with `rank` axes of space."""
    is_ranked = x.ndim in (rank + 1, rank + 2)
    if is_ranked and channels in (None, x.shape[-rank - 1]):
        return
    if is_ranked and x.shape[-1] == channels:
        fix = f"If the channels come last, use np.moveaxis(x, -1, {-rank - 1})."
    elif x.ndim == rank + 1 and channels == 1:
        fix = f"Give {'grey images' if rank == 2 else 'signals'} their one channel with x[:, None]."
    else:
        fix = "Reshape the input, or change the layer's channels."
    raise ValueError(
        f"{type(layer).__name__}: the input has shape {x.shape}, but the layer takes "
        f"(batch, {channels or 'channels'}, {'height, width' if rank == 2 else 'length'}). {fix}"
    )


def batch_last(layer: object, x: Data, channels: int | None = None) -> Data:
    """Images of shape (N, C, H, W), or one of shape (C, H, W), as (C, H, W, N)."""
    check_images(layer, x, channels)
    return x.transpose(1, 2, 3, 0) if x.ndim == 4 else x[..., None]


def batch_first(y: Data, ndim: int) -> Data:
    """The inverse of `batch_last` for an input of `ndim` axes."""
    return y.transpose(3, 0, 1, 2) if ndim == 4 else y[..., 0]


@dataclass(frozen=True)
class Window:
    """A window's size and steps, and the margins (before, after) added to each image axis."""

    size: Sizes
    stride: Sizes
    margins: tuple[Pair, ...]
    dilation: Sizes = (1, 1)

    @staticmethod
    def of(size: Sizes, stride: Sizes, padding: Sizes | str, dilation: Sizes = (1, 1)) -> Window:
        """From PyTorch's settings, where `padding` may be "valid" or "same"."""
        if not isinstance(padding, str):
            margins = [(p, p) for p in padding]
        elif padding == "valid":
            margins = [(0, 0)] * len(size)
        elif padding == "same" and max(stride) == 1:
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

    @property
    def is_tiling(self) -> bool:
        """Whether the windows lie side by side."""
        return self.size == self.stride == self.span

    def by_axis(self) -> tuple[Window, Window]:
        """One row of the window and one column. Reducing by each in turn covers all of it."""
        size, stride, margins, dilation = self.size, self.stride, self.margins, self.dilation
        across = Window((1, size[1]), (1, stride[1]), ((0, 0), margins[1]), (1, dilation[1]))
        return across, Window((size[0], 1), (stride[0], 1), (margins[0], (0, 0)), (dilation[0], 1))

    def padded(self, images: Data, **padding: Any) -> Data:
        """`padding` goes to np.pad."""
        if any(map(any, self.margins)):
            return np.pad(images, ((0, 0), *self.margins, (0, 0)), **padding)
        return images

    def over(self, images: Data, **padding: Any) -> Data:
        """A view (A, rows, columns, B, kh, kw) of images (A, H, W, B)."""
        self.places(images.shape[1:3])
        (down, across), (gap_down, gap_across) = self.stride, self.dilation
        windows = sliding_window_view(self.padded(images, **padding), self.span, axis=(1, 2))
        return windows[:, ::down, ::across, :, ::gap_down, ::gap_across]

    def tiles(self, images: Data, **padding: Any) -> Data:
        """The same windows as `over`, as (A, rows, kh, columns, kw, B), which is memory's order."""
        if not self.is_tiling:
            return self.over(images, **padding).transpose(0, 1, 4, 2, 5, 3)
        (rows, columns), (height, width) = self.places(images.shape[1:3]), self.size
        images = self.padded(images, **padding)
        if (rows * height, columns * width) != images.shape[1:3]:
            images = images[:, : rows * height, : columns * width]
        return images.reshape(len(images), rows, height, columns, width, images.shape[3])

    def taps(self, images: Data, **padding: Any) -> list[Data]:
        """For each element of the window, row by row, its values (A, rows, columns, B)."""
        if self.is_tiling:
            tiles = self.tiles(images, **padding)
            return [tiles[:, :, i, :, j] for i in range(self.size[0]) for j in range(self.size[1])]
        axes = zip(
            self.places(images.shape[1:3]), self.size, self.stride, self.dilation, strict=True
        )
        rows, columns = (
            [slice(k * gap, k * gap + (places - 1) * step + 1, step) for k in range(size)]
            for places, size, step, gap in axes
        )
        padded = self.padded(images, **padding)
        return [padded[:, i, j] for i in rows for j in columns]
