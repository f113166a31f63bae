"""Arithmetic, powers, rounding and the functions with a kink."""

from __future__ import annotations

import math
import operator

import numpy as np

from .._core import Array
from .complex_parts import conj, from_parts, imag, real, times_i
from .elementwise import Elementwise, chain, holomorphic, ufunc, where

_SAME = {"fiu": "{x}"}
_NEGATED = "({T})-({U}){x}"


def _wrapping(sign: str, other: str = "{y}") -> dict[str, str]:
    """An operator whose integer results wrap round, as NumPy's do."""
    return {"f": f"{{x}} {sign} {other}", "iu": f"({{T}})(({{U}}){{x}} {sign} ({{U}}){other})"}


holomorphic(np.positive, 1, code=_SAME)
conjugate = ufunc(np.conjugate, 1, code=_SAME, complex_pullback=lambda g, z, out: conj(g))
negative = holomorphic(np.negative, -1, value=operator.neg, code={"f": "-{x}", "iu": _NEGATED})
add = holomorphic(np.add, 1, 1, value=operator.add, code=_wrapping("+") | {"b": "{x} | {y}"})
subtract = holomorphic(np.subtract, 1, -1, value=operator.sub, code=_wrapping("-"))
multiply = holomorphic(
    np.multiply,
    lambda x, y, out: y,
    lambda x, y, out: x,
    value=operator.mul,
    code=_wrapping("*") | {"b": "{x} * {y}"},
)
divide = holomorphic(
    np.divide,
    lambda x, y, out: 1 / y,
    lambda x, y, out: -out / y,  # -x / (y * y) would overflow
    value=operator.truediv,
    code="{x} / {y}",
)
holomorphic(np.reciprocal, lambda x, out: -out * out, code="1 / {x}")
holomorphic(np.square, lambda x, out: 2 * x, code=_wrapping("*", "{x}"))
sqrt = holomorphic(
    np.sqrt, lambda x, out: 0.5 / (out + 0), code="sqrt{f}({x})"
)  # + 0 turns -0 into 0
ufunc(np.cbrt, lambda x, out: 1 / (3 * out * out), code="cbrt{f}({x})")
power = holomorphic(
    np.power,
    lambda x, y, out: chain(y, x ** (y - 1)),
    lambda x, y, out: chain(out, np.log(x)),
    code="pow{f}({x}, {y})",
)


@np.errstate(all="ignore")
def _direction(x: Array, y: Array) -> Array:
    """Divide by the larger input first, since hypot itself may overflow or round to a subnormal."""
    steep, flat = np.sign(x) / np.hypot(1, y / x), x / abs(y) / np.hypot(1, x / y)
    return np.where((x == 0) & (y == 0), 0, np.where(abs(x) > abs(y), steep, flat))


def _radius(x: Array, y: Array) -> Array:
    """`hypot` as a divisor: at the origin the quotient is 0."""
    return where((x == 0) & (y == 0), np.inf, np.hypot(x, y))


# x / hypot(x, y). The quotient rule would find its slope as a difference that cancels.
direction: Elementwise = Elementwise(
    "direction",
    _direction,
    [
        lambda x, y, out: np.square(direction(y, x)) / _radius(x, y),
        lambda x, y, out: -out * direction(y, x) / _radius(x, y),
    ],
    "{x} == 0 && {y} == 0 ? 0 : fabs{f}({x}) > fabs{f}({y})"
    " ? copysign{f}(1.0{f}, {x}) / hypot{f}(1, {y} / {x})"
    " : {x} / fabs{f}({y}) / hypot{f}(1, {x} / {y})",
)
ufunc(
    np.hypot,
    lambda x, y, out: direction(x, y),
    lambda x, y, out: direction(y, x),
    code="hypot{f}({x}, {y})",
)


def _scaling(factor: float, *functions: np.ufunc) -> None:
    for function in functions:
        ufunc(function, lambda x, out: x.dtype.type(factor), code=f"{{x}} * ({{T}}){factor}")


_scaling(math.pi / 180, np.deg2rad, np.radians)
_scaling(180 / math.pi, np.rad2deg, np.degrees)

ufunc(np.floor, 0, code={"f": "floor{f}({x})", "iub": "{x}"})
ufunc(np.ceil, 0, code={"f": "ceil{f}({x})", "iub": "{x}"})
ufunc(np.trunc, 0, code={"f": "trunc{f}({x})", "iub": "{x}"})
holomorphic(np.rint, 0, code="rint{f}({x})")


def _sign_pullback(g: Array, z: Array, out: Array) -> Array:
    """z / |z| moves only along the unit circle, and counts as constant at 0."""
    along = real(g) * -imag(out) + imag(g) * real(out)
    return chain(times_i(out), (along / _radius(real(z), imag(z))).astype(z.dtype))


ufunc(
    np.sign,
    0,
    code={"fiu": "{x} != {x} ? {x} : ({x} > 0) - ({x} < 0)"},
    complex_pullback=_sign_pullback,
)
ufunc(
    np.floor_divide,
    0,
    0,
    code={"f": "ag_floor_divide{f}({x}, {y})", "i": "ag_floor_divide_int({x}, {y})"},
)
ufunc(
    np.remainder,
    1,
    lambda x, y, out: -(x // y),
    code={"f": "ag_remainder{f}({x}, {y})", "i": "ag_remainder_int({x}, {y})"},
)
ufunc(np.fmod, 1, lambda x, y, out: -np.rint((x - out) / y), code="fmod{f}({x}, {y})")
ufunc(
    np.heaviside,
    0,
    lambda x, y, out: (x == 0).astype(out.dtype),
    code="{x} > 0 ? 1 : {x} < 0 ? 0 : {x} == 0 ? {y} : {x}",
)
ufunc(np.nextafter, 1, 0, code="nextafter{f}({x}, {y})")
ufunc(np.spacing, 0)

fraction = Elementwise("fraction", lambda x: np.modf(x)[0], [1])
exponent = Elementwise("exponent", lambda x: np.frexp(x)[1])
ldexp: Elementwise = Elementwise(
    "ldexp", np.ldexp, pullback=lambda g, out, inputs, wanted: (ldexp(g, inputs[1]), None)
)


def _absolute_pullback(g: Array, z: Array, out: Array) -> Array:
    unit = np.sign(z)
    return from_parts(chain(g, real(unit)), chain(g, imag(unit)))


ufunc(
    np.absolute,
    lambda x, out: np.sign(x),
    code={"f": "fabs{f}({x})", "i": "{x} < 0 ? " + _NEGATED + " : {x}", "ub": "{x}"},
    complex_pullback=_absolute_pullback,
)
ufunc(np.fabs, lambda x, out: np.sign(x), code="fabs{f}({x})")
ufunc(
    np.copysign,
    lambda x, y, out: np.sign(x) * np.sign(out),
    0,
    code="copysign{f}({x}, {y})",
)


def _share(mine: Array, other: Array, out: Array) -> Array:
    """1 for the operand that was chosen, a half each in a tie, and NaN if the result is NaN."""
    chosen = (mine == out).astype(out.dtype)
    return chosen / (chosen + (other == out))


_TIES = (lambda x, y, out: _share(x, y, out), lambda x, y, out: _share(y, x, out))
maximum = holomorphic(np.maximum, *_TIES, code={"fiub": "(({x} > {y}) | ({x} != {x})) ? {x} : {y}"})
minimum = holomorphic(np.minimum, *_TIES, code={"fiub": "(({x} < {y}) | ({x} != {x})) ? {x} : {y}"})
holomorphic(np.fmax, *_TIES, code={"fiub": "(({x} > {y}) | ({y} != {y})) ? {x} : {y}"})
holomorphic(np.fmin, *_TIES, code={"fiub": "(({x} < {y}) | ({y} != {y})) ? {x} : {y}"})

relu = Elementwise(
    "relu",
    lambda x: np.maximum(x, 0),
    [lambda x, out: np.sign(out)],
    code={"fiu": "{x} <= 0 ? 0 : {x}"},
)
