"""Where scikit-learn's descent differs from that of `optim` and `nn.fit`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

import autograd_core as ag
import optim

from .._fit.strategy import BatchLoss
from .._losses.reduction import Divisor


class Adam(optim.Adam):
    """Adds `eps` before the bias correction, and not after it."""

    def __init__(self, params: Sequence[ag.Tensor], betas: Sequence[float], eps: float) -> None:
        super().__init__(params, 0, betas, eps)
        self._rate = ag.tensor(0.0)  # `lr` as a tensor, which a compiled step can read
        state, names = self.state_tensors(), ("step", "mean", "mean_square")
        self._updated: list[Any] = [
            (p, *(state[f"{i}.{x}"] for x in names)) for i, p in enumerate(params)
        ]

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        super().load_state_dict(state_dict)
        self._rate[...] = self.lr

    def step(self) -> None:
        for written in self._updated:
            ag.update(self._rule, written, written[0].grad, self._rate)

    def _rule(self, p: Any, step: Any, mean: Any, mean_square: Any, g: Any, lr: Any) -> None:
        beta1, beta2 = self.betas
        step += 1
        mean[...] = beta1 * mean + (1 - beta1) * g
        mean_square[...] = beta2 * mean_square + (1 - beta2) * g * g
        size = (lr * np.sqrt(1 - beta2**step) / (1 - beta1**step)).astype(p.dtype)
        p -= size * mean / (np.sqrt(mean_square) + self.eps)


def set_rate(sgd: optim.Optimizer, lr: float) -> None:
    """Change the rate for new gradients only. Those in the velocity keep the rate that they had."""
    for velocity in sgd.state_tensors().values() if lr else ():
        velocity *= sgd.lr / lr
    sgd.lr = lr


class ReportedLoss(BatchLoss):
    """Counts each batch by its rows in the loss of an epoch, whatever their weights."""

    def compute_gradients(self, *batch: Any) -> tuple[ag.Tensor, Divisor]:
        return super().compute_gradients(*batch)[0], Divisor(len(batch[1]), len(batch[1]))
