"""Work that the compiler moves out of loops, and loops that it splits along their batch."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import autograd_core as ag
from autograd_core._compiler.backends.c import native
from autograd_core._compiler.passes import split_loop
from autograd_core._ops.matmul import matmul

from .support import PYTHON, assert_close
from .test_compiled import loops_of, stacked


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape) / 3


def products_in_loops(f, *args):
    return [sum(x.op is matmul for x in loop.body.values) for loop in loops_of(f, *args)]


def gradient(c, step, reverse=False):
    def loss(first, xs, *weights):
        last, ys = c.scan(lambda h, x: step(h, x, *weights), first, xs, reverse=reverse)
        return np.sum(np.sin(last)) + np.sum(ys**2)

    return lambda *args: ag.value_and_grad(loss, tuple(range(len(args))))(*args)


def cell(h, x, a, b, bias):
    h = np.tanh(x @ a + h @ b + bias)
    return h, h


def column_cell(h, x, a, b, bias):
    h = np.tanh(a.T @ x + b @ h + bias)
    return h, b.T @ h


def busy_cell(h, x, a, b, bias):
    """Each kind of operation that moves is on the way to a product or comes after one."""
    x = np.concatenate([np.sin(x[:, 1:]) * bias[0], np.broadcast_to(bias[1], (len(x), 1))], axis=1)
    x = x - x.max(axis=1, keepdims=True) + np.broadcast_to(x[0], x.shape)
    h = np.tanh(np.tanh(x @ a) @ b + h @ b)
    return h, np.cos(h @ b + bias).T[::2].sum(axis=0) + h[:, 0]


@pytest.mark.parametrize(
    ("step", "batch", "products"),
    [(cell, (3,), [1, 1]), (column_cell, (), [1, 1]), (busy_cell, (2,), None)],
)
def test_only_the_products_of_the_state_stay_in_a_loop(step, batch, products):
    args = normal(*batch, 24), normal(6, *batch, 17), normal(17, 24), normal(24, 24), normal(24)
    f = gradient(ag, step, reverse=not batch)
    assert_close(ag.jit(f, "numpy")(*args), gradient(PYTHON, step, reverse=not batch)(*args))
    if products is None:
        assert products_in_loops(f, *args)[0] == 1
    else:
        assert products_in_loops(f, *args) == products


def test_a_state_is_stacked_as_it_is_and_not_transposed():
    args = normal(20, 24), normal(6, 20, 17), normal(17, 24), normal(24, 24), normal(24)
    assert set(stacked(gradient(ag, cell), *args)) == {(6, 20, 24), (6, 20, 17)}


def test_no_product_moves_if_its_stack_would_be_far_larger_than_the_rows():
    def f(xs, w):
        step = lambda h, x: (np.sin(h + (x @ w)[:4]), np.sum(np.sin(h @ w[:4])))  # noqa: E731
        return ag.scan(step, np.zeros(4), xs)

    args = normal(1000, 5), normal(5, 2000)
    assert products_in_loops(f, *args) == [2]
    assert stacked(f, *args) == [(1000,)]


def test_a_total_keeps_its_other_terms_and_its_first_value():
    def f(c, first, xs, w):
        def step(state, x):
            h, total, count = state
            h = np.tanh(h @ w + x)
            return (h, x.T @ h + total + w + h.T @ h, count + np.sum(h * h) + 1), None

        return c.scan(step, (first, w, w[0, 0]), xs)[0]

    args = normal(3, 16), normal(5, 3, 16), normal(16, 16)
    compiled = lambda *args: f(ag, *args)  # noqa: E731
    assert_close(ag.jit(compiled, "numpy")(*args), f(PYTHON, *args))
    assert products_in_loops(compiled, *args) == [1]


@pytest.fixture
def compile_for(monkeypatch):
    """Gives the results with so many threads, and the parts of each loop that was split."""
    monkeypatch.setattr(split_loop, "_FEWEST_CYCLES", 0)
    monkeypatch.setattr(split_loop, "_CYCLES_IN_A_CALL", 5000)

    def run(threads, f, *args):
        target = native.LoopTarget
        with monkeypatch.context() as patch:
            patch.setattr(native, "LoopTarget", lambda _, width: target(threads, width))
            compiled = ag.jit(f, "c")
            results = compiled(*args)
        steps = compiled._last.executable.plan.steps
        return results, [x.parts for x in steps if isinstance(x, split_loop.SplitLoop)]

    return run


def gated_cell(h, x, a, b, bias):
    r, n = np.split(x @ a + bias + h @ b, 2, axis=1)
    h = ag.sigmoid(r) * h + np.tanh(n - n.mean(axis=1, keepdims=True)) * np.linspace(1, 2, 19)
    return h, h


def test_threads_share_the_examples_and_change_no_digit(compile_for):
    args = normal(19, 19), normal(7, 19, 7), normal(7, 38), normal(19, 38), normal(38)
    whole, parts = compile_for(1, gradient(ag, gated_cell), *args)
    assert parts == []
    assert_close(whole, gradient(PYTHON, gated_cell)(*args))
    split, parts = compile_for(3, gradient(ag, gated_cell), *args)
    assert parts == [3, 3]
    for found, expected in zip((split[0], *split[1]), (whole[0], *whole[1]), strict=True):
        assert_array_equal(found, expected)


def test_a_split_loop_inside_another_with_rows_and_inputs_of_both_kinds(compile_for):
    def f(c, u, times, rates):
        def inner(state, t):
            u, v = state
            return (v, u + np.sin(t) * rates * v - times[0]), u.astype(np.float32)

        def outer(u, _):
            (u, v), ys = c.scan(inner, (u, 2 * u), times, reverse=True)
            return u - v, ys

        return c.scan(outer, u, length=2)

    args = normal(41), normal(9), normal(41, seed=1)
    found, parts = compile_for(2, lambda *args: f(ag, *args), *args)
    assert parts == [2]
    assert_close(found, f(PYTHON, *args), rtol=1e-6)


@pytest.mark.parametrize(
    "step",
    [
        lambda h, w: h - h.mean(axis=0),
        lambda h, w: np.roll(h, 1, axis=0) + h,
        lambda h, w: h[::-1] + h,
        lambda h, w: h.T + h,
        lambda h, w: w @ h,
        lambda h, w: h @ w * w,
        lambda h, w: h * h.sum(axis=1),
        lambda h, w: h * np.tri(16),
    ],
)
def test_a_loop_is_right_where_examples_meet_or_differ(compile_for, step):
    def f(c, h, w):
        return c.scan(lambda h, _: (step(h, w), None), h, length=5)[0]

    args = normal(16, 16), normal(16, 16, seed=1)
    assert_close(compile_for(2, lambda *args: f(ag, *args), *args)[0], f(PYTHON, *args))
