"""The labels of pandas and xarray arguments, which a compiled program may depend on."""

from typing import Any

from .._numpy_api.foreign import named_axes, same_axis
from .._numpy_api.labelled import labelled, labels_of


class ArgumentLabels:
    """The labels of a traced call's arguments, as a part of the key of its program.

    Batches of one table have different labels, but share a program as long as the function needed
    to know only that its arguments' labels match each other.
    """

    def __init__(self, leaves: list[Any]) -> None:
        found = enumerate(map(labels_of, leaves))
        self.likes = {i: like.copy(deep=False) for i, like in found if like is not None}
        self.were_read = False
        axes = [
            pair for x in self.likes.values() for pair in zip(x.shape, named_axes(x), strict=True)
        ]
        self.axes = [axis for _, axis in axes]
        matches = [[same_axis(a, b) for b in self.axes].index(True) for a in self.axes]
        self.differ = len(set(matches)) > len({length for length, _ in axes})
        kinds = [(i, type(x)) for i, x in self.likes.items()]
        self.outline = (*kinds, *matches, *(name for name, _ in self.axes))

    def attach(self, stand_ins: list[Any]) -> list[Any]:
        """The stand-ins for the leaves, each with the labels of its leaf."""
        return [labelled(x, self.likes.get(i), self) for i, x in enumerate(stand_ins)]

    def __hash__(self) -> int:
        return hash(self.outline)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, ArgumentLabels) or self.outline != other.outline:
            return False
        return not (self.were_read or other.were_read) or all(map(same_axis, self.axes, other.axes))
