"""Pictures of weights. Orange is positive and blue negative."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from .._arguments import Data
from .._layers.linear import Linear
from .._layers.module import Module
from ._canvas import GREY, NEGATIVE, POSITIVE, axes, largest, numbers, sign_colours, sign_legend

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_SQUARES = 250_000


def weight_images(
    weights: Data,
    shape: tuple[int, int] | None = None,
    *,
    columns: int | None = None,
    cmap: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Show each unit's incoming weights as a picture of `shape`, side by side on one scale.

    `weights` is a layer, a matrix with a row for each unit, or a stack of pictures. Square
    pictures need no `shape`. The default `cmap` is white at 0.
    """
    images = _pictures(_weights_of(weights), shape)
    count, height, width = images.shape
    if columns is None:
        columns = count if count <= 6 else math.ceil(math.sqrt(2 * count))
    if columns < 1:
        raise ValueError(f"weight_images: columns must be 1 or more, not {columns}.")
    rows, gap = math.ceil(count / columns), 1 + max(height, width) // 25
    mosaic = np.full((rows * (height + gap) - gap, columns * (width + gap) - gap), np.nan)
    corners = [(i // columns * (height + gap), i % columns * (width + gap)) for i in range(count)]
    for (top, left), image in zip(corners, images, strict=True):
        mosaic[top : top + height, left : left + width] = image
    ax = axes(ax, (7.5, min(max(5.8 * mosaic.shape[0] / mosaic.shape[1], 1.5), 6)))

    from matplotlib.colors import LinearSegmentedColormap
    from matplotlib.patches import Rectangle

    cmap = cmap or LinearSegmentedColormap.from_list("sign", [NEGATIVE, "white", POSITIVE])
    peak = largest(images)
    picture = ax.imshow(mosaic, cmap=cmap, vmin=-peak, vmax=peak, interpolation="nearest")
    for top, left in corners:
        corner = left - 0.5, top - 0.5
        ax.add_patch(Rectangle(corner, width, height, fill=False, ec=GREY, lw=0.5, clip_on=False))
    ax.figure.colorbar(picture, ax=ax, pad=0.02, label="weight")
    ax.set_axis_off()
    return ax


def hinton(weights: Data, *, ax: Axes | None = None) -> Axes:
    """A Hinton diagram of a layer or a matrix: each square's area is a weight's magnitude."""
    matrix = np.atleast_2d(_weights_of(weights))
    if matrix.ndim != 2 or not 0 < matrix.size <= _MOST_SQUARES:
        raise ValueError(
            f"hinton draws a matrix of 1 to {_MOST_SQUARES:,} weights, not shape {matrix.shape}. "
            "Pass a slice of it, or use weight_images."
        )
    height, width = matrix.shape
    cell = min(0.5, 7 / width, 6 / height)
    ax = axes(ax, (max(1.3 + cell * width, 4), 1.3 + cell * height))

    from matplotlib.collections import PolyCollection

    values = matrix.ravel()
    sides = 0.92 * np.sqrt(np.where(np.isfinite(values), np.abs(values) / largest(values), 1))
    centres = np.indices(matrix.shape)[::-1].reshape(2, -1).T
    square = np.array([(-0.5, -0.5), (0.5, -0.5), (0.5, 0.5), (-0.5, 0.5)])
    corners = centres[:, None] + sides[:, None, None] * square
    ax.add_collection(PolyCollection(list(corners), facecolors=sign_colours(values), linewidths=0))
    ax.set(xlim=(-0.5, width - 0.5), ylim=(height - 0.5, -0.5), aspect="equal")
    ax.set(xlabel="from input", ylabel="to unit")
    ax.locator_params(integer=True, min_n_ticks=1)
    sign_legend(ax, values)
    return ax


def network(model: Module | Sequence[Data], *, max_units: int = 12, ax: Axes | None = None) -> Axes:
    """The units and edges of a chain of `Linear` layers, or of a list of weight matrices.

    An edge's width is its weight's magnitude. A layer wider than `max_units` omits its middle.
    """
    matrices = _chain(model)
    if max_units < 2:
        raise ValueError(f"network: max_units must be 2 or more, not {max_units}.")
    sizes = [matrices[0].shape[1], *(len(matrix) for matrix in matrices)]
    layers = [_placed_units(size, max_units) for size in sizes]
    tallest = max(np.ptp(heights) + 1 for _, heights in layers)
    ax = axes(ax, (min(1.7 * len(sizes), 16), 1.6 + 0.32 * tallest))

    from matplotlib.collections import LineCollection

    pairs = list(itertools.pairwise(layers))
    drawn = [m[np.ix_(b[0], a[0])].ravel() for m, (a, b) in zip(matrices, pairs, strict=True)]
    peak = largest(np.concatenate(drawn))
    for depth, (values, ((_, starts), (_, ends))) in enumerate(zip(drawn, pairs, strict=True)):
        edges = [[(depth, start), (depth + 1, end)] for end in ends for start in starts]
        widths = np.where(np.isfinite(values), np.abs(values) / peak, 1) * min(4, 24 / tallest)
        colours = sign_colours(values)
        ax.add_collection(LineCollection(edges, colors=colours, linewidths=widths, alpha=0.75))
    for depth, (size, (units, heights)) in enumerate(zip(sizes, layers, strict=True)):
        places = np.full(len(units), depth)
        ax.scatter(places, heights, s=220, facecolors="white", edgecolors="#333333", zorder=3)
        if len(units) < size:
            gap = heights[len(units) // 2] + 1
            ax.scatter([depth] * 3, gap + np.array([-0.25, 0, 0.25]), s=5, color=GREY, zorder=3)
    roles = ["input", *["hidden"] * (len(sizes) - 2), "output"]
    ax.set_xticks(range(len(sizes)), [f"{r}\n{n:,}" for r, n in zip(roles, sizes, strict=True)])
    ax.set(xlim=(-0.25, len(sizes) - 0.75), ylim=(-tallest / 2 - 0.1, tallest / 2 + 0.1), yticks=[])
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    sign_legend(ax, np.concatenate(drawn))
    return ax


def _weights_of(source: Data) -> NDArray[np.float64]:
    if isinstance(source, Module) and not hasattr(source, "weight"):
        raise TypeError(f"{type(source).__name__} has no .weight. Pass one layer, as in model[0].")
    return numbers(getattr(source, "weight", source))


def _pictures(values: NDArray[Any], shape: tuple[int, int] | None) -> NDArray[Any]:
    values = np.atleast_2d(values)
    if shape is None and values.ndim == 4:  # a convolution: a picture for each filter and channel
        values = values.reshape(-1, *values.shape[2:])
    if shape is None:
        shape = values.shape[-2:] if values.ndim > 2 else (math.isqrt(values.shape[1]),) * 2
    if len(shape) != 2 or not values.size or math.prod(shape) != values[0].size:
        raise ValueError(
            f"weight_images: weights of shape {values.shape} do not give one {shape} picture for "
            "each row. Pass shape=(height, width)."
        )
    return values.reshape(-1, *shape)


def _chain(model: Module | Sequence[Data]) -> list[NDArray[np.float64]]:
    if isinstance(model, Module):
        model = [module for _, module in model._walk() if isinstance(module, Linear)]
    matrices = [_weights_of(layer) for layer in model]
    shapes = [matrix.shape for matrix in matrices]
    are_matrices = shapes and all(len(shape) == 2 and min(shape) for shape in shapes)
    if not are_matrices or any(a[0] != b[1] for a, b in itertools.pairwise(shapes)):
        raise ValueError(
            f"network draws Linear layers that each feed the next, but found weights of shapes "
            f"{shapes}. Pass such layers as a list, or use ag.draw for any other graph."
        )
    return matrices


def _placed_units(size: int, most: int) -> tuple[NDArray[Any], NDArray[Any]]:
    """Which units of a layer are drawn, and at what heights, leaving a gap for those left out."""
    units = slots = np.arange(min(size, most))
    if size > most:
        is_late = units >= most // 2
        units, slots = units + is_late * (size - most), slots + is_late
    return units, slots[-1] / 2 - slots
