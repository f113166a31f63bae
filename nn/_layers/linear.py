"""Fully connected layers."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import DTypeLike

import autograd_core as ag

from .._arguments import Data, integer
from .common import features, settings_text
from .module import Module
from .parameter import default_parameter
from .precision import widened


class Linear(Module):
    """`x @ weight.T + bias` over the last axis of `x`, which is cast to the layer's dtype.

    `weight` has shape `(out_features, in_features)`. Both it and `bias` start uniform within
    `±1 / sqrt(in_features)`.

    >>> Linear(3, 2)(np.ones((5, 3))).shape
    (5, 2)
    """

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        *,
        dtype: DTypeLike = np.float32,
    ) -> None:
        self.in_features = integer(in_features, "in_features", least=0)
        self.out_features = integer(out_features, "out_features", least=0)
        inputs, outputs = self.in_features, self.out_features
        self.weight = default_parameter((outputs, inputs), inputs, dtype)
        self.bias = default_parameter((outputs,), inputs, dtype) if bias else None

    def forward(self, x: Data) -> ag.Tensor:
        weight, bias = self.weight, self.bias
        x = ag.as_tensor(x, weight.dtype)
        if x.shape[-1:] != weight.shape[1:]:
            raise ValueError(_shape_error(x.shape, weight.shape))
        return linear(x, weight, bias)

    def extra_repr(self) -> str:
        return settings_text(self, ["in_features", "out_features"])


class MaskedLinear(Linear):
    """`x @ (weight * mask).T + bias`: a `Linear` with only the connections where `mask` is 1.

    `mask` has the weight's shape, `(out_features, in_features)`. Like the sizes, it belongs to the
    architecture and is not in the `state_dict`.

    >>> earlier_inputs_only = MaskedLinear(4, 4, np.tri(4, k=-1))
    """

    def __init__(
        self,
        in_features: int,
        out_features: int,
        mask: Data,
        bias: bool = True,
        *,
        dtype: DTypeLike = np.float32,
    ) -> None:
        super().__init__(in_features, out_features, bias, dtype=dtype)
        mask = ag.as_tensor(mask).numpy()
        if mask.shape != self.weight.shape:
            raise ValueError(
                f"mask has shape {mask.shape}, but needs a row for each output and a column for "
                f"each input: {self.weight.shape}."
            )
        if not np.isin(mask, (0, 1)).all():
            raise ValueError("mask must hold only 0 and 1, or False and True. Use mask != 0.")
        self.mask = ag.tensor(mask, dtype, name="mask")
        with ag.no_grad():
            self.weight[...] = self.weight * self.mask  # so that plots show only the used weights

    def forward(self, x: Data) -> ag.Tensor:
        x = features(self, x, self.in_features, self.weight.dtype)
        return linear(x, self.weight * self.mask, self.bias)


def linear(x: ag.Tensor, weight: ag.Tensor, bias: ag.Tensor | None) -> ag.Tensor:
    # Sequences pass through fused layers too, and BLAS's idle threads would take their cores.
    return (_on_sequences if x.ndim > 2 else _on_rows)(x, weight, bias)


def _linear(x: ag.Tensor, weight: ag.Tensor, bias: ag.Tensor | None) -> ag.Tensor:
    wide = widened(x)
    y = wide @ weight.T if bias is None else ag.affine(wide, weight, bias)
    return y if wide is x else y.astype(x.dtype)


_on_rows, _on_sequences = ag.composite(_linear, "linear"), ag.fused(_linear, "linear")


def _shape_error(shape: tuple[int, ...], weight_shape: tuple[int, ...]) -> str:
    needed = weight_shape[1]
    if len(shape) > 2 and math.prod(shape[1:]) == needed:
        fix = "Flatten each example with x.reshape(len(x), -1)."
    elif len(shape) < 2 and needed == 1:
        fix = "Give each example its own row with x.reshape(-1, 1)."
    else:
        fix = "Put each example's features on the last axis, or change in_features."
    return (
        f"Linear: the input has shape {shape}, but the weight of shape {weight_shape} needs a last "
        f"axis of length {needed}. {fix}"
    )
