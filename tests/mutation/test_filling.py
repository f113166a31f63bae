"""Filling a large array in a loop keeps one version of it, and still gives the right gradients."""

import gc
import tracemalloc

import numpy as np
import pytest

import autograd_core as ag
from autograd_core._mutation import ownership


def decay(rate, shape):
    y = np.zeros_like(rate, shape=shape)
    y[0] = 1
    for i in range(shape[0] - 1):
        previous = y[i]
        y[i + 1] += previous * rate
    return y


@pytest.mark.parametrize("row", [(), (5,)])
def test_memory_is_linear(row):
    held = []
    for steps in (1000, 2000):
        rate = ag.tensor(0.999, requires_grad=True)
        gc.collect()  # empties Python's free lists, whose reused objects tracemalloc does not count
        tracemalloc.start()
        last = decay(rate, (steps + 1, *row))[-1].mean()
        held.append(tracemalloc.get_traced_memory()[0])
        tracemalloc.stop()
        last.backward()
        assert rate.grad.item() == pytest.approx(steps * 0.999 ** (steps - 1))
    assert held[1] < 2.2 * held[0]  # a copy for each write would make it nearly 4


def test_versions_that_other_operations_used_are_kept():
    def f(x):
        y = np.ones(600) * x
        y[0] = x**2
        squares, row = (y * y).sum(), y[:3]
        y[1] = x**3
        return squares + (row * row).sum()  # x**4 + 599 x**2 + x**4 + x**6 + x**2

    assert ag.grad(f)(2.0) == 8 * 8 + 1200 * 2 + 6 * 32
    assert ag.hessian(f)(2.0) == 24 * 4 + 1200 + 30 * 16
    assert ag.jit(ag.grad(f), "numpy")(2.0) == ag.jvp(f, (2.0,), (1.0,))[1] == ag.grad(f)(2.0)


def peak_bytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.skipif(not ownership.ENABLED, reason="without reference counts, every write copies")
def test_a_step_of_the_loop_makes_no_array_of_the_whole_size():
    x = ag.tensor(np.ones((100, 10_000)), requires_grad=True)
    y = np.zeros_like(x)
    y[0] = x[0]

    def fill():
        for i in range(3):
            previous = y[i]
            y[i + 1] = previous * x[i + 1]

    assert peak_bytes(fill) < x.size * 8 / 4
    assert peak_bytes(y[3].sum().backward) < 2.5 * x.size * 8  # the gradients of x and of y
    np.testing.assert_array_equal(x.grad.numpy().sum(1), [10_000] * 4 + [0] * 96)


@pytest.mark.parametrize("tracked", [False, True])
@pytest.mark.parametrize(
    "keep", [ag.Tensor.detach, ag.Tensor.copy, ag.tensor, lambda y: y.detach()[:2], np.square]
)
def test_a_write_changes_nothing_that_was_taken_before(tracked, keep):
    y = ag.tensor(np.ones(600), requires_grad=tracked) * 1
    y[0] = y[1] = 1
    kept = keep(y)
    y[0] = 5
    assert (kept[0].item(), y[0].item()) == (1, 5)


@pytest.mark.parametrize("seed", range(30))
def test_random_reads_and_writes_against_numpy_and_the_recorded_pass(seed):
    def f(x):
        rng, y, total = np.random.default_rng(seed), np.exp(x), 0
        rows = [y[0]]
        for _ in range(12):
            i, j, move = rng.integers(20), rng.integers(20), rng.integers(8)
            if move == 0:
                y[i] = np.sin(y[j]) * rows[-1]
            elif move == 1:
                y[i] += np.tanh(x[j])
            elif move == 2:
                y[i][j] = rows[0][i] * 2
            elif move == 3:
                y[1:] = y[:-1].copy()
            elif move == 4:
                y[:, [i, j]] = np.cos(y[:, :2])
            elif move == 5:
                total = total + np.mean(y * y)
            elif move == 6:
                rows.append(y[i])
            else:
                y[i, j] = 0.5
        return total + np.sin(y).sum() + sum(np.cos(row).sum() for row in rows)

    x, direction = np.random.default_rng(seed).normal(size=(2, 20, 30)) / 3
    value, gradient = ag.value_and_grad(f)(x)
    assert value == pytest.approx(f(x))
    np.testing.assert_allclose(gradient, ag.vmap(ag.grad(f))(x[None])[0], atol=1e-12)
    slope = (f(x + 1e-6 * direction) - f(x - 1e-6 * direction)) / 2e-6
    assert np.vdot(gradient, direction) == pytest.approx(slope, abs=1e-6)


@pytest.mark.parametrize(
    "key", [np.s_[1], np.s_[:, 1], np.s_[..., 1], np.s_[1, ::-1], np.s_[1, :, :5], np.s_[1, ::2]]
)
@pytest.mark.parametrize("flatten", [np.ravel, lambda x: x.reshape(-1)])
def test_a_slice_of_a_filled_tensor_is_a_view_exactly_when_numpys_is(key, flatten):
    def f(x):
        y = x * 1
        y[0, 0, 0] = 3
        flatten(y[key])[:] = 0
        return y

    x = np.ones((10, 10, 10))
    np.testing.assert_array_equal(f(ag.tensor(x, requires_grad=True)).numpy(), f(x))
