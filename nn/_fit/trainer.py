"""`Trainer`: the training and evaluation steps of a model, which later calls of `fit` reuse."""

from __future__ import annotations

import functools
from typing import Any

import optim

from .._saving.checkpoint import group_of
from .batch_loop import BatchLoop
from .data_parallel import DataParallelStrategy
from .strategy import Strategy

_MOST_KEPT = 4  # for each optimizer


class Trainer:
    """`training` passes over data and updates the weights, and `evaluation` only measures."""

    def __init__(self, strategy: Strategy, max_grad_norm: float | None, compiled: bool) -> None:
        self.strategy, self.settings = strategy, (max_grad_norm, compiled)
        optimizer, batch_loss = strategy.optimizer, strategy.batch_loss

        def update(*batch: Any) -> Any:
            optimizer.zero_grad()
            measured = batch_loss.compute_gradients(*batch)
            if max_grad_norm is not None:
                optim.clip_grad_norm(optimizer.params, max_grad_norm)
            optimizer.step()
            return measured

        self.training = BatchLoop(update, strategy, compiled)
        self.evaluation = BatchLoop(batch_loss.evaluate, strategy, compiled)


def trainer_for(
    model: Any, loss: Any, optimizer: Any, max_grad_norm: float | None, compiled: bool
) -> Trainer:
    """The trainer of an earlier fit with the same arguments, or a new one."""
    kept: list[Trainer] = getattr(optimizer, "compiled_steps", [])
    wanted, settings = (_identity(model), _identity(loss), id(optimizer)), (max_grad_norm, compiled)
    for trainer in kept:
        old = trainer.strategy
        found = _identity(old.model), _identity(old.loss), id(old.optimizer)
        if found == wanted and trainer.settings == settings:
            return trainer
    kind = Strategy if group_of(optimizer).size == 1 else DataParallelStrategy
    trainer = Trainer(kind(model, loss, optimizer), max_grad_norm, compiled)
    kept[:] = [trainer, *kept[: _MOST_KEPT - 1]]
    return trainer


def _identity(function: Any) -> Any:
    """A key that is equal for a partial, a method or a lambda that is made anew for each call."""
    if isinstance(function, functools.partial):
        keywords = {name: id(value) for name, value in function.keywords.items()}
        return _identity(function.func), list(map(id, function.args)), keywords
    if hasattr(function, "__func__"):
        return id(function.__func__), id(function.__self__)
    if getattr(function, "__name__", None) == "<lambda>":
        parts = function.__code__, function.__globals__, function.__kwdefaults__
        captured = *(function.__closure__ or ()), *(function.__defaults__ or ())
        return list(map(id, (*parts, *captured)))
    return id(function)
