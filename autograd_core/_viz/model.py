"""What a drawing is made of: boxes, and the links between them."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import StrEnum

from .._core import Array, Node
from .._numpy_api.labels import Call
from . import figures

_PACKAGES = ("autograd_core", "nn")


class Kind(StrEnum):
    INPUT = "input"
    PARAMETER = "parameter"
    DATA = "data"
    CONSTANT = "constant"
    OPERATION = "operation"
    FOLD = "fold"


@dataclass(eq=False, slots=True)
class Box:
    """One value that the user can point at in their code, or a fold that stands for many."""

    node: Node
    kind: Kind
    operation: str = ""
    frames: tuple[Call, ...] = ()
    tracked: bool = False
    name: str | None = None
    call: Call | None = None  # for a composite operation
    symbol: str = ""  # the name, or one made up; unique in the drawing
    arguments: list[int | str] = field(default_factory=list)  # places in `operands`, or text
    keywords: dict[int, str] = field(default_factory=dict)  # of `arguments`, by position
    result_key: object = None  # which of its operation's several results it is
    gradient: Array | None = None
    inner: list[Node] = field(default_factory=list)  # its primitives, the last one first
    inputs: list[Link] = field(default_factory=list)
    uses: list[Link] = field(default_factory=list)
    operands: list[Box] = field(default_factory=list)  # the inputs' boxes, even if folded away
    contents: list[Box] = field(default_factory=list)  # of a fold

    @property
    def value(self) -> Array:
        return self.node.value

    @property
    def builtin(self) -> str:
        """`operation`, or "" if a user defined it, since its name then says nothing about it."""
        is_ours = not self.call or self.call.definition.module.partition(".")[0] in _PACKAGES
        return self.operation if is_ours and self.inner and self.node.op.builtin else ""

    @property
    def is_dead(self) -> bool:
        """Whether it could have had a gradient, and has none or one that is 0 throughout."""
        return self.tracked and (self.gradient is None or not self.gradient.any())

    @property
    def is_faulty(self) -> bool:
        if self.kind is Kind.FOLD:
            return any(box.is_faulty for box in self.contents)
        has_bad_gradient = self.gradient is not None and not figures.is_finite(self.gradient)
        return has_bad_gradient or not figures.is_finite(self.value)


@dataclass(eq=False, slots=True)
class Link:
    """One use of a value. In the backward pass `target` adds `part` to the gradient of `source`."""

    source: Box
    target: Box
    position: int  # among the operands of `target`
    part: Array | None = None


@dataclass
class Graph:
    boxes: list[Box]  # each after its inputs, so the result is last
    notes: list[str] = field(default_factory=list)
    objective: str = "L"  # the symbol of the scalar whose gradients are shown

    @property
    def result(self) -> Box:
        return self.boxes[-1]

    @property
    def links(self) -> list[Link]:
        return [link for box in self.boxes for link in box.inputs]
