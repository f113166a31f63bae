"""A gradient costs no more than its job needs, under every transform. Nothing here is timed."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import basic_indices, mutually_broadcastable_shapes

import autograd_core as ag
from autograd_core._compiler.backends.c.lowerings import has_kernel
from autograd_core._compiler.passes.plan import plan
from autograd_core._compiler.passes.simplify import simplify
from autograd_core._compiler.program import Program
from autograd_core._core import spec_of
from autograd_core._ir.tracing import trace


def peak_bytes(work, *args):
    tracemalloc.start()
    try:
        work(*args)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def slope(f, x, direction):
    return (f(x + 1e-6 * direction) - f(x - 1e-6 * direction)) / 2e-6


def assert_right_under_every_transform(f, x):
    """Against finite differences, of plain NumPy for the gradient and of that for the Hessian."""
    v, close = normal(*x.shape, seed=1), {"rtol": 1e-5, "atol": 1e-5}
    gradient = ag.grad(f)(x)
    np.testing.assert_allclose(np.vdot(gradient, v), slope(f, x, v), **close)
    np.testing.assert_allclose(ag.jvp(f, (x,), (v,))[1], np.vdot(gradient, v), **close)
    for found in (
        ag.jit(ag.grad(f), "numpy")(x),
        ag.jit(ag.grad(f))(x),
        ag.vmap(ag.grad(f))(np.stack([v, x]))[1],
        ag.grad(lambda rows: ag.vmap(f)(rows).sum())(np.stack([v, x]))[1],
    ):
        np.testing.assert_allclose(found, gradient, rtol=1e-10, atol=1e-10)
    curvature = ag.grad(lambda x: (ag.grad(f)(x) * v).sum())
    for found in (curvature(x), ag.jit(curvature)(x)):
        np.testing.assert_allclose(found, slope(ag.grad(f), x, v), **close)


def shifted(w):
    return w + 4 * w.shape[-1] * np.eye(w.shape[-1])


# Each applies the one matrix w to each row of x.
SHARED = {
    "matmul": lambda w, x: w @ x[..., None],
    "matmul on the right": lambda w, x: x[:, None] @ w,
    "an axis of length 1": lambda w, x: w[None] @ x[..., None],
    "an axis of length 1 on the right": lambda w, x: x[:, None] @ w[None],
    "both broadcast": lambda w, x: w.reshape(2, 1, -1, len(w)) @ x[None, ..., None],
    "a stack on the right": lambda w, x: x[:, None, None] @ w.reshape(2, len(w), -1),
    "vecdot": lambda w, x: np.vecdot(w, x[:, None]),
    "dot": lambda w, x: np.dot(w, x[..., None]),
    "inner": lambda w, x: np.inner(w, x[:, None]),
    "tensordot": lambda w, x: np.tensordot(w, x[:, None], (1, 2)),
    "einsum": lambda w, x: np.einsum("...ij,...j", w[None], x),
    "quadratic form": lambda w, x: np.einsum("bi,ij,bj->b", x, w, x),
    "solve": lambda w, x: np.linalg.solve(shifted(w), x[..., None]),
    "solve with an axis of length 1": lambda w, x: np.linalg.solve(shifted(w)[None], x[..., None]),
    "vmap": lambda w, x: ag.vmap(lambda v: w @ v)(x),
    "vmap of a stack": lambda w, x: ag.vmap(lambda v: w.reshape(2, -1, len(w)) @ v)(x),
    "vmap of vecdot": lambda w, x: ag.vmap(lambda v: np.vecdot(w, v))(x),
    "vmap of einsum": lambda w, x: ag.vmap(lambda v: np.einsum("ij,j", w, v))(x),
    "vmap of solve": lambda w, x: ag.vmap(lambda v: np.linalg.solve(shifted(w), v))(x),
    "vmap of vmap": lambda w, x: ag.vmap(ag.vmap(lambda v: w @ v))(x.reshape(2, -1, len(w))),
}
if hasattr(np, "matvec"):
    SHARED |= {"matvec": np.matvec, "vecmat": lambda w, x: np.vecmat(x, w)}


@pytest.mark.parametrize("name", SHARED)
def test_the_gradient_of_a_shared_matrix(name):
    def loss(x):
        return lambda w: np.sin(SHARED[name](w, x)).sum()

    assert_right_under_every_transform(loss(normal(6, 4)), normal(4, 4, seed=2))
    w, x = normal(100, 100), normal(300, 100)
    gradient = ag.grad(loss(x))
    for work in (gradient, ag.jit(gradient), ag.grad(lambda w: np.sum(gradient(w) ** 2))):
        assert peak_bytes(work, w) < len(x) * w.nbytes / 3


@given(mutually_broadcastable_shapes(num_shapes=2, max_dims=3, min_side=0, max_side=3))
@pytest.mark.parametrize("product", [np.matmul, np.linalg.solve])
def test_broadcasting_is_the_same_as_repeating(product, stacks):
    a, b = shifted(normal(*stacks.input_shapes[0], 3, 3)), normal(*stacks.input_shapes[1], 3, 2)

    def repeating(*operands):
        return product(*(np.broadcast_to(x, stacks.result_shape + x.shape[-2:]) for x in operands))

    (out, pullback), (_, expected) = ag.vjp(product, a, b), ag.vjp(repeating, a, b)
    np.testing.assert_allclose(out, product(a, b), atol=1e-12, strict=True)
    for found, right in zip(pullback(np.cos(out)), expected(np.cos(out)), strict=True):
        np.testing.assert_allclose(found, right, atol=1e-12, strict=True)


def each_row(read):
    return lambda x: (read(x, i) for i in range(len(x) - 2))


def filled(x):
    y = np.zeros_like(x)
    y[0] = x[0]
    for i in range(1, len(x)):
        y[i] = np.tanh(y[i - 1] * x[i])
    return y


PIECES = {
    "rows": iter,
    "columns": each_row(lambda x, i: x.T[:, i]),
    "elements": each_row(lambda x, i: x[i, 1] * x[i][2]),
    "overlapping slices": each_row(lambda x, i: x[i : i + 3]),
    "reshaped": each_row(lambda x, i: x.reshape(len(x), 2, -1)[i, 1]),
    "split": lambda x: np.split(x, len(x)),
    "index arrays": each_row(lambda x, i: x[[i, i // 2, i]]),
    "index arrays for columns": each_row(lambda x, i: x.T[:, [i, -1]]),
    "index arrays and slices": each_row(lambda x, i: x[[i], [1]] + x[np.uint64([i])] * x[i]),
    "computed indices": each_row(lambda x, i: x[np.argmax(x[i, :3])]),
    "filled": filled,
}


def recurrence(pieces):
    def f(x):
        h = 0.0
        for piece in pieces(x):
            h = np.tanh(0.5 * h + piece)
        return h.sum()

    return f


def elements_written(f, x):
    """How much the loops of the compiled `f` write to memory in one call."""
    program = Program(simplify(trace(f, [spec_of(x)])[0]), [0], [1], set())
    steps = plan(program, 64, has_kernel).steps
    return sum(view.size for step in steps if step.kind == "loop" for view in step.writes)


@pytest.mark.parametrize("name", PIECES)
def test_a_loop_over_pieces_has_the_right_derivatives(name):
    assert_right_under_every_transform(recurrence(PIECES[name]), normal(12, 50))


@pytest.mark.parametrize("name", PIECES)
def test_a_loop_over_pieces_is_linear(name):
    f = recurrence(PIECES[name])
    gradient, small, large = ag.grad(f), normal(20, 1024), normal(80, 1024)
    curvature = ag.grad(lambda x: np.sum(gradient(x) ** 2))
    for work in (gradient, curvature):
        assert elements_written(work, large) < 6 * elements_written(work, small)  # not 16 times
    for work in (
        ag.jit(gradient, "numpy"),
        lambda x: ag.vmap(gradient)(x[None]),
        lambda x: ag.jvp(f, (x,), (x,)),
        curvature,
    ):
        assert peak_bytes(work, large) < 40 * large.nbytes


def test_a_long_chain_of_views_does_not_recurse():
    def f(x):
        for _ in range(1500):
            x = x[1:].T
        return x[0]

    np.testing.assert_array_equal(ag.grad(f)(np.ones(2000)), np.arange(2000) == 1500)


SHAPE = (6, 10, 10)
MOVES = st.tuples(
    st.sampled_from(["read", "read", "gather", "transposed", "write", "whole"]),
    basic_indices(SHAPE, allow_newaxis=True),
)


@given(st.lists(MOVES, min_size=1, max_size=8))
def test_any_mixture_of_reads_and_writes(moves):
    def f(x):
        y, total = np.sin(x), 0.0
        for number, (move, key) in enumerate(moves):
            if move == "write":
                y[key] = np.cos(y[key]) * x[key]
            elif move == "gather":
                total = total + np.sin(y[:, [number, 0], number]).sum()
            else:
                piece = {"read": y[key], "transposed": y.mT[key], "whole": y}[move]
                total = total + np.sin(piece).sum()
        return total + y[0, 0, 0]

    x = normal(*SHAPE)
    gradient, v = ag.grad(f)(x), normal(*SHAPE, seed=1)
    assert np.vdot(gradient, v) == pytest.approx(slope(f, x, v), abs=1e-5)
    for found in (ag.jit(ag.grad(f))(x), ag.vmap(ag.grad(f))(x[None])[0]):
        np.testing.assert_allclose(found, gradient, atol=1e-10)
