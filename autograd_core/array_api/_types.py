"""The standard's data types and devices, and the functions that describe them."""

from __future__ import annotations

import builtins
from typing import Any, NamedTuple

import numpy as np

from .._ir.tracing import is_tracing
from .._numpy_api.tensor import Tensor, as_tensor

DType = Any

bool = np.dtype(np.bool)
int8, int16, int32, int64 = map(np.dtype, ("i1", "i2", "i4", "i8"))
uint8, uint16, uint32, uint64 = map(np.dtype, ("u1", "u2", "u4", "u8"))
float32, float64, complex64, complex128 = map(np.dtype, ("f4", "f8", "c8", "c16"))


class FloatLimits(NamedTuple):
    bits: int
    eps: float
    max: float
    min: float
    smallest_normal: float
    dtype: DType


class __array_namespace_info__(np.__array_namespace_info__):  # type: ignore[misc]
    """What this namespace supports. The data types and the one device are NumPy's."""

    def capabilities(self) -> Any:
        """While `jit` or `vmap` traces, no shape may depend on values."""
        is_eager = not is_tracing()
        return {
            "boolean indexing": is_eager,
            "data-dependent shapes": is_eager,
            "max dimensions": 64,
        }

    def dtypes(self, *, device: Any = None, kind: Any = None) -> Any:
        """The data types of this kind, by name. NumPy gives its scalar class for `bool`."""
        found = super().dtypes(device=device, kind=kind)
        return {name: np.dtype(dtype) for name, dtype in found.items()}

    def devices(self) -> Any:
        """The devices that a tensor can be on."""
        return ("cpu",)


def _dtype_of(x: Tensor | DType) -> DType:
    return x.dtype if isinstance(x, Tensor | np.ndarray) else x


def astype(
    x: Tensor, dtype: DType, /, *, copy: builtins.bool = True, device: str | None = None
) -> Tensor:
    """`x` in another type. Gradients flow between floating-point types."""
    return as_tensor(x).to(device or "cpu").astype(dtype, copy=copy)


def can_cast(from_: Tensor | DType, to: DType, /) -> builtins.bool:
    """Whether type promotion can take the first type to the second."""
    return np.can_cast(_dtype_of(from_), to)


def finfo(type: Tensor | DType, /) -> FloatLimits:
    """The limits of a floating-point type, as Python numbers."""
    found = np.finfo(_dtype_of(type))
    eps, largest, smallest = map(float, (found.eps, found.max, found.smallest_normal))
    return FloatLimits(found.bits, eps, largest, -largest, smallest, found.dtype)


def iinfo(type: Tensor | DType, /) -> np.iinfo[Any]:
    """The limits of an integer type."""
    return np.iinfo(_dtype_of(type))


def isdtype(dtype: DType, kind: Any) -> builtins.bool:
    """Whether `dtype` is of a kind such as "real floating", or of any in a tuple."""
    return np.isdtype(dtype, kind)


def result_type(*arrays_and_dtypes: Any) -> DType:
    """The type that an operation on these tensors, types and Python numbers gives."""
    return np.result_type(*arrays_and_dtypes)
