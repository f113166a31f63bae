"""Each loop and branch gives what the same Python code does, under each transform."""

import numpy as np
import pytest

import autograd_core as ag

from .support import PYTHON, assert_close

# An example that takes no step of a Python loop has a gradient of 0, with a warning.
pytestmark = pytest.mark.filterwarnings("ignore:.*does not depend on the argument")

RNG = np.random.default_rng(0)
W, V = 0.5 * RNG.normal(size=(2, 3, 3))
XS = RNG.normal(size=(7, 3))
STARTS = np.array([[0.3, -0.2, 0.5], [-1.5, 0.1, 0.2], [2.5, 3.0, -4.0], [0.1, 0.05, 0.02]])


def recurrent(c, x, w, **options):
    def step(state, row):
        h = np.tanh(w @ state["h"] + row * x)
        return {"n": state["n"] + 1, "h": h, "w": state["w"]}, (h @ state["w"], h[0] * state["n"])

    last, (ys, counted) = c.scan(step, {"h": x, "n": 0, "w": w}, XS * w[0], **options)
    return last["h"] + np.cumsum(ys, 0).sum(0) * counted[2]


def backwards(c, x, w):
    return recurrent(c, x, w, reverse=True)


def in_blocks(c, x, w):
    return recurrent(c, x, w, checkpoint=True) * recurrent(c, x, w, checkpoint=True, reverse=True)


def swapping(c, x, w):
    def step(state, _):
        a, b, unused = state
        return (b, np.sin(a) + w[1] * b, unused * a), None

    return c.scan(step, (x, np.ones(3), x), length=5)[0][0]


def filling(c, x, w):
    def step(table, i):
        table[i] = np.cos(table[i - 1] * ag.as_tensor(w)[i % 3, 0])
        return table, None

    return c.scan(step, np.concatenate([x, x]), np.arange(1, 5))[0][2:5]


def growing(c, x, w):
    def step(state):
        return 1.7 * state[0] + 0.1 * np.sin(w @ state[0]), state[1] + 1

    y, steps = c.while_loop(lambda state: state[0] @ state[0] < 9, step, (x, 0))
    return y * (steps + 1)


def branching(c, x, w):
    return c.cond(x[0] > 0, lambda y: np.sqrt(y[0]) * (w @ y), lambda y: np.log(-y[0]) + y**2, x)


def recomputed(c, x, w):
    layer = c.checkpoint(lambda h, scale: np.tanh(scale * h @ w))
    return c.checkpoint(lambda: layer(layer(x, 2), 3))() * x


def nested(c, x, w):
    def inner(h, row):
        return c.cond(row[0] * h[1] > 0, lambda: np.sin(h @ w), lambda: h * row), h[0]

    def outer(h, row):
        h = c.while_loop(lambda h: h @ h < 0.5, lambda h: 2 * h + 0.1 * x**2, h)
        h, firsts = c.scan(c.checkpoint(inner), h + row, XS[:3])
        return h, firsts

    return c.scan(outer, x, XS[:2])[1].sum(0)


def solving(c, x, w):
    def step(h, row):
        a = w @ w.T + np.diag(1 + h**2)
        return np.linalg.solve(a, row) + np.linalg.inv(w)[0], np.sort(h) * np.linalg.slogdet(a)[1]

    return c.scan(step, x, XS[:3])[1].sum(0)


def cut(c, x, w):
    def step(h, _):
        with ag.no_grad():
            scale = np.cos(w @ h)
        return h * scale + ag.stop_gradient(h) * w[0], None

    return c.scan(step, x, length=3)[0]


def descending(c, x, w):
    force = ag.grad(lambda y, w: np.sum(np.cos(w @ y)), (0, 1))
    return c.scan(lambda y, _: (y - force(y, w)[0] + force(y, w)[1][0], None), x, length=3)[0]


PROGRAMS = [
    *(recurrent, backwards, in_blocks, swapping, filling, growing),
    *(branching, recomputed, nested, solving, cut, descending),
]


def derivatives(f, vmap, x, xs, w):
    """Many transforms of `f` at once, so that one compilation checks them all."""

    def loss(x, w):
        return np.sum(np.sin(f(x, w)))

    def by_w(x, w):
        return ag.grad(loss, 1)(x, w)

    return {
        "value and grad": lambda: ag.value_and_grad(loss, (0, 1))(x, w),
        "jvp": lambda: ag.jvp(f, (x, w), (XS[0], V)),
        "vmap": lambda: vmap(f)(xs, w),
        "vmap of grad": lambda: vmap(by_w)(xs, w),
        "grad of vmap": lambda: ag.grad(lambda xs, w: vmap(loss)(xs, w).sum(), (0, 1))(xs, w),
        "hessian": lambda: ag.hessian(loss)(x, w),
        "jvp of grad": lambda: ag.jvp(by_w, (x, w), (XS[0], V)),
        "grad of jvp": lambda: ag.grad(lambda x: ag.jvp(loss, (x, w), (x, V))[1])(x),
    }


def expected(program, name):
    def f(x, w):
        return program(PYTHON, ag.as_tensor(x), ag.as_tensor(w))

    def vmap(g):
        return lambda xs, w: np.stack([g(x, w) for x in xs])

    return derivatives(f, vmap, STARTS[0], STARTS, W)[name]()


def ours(program, x, xs, w):
    return derivatives(lambda x, w: program(ag, x, w), lambda g: ag.vmap(g, (0, None)), x, xs, w)


NAMES = list(ours(None, None, None, None))


@pytest.mark.parametrize("program", PROGRAMS)
def test_eagerly(program):
    for name, run in ours(program, STARTS[0], STARTS, W).items():
        assert_close(run(), expected(program, name))


@pytest.mark.parametrize("program", PROGRAMS)
@pytest.mark.parametrize(("backend", "names"), [("numpy", NAMES), ("c", NAMES[:2] + NAMES[3:4])])
def test_compiled(program, backend, names):
    compiled = ag.jit(lambda *args: [ours(program, *args)[name]() for name in names], backend)
    for name, found in zip(names, compiled(STARTS[0], STARTS, W), strict=True):
        assert_close(found, expected(program, name))
