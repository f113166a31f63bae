"""Plots of how training is going."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from .._arguments import Data
from .._history import History
from .._layers.module import Module
from ._canvas import COLOURS, axes, labelled, line_style, numbers

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def learning_curves(
    curves: Data,
    *,
    log: bool = False,
    xlabel: str = "epoch",
    ylabel: str = "loss",
    ax: Axes | None = None,
) -> Axes:
    """Plot the losses of a `History`, one sequence of them, or a dict from label to sequence."""
    if isinstance(curves, History):
        validation = {"validation": curves.val_loss} if curves.val_loss else {}
        curves = {"training": curves.train_loss} | validation
    series = labelled(curves)
    for values in series.values():
        if values.ndim != 1:
            raise ValueError(
                f"learning_curves: a curve has one number for each {xlabel}, not shape "
                f"{values.shape}. Pass several curves as a dict from label to curve."
            )
    ax, lines = axes(ax), []
    for index, (label, values) in enumerate(series.items()):
        steps, marker = np.arange(1, len(values) + 1), "." if len(values) <= 30 else ""
        lines += ax.plot(steps, values, label=label, marker=marker, **line_style(index))
    ax.set(xlabel=xlabel, ylabel=ylabel, yscale="log" if log else "linear")
    if ax.get_xscale() == "linear":
        ax.locator_params(axis="x", integer=True)
    ax.grid(alpha=0.25)
    if any(series):
        ax.legend(lines, series)
    return ax


def gradient_sizes(model: Module, *, ax: Axes | None = None) -> Axes:
    """Bars of the root mean square of each parameter's `.grad`, first layer on top, on a log scale.

    Call it after `backward`. Gradients that vanish or explode with depth show as a staircase.
    """
    gradients = {key: parameter.grad for key, parameter in model.named_parameters()}
    if all(gradient is None for gradient in gradients.values()):
        raise ValueError("gradient_sizes: no parameter has a gradient. Call loss.backward() first.")
    sizes = np.array([0.0 if g is None else _root_mean_square(g) for g in gradients.values()])
    has_bar = np.isfinite(sizes) & (sizes > 0)
    shown = sizes[has_bar] if has_bar.any() else np.ones(1)
    left, rows = shown.min() / 10, np.arange(len(sizes))
    ax = axes(ax, (6, min(1 + 0.3 * len(sizes), 30)))
    ax.set_xscale("log")
    ax.set_xlim(left, shown.max() * max(shown.max() / left, 10) ** 0.25)
    bars = ax.barh(rows, np.where(has_bar, sizes - left, 0), left=left, color=COLOURS[0])
    pairs = zip(gradients.values(), sizes, strict=True)
    ax.bar_label(bars, ["no gradient" if g is None else f"{s:.2g}" for g, s in pairs], padding=3)
    ax.set_yticks(rows, list(gradients), parse_math=False)
    ax.set(ylim=(len(sizes) - 0.4, -0.6), xlabel="root mean square of the gradient")
    return ax


def _root_mean_square(gradient: Data) -> float:
    values = numbers(gradient).ravel()
    return np.hypot.reduce(values, initial=0) / np.sqrt(values.size or 1)  # squares could overflow
