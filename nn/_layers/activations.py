"""Activation functions as layers."""

from __future__ import annotations

import math

import numpy as np

import autograd_core as ag

from .._arguments import Data, floating, inexact
from .common import narrowed
from .module import Module
from .precision import widened

_FUSED_FROM = 1 << 17  # elements; on fewer, ReLU is too cheap to be worth compiling


class Sigmoid(Module):
    """`1 / (1 + exp(-x))`, from 0 to 1."""

    def forward(self, x: Data) -> ag.Tensor:
        return ag.sigmoid(ag.as_tensor(x))


class Tanh(Module):
    """`tanh(x)`, from -1 to 1."""

    def forward(self, x: Data) -> Data:
        return np.tanh(inexact(x))


class ReLU(Module):
    """`max(x, 0)`, with slope 0 at 0."""

    def forward(self, x: Data) -> ag.Tensor:
        x = floating(x, "ReLU")
        return ag.relu(x) if x.size < _FUSED_FROM else relu(x)


@ag.fused
def relu(x: ag.Tensor) -> ag.Tensor:
    return ag.relu(x)


class LeakyReLU(Module):
    """`x` where it is positive, else `negative_slope * x`."""

    def __init__(self, negative_slope: float = 0.01) -> None:
        self.negative_slope = float(negative_slope)

    def forward(self, x: Data) -> ag.Tensor:
        return leaky_relu(floating(x, "LeakyReLU"), self.negative_slope)

    def extra_repr(self) -> str:
        return f"negative_slope={self.negative_slope}"


@ag.fused
def leaky_relu(x: ag.Tensor, negative_slope: float) -> Data:
    return np.where(x > 0, x, negative_slope * x)


class GELU(Module):
    """`x * Phi(x)`, where Phi is the distribution function of a standard normal number.

    `approximate="tanh"` takes `(1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x**3))) / 2` for Phi.

    >>> round(GELU()(1.0).item(), 4)
    0.8413
    """

    def __init__(self, approximate: str = "none") -> None:
        if approximate not in ("none", "tanh"):
            raise ValueError(f"GELU: approximate must be 'none' or 'tanh', not {approximate!r}.")
        self.approximate = approximate

    def forward(self, x: Data) -> ag.Tensor:
        x = floating(x, "GELU")
        return gelu(x) if self.approximate == "none" else gelu_tanh(x)

    def extra_repr(self) -> str:
        return f"approximate={self.approximate!r}"


@ag.fused
def gelu(x: ag.Tensor) -> ag.Tensor:
    return ag.gelu(x)


@ag.fused
def gelu_tanh(x: ag.Tensor) -> ag.Tensor:
    # (1 + tanh(u)) / 2 is sigmoid(2 u), which keeps its digits in the lower tail.
    z, slope = widened(x), 2 * math.sqrt(2 / math.pi)
    return narrowed(z * ag.sigmoid(z * (slope + slope * 0.044715 * z * z)), x)


class SiLU(Module):
    """`x * sigmoid(x)`, which is also called swish."""

    def forward(self, x: Data) -> ag.Tensor:
        return silu(floating(x, "SiLU"))


@ag.fused
def silu(x: ag.Tensor) -> ag.Tensor:
    z = widened(x)
    return narrowed(z * ag.sigmoid(z), x)


class Softmax(Module):
    """Probabilities that sum to 1 along axis `dim`. Leave it out before `cross_entropy`."""

    def __init__(self, dim: int = -1) -> None:
        self.dim = dim

    def forward(self, x: Data) -> ag.Tensor:
        return ag.softmax(ag.as_tensor(x), self.dim)

    def extra_repr(self) -> str:
        return f"dim={self.dim}"
