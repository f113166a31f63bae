"""What all elementwise primitives share: each states only its slopes and its C expression."""

from __future__ import annotations

import dis
import functools
import types
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from .._core import Array, BaseTensor, Primitive, Pullback, Spec, is_complex
from .linear import reads_nothing
from .shape_rules import result_dtype

# slope(*inputs, out) gives one partial derivative. The constants 1, -1 and 0 need no function.
Slope: TypeAlias = Callable[..., Array] | int

UFUNCS: dict[np.ufunc, Elementwise] = {}


class Elementwise(Primitive):
    """A primitive that maps broadcast elements to elements.

    `code` is a C expression in `{x}` (and `{y}`, `{z}`), where `{T}` is the element type and `{f}`
    the suffix of its math functions (`sin{f}`). A string serves floats alone; a dict is keyed by
    the NumPy kinds ("f", "iu", "b") that each expression serves. Other kinds run through NumPy.
    C leaves signed overflow undefined, so integers are added and multiplied in the unsigned `{U}`.

    With `takes_complex`, the slopes are complex derivatives too. A function of one input that has
    none, such as `abs`, gives `complex_pullback(g, x, out)` instead.
    """

    def __init__(
        self,
        name: str,
        value: Callable[..., Array],
        slopes: Sequence[Slope] = (),
        code: str | dict[str, str] | None = None,
        *,
        pullback: Pullback | None = None,
        complex_pullback: Callable[..., Array] | None = None,
        **options: Any,
    ) -> None:
        self.slopes, self._complex_pullback = tuple(slopes), complex_pullback
        options.setdefault("takes_complex", complex_pullback is not None)
        if slopes:
            pullback, options["reads"] = self._chain_rule, self._reads
        by_kinds = {"f": code} if isinstance(code, str) else code or {}
        options["code"] = {kind: text for kinds, text in by_kinds.items() for kind in kinds}
        super().__init__(name, value, self._shape_rule, pullback, self._batch, **options)

    def _shape_rule(self, *specs: Any, **params: Any) -> Spec:
        shape = np.broadcast_shapes(*(getattr(x, "shape", ()) for x in specs))
        return Spec(shape, result_dtype(self.value, *specs, **params))

    def _reads(self, position: int) -> Sequence[int]:
        slope = self.slopes[position]
        used = () if isinstance(slope, int) else used_arguments(slope, len(self.slopes) + 1)
        if self._complex_pullback is None:
            return used
        return [*used, *(n - 1 for n in used_arguments(self._complex_pullback, 3) if n)]

    def _chain_rule(
        self, g: Array, out: Array, inputs: list[Array], wanted: list[bool]
    ) -> list[Array | None]:
        if self._complex_pullback is not None and is_complex(inputs[0].dtype):
            return [self._complex_pullback(g, inputs[0], out)]
        parts: list[Array | None] = []
        for slope in self.slopes:
            if not wanted[len(parts)]:
                parts.append(None)
            elif type(slope) is int:
                parts.append(g if slope == 1 else -g if slope else None)
            else:
                dtype = out.dtype
                if inputs[0].dtype is not dtype or inputs[-1].dtype is not dtype or inputs[2:]:
                    inputs = _converted(inputs, dtype)
                local = slope(*inputs, out)  # type: ignore[operator]
                if dtype.kind == "c":
                    local = conj(local)
                is_recorded = isinstance(g, BaseTensor)
                parts.append(chain(g, local) if is_recorded else _chain_product(g, local))
        return parts

    def _batch(self, inputs: list[Array], batched: list[bool], **params: Any) -> Array:
        return self(*align_batches(inputs, batched), **params)

    def explain(self, error: ValueError, values: list[Array]) -> None:
        if "broadcast" in str(error):
            shapes = " and ".join(str(np.shape(value)) for value in values)
            raise ValueError(
                f"{self.name}: shapes {shapes} cannot be broadcast together. Counting from the "
                "last axis, lengths must match or be 1; add an axis with t[:, None] or reshape."
            ) from None


def conj(x: Array) -> Array:
    """The complex conjugate. A real value is given back as it is, with nothing recorded."""
    return np.conjugate(x) if is_complex(x.dtype) else x


def _converted(inputs: list[Array], dtype: np.dtype[Any]) -> list[Array]:
    return [x if x.dtype == dtype or type(x) is Spec else x.astype(dtype) for x in inputs]


def used_arguments(slope: Callable[..., Array], count: int) -> Sequence[int]:
    """Which of its `count` arguments a slope mentions. The backward pass keeps only those."""
    is_plain = type(slope) is types.FunctionType and slope.__code__.co_argcount == count
    return _mentioned_arguments(slope.__code__) if is_plain else range(count)


@functools.lru_cache(maxsize=1024)
def _mentioned_arguments(code: types.CodeType) -> list[int]:
    operands = [instruction.argval for instruction in dis.get_instructions(code)]
    names = [name for x in operands for name in (x if type(x) is tuple else (x,))]
    return [n for n, name in enumerate(code.co_varnames[: code.co_argcount]) if name in names]


def align_batches(inputs: Sequence[Array], batched: Sequence[bool]) -> list[Array]:
    """Pad batched inputs with axes after the batch axis, so that broadcasting leaves it first."""
    pairs = list(zip(inputs, batched, strict=True))
    rank = max(x.ndim - has_batch for x, has_batch in pairs)
    return [
        x.reshape(x.shape[:1] + (1,) * (rank + 1 - x.ndim) + x.shape[1:]) if has_batch else x
        for x, has_batch in pairs
    ]


def ufunc(
    function: np.ufunc,
    *slopes: Slope,
    code: str | dict[str, str] | None = None,
    value: Callable[..., Array] | None = None,
    **options: Any,
) -> Elementwise:
    """The primitive behind a NumPy ufunc. `value` is an equal function that is quicker to call."""
    UFUNCS[function] = Elementwise(function.__name__, value or function, slopes, code, **options)
    return UFUNCS[function]


# A ufunc whose slopes hold for complex numbers too.
holomorphic = functools.partial(ufunc, takes_complex=True)


def derivatives(name: str, value: Callable[..., Array]) -> Elementwise:
    """A function and all its derivatives as one primitive, from `value(x, order)` in float64.

    This serves where a formula for the slope would cancel, or is 0 / 0 at a smooth point.
    """
    primitive: Elementwise = Elementwise(
        name,
        in_float64(value),
        pullback=lambda g, out, inputs, wanted, order: (
            chain(g, primitive(inputs[0], order=order + 1)),
        ),
    )
    return primitive


def in_float64(value: Callable[..., Array]) -> Callable[..., Array]:
    """Compute in float64 and without warnings, then round to the type of the first input."""

    @np.errstate(all="ignore")
    def rounded(*inputs: Array, **params: Any) -> Array:
        result = value(*(np.asarray(x, np.float64) for x in inputs), **params)
        return np.asarray(result, inputs[0].dtype)[()]

    return rounded


def _chain_product(a: Array, b: Array) -> Array:
    product = a * b
    # One dot product finds out whether there is any NaN, several times faster than isnan().any().
    probe = np.vdot(product, product) if product.ndim else product
    if probe == probe:
        return product
    if is_complex(product.dtype):  # a part that is zero wins too, so that 1 * inf stays inf
        product = np.array(product)
        product.real = _chain_product(a.real, b.real) - _chain_product(a.imag, b.imag)
        product.imag = _chain_product(a.real, b.imag) + _chain_product(a.imag, b.real)
        return product
    return np.where((a == 0) | (b == 0), product.dtype.type(0), product)


# The product of the chain rule. Zero wins over inf and NaN, so a branch that was not taken, or a
# slope that is flat, cannot turn a gradient into NaN.
chain: Elementwise = Elementwise(
    "chain",
    _chain_product,
    (lambda a, b, out: b, lambda a, b, out: a),
    code="ag_chain{f}({x}, {y})",
    takes_complex=True,
)

where: Elementwise = Elementwise(
    "where",
    np.where,
    code={"f": "ag_pick{f}({x} != 0, {y}, {z})", "iub": "{x} ? {y} : {z}"},
    pullback=lambda g, out, inputs, wanted: (
        None,
        where(inputs[0], g, 0) if wanted[1] else None,
        where(inputs[0], 0, g) if wanted[2] else None,
    ),
    reads=lambda position: (0,),
    takes_complex=True,
)

cast = Elementwise(
    "astype",
    lambda x, dtype: x.astype(dtype),
    code={"fiu": "({T}){x}", "b": "{x} != 0"},
    pullback=lambda g, out, inputs, wanted, dtype: (g,),
    reads=reads_nothing,
    takes_complex=True,
)
