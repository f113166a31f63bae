"""What the plots share: axes, colours, and reading tensors."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

import autograd_core as ag

from .._arguments import Data

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#777777")
NEGATIVE, POSITIVE, NOT_FINITE, GREY = COLOURS[0], COLOURS[1], COLOURS[3], COLOURS[-1]


def axes(ax: Axes | None, size: tuple[float, float] = (6, 4)) -> Axes:
    """`ax`, or the axes of a new figure."""
    if ax is not None:
        return ax
    try:
        from matplotlib import pyplot
    except ImportError:
        raise ImportError("nn.plot needs matplotlib: pip install 'autograd-core[plot]'") from None
    return pyplot.subplots(figsize=size, layout="compressed")[1]


def numbers(data: Data) -> NDArray[np.float64]:
    """The values of an array, a tensor or nested lists of them, tracked or not."""
    return ag.as_tensor(data).detach().numpy().astype(np.float64)


def labelled(data: Data) -> dict[str, NDArray[np.float64]]:
    """A dict of series, or one series under an empty label."""
    series = data if isinstance(data, Mapping) else {"": data}
    return {str(label): numbers(values) for label, values in series.items()}


def line_style(index: int) -> dict[str, Any]:
    """The colour of a series, and dashes once the colours run out."""
    lap, colour = divmod(index, len(COLOURS))
    return {"color": COLOURS[colour], "linestyle": ("-", "--", ":", "-.")[lap % 4]}


def largest(values: NDArray[np.float64]) -> float:
    """The largest finite magnitude, or 1 if there is none to scale by."""
    return float(np.abs(values[np.isfinite(values)]).max(initial=0)) or 1.0


def sign_colours(values: NDArray[np.float64]) -> list[str]:
    """One colour for each weight."""
    return np.select([~np.isfinite(values), values < 0], [NOT_FINITE, NEGATIVE], POSITIVE).tolist()


def legend_below(ax: Axes, handles: list[Any], labels: list[str]) -> None:
    """Put the legend under the axis label, where it hides neither the picture nor a title."""
    ax.legend(
        handles,
        labels,
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        borderaxespad=3.6,
        ncols=3,
        columnspacing=1,
        frameon=False,
    )


def sign_legend(ax: Axes, values: NDArray[np.float64]) -> None:
    """Say what the colours of `sign_colours` mean."""
    from matplotlib.patches import Patch

    colours = {"positive": POSITIVE, "negative": NEGATIVE}
    if not np.isfinite(values).all():
        colours["not finite"] = NOT_FINITE
    legend_below(ax, [Patch(color=colour) for colour in colours.values()], list(colours))
