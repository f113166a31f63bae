"""A graph keeps only what its rules read, and any value that can be reached is still right."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import autograd_core as ag
from autograd_core._core import LargeNode, Spec, ancestors, retention

START = np.random.default_rng(0).normal(size=(100, 100))
SPEED = 0.1 + START**2 / 1000


def laplacian(u):
    return u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1]


def rolled(u):
    return u + 0.1 * (np.roll(u, 1, 0) + np.roll(u, -1, 1) - 2 * u)


def padded(u):
    return u + SPEED * np.pad(laplacian(u), 1)


def in_place(u):
    u[1:-1, 1:-1] += 0.1 * laplacian(u)
    return u


def into_zeros(u):
    new = np.zeros_like(u)
    new[1:-1, 1:-1] = u[1:-1, 1:-1] + 0.1 * laplacian(u)
    return new + SPEED


STENCILS = [rolled, padded, in_place, into_zeros]


def simulation(stencil, steps):
    def loss(u):
        u, probes = u.copy(), []
        for _ in range(steps):
            u = stencil(u)
            probes.append(np.sin(u[50, 3:5]))
        return (u**2).sum() + np.stack(probes).sum()

    return loss


@pytest.fixture
def recomputed(monkeypatch):
    nodes, recompute = [], retention._recompute
    monkeypatch.setattr(retention, "_recompute", lambda node: nodes.append(node) or recompute(node))
    return nodes


def peak_bytes(f, *args):
    tracemalloc.start()
    try:
        return f(*args), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("stencil", STENCILS)
@pytest.mark.parametrize("backend", [None, "c"])
def test_a_linear_stencil_keeps_no_array_for_each_step(stencil, backend, recomputed):
    def gradient(steps):
        f = ag.grad(simulation(stencil, steps))
        return peak_bytes(ag.jit(f, backend) if backend else f, START)

    gradient(1)  # so that imports are not counted
    (_, short), (found, long) = gradient(40), gradient(80)
    assert (long - short) / 40 < START.nbytes
    assert not recomputed
    f, direction = simulation(stencil, 80), START[::-1]
    slope = (f(START + 1e-6 * direction) - f(START - 1e-6 * direction)) / 2e-6
    assert np.vdot(found, direction) == pytest.approx(slope, rel=1e-6)


def test_a_traced_coefficient_that_each_step_computes_is_kept_once():
    speed = ag.tensor(SPEED)

    def peak(steps):
        f = ag.grad(simulation(lambda u: (1 - speed) * rolled(u), steps))
        return peak_bytes(ag.jit(f, "c"), START)[1]

    peak(1)  # so that imports are not counted
    assert (peak(80) - peak(40)) / 40 < START.nbytes


def test_no_transform_computes_a_value_twice(recomputed):
    def f(x):
        return np.sum(np.tanh(rolled(x * x) @ x + x.T) / (1 + np.exp(-x)))

    ag.grad(lambda x: ag.grad(f)(x).sum())(START)
    ag.jvp(f, (START,), (START,))
    ag.vmap(ag.grad(f))(np.stack([START, SPEED]))
    ag.grad(lambda w: ag.vmap(lambda x: f(x + (2 * w + 1)))(np.stack([START, SPEED])).sum())(START)
    ag.jit(ag.value_and_grad(f), "numpy")(START)
    assert not recomputed


def test_a_rule_keeps_only_the_operands_that_it_reads():
    x = ag.tensor(START, requires_grad=True)
    sums = [x + number for number in range(4)]
    results = [sums[0] * 3.0, np.sin(sums[1]), np.exp(sums[2]), sums[3] @ SPEED]
    is_kept = [type(y._node.kept) is not Spec for y in sums + results]
    assert is_kept == [False, True, False, False, False, False, True, False]


def test_a_users_function_is_never_run_again():
    calls = []
    noisy = ag.elementwise("noisy", lambda x: calls.append(1) or x + len(calls), lambda x, y: 1)
    node = (noisy(ag.tensor(START, requires_grad=True)) + 1)._node
    np.testing.assert_array_equal(node.value, START + 1 + 1)
    assert len(calls) == 1


def test_equal_constants_are_shared_and_nearly_equal_ones_are_not():
    x, other = ag.tensor(START, requires_grad=True), SPEED.copy()
    first, second = x * SPEED, x * other
    other[37, 41] = 5
    third = x * other
    assert second._node.inputs[1].value is first._node.inputs[1].value
    (first + second + third).sum().backward()
    np.testing.assert_allclose(x.grad.numpy(), 2 * SPEED + other)


MOVES = [
    lambda y, i: y.__setitem__(i, 7.0),
    lambda y, i: y.__setitem__(i, np.sin(y[i - 1])),
    lambda y, i: y[i].__setitem__(slice(3), y[0, :3] * 2),
    lambda y, i: y.T.__setitem__(i, 0.5),
    lambda y, i: y.__setitem__([i, 0], 1.5),
    lambda y, i: y.__imul__(1.25),
    lambda y, i: y.reshape(-1).__setitem__(i, -1.0),
]


@settings(max_examples=5 * settings().max_examples)
@given(st.lists(st.tuples(st.sampled_from(MOVES), st.integers(0, 29), st.booleans()), max_size=12))
def test_every_version_of_a_written_tensor_keeps_its_value(moves):
    expected = START[:30, :40] * 1
    y, versions = ag.tensor(expected, requires_grad=True) * 1, []
    for move, index, is_detached in moves:
        versions.append((y._node, expected.copy()))
        if is_detached:  # the memory passes to a constant, which is then written
            y = y.detach()
            versions.pop() if not versions[-1][0].scopes else None
        move(y, index), move(expected, index)
    for node, value in [*versions, (y._node, expected)][::-1]:
        np.testing.assert_array_equal(node.value, value)


def test_a_long_chain_is_computed_again_without_recursion():
    y = ag.tensor(np.zeros(1000), requires_grad=True)
    for _ in range(5000):
        y = y + 1
    nodes = ancestors([y._node], lambda node: type(node) is LargeNode)
    np.testing.assert_array_equal(nodes[-2].value, np.full(1000, 4999.0))
