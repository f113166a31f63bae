"""Watches one run: notes the user's line behind each node, and lets nothing outside change."""

from __future__ import annotations

import sys
from types import FrameType
from typing import Any, NamedTuple

import numpy as np

from .._core import NUMBERS, Array, BaseTensor, Node, Observer, Primitive, pull_back, read
from .._ir.higher_order import HigherOrder
from .._numpy_api.labels import Call
from .._numpy_api.tensor import Tensor, as_tensor

_LIBRARIES = {"autograd_core", "nn", "optim", "numpy", "contextlib", "functools"}


class Site(Call):
    """The user's line that made a node. It is kept in `Node.call`, which `vmap` carries over."""

    __slots__ = ("differentiated", "file", "line")

    def __init__(self, frame: FrameType, differentiated: Node | None, parent: Call | None) -> None:
        super().__init__(frame.f_code.co_name, False, parent)
        self.file, self.line = frame.f_code.co_filename, frame.f_lineno
        self.differentiated = differentiated  # set if the node is part of that node's derivative


class LoopStep(NamedTuple):
    """One step of the loop that the user called at `site`. For a scan, `number` is its row."""

    loop: str
    site: Site
    number: int


class InLoop(Call):
    """The steps that a node was made in, outermost first.

    With `moves_rows`, the node is none of the user's: it only carries values in or out of a loop.
    """

    __slots__ = ("moves_rows", "steps")

    def __init__(
        self, steps: tuple[LoopStep, ...], parent: Call | None, moves_rows: bool = False
    ) -> None:
        super().__init__(steps[-1].loop if steps else "", False, parent)
        self.steps, self.moves_rows = steps, moves_rows


def innermost(kind: type, call: Call | None) -> Any:
    while call is not None and not isinstance(call, kind):
        call = call.parent
    return call


def site_in(call: Call | None) -> Site | None:
    return innermost(Site, call)


def site_of(node: Node) -> Site | None:
    return innermost(Site, node.call)


def steps_of(call: Call | None) -> tuple[LoopStep, ...]:
    found = innermost(InLoop, call)
    return found.steps if found else ()


def current_site(parent: Call | None) -> Site:
    frame, differentiated = sys._getframe(), None
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in _LIBRARIES:
        if frame.f_globals is pull_back.__globals__ and differentiated is None:
            node = frame.f_locals.get("node")  # the one whose rule the reverse walk is running
            differentiated = node if node is not None and node.op is not None else None
        frame = frame.f_back
    return Site(frame, differentiated, parent)


class LineObserver(Observer):
    """Writes to outside tensors and to `.grad` go to stand-ins, which end with the run."""

    def __init__(self) -> None:
        self._start = Node(None).serial
        self._made_inside: set[int] = set()
        # By identity, since a tensor that stands for a Python number hashes by its value.
        self._written: dict[int, tuple[BaseTensor, Node]] = {}
        self._grads: dict[BaseTensor, Tensor | None] = {}
        self._applying: tuple[Primitive, tuple[Node, ...]] | None = None
        self.values: dict[Node, Array] = {}  # held, so that none has to be computed again
        self.by_serial: dict[int, Node] = {}

    def operands(self, op: Primitive, args: tuple[Any, ...]) -> tuple[Any, ...]:
        self._applying = None
        args = tuple(x if type(x) in NUMBERS else as_tensor(x) for x in args)
        nodes = tuple(read(x) if isinstance(x, Tensor) else Node(np.array(x)) for x in args)
        if not isinstance(op, HigherOrder):  # that may be unrolled instead of applied
            self._applying = op, nodes
        return args

    def created(self, tensor: BaseTensor) -> None:
        self._made_inside.add(id(tensor))
        node, applying, self._applying = tensor._node, self._applying, None
        if node.serial < self._start:
            return
        if site_of(node) is None:
            node.call = current_site(node.call)
        if node.op is None and applying and node.serial > applying[1][-1].serial:
            node.op, node.inputs = applying  # no gradient passes here, but a NaN still can
        self.values[node], self.by_serial[node.serial] = node.value, node

    def read(self, tensor: BaseTensor) -> Node:
        return self._written.get(id(tensor), (tensor, tensor._node))[1]

    def write(self, tensor: BaseTensor, node: Node) -> None:
        if id(tensor) in self._made_inside:
            super().write(tensor, node)
        else:
            self._written[id(tensor)] = tensor, node

    def read_grad(self, tensor: BaseTensor) -> Tensor | None:
        return self._grads.get(tensor, tensor._grad)

    def write_grad(self, tensor: BaseTensor, gradient: Tensor | None) -> None:
        self._grads[tensor] = gradient
