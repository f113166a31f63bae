"""The nested checkpoints by which a compiled while loop is differentiated in reverse."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autograd_core as ag

from .test_compiled import stacked

X = np.full(5000, 1.001)  # large enough for four levels


def power(x, n, step=lambda y: y):
    return ag.while_loop(lambda s: s[1] < n, lambda s: (step(s[0] * x), s[1] + 1), (x, 1))[0].sum()


def curvature(x, n):
    return ag.grad(lambda x: ag.grad(power)(x, n).sum())(x)


def test_a_short_loop_is_not_repeated_for_each_level():
    calls = []
    counted = ag.elementwise("counted", lambda x: calls.append(1) or x + 0, lambda x, y: 1 + 0 * y)
    compiled = ag.jit(ag.grad(lambda x, n: power(x, n, counted)), "numpy")
    compiled(X, np.array(6))
    calls.clear()
    assert_allclose(compiled(X, np.array(6)), 6 * X**5)
    assert 5 <= len(calls) <= 3 * 5


def test_a_second_reverse_pass_has_no_room_for_max_steps_states():
    assert max(map(np.prod, stacked(curvature, X, np.array(3)))) <= 64 * X.size


@pytest.mark.compiled
def test_a_second_reverse_pass_of_any_length():
    compiled = ag.jit(curvature, "c")
    for n in (34, 1, 2, 33, 70):  # with no steps, the stacks still hold those of the call before
        assert_allclose(compiled(X, np.array(n)), n * (n - 1) * X ** (n - 2))
