"""What a drawing is made of: boxes, and the links between them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from .._core import Array, Node
from .._ir.higher_order import HigherOrder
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
    # The inputs of a block, as seen from inside it.
    STATE = "state"
    ROW = "row"
    SHARED = "shared"


@dataclass(eq=False, repr=False, slots=True)
class Box:
    """One value that the user can point at in their code, or a fold that stands for many."""

    node: Node
    kind: Kind
    operation: str = ""
    frames: tuple[Call, ...] = ()
    tracked: bool = False
    name: str | None = None
    is_buffer: bool = False
    call: Call | None = None  # for a composite operation
    symbol: str = ""  # the name, or one made up; unique in the drawing
    arguments: list[int | str] = field(default_factory=list)  # places in `operands`, or text
    keywords: dict[int, str] = field(default_factory=dict)  # of `arguments`, by position
    result_key: Any = None  # which of its operation's several results it is
    gradient: Array | None = None
    inner: list[Node] = field(default_factory=list)  # its primitives, the last one first
    inputs: list[Link] = field(default_factory=list)
    uses: list[Link] = field(default_factory=list)
    use_count: int = 0  # of the uses that a gradient comes back from, even if they are folded
    operands: list[Box] = field(default_factory=list)  # the inputs' boxes, even if folded away
    contents: list[Box] = field(default_factory=list)  # of a fold
    block: Block | None = None  # what is drawn in its place, if `is_block`
    # The rest is for the boxes inside a block.
    has_value: bool = True  # or else `value` has only the right shape and dtype
    stands_for: Box | None = None  # the box outside that an input comes from
    equals: str = ""  # what the state or the row of one step is
    suffix: str = ""  # of a block in a loop: the numbers of the steps that it lies in
    is_output: bool = False
    remark: str = ""

    @property
    def role(self) -> str:
        """What a source is, in a word."""
        if self.kind is Kind.PARAMETER and not self.tracked:
            return "frozen parameter"
        return "buffer" if self.is_buffer else self.kind.value

    @property
    def outermost(self) -> Box:
        """The box itself, or for a shared input of a part of the graph, the one outside."""
        return self.stands_for.outermost if self.stands_for and self.kind is Kind.SHARED else self

    @property
    def is_block(self) -> bool:
        """Whether it is a whole loop, branch or checkpoint. Its results are boxes of their own."""
        return bool(self.inner) and self.call is None and isinstance(self.node.op, HigherOrder)

    @property
    def is_block_result(self) -> bool:
        return len(self.operands) == 1 and self.operands[0].is_block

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
    # Which uses of `source` it is, counted from 1 as the backward pass meets them.
    first: int = 1
    last: int = 1

    @property
    def turn(self) -> int:
        """Orders the links into one box for the backward pass. A loop's first state comes last."""
        return -self.position if self.target.is_block else self.position

    @property
    def is_last(self) -> bool:
        """Whether the gradient of `source` is whole once this has been added."""
        return self.last == self.source.use_count


@dataclass(eq=False)
class Block:
    """The frame of a loop, a branch or a checkpoint, and the boxes of one step."""

    frame: Call
    boxes: list[Box]
    inputs: list[Box]  # one for each operand
    outputs: dict[int, Box]  # by the index of the result
    returns: list[tuple[Box, Box]]  # each new state, and the old one whose place it takes
    shown: dict[Box, Box]  # each box itself, or else the fold that holds it
    by_key: dict[Any, Box]  # see `Replay.keys`


@dataclass
class Graph:
    boxes: list[Box]  # each after its inputs, so the result is last
    notes: list[str]
    objective: str  # the symbol of the scalar whose gradients are shown
    title: Callable[[Call], tuple[str, str]]  # a frame's key, and its label

    @property
    def result(self) -> Box:
        return self.boxes[-1]

    @property
    def links(self) -> list[Link]:
        return [link for box in self.boxes for link in box.inputs]
