"""The workloads in JAX's best form: data on the device, state donated, loops as `lax.scan`."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import workloads
from workloads import Task


def _dense(layers: Any, x: Any, activation: Any) -> Any:
    for weight, bias in layers[:-1]:
        x = activation(x @ weight + bias)
    return x @ layers[-1][0] + layers[-1][1]


def _convolutional(layers: Any, x: Any) -> Any:
    for weight, bias in layers[:2]:
        order = ("NHWC", "HWIO", "NHWC")
        x = jax.lax.conv_general_dilated(x, weight, (1, 1), "VALID", dimension_numbers=order)
        n, height, width, channels = x.shape
        x = jax.nn.relu(x + bias).reshape(n, height // 2, 2, width // 2, 2, channels).max((2, 4))
    return x.transpose(0, 3, 1, 2).reshape(len(x), -1) @ layers[2][0] + layers[2][1]


def _training(name: str, batches: int = 1) -> tuple[Any, Any, Any, Any]:
    layers, x, y = workloads.network(name, batches)
    layers = [
        (jnp.array(w.T if w.ndim == 2 else w.transpose(2, 3, 1, 0)), jnp.array(b))
        for w, b in layers
    ]
    x = x.transpose(0, 2, 3, 1) if name == "conv" else x

    def loss(layers: Any, x: Any, y: Any) -> Any:
        if name == "odd":
            return jnp.mean((_dense(layers, x, jnp.tanh) - y) ** 2)
        z = _convolutional(layers, x) if name == "conv" else _dense(layers, x, jax.nn.sigmoid)
        return -jnp.take_along_axis(jax.nn.log_softmax(z), y[:, None], 1).mean()

    def momentum(state: Any, batch: Any) -> Any:
        value, g = jax.value_and_grad(loss)(state[0], *batch)
        v = jax.tree.map(lambda v, g: workloads.MOMENTUM * v + g, state[1], g)
        return (jax.tree.map(lambda w, v: w - workloads.RATE * v, state[0], v), v), value

    def adam(state: Any, batch: Any) -> Any:
        value, g = jax.value_and_grad(loss)(state[0], *batch)
        m = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, state[1], g)
        v = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, state[2], g)
        t = state[3] + 1
        size, scale = 1e-3 / (1 - 0.9**t), (1 - 0.999**t) ** -0.5
        w = jax.tree.map(lambda w, m, v: w - size * m / (v**0.5 * scale + 1e-8), state[0], m, v)
        return (w, m, v, t), value

    zeros = [jax.tree.map(jnp.zeros_like, layers) for _ in range(2)]
    state = (layers, *zeros, jnp.zeros(())) if name == "odd" else (layers, zeros[0])
    return adam if name == "odd" else momentum, state, jnp.array(x), jnp.array(y)


def _stateful(update: Any, state: Any, batch: Any) -> Task:
    compiled = jax.jit(update, donate_argnums=0)

    def once() -> Any:
        nonlocal state
        state, loss = compiled(state, batch)
        return loss

    return Task(once, lambda loss: float(jax.device_get(loss).mean()))


def step(name: str) -> Task:
    update, state, x, y = _training(name)
    return _stateful(update, state, (x, y))


def epoch(name: str, shuffle: bool = False) -> Task:
    """The batches are cut beforehand and never shuffled, which costs JAX nothing."""
    count = workloads.BATCHES_IN_EPOCH
    update, state, x, y = _training(name, count)
    batches = x.reshape(count, -1, x.shape[1]), y.reshape(count, -1)
    return _stateful(lambda state, batches: jax.lax.scan(update, state, batches), state, batches)


def _gradient_of(f: Any) -> Task:
    compiled, (angle, friction) = jax.jit(jax.grad(f)), map(jnp.array, workloads.pendulums())
    return Task(lambda: compiled(friction, angle), lambda g: float(jax.device_get(g).sum()))


def simulation() -> Task:
    def scanned(friction: Any, angle: Any) -> Any:
        def advance(state: Any, _: None) -> Any:
            return workloads.pendulum_step(state, friction, jnp.sin), None

        state, _ = jax.lax.scan(advance, (angle, angle * 0), length=workloads.SIMULATION_STEPS)
        return (state[0] ** 2).sum()

    return _gradient_of(scanned)


def unrolled_simulation() -> Task:
    return _gradient_of(lambda friction, angle: workloads.simulate(friction, angle, jnp.sin))


def per_example() -> Task:
    layers, x, y = jax.tree.map(jnp.array, workloads.network("digits"))

    def loss(layers: Any, x: Any, y: Any) -> Any:
        (w1, b1), (w2, b2) = layers
        return -jax.nn.log_softmax(w2 @ jax.nn.sigmoid(w1 @ x + b1) + b2)[y]

    f = jax.jit(jax.vmap(jax.grad(loss), (None, 0, 0)))
    return Task(lambda: f(layers, x, y), lambda g: float(abs(jax.device_get(g[0][0])).sum()))


def program(case: str) -> Task:
    """Needs a process of its own, as the precision is set for all of JAX."""

    def scan(f: Any, *args: Any, checkpoint: bool, **options: Any) -> Any:
        return jax.lax.scan(jax.checkpoint(f) if checkpoint else f, *args, **options)

    f, args = workloads.program(case, jnp, jax, scan)
    jax.config.update("jax_enable_x64", any(a.dtype == "float64" for a in jax.tree.leaves(args)))
    compiled, args = jax.jit(f), jax.block_until_ready(jax.device_put(args))
    return Task(lambda: compiled(*args), workloads.listed)
