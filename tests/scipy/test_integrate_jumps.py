"""`odeint` across jumps and kinks: each derivative is either right, or refused."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autograd_core as ag
from autograd_core.scipy.integrate import odeint

E = np.e


def last(func, y0, t=(0, 2.0), tol=1e-6):
    return odeint(func, y0, t, rtol=tol, atol=tol)[-1].sum()


def forward(f):
    return lambda x: ag.jvp(f, (x,), (1.0,))[1]


def speeding(y, t):
    return np.where(y < 1, 1, 3)


BY_Y, BY_VALUE = "depends on y", "depends on a value being differentiated"


@pytest.mark.parametrize(
    ("f", "time", "cause"),
    [
        (lambda x: last(speeding, x), "0.75", BY_Y),
        (lambda x: last(speeding, 8 * x, (2, 0)), "1.67", BY_Y),
        (lambda x: last(lambda y, t: 1 if y[0] < 1 else 3, x), "0.75", BY_Y),
        (lambda x: last(lambda y, t: [y[1], -y[0] - x * np.sign(y[1])], [1, 0], (0, 4)), "", BY_Y),
        (lambda x: last(lambda y, t: y + 0.01 * (y > 1), x, tol=1e-8), "1.39", BY_Y),
        (lambda x: last(lambda y, t: 2 + np.sign(y - 1), np.astype(x, np.float32)), "0.75", BY_Y),
        (lambda x: last(lambda y, t: np.where(t < x, 0, 1), 0.0), "0.25", BY_VALUE),
        (lambda x: last(lambda y, t: -y if t < 0.1 else -y + (t > x), 1.0), "0.25", BY_VALUE),
        (lambda x: last(lambda y, t: np.where(y < x, 1, 3), 0.0), "0.25", BY_VALUE),
    ],
)
def test_a_jump_that_moves_is_refused(f, time, cause):
    with pytest.raises(ValueError, match=f"odeint: func jumps at t = {time}.*{cause}.* End one"):
        ag.grad(f)(0.25)


def test_only_the_derivative_is_refused():
    y0 = ag.tensor(0.25, requires_grad=True)
    found = last(speeding, y0)
    assert_allclose([found.item(), last(speeding, 0.25)], 4.75, 1e-5)
    with pytest.raises(ValueError, match="jumps"):
        found.backward()
    with pytest.raises(ValueError, match="jumps"):
        forward(lambda x: last(speeding, x))(0.25)


@pytest.mark.parametrize(
    ("f", "expected"),
    [
        (lambda x: last(lambda y, t: x * (t >= 1) - y, 0.0, (0, 1, 2)), 1 - 1 / E),
        (lambda x: last(lambda y, t: (t > 1) - np.where(y > 0, y, 0), x), E**-2),
        (lambda x: last(lambda y, t: x * [1, -3][int(t)], 0.0, (0, 1.5)), -0.5),
        (lambda x: last(lambda y, t: (t > 1) * 1e-9 / (1e-9 * x), 0.0), -4),
        (lambda x: last(lambda y, t: [1, x * (y[0] > 1)], [0.0, 0.0]), 1),  # a clock
        (lambda x: last(lambda y, t: x - 0.2 * np.sign(y), 0.0), 2),  # friction from rest
        (lambda x: last(lambda y, t: 1 + np.maximum(y, 0), -x), -(E**1.5)),
        (lambda x: last(lambda y, t: np.clip(y, 1, 2), x), 2),
        (lambda x: last(lambda y, t: np.where(y < 0.500001, -y, 3), x), E**-2),
        (lambda x: last(lambda y, t: 2 + np.tanh(1000 * y), -x), -3),
    ],
)
def test_fixed_jumps_and_kinks_keep_their_gradients(f, expected):
    assert_allclose(ag.grad(f)(0.5), expected, 1e-4)


def test_a_fixed_jump_does_not_move_with_the_times():
    found = ag.grad(lambda t: last(lambda y, t: (t >= 1) - y, 1.0, t))(np.array([0, 0.5, 1, 2]))
    assert_allclose(found, [E**-2, 0, 0, 1 / E - E**-2], atol=1e-5)


@pytest.mark.compiled
def test_compiled_code_refuses_only_the_calls_that_meet_the_jump():
    slope = ag.jit(forward(lambda x: last(speeding, x)), backend="c")
    assert_allclose([slope(-1.5), slope(1.5)], 1)
    with pytest.raises(ValueError, match=r"jumps at t = 0\.75"):
        slope(0.25)


def test_in_a_loop_a_jump_may_move_with_what_is_not_differentiated():
    def total(rate, starts):
        def step(total, start):
            return total + last(lambda y, t: np.where(t < start, 0, rate), 0.0, tol=1e-4), None

        return ag.scan(step, 0.0, starts)[0]

    assert_allclose(ag.grad(total)(2.0, np.array([0.5])), 1.5, 1e-3)
    with pytest.raises(ValueError, match=r"jumps at t = 0\.5"):
        ag.grad(total, 1)(2.0, np.array([0.5]))


def test_a_kink_that_moves_refuses_a_second_derivative():
    def ramp(x):
        return last(lambda y, t: x * x * np.maximum(t - 1, 0), 0.0)

    assert_allclose(ag.grad(ag.grad(ramp))(0.5), 1, 1e-4)
    with pytest.raises(ValueError, match=r"kink at t = 0\.5, .* second derivative"):
        forward(ag.grad(lambda x: last(lambda y, t: 1 + np.maximum(y, 0), x, (0, 1), 1e-4)))(-0.5)
