"""Chains of layers."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from .._arguments import Data, integer
from .activations import Sigmoid
from .linear import Linear
from .module import Module

# A module, or a plain function such as np.tanh.
Layer: TypeAlias = Callable[..., Any]


class Sequential(Module):
    """Layers applied one after another. It indexes, slices and iterates like a list.

    >>> Sequential(Linear(2, 4), Sigmoid())
    Sequential(
      (0): Linear(in_features=2, out_features=4)
      (1): Sigmoid()
    )
    """

    def __init__(self, *layers: Layer) -> None:
        self.layers = [_checked(layer) for layer in layers]

    def forward(self, x: Data) -> Any:
        for layer in self.layers:
            x = layer(x)
        return x

    def __setattr__(self, name: str, value: Any) -> None:
        if isinstance(value, Module) and type(self) in (Sequential, MLP):
            raise TypeError(
                f"a layer in the attribute {name!r} of a Sequential would never run. Add it with "
                ".append(layer), or keep both in a Module of your own."
            )
        super().__setattr__(name, value)

    def append(self, layer: Layer) -> Sequential:
        """Add a last layer, and return this module."""
        self.layers.append(_checked(layer))
        return self

    def __len__(self) -> int:
        return len(self.layers)

    def __iter__(self) -> Iterator[Module]:
        return iter(self.layers)

    def __getitem__(self, index: int | slice) -> Any:
        return Sequential(*self.layers[index]) if isinstance(index, slice) else self.layers[index]

    def __setitem__(self, index: int, layer: Layer) -> None:
        self.layers[index] = _checked(layer)

    def _attributes(self) -> Iterable[tuple[str, Any]]:
        numbered = [(str(position), layer) for position, layer in enumerate(self.layers)]
        return numbered + [pair for pair in vars(self).items() if pair[0] != "layers"]


class Function(Module):
    """A plain function in the place of a layer."""

    def __init__(self, function: Layer) -> None:
        self.function = function

    def forward(self, x: Data) -> Any:
        return self.function(x)

    __call__ = forward  # so that drawings put no frame around its operations

    def extra_repr(self) -> str:
        return getattr(self.function, "__name__", type(self.function).__name__)


def _checked(layer: Layer) -> Module:
    if isinstance(layer, type):
        raise TypeError(f"{layer.__name__} is a class, not a layer. Write {layer.__name__}().")
    if not callable(layer):
        raise TypeError(
            f"a layer must be a module or a function, not a {type(layer).__name__}. Pass layers "
            "one by one, as in Sequential(*layers)."
        )
    return layer if isinstance(layer, Module) else Function(layer)


class MLP(Sequential):
    """Linear layers of the given widths, with `activation` between them and none after the last.

    `activation` is a module class, a module or a function.

    >>> list(MLP([784, 128, 10]).state_dict())
    ['0.weight', '0.bias', '2.weight', '2.bias']
    """

    def __init__(
        self, sizes: Iterable[int], activation: Layer = Sigmoid, *, dtype: DTypeLike = np.float32
    ) -> None:
        if not isinstance(sizes, Iterable):
            raise TypeError(f"sizes is a list of widths, as in MLP([784, 128, 10]), not {sizes!r}.")
        widths = [integer(size, "each of sizes", least=0) for size in sizes]
        if len(widths) < 2:
            raise ValueError(f"sizes needs an input and an output width at least, not {widths}.")
        if not callable(activation):
            raise TypeError(f"activation must be a layer such as nn.ReLU, not {activation!r}.")
        layers: list[Layer] = []
        for n_in, n_out in itertools.pairwise(widths):
            if layers:
                layers.append(activation() if isinstance(activation, type) else activation)
            layers.append(Linear(n_in, n_out, dtype=dtype))
        super().__init__(*layers)
