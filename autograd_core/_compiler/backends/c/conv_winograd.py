"""3×3 convolutions of stride 1 with fewer multiplications. The method is in winograd.h."""

from __future__ import annotations

import math

import numpy as np

from ...memory import View
from .conv_direct import Direct
from .conv_panels import Panels, Problem, constant, in_parts, wanted_parts
from .kernel import Kernel, loop
from .tiling import even_share, pieces

_FEWEST_CHANNELS, _MOST_CHANNELS = 8, 512
_SLICE = 64  # channels of the source, and of the result, whose filters' gradient fits in the cache
_BLOCK, _GRADIENT_BLOCK = 24, 64  # tiles, no more than `ag_tile_runs` holds
_PLANE = 6144  # elements at most, which bounds the stack
_LINE = 16  # elements between two planes, so that they do not compete for one set of the cache
_ARGUMENTS = "planes, &job, &panels, block, block_end, panel, panel_end"


def suits_winograd(p: Problem) -> bool:
    """float64 is left to the plain sums, whose rounding errors are a little smaller."""
    is_plain = (p.kernel, p.stride, p.dilation, p.groups) == ((3, 3), (1, 1), (1, 1), 1)
    is_wide = min(p.depth, p.columns) >= max(_FEWEST_CHANNELS, p.lanes)
    return is_plain and is_wide and p.depth <= _MOST_CHANNELS and p.dtype == np.float32


class Winograd:
    """A transposed convolution of stride 1 is taken as a plain one with flipped filters."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.panels = problem, Panels.of(problem, 16)
        self.packed_size = self.panels.total + self.panels.count  # and a mark for each panel
        self.tiles = problem.batch * math.prod(pieces(n, 2) for n in problem.result)
        # In multiply-adds of vectors: the products, and the transforms of images and of filters.
        products = problem.depth * self.panels.vectors
        transforms = 3 * (pieces(problem.depth, problem.lanes) + self.panels.vectors)
        self.work = 16 * self.tiles * (products + transforms) + 150 * products
        self.copies = self.panels.copies(pieces(self.tiles, _GRADIENT_BLOCK))

    def pack(self, w: View, packed: View, threads: int) -> Kernel:
        call = f"ag_pack_winogradf({{}}, {int(self.problem.is_transposed)}, panel, panel_end);"
        return self.panels.moving("pack winograd", call, w, packed, threads)

    def unpack(self, packed: View, w: View, threads: int) -> Kernel:
        flip = slice(None, None, -1)
        w = w.sliced((..., flip, flip)) if self.problem.is_transposed else w
        return self.panels.each_vector("unpack_winograd", w, packed, threads)

    def results(self, x: View, packed: View, y: View, threads: int) -> Kernel:
        panels, depth, wanted = self.panels, self.problem.depth, wanted_parts(self.work, threads)
        rows = panels.rows(panels.width)
        block = max(min(_BLOCK, _PLANE // depth) // rows, 1) * rows
        # Threads divide the filters or the source, whichever is larger.
        slices = min(wanted, threads) if packed.size > 2 * x.size else 1
        blocks = pieces(self.tiles, block)
        body = [
            *self.declarations(x, y, block, depth, "ag_transform_resultsf"),
            panels.declaration(0),
            f"ag_winograd_resultsf(a0, a1, a2, {_ARGUMENTS});",
            *self.plain_sums(x, y, min(blocks, wanted)),
        ]
        cuts = {"panel": (panels.count, slices), "block": (blocks, wanted)}
        return in_parts("convolution (Winograd)", [x, packed, y], body, **cuts)

    def plain_sums(self, x: View, y: View, shares: int) -> list[str]:
        """This part's share of the results of the panels that hold a weight of 0."""
        direct = Direct(self.problem)
        bands = direct.cached_bands(x, y, pieces(direct.places, shares))
        first, end = (f"(block_share + {n}) * {direct.blocks(bands)} / {shares}" for n in (0, 1))
        call = direct.call("a1", "results", f"{first}, {end}, n, n + 1")
        body = [*direct.job(x, y, bands), f"if (a1[{self.panels.total} + n]) {call}"]
        return loop("n", "panel_end", body, "panel")

    def filters(self, x: View, packed: View, y: View, threads: int) -> Kernel:
        panels, depth = self.panels, self.problem.depth
        layers, channels = pieces(depth, _SLICE), even_share(depth, _SLICE)
        busy = pieces(min(wanted_parts(self.work, threads), threads), self.copies * layers)
        block = even_share(self.tiles, _GRADIENT_BLOCK)
        transform = f"ag_transform_cotangents_{int(y.strides[4] == 1)}f"
        body = [
            *self.declarations(x, y, block, channels, transform),
            panels.declaration(0, channels),
            f"float *x = a0 + channel * {x.strides[4]};",
            f"float *w = a1 + block_share * {panels.total} + channel * {panels.row};",
            f"ag_winograd_filtersf(x, w, a2, {_ARGUMENTS}, channel_end - channel);",
        ]
        cuts = {
            "panel": (panels.count, max(pieces(panels.columns, _SLICE), busy)),
            "channel": (depth, layers),
            "block": (pieces(self.tiles, block), self.copies),
        }
        return in_parts("gradient of filters (Winograd)", [x, packed, y], body, **cuts)

    def declarations(
        self, x: View, y: View, block: int, channels: int, transform: str
    ) -> list[str]:
        p = self.problem
        before = [2 - n for n in p.before] if p.is_transposed else p.before
        images = [
            [(*view.strides[:3], view.strides[4]), *view.shape[1:3], *margins]
            for view, margins in ((x, before), (y, (0, 0)))
        ]
        row = pieces(channels, p.lanes) * p.lanes
        planes = [pieces(block * n, 2 * _LINE) * 2 * _LINE + _LINE for n in (row, self.panels.row)]
        transforms = f"ag_transform_inputs_{int(x.strides[4] == 1)}f", transform
        job = [*images, self.tiles, block, p.depth, row, *planes, *transforms]
        return [
            constant("ag_winogradf", "job", job),
            f"_Alignas(64) float planes[{16 * sum(planes)}];",
        ]
