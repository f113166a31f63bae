"""The random training steps of test_random_graphs.py, with complex weights and functions."""

import numpy as np
import pytest

import autograd_core as ag

from . import test_random_graphs as real_graphs
from .test_random_graphs import LENGTHS, axis_of, partner, some_slices

pytestmark = pytest.mark.compiled

IN_ONE_PROGRAM = 5
PROGRAMS = range(0, max(real_graphs.GRAPHS // 10, 1), IN_ONE_PROGRAM)


def product(rng, x, pool, index):
    y = partner(rng, x, pool) + x
    y = (y, y.conj(), y.real)[rng.integers(3)]
    return (x @ y.mT if x.ndim > 1 else x @ y) / x.shape[-1]


def written(rng, x, pool, index):
    x, key = x + 0j, some_slices(rng, x) if rng.random() < 0.5 else index % len(x)
    x[key] = x[key].imag * pool[0].mean()
    return x


def looped(rng, x, pool, index):
    def step(state, row):
        state = ag.cond(index[0] > 5, lambda: state * 0.5j + row, lambda: state.conj() - row)
        return state, state * row

    return ag.scan(step, x[0] + 0j, x)[1] / len(x)


MOVES = [
    *(real_graphs.stencil, real_graphs.restacked, product, written, looped),
    lambda rng, x, pool, index: x * partner(rng, x, pool),
    lambda rng, x, pool, index: x.conj() - 0.5j * partner(rng, x, pool),
    lambda rng, x, pool, index: x / (1j + np.square(abs(partner(rng, x, pool)))),
    lambda rng, x, pool, index: np.exp(1j * x.real) * x.imag,
    lambda rng, x, pool, index: np.sqrt(2 + 1j * np.roll(x.imag, 1, axis_of(rng, x))),
    lambda rng, x, pool, index: np.where(np.arange(x.shape[-1]) % 3 == index[0] % 3, x.real, x**2),
    lambda rng, x, pool, index: x.mean(axis_of(rng, x), keepdims=bool(rng.integers(2))),
    lambda rng, x, pool, index: x.cumsum(axis_of(rng, x)) / max(x.shape),
    lambda rng, x, pool, index: x.transpose(rng.permutation(x.ndim).tolist()),
    lambda rng, x, pool, index: x.reshape(rng.permutation(x.shape).tolist()),
    lambda rng, x, pool, index: x[some_slices(rng, x)],
    lambda rng, x, pool, index: np.take(x, index % min(x.shape) - 1, axis_of(rng, x)),
    lambda rng, x, pool, index: np.concatenate([x, x.real], axis_of(rng, x)),
]


class Step:
    def __init__(self, seed):
        self.seed, rng = seed, np.random.default_rng(seed)
        dtype = rng.choice([np.complex64, np.complex128])
        shape = rng.choice(LENGTHS, rng.integers(1, 4))
        shapes = [shape, np.where(rng.random(len(shape)) < 0.5, 1, shape)]
        self.weights = [
            ag.tensor(rng.uniform(-0.7, 0.7, (*s, 2)) @ [1, 1j], dtype, True) for s in shapes
        ]

    def __call__(self, index):
        rng, pool = np.random.default_rng([self.seed, 1]), list(self.weights)
        for _ in range(rng.integers(1, 5)):
            x = np.atleast_1d(pool[-1] if pool[2:] else pool[0])
            pool.append(MOVES[rng.integers(len(MOVES))](rng, x, pool, index))
        result = pool[-1].copy()
        for weight in self.weights:
            weight.grad = None
        (result.real * (1 + result.imag)).mean().backward()
        with ag.no_grad():
            for weight in self.weights:
                if weight.grad is not None:
                    weight -= 0.1 * weight.grad
            if rng.random() < 0.3:  # each part of the new state comes from the other
                self.weights[0][...] = 1j * np.roll(self.weights[0], rng.integers(2), -1)
        return result


@pytest.mark.parametrize("first", PROGRAMS)
def test_back_ends_agree(first, monkeypatch, backends=("numpy", "c")):
    monkeypatch.setattr(real_graphs, "Step", Step)
    monkeypatch.setattr(real_graphs, "IN_ONE_PROGRAM", IN_ONE_PROGRAM)
    real_graphs.test_back_ends_agree(first, backends)
