"""The update rules."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from autograd_core import Tensor, tensor

from ._arguments import Params, setting
from ._optimizer import Equations, Optimizer


def _zeros_like(parameter: Tensor) -> Tensor:
    return tensor(np.zeros(parameter.shape, parameter.dtype))


def _move_towards(mean: Any, decay: float, g: Any, is_squared: bool = False) -> None:
    """`mean = decay * mean + (1 - decay) * g`, or with `g * g`, in place."""
    new = (1 - decay) * g
    if is_squared:
        new *= g
    mean *= decay
    mean += new


def _decayed(weight_decay: float) -> Equations:
    return [("g", ["g", "weight_decay * w"])] if weight_decay else []


class SGD(Optimizer):
    """Gradient descent: `velocity = momentum * velocity + g`, then `p -= lr * velocity`.

    `weight_decay` adds `weight_decay * p` to the gradient `g`. With `nesterov`, the step is
    `g + momentum * velocity`, which looks ahead along the velocity.
    """

    _settings = ("momentum", "weight_decay", "nesterov")

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        momentum: float = 0,
        *,
        weight_decay: float = 0,
        nesterov: bool = False,
    ) -> None:
        self._configure(momentum, weight_decay, nesterov)
        super().__init__(params, lr)

    def _configure(self, momentum: float, weight_decay: float, nesterov: bool) -> None:
        momentum = setting("momentum", momentum)
        weight_decay = setting("weight_decay", weight_decay)
        if nesterov and not momentum:
            raise ValueError("nesterov=True needs a momentum above 0, such as momentum=0.9.")
        self.momentum, self.weight_decay, self.nesterov = momentum, weight_decay, bool(nesterov)

    def _initial_state(self, parameter: Tensor) -> dict[str, Tensor]:
        return {"velocity": _zeros_like(parameter)}

    def _update(self, p: Tensor, velocity: Tensor, g: Tensor, lr: Tensor) -> None:
        if self.weight_decay:
            g = g + self.weight_decay * p
        if self.momentum:
            velocity *= self.momentum
            velocity += g
            g = g + self.momentum * velocity if self.nesterov else velocity
        p -= lr * g

    def _equations(self) -> Equations:
        if not self.momentum:
            return [*_decayed(self.weight_decay), ("change", ["-lr * g"])]
        step = "(g + momentum * velocity)" if self.nesterov else "velocity"
        velocity = "velocity", ["momentum * velocity", "g"]
        return [*_decayed(self.weight_decay), velocity, ("change", [f"-lr * {step}"])]


class Adam(Optimizer):
    """Steps along the running mean of the gradient, over the root of its running mean square.

    `betas` are the decay rates of those two means (Kingma and Ba, 2015). `weight_decay` adds
    `weight_decay * p` to the gradient.
    """

    _settings = ("betas", "eps", "weight_decay")
    _decay_is_decoupled = False

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: Sequence[float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
    ) -> None:
        self._configure(betas, eps, weight_decay)
        super().__init__(params, lr)

    def _configure(self, betas: Sequence[float], eps: float, weight_decay: float) -> None:
        if np.shape(betas) != (2,):
            raise ValueError(f"betas must be two numbers, such as (0.9, 0.999), not {betas!r}.")
        pair = setting("betas[0]", betas[0], below=1), setting("betas[1]", betas[1], below=1)
        eps, weight_decay = setting("eps", eps), setting("weight_decay", weight_decay)
        self.betas, self.eps, self.weight_decay = pair, eps, weight_decay

    def _initial_state(self, parameter: Tensor) -> dict[str, Tensor]:
        # Each parameter counts its own steps, since a step with no gradient skips it.
        return {
            "step": tensor(0.0),
            "mean": _zeros_like(parameter),
            "mean_square": _zeros_like(parameter),
        }

    def _update(
        self, p: Tensor, step: Tensor, mean: Tensor, mean_square: Tensor, g: Tensor, lr: Tensor
    ) -> None:
        beta1, beta2 = self.betas
        if self.weight_decay and self._decay_is_decoupled:
            p *= 1 - lr * self.weight_decay
        elif self.weight_decay:
            g = g + self.weight_decay * p
        step += 1
        _move_towards(mean, beta1, g)
        _move_towards(mean_square, beta2, g, is_squared=True)
        # Both means start at 0. These undo that bias, worked out in float64 as betas lie near 1.
        size = lr / (1 - beta1**step).astype(p.dtype)
        scale = ((1 - beta2**step) ** -0.5).astype(p.dtype)
        # p -= size * mean / (sqrt(mean_square) * scale + eps), with two temporary arrays.
        change, root = size * mean, np.sqrt(mean_square)
        root *= scale
        root += self.eps
        change /= root
        p -= change

    def _figures(self) -> dict[str, Any]:
        figures = super()._figures()
        figures["beta1"], figures["beta2"] = figures.pop("betas", self.betas)
        return figures

    def _equations(self) -> Equations:
        shrinks = bool(self._decay_is_decoupled and self.weight_decay)
        return [
            *([] if shrinks else _decayed(self.weight_decay)),
            ("step", ["step", "1"]),
            ("mean", ["beta1 * mean", "(1 - beta1) * g"]),
            ("mean_square", ["beta2 * mean_square", "(1 - beta2) * g**2"]),
            ("corrected", ["mean / (1 - beta1**step)"]),
            ("scale", ["sqrt(mean_square / (1 - beta2**step))"]),
            ("change", ["-lr * corrected / (scale + eps)", *["-lr * weight_decay * w"] * shrinks]),
        ]


class AdamW(Adam):
    """`Adam` whose decay skips the running means: `p *= 1 - lr * weight_decay` before each step.

    So all weights shrink alike, whatever the size of their gradients (Loshchilov and Hutter, 2019).
    """

    _decay_is_decoupled = True

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: Sequence[float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
    ) -> None:
        super().__init__(params, lr, betas, eps, weight_decay)


class RMSprop(Optimizer):
    """Divides the gradient by the root of its running mean square, which decays at rate `alpha`.

    With `centered`, it divides by the running standard deviation. `momentum` acts on the quotient.
    """

    _settings = ("alpha", "eps", "weight_decay", "momentum", "centered")

    def __init__(
        self,
        params: Params,
        lr: float = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: float = 0,
        centered: bool = False,
    ) -> None:
        self._configure(alpha, eps, weight_decay, momentum, centered)
        super().__init__(params, lr)

    def _configure(
        self, alpha: float, eps: float, weight_decay: float, momentum: float, centered: bool
    ) -> None:
        alpha, eps = setting("alpha", alpha, below=1), setting("eps", eps)
        weight_decay = setting("weight_decay", weight_decay)
        self.momentum, self.centered = setting("momentum", momentum), bool(centered)
        self.alpha, self.eps, self.weight_decay = alpha, eps, weight_decay

    def _initial_state(self, parameter: Tensor) -> dict[str, Tensor]:
        return {name: _zeros_like(parameter) for name in ("mean", "mean_square", "velocity")}

    def _update(
        self, p: Tensor, mean: Tensor, mean_square: Tensor, velocity: Tensor, g: Tensor, lr: Tensor
    ) -> None:
        if self.weight_decay:
            g = g + self.weight_decay * p
        _move_towards(mean_square, self.alpha, g, is_squared=True)
        variance: Any = mean_square
        if self.centered:
            _move_towards(mean, self.alpha, g)
            variance = np.maximum(mean_square - mean * mean, 0)  # rounding can take it below 0
        g = g / (np.sqrt(variance) + self.eps)
        if self.momentum:
            velocity[...] = self.momentum * velocity + g
            g = velocity
        p -= lr * g

    def _equations(self) -> Equations:
        found = _decayed(self.weight_decay)
        found.append(("mean_square", ["alpha * mean_square", "(1 - alpha) * g**2"]))
        if self.centered:
            found.append(("mean", ["alpha * mean", "(1 - alpha) * g"]))
        step = f"g / (sqrt({'mean_square - mean**2' if self.centered else 'mean_square'}) + eps)"
        if not self.momentum:
            return [*found, ("change", [f"-lr * {step}"])]
        return [*found, ("velocity", ["momentum * velocity", step]), ("change", ["-lr * velocity"])]
