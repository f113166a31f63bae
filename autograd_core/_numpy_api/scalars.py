"""Stand-ins for scalar arguments: tensors that otherwise act as the numbers they stand for."""

from __future__ import annotations

import copy
import operator
import sys
import threading
import traceback
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from .._core import (
    NO_SCOPES,
    NUMBERS,
    Node,
    Scope,
    differentiated,
    is_complex,
    open_scopes,
    read,
    state,
    tracing_only,
    wrap,
)
from .._ops.elementwise import Elementwise
from .._ops.logic import count_test
from .arguments import is_traced, require
from .promotion import example, for_primitive, is_stand_in, is_weak, strong, tensors_in
from .special_cases import refuse_special_case
from .tensor import Tensor, frozen_message
from .warning import warn


class ValueNeeded(TypeError):
    """The trace cannot go on without the value of a scalar argument, a float or a NumPy scalar."""


class _Missing(TypeError, AttributeError):
    """Makes `hasattr` false, and is still the error that `len` gives for a number."""


class Scalar(Tensor):
    """Stands for a NumPy scalar, and so does whatever is computed from scalars alone."""

    __slots__ = ()
    __iter__ = None  # type: ignore[assignment]

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        """`isinstance` accepts this class besides the real one."""
        return type(self._node.value.item()) if self._is_weak else self.dtype.type

    @property
    def __len__(self) -> NoReturn:
        raise _Missing("a 0-d tensor has no length. Use .item() to get its number.")

    def _number(self, use: str) -> Any:
        if scopes := tracing_only(read(self).scopes) & open_scopes:
            error = ValueNeeded(
                f"{use} needs the value of a number that ag.jit is tracing, and would freeze it. "
                "Bind that argument with functools.partial, or do this outside the function."
                if _have_data([self])
                else frozen_message(scopes, use)
            )
            for scope in scopes:
                scope.note_error(error, read(self))
            raise error
        value = read(self).value
        return value.item() if self._is_weak else value[()]

    def _for_text(self) -> Any:
        """A message shows the first call's value, and must not make each new value compile."""
        if any(scope.is_printing() for scope in read(self).scopes):
            return self.__class__(read(self).value) if _have_data([self]) else wrap(read(self))
        return self._number("making a string")

    def __hash__(self) -> int:
        number = self._number("a dict key, a set or a cache")
        _lookup.begin()
        return hash(number) if number == number else id(self)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        self._number("conversion to a NumPy array")  # which often follows a test for a scalar
        return super().__array__(dtype, copy)

    def __format__(self, spec: str) -> str:
        return format(self._for_text(), spec)

    def __str__(self) -> str:
        return str(self._for_text())

    def __repr__(self) -> str:
        return repr(self._for_text())

    def __round__(self, ndigits: int | None = None) -> Any:
        if ndigits is None:
            return _in_python(round, [self])
        digits = operator.index(ndigits)
        return _in_python(round, [self, digits]) if self._is_weak else np.round(self, digits)

    def __copy__(self) -> Tensor:
        return like(self, copy.copy(wrap(read(self))))

    def __reduce__(self) -> tuple[Any, ...]:
        return wrap(read(self)).__reduce__()

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        if ufunc is np.equal and _lookup.is_running():  # the stored key is a NumPy scalar
            return _lookup.matches(*args)
        return _kept_scalar(super().__array_ufunc__(ufunc, method, *args, **kwargs), args)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if self._is_weak and function in (np.real, np.imag):  # these only read the attribute
            if is_complex(self.dtype):
                return _as(PythonScalar, function(strong(self)))
            return self if function is np.real else self.__class__(0)
        if function is np.result_type:
            args = [example(x) if is_weak(x) else x for x in args]
        result = super().__array_function__(function, types, args, kwargs)
        return _kept_scalar(result, (*args, *kwargs.values()))

    def is_integer(self) -> Any:
        """Whether this is a whole number."""
        return _as(PythonScalar, strong(np.isfinite(self) & (np.floor(self) == self)))


class PythonScalar(Scalar):
    """Stands for a float or a complex number, or for an int or bool made from one.

    Its operators are Python's, and it is weakly typed: times a float32 array, it gives float32.
    """

    __slots__ = ()
    _is_weak = True
    _typed_operands = staticmethod(for_primitive)

    def conjugate(self) -> Any:
        return _as(PythonScalar, np.conjugate(strong(self))) if is_complex(self.dtype) else +self


def like(argument: Any, tensor: Tensor) -> Tensor:
    """Make the new `tensor` act as `argument` does, if that is a scalar."""
    if type(argument) in NUMBERS or is_weak(argument):
        return _as(PythonScalar, tensor)
    return _as(Scalar, tensor) if isinstance(argument, np.generic) else tensor


def _have_data(operands: Sequence[Any]) -> bool:
    """Whether their values are those that the code will run on."""
    scopes = [scope for x in tensors_in(operands) for scope in tracing_only(read(x).scopes)]
    # A branch that is being traced may not be taken, whatever the values from outside it are.
    is_inside = any(map(_is_body, state.transforms))
    return not scopes or (not is_inside and all(scope.has_data for scope in scopes))


def _is_body(scope: Scope) -> bool:
    """Whether it traces the function of a loop or a branch."""
    return not scope.has_data and scope.name != "jit"


def _as(kind: type[Scalar], tensor: Tensor) -> Any:
    tensor.__class__ = kind
    return tensor


def _kept_scalar(result: Any, operands: Sequence[Any]) -> Any:
    if type(result) is not Tensor or result.shape or not result._is_result:
        return result
    return _as(Scalar, result) if all(map(is_stand_in, tensors_in(operands))) else result


class _Lookup(threading.local):
    """Tells the `==` of a dict, set or cache from the user's: it follows a hash at once.

    A cache that found an equal key would return a result that has another number's gradient.
    """

    _hashed_at: tuple[int, Any, int] | None = None

    def begin(self) -> None:
        self._hashed_at = self._instruction()

    def is_running(self) -> bool:
        return self._hashed_at is not None and self._hashed_at == self._instruction()

    @staticmethod
    def _instruction() -> tuple[int, Any, int]:
        """The one that called the stand-in's method."""
        frame = sys._getframe(3)
        return id(frame), frame.f_code, frame.f_lasti

    @staticmethod
    def matches(*keys: Any) -> bool:
        scopes = [read(x).scopes for x in keys if isinstance(x, Scalar)]
        a, b = (x._number("a dict key") if isinstance(x, Scalar) else x for x in keys)
        if a != b or not all(scope <= open_scopes for scope in scopes):  # from an earlier call
            return False
        if not any(map(differentiated, scopes)):
            return True
        warn(
            "a number that is being differentiated equals another key of a dict, set or cache. "
            "No gradient passes through what is stored there. Leave the cache out, or look up "
            "float(t.detach()) if that is meant."
        )
        return len(scopes) == 1


_lookup = _Lookup()

# NumPy's own rounding scales by a power of ten first, so it takes 2.675 to 2.68 and not to 2.67.
_round_decimal = Elementwise(
    "round",
    lambda x, n: np.vectorize(lambda x, n: round(float(x), int(n)), [float])(x, n)[()],
    [0, 0],
    builtin=False,
)
_TESTS = (operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne)
_DIVISIONS = (operator.truediv, operator.floordiv, operator.mod)


def _in_python(function: Any, operands: Sequence[Any]) -> Any:
    """`function` of Python numbers and their stand-ins, with Python's types and errors."""
    numbers, tensors, scopes = list(operands), list(operands), NO_SCOPES
    for place, x in enumerate(operands):
        if type(x) not in NUMBERS:
            node = read(x)
            numbers[place], tensors[place] = node.value.item(), wrap(node)
            scopes |= node.scopes
            if not _have_data([x]):  # only the type counts, and 1 raises no error
                numbers[place] = type(numbers[place])(1)
    try:
        number = function(*numbers)
        if type(number) is complex and complex not in map(type, numbers):
            raise FloatingPointError("a negative float to a fractional power is complex")
    except (ArithmeticError, ValueError) as error:
        for scope in scopes:
            scope.note_error(error)
        if function is round or _are_integers(numbers) or _is_expected(error):
            raise
        # Code such as np.where(t > 0, t**0.5, 0) is right, though it would stop on a plain float.
        warn(f"Python has no float for this ({error}), so the result is NumPy's: inf or NaN.")
        with np.errstate(all="ignore"):
            return _as(PythonScalar, function(*tensors))
    kind = type(number)
    if tracing_only(scopes):
        _check_later_calls(function, operands, numbers, kind)
    elif kind in (int, bool) or not scopes:  # it has no derivative, so Python's own result serves
        if function in _TESTS:
            refuse_special_case(function, *operands)
            count_test(operands)
        is_huge = kind is int and abs(number) >= 2**63
        return number if is_huge else _as(PythonScalar, wrap(Node(np.asarray(number)[()])))
    for place, x in enumerate(tensors):
        if type(numbers[place]) is bool and kind is not bool:  # NumPy would add with `or`
            tensors[place] = 1 * x
    is_decimal = function is round and kind is float
    return _as(PythonScalar, (_round_decimal if is_decimal else function)(*tensors))


def _are_integers(numbers: Sequence[Any]) -> bool:
    return all(type(x) in (int, bool) for x in numbers)


def _is_expected(error: Exception) -> bool:
    """Whether the code that the innermost transform is running names a class of `error`."""
    names = {kind.__name__ for kind in type(error).__mro__}
    for frame, _ in traceback.walk_stack(sys._getframe()):
        module = frame.f_globals.get("__name__", "")
        if module.startswith(("autograd_core._transforms", "autograd_core._jit")):
            break
        if module != __name__ and not names.isdisjoint(frame.f_code.co_names):
            return True
    return False


_NOT_REAL = (
    "a power of Python floats is complex, or too large: a negative base needs a whole exponent, "
    "and 0 a positive one. Use np.power to get NaN or inf instead."
)


def _check_later_calls(
    function: Any, operands: Sequence[Any], numbers: Sequence[Any], kind: type
) -> None:
    """Make compiled code raise for the values on which Python and NumPy would part."""
    x, y = strong(operands[0]), strong(operands[-1])
    are_integers = _are_integers(numbers)
    has_large_constant = any(type(x) is int and abs(x) > 2**53 for x in operands)
    may_grow = function in (operator.add, operator.sub) and is_traced(x) and is_traced(y)
    if are_integers and function is operator.pow and not _have_data(operands):
        is_exact = (y >= 0) & (np.abs(1.0 * x) ** y < 2.0**53)
        require(is_exact, "a power of Python ints is a fraction, or too large. Use a float base.")
    elif are_integers and function in (operator.pow, operator.lshift, operator.rshift):
        _need_values(operands, "a power of Python ints")
    elif has_large_constant and (kind in (int, bool) or are_integers):
        _need_values(operands, "an int above 2**53")
    elif function in _DIVISIONS and is_traced(y):
        require(y != 0, "division of a Python number by zero. Use np.divide to get inf instead.")
    elif function is operator.pow and not (type(y) is int and y >= 0):
        with np.errstate(all="ignore"):
            require(np.isfinite(x**y) | ~(np.isfinite(x) & np.isfinite(y)), _NOT_REAL)
    elif kind is int and (function in (round, operator.mul) or may_grow):
        size = abs(1.0 * x if function is round else function(1.0 * x, y))
        require(size < 2.0**53, "a Python int is NaN, or above 2**53. Use a float, or np.int64.")


def _need_values(operands: Sequence[Any], use: str) -> None:
    for x in filter(is_stand_in, operands):
        x._number(use)


def _operator(name: str, is_reflected: bool = False) -> Callable[..., Any]:
    function = getattr(operator, f"__{name}__")
    in_numpy = getattr(Tensor, f"__{'r' * is_reflected}{name}__")

    def apply(self: Scalar, *other: Any) -> Any:
        if function is operator.eq and _lookup.is_running():
            return _lookup.matches(self, *other)
        is_not = name == "invert" and self._is_weak and self.dtype == bool
        if is_not and any(map(_is_body, state.transforms)):
            return _as(PythonScalar, ~strong(self))  # not Python's int, as `not` is refused here
        operands = (*other, self) if is_reflected else (self, *other)
        if self._is_weak and (not other or type(other[0]) in (*NUMBERS, PythonScalar)):
            return _in_python(function, operands)
        if name == "mul" and type(other[0]) in (list, tuple, str) and isinstance(self, int):
            return other[0] * int(self)
        return _kept_scalar(in_numpy(self, *other), operands)

    return apply


for _name in ("neg", "pos", "abs", "invert", "lt", "le", "gt", "ge", "eq", "ne"):
    setattr(Scalar, f"__{_name}__", _operator(_name))
for _name in "add sub mul truediv floordiv mod pow and or xor lshift rshift".split():  # noqa: SIM905
    setattr(Scalar, f"__{_name}__", _operator(_name))
    setattr(Scalar, f"__i{_name}__", _operator(_name))
    setattr(Scalar, f"__r{_name}__", _operator(_name, is_reflected=True))
