"""Any series of slices and transposes as one step, so that the arrays between need not exist."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._core import Array

Key = tuple[Any, ...]  # ints, slices, None and Ellipsis


class Region(NamedTuple):
    """Where the elements of a view lie in a whole array of `shape`."""

    shape: tuple[int, ...]
    # For each axis of the view, the array's axis (None for a new one) and the positions along it.
    axes: tuple[tuple[int | None, range], ...]
    fixed: dict[int, int]  # the one position along each of the array's other axes

    @staticmethod
    def whole(shape: tuple[int, ...]) -> Region:
        return Region(shape, tuple(enumerate(map(range, shape))), {})

    def sliced(self, key: Key) -> Region:
        """That of `view[key]`, for a valid key."""
        skipped = len(self.axes) - sum(e is not None and e is not Ellipsis for e in key)
        axes: list[tuple[int | None, range]] = []
        fixed, rest = dict(self.fixed), iter(self.axes)
        for entry in key:
            if entry is Ellipsis:
                axes += [next(rest) for _ in range(skipped)]
            elif entry is None:
                axes.append((None, range(1)))
            else:
                axis, positions = next(rest)
                if type(entry) is slice:
                    axes.append((axis, positions[entry]))
                elif axis is not None:
                    fixed[axis] = positions[entry]
        return Region(self.shape, (*axes, *rest), fixed)

    def transposed(self, axes: Sequence[int]) -> Region:
        return Region(self.shape, tuple(self.axes[axis] for axis in axes), self.fixed)

    def as_slice(self) -> tuple[Key, tuple[int, ...]]:
        """The `key` and `order` for which a view with elements is `array[key].transpose(order)`."""
        ranked = sorted(range(len(self.axes)), key=lambda at: self.axes[at][0] or 0)
        old = (at for at in ranked if self.axes[at][0] is not None)
        places = [at if axis is None else next(old) for at, (axis, _) in enumerate(self.axes)]
        key: list[Any] = []
        done = 0
        for axis, positions in (self.axes[at] for at in places):
            if axis is None:
                key.append(None)
            else:
                key += [*map(self.fixed.get, range(done, axis)), self._slice(axis, positions)]
                done = axis + 1
        return (*key, *map(self.fixed.get, range(done, len(self.shape)))), inverse(places)

    def _slice(self, axis: int, positions: range) -> slice:
        if self.is_whole(axis, positions):
            return slice(None)
        start, stop, step = positions.start, positions.stop, positions.step
        return slice(start, stop if stop >= 0 else None, step if step != 1 else None)

    def is_whole(self, axis: int | None, positions: range) -> bool:
        return axis is not None and positions == range(self.shape[axis])

    def as_indices(self, indices: Sequence[Array]) -> list[Array]:
        """The indices for which `gather` takes from the array what these take from the view."""
        others, count = list(self.axes[len(indices) :]), len(self.shape)
        while count > 1 and others and others[-1] == (count - 1, range(self.shape[count - 1])):
            others.pop()  # whole rows need no index
            count -= 1
        places = np.broadcast_shapes(*(index.shape for index in indices))
        places += tuple(len(positions) for _, positions in others)

        found: dict[Any, Array] = {axis: np.array(at) for axis, at in self.fixed.items()}
        for index, (axis, positions) in zip(indices, self.axes, strict=False):
            if axis is not None and not self.is_whole(axis, positions):
                index = index.astype(np.intp) % max(len(positions), 1)
                index = positions.start + positions.step * index
            found[axis] = index.reshape(index.shape + (1,) * len(others)) if others else index
        for later, (axis, positions) in enumerate(reversed(others)):
            index = np.arange(positions.start, positions.stop, positions.step)
            found[axis] = index.reshape(len(positions), *(1,) * later)
        first, *rest = (found[axis] for axis in range(count))
        if np.broadcast_shapes(first.shape, *(index.shape for index in rest)) != places:
            first = np.broadcast_to(first, places)  # a new axis has no index to give its length
        return [first, *rest]


def inverse(order: Sequence[int]) -> tuple[int, ...]:
    """The order of axes that undoes this one."""
    return tuple(sorted(range(len(order)), key=order.__getitem__))
