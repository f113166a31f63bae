"""Chains of layers."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from .._arguments import Data, integer
from .activations import Sigmoid
from .hooks import call_with_hooks
from .linear import Linear
from .module import Module

# A module, or a plain function such as np.tanh.
Layer: TypeAlias = Callable[..., Any]


class _LayerList(Module):
    """Layers that act as a list, and have their positions as keys."""

    layers: list[Module]

    def append(self, layer: Layer) -> Self:
        """Add a last layer, and return this module."""
        self.layers.append(_checked(layer))
        return self

    def extend(self, layers: Iterable[Layer]) -> Self:
        """Add several layers at the end, and return this module."""
        self.layers.extend(_all_checked(layers))
        return self

    def insert(self, index: int, layer: Layer) -> Self:
        """Add a layer before position `index`, and return this module."""
        self.layers.insert(index, _checked(layer))
        return self

    def pop(self, index: int = -1) -> Module:
        """Remove a layer, and return it."""
        return self.layers.pop(index)

    def __iadd__(self, layers: Iterable[Layer]) -> Self:
        return self.extend(layers)

    def __len__(self) -> int:
        return len(self.layers)

    def __iter__(self) -> Iterator[Module]:
        return iter(self.layers)

    def __setitem__(self, index: Any, layer: Any) -> None:
        self.layers[index] = _all_checked(layer) if isinstance(index, slice) else _checked(layer)

    def __delitem__(self, index: int | slice) -> None:
        del self.layers[index]

    def _attributes(self) -> Iterable[tuple[str, Any]]:
        numbered = [(str(position), layer) for position, layer in enumerate(self.layers)]
        return numbered + [pair for pair in vars(self).items() if pair[0] != "layers"]


class Sequential(_LayerList):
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
        previous = None
        try:
            for layer in self.layers:
                x, previous = layer(x), layer
        except (TypeError, ValueError) as error:
            if previous is not None and type(x) is tuple:
                error.add_note(
                    f"In this Sequential, {type(previous).__name__} gave a tuple. To pass on only "
                    "its first item, put `lambda y: y[0]` after it."
                )
            raise
        return x

    def __setattr__(self, name: str, value: Any) -> None:
        if isinstance(value, Module) and type(self) in (Sequential, MLP):
            raise TypeError(
                f"a layer in the attribute {name!r} of a Sequential would never run. Add it with "
                ".append(layer), or keep both in a Module of your own."
            )
        super().__setattr__(name, value)

    def __getitem__(self, index: int | slice) -> Any:
        return Sequential(*self.layers[index]) if isinstance(index, slice) else self.layers[index]

    def __add__(self, layers: Iterable[Layer]) -> Sequential:
        return Sequential(*self.layers).extend(layers)


class ModuleList(_LayerList):
    """A list of layers, which your own `forward` calls. A plain list gives the same keys.

    >>> list(ModuleList(Linear(2, 2, bias=False) for _ in range(2)).state_dict())
    ['0.weight', '1.weight']
    """

    def __init__(self, modules: Iterable[Layer] | None = None) -> None:
        self.layers = [] if modules is None else _all_checked(modules)

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        raise TypeError("a ModuleList cannot be called. Loop over it, or use nn.Sequential.")

    def __getitem__(self, index: int | slice) -> Any:
        return ModuleList(self.layers[index]) if isinstance(index, slice) else self.layers[index]

    def __add__(self, layers: Iterable[Layer]) -> ModuleList:
        return ModuleList(self.layers).extend(layers)


class Function(Module):
    """A plain function in the place of a layer."""

    def __init__(self, function: Layer) -> None:
        self.function = function

    def forward(self, x: Data) -> Any:
        return self.function(x)

    def __call__(self, x: Data) -> Any:
        """Unlike other modules, it has no frame around its operations in a drawing."""
        if self._hooks_around_forward is None:
            return self.function(x)
        return call_with_hooks(self, (x,), {})

    def extra_repr(self) -> str:
        return getattr(self.function, "__name__", type(self.function).__name__)


def _all_checked(layers: Iterable[Layer]) -> list[Module]:
    if not isinstance(layers, Iterable):
        raise TypeError(f"expected a list of layers, not one {type(layers).__name__}. Add [ ].")
    return [_checked(layer) for layer in layers]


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
