"""The workloads as a user of this library writes them: NumPy arrays in, the loss out."""

from __future__ import annotations

import time
import warnings
from typing import Any

import numpy as np
import workloads
from workloads import Task

import autograd_core as ag
import nn
import optim


def _training(name: str, layers: list[tuple[Any, Any]]) -> tuple[Any, Any, Any]:
    if name == "conv":
        first, second = (
            [nn.Conv2d(*io, 5), nn.ReLU(), nn.MaxPool2d(2)] for io in [(1, 8), (8, 16)]
        )
        model = nn.Sequential(*first, *second, nn.Flatten(), nn.Linear(256, 10))
    else:
        model = nn.MLP(workloads.NETWORKS[name][0], nn.Tanh if name == "odd" else nn.Sigmoid)
    arrays = (array for layer in layers for array in layer)
    model.load_state_dict(dict(zip(model.state_dict(), arrays, strict=True)))
    if name == "odd":
        return model, nn.mse_loss, optim.Adam(model.parameters())
    return (
        model,
        nn.cross_entropy,
        optim.SGD(model.parameters(), workloads.RATE, workloads.MOMENTUM),
    )


def _step(model: Any, loss_of: Any, optimizer: Any) -> Any:
    def train(x: Any, y: Any) -> Any:
        optimizer.zero_grad()
        loss = loss_of(model(x), y)
        loss.backward()
        optimizer.step()
        return loss

    return train


def model(case: str, compiled: bool = True) -> Task:
    network, x, y = workloads.model(case, nn, np.asarray)
    train = _step(network, nn.cross_entropy, optim.AdamW(network.parameters(), 0.001))
    run = ag.jit(train, "c") if compiled else train
    return Task(lambda: run(x, y), ag.Tensor.item)


def step(name: str, compiled: bool = True, is_guarded: bool = True) -> Task:
    layers, x, y = workloads.network(name)
    train = _step(*_training(name, layers))

    def train_and_read_clock(x: Any, y: Any) -> Any:
        time.time()
        return train(x, y)

    run = ag.jit(train if is_guarded else train_and_read_clock, "c") if compiled else train
    return Task(lambda: run(x, y), ag.Tensor.item)


def eager_step(name: str) -> Task:
    return step(name, compiled=False)


def epoch(name: str, shuffle: bool = True) -> Task:
    layers, x, y = workloads.network(name, workloads.BATCHES_IN_EPOCH)
    training, batch = _training(name, layers), workloads.NETWORKS[name][1]
    return Task(
        lambda: nn.fit(
            *training, (x, y), epochs=1, batch_size=batch, shuffle=shuffle, progress=False
        ),
        lambda history: history.train_loss[-1],
    )


def estimator(defaults: bool) -> Task:
    warnings.simplefilter("ignore")  # it is not meant to converge
    x, y, settings = workloads.digits_problem(defaults)
    return Task(lambda: nn.estimators.MLPClassifier(**settings).fit(x, y), lambda m: m.score(x, y))


def scalars(rounds: int) -> Task:
    def once() -> Any:
        a, b = ag.tensor(0.3, requires_grad=True), ag.tensor(0.1, requires_grad=True)
        workloads.scalar_graph(a, b, ag.relu, rounds).backward()
        return a.grad

    return Task(once)


def compiled_scalars(rounds: int) -> Task:
    f = ag.jit(ag.grad(lambda a, b: workloads.scalar_graph(a, b, ag.relu, rounds), (0, 1)), "c")
    return Task(lambda: f(0.3, 0.1)[0])


def simulation() -> Task:
    f = ag.jit(ag.grad(lambda friction, angle: workloads.simulate(friction, angle, np.sin)), "c")
    angle, friction = workloads.pendulums()
    return Task(lambda: f(friction, angle), lambda g: float(g.sum()))


def stencil(compiled: bool, steps: int) -> Task:
    f, start = ag.grad(workloads.diffuse), np.random.default_rng(0).normal(size=(100, 100))
    f = ag.jit(f, "c") if compiled else f
    return Task(lambda: f(start, steps), lambda g: float(abs(g).sum()))


def per_example() -> Task:
    layers, x, y = workloads.network("digits")

    def loss(layers: Any, x: Any, y: Any) -> Any:
        (w1, b1), (w2, b2) = layers
        return -ag.log_softmax(w2 @ ag.sigmoid(w1 @ x + b1) + b2)[y]

    f = ag.jit(ag.vmap(ag.grad(loss), (None, 0, 0)), "c")
    return Task(lambda: f(layers, x, y), lambda g: float(abs(g[0][0]).sum()))


def program(case: str) -> Task:
    f, args = workloads.program(case, np, ag, lambda *args, **options: ag.scan(*args, **options))
    compiled = ag.jit(f)
    return Task(lambda: compiled(*args), workloads.listed)
