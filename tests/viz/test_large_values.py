"""Large values that the graph dropped are shown rightly, and each is computed again only once."""

import numpy as np
import pytest

import autograd_core as ag
from autograd_core._ops.slicing import set_slice

from .graphs import cards, leaf, texts


def forward_values(result, **options):
    steps = ag.step_through(result, **options).steps
    return [step.value for step in steps if step.phase == "forward"]


def stencil(u, steps):
    for _ in range(steps):
        u = u * 0.5
        u[1:-1] = u[1:-1] + 0.5 * (u[2:] + u[:-2])
    return u


@pytest.mark.parametrize("expand", [False, True])
@pytest.mark.parametrize("size", [512, 513, 100_000])
@pytest.mark.parametrize("writes", [1, 20])
def test_the_old_value_of_a_tensor_that_was_written_to(size, writes, expand):
    expected = [np.arange(1.0, size + 1)] * 2
    y = leaf(expected[0]) * 1
    for index in range(writes):
        y[index] = 7
        expected.append(np.where(np.arange(size) == index, 7, expected[-1]))
    shown = [x for x in forward_values(y, expand=expand) if x.size == size]
    y[-1] = 0  # a later write must not reach the steps either
    np.testing.assert_array_equal(shown, expected)


@pytest.mark.parametrize("size", [512, 513, 100_000])
def test_a_drawing_shows_a_nan_that_was_overwritten(size):
    y = leaf(np.r_[np.nan, np.ones(size - 1)], "x") * 1
    y[0] = 7
    shown = cards(ag.draw(y))
    assert texts(shown["v₁ = x · 1"])[2] == f"shape ({size},), 1 NaN"
    assert texts(shown["y = v₁ with [0] = 7"])[2] == f"shape ({size},)"


@pytest.mark.parametrize("expand", [False, True])
def test_a_long_stencil_is_computed_again_only_once(monkeypatch, expand):
    u = leaf(np.full((100, 100), 1e-3), "u")
    loss = stencil(u, 200).sum()
    runs, assign = [], set_slice.value
    monkeypatch.setattr(set_slice, "value", lambda *a, **k: (runs.append(1), assign(*a, **k))[1])
    shown = cards(ag.draw(loss, expand=expand))
    assert len(runs) <= 5 * 200  # once forward, and four times in each step's reverse rules
    loss.backward()
    norm = float(texts(shown["u"])[-1].removeprefix("norm "))
    assert norm == pytest.approx(np.linalg.norm(u.grad.numpy()), rel=1e-2)


def test_a_large_constant_that_is_used_twice_is_one_box():
    earlier, data = (ag.tensor(np.arange(5000.0), name=name) for name in ("earlier", "data"))
    x = leaf(np.ones(5000))
    assert str(ag.draw(x * earlier + x * data + np.sin(x) * data)).count("(data)") == 2
