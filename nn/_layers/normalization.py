"""Layers that give their input a standard mean and variance."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

import autograd_core as ag

from .._arguments import Data, floating, integer, number
from .common import composite_method, named_after, settings_text
from .module import Module
from .parameter import Parameter
from .windows import Size, Window, batch_first, batch_last, pair


class LayerNorm(Module):
    """`(x - mean) / sqrt(variance + eps) * weight + bias` over the last axes of each example.

    >>> LayerNorm(2, eps=0)([[1.0, 5.0]]).tolist()
    [[-1.0, 1.0]]
    """

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        *,
        dtype: DTypeLike = np.float32,
    ) -> None:
        lengths = np.atleast_1d(normalized_shape).tolist()
        if not lengths:
            raise ValueError("normalized_shape needs at least one axis, as in LayerNorm(64).")
        shape = tuple(integer(length, "normalized_shape") for length in lengths)
        self.normalized_shape, self.eps = shape, number(eps, "eps")
        self.elementwise_affine = bool(elementwise_affine)
        self.weight = Parameter(np.ones(shape, dtype)) if elementwise_affine else None
        self.bias = Parameter(np.zeros(shape, dtype)) if elementwise_affine and bias else None

    def forward(self, x: Data) -> ag.Tensor:
        x = floating(x if self.weight is None else ag.as_tensor(x, self.weight.dtype), "LayerNorm")
        if x.shape[-len(self.normalized_shape) :] != self.normalized_shape:
            raise ValueError(
                f"LayerNorm: the input has shape {x.shape}, which does not end in "
                f"normalized_shape={self.normalized_shape}. Move those axes to the end."
            )
        return self._layer_norm(x)

    @composite_method
    def _layer_norm(self, x: Data) -> ag.Tensor:
        return normalized(x, self.weight, self.bias, len(self.normalized_shape), self.eps)

    def extra_repr(self) -> str:
        return settings_text(self, ["normalized_shape"], eps=1e-5, elementwise_affine=True)


@ag.fused
def normalized(x: Data, weight: Data, bias: Data, axes: int, eps: float) -> ag.Tensor:
    y = ag.standardize(x, tuple(range(-axes, 0)), eps)
    y = y if weight is None else named_after(x, "normalized", y) * weight
    return y if bias is None else y + bias


class LocalContrastNorm(Module):
    """`v / max(floor, sqrt(local_mean(v**2)))` for `v = x - local_mean(x)` (Jarrett et al., 2009).

    The local mean runs over all channels and a Gaussian window of odd `kernel_size`, whose width
    `sigma` is a quarter of that size unless it is given. At the borders it covers only the image.

    >>> LocalContrastNorm(5)(np.ones((2, 8, 6, 6))).shape
    (2, 8, 6, 6)
    """

    def __init__(self, kernel_size: Size, sigma: float | None = None, floor: float = 0.01) -> None:
        self.kernel_size = pair(kernel_size, "kernel_size")
        self.sigma = number(max(self.kernel_size) / 4 if sigma is None else sigma, "sigma")
        self.floor = number(floor, "floor")
        if not all(length % 2 for length in self.kernel_size):
            raise ValueError(f"kernel_size must be odd, to have a centre, not {kernel_size}.")
        if not (self.sigma and self.floor):
            raise ValueError(f"sigma and floor must be above 0, not {self.sigma} and {floor}.")

    def forward(self, x: Data) -> ag.Tensor:
        return self._local_contrast_norm(floating(x, type(self).__name__))

    @composite_method
    def _local_contrast_norm(self, x: ag.Tensor) -> ag.Tensor:
        images = batch_last(self, x)
        v = images - self._local_mean(images)
        std = np.sqrt(np.maximum(self.floor**2, self._local_mean(np.square(v))))
        return batch_first(v / std, x.ndim)

    def _local_mean(self, images: Data) -> Data:
        window = Window.of(self.kernel_size, (1, 1), "same")
        offsets = [(np.arange(length) - length // 2) / self.sigma for length in self.kernel_size]
        kernel = np.outer(*(np.exp(-0.5 * offset**2) for offset in offsets)).astype(images.dtype)

        def blurred(plane: Data) -> Data:
            return (window.over(plane) * kernel).sum((-2, -1))

        coverage = blurred(np.ones((1, *images.shape[1:3], 1), images.dtype))
        return blurred(images.mean(0, keepdims=True)) / coverage

    def extra_repr(self) -> str:
        return settings_text(self, ["kernel_size", "sigma", "floor"])
