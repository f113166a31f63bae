"""Loops and branches as plain Python, which the tests take as the truth."""

from types import SimpleNamespace

import numpy as np
from numpy.testing import assert_allclose

from autograd_core._ir.tree import flatten, tree_map, unflatten


def _scan(f, state, xs=None, length=None, reverse=False, checkpoint=False):
    steps = range(len(flatten(xs)[0][0]) if length is None else length)
    ys = {}
    for i in reversed(steps) if reverse else steps:
        state, ys[i] = f(state, tree_map(lambda x, i=i: x[i], xs))
    columns = zip(*(flatten(ys[i])[0] for i in steps), strict=True)
    return state, unflatten(flatten(ys[0])[1], map(np.stack, columns))


def _while_loop(cond, body, state, max_steps=None):
    while cond(state):
        state = body(state)
    return state


PYTHON = SimpleNamespace(
    scan=_scan,
    while_loop=_while_loop,
    cond=lambda test, if_true, if_false, *args: (if_true if test else if_false)(*args),
    checkpoint=lambda f: f,
)


def assert_close(found, expected, rtol=1e-9):
    found, expected = flatten(found)[0], flatten(expected)[0]
    assert len(found) == len(expected)
    for a, b in zip(found, expected, strict=True):
        assert_allclose(np.asarray(a), np.asarray(b), rtol=rtol, atol=rtol / 100, strict=True)
