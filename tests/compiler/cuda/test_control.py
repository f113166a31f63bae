"""Loops and branches in CUDA."""

import numpy as np
import pytest

import autograd_core as ag

from ..support import assert_same

X = np.random.default_rng(0).normal(size=(9, 600))


def scanned(x, reverse=False):
    def inner(h, row):
        return np.roll(np.sin(h), 1) + row, h.sum()

    def outer(h, row):
        h, sums = ag.scan(inner, h * row, x[:8], reverse=reverse)
        return h / 4, sums

    last, sums = ag.scan(outer, x[0], x[:3])
    return last.sum() + np.cos(sums).sum()


def doubled(x):
    return ag.while_loop(lambda x: np.sum(x * x) < 1e6, lambda x: np.roll(x, 1) * 1.5, x).sum()


def branched(x):
    def step(total, row):
        return ag.cond(row.sum() > 0, lambda: total + np.sin(row), lambda: total * row), None

    return ag.scan(step, x[0], x)[0].sum()


def sorted_inside(x):
    return ag.scan(lambda h, row: (np.sort(h * row), h[0]), x[0], x)[1].sum()


@pytest.mark.parametrize(
    "f", [scanned, lambda x: scanned(x, reverse=True), doubled, branched, sorted_inside]
)
def test_values_and_gradients(cuda, f):
    f = ag.value_and_grad(f)
    compiled = ag.jit(f, "cuda")
    for x in X, -X, 99 * X:
        assert_same(compiled(x), f(x), 1e-10)
    assert cuda


def test_a_bad_index_in_a_loop_changes_nothing(cuda):
    total = ag.tensor(np.zeros(600))

    def step(x, rows):
        total[...] = ag.scan(lambda h, row: (h + x[row], None), total, rows)[0]

    step = ag.jit(step, "cuda")
    step(X, np.array([1, 2, 3]))
    with pytest.raises(IndexError, match="index 20 is out of bounds"):
        step(X, np.array([1, 20, 30]))
    assert_same([total], [X[1:4].sum(0)])
