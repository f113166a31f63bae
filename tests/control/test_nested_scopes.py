"""A loop or branch inside another, whose result has a derivative by only some of its inputs."""

import numpy as np
import pytest

import autograd_core as ag


def scanned(rate, start):
    return ag.scan(lambda s, t: (s + np.where(t > start, rate, 0.0), None), 0.0, np.arange(3.0))[0]


def looped(rate, start):
    def step(state):
        return state[0] + 1, state[1] + np.where(state[0] > start, rate, 0.0)

    return ag.while_loop(lambda state: state[0] < 3, step, (0.0, 0.0))[1]


def branched(rate, start):
    return ag.cond(start > 0, lambda: rate * (np.arange(3.0) > start).sum(), lambda: 0 * rate)


@pytest.mark.parametrize("inner", [scanned, looped, branched])
def test_a_row_that_is_only_compared_does_not_cut_the_gradient_of_an_outside_value(inner):
    def f(rate):
        step = lambda total, start: (total + inner(rate, start), None)  # noqa: E731
        return rate**2 + ag.scan(step, 0.0, np.array([1.0, 0.5]))[0]

    assert ag.grad(f)(2.0) == ag.jvp(f, (2.0,), (1.0,))[1] == 4 + 3
