"""Gives every value a place in memory, and turns groups into steps that read and write views."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._core import Primitive, select
from ..._ir.function import Value
from ..._ir.higher_order import HigherOrder
from ..._ops import arithmetic, indexing, reduction, shape, slicing
from ..._ops.attention import attention, attention_gradients
from ..._ops.results import each, packed_like
from ..._ops.windows import overlap_add, windows
from ..memory import Buffer, Shape, View, allocate, can_join_rows, merge_axes, strides_for
from ..program import Program
from .fuse import Fused, Group
from .operations import REDUCTIONS, assemble, is_native, placed
from .simplify import can_raise

_SHORT_ROW = 16  # too few elements to fill a vector register
_SMALL_MASK = 1 << 12  # elements
_BYTES_IN_A_VECTOR = 32
_FITS_IN_CACHE = 1 << 15


@dataclass(eq=False, slots=True)
class Step:
    """One piece of work.

    loop    computes `values` at every point of the views' common shape, last axis innermost.
            `operands` names each read, `stored` each write. With no values it copies.
            `order` says which axis of the values each axis of the views is.
    kernel  one value that the back end has a kernel for
    host    one value that is computed by NumPy
    nested  a loop or branch, which `plan` replaces by the steps of the functions that it holds
    """

    kind: str
    values: list[Value]
    reads: list[View]
    writes: list[View]
    operands: list[Value] = field(default_factory=list)
    stored: list[Value] = field(default_factory=list)
    order: Sequence[int] = ()
    is_unrolled: bool = False  # it reads and writes many components of a few arrays

    @property
    def pieces(self) -> list[Step]:
        """The steps that it runs by turns, if it is made of several."""
        return [self]

    def keeps_to_rows(self, *buffers: Buffer) -> bool:
        """Whether its pieces finish each part of these buffers before they start the next."""
        return True

    @property
    def can_fail(self) -> bool:
        if self.kind in ("host", "nested"):
            return True
        return self.kind == "kernel" and can_raise(self.values[0].op)


def copy_step(source: View, target: View) -> Step:
    source, order = source.broadcast(target.shape), _by_layout(target)
    return Step("loop", [], [source.transposed(order)], [target.transposed(order)])


class Schedule:
    """The steps of a program, and the view that holds each value."""

    def __init__(self, program: Program, fused: Fused, has_kernel: Callable[[Value], bool]) -> None:
        self.has_kernel = has_kernel  # from the back end's registry
        self.steps: list[Step] = []
        self.views: dict[Value, Any] = {}  # a tuple of views for several results
        self.outputs, self.wanted = _wanted_layouts(fused)
        self.exposed = {x for g in fused.groups if g.shape is None for x in g.values[0].inputs}
        self.exposed.update(self.outputs)  # the values that something other than a loop reads
        self.targets: dict[Value, View] = {}  # for the values that are part of another
        for slot, value in program.inputs.items():
            self.views[value] = allocate(value.shape, value.dtype)
            self.views[value].buffer.slot = slot
        for group in fused.groups:
            if group.values[0].op is assemble:
                self.make_room(group.values[0])
        for group in fused.groups:
            value = group.values[-1]
            if value.op is assemble:
                continue
            if value.data is not None:
                self.views[value] = _constant(value.data, value.shape)
            elif group.shape is not None and (0 not in group.shape or value.size == 0):
                self.loop(group, group.shape)
            elif group.shape is not None:
                self.empty_reduction(group)
            elif value.op is not None:
                self.views[value] = self.single(value, [self.views[x] for x in value.inputs])
        self.views |= {value: self.views[new] for value, new in fused.outputs.items()}

    def make_room(self, value: Value) -> None:
        self.views[value] = whole = allocate(value.shape, value.dtype)
        for box, part in zip(value.params["boxes"], value.inputs, strict=True):
            target = whole.sliced(tuple(slice(run.start, run.stop) for run in box))
            self.targets[part] = self.reshaped(part, target)

    def add(self, step: Step) -> None:
        if step.can_fail or any(view.size for view in step.writes):
            self.steps.append(step)

    def loop(self, group: Group, dims: tuple[int, ...]) -> None:
        inside = set(group.values)
        operands = list(dict.fromkeys(x for v in group.values for x in v.inputs if x not in inside))
        reads = [self.views[x].broadcast(dims) for x in operands]
        stored, writes = [v for v in group.values if v in group.stored], []
        targets = [self.targets[value] for value in stored if value in self.targets]
        wishes = (self.outputs[x] for x in stored if x in self.outputs and x.shape == dims)
        order = _loop_order(dims, targets, reads, group.axes, next(wishes, None))
        for value in stored:
            axes = value.params["axes"] if value.op in REDUCTIONS else ()
            kept = tuple(1 if axis in axes else n for axis, n in enumerate(dims))
            layout = self.layout(value, kept, order)
            dtype = value.dtype
            if dtype.kind == "b" and not axes and value not in self.exposed:
                dtype = _mask_type(value, [view.transposed(order) for view in reads])
            view = self.targets.get(value) or allocate(kept, dtype, layout)
            self.views[value] = view.reshaped(value.shape) if axes else view
            writes.append(view.broadcast(dims))
        if len(dims) > 1:
            reads, writes = ([v.transposed(order) for v in views] for views in (reads, writes))
        is_unrolled = group.unrolled > 0
        self.add(Step("loop", group.values, reads, writes, operands, stored, order, is_unrolled))

    def layout(self, value: Value, dims: Shape, order: list[int]) -> list[int] | None:
        """How a loop lays out a result: in its own `order`, unless that would need a copy later."""
        if value.shape != dims:
            return None if value in self.outputs else order
        if value in self.outputs:
            return self.outputs[value]
        wanted = self.wanted.get(value, order)
        innermost = ([axis for axis in axes if dims[axis] > 1][-1:] for axes in (wanted, order))
        return wanted if next(innermost) == next(innermost) else order

    def empty_reduction(self, group: Group) -> None:
        for value in group.stored:
            neutral = np.array(value.op is reduction.reduce_prod, value.dtype)
            self.views[value] = _constant(neutral, value.shape)

    def single(self, value: Value, reads: list[View]) -> Any:
        """Schedule a value that is in no loop, and give its view."""
        op = value.op
        if op in _VIEWS:
            return _VIEWS[op](self, value, reads[0])
        if isinstance(op, HigherOrder) and self.has_kernel(value):
            return self.nested(value, reads)
        if is_native(value) and op in _COPIES:
            return _COPIES[op](self, value, reads)
        if is_native(value) and self.has_kernel(value):
            return _KERNEL_STEPS.get(op, Schedule.kernel)(self, value, reads)
        return self.computed("host", value, reads)

    def computed(self, kind: str, value: Value, reads: list[View]) -> Any:
        results = [allocate(result.shape, result.dtype) for result in each(value.spec)]
        self.add(Step(kind, [value], reads, results))
        return packed_like(value.spec, results)

    def kernel(self, value: Value, reads: list[View]) -> Any:
        if value.op.code:  # an operation's own code expects its inputs in row-major order
            reads = [self.contiguous(view) for view in reads]
        return self.computed("kernel", value, reads)

    def like_inputs(self, value: Value, reads: list[View]) -> Any:
        """Each result is laid out like the input in its place, so a transpose around it is free."""
        pairs = zip(value.results, reads, strict=False)
        results = [allocate(y.shape, y.dtype, _by_layout(x)) for y, x in pairs]
        self.add(Step("kernel", [value], reads, results))
        return tuple(results)

    def nested(self, value: Value, reads: list[View]) -> Any:
        """The states start as copies, and are changed in place. The step reads the other inputs."""
        count = value.op.states
        results = [self.copied(view) for view in reads[:count]]
        results += [allocate(result.shape, result.dtype) for result in value.results[count:]]
        self.add(Step("nested", [value], list(map(self.contiguous, reads[count:])), results))
        return tuple(results)

    def contiguous(self, view: View) -> View:
        return view if view.is_whole else self.copied(view)

    def reshaped(self, value: Value, source: View) -> Any:
        return source.reshaped(value.shape) or self.copied(source).reshaped(value.shape)

    def assigned(self, value: Value, reads: list[View]) -> View:
        result = self.copied(reads[0])
        self.add(copy_step(reads[1], result.sliced(value.params["key"])))
        return result

    def accumulated(self, value: Value, reads: list[View]) -> View:
        result = self.copied(reads[0])
        for key, part, view in zip(value.params["keys"], value.inputs[1:], reads[1:], strict=True):
            old, target = Value.like(part.spec), result.sliced(key)
            new = Value.like(part.spec, arithmetic.add, (old, part))
            target, view = (x.transposed(_by_layout(target)) for x in (target, view))
            self.add(Step("loop", [new], [target, view], [target], [old, part], [new]))
        return result

    def scattered(self, value: Value, reads: list[View]) -> View:
        if reads[1].size == 0:
            return reads[0]
        result = self.copied(reads[0])
        self.add(Step("kernel", [value], reads[1:], [result]))
        return result

    def copied(self, source: View) -> View:
        result = allocate(source.shape, source.dtype)
        self.add(copy_step(source, result))
        return result

    def overlapped(self, value: Value, reads: list[View]) -> View:
        """Fill the result with zeros, then add the input into its windows."""
        (parts,) = reads
        order = _by_layout(parts)
        result = allocate(value.shape, value.dtype, [a for a in order if a < len(value.shape)])
        self.add(copy_step(_constant(np.zeros((), value.dtype), ()), result))
        step = result.strides[value.params["axis"]]
        target = result.restrided(parts.shape, (*result.strides, step))
        self.add(Step("kernel", [value], [parts.transposed(order)], [target.transposed(order)]))
        return result

    def placed(self, value: Value, source: View) -> View:
        result = source.placed(value.params["box"], value.shape)
        # `plan` may copy out a small view of a large buffer, so such a view must lie inside it.
        if 8 * result.unbroadcast().size < source.buffer.size and not result.is_in_buffer:
            copy = self.copied(source.unbroadcast())
            return copy.placed(value.params["box"], value.shape)
        return result


# How each of `VIEWS` reads memory. They need no step.
_VIEWS: dict[Primitive, Callable[[Schedule, Value, Any], Any]] = {
    select: lambda _, value, views: views[value.params["index"]],
    shape.transpose: lambda _, value, x: x.transposed(value.params["axes"]),
    shape.broadcast_to: lambda _, value, x: x.broadcast(value.shape),
    shape.reshape: Schedule.reshaped,
    placed: Schedule.placed,
    slicing.get_slice: lambda _, value, x: x.sliced(value.params["key"]),
    windows: lambda _, value, x: x.restrided(
        value.shape, (*x.strides, x.strides[value.params["axis"]])
    ),
    indexing.diagonal: lambda _, value, x: x.restrided(
        value.shape, (*x.strides[:-2], sum(x.strides[-2:]))
    ),
}
# Operations that are made of copies and sums, which every back end can do.
_COPIES: dict[Primitive, Callable[[Schedule, Value, list[View]], View]] = {
    shape.copy: lambda schedule, value, reads: schedule.contiguous(reads[0]),
    slicing.set_slice: Schedule.assigned,
    slicing.add_slices: Schedule.accumulated,
}
# Operations whose results are filled first, or are not in row-major order.
_KERNEL_STEPS: dict[Primitive, Callable[[Schedule, Value, list[View]], View]] = {
    indexing.scatter: Schedule.scattered,
    attention: Schedule.like_inputs,
    attention_gradients: Schedule.like_inputs,
    overlap_add: Schedule.overlapped,
}


def _constant(data: NDArray[Any], dims: Shape) -> View:
    buffer = Buffer(data.size, data.dtype, data=data)
    return View(buffer, 0, data.shape, strides_for(data.shape)).broadcast(dims)


def _mask_type(mask: Value, reads: list[View]) -> np.dtype[Any]:
    """Bytes would make a loop take more points at a time than a short row has."""
    loops = merge_axes(reads[0].shape, [view.strides for view in reads])
    is_short = mask.size <= _SMALL_MASK or loops[-1][0] < _BYTES_IN_A_VECTOR
    return np.dtype(np.int32) if is_short else mask.dtype


def _wanted_layouts(fused: Fused) -> tuple[dict[Value, list[int]], dict[Value, list[int]]]:
    """Orders of axes that spare a copy: of an output, and where a reshape joins axes."""
    outputs = {value: list(range(len(value.shape))) for value in fused.outputs.values()}
    wanted: dict[Value, list[int]] = {}
    for group in reversed(fused.groups):
        view = group.values[0]
        if view.op is not shape.transpose and view.op is not shape.reshape:
            continue
        (source,), in_order = view.inputs, list(range(len(view.shape)))
        if view.op is shape.reshape and not _edges(source.shape) <= _edges(view.shape):
            wanted.setdefault(source, list(range(len(source.shape))))
        for found in (outputs, wanted):
            if view in found and view.op is shape.transpose:
                found.setdefault(source, [view.params["axes"][axis] for axis in found[view]])
            elif found.get(view) == in_order:
                found.setdefault(source, list(range(len(source.shape))))
    return outputs, wanted


def _edges(dims: Shape) -> set[int]:
    return {math.prod(dims[axis:]) for axis in range(len(dims) + 1)}


def _loop_order(
    dims: Shape, targets: list[View], reads: list[View], axes: Shape | None, wish: list[int] | None
) -> list[int]:
    """The axes from the outermost loop to the innermost. Temporaries are laid out to match.

    It follows the layout of most operands, or that of an output, `wish`, if any operand has it too.
    Rows too short to vectorise are crossed instead.
    """
    order = wish or list(range(len(dims)))
    if len(dims) < 2:
        return order
    views = targets + reads
    full = [v for v in views if all(s or n == 1 for s, n in zip(v.strides, dims, strict=True))]
    if full and not (wish and strides_for(dims, wish) in (view.strides for view in full)):
        layouts = Counter(tuple(_by_layout(view)) for view in (full[:1] if targets else full))
        order = list(max(layouts, key=layouts.__getitem__))
    if dims[order[-1]] >= _SHORT_ROW or math.prod(dims) > _FITS_IN_CACHE:
        return order
    strides = [view.transposed(order).strides for view in views]
    loops = merge_axes([dims[axis] for axis in order], strides)
    if axes is None and (len(loops) < 2 or loops[-1][0] >= _SHORT_ROW):
        return order
    longest = max(reversed(order), key=dims.__getitem__)
    if math.prod(dims) > 4 * dims[longest] * dims[order[-1]] and order[-1] not in (axes or ()):
        kept = tuple(1 if axis in (axes or ()) else n for axis, n in enumerate(dims))
        strides.append(allocate(kept, views[0].dtype, order).transposed(order).strides)
        lengths, steps = zip(*merge_axes([dims[axis] for axis in order], strides), strict=True)
        if can_join_rows(lengths, zip(*steps, strict=True)) and lengths[-2] > 4 * dims[longest]:
            return order  # joined rows are longer than any axis
    return [*(axis for axis in order if axis != longest), longest]


def _by_layout(view: View) -> list[int]:
    return sorted(range(len(view.shape)), key=lambda axis: -abs(view.strides[axis]) or -math.inf)
