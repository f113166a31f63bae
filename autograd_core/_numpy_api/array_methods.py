"""What `Tensor` shares with `ndarray`: operators, methods and NumPy's two dispatch hooks.

Nothing is computed here. Each of them looks its rule up in the dispatch table.
"""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable, Iterator
from typing import Any, Protocol, Self, TypeVar, cast

import numpy as np

from .._core import BaseTensor, keeps_graph, read
from .dispatch import RULES
from .foreign import IS_FOREIGN
from .layouts import FOLLOWS_NUMPY, laid_out

T = TypeVar("T")


class Method(Protocol):
    """Tells type checkers that a method gives a tensor, like the one it is called on."""

    def __get__(self, instance: T, owner: Any = None, /) -> Callable[..., T]: ...


# Where `out` stands among a function's positional arguments. The rules themselves leave it out.
_OUT_POSITIONS = {
    getattr(np, name): position
    for position, names in {
        1: "fix isneginf isposinf",
        2: "all amax amin any argmax argmin around choose concatenate dot max median min nanargmax "
        "nanargmin nanmax nanmedian nanmin outer ptp round stack",
        3: "clip compress cumprod cumsum mean nancumprod nancumsum nanmean nanpercentile nanprod "
        "nanquantile nanstd nansum nanvar percentile prod quantile std sum take var",
        5: "trace",
    }.items()
    for name in names.split()
}
_EXTREMES = {np.max, np.min, np.amax, np.amin}
_TOTALS = {np.sum, np.prod, np.cumsum, np.cumprod, np.mean}


def _total_into(
    out: Any, function: Any, a: Any, axis: Any = None, dtype: Any = None, *args: Any, **options: Any
) -> Any:
    """NumPy accumulates in a type that holds both `a` and `out`, and then casts by any means."""
    if (
        dtype is None
        and hasattr(out, "dtype")
        and (function is not np.mean or out.dtype.kind == "f")
    ):
        dtype = np.result_type(BaseTensor._convert(a).dtype, out.dtype)
    return RULES["out"](out, RULES[function](a, axis, dtype, *args, **options), "unsafe")


_PYTORCH_KEYWORDS = {"dim": "axis", "keepdim": "keepdims"}


def _method(function: Callable[..., Any]) -> Method:
    def method(self: Any, *args: Any, **kwargs: Any) -> Any:
        for name in kwargs.keys() & _PYTORCH_KEYWORDS if kwargs else ():
            raise TypeError(
                f".{function.__name__}() takes NumPy's keywords. Write {_PYTORCH_KEYWORDS[name]}= "
                f"in place of {name}=."
            )
        return self.__array_function__(function, (), (self, *args), kwargs)

    method.__name__ = function.__name__
    method.__doc__ = f"The same as `np.{function.__name__}(self, ...)`."
    return method


def _property(function: Callable[..., Any]) -> property:
    return property(cast(Any, _method(function)))


def _part(function: Callable[..., Any]) -> property:
    """`real` or `imag`, which can be assigned to."""
    return _property(function).setter(lambda self, value: function(self).fill(value))


def _unary(ufunc: np.ufunc) -> Method:
    return lambda self: RULES[ufunc](self)


def _binary(ufunc: np.ufunc) -> Any:
    def apply(a: Any, b: Any) -> Any:
        if IS_FOREIGN[type(b)] or (a._view and IS_FOREIGN[type(a)]):  # only views have labels
            return RULES["labels"](ufunc, a, b)
        return RULES[ufunc](a, b)

    return apply


def _reflected(ufunc: np.ufunc) -> Any:
    def apply(b: Any, a: Any) -> Any:
        if IS_FOREIGN[type(a)] or (b._view and IS_FOREIGN[type(b)]):
            return RULES["labels"](ufunc, a, b)
        return RULES[ufunc](a, b)

    return apply


def _opts_out(operand: Any) -> bool:
    """Whether it asks that an operator be left to it, as `pytest.approx` and `ag.sparse` do."""
    return getattr(operand, "__array_ufunc__", True) is None


def _equality(ufunc: np.ufunc) -> Any:
    apply = _binary(ufunc)

    def compare(self: Any, other: Any) -> Any:
        if other is None or type(other) is str or _opts_out(other):
            return NotImplemented
        return apply(self, other)

    return compare


def _arithmetic(ufunc: np.ufunc) -> tuple[Method, Method, Method]:
    """The plain, reflected and in-place forms of one operator."""

    apply = _binary(ufunc)

    def in_place(self: Any, other: Any) -> Any:
        result = apply(self, other)
        if self._is_result and not self.shape:
            return result
        if ufunc is np.matmul:
            if np.ndim(other) < 2 or result.shape != (1,) * (result.ndim - self.ndim) + self.shape:
                raise ValueError("a @= b needs a square matrix b, as in NumPy. Write a = a @ b.")
            result = result.reshape(self.shape) if result.ndim > self.ndim else result
        RULES["out"](self, result)
        # After `array += series`, the name is that of a series.
        return result._relabel(self) if self._is_result and IS_FOREIGN[type(result)] else self

    return apply, _reflected(ufunc), in_place


def _spread(values: tuple[Any, ...]) -> Any:
    """Let `t.reshape(2, 3)` mean `t.reshape((2, 3))`."""
    return values[0] if len(values) == 1 else values


class ArrayMethods(BaseTensor):
    __slots__ = ()

    _is_weak = False  # whether it stands for a Python float, which takes the type of an array

    @property
    def __pandas_priority__(self) -> int:
        """Above pandas' own, `series - t` is left to `t`. A series could not hold a gradient."""
        if not (IS_FOREIGN[type(self)] or keeps_graph(read(self).scopes)):
            return -1
        if sys._getframe(2).f_code.co_name == "_inplace_method":  # which cannot leave it to us
            raise TypeError("pandas data cannot hold this tensor. Write a = a + t, not a += t.")
        return 5000

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        for x in args:
            if IS_FOREIGN[type(x)]:
                function = ufunc if method == "__call__" else getattr(ufunc, method)
                return RULES["labels"](function, *args, **kwargs)
        if method == "__call__" and not kwargs and ufunc in RULES and ufunc is not np.vecdot:
            return RULES[ufunc](*args)
        result = RULES[np.ufunc](ufunc, method, *args, **kwargs)
        if "out" in kwargs or (method == "__call__" and ufunc not in FOLLOWS_NUMPY):
            return result
        return laid_out(
            result, ufunc if method == "__call__" else getattr(ufunc, method), args, kwargs
        )

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        for x in (*args, *kwargs.values()) if kwargs else args:
            if IS_FOREIGN[type(x)]:
                return RULES["labels"](function, *args, **kwargs)
        out = kwargs.pop("out", None)
        place = _OUT_POSITIONS.get(function)
        if place is not None and place < len(args):
            out, args = args[place], args[:place] + args[place + 1 :]
        if out is not None and function in _TOTALS:
            return _total_into(out, function, *args, **kwargs)
        result = RULES[function](*args, **kwargs)
        if out is not None:
            return RULES["out"](out, result, "unsafe" if function in _EXTREMES else "same_kind")
        if function in FOLLOWS_NUMPY or "initial" in kwargs:
            return laid_out(result, function, args, kwargs)
        return result

    def __getitem__(self, key: Any) -> Self:
        return RULES[operator.getitem](self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        RULES[operator.setitem](self, key, value)

    def __pow__(self, exponent: Any) -> Self:
        if type(exponent) is int and exponent == 2 and self.shape and self.dtype.kind == "b":
            return RULES[np.square](self)  # as NumPy's operator does, which gives int8
        return self._power(exponent)

    def __matmul__(self, other: Any) -> Self:
        return NotImplemented if _opts_out(other) else self._matmul(other)

    def __imatmul__(self, other: Any) -> Self:
        return NotImplemented if _opts_out(other) else self._imatmul(other)

    def __contains__(self, value: Any) -> bool:
        return bool((self == value).any())

    def __round__(self, ndigits: int | None = None) -> Self:
        rounded = self.round(ndigits or 0)
        return rounded.astype(np.int64) if ndigits is None and not rounded.shape else rounded

    def __floor__(self) -> int:
        return int(RULES[np.floor](self))

    def __ceil__(self) -> int:
        return int(RULES[np.ceil](self))

    def __trunc__(self) -> int:
        return int(RULES[np.trunc](self))

    def __divmod__(self, other: Any) -> tuple[Self, Self]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Self, Self]:
        return other // self, other % self

    __add__, __radd__, __iadd__ = _arithmetic(np.add)
    __sub__, __rsub__, __isub__ = _arithmetic(np.subtract)
    __mul__, __rmul__, __imul__ = _arithmetic(np.multiply)
    __truediv__, __rtruediv__, __itruediv__ = _arithmetic(np.divide)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _arithmetic(np.floor_divide)
    __mod__, __rmod__, __imod__ = _arithmetic(np.remainder)
    _power, __rpow__, __ipow__ = _arithmetic(np.power)
    _matmul, __rmatmul__, _imatmul = _arithmetic(np.matmul)
    __and__, __rand__, __iand__ = _arithmetic(np.bitwise_and)
    __or__, __ror__, __ior__ = _arithmetic(np.bitwise_or)
    __xor__, __rxor__, __ixor__ = _arithmetic(np.bitwise_xor)
    __lshift__, __rlshift__, __ilshift__ = _arithmetic(np.left_shift)
    __rshift__, __rrshift__, __irshift__ = _arithmetic(np.right_shift)
    __neg__, __pos__ = _unary(np.negative), _unary(np.positive)
    __abs__, __invert__ = _unary(np.absolute), _unary(np.invert)
    __lt__, __le__ = _binary(np.less), _binary(np.less_equal)
    __gt__, __ge__ = _binary(np.greater), _binary(np.greater_equal)
    __eq__, __ne__ = _equality(np.equal), _equality(np.not_equal)

    all, any = _method(np.all), _method(np.any)
    argmax, argmin = _method(np.argmax), _method(np.argmin)
    argpartition, argsort = _method(np.argpartition), _method(np.argsort)
    clip, round = _method(np.clip), _method(np.round)
    choose, nonzero = _method(np.choose), _method(np.nonzero)
    cumprod, cumsum = _method(np.cumprod), _method(np.cumsum)
    diagonal, dot, trace = _method(np.diagonal), _method(np.dot), _method(np.trace)
    max, min, prod, sum = _method(np.max), _method(np.min), _method(np.prod), _method(np.sum)
    mean, std, var = _method(np.mean), _method(np.std), _method(np.var)
    put, repeat, take = _method(np.put), _method(np.repeat), _method(np.take)
    ravel, squeeze, swapaxes = _method(np.ravel), _method(np.squeeze), _method(np.swapaxes)
    searchsorted = _method(np.searchsorted)
    conj = conjugate = _method(np.conjugate)
    T = _property(np.transpose)
    mT = _property(np.matrix_transpose)
    real, imag = _part(np.real), _part(np.imag)
    ndim = property(lambda self: self._node.kept.ndim, doc="The number of axes.")
    size = property(lambda self: self._node.kept.size, doc="The number of elements.")
    itemsize = property(lambda self: self.dtype.itemsize, doc="The bytes in one element.")
    nbytes = property(lambda self: self._node.kept.nbytes, doc="The bytes in all elements.")

    @property
    def flat(self) -> _Flat:
        """The elements in row-major order, to iterate over, index or assign to."""
        return _Flat(self)

    @flat.setter
    def flat(self, values: Any) -> None:
        _Flat(self)[:] = values

    def astype(
        self,
        dtype: Any,
        order: str = "K",
        casting: Any = "unsafe",
        subok: bool = True,
        copy: bool = True,
    ) -> Self:
        """The same values in another type. Gradients flow between floating-point types."""
        if casting != "unsafe" and not np.can_cast(self.dtype, dtype, casting):
            raise TypeError(f"casting={casting!r} forbids {self.dtype} to {np.dtype(dtype)}.")
        result = RULES[np.astype](self, dtype, copy=copy)
        return result if order == "K" else result.copy(order)

    def reshape(self, *shape: Any, **options: Any) -> Self:
        """The same as `np.reshape(self, shape)`."""
        return RULES[np.reshape](self, _spread(shape), **options)

    def transpose(self, *axes: Any) -> Self:
        """The same as `np.transpose(self, axes)`."""
        return RULES[np.transpose](self, _spread(axes) if axes else None)

    def copy(self, order: str = "C") -> Self:
        """An independent tensor with the same values. Gradients flow through it."""
        return RULES[np.copy](self, order)

    def flatten(self, order: str = "C") -> Self:
        """A one-dimensional copy."""
        return self.ravel(order).copy()

    def compress(self, condition: Any, axis: int | None = None, out: Any = None) -> Self:
        """The same as `np.compress(condition, self, axis)`."""
        return self.__array_function__(np.compress, (), (condition, self, axis, out), {})

    def fill(self, value: Any) -> None:
        """Set every element to `value`."""
        self[...] = value

    def sort(self, axis: int = -1, *args: Any, **options: Any) -> None:
        """Sort in place."""
        self[...] = RULES[np.sort](self, operator.index(axis), *args, **options)

    def partition(self, kth: Any, axis: int = -1, *args: Any, **options: Any) -> None:
        """Partition in place."""
        self[...] = RULES[np.partition](self, kth, operator.index(axis), *args, **options)


class _Flat:
    """What `t.flat` gives: `t` seen as a vector, whatever its layout."""

    def __init__(self, base: Any) -> None:
        self.base = base

    def __len__(self) -> int:
        return self.base.size

    def __iter__(self) -> Iterator[Any]:
        return (self.base[place] for place in np.ndindex(self.base.shape))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.asarray(self.base.ravel(), dtype)

    def __getitem__(self, key: Any) -> Any:
        return RULES["get flat"](self.base, key)

    def __setitem__(self, key: Any, values: Any) -> None:
        RULES["set flat"](self.base, key, values)
