"""Comparisons, tests and bit operations. None of them has a derivative."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._core import NUMBERS, Array, BaseTensor, Scope, state
from .elementwise import UFUNCS, Elementwise, ufunc, where


class CountingScope(Scope):
    """It counts the tests of its values, which leave no trace in its graph."""

    tests = 0


def count_test(operands: Sequence[Any]) -> None:
    for scope in {s for x in operands if isinstance(x, BaseTensor) for s in x._node.scopes}:
        if isinstance(scope, CountingScope):
            scope.tests += 1


class _Test(Elementwise):
    def __init__(self, function: np.ufunc, code: dict[str, str]) -> None:
        super().__init__(function.__name__, function, code=code)
        UFUNCS[function] = self

    def __call__(self, *args: Any, **params: Any) -> Array:
        if state.transforms:
            count_test(args)
        if state.observer is not None and any(isinstance(x, BaseTensor) for x in args):
            args = tuple(x if type(x) in NUMBERS else BaseTensor._convert(x) for x in args)
            dtypes = [getattr(x, "dtype", np.dtype(bool)) for x in args]
            if np.uint64 in dtypes and any(dtype.kind == "i" for dtype in dtypes):
                return self._of_mixed_signs(args, signed=int(dtypes[1].kind == "i"))
        return super().__call__(*args, **params)

    def _of_mixed_signs(self, args: Sequence[Array], signed: int) -> Array:
        """Compiled code compares in one type, and none holds both a uint64 and a negative value."""
        if_negative = self.value(0, -1) if signed else self.value(-1, 0)
        unsigned = self(*(x.astype(np.uint64, copy=False) for x in args))
        return where(args[signed] < 0, if_negative, unsigned)


_Test(np.equal, {"fiub": "{x} == {y}"})
_Test(np.not_equal, {"fiub": "{x} != {y}"})
_Test(np.less, {"fiub": "{x} < {y}"})
_Test(np.less_equal, {"fiub": "{x} <= {y}"})
_Test(np.greater, {"fiub": "{x} > {y}"})
_Test(np.greater_equal, {"fiub": "{x} >= {y}"})

_Test(np.isnan, {"fiub": "{x} != {x}"})
_Test(np.isinf, {"f": "fabs{f}({x}) == INFINITY", "iub": "0"})
_Test(np.isfinite, {"f": "fabs{f}({x}) < INFINITY", "iub": "1"})
ufunc(np.signbit, code="copysign{f}(1.0{f}, {x}) < 0")

ufunc(np.logical_not, code={"fiub": "{x} == 0"})
ufunc(np.logical_and, code={"fiub": "({x} != 0) & ({y} != 0)"})
ufunc(np.logical_or, code={"fiub": "({x} != 0) | ({y} != 0)"})
ufunc(np.logical_xor, code={"fiub": "({x} != 0) ^ ({y} != 0)"})

ufunc(np.gcd)
ufunc(np.lcm)
ufunc(np.bitwise_count)
ufunc(np.invert, code={"iu": "~{x}", "b": "!{x}"})
ufunc(np.bitwise_and, code={"iub": "{x} & {y}"})
ufunc(np.bitwise_or, code={"iub": "{x} | {y}"})
ufunc(np.bitwise_xor, code={"iub": "{x} ^ {y}"})
ufunc(np.left_shift, code={"u": "{y} < 8 * sizeof({T}) ? (uint64_t){x} << {y} : 0"})
ufunc(np.right_shift, code={"u": "{y} < 8 * sizeof({T}) ? {x} >> {y} : 0"})
