"""What is measured. Every contender starts from these weights and this data."""

from __future__ import annotations

import ast
import functools
import inspect
import re
from collections.abc import Callable
from itertools import pairwise
from types import SimpleNamespace
from typing import Any, NamedTuple

import models
import numpy as np
import programs

RATE, MOMENTUM = 0.01, 0.9
BATCHES_IN_EPOCH = 200
SIMULATION_STEPS = 1000
SCALAR_ROUNDS = 700  # of five operations each

# Layer sizes and batch size.
NETWORKS = {
    "encoder": ((8, 3, 8), 8),
    "faces": ((960, 3, 4), 1),
    "digits": ((64, 32, 10), 32),
    "mnist": ((784, 128, 10), 64),
    "deep": ((784, 1000, 500, 250, 10), 100),
    "odd": ((301, 77, 53, 7), 37),  # with tanh, squared error and Adam
    "mnist, batch ×10": ((784, 128, 10), 640),
    "mnist, width ×10": ((784, 1280, 10), 64),
}
SMALL, LARGE = ("encoder", "faces", "digits"), ("mnist", "deep")


class Task(NamedTuple):
    """`once` does the work and gives a result. `read` waits for it and makes it one number."""

    once: Callable[[], Any]
    read: Callable[[Any], Any] = float


def _layers(shapes: list[tuple[int, ...]]) -> list[tuple[Any, Any]]:
    rng = np.random.default_rng(0)
    weights = [rng.uniform(-1, 1, shape) / np.prod(shape[1:]) ** 0.5 for shape in shapes]
    return [(w.astype(np.float32), np.zeros(len(w), np.float32)) for w in weights]


def _examples(shape: tuple[int, ...], classes: int) -> tuple[Any, Any]:
    rng = np.random.default_rng(1)
    return rng.random(shape, np.float32), rng.integers(0, classes, shape[0])


def network(name: str, batches: int = 1) -> tuple[list[tuple[Any, Any]], Any, Any]:
    """Weights (out, in) and biases, inputs, and targets."""
    if name == "conv":
        return _layers([(8, 1, 5, 5), (16, 8, 5, 5), (10, 256)]), *_examples((64, 1, 28, 28), 10)
    sizes, batch = NETWORKS[name]
    x, y = _examples((batch * batches, sizes[0]), sizes[-1])
    y = np.eye(sizes[-1], dtype=np.float32)[y] if name == "odd" else y
    return _layers([(after, before) for before, after in pairwise(sizes)]), x, y


def scalar_graph(a: Any, b: Any, activation: Callable[[Any], Any], rounds: int) -> Any:
    total = a
    for _ in range(rounds):
        total = activation(total * a + b) + total * 0.5
    return total


def pendulum_step(
    state: tuple[Any, Any], friction: Any, sin: Callable[[Any], Any]
) -> tuple[Any, Any]:
    angle, speed = state
    speed = speed - 0.01 * (sin(angle) + friction * speed)
    return angle + 0.01 * speed, speed


def pendulums() -> tuple[Any, Any]:
    """The starting angles and the friction of eight pendulums."""
    return np.linspace(0.1, 2, 8, dtype=np.float32), np.full(8, 0.2, np.float32)


def simulate(friction: Any, angle: Any, sin: Callable[[Any], Any]) -> Any:
    state = angle, angle * 0
    for _ in range(SIMULATION_STEPS):
        state = pendulum_step(state, friction, sin)
    return (state[0] ** 2).sum()


def diffuse(u: Any, steps: int) -> Any:
    """The heat equation by a five-point stencil, whose derivative rules read no value."""
    for _ in range(steps):
        around = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1]
        u = u + 0.1 * np.pad(around, 1)
    return (u**2).sum()


def digits_problem(defaults: bool) -> tuple[Any, Any, dict[str, Any]]:
    from sklearn.datasets import load_digits

    x, y = load_digits(return_X_y=True)
    settings = {"hidden_layer_sizes": (32,), "activation": "logistic", "solver": "sgd"}
    settings |= {"batch_size": 32, "learning_rate_init": 0.1, "max_iter": 30, "random_state": 0}
    settings = {"max_iter": 30, "random_state": 0} if defaults else settings
    return (x / 16).astype(np.float32), y, settings | {"n_iter_no_change": 30}


def settings_of(case: str, makers: list[Any], skipped: int, **more: Any) -> dict[str, Any]:
    """All the settings of a case such as `wave:n=127,steps=5`, but for its first `skipped`."""
    name, _, changes = case.partition(":")
    known = {maker.__name__: maker for maker in makers}
    if name not in known:
        raise ValueError(f"there is no {name!r}; choose from {', '.join(known)}")
    parameters = list(inspect.signature(known[name]).parameters.values())[skipped:]
    settings = {parameter.name: parameter.default for parameter in parameters} | more
    for change in filter(None, re.split(r",(?=\w+=)", changes)):
        key, _, value = change.partition("=")
        if key not in settings or not value:
            raise ValueError(f"{name} takes SIZE=N for {', '.join(settings)}, not {change!r}")
        settings[key] = value if isinstance(settings[key], str) else ast.literal_eval(value)
    return settings


def sizes(case: str) -> dict[str, Any]:
    """All the settings of a whole program."""
    return settings_of(case, programs.PROGRAMS, skipped=2, checkpoint=False)


def model(case: str, nn: Any, tensor: Any) -> tuple[Any, Any, Any]:
    """A network of models.py with the same weights in every library, its input and its labels."""
    maker = getattr(models, case.partition(":")[0])
    network, x, y = maker(nn, **settings_of(case, models.MODELS, skipped=1))
    rng, weights = np.random.default_rng(0), network.state_dict()
    for key, old in weights.items():
        shape = tuple(old.shape)
        if len(shape) > 1 or "bias" in key:
            bound = np.prod(shape[1:] or shape) ** -0.5
            weights[key] = tensor(rng.uniform(-bound, bound, shape).astype(np.float32))
    network.load_state_dict(weights)
    return network, x, y


def program(case: str, namespace: Any, library: Any, scan: Any) -> tuple[Any, tuple[Any, ...]]:
    """The function and its arguments. `scan` is called with the case's `checkpoint`."""
    settings = sizes(case)
    ad = SimpleNamespace(
        grad=library.grad,
        jacobian=library.jacobian,
        vmap=library.vmap,
        scan=functools.partial(scan, checkpoint=settings.pop("checkpoint")),
    )
    return getattr(programs, case.partition(":")[0])(namespace, ad, **settings)


def listed(result: Any) -> list[tuple[Any, str]]:
    """The values and dtype of each array in a result, in an order that both libraries share."""
    if isinstance(result, dict):
        result = [result[key] for key in sorted(result)]
    if isinstance(result, list | tuple):
        return [array for part in result for array in listed(part)]
    return [(result.tolist(), result.dtype.name)]
