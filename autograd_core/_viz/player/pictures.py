"""The arrays of a page: each one's figures and histogram, and the elements there is room for.

`web/arrays.js` reads what this writes.
"""

from __future__ import annotations

import base64
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._core import Array
from .. import figures

BYTES_FOR_AN_ELEMENT = 8 / 3  # two, in base 64
_MOST_AS_TEXT, _FEWEST_SHOWN, _FEWEST_PLANES = 64, 64, 4
_BINS, _MOST_IN_HISTOGRAM = 24, 1 << 15
_MOST_HELD = 1 << 15  # elements of an array that only the page would keep alive
_ZERO, _NAN, _INF, _MINUS_INF, _TINY, _FIRST_NUMBER = 0, 1, 2, 3, 4, 8
_DECADES = 36


@dataclass
class _Picture:
    entry: dict[str, Any]
    elements: Array  # all of them, or the first few along the first axis
    weight: float  # its claim to room, beside that of the others


class Pictures:
    def __init__(self) -> None:
        self._pictures: list[_Picture] = []
        # Each array is held, so that no other can come to lie at its address.
        self._known: dict[Any, tuple[int, Array]] = {}
        self._is_passing = False

    @contextmanager
    def passing(self) -> Iterator[None]:
        """For arrays that are freed after the block, of which only a part is kept."""
        count, was_passing, self._is_passing = len(self._known), self._is_passing, True
        yield
        self._is_passing = was_passing
        while len(self._known) > count:
            self._known.popitem()

    def add(self, x: Array, weight: float) -> int | str:
        """The number of the array's picture, or for a scalar its text."""
        if not x.ndim:
            return figures.number(x)
        key = x.__array_interface__["data"][0], x.shape, x.strides, x.dtype
        if key not in self._known:
            self._known[key] = len(self._pictures), x
            is_cut = self._is_passing and x.ndim > 2 and x.size > _MOST_HELD
            held = x[: max(1, _MOST_HELD * len(x) // x.size)].copy() if is_cut else x
            self._pictures.append(_Picture(_summary(x), held, weight))
        number = self._known[key][0]
        self._pictures[number].weight = max(self._pictures[number].weight, weight)
        return number

    def summaries(self) -> list[dict[str, Any]]:
        return [picture.entry for picture in self._pictures]

    def fill(self, room: int) -> int:
        """Add about `room` elements in all to the summaries. Returns how many were thinned out."""
        sizes = np.array([x.elements.size for x in self._pictures], float)
        weights = np.array([x.weight for x in self._pictures], float)
        costs = np.array([_cost(x.elements) for x in self._pictures], float)
        low, high = 0.0, float((sizes / weights).max(initial=0)) + 1
        for _ in range(40):  # the largest share for which all fit
            share = (low + high) / 2
            fits = costs @ np.minimum(sizes, np.maximum(share * weights, _FEWEST_SHOWN)) <= room
            low, high = (share, high) if fits else (low, share)
        for picture in self._pictures:
            entry, x = picture.entry, picture.elements
            cuts = _cuts(x.shape, max(math.ceil(low * picture.weight), _FEWEST_SHOWN))
            x = x[tuple(slice(0, count * step, step) for count, step in cuts)]
            if x.shape != entry["shape"]:
                entry["cuts"] = cuts
            entry |= _encoded(x, math.prod(entry["shape"]))
        return sum("cuts" in picture.entry for picture in self._pictures)


def _summary(x: Array) -> dict[str, Any]:
    entry: dict[str, Any] = {"shape": x.shape}
    if not x.size:
        return entry
    flat = x.ravel("K")
    entry["norm"] = figures.number(figures.norm(flat))
    if flat.dtype.kind in "cb":
        flat = np.abs(flat) if flat.dtype.kind == "c" else flat.view(np.uint8)
    least, most = float(flat.min()), float(flat.max())
    if not -math.inf < least <= most < math.inf:
        entry["faults"], flat = figures.gradient(x.reshape(1, -1)), flat[np.isfinite(flat)]
        least, most = (float(flat.min()), float(flat.max())) if flat.size else (0, 0)
    entry["range"] = figures.number(least), figures.number(most)
    if flat.size > _MOST_IN_HISTOGRAM:
        step = math.ceil(flat.size / _MOST_IN_HISTOGRAM)
        while math.gcd(step, flat.size) > 1:  # or it would meet the same columns again and again
            step += 1
        flat = flat[::step]
        entry["sample"] = flat.size
    span = most / 2 - least / 2
    places = (flat.astype(float) / 2 - least / 2) / span if span else np.full(flat.size, 0.5)
    counts = np.bincount(np.clip(places * _BINS, 0, _BINS - 1).astype(int), minlength=_BINS)
    heights = np.ceil(counts * (25 / max(counts.max(), 1)) - 1e-9).astype(np.uint8)
    entry["bars"] = (heights + ord("a")).tobytes().decode()
    return entry


def _cuts(shape: tuple[int, ...], room: int) -> list[tuple[int, int]]:
    """For each axis, how many indices are shown and the step between them.

    The last two axes make a plane. Whole planes come first: the channels of the first example,
    and then further examples. A plane that is still too large loses rows and columns evenly.
    """
    if math.prod(shape) <= room:
        return [(n, 1) for n in shape]
    stack, plane = shape[:-2], shape[-2:]
    fewest = min(stack[-1], _FEWEST_PLANES) if len(stack) > 1 else 1
    for_a_plane, steps = max(room // fewest, 1), [1] * len(plane)
    counts = list(plane)
    while math.prod(counts) > for_a_plane:
        axis = counts.index(max(counts))
        steps[axis] += 1 + steps[axis] // 8
        counts[axis] = math.ceil(plane[axis] / steps[axis])
    cuts, planes = list(zip(counts, steps, strict=True)), room // math.prod(counts)
    for n in reversed(stack):
        cuts.insert(0, (max(1, min(n, planes)), 1))
        planes //= n
    return cuts


def _is_text(x: Array) -> bool:
    """Whole numbers are written in full, which three figures cannot always do."""
    return x.dtype.kind in "iu" and x.size > 0 and (x.min() < -999 or x.max() > 999)


def _cost(x: Array) -> float:
    return 3 if _is_text(x) else 2 if x.dtype.kind == "c" else 1


def _encoded(x: Array, size: int) -> dict[str, Any]:
    if _is_text(x):
        return {"text": " ".join(map(str, x.ravel().tolist()))}
    if size <= _MOST_AS_TEXT:
        return {"text": " ".join(map(figures.number, x.ravel().tolist()))}
    return {"parts": list(map(_three_figures, (x.real, x.imag) if x.dtype.kind == "c" else [x]))}


def _three_figures(x: Array) -> tuple[int, str]:
    """A power of ten above all elements, and two bytes for each: its decade, figures and sign."""
    x = np.asarray(x, float).ravel()
    is_plain = np.isfinite(x) & (np.abs(x) > 1e-300)
    sizes = np.where(is_plain, np.abs(x), 1)
    powers = np.floor(np.log10(sizes))
    digits = np.rint(sizes / 10 ** (powers - 2))
    powers += digits > 999
    digits[digits > 999] = 100
    top = int(powers[is_plain].max(initial=-300))
    codes = _FIRST_NUMBER + 2 * ((top - powers) * 900 + digits - 100) + (x < 0)
    codes[~is_plain | (top - powers >= _DECADES)] = _TINY
    for code, is_it in (
        (_ZERO, x == 0),
        (_NAN, x != x),
        (_INF, x == np.inf),
        (_MINUS_INF, x == -np.inf),
    ):
        codes[is_it] = code
    return top, base64.b64encode(codes.astype("<u2").tobytes()).decode()
