"""Complex programs in compiled code: their results, and which of their steps stay in C."""

import numpy as np
import pytest

import autograd_core as ag

from .support import assert_same

pytestmark = pytest.mark.compiled


def normal(*shape, dtype=np.complex128):
    return (np.random.default_rng(shape).normal(size=(*shape, 2)) @ [1, 1j]).astype(dtype)


def compare(f, *args, in_numpy=()):
    """Checks C against eager, and that only the named operations return to Python."""
    compiled = ag.jit(f, "c")
    assert_same(compiled(*args), f(*map(ag.tensor, args)))
    plan = compiled._last.executable.plan
    assert {s.values[0].op.name for s in plan.steps if s.kind == "host"} == set(in_numpy)
    return plan


def test_loops_and_branches():
    def f(z, rows, turn):
        def step(state, row):
            z, count = state
            z = ag.cond(count > 1, lambda: z * turn + row, lambda: np.conj(z) / (3 + row))
            return (z, count + 1), (z, abs(z))

        (last, _), (path, sizes) = ag.scan(step, (z, 0), rows)
        small = ag.while_loop(lambda z: abs(z).max() > 0.1, lambda z: z * 0.5j, last)
        inside = ag.scan(lambda x, _: (np.exp(1j * x).imag, None), z.real, None, length=3)[0]
        return last, path, sizes, small, inside

    def with_gradient(*args):
        loss = lambda *x: sum((y * y).real.sum() for y in f(*x))  # noqa: E731
        return *f(*args), *ag.grad(loss, (0, 1, 2))(*args)

    compare(with_gradient, normal(5), normal(9, 5), normal())
