"""NumPy's functions that call the user's, which may use tracked tensors from outside.

With plain arguments, only the results show whether NumPy can store them. So a first pass of NumPy's
collects them, and a second pass, by NumPy or by the rule, puts them in their places.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np

from .._core import read
from .._numpy_api.tensor import Tensor, as_tensor
from ._functions import call, tensors_among

_MUTABLE = (np.ndarray, Tensor, list)


class _Results:
    def __init__(self) -> None:
        self._kept: deque[Any] = deque()
        self.are_tracked = False

    def recorder(self, function: Callable[..., Any]) -> Callable[..., int]:
        def record(*args: Any, **kwargs: Any) -> int:
            result = function(*args, **kwargs)
            # Each is copied, since the function may fill one buffer again and again.
            if any(read(x).scopes for x in tensors_among([result])):
                self.are_tracked = True
                self._kept.append(as_tensor(result).copy())
            else:
                self._kept.append(result.copy() if isinstance(result, _MUTABLE) else result)
            return 0

        return record

    def replay(self, *args: Any, **kwargs: Any) -> Any:
        return self._kept.popleft()


def _apply_along_axis(func1d: Any, axis: int, arr: Any, *args: Any, **kwargs: Any) -> Any:
    if tensors_among([arr]):
        arr = arr if isinstance(arr, Tensor) else as_tensor(arr)
        return call(np.apply_along_axis, (func1d, axis, arr, *args), kwargs)
    results = _Results()
    np.apply_along_axis(results.recorder(func1d), axis, arr, *args, **kwargs)
    arr = as_tensor(np.zeros(np.shape(arr), bool)) if results.are_tracked else arr
    return np.apply_along_axis(results.replay, axis, arr)


def _piecewise(x: Any, condlist: Any, funclist: Any, *args: Any, **kwargs: Any) -> Any:
    if tensors_among([x, condlist, funclist, *args, *kwargs.values()]):
        return call(np.piecewise, (x, condlist, funclist, *args), kwargs)
    results = _Results()
    recorders = [results.recorder(piece) if callable(piece) else piece for piece in funclist]
    np.piecewise(x, condlist, recorders, *args, **kwargs)
    pieces = [results.replay if callable(piece) else piece for piece in funclist]
    return np.piecewise(as_tensor(x) if results.are_tracked else x, condlist, pieces)


CALLING_BACK: dict[Any, Callable[..., Any]] = {
    np.apply_along_axis: lambda _, args, kwargs: _apply_along_axis(*args, **kwargs),
    np.piecewise: lambda _, args, kwargs: _piecewise(*args, **kwargs),
}
