"""Each function against SciPy's own, which is what a call on plain arrays runs."""

import tracemalloc

import numpy as np
import pytest
import scipy.linalg
from numpy.linalg import LinAlgError

import autograd_core as ag
from autograd_core.scipy import linalg as la

from ..ops.test_complex_linalg import assert_refused, assert_right, complex_random, weighted
from ..ops.test_linalg import random

# No element repeats, so a gradient in a triangle that SciPy does not read would be seen.
A, B = complex_random(4, 4) / 3 + 3 * np.eye(4), complex_random(4, 2)
STRUCTURES = ["gen", "sym", "her", "pos", "diagonal", "tridiagonal", "banded"]


@pytest.mark.parametrize("assume_a", [*STRUCTURES, "upper triangular", "lower triangular"])
def test_solve_reads_what_scipy_reads(assume_a):
    def solutions(b, **options):
        return lambda a: [la.solve(a, b, x, assume_a=assume_a, **options) for x in (False, True)]

    assert_right(solutions(B), A, order=1)
    assert_right(solutions(B.real, transposed=True), A.real, order=1)


def test_triangles_and_transposes():
    def solutions(a):
        flags = [(t, lower) for t in range(3) for lower in (False, True)]
        found = [la.solve_triangular(a, B, t, lower, t == lower) for t, lower in flags]
        found += [la.lu_solve(la.lu_factor(a[[2, 0, 3, 1]]), B, t) for t in range(3)]
        for lower in (False, True):
            found += [la.cholesky(a, lower), la.cho_factor(a, lower)[0]]
            found += [la.cho_solve((a, lower), B), la.inv(a, assume_a="her", lower=lower)]
        return found

    assert_right(solutions, A, order=1)


def test_factors_made_by_scipy_or_under_vmap():
    stack = np.stack([A, A[::-1]])
    factors = la.lu_factor(A[::-1])
    assert_right(lambda b: la.lu_solve(factors, b), B, order=1)
    found = ag.vmap(lambda lu, piv: la.lu_solve((lu, piv), B))(*ag.vmap(la.lu_factor)(stack))
    np.testing.assert_allclose(found, np.linalg.solve(stack, B))
    found = la.cho_solve((ag.tensor([A, A]), np.array([True, False])), B)
    np.testing.assert_allclose(found, [la.cho_solve((A, x), B) for x in (True, False)])


@pytest.mark.parametrize("shape", [(3, 5), (5, 3)], ids=str)
def test_lu_of_a_rectangle(shape):
    assert_right(lambda a: la.lu_factor(a)[0], complex_random(*shape))


@pytest.mark.parametrize(("lower", "upper", "n"), [(1, 1, 5), (0, 2, 4), (3, 0, 6), (2, 3, 2)])
def test_banded(lower, upper, n):
    b = complex_random(n, 2)
    assert_right(lambda ab: la.solve_banded((lower, upper), ab, b), random(lower + upper + 1, n))


def test_a_long_banded_system_takes_linear_memory():
    n = 20_000
    ab, b = random(3, n) + np.array([[0], [9], [0]]), random(n)
    gradient = ag.grad(lambda ab, b: la.solve_banded((1, 1), ab, b).sum(), (0, 1))
    gradient(ab[:, :5], b[:5])
    tracemalloc.start()
    gradient(ab, b)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 15 * ab.nbytes


def test_sylvester():
    a, b = random(4, 4), random(2, 2)
    x = la.solve_sylvester(ag.tensor(a), b, B).numpy()  # SciPy's fails for these mixed types
    np.testing.assert_allclose(a @ x + x @ b, B, atol=1e-12)
    assert_right(lambda a: la.solve_sylvester(a, a[:2, :2].T, a[:, 2:]), A)
    assert_right(lambda a: la.solve_continuous_lyapunov(a, A), -A)
    with pytest.raises(LinAlgError, match="share an eigenvalue"):
        la.solve_sylvester(ag.tensor(a), -a.T, a)


JORDAN = np.eye(3) + np.eye(3, k=1)


@pytest.mark.parametrize("a", [np.zeros((2, 2)), np.eye(3), JORDAN, 4j * A], ids=range(4))
def test_expm_is_smooth_everywhere(a):
    assert_right(la.expm, a, order=3)


@pytest.mark.parametrize("size", [1e-200, 1e200])
def test_the_derivative_of_expm_is_linear_over_the_float_range(size):
    found = ag.vjp(la.expm, A)[1](size * A.T)[0]
    np.testing.assert_allclose(found / size, la.expm_frechet(A.conj().T, A.T)[1], 1e-12)


@pytest.mark.parametrize("a", [np.eye(3), JORDAN, A, np.array([[1.0, 2], [3, -4]])], ids=range(4))
def test_sqrtm(a):
    assert_right(la.sqrtm, a)


@pytest.mark.filterwarnings("ignore:Matrix is")
def test_sqrtm_refuses_a_singular_matrix_and_a_change_of_type():
    for a in (np.zeros((2, 2)), np.diag([1.0, 0]), random(3, 2) @ random(3, 2).T):
        assert_refused(la.sqrtm, a, "singular")
    compiled = ag.jit(la.sqrtm, "numpy")
    np.testing.assert_allclose(compiled(4 * np.eye(2)), 2 * np.eye(2), strict=True)
    with pytest.raises(LinAlgError, match=r"astype\(complex\)"):
        compiled(-np.eye(2))


@pytest.mark.parametrize(
    "f",
    [
        lambda a: [la.det(a), la.norm(a, 1), la.svdvals(a), la.eigvals(a), la.eigvalsh(a)],
        lambda a: [*la.svd(a), *la.qr(a), *la.qr(a[:, :2], mode="economic"), *la.qr(a, mode="r")],
        lambda a: [la.pinv(a[:3]), *la.pinv(a, atol=1.5, rtol=0.4, return_rank=True)],
        lambda a: [la.toeplitz(a[0]), la.toeplitz(a, a[0, :3]), la.block_diag(a[:, None], 2, a[0])],
        lambda a: [*la.eig(a), la.eig(a, right=False)],
        lambda a: [x * x for x in la.eig(a.real)],  # their signs jump with rounding
        lambda a: [la.solve(a[0, 0], B[:, 0]), la.expm(a[0, 0])],
    ],
)
def test_the_others(f):
    assert_right(f, A, order=1)


@pytest.mark.parametrize(
    "f",
    [
        la.eigh,
        lambda a: la.eigh(a.real, lower=False),
        lambda a: la.eigh(a, subset_by_index=(0, 0)),
        lambda a: la.eigh(a, a.T),
        lambda a: la.eigh(a.real, a.imag + 3 * np.eye(4), lower=False),
    ],
)
def test_eigh_has_the_signs_of_scipy(f):
    np.testing.assert_allclose(f(ag.tensor(A))[1], f(A)[1], atol=1e-12)
    assert_right(lambda a: [x * x for x in f(a)], A, order=1)  # they jump with rounding


def test_no_import_hides_a_name_of_scipy():
    assert all(callable(getattr(la, x)) == callable(getattr(scipy.linalg, x)) for x in dir(la))


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda a: la.solve(a, B * np.nan), "check_finite"),
        (lambda a: la.solve(a, B, assume_a="spd"), "assume_a"),
        (lambda a: la.solve(-a, B, assume_a="pos"), "positive definite"),
        (lambda a: la.solve_triangular(a, B, trans="H"), "trans"),
        (lambda a: la.solve_banded((1, 1), a, B), "one row for each"),
        (lambda a: la.solve_banded((1, 2), a, B[1:]), "4 rows"),
        (lambda a: la.solve_banded((1, 2), 0 * a, B), "singular"),
        (lambda a: la.lu_solve((a, [0, 1, 2, 4]), B), "pivot 4"),
        (lambda a: la.lu_solve((a, [0, 1]), B), "pivots"),
        (lambda a: la.solve_sylvester(a, a, B), "4 columns"),
        (lambda a: la.expm(a[1:]), "square"),
        (lambda a: la.qr(a, pivoting=True), "pivoting"),
        (lambda a: la.eigh(a, subset_by_index=(2, 4)), "subset_by_index"),
    ],
)
def test_bad_arguments(call, words):
    with pytest.raises((TypeError, ValueError), match=words):
        ag.grad(weighted(call))(A)
