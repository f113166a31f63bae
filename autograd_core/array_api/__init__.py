"""The Python array API standard for tensors, which `t.__array_namespace__()` gives.

Each function has the standard's signature, and calls the rule of NumPy's function.

>>> import autograd_core as ag
>>> def energy(x):
...     xp = x.__array_namespace__()
...     return xp.sum(xp.pow(x, 2))
>>> ag.grad(energy)(ag.tensor([3.0, 4.0])).tolist()
[6.0, 8.0]
"""

# ruff: noqa: F401, I001
# fmt: off
from math import e, inf, nan, pi

from . import fft, linalg, special
from ._creation import (
    arange, asarray, empty, empty_like, eye, from_dlpack, full, full_like, linspace, meshgrid, ones,
    ones_like, tril, triu, zeros, zeros_like,
)
from ._elementwise import (
    abs, acos, acosh, add, asin, asinh, atan, atan2, atanh, bitwise_and, bitwise_invert,
    bitwise_left_shift, bitwise_or, bitwise_right_shift, bitwise_xor, ceil, clip, conj, copysign,
    cos, cosh, divide, equal, exp, expm1, floor, floor_divide, greater, greater_equal, hypot, imag,
    isfinite, isinf, isnan, less, less_equal, log, log10, log1p, log2, logaddexp, logical_and,
    logical_not, logical_or, logical_xor, maximum, minimum, multiply, negative, nextafter,
    not_equal, positive, pow, real, reciprocal, remainder, round, sign, signbit, sin, sinh, sqrt,
    square, subtract, tan, tanh, trunc,
)
from ._manipulation import (
    broadcast_arrays, broadcast_shapes, broadcast_to, concat, expand_dims, flip, moveaxis,
    permute_dims, repeat, reshape, roll, squeeze, stack, take, take_along_axis, tile, unstack,
    where,
)
from ._searching import (
    argsort, isin, nonzero, searchsorted, sort, unique_all, unique_counts, unique_inverse,
    unique_values,
)
from ._statistics import (
    all, any, argmax, argmin, count_nonzero, cumulative_prod, cumulative_sum, diff, max, mean, min,
    prod, std, sum, var,
)
from ._types import (
    __array_namespace_info__, astype, bool, can_cast, complex128, complex64, finfo, float32,
    float64, iinfo, int16, int32, int64, int8, isdtype, result_type, uint16, uint32, uint64, uint8,
)
from .linalg import matmul, matrix_transpose, tensordot, vecdot
# fmt: on

__array_api_version__ = "2025.12"
newaxis = None
