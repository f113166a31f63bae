"""Activation functions as layers."""

from __future__ import annotations

import numpy as np

import autograd_core as ag

from .._arguments import Data, floating, inexact
from .module import Module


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
        return ag.relu(floating(x, "ReLU"))


class LeakyReLU(Module):
    """`x` where it is positive, else `negative_slope * x`."""

    def __init__(self, negative_slope: float = 0.01) -> None:
        self.negative_slope = float(negative_slope)

    def forward(self, x: Data) -> ag.Tensor:
        return leaky_relu(floating(x, "LeakyReLU"), self.negative_slope)

    def extra_repr(self) -> str:
        return f"negative_slope={self.negative_slope}"


@ag.composite
def leaky_relu(x: ag.Tensor, negative_slope: float) -> Data:
    return np.where(x > 0, x, negative_slope * x)


class Softmax(Module):
    """Probabilities that sum to 1 along axis `dim`. Leave it out before `cross_entropy`."""

    def __init__(self, dim: int = -1) -> None:
        self.dim = dim

    def forward(self, x: Data) -> ag.Tensor:
        return ag.softmax(ag.as_tensor(x), self.dim)

    def extra_repr(self) -> str:
        return f"dim={self.dim}"
