"""Convolutions of any geometry, as sums over the taps that fall inside the source."""

from __future__ import annotations

import math
from itertools import pairwise
from typing import NamedTuple

from ...memory import View
from .conv_panels import Panels, Problem, constant, in_parts, wanted_parts
from .kernel import Kernel, c_type, suffix
from .tiling import even_share, pieces

_BLOCK_ELEMENTS = 1 << 15  # of the source or the result, which then stay in the cache
_MOST_PACKED = 256  # places, as in `ag_region_filters`
_MOST_LISTED = 96  # points, as in `ag_points`
_FEWEST_PLACES = 192  # in a block, so that its edges still fill their tiles
_SHARE = "block, block_end, panel, panel_end"


class Span(NamedTuple):
    """The places from `begin` to `end`. At place 0 the first of its `taps`, which is number `tap`,
    would connect these indices of the source and the result."""

    begin: int
    end: int
    taps: int
    source: int
    result: int
    tap: int


class Axis(NamedTuple):
    """How far the next place, and the next tap of a span, move each index."""

    spans: list[Span]
    source: int
    result: int
    tap_source: int
    tap: int

    @property
    def places(self) -> int:
        return max(span.end for span in self.spans)

    @property
    def terms(self) -> int:
        return sum((span.end - span.begin) * span.taps for span in self.spans)


def axes_of(problem: Problem) -> list[Axis]:
    """The batch, whose taps are the channels of the source, and the two axes of space."""
    p = problem
    settings = zip(p.source, p.result, p.kernel, p.stride, p.dilation, p.before, strict=True)
    batch = Axis([Span(0, p.batch, p.depth, 0, 0, 0)], 1, 1, 1, 1)
    return [batch, *((_transposed_axis if p.is_transposed else _axis)(*each) for each in settings)]


def _axis(source: int, result: int, kernel: int, stride: int, dilation: int, before: int) -> Axis:
    offsets = range(-before, kernel * dilation - before, dilation)
    return Axis(_spans(result, source, stride, offsets, range(kernel), 0), stride, 1, dilation, 1)


def _transposed_axis(
    source: int, result: int, kernel: int, stride: int, dilation: int, before: int
) -> Axis:
    """Results that are `stride` apart have the same taps, and are a convolution of stride 1."""
    common, spans = math.gcd(stride, dilation), []
    period, back = stride // common, -dilation // common
    for phase in range(min(stride, result)):
        hits = (k for k in range(period) if (phase + before - k * dilation) % stride == 0)
        taps = range(next(hits, kernel), kernel, period)
        first = (phase + before - taps.start * dilation) // stride
        offsets = range(first, first + len(taps) * back, back)
        spans += _spans(len(range(phase, result, stride)), source, 1, offsets, taps, phase)
    return Axis(spans, 1, stride, back, period)


def _spans(
    places: int, length: int, step: int, offsets: range, taps: range, phase: int
) -> list[Span]:
    """Each of `taps` reads a source of this `length` at `place * step` plus its offset."""
    edges = {min(max(pieces(end - at, step), 0), places) for at in offsets for end in (0, length)}
    spans = []
    for begin, end in pairwise(sorted({0, places, *edges})):
        low, high = -begin * step - offsets.start, length - 1 - begin * step - offsets.start
        low, high = (low, high) if offsets.step > 0 else (-high, -low)
        gap = abs(offsets.step)
        inside = range(max(pieces(low, gap), 0), min(high // gap + 1, len(taps)))
        first = (offsets[inside[0]], phase, taps[inside[0]]) if inside else (0, phase, 0)
        spans.append(Span(begin, end, len(inside), *first))
    return spans


def padded(p: Problem) -> Problem:
    """The same problem, for a source with so many zeros around it that every tap falls inside."""
    margins, before = [], []
    for n, size, k, s, d, b in zip(
        p.source, p.result, p.kernel, p.stride, p.dilation, p.before, strict=True
    ):
        if p.is_transposed:
            first, last = pieces(b - (k - 1) * d, s), (size - 1 + b) // s
        else:
            first, last = -b, (size - 1) * s + (k - 1) * d - b
        margins.append((max(-first, 0), max(last + 1 - n, 0)))
        before.append(b + margins[-1][0] * s if p.is_transposed else 0)
    source = tuple(n + sum(margin) for n, margin in zip(p.source, margins, strict=True))
    if source == p.source:
        return p
    return p._replace(source=source, before=tuple(before), margins=tuple(margins))


class Direct:
    def __init__(self, problem: Problem) -> None:
        self.problem, self.axes = problem, axes_of(problem)
        self.panels = Panels.of(problem, math.prod(problem.kernel))
        self.packed_size = self.panels.total
        self.places = math.prod(axis.places for axis in self.axes)
        # Multiply-adds of vectors.
        self.work = math.prod(x.terms for x in self.axes) * self.panels.groups * self.panels.vectors
        self.copies = self.panels.copies(self.blocks(self.bands(_MOST_PACKED)))

    def waste(self, is_for_filters: bool) -> int:
        """The work that is lost in starting on each region of each block, and in copying zeros."""
        p, panels = self.problem, self.panels
        starts = math.prod(
            sum(span.taps * pieces(span.end - span.begin, band) for span in axis.spans)
            for axis, band in zip(self.axes, self.bands(_MOST_PACKED), strict=True)
        )
        copied = bool(p.margins) * p.batch * math.prod(p.source) * p.groups * p.depth
        return (6 if is_for_filters else 2) * starts * panels.groups * panels.vectors + copied

    def pack(self, w: View, packed: View, threads: int) -> Kernel:
        return self.panels.each_vector("pack_taps", w, packed, threads)

    def unpack(self, packed: View, w: View, threads: int) -> Kernel:
        return self.panels.each_vector("unpack_taps", w, packed, threads)

    def bands(self, most: int) -> list[int]:
        """The shape of a block of at most so many places."""
        bands: list[int] = []
        for axis in self.axes[::-1]:
            bands.insert(0, even_share(axis.places, most))
            most = max(most // axis.places, 1)
        return bands

    def cached_bands(self, x: View, y: View, most: int) -> list[int]:
        """Those of a block whose source and result also stay in the cache."""
        fitting = max(_BLOCK_ELEMENTS * self.places // max(x.size, y.size), _FEWEST_PLACES)
        return self.bands(min(fitting, most))

    def blocks(self, bands: list[int]) -> int:
        return math.prod(pieces(x.places, band) for x, band in zip(self.axes, bands, strict=True))

    def results(self, x: View, packed: View, y: View, threads: int) -> Kernel:
        panels, wanted = self.panels, wanted_parts(self.work + y.size, threads)
        # Threads divide the filters or the source, whichever is larger.
        slices = min(wanted if packed.size > x.size else 1, panels.count)
        fewest = _FEWEST_PLACES // (1 if slices >= threads else 4)
        bands = self.cached_bands(x, y, max(pieces(self.places * slices, wanted), fewest))
        # A depthwise filter is small, so it is better to finish a few places in all their channels.
        at_once = panels.rows(panels.width) if self.problem.is_depthwise else _MOST_LISTED
        body = [*self.declarations(x, y, bands, at_once), self.call("a1", "results")]
        cuts = {"panel": (panels.count, slices), "block": (self.blocks(bands), wanted)}
        return in_parts("convolution", [x, packed, y], body, **cuts)

    def filters(self, x: View, packed: View, y: View, threads: int) -> Kernel:
        panels, bands = self.panels, self.bands(_MOST_PACKED)
        slices = pieces(min(wanted_parts(self.work, threads), threads), self.copies)
        points = panels.taps * self.problem.depth
        rows, size = panels.rows(panels.width, points), panels.size
        body = [
            *self.declarations(x, y, bands, _MOST_LISTED // rows * rows, points),
            f"{c_type(x.dtype)} *w = a1 + block_share * {panels.total};",
            f"__builtin_memset(w + panel * {size}, 0, (panel_end - panel) * {size} * sizeof *w);",
            self.call("w", "filters"),
        ]
        cuts = {"panel": (panels.count, slices), "block": (self.blocks(bands), self.copies)}
        return in_parts("gradient of filters", [x, packed, y], body, **cuts)

    def call(self, filters: str, work: str, share: str = _SHARE) -> str:
        f = suffix(self.problem.dtype)
        return f"ag_each_region{f}(a0, {filters}, a2, &job, &panels, ag_region_{work}{f}, {share});"

    def job(self, x: View, y: View, bands: list[int], at_once: int = _MOST_LISTED) -> list[str]:
        """Its declaration, in which indices have become offsets."""
        p, panels = self.problem, self.panels
        tap_sources = x.strides[4], *x.strides[1:3]
        tap_filters = panels.row, p.kernel[1] * panels.tap, panels.tap
        lines, axes = [], []
        for n, (axis, band) in enumerate(zip(self.axes, bands, strict=True)):
            a, b, c = x.strides[n], y.strides[n], tap_filters[n]
            spans = [(*s[:3], s.source * a, s.result * b, s.tap * c) for s in axis.spans]
            lines.append(constant("ag_span", f"spans{n}[]", spans))
            steps = axis.source * a, axis.result * b, axis.tap_source * tap_sources[n], axis.tap * c
            axes.append([f"spans{n}", len(spans), band, pieces(axis.places, band), *steps])
        if p.is_depthwise:
            strides = [(0, x.strides[3]), (0, y.strides[3])]
        else:
            strides = [(x.strides[3], 0), (y.strides[3], y.strides[4])]
        return [*lines, constant("ag_direct", "job", [axes, *strides, at_once])]

    def declarations(
        self, x: View, y: View, bands: list[int], at_once: int, points: int | None = None
    ) -> list[str]:
        access = 1 + (x.strides[3] != 1) if self.problem.is_depthwise else 0
        return [*self.job(x, y, bands, at_once), self.panels.declaration(access, points)]
