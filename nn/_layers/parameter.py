"""The two kinds of tensor that a module stores: parameters and buffers."""

from __future__ import annotations

import math
from typing import TypeAlias

from numpy.typing import DTypeLike

import autograd_core as ag

from .._arguments import Data


class Parameter(ag.Tensor):
    """A leaf tensor that `Module.parameters()` finds. It holds a copy of `data`."""

    _role = "parameter"
    _automatic_name: str | None = None  # what a module named it, which drawings replace by its key

    def __init__(
        self,
        data: Data,
        dtype: DTypeLike | None = None,
        requires_grad: bool = True,
        name: str | None = None,
    ) -> None:
        super().__init__(data, dtype, requires_grad, name)


class Buffer(ag.Tensor):
    """State that is saved with a module's weights but not trained, such as a running mean.

    Assigning to its attribute writes into it, without a gradient, so that `ag.jit` follows.

    >>> import nn
    >>> module = nn.Module()
    >>> module.seen = Buffer(0)
    >>> module.seen = module.seen + 32
    >>> module.state_dict()["seen"].item()
    32
    """

    _role = "buffer"
    _automatic_name: str | None = None

    def __init__(self, data: Data, dtype: DTypeLike | None = None, name: str | None = None) -> None:
        super().__init__(ag.as_tensor(data, dtype).detach(), name=name)


Stored: TypeAlias = Parameter | Buffer


def default_parameter(shape: tuple[int, ...], fan_in: int, dtype: DTypeLike) -> Parameter:
    """A new parameter, uniform within `±1 / sqrt(fan_in)`."""
    bound = 1 / math.sqrt(fan_in) if fan_in else 0.0
    return Parameter(ag.random.uniform(-bound, bound, shape, dtype=dtype))
