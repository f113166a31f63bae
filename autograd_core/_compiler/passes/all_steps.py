"""Does a part of a loop's body for all steps at once, and says for which products that pays."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable
from typing import Any

from ..._ir.editing import Builder, needed_for
from ..._ir.function import Function, Value
from ..._ops import shape, slicing
from ..._ops.elementwise import Elementwise
from ..._ops.matmul import matmul
from ..._transforms.control.loop import Loop
from .operations import REDUCTIONS

_LARGE_FACTOR = 256  # elements
_FEW_ROWS = 16  # of a product, which then takes longer to load the shared factor than to use it
_CACHED_BYTES = 1 << 18
_SPARE_BYTES = 1 << 22

_SHAPED = (
    shape.reshape,
    shape.broadcast_to,
    shape.transpose,
    shape.concatenate,
    slicing.get_slice,
    *REDUCTIONS,
)
# Their parameters, once their operands have a first axis of so many steps.
_WITH_STEPS: dict[str, Callable[[Any, int], Any]] = {
    "shape": lambda dims, steps: (steps, *dims),
    "axis": lambda axis, _: axis + 1,
    "axes": lambda axes, _: tuple(axis + 1 for axis in axes),
    "key": lambda key, _: (slice(None), *key),
}


def is_movable(value: Value) -> bool:
    """Whether `for_all_steps` can do this. Nothing can tell when it is done."""
    op = value.op
    if isinstance(op, Elementwise):
        return op.builtin and not op.checks
    return op is None or op in _SHAPED or (op is matmul and len(value.shape) == 2)


def shared_factor(value: Value, varying: Container[Value]) -> Value | None:
    """The large matrix that is the same in every step, if this is a product of one with another."""
    if value.op is not matmul or len(value.shape) != 2 or value.dtype.kind != "f":
        return None
    shared = [x for x in value.inputs if x not in varying]
    return shared[0] if len(shared) == 1 and shared[0].size >= _LARGE_FACTOR else None


def is_quicker_at_once(value: Value, varying: Container[Value]) -> bool:
    """A product with enough rows is quicker in its step, where its result stays in the cache."""
    if (factor := shared_factor(value, varying)) is None:
        return False
    rows = value.shape[factor is value.inputs[0]]
    return rows <= _FEW_ROWS * (1 if factor.nbytes <= _CACHED_BYTES else 4)


def room_in_a_step(loop: Loop) -> int:
    """The bytes that a pass may stack: a few times the rows, whose memory is spent already."""
    rows = loop.parts(loop.body.inputs)[1] + loop.body.outputs[loop.states :]
    return max(4 * sum(x.nbytes for x in rows), _SPARE_BYTES // loop.length)


def for_all_steps(
    builder: Builder,
    body: Function,
    wanted: Iterable[Value],
    stacks: dict[Value, Value],
    shared: dict[Value, Value],
    steps: int,
) -> list[Value]:
    """The stacks of the `wanted` values of `body`, given those of others and its shared inputs."""
    stacks, shared, wanted = dict(stacks), dict(shared), list(wanted)
    needed = needed_for(body, wanted, stacks) - stacks.keys()

    def stack_of(x: Value) -> Value:
        return stacks.get(x) or builder.apply(
            shape.broadcast_to, shared[x], shape=(steps, *x.shape)
        )

    def aligned(x: Value, rank: int) -> Value:
        dims = (steps, *(1,) * (rank - len(x.shape)), *x.shape)
        return shared.get(x) or builder.apply(shape.reshape, stacks[x], shape=dims)

    for value in filter(needed.__contains__, body.values):
        op, first = value.op, len(builder.values)
        if all(x in shared for x in value.inputs):
            shared[value] = builder.add(value.with_inputs([shared[x] for x in value.inputs]))
        elif op is matmul:
            stacks[value] = _product(builder, *(shared.get(x) or stacks[x] for x in value.inputs))
        else:
            broadcasts = op is shape.broadcast_to or op not in _SHAPED
            inputs = [
                aligned(x, len(value.shape)) if broadcasts else stack_of(x) for x in value.inputs
            ]
            params, dims = _params_with_steps(value, steps), (steps, *value.shape)
            stacks[value] = builder.add(Value(op, tuple(inputs), params, dims, value.dtype))
        for made in builder.values[first:]:
            made.origin = value.origin
    return list(map(stack_of, wanted))


def _params_with_steps(value: Value, steps: int) -> dict[str, Any]:
    params = dict(value.params)
    for name in params.keys() & _WITH_STEPS.keys() if value.op in _SHAPED else ():
        params[name] = _WITH_STEPS[name](params[name], steps)
    return params | {"axes": (0, *params["axes"])} if value.op is shape.transpose else params


def _product(builder: Builder, a: Value, b: Value) -> Value:
    """A stack times a shared matrix is one tall product."""
    if len(a.shape) == len(b.shape):
        return builder.apply(matmul, a, b)
    if len(a.shape) == 2:
        return flipped(builder, _product(builder, flipped(builder, b), flipped(builder, a)))
    product = builder.apply(matmul, tall(builder, a), b)
    return builder.apply(shape.reshape, product, shape=(*a.shape[:2], b.shape[1]))


def flipped(builder: Builder, x: Value) -> Value:
    """Each matrix transposed."""
    *stack, rows, columns = range(len(x.shape))
    return builder.apply(shape.transpose, x, axes=(*stack, columns, rows))


def tall(builder: Builder, stack: Value) -> Value:
    """The matrices of a stack, one below the other."""
    steps, rows, columns = stack.shape
    return builder.apply(shape.reshape, stack, shape=(steps * rows, columns))
