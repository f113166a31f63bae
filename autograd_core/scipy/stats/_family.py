"""From the formulas of a standard distribution to SciPy's methods.

This adds `loc` and `scale`, the constant values outside the support, and NaN for a bad parameter.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from dataclasses import dataclass
from inspect import Parameter, Signature
from typing import Any, TypeAlias

import numpy as np

from ..._core import Array, BaseTensor
from ..._numpy_api.stable_functions import stop_gradient
from ..._ops.elementwise import where
from ..._ops.special.ufuncs import whole_number
from .._operands import double
from .._wrapping import AnyFunction
from ._distribution import Distribution, bind

Formula: TypeAlias = Callable[..., Array]

_FAR = 1e-50  # below this probability, the derivatives of its logarithm could overflow


@dataclass
class Family:
    """Each formula takes the standard variable, inside the support, and then the shapes."""

    name: str
    shapes: tuple[str, ...]
    support: tuple[float, float | str]  # it may end at a shape
    log_density: Formula
    cdf: Formula
    sf: Formula
    # The logarithm of a tiny `cdf` or `sf`. It is also given the side: -1, 1, or 0 if it is unused.
    log_tail: Formula | None = None
    logcdf: Formula | None = None
    logsf: Formula | None = None
    density: Formula | None = None
    is_valid: Formula | None = None  # of the shapes alone; without it they must be positive
    is_discrete: bool = False
    is_open: bool = False  # the support leaves out its lower end

    def distribution(self) -> Distribution:
        kind = Parameter.POSITIONAL_OR_KEYWORD
        parameters = [Parameter(name, kind) for name in self.shapes]
        parameters += [Parameter("loc", kind, default=0)]
        parameters += [] if self.is_discrete else [Parameter("scale", kind, default=1)]
        point, density = ("k", "pmf") if self.is_discrete else ("x", "pdf")
        signature = Signature([Parameter(point, kind), *parameters])
        formulas = {density: self._density, "cdf": self._cdf, "sf": self._sf}
        methods = {
            "log" * is_log + name: self._method("log" * is_log + name, signature, formula, is_log)
            for name, formula in formulas.items()
            for is_log in (False, True)
        }
        return Distribution(self.name, Signature(parameters), **methods)

    def _method(self, name: str, signature: Signature, f: Formula, is_log: bool) -> AnyFunction:
        @np.errstate(all="ignore")
        def method(*args: Any, **kwargs: Any) -> Array:
            given = bind(f"{self.name}.{name}", signature, args, kwargs)
            z, *shapes = (double(x) for key, x in given.items() if key not in ("loc", "scale"))
            tests = [self.is_valid(*shapes)] if self.is_valid else [x > 0 for x in shapes]
            z, scale = z - double(given["loc"]) if "loc" in given else z, None
            if "scale" in given:
                scale = double(given["scale"])
                z, tests = z / scale, [*tests, scale > 0]
            shapes = [
                whole_number(x) if key in self.support else x
                for key, x in zip(self.shapes, shapes, strict=True)
            ]
            result = f(z, shapes, scale, is_log)
            is_valid = functools.reduce(operator.and_, tests) if tests else np.True_
            # As a factor, NaN reaches the gradients too.
            return result if _is_never(~is_valid) else result * where(is_valid, 1.0, np.nan)

        method.__signature__ = signature  # type: ignore[attr-defined]
        method.__doc__ = f"`scipy.stats.{self.name}.{name}`, with derivatives."
        return method

    def _ends(self, shapes: list[Array]) -> tuple[float, Array]:
        low, high = self.support
        return low, shapes[self.shapes.index(high)] if isinstance(high, str) else high

    def _inside(self, is_outside: Array, z: Array) -> Array:
        """A harmless point in place of each that is outside, so that it spoils no gradient."""
        return _unless(is_outside, 0.0 if self.is_discrete else 0.5, z)

    def _density(self, z: Array, shapes: list[Array], scale: Array, is_log: bool) -> Array:
        (low, high), is_outside = self._ends(shapes), np.False_
        if low > -np.inf:
            is_outside = z <= low if self.is_open else z < low
            is_outside = is_outside | (z == np.inf if self.support[1] == np.inf else z > high)
        if self.is_discrete:
            z, is_outside = whole_number(z), is_outside | (np.floor(z) < z)
        z = self._inside(is_outside, z)
        if self.density is not None and not is_log:
            return _unless(is_outside, 0.0, self.density(z, *shapes))
        log = self.log_density(z, *shapes)
        log = log if scale is None else log - np.log(scale)
        return (
            _unless(is_outside, -np.inf, log) if is_log else _unless(is_outside, 0.0, np.exp(log))
        )

    def _cdf(self, z: Array, shapes: list[Array], scale: Array, is_log: bool) -> Array:
        return self._tail(z, shapes, -1.0, is_log)

    def _sf(self, z: Array, shapes: list[Array], scale: Array, is_log: bool) -> Array:
        return self._tail(z, shapes, 1.0, is_log)

    def _tail(self, z: Array, shapes: list[Array], side: float, is_log: bool) -> Array:
        low, high = self._ends(shapes)
        is_below, is_above = z < low if self.is_discrete else z <= low, z >= high
        is_none, is_all = (is_below, is_above) if side < 0 else (is_above, is_below)
        z = self._inside(is_below | is_above, np.floor(z) if self.is_discrete else z)
        if is_log:
            return _unless(is_none, -np.inf, _unless(is_all, 0.0, self._log(z, shapes, side)))
        tail = (self.cdf if side < 0 else self.sf)(z, *shapes)
        return _unless(is_none, 0.0, _unless(is_all, 1.0, tail))

    def _log(self, z: Array, shapes: list[Array], side: float) -> Array:
        if direct := self.logcdf if side < 0 else self.logsf:
            return direct(z, *shapes)
        assert self.log_tail is not None
        tail, rest = (f(z, *shapes) for f in (self.cdf, self.sf)[:: -int(side)])
        # Only its value is more exact than `1 - tail`, so the slopes need not be found twice.
        rest = stop_gradient(rest) + (stop_gradient(tail) - tail)
        is_most, is_far = tail > 0.5, tail < _FAR
        log = where(is_most, np.log1p(-where(is_most, rest, 0)), np.log(where(is_far, 1, tail)))
        return where(is_far, self.log_tail(z, *shapes, where(is_far, side, 0.0)), log)


def _is_never(test: Array) -> bool:
    """Whether a test is known to fail everywhere, as one of constants can be."""
    return not isinstance(test, BaseTensor) and not test.any()


def _unless(test: Array, constant: float, x: Array) -> Array:
    return x if _is_never(test) else where(test, constant, x)
