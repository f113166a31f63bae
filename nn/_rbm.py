"""Restricted Boltzmann machines, and stacks of them that unroll into deep autoencoders."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from typing import Any, Literal, TypeAlias, cast

import numpy as np
from numpy.typing import DTypeLike

import autograd_core as ag
import optim

from ._arguments import Data, integer, number
from ._fit.loop import fit
from ._layers.activations import Sigmoid
from ._layers.common import features, settings_text
from ._layers.linear import Linear, linear
from ._layers.module import Module
from ._layers.parameter import Parameter
from ._layers.precision import widened
from ._layers.sequential import Sequential
from ._saving.files import FilePath, file_path, numbered_path

Units: TypeAlias = Literal["binary", "gaussian"]


class RBM(Module):
    """Visible units `v` and hidden units `h`, with `p(v, h)` proportional to `exp(-energy)`.

    `energy = -h @ weight @ v - visible_bias @ v - hidden_bias @ h`, plus `x**2 / 2` for each
    Gaussian unit `x`. Those have variance 1, so standardise data for Gaussian visible units.
    Calling the machine gives the mean of the hidden units.

    >>> rbm = RBM(6, 2)
    >>> rbm.contrastive_divergence([[1, 1, 1, 0, 0, 0]]).backward()
    >>> rbm.weight.grad.shape
    (2, 6)
    """

    def __init__(
        self,
        visible: int,
        hidden: int,
        visible_units: Units = "binary",
        hidden_units: Units = "binary",
        *,
        std: float = 0.1,
        dtype: DTypeLike = np.float32,
    ) -> None:
        self.visible = integer(visible, "visible")
        self.hidden = integer(hidden, "hidden")
        for units in (visible_units, hidden_units):
            if units not in ("binary", "gaussian"):
                raise ValueError(f'units are "binary" or "gaussian", not {units!r}.')
        self.visible_units, self.hidden_units = visible_units, hidden_units
        shape = (self.hidden, self.visible)
        self.weight = Parameter(ag.random.normal(0, number(std, "std"), shape, dtype=dtype))
        self.visible_bias = Parameter(np.zeros(visible, dtype))
        self.hidden_bias = Parameter(np.zeros(hidden, dtype))

    def _visible(self, v: Data) -> ag.Tensor:
        return features(self, v, self.visible, self.weight.dtype)

    def forward(self, v: Data) -> ag.Tensor:
        return _mean(self.hidden_units, linear(self._visible(v), self.weight, self.hidden_bias))

    def decode(self, h: Data) -> ag.Tensor:
        """The mean of the visible units, given the hidden ones."""
        h = features(self, h, self.hidden, self.weight.dtype)
        net = widened(h) @ self.weight + self.visible_bias
        return ag.as_tensor(_mean(self.visible_units, net), h.dtype)

    def sample_hidden(self, v: Data) -> ag.Tensor:
        """A draw from `p(h | v)`."""
        return _draw(self.hidden_units, self(v))

    def sample_visible(self, h: Data) -> ag.Tensor:
        """A draw from `p(v | h)`."""
        return _draw(self.visible_units, self.decode(h))

    def gibbs(
        self, v: Data, steps: int = 1, *, known: Data = None, mean_field: bool = False
    ) -> ag.Tensor:
        """Go from `v` to the hidden units and back, `steps` times. No gradient flows.

        Units where `known` is true keep their value, which fills in the others. With `mean_field`,
        the visible units take their means and only the hidden ones are drawn.
        """
        with ag.no_grad():
            v = start = self._visible(v)
            for _ in range(integer(steps, "steps")):
                h = self.sample_hidden(v)
                v = self.decode(h) if mean_field else self.sample_visible(h)
                v = v if known is None else np.where(known, start, v)
        return v

    @ag.composite
    def free_energy(self, v: Data) -> ag.Tensor:
        """`-log(sum over h of exp(-energy))` for each example: `-log p(v)` plus a constant."""
        return ag.as_tensor(self._free_energy(v), self.weight.dtype)

    def _free_energy(self, v: Data) -> ag.Tensor:
        v = widened(self._visible(v))
        net = linear(v, self.weight, self.hidden_bias)
        own = -v * self.visible_bias
        if self.visible_units == "gaussian":
            own = own + np.square(v) / 2
        if self.hidden_units == "binary":
            return own.sum(-1) - ag.softplus(net).sum(-1)
        return own.sum(-1) - (np.square(net) + np.log(2 * np.pi).item()).sum(-1) / 2

    def contrastive_divergence(
        self, v: Data, steps: int = 1, *, mean_field: bool = False
    ) -> ag.Tensor:
        """The mean free energy of the data, less that of the samples that `gibbs` draws from it.

        Descending its gradient is the CD-k rule (Hinton, 2002). Its value does not measure the fit.
        """
        negative = self.gibbs(v, steps, mean_field=mean_field)
        # Energies are large and their gaps small, so in float16 subtract before rounding.
        energy = self._free_energy if self.weight.dtype == np.float16 else self.free_energy
        gaps = energy(v) - energy(negative)
        return ag.as_tensor(gaps.mean(), self.weight.dtype)

    def extra_repr(self) -> str:
        always = ["visible", "hidden"]
        return settings_text(self, always, visible_units="binary", hidden_units="binary")


def _mean(units: Units, net: ag.Tensor) -> ag.Tensor:
    return ag.sigmoid(net) if units == "binary" else net


def _draw(units: Units, mean: ag.Tensor) -> ag.Tensor:
    draw = ag.random.bernoulli if units == "binary" else ag.random.normal
    return draw(mean, dtype=mean.dtype)


class RBMStack(Sequential):
    """One `RBM` for each pair of neighbouring `sizes`. Each models the hidden means of the last.

    Units are binary, except where `visible_units` or `code_units` make the two ends Gaussian.

    >>> encoder, decoder = RBMStack([784, 100, 2], code_units="gaussian").unroll()
    >>> decoder(encoder(np.zeros((5, 784)))).shape
    (5, 784)
    """

    def __init__(
        self,
        sizes: Iterable[int],
        visible_units: Units = "binary",
        code_units: Units = "binary",
        *,
        std: float = 0.1,
        dtype: DTypeLike = np.float32,
    ) -> None:
        widths = list(sizes)
        if len(widths) < 2:
            raise ValueError(f"sizes needs a visible and a hidden width at least, not {widths}.")
        kinds: list[Any] = [visible_units, *["binary"] * (len(widths) - 2), code_units]
        pairs = zip(itertools.pairwise(widths), itertools.pairwise(kinds), strict=True)
        super().__init__(*(RBM(*shape, *units, std=std, dtype=dtype) for shape, units in pairs))

    def pretrain(
        self,
        data: Data,
        *,
        epochs: int = 50,
        batch_size: int = 100,
        lr: float = 0.1,
        gaussian_lr: float = 0.001,
        weight_decay: float = 2e-4,
        checkpoint: FilePath | None = None,
        progress: bool | None = None,
    ) -> None:
        """Train each machine in turn by mean-field CD-1, on the hidden means of the one before.

        The defaults are those of Hinton and Salakhutdinov (2006). Momentum is 0.5 for five epochs
        and then 0.9, and machines with any Gaussian units learn at `gaussian_lr`. With
        `checkpoint="run.ckpt"`, they save to and resume from `run-0.ckpt`, `run-1.ckpt`, ...
        """
        decay, epochs = number(weight_decay, "weight_decay"), integer(epochs, "epochs")
        lr, gaussian_lr = number(lr, "lr"), number(gaussian_lr, "gaussian_lr")
        path = None if checkpoint is None else file_path(checkpoint)
        for index, rbm in enumerate(cast(list[RBM], self.layers)):
            v = rbm._visible(data).numpy()
            is_binary = rbm.visible_units == rbm.hidden_units == "binary"
            opt = optim.SGD(rbm.parameters(), lr if is_binary else gaussian_lr, momentum=0.5)

            def loss(_: Data, v: Data, rbm: Any = rbm) -> ag.Tensor:
                penalty = decay / 2 * np.square(widened(rbm.weight)).sum()
                return rbm.contrastive_divergence(v, mean_field=True) + penalty

            def raise_momentum(history: Any, opt: Any = opt) -> None:
                opt.momentum = 0.5 if history.epochs < 5 else 0.9

            fit(
                rbm,
                loss,
                opt,
                (v, v),
                epochs=epochs,
                batch_size=batch_size,
                checkpoint=path and numbered_path(path, index),
                progress=progress,
                callbacks=raise_momentum,
            )
            with ag.no_grad():
                data = rbm(v)

    def unroll(self) -> Sequential:
        """`Sequential(encoder, decoder)`, from separate copies of the weights.

        The decoder ends in a `Linear`, so for binary data it gives logits: fine-tune it with
        `binary_cross_entropy_with_logits` (Hinton and Salakhutdinov, 2006).
        """
        up: list[Module] = []
        down: list[Module] = []
        for rbm in cast(list[RBM], self.layers):
            is_binary = rbm.hidden_units == "binary"
            up += [_copied(rbm.weight, rbm.hidden_bias), *[Sigmoid()] * is_binary]
            is_binary = rbm.visible_units == "binary" and bool(down)
            down = [_copied(rbm.weight.T, rbm.visible_bias), *[Sigmoid()] * is_binary, *down]
        return Sequential(Sequential(*up), Sequential(*down))


def _copied(weight: ag.Tensor, bias: ag.Tensor) -> Linear:
    layer = Linear(weight.shape[1], weight.shape[0], dtype=weight.dtype)
    layer.load_state_dict({"weight": weight.numpy(), "bias": bias})
    return layer
