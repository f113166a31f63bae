"""How many loops the passes leave, and that those loops give NumPy's results."""

import mpmath
import numpy as np
import pytest

import autograd_core as ag
from autograd_core._compiler.backends.c.lowerings import has_kernel
from autograd_core._compiler.passes.plan import plan
from autograd_core._compiler.passes.simplify import simplify
from autograd_core._compiler.program import Program
from autograd_core._core import spec_of
from autograd_core._ir.tracing import trace

from .support import assert_same
from .test_kernels import FLOATS, compare, normal


@pytest.fixture(autouse=True)
def masks_on_any_processor(monkeypatch):
    monkeypatch.setattr("autograd_core._compiler.passes.pieces.HAS_MASKED_LOADS", True)


def planned(f, *args):
    function = simplify(trace(f, list(map(spec_of, args)))[0])
    outputs = range(len(args), len(args) + len(function.outputs))
    return plan(Program(function, range(len(args)), outputs, set()), 64, has_kernel)


def stencil(u):
    around = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1]
    return u + 0.1 * np.pad(around, 1)


def advection(x):
    return (np.roll(x, -1, -1) - np.roll(x, 2, -1)) * np.roll(x, 1, -1) - x


def gates(z):
    a, b, c, d = np.split(z, 4, axis=1)
    return np.tanh(a) * b + c * d


def rotation(v):
    axis = v[:3] / np.sqrt(np.sum(v[:3] ** 2))
    turned = np.cross(axis, v[3:6]) + np.outer(axis, axis) @ v[3:6] * np.cos(v[6])
    return turned[[1, 0]] / (turned.max() + 9)


def gradient(f):
    return ag.grad(lambda x: np.sum(f(x) ** 2))


# Each has a function, the shape of its argument, and the most loops that it may take.
CASES = {
    "stencil": (stencil, (19, 37), 1),
    "stencil's gradient": (gradient(stencil), (19, 37), 2),
    "roll": (advection, (43,), 1),
    "roll's gradient": (gradient(advection), (70, 43), 3),  # the third adds one column
    "split's gradient": (gradient(gates), (33, 132), 1),
    "tiny examples": (ag.vmap(ag.jacobian(rotation)), (301, 7), 1),
    "one tiny example": (lambda s: np.stack([s[1] - s[0], s[0] * s[2], s.sum()]), (3,), 1),
    "sums over examples": (lambda x: (x[:, ::-1] * x.sum(1)[:, None]).sum(0), (1030, 3), 2),
    "two sums": (lambda x: x.sum(1) * (x * x).sum(1), (40, 35), 2),
    "views between": (lambda x: np.exp((2 * x)[1:] + 1).T * 3, (40, 35), 1),
}


@pytest.mark.parametrize("name", CASES)
def test_the_number_of_loops(name):
    f, shape, most = CASES[name]
    count = len(planned(f, np.ones(shape)).steps)
    assert count <= most


@pytest.mark.parametrize("dtype", FLOATS)
def test_fused_loops_agree_with_eager(dtype):
    functions, shapes, _ = zip(*CASES.values(), strict=True)
    compare(
        lambda *args: [f(x) for f, x in zip(functions, args, strict=True)], *normal(dtype, *shapes)
    )


def test_cheap_functions_of_a_large_array_are_not_stored():
    def loss(w, x):
        h = x @ w + w[0]
        return np.sum((0.5 * h * np.tanh(h + 0.1 * h**3)) @ w.T)

    w, x = normal(np.float64, (8, 130), (130, 8))
    steps = planned(ag.grad(loss), w, x).steps
    sizes = [view.buffer.size for step in steps if step.kind == "loop" for view in step.writes]
    assert sizes.count(130 * 130) == 3  # tanh, the activation and its cotangent
    compare(lambda w, x: [ag.grad(loss)(w, x)], w, x)


def test_a_piece_does_not_leak_out_of_its_box():
    """Outside the box this would be NaN. Integers take another kind of selection."""

    def f(x, n):
        return [np.pad(x[1:] / x[:-1], (0, 1), constant_values=7) * x, np.roll(n, 3) * n + 1]

    compare(f, np.arange(1.0, 38), np.arange(37, dtype=np.int16))


def test_a_state_may_be_made_of_its_own_pieces():
    def run(wrap):
        states = [ag.tensor(x) for x in normal(np.float64, (37,), (37,), (3,), (45, 3), (5, 40))]

        def step():
            a, b, c, d, e = states
            a[...] = np.roll(a, 1) * 2
            b[...] = np.pad(b[:-1], (1, 0)) + 1
            c[...] = np.stack([c[2], c[0] * c[1], c[0]])
            d[...] = np.stack([d[:, 1], d.sum(1), -d[:, 0]], 1)
            e[...] = np.concatenate([e[3:] + 1, e[:3]])

        step = wrap(step)
        for _ in range(3):
            step()
        return states

    assert_same(run(lambda step: ag.jit(step, "c")), run(lambda step: step))


@pytest.mark.parametrize("dtype", FLOATS)
def test_rows_that_do_not_fill_their_last_vector(dtype):
    rows = normal(dtype, (40, 5), (40, 33), (40, 1025), (40, 2051))
    for x in rows:
        x[1, -1], x[2], x[3, 0], x[4] = np.nan, -np.inf, np.inf, -abs(x[4])

    def f(*rows):
        return [y for x in rows for y in ((2 * x).max(1), x.min(1), (x * x).sum(1), (x > 0).sum(1))]

    compare(f, *rows)


def test_sines_of_large_and_nearly_whole_turns():
    x = np.array([np.pi, np.pi / 2, 355, 1e9 * np.pi, 2.0**40, 2.0**41, -1e300, 5e-324, -0.0] * 2)
    results = ag.jit(lambda x: (np.sin(x), np.cos(x)), "c")(x)
    for found, exact in zip(results, (mpmath.sin, mpmath.cos), strict=True):
        with mpmath.workprec(100):
            np.testing.assert_array_max_ulp(found, [float(exact(number)) for number in x], 1)
    assert np.signbit(results[0][-1])


def test_the_steps_of_a_python_loop_keep_sharing_their_kernels():
    def kernels(steps):
        def f(x):
            for step in range(steps):
                x = np.tanh(x @ x[:3] + np.roll(x, 1, 1)) + x[step % 3]
            return x

        compiled = ag.jit(f, "c")
        compiled(np.ones((50, 3)))
        return compiled.source.count(" void kernel")

    assert 0 < kernels(120) <= kernels(30) < 12
