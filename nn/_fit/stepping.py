"""`nn.step_through`: the first few updates of a training run, in the stepper."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import autograd_core as ag

from .._arguments import integer
from .._layers.modes import Modes
from .inputs import with_each
from .strategy import Strategy


def step_through(
    model: Callable[..., Any],
    loss: Callable[..., Any],
    optimizer: Any,
    data: Any,
    updates: int = 3,
    *,
    batch_size: int | None = None,
    **options: Any,
) -> Any:
    """Play whole updates: the forward pass, the backward pass, and each weight's change.

    The first four arguments are those of `nn.fit`, and `options` those of `ag.step_through`. Each
    update takes the next `batch_size` rows in their order, or by default all of them. The model,
    the optimizer and the random streams are left as they were.

    >>> import numpy as np, nn, optim
    >>> model = nn.Linear(2, 1)
    >>> optimizer = optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    >>> data = np.ones((4, 2)), np.zeros((4, 1))
    >>> print(nn.step_through(model, nn.mse_loss, optimizer, data).steps[-1])
    bias ← bias − 0.1 · velocity
    """
    if batch_size is not None:
        batch_size = integer(batch_size, "batch_size")
    strategy = Strategy(model, loss, optimizer)
    remaining: Iterator[list[Any]] | None = None

    def batches(given: Any) -> Iterator[list[Any]]:
        source = strategy.source(given, "data", batch_size)
        while True:
            for part in source.parts():
                for rows in (rows for group in part.split(batch_size) for rows in group):
                    yield part.take(rows)

    def compute_loss() -> ag.Tensor:
        # The data is first read in here, so that a loader's shuffling is taken back too.
        nonlocal remaining
        remaining = remaining or batches(data)
        x, *targets = with_each(ag.as_tensor, next(remaining))
        if isinstance(x, ag.Tensor):
            x.named("x")
        return strategy.batch_loss(x, *targets)

    with Modes(strategy.modules().values()) as modes:
        modes.train(True)
        return ag.step_through_updates(compute_loss, strategy.update_rule(), updates, **options)
