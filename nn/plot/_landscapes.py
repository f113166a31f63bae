"""Plots of a function over a plane: of two inputs, or of two weights."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

import autograd_core as ag

from .._arguments import Data
from .._layers.modes import Modes
from ._canvas import COLOURS, GREY, axes, labelled, legend_below, line_style, numbers

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Limits: TypeAlias = tuple[tuple[float, float], tuple[float, float]]

_MARKERS = "os^DvP"


def decision_boundary(
    model: Callable[..., Data],
    x: Data,
    y: Data,
    *,
    threshold: float | None = None,
    limits: Limits | None = None,
    resolution: int = 200,
    ax: Axes | None = None,
) -> Axes:
    """Shade the plane by the class that `model` picks, under the points `x` with classes `y`.

    `model` maps `(n, 2)` points to a score for each class, to class indices, or to one score that
    is compared with `threshold`: by default 0.5 if it always lies from 0 to 1, and 0 for a logit.
    """
    if not isinstance(y, ag.Tensor) and np.asarray(y).dtype.kind in "OSU":
        raise TypeError(
            "decision_boundary: y and the model's outputs must be numbers, not names. Number the "
            "classes with np.unique(y, return_inverse=True), and pass an estimator's predict_proba."
        )
    points, classes = _points(numbers(x), "decision_boundary: x"), _classes(numbers(y))
    if len(classes) != len(points):
        raise ValueError(
            f"decision_boundary: x has {len(points)} points but y has {len(classes)} classes. "
            "Give one class for each point."
        )
    grid = _grid(limits or _around(points), resolution)
    scores = _scores(_evaluate(model, grid.reshape(-1, 2)), resolution**2, threshold)
    ax, plane = axes(ax, (5, 4.4)), (grid[..., 0], grid[..., 1])
    for index in np.unique(scores.argmax(axis=1)):
        # Contour the margin over the next best class: it is continuous, so the edge is smooth.
        margin = scores[:, index] - np.delete(scores, index, axis=1).max(axis=1)
        margin = np.clip(margin, -1e30, 1e30).reshape(resolution, resolution)
        colour = COLOURS[index % len(COLOURS)]
        ax.contourf(*plane, margin, [0, np.inf], colors=[colour], alpha=0.2)
        if (margin < 0).any() and (margin > 0).any():
            ax.contour(*plane, margin, [0], colors=[GREY], linewidths=1)
    for index in np.unique(classes):
        ax.scatter(
            points[classes == index, 0],
            points[classes == index, 1],
            s=70 if len(points) <= 20 else 24,
            color=COLOURS[index % len(COLOURS)],
            marker=_MARKERS[index % len(_MARKERS)],
            edgecolors="white",
            linewidths=0.5,
            label=f"class {index}",
            zorder=3,
        )
    _frame(ax, grid, "x")
    legend_below(ax, *ax.get_legend_handles_labels())
    return ax


def descent_paths(
    loss: Callable[..., Data],
    paths: Data,
    *,
    limits: Limits | None = None,
    resolution: int = 60,
    ax: Axes | None = None,
) -> Axes:
    """Draw paths of shape `(steps, 2)`, one or a dict of them, on the contours of `loss(w)`.

    A ring marks where each starts. Give `limits=((left, right), (bottom, top))` if one diverges.
    """
    series = {k: _points(path, "descent_paths: a path") for k, path in labelled(paths).items()}
    grid = _grid(
        limits or _around(np.concatenate([np.empty((0, 2)), *series.values()])), resolution
    )
    with ag.no_grad():
        heights = numbers([loss(w) for w in grid.reshape(-1, 2).copy()])
    if heights.size != resolution**2:
        raise ValueError(
            f"descent_paths: loss(w) must give one number, not shape {heights.shape[1:]}. "
            "Reduce it with .sum() or .mean()."
        )
    ax, lines = axes(ax, (5, 4.4)), []
    finite = heights[np.isfinite(heights)]
    if finite.size and finite.min() < finite.max():
        # Squared quantiles space the contours evenly, however steeply the loss rises.
        levels = np.unique(np.quantile(finite, np.linspace(0.06, 0.98, 14) ** 2))
        heights = heights.reshape(resolution, resolution)
        plane = grid[..., 0], grid[..., 1]
        ax.contour(*plane, heights, levels, colors=GREY, linewidths=0.5, linestyles="solid")
    for index, (label, path) in enumerate(series.items()):
        lines += ax.plot(*path.T, marker=".", linewidth=1.2, label=label, **line_style(index))
        ax.scatter(
            path[:1, 0], path[:1, 1], 90, facecolors="none", edgecolors=lines[-1].get_color()
        )
    _frame(ax, grid, "w")
    if any(series):
        legend_below(ax, lines, list(series))
    return ax


def _points(values: NDArray[Any], what: str) -> NDArray[Any]:
    if values.ndim != 2 or values.shape[1] != 2:
        raise ValueError(f"{what} must have shape (n, 2) to lie in a plane, not {values.shape}.")
    return values


def _classes(y: NDArray[Any]) -> NDArray[Any]:
    """Class indices, from indices, one-hot rows, or two-valued targets such as -1 and 1."""
    if y.ndim == 2 and y.shape[1] > 1:
        return y.argmax(axis=1)
    y = y.ravel()
    return (y > 0.5).astype(int) if (np.abs(y) <= 1).all() else y.round().astype(int)


def _around(points: NDArray[Any]) -> Limits:
    points = points[np.isfinite(points).all(axis=1)]
    if not len(points):
        raise ValueError(
            "there is no finite point to take limits from. Pass limits=((x0, x1), (y0, y1))."
        )
    low, high = points.min(axis=0), points.max(axis=0)
    margin = np.where(high > low, 0.15 * (high - low), 1)
    low, high = low - margin, high + margin
    return (low[0], high[0]), (low[1], high[1])


def _grid(limits: Limits, resolution: int) -> NDArray[Any]:
    if not 2 <= resolution <= 2000:
        raise ValueError(f"resolution must lie from 2 to 2000, not {resolution}.")
    return np.stack(np.meshgrid(*(np.linspace(*ends, resolution) for ends in limits)), axis=-1)


def _evaluate(model: Callable[..., Data], points: NDArray[Any]) -> NDArray[Any]:
    with Modes([model]) as modes, ag.no_grad():
        modes.train(False)
        return ag.as_tensor(model(points.copy())).numpy()


def _scores(output: NDArray[Any], count: int, threshold: float | None) -> NDArray[Any]:
    """One column for each class, where the largest wins."""
    if output.shape[:1] != (count,) or output.ndim > 2:
        raise ValueError(
            f"decision_boundary: the model gave shape {output.shape} for {count} points. "
            "It must give one row, or one number, for each."
        )
    if output.size > count:
        return output.astype(float)
    column = output.reshape(count, 1)
    if column.dtype.kind != "f" and column.max() > 1:
        return (column == np.arange(int(column.max()) + 1)).astype(float)
    if threshold is None:
        threshold = 0.5 if column.min() >= 0 and column.max() <= 1 else 0.0
    return np.hstack([np.full(column.shape, float(threshold)), column])


def _frame(ax: Axes, grid: NDArray[Any], symbol: str) -> None:
    (left, bottom), (right, top) = grid[0, 0], grid[-1, -1]
    ax.set(xlim=(left, right), ylim=(bottom, top), xlabel=f"${symbol}_1$", ylabel=f"${symbol}_2$")
