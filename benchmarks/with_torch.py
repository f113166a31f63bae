"""The workloads in PyTorch, eager and under `torch.compile`, with the data already in tensors."""

from __future__ import annotations

from typing import Any

import torch
import workloads
from torch import nn
from workloads import Task


def _model(name: str, layers: list[tuple[Any, Any]]) -> nn.Module:
    if name == "conv":
        first, second = (
            [nn.Conv2d(*io, 5), nn.ReLU(), nn.MaxPool2d(2)] for io in [(1, 8), (8, 16)]
        )
        model = nn.Sequential(*first, *second, nn.Flatten(), nn.Linear(256, 10))
    else:
        activation = nn.Tanh if name == "odd" else nn.Sigmoid
        pairs = [(nn.Linear(*w.shape[::-1]), activation()) for w, _ in layers]
        model = nn.Sequential(*[layer for pair in pairs for layer in pair][:-1])
    tensors = (torch.tensor(array) for layer in layers for array in layer)
    model.load_state_dict(dict(zip(model.state_dict(), tensors, strict=True)))
    return model.to(memory_format=torch.channels_last) if name == "conv" else model


def eager_step(name: str, compiled: bool = False) -> Task:
    layers, x, y = workloads.network(name)
    model, x, y = _model(name, layers), torch.tensor(x), torch.tensor(y)
    if name == "odd":
        loss_of, optimizer = (
            nn.functional.mse_loss,
            torch.optim.Adam(model.parameters(), fused=True),
        )
    else:
        loss_of = nn.functional.cross_entropy
        optimizer = torch.optim.SGD(
            model.parameters(), workloads.RATE, workloads.MOMENTUM, fused=True
        )

    def forward() -> Any:
        return loss_of(model(x), y)

    return _training(torch.compile(forward, dynamic=False) if compiled else forward, optimizer)


def _training(forward: Any, optimizer: Any) -> Task:
    def once() -> Any:
        optimizer.zero_grad()
        loss = forward()
        loss.backward()
        optimizer.step()
        return loss

    return Task(once, torch.Tensor.item)


def model(case: str, is_channels_last: bool = False) -> Task:
    network, x, y = workloads.model(case, nn, torch.tensor)
    x, y = torch.tensor(x), torch.tensor(y)
    if is_channels_last:
        network, x = (each.to(memory_format=torch.channels_last) for each in (network, x))
    optimizer = torch.optim.AdamW(network.parameters(), 0.001, fused=True)
    return _training(lambda: nn.functional.cross_entropy(network(x), y), optimizer)


def step(name: str) -> Task:
    """Forward and backward are compiled; the optimizer is already one fused kernel."""
    torch.compiler.reset()
    return eager_step(name, compiled=True)


def scalars(rounds: int) -> Task:
    def once() -> Any:
        a, b = (torch.tensor(x, dtype=torch.float64, requires_grad=True) for x in (0.3, 0.1))
        workloads.scalar_graph(a, b, torch.relu, rounds).backward()
        return a.grad

    return Task(once)
