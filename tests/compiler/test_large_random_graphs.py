"""Seeded random gradients of arrays that are large enough for blocks, threads and recomputing.

`RANDOM_GRAPHS=1000` runs more of them.
"""

import math
import os

import numpy as np
import pytest

import autograd_core as ag

from . import test_random_graphs as small

IN_ONE_PROGRAM = 4
PROGRAMS = range(0, int(os.environ.get("RANDOM_GRAPHS", 8)), IN_ONE_PROGRAM)
SHAPES = [(1009, 37), (320, 128), (16, 40, 64), (9, 21, 22, 10), (12, 14, 14, 16), (67, 3, 201)]


def some_axes(rng, x):
    return tuple(sorted({small.axis_of(rng, x) for _ in range(x.ndim)}))


def standardized(rng, x, pool, index):
    axes = [(x.ndim - 1,), tuple(range(x.ndim - 1)), some_axes(rng, x)][rng.integers(3)]
    x = x - x.mean(axes, keepdims=True)
    return x / np.sqrt((x * x).mean(axes, keepdims=True) + 0.5) * small.partner(rng, x, pool)


def in_another_shape(rng, x, pool, index):
    """Work on joined or moved axes, and go back."""
    if rng.random() < 0.5:
        y = x.reshape(math.prod(x.shape[: small.axis_of(rng, x)]), -1)
        return (np.sin(y) - y.mean(small.axis_of(rng, y), keepdims=True)).reshape(x.shape) + x
    axes = rng.permutation(x.ndim)
    y = x.transpose(axes.tolist())
    return (y * y.mean(some_axes(rng, y), keepdims=True)).transpose(np.argsort(axes).tolist()) - x


def attended(rng, x, pool, index):
    if x.ndim < 3 or x.shape[-2] > 64:
        return x + np.cos(x)
    return ag.softmax(x @ np.cos(x).mT / x.shape[-1], -1) @ x


MOVES = [
    *[standardized, in_another_shape] * 3,
    attended,
    small.rolled,
    small.stencil,
    small.gated,
    small.written,
    lambda rng, x, pool, index: x * small.partner(rng, x, pool) + small.partner(rng, x, pool),
    lambda rng, x, pool, index: ag.softmax(x, -1) * x.shape[-1] / 4,
    lambda rng, x, pool, index: x - ag.logsumexp(x, small.axis_of(rng, x), keepdims=True) / 8,
    lambda rng, x, pool, index: x.transpose(rng.permutation(x.ndim).tolist()),
    lambda rng, x, pool, index: x.reshape(rng.permutation(x.shape).tolist()),
    lambda rng, x, pool, index: x * x.mT.mean() + x[::-1],
]


class Step:
    """`is_exact` computes in float64, from the same numbers."""

    def __init__(self, seed, is_exact=False):
        self.seed, rng = seed, np.random.default_rng(seed)
        self.dtype, shape = rng.choice([np.float32, np.float64]), SHAPES[rng.integers(len(SHAPES))]
        shapes = [shape, shape[-1:], np.where(rng.random(len(shape)) < 0.5, 1, shape)]
        arrays = [rng.uniform(-1, 1, dims).astype(self.dtype) for dims in shapes]
        self.weights = [ag.tensor(x, float if is_exact else self.dtype, True) for x in arrays]

    def __call__(self, index):
        rng, pool = np.random.default_rng([self.seed, 1]), list(self.weights)
        x = pool[0] * pool[1] + pool[2]
        for _ in range(rng.integers(2, 5)):
            x = MOVES[rng.integers(len(MOVES))](rng, x, pool, index)
            pool.append(x)
        for weight in self.weights:
            weight.grad = None
        np.sin(x).sum().backward()
        with ag.no_grad():
            for weight in self.weights:
                weight -= weight.grad * (0.1 * weight.size / x.size)
        return [x.copy(), *self.weights, *(weight.grad for weight in self.weights)]


def outcomes(seeds, backend):
    steps = [Step(seed, is_exact=backend is None) for seed in seeds]

    def run(index):
        return [step(index) for step in steps]

    found = (ag.jit(run, backend) if backend else run)(ag.tensor([7, 2, 30]))
    return [[tensor.numpy() for tensor in tensors] for tensors in found]


@pytest.mark.parametrize("first", PROGRAMS)
def test_compiled_code_agrees_with_eager(first, monkeypatch):
    monkeypatch.setattr("autograd_core._compiler.backends.c.source.thread_count", lambda: 3)
    seeds = range(first, first + IN_ONE_PROGRAM)
    for seed, *both in zip(seeds, outcomes(seeds, "c"), outcomes(seeds, None), strict=True):
        for got, wanted in zip(*both, strict=True):
            terms = both[0][0].size / got.size  # whose errors add up in each element
            bound = 100 * np.finfo(got.dtype).eps * max(abs(wanted).max(), terms)
            np.testing.assert_allclose(got, wanted, 0, bound, err_msg=f"{seed=}")
