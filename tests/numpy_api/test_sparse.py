"""`ag.sparse`, against the same products with a dense matrix."""

import itertools
import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import autograd_core as ag

rng = np.random.default_rng(0)
DENSE = np.array([[0, 2, 0, -1], [0, 0, 0, 0], [3, 0, 0, 4.0]])


def same(found, expected):
    assert_allclose(np.asarray(found), expected, 1e-6, 1e-12, strict=True)


def test_every_format_is_copied():
    entries, columns, starts = [-1.0, 2, 1, 4, 2], np.array([3, 1, 0, 3, 0]), np.array([0, 2, 2, 5])
    untidy = sp.csr_array((entries, columns, starts), (3, 4))  # unsorted, repeated, 64-bit
    kinds = [
        getattr(sp, f"{x}_{y}")
        for x in ["csr", "csc", "coo", "bsr", "dia", "dok", "lil"]
        for y in ("array", "matrix")
    ]
    for matrix in [untidy, untidy.tocoo(copy=True), *(kind(DENSE) for kind in kinds)]:
        A = ag.sparse(matrix)
        matrix *= 2
        same(A @ np.eye(4), DENSE)
        same(pickle.loads(pickle.dumps(A.T)).toarray(), DENSE.T)
    assert untidy.indices.tolist() == [3, 1, 0, 3, 0]
    assert (A.shape, A.T.shape, A.nnz, ag.sparse(A)) == ((3, 4), (4, 3), 4, A)


def test_shapes_and_dtypes_are_numpys():
    dtypes = ["f8", "f4", "i8", "?", "c16", "c8"]
    for mine, other, wrap in itertools.product(dtypes, dtypes, [np.asarray, ag.tensor]):
        dense = (DENSE * (1 + 2j if "c" in mine else 1)).astype(mine)
        A = ag.sparse(sp.csr_array(dense))
        for shape in [(4,), (4, 2), (2, 1, 4, 3), (4, 0)]:
            x = (rng.integers(-3, 4, shape) * (2 - 1j if "c" in other else 1)).astype(other)
            row = x.mT if x.ndim > 1 else x
            assert type(A.dot(wrap(x))) is type(wrap(row) @ A.T) is type(wrap(x))
            same(A @ wrap(x), dense @ x)
            same(wrap(row) @ A.T, row @ dense.T)
    same(ag.sparse(sp.csr_array((0, 3))).T @ [], np.zeros(3))


def loss(x, A):
    def step(y, _):
        return np.sin(A.T @ (A @ y) / 40), None

    return np.sum(abs(ag.scan(step, x, length=3)[0].T @ A.T) ** 2)


@pytest.mark.parametrize("scale", [1, 1 - 0.5j])
def test_derivatives(scale):
    x, v = rng.normal(size=(2, 4, 2)) * scale
    found, expected = (
        ag.jvp(ag.value_and_grad(lambda x, A=A: loss(x, A)), (x,), (v,))
        for A in (ag.sparse(sp.csr_array(DENSE * scale)), ag.tensor(DENSE * scale))
    )
    for a, b in zip(sum(found, ()), sum(expected, ()), strict=True):
        same(a, b)


@pytest.mark.compiled
def test_compiled_as_an_argument_and_from_outside():
    def f(x, A):
        return ag.vmap(ag.grad(loss), (0, None))(x, A) + ag.grad(loss)(x[0], outside[0])

    x, compiled, outside = rng.normal(size=(3, 4)), ag.jit(f, backend="c"), [None]
    for first, second in [(DENSE, DENSE), (DENSE / 2, DENSE), (DENSE, DENSE[::-1] / 3)]:
        outside[0] = ag.tensor(second)
        expected = f(x, ag.tensor(first))
        outside[0] = ag.sparse(sp.coo_array(second))
        same(compiled(x, ag.sparse(sp.csc_array(first))), expected)


@pytest.mark.compiled
def test_a_million_rows_stay_out_of_the_source():
    n = 1_000_000
    matrix = sp.diags_array([np.linspace(1, 2, n), -1.0], offsets=[0, 7], shape=(n, n))
    A, x = ag.sparse(matrix), np.linspace(0, 1, n)
    gradient = ag.jit(ag.grad(lambda x: np.sum((A @ x) ** 2)), backend="c")
    same(gradient(x), 2 * (matrix.T @ (matrix @ x)))
    assert len(gradient.source) < 20_000


def test_it_is_drawn_as_one_operation():
    x = ag.tensor(np.ones(4), requires_grad=True, name="x")
    assert ag.draw((ag.sparse(sp.csr_array(DENSE)) @ x).sum()).source.count("sparse_matmul") >= 1


def test_bad_input():
    A, broken = ag.sparse(sp.csr_array(DENSE)), sp.csc_array(DENSE)
    broken.indices[0] = 99
    for call, message in [
        (lambda: ag.sparse(DENSE), "not a ndarray"),
        (lambda: ag.sparse(sp.coo_array(DENSE[0])), "two axes"),
        (lambda: ag.sparse(broken), "malformed"),
        (lambda: A @ ag.tensor(np.ones(3)), r"\(3, 4\) and \(3,\)"),
        (lambda: 2.0 @ A, "Scale the product"),
        (lambda: np.dot(A, np.ones(4)), "Write A @ x"),
        (lambda: A @ A.T, "dense arrays only"),
        (lambda: np.dot(ag.tensor(np.ones(3)), A), "@"),
        (lambda: sp.csr_array(DENSE) @ ag.tensor(np.ones(4), requires_grad=True), r"ag\.sparse"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            call()
