"""Initial weights. Each function overwrites a tensor in place and returns it, as in PyTorch.

>>> import nn
>>> layer = nn.Linear(784, 128)
>>> weight = nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
>>> round(float(weight.numpy().std()), 2)  # sqrt(2 / 784)
0.05
"""

from __future__ import annotations

import math

import numpy as np

import autograd_core as ag

from ._arguments import Data, number

__all__ = [
    "calculate_gain",
    "constant_",
    "kaiming_normal_",
    "kaiming_uniform_",
    "normal_",
    "ones_",
    "orthogonal_",
    "uniform_",
    "xavier_normal_",
    "xavier_uniform_",
    "zeros_",
]


def constant_(tensor: ag.Tensor, val: Data) -> ag.Tensor:
    """Fill with `val`, a number or an array that broadcasts."""
    with ag.no_grad():
        _checked(tensor)[...] = val
    return tensor


def zeros_(tensor: ag.Tensor) -> ag.Tensor:
    """Fill with 0."""
    return constant_(tensor, 0)


def ones_(tensor: ag.Tensor) -> ag.Tensor:
    """Fill with 1."""
    return constant_(tensor, 1)


def uniform_(tensor: ag.Tensor, a: float = 0.0, b: float = 1.0) -> ag.Tensor:
    """Draw evenly from `a` to `b`."""
    return constant_(tensor, ag.random.uniform(a, b, _checked(tensor).shape, dtype=tensor.dtype))


def normal_(tensor: ag.Tensor, mean: float = 0.0, std: float = 1.0) -> ag.Tensor:
    """Draw from a Gaussian."""
    shape, std = _checked(tensor).shape, number(std, "std")
    return constant_(tensor, ag.random.normal(mean, std, shape, dtype=tensor.dtype))


def xavier_normal_(tensor: ag.Tensor, gain: float = 1.0) -> ag.Tensor:
    """Gaussian with variance `gain**2 * 2 / (fan_in + fan_out)` (Glorot and Bengio, 2010)."""
    return normal_(tensor, 0, _xavier_std(tensor, gain))


def xavier_uniform_(tensor: ag.Tensor, gain: float = 1.0) -> ag.Tensor:
    """Uniform with the variance of `xavier_normal_`."""
    bound = math.sqrt(3) * _xavier_std(tensor, gain)
    return uniform_(tensor, -bound, bound)


def kaiming_normal_(
    tensor: ag.Tensor, a: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu"
) -> ag.Tensor:
    """Gaussian with variance `gain**2 / fan` (He et al., 2015). `a` is a leaky ReLU's slope."""
    return normal_(tensor, 0, _kaiming_std(tensor, a, mode, nonlinearity))


def kaiming_uniform_(
    tensor: ag.Tensor, a: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu"
) -> ag.Tensor:
    """Uniform with the variance of `kaiming_normal_`."""
    bound = math.sqrt(3) * _kaiming_std(tensor, a, mode, nonlinearity)
    return uniform_(tensor, -bound, bound)


def orthogonal_(tensor: ag.Tensor, gain: float = 1.0) -> ag.Tensor:
    """Orthonormal rows, or columns if those are fewer, times `gain` (Saxe et al., 2014)."""
    rows, columns = len(_checked(tensor, ndim=2)), math.prod(tensor.shape[1:])
    dtype = np.complex128 if tensor.dtype.kind == "c" else np.float64
    tall = ag.random.normal(size=(max(rows, columns), min(rows, columns)), dtype=dtype)
    q, r = np.linalg.qr(tall.numpy())
    q *= np.sign(np.diag(r))  # without this, some directions would be favoured
    return constant_(tensor, gain * (q.T if rows < columns else q).reshape(tensor.shape))


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """The factor that makes up for how an activation shrinks its input. `param` is a slope."""
    gains = dict.fromkeys(("linear", "conv2d", "sigmoid"), 1.0)
    gains |= {"tanh": 5 / 3, "relu": math.sqrt(2), "selu": 3 / 4}
    gains["leaky_relu"] = math.sqrt(2 / (1 + (0.01 if param is None else param) ** 2))
    if nonlinearity not in gains:
        raise ValueError(f"nonlinearity must be one of {list(gains)}, not {nonlinearity!r}.")
    return gains[nonlinearity]


def _fans(tensor: ag.Tensor) -> dict[str, int]:
    outputs, inputs, *kernel = _checked(tensor, ndim=2).shape
    return {"fan_in": inputs * math.prod(kernel), "fan_out": outputs * math.prod(kernel)}


def _xavier_std(tensor: ag.Tensor, gain: float) -> float:
    return gain * math.sqrt(2 / max(sum(_fans(tensor).values()), 1))


def _kaiming_std(tensor: ag.Tensor, a: float, mode: str, nonlinearity: str) -> float:
    fans = _fans(tensor)
    if mode not in fans:
        raise ValueError(f'mode must be "fan_in" or "fan_out", not {mode!r}.')
    return calculate_gain(nonlinearity, a) / math.sqrt(max(fans[mode], 1))


def _checked(tensor: ag.Tensor, ndim: int = 0) -> ag.Tensor:
    if not isinstance(tensor, ag.Tensor):
        raise TypeError(
            f"an initialiser takes a tensor such as layer.weight, not a {type(tensor).__name__}."
        )
    if tensor.ndim < ndim:
        raise ValueError(
            f"this initialiser needs weights with an axis of outputs and one of inputs, not shape "
            f"{tensor.shape}. For a bias, use nn.init.zeros_."
        )
    return tensor
