"""The tensor that `autograd_core.numpy` makes, which acts as a NumPy array while it is constant.

Scripts use such arrays as shapes, keys and loop bounds, and hand them to other libraries. So while
no gradient or trace reaches any operand, NumPy itself computes: every function works, and a single
element is a NumPy scalar. Views, writes and all else go to the rules, as for any tensor.
"""

from __future__ import annotations

import dis
import functools
import operator
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from .._core import NO_SCOPES, Node, is_numeric, open_scopes, point, read, state, tracing_only, wrap
from .._mutation.ownership import reusable_memory
from .._mutation.views import note_partial_write
from .array_methods import ArrayMethods
from .foreign import IS_FOREIGN
from .tensor import Tensor, holds_tensor

NEEDS_RULE: Any = object()  # what `in_numpy` gives for a call that NumPy cannot do for a tensor

# The user's function that these call may use a tracked tensor from outside.
_CALLING_BACK = (np.apply_along_axis, np.apply_over_axes, np.piecewise)


class ArrayTensor(Tensor):
    __slots__ = ()

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        is_write = method == "at" and isinstance(args[0], Tensor)  # which ignores a read-only flag
        if not is_write and _acts_as_array(self, args):
            result = in_numpy(getattr(ufunc, method), args, kwargs)
            if result is not NEEDS_RULE:
                return result
        return super().__array_ufunc__(ufunc, method, *args, **kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if not _acts_as_array(self, args):
            return super().__array_function__(function, types, args, kwargs)
        result = in_numpy(function, args, kwargs)
        if result is NEEDS_RULE:
            result = like_array(super().__array_function__(function, types, args, kwargs))
        # SciPy takes what `np.atleast_1d` and the like give for an array, and hands it to C.
        is_scipy = sys._getframe(1).f_globals.get("__name__", "").startswith("scipy.")
        return _as_arrays(result) if is_scipy else result

    def __setitem__(self, key: Any, value: Any) -> None:
        if _is_swapped_row(self, key, value):
            value = wrap(value._node)
        if not (
            _acts_as_array(self, (value,)) and _write(np.ndarray.__setitem__, self, key, value)
        ):
            super().__setitem__(key, value)

    def __iter__(self) -> Iterator[Any]:
        if _acts_as_array(self, ()):
            return (self[row] for row in range(len(self)))
        return super().__iter__()

    def __getattr__(self, name: str) -> Any:
        """What only arrays have, such as `tobytes` and `strides`."""
        if name.startswith("_") or not hasattr(np.ndarray, name) or not _is_constant(self):
            return object.__getattribute__(self, name)
        return getattr(_read_only(read(self).value), name)

    def __bytes__(self) -> bytes:
        return self.numpy().tobytes()

    def __str__(self) -> str:
        return str(read(self).value) if _is_constant(self) else repr(self)

    def __repr__(self) -> str:
        return repr(wrap(read(self)))


Sequence.register(ArrayTensor)  # `np.random.shuffle` warns of anything else


def _is_swapped_row(x: Tensor, key: Any, row: Any) -> bool:
    """Whether this is the second write of `x[i], x[j] = x[j], x[i]` inside `np.random.shuffle`.

    That compiled code takes the rows for copies, so this one must keep the values that it had.
    """
    if type(key) is not int or not isinstance(row, Tensor) or row._view is None:
        return False
    caller = sys._getframe(2)
    is_compiled = dis.opname[caller.f_code.co_code[caller.f_lasti]] != "STORE_SUBSCR"
    return is_compiled and row._view.previous is x._view and row._view.is_stale()


def _write(method: Callable[..., Any], x: Tensor, *args: Any) -> bool:
    """Write with a method of NumPy's, if nothing but `x` need hear of it."""
    if x._view is not None or state.observer is not None:
        return False
    if (given := _constants(args, [])) is NEEDS_RULE:
        return False
    is_shared = reusable_memory(x, NO_SCOPES) is None
    if is_shared and x.ndim > 1:
        note_partial_write(x)
    point(x, Node(np.array(x._node.value, copy=is_shared)))
    return method(x._node.value, *given) is not NotImplemented


def _acts_as_array(x: Tensor, others: Sequence[Any]) -> bool:
    """A quick first test, for a method of `x`."""
    for operand in (x, *others):
        if isinstance(operand, Tensor) and operand._node.scopes and not _is_constant(operand):
            return False
    return not _is_library(sys._getframe(2).f_globals.get("__name__", ""))


def _is_constant(x: Tensor) -> bool:
    """An array that was written to inside a derivative is constant again once that has ended.

    Its history is dropped here, or a work array would keep the graph of every call that filled it.
    """
    base = x if x._view is None else x._view.base
    scopes = base._node.scopes
    if not scopes.isdisjoint(open_scopes):
        return False
    if scopes and type(base) is ArrayTensor and not tracing_only(scopes) and not state.observer:
        point(base, Node(base._node.value))
    return not read(x).scopes


@functools.cache
def _is_library(module: str) -> bool:
    """The library's own code counts on getting a tensor from each operation on a tensor."""
    is_ours = module.partition(".")[0] in ("autograd_core", "nn", "optim")
    return is_ours and module != __name__ and not module.startswith("autograd_core.numpy")


def _read_only(value: Any) -> Any:
    array = np.asarray(value).view()
    array.setflags(write=False)
    return array


def _constants(items: Any, arrays: list[Any]) -> Any:
    """`items` with read-only arrays for tensors, or NEEDS_RULE. `arrays` gets the plain ones."""
    found = []
    for x in items:
        if isinstance(x, Tensor):
            if (read(x).scopes and not _is_constant(x)) or IS_FOREIGN[type(x)]:
                return NEEDS_RULE
            x = read(x).value.item() if x._is_weak else _read_only(read(x).value)
        elif type(x) is np.ndarray:
            arrays.append(x)
        elif type(x) in (list, tuple) and holds_tensor(x):
            if (inner := _constants(x, arrays)) is NEEDS_RULE:
                return NEEDS_RULE
            x = type(x)(inner)
        found.append(x)
    return found


def in_numpy(function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """NumPy's own result, as tensors. NEEDS_RULE if it would track, view or write to a tensor."""
    arrays: list[Any] = []
    given = _constants((*args, *kwargs.values()) if kwargs else args, arrays)
    if given is NEEDS_RULE or function in _CALLING_BACK:
        return NEEDS_RULE
    try:
        if not kwargs:
            return _held(function(*given), arrays)
        named = dict(zip(kwargs, given[len(args) :], strict=True))
        return _held(function(*given[: len(args)], **named), arrays)
    except ValueError as error:
        if "read-only" in str(error) or holds_tensor(kwargs.get("out")):
            return NEEDS_RULE
        raise


def _held(result: Any, arrays: list[Any]) -> Any:
    """`result` with tensors for its new arrays. One that views the user's array stays an array."""
    if type(result) is np.ndarray:
        if not result.flags.writeable:
            return NEEDS_RULE
        for array in arrays:
            if array is result or np.may_share_memory(array, result):
                return result
        return holding(result) if can_hold(result) else result
    if isinstance(result, (tuple, list)):
        parts = [_held(x, arrays) for x in result]
        return NEEDS_RULE if any(x is NEEDS_RULE for x in parts) else _rebuilt(result, parts)
    return result


def class_of_results(arguments: Iterable[Any]) -> type[Tensor] | None:
    """What a transform gives for these. It is None if there is no tensor among them."""
    kinds = {type(x) for x in arguments if isinstance(x, Tensor)}
    return ArrayTensor if kinds == {ArrayTensor} else Tensor if kinds else None


def can_hold(array: Any) -> bool:
    return type(array) is np.ndarray and is_numeric(array.dtype) and array.dtype.isnative


def holding(array: Any) -> Tensor:
    """A tensor on this very array, which nothing else may have."""
    result = wrap(Node(array))
    result.__class__, result._is_result = ArrayTensor, False
    return result


def like_array(result: Any) -> Any:
    """A new result of a rule, which acts as an array too if it is constant."""
    if isinstance(result, (tuple, list)):
        return _rebuilt(result, [*map(like_array, result)])
    if type(result) is Tensor and not result._node.scopes:
        if result._is_result and not result.shape:
            return result._node.value[()]
        result.__class__ = ArrayTensor
    return result


def _as_arrays(result: Any) -> Any:
    if isinstance(result, (tuple, list)):
        return _rebuilt(result, [*map(_as_arrays, result)])
    return result.numpy() if type(result) is ArrayTensor and not read(result).scopes else result


def _rebuilt(like: Any, parts: list[Any]) -> Any:
    return like._make(parts) if hasattr(like, "_make") else type(like)(parts)


def _method(of_array: Callable[..., Any], of_tensor: Callable[..., Any]) -> Callable[..., Any]:
    def method(self: ArrayTensor, /, *args: Any, **kwargs: Any) -> Any:
        if not _acts_as_array(self, args):
            return of_tensor(self, *args, **kwargs)
        result = in_numpy(of_array, (self, *args), kwargs)
        return like_array(of_tensor(self, *args, **kwargs)) if result is NEEDS_RULE else result

    method.__name__, method.__doc__ = of_tensor.__name__, of_tensor.__doc__
    return method


def _in_place(of_array: Callable[..., Any], of_tensor: Callable[..., Any]) -> Callable[..., Any]:
    def method(self: ArrayTensor, other: Any) -> Any:
        is_done = _acts_as_array(self, (other,)) and _write(of_array, self, other)
        return self if is_done else of_tensor(self, other)

    return method


_member: Any
for _name, _member in (vars(ArrayMethods) | {"item": Tensor.item}).items():
    if _name in vars(ArrayTensor) or _name.startswith("__array") or not hasattr(np.ndarray, _name):
        continue
    if _name in ("T", "mT", "real", "imag"):
        _getter = _method(operator.attrgetter(_name), _member.fget)
        setattr(ArrayTensor, _name, _member.getter(_getter))
    elif callable(_member):
        _make = _in_place if _name.startswith("__i") and _name != "__invert__" else _method
        setattr(ArrayTensor, _name, _make(getattr(np.ndarray, _name), _member))
