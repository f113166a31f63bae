"""Assigning `requires_grad` cuts neither the graph nor the link between a view and its base."""

import warnings

import numpy as np
import pytest

import autograd_core as ag
import optim
from autograd_core._core import ancestors, read


def leaf(*values):
    return ag.tensor(values, float, requires_grad=True)


@pytest.mark.parametrize("size", [2, 2000])
@pytest.mark.parametrize("run", [lambda f: f, lambda f: ag.jit(f, "numpy"), ag.jit])
def test_a_result_gets_its_gradient_and_passes_it_on(run, size):
    w = leaf(*range(size))

    def step():
        h = 3 * w
        with ag.no_grad():
            h.requires_grad = True
        (h * h).sum().backward()
        return h.grad

    assert run(step)().tolist() == [6.0 * i for i in range(size)]
    assert w.grad.tolist() == [18.0 * i for i in range(size)]


def test_a_view_of_a_leaf():
    w = leaf(1, 2, 3)
    tail = w[1:]
    tail.requires_grad = True
    (tail * tail).sum().backward()
    assert (w.grad.tolist(), tail.grad.tolist()) == ([0, 4, 6], [4, 6])
    with ag.no_grad():
        w += 1
    (tail * tail).sum().backward()
    assert (w.grad.tolist(), tail.grad.tolist()) == ([0, 10, 14], [10, 14])


def test_the_argument_of_a_transform():
    w = leaf(1, 2)

    def f(x):
        x.requires_grad = True
        h = x * x
        h.requires_grad = True
        return (h * x).sum()

    assert ag.grad(f)(np.array([1.0, 2.0])).tolist() == [3, 12]
    ag.grad(f)(w).sum().backward()
    assert w.grad.tolist() == [6, 12]
    w.grad = None
    ag.vmap(f)(w[None]).sum().backward()
    assert w.grad.tolist() == [3, 12]


def test_a_loop_that_rebinds_its_weight_keeps_no_history():
    w = leaf(1)
    for _ in range(5):
        (w * w).sum().backward()
        w = w - 0.25 * w.grad
        w.requires_grad = True
    assert w.item() == 1 / 32
    assert len(ancestors([read(w)], lambda node: True)) == 1


def test_a_result_can_be_trained():
    start = leaf(2)
    w = 0.5 * start
    w.requires_grad = True
    optimizer = optim.SGD([w], 0.25)
    for _ in range(3):
        optimizer.zero_grad()
        (w * w).sum().backward()
        optimizer.step()
    assert (w.item(), start.grad.item()) == (1 / 8, 1)


@pytest.mark.parametrize("run", [lambda f: f, lambda f: ag.jit(f, "numpy"), ag.jit])
def test_a_view_that_is_made_a_leaf_stays_a_view(run):
    data = ag.tensor([[1.0, 2.0], [3.0, 4.0]])
    row = data[0]
    row.requires_grad = True
    first = row[:1]

    @run
    def step():
        row.grad = None
        (row * row).sum().backward()
        with ag.no_grad():
            row[...] -= 0.25 * row.grad

    step()
    step()
    assert data.tolist() == [[0.25, 0.5], [3, 4]] and not data.requires_grad
    data[0, 0] = 5.0
    row.grad = None
    (first * first).sum().backward()
    assert (row.tolist(), row.grad.tolist()) == ([5, 0.5], [10, 0])


def test_a_recorded_write_to_a_view_that_is_a_leaf():
    data = ag.tensor([1.0, 2.0, 3.0])
    tail = data[1:]
    tail.requires_grad = True
    tail[0] *= 3
    (tail * tail).sum().backward()
    assert (data.tolist(), tail.grad.tolist()) == ([1, 6, 3], [36, 6])
    with pytest.raises(ValueError, match="no_grad"):
        tail *= 2


def test_a_frozen_view_stays_a_view():
    w = leaf(1, 2)
    h = 2 * w
    tail = h[1:]
    tail.requires_grad = False
    h += 1
    assert tail.tolist() == [5] and not tail.requires_grad
    tail[0] = 0.0
    h.sum().backward()
    assert (h.tolist(), w.grad.tolist()) == ([3, 0], [2, 0])


@pytest.mark.parametrize(
    "write",
    [
        lambda w: w.__setitem__(..., np.ones(2)),
        lambda w: w.__setitem__(slice(None), 1.0),
        lambda w: w[::-1].fill(1.0),
        lambda w: np.copyto(w, np.ones(2)),
    ],
)
def test_replacing_all_of_a_leaf_outside_no_grad_warns(write):
    with pytest.warns(RuntimeWarning, match="no_grad") as caught:
        write(leaf(3, 4))
    assert [warning.filename for warning in caught] == [__file__]
    w = leaf(3, 4)
    with warnings.catch_warnings(action="error"):
        with ag.no_grad():
            write(w)
        w[0] = 2.0
        w *= 3
    w.sum().backward()
    assert w.grad.tolist() == [0, 3]


def test_a_result_of_jit_warns_that_the_gradient_stops_there():
    w = leaf(1, 2)
    triple = ag.jit(lambda: 3 * w, "numpy")
    with pytest.warns(RuntimeWarning, match="result of ag.jit"):
        triple().requires_grad = True
    with warnings.catch_warnings(action="error"):
        triple().detach().requires_grad = True
        triple().requires_grad = False
