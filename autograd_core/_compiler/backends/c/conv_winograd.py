"""3×3 convolutions of stride 1 with fewer multiplications. The method is in winograd.h."""

from __future__ import annotations

import math

import numpy as np

from ...memory import View
from .conv_panels import Panels, Problem, constant, even_share, pieces, shared, wanted_parts
from .kernel import Kernel

_FEWEST_CHANNELS, _MOST_CHANNELS = 8, 512
_SLICE = 64  # channels of the source, and of the result, whose filters' gradient fits in the cache
_BLOCK, _GRADIENT_BLOCK = 24, 48  # tiles
_PLANE = 6144  # elements at most, which bounds the stack
_LINE = 16  # elements between two planes, so that they do not compete for one set of the cache


def suits_winograd(p: Problem) -> bool:
    """float64 is left to the plain sums, whose rounding errors are a little smaller."""
    is_plain = (p.kernel, p.stride, p.dilation, p.groups) == ((3, 3), (1, 1), (1, 1), 1)
    is_wide = min(p.depth, p.columns) >= max(_FEWEST_CHANNELS, p.lanes)
    return is_plain and is_wide and p.depth <= _MOST_CHANNELS and p.dtype == np.float32


class Winograd:
    pack, unpack = "pack_winograd", "unpack_winograd"

    def __init__(self, problem: Problem) -> None:
        self.problem, self.panels = problem, Panels.of(problem, 16)
        self.tiles = problem.batch * math.prod(pieces(n, 2) for n in problem.result)
        # In multiply-adds of vectors: the products, and the transforms of images and of filters.
        products = problem.depth * self.panels.vectors
        transforms = 3 * (pieces(problem.depth, problem.lanes) + self.panels.vectors)
        self.work = 16 * self.tiles * (products + transforms) + 150 * products
        self.copies = self.panels.copies(pieces(self.tiles, _GRADIENT_BLOCK))

    def oriented(self, filters: View) -> View:
        """A transposed convolution of stride 1 is a plain one with flipped filters."""
        flip = slice(None, None, -1)
        return filters.sliced((..., flip, flip)) if self.problem.is_transposed else filters

    def results(self, x: View, packed: View, y: View, threads: int) -> Kernel:
        panels, wanted = self.panels, wanted_parts(self.work, threads)
        rows = panels.rows(panels.width)
        block = max(min(_BLOCK, _PLANE // self.problem.depth) // rows, 1) * rows
        blocks = pieces(self.tiles, block)
        shares = min(blocks, 2 * wanted if wanted > 1 else 1)
        slices = min(pieces(min(wanted, threads), shares), panels.count)
        body = self.declarations(x, y, block, self.problem.depth, "ag_transform_resultsf")
        body += [
            panels.declaration(0),
            "ag_winograd_resultsf(a0, a1, a2, planes, &job, &panels, "
            f"{shared(blocks, shares, f'part / {slices}')}, "
            f"{shared(panels.count, slices, f'part % {slices}')});",
        ]
        return Kernel("convolution (Winograd)", [x, packed, y], body, shares * slices)

    def filters(self, x: View, packed: View, y: View, threads: int) -> Kernel:
        panels, depth = self.panels, self.problem.depth
        layers, channels = pieces(depth, _SLICE), even_share(depth, _SLICE)
        busy = pieces(min(wanted_parts(self.work, threads), threads), self.copies * layers)
        slices = min(max(pieces(panels.columns, _SLICE), busy), panels.count)
        copy, transform = (
            f"part / {layers * slices}",
            f"ag_transform_cotangents_{int(y.strides[4] == 1)}f",
        )
        w = f"a1 + own[0] * {panels.row}" + f" + {copy} * {panels.count * panels.size}" * (
            self.copies > 1
        )
        body = self.declarations(x, y, _GRADIENT_BLOCK, channels, transform)
        body += [
            panels.declaration(0, channels),
            f"long own[] = {{{shared(depth, layers, f'part / {slices} % {layers}')}}};",
            f"ag_winograd_filtersf(a0 + own[0] * {x.strides[4]}, {w}, a2, planes, &job, &panels, "
            f"{shared(pieces(self.tiles, _GRADIENT_BLOCK), self.copies, copy)}, "
            f"{shared(panels.count, slices, f'part % {slices}')}, own[1] - own[0]);",
        ]
        parts = self.copies * layers * slices
        return Kernel("gradient of filters (Winograd)", [x, packed, y], body, parts)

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
