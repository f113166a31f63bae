"""Complex factorisations and `eig`: LAPACK's phases, and the places that have no derivative."""

import numpy as np
import pytest
from numpy import linalg as la

import autograd_core as ag

from .test_linalg import leibniz, random, rebuilt


def complex_random(*shape, seed=0):
    return random(*shape, seed=seed) + 1j * random(*shape, seed=seed + 100)


def like(x, seed):
    return (complex_random if np.iscomplexobj(x) else random)(*np.shape(x), seed=seed)


def weighted(f):
    """A real loss that uses the real and imaginary parts of all that `f` returns."""

    def loss(a):
        results = f(a)
        results = results if isinstance(results, tuple | list) else [results]
        return sum(np.sum(complex_random(*np.shape(x), seed=3) * x).real for x in results)

    return loss


def assert_right(f, a, order=2):
    """Both modes against differences along one direction. On arrays, `f` is NumPy's or SciPy's."""
    loss, move, step = weighted(f), like(a, 4), 1e-6
    for _ in range(order):
        value, gradient = ag.value_and_grad(loss)(a)
        assert gradient.dtype == a.dtype
        np.testing.assert_allclose(value, loss(a), 1e-9, 1e-12, equal_nan=False)
        slope = (loss(a + step * move) - loss(a - step * move)) / (2 * step)
        found = np.vdot(gradient, move).real, ag.jvp(loss, (a,), (move,))[1]
        np.testing.assert_allclose(found, slope, 1e-6, 1e-7, equal_nan=False)
        loss = weighted(ag.grad(loss))


def assert_refused(f, a, words):
    with pytest.raises(la.LinAlgError, match=words):
        ag.grad(weighted(f))(a)
    with pytest.raises(la.LinAlgError, match="no derivative"):
        ag.jvp(f, (a,), (like(a, 4),))


def similar_to(a):
    basis = random(*np.shape(a)) + 2 * np.eye(len(a))
    return basis @ a @ la.inv(basis)


def thin_svd(a):
    return la.svd(a, full_matrices=False)


@pytest.mark.parametrize(
    ("f", "shape"),
    [
        (la.eigh, (2, 4, 4)),
        (lambda a: la.eigh(a, "U"), (4, 4)),
        (lambda a: la.svd(a, hermitian=True), (3, 3)),
        (la.eig, (2, 4, 4)),
        *((thin_svd, shape) for shape in [(1, 1), (3, 3), (2, 4, 3), (8, 3), (3, 4), (3, 8)]),
        *((la.qr, shape) for shape in [(4, 3), (3, 4)]),
        (lambda a: la.pinv(a, 0.4), (4, 3)),
        (lambda a: la.lstsq(a, complex_random(3, 2), 0.4)[0], (3, 4)),
    ],
)
def test_gradients_follow_the_phases_that_lapack_chooses(f, shape):
    assert_right(f, complex_random(*shape))


def test_eig_of_real_matrices_to_third_order():
    def unordered(a):  # at a symmetric matrix, LAPACK's order jumps
        w, v = la.eig(a)
        return abs(v) @ np.exp(w)

    for a in (random(5, 5), similar_to(np.diag([1.0, 2, 4])), np.array([[2.0, 1], [1, 2]])):
        assert ag.vjp(la.eigvals, a)[0].dtype == la.eigvals(a).dtype
        assert_right(unordered, a, order=1)
    assert np.iscomplexobj(la.eigvals(random(5, 5)))
    assert_right(lambda a: [x * x for x in la.eig(a)], random(5, 5), order=3)  # signs can jump


def test_traced_eigenvalues_are_always_complex():
    stack = np.array([[[2.0, 1], [0, 3]], [[0, -1], [1, 0]]], np.float32)
    compiled = ag.jit(la.eigvals, "numpy")
    for found in (ag.vmap(la.eigvals)(stack), np.stack([compiled(a) for a in stack])):
        np.testing.assert_allclose(found, np.complex64([[2, 3], [1j, -1j]]), strict=True)


def test_eigvals_of_a_large_matrix_keeps_its_own_order():
    a, move = random(160, 160), random(160, 160, seed=1)
    w, v = la.eig(a)
    values, slopes = ag.jvp(la.eigvals, (a,), (move,))
    np.testing.assert_array_equal(values, la.eigvals(a))
    places = abs(values[:, None] - w).argmin(axis=1)
    np.testing.assert_allclose(slopes, np.diag(la.solve(v, move @ v))[places], atol=1e-8)


@pytest.mark.parametrize(
    ("vectors", "a"),
    [
        (lambda a: la.eigh(a)[1], np.diag([1, 2, 4 + 0j])),
        (lambda a: la.eigh(a)[1], np.array([[1, 0, 0], [1e-9j, 2, 0], [0, 1j, 4]])),
        (lambda a: la.svd(a).Vh.T, np.diag([1j, 2, 4])),
        (lambda a: la.eig(a)[1], np.array([[0.0, -1], [1, 0]])),
        (lambda a: la.qr(a, "complete").Q, complex_random(3, 2)),
        (lambda a: la.svd(a).U, complex_random(3, 2)),
    ],
)
def test_an_arbitrary_phase_is_refused_only_if_it_matters(vectors, a):
    assert_refused(vectors, a, "phase")
    assert_right(lambda a: (v := vectors(a)) * np.arange(len(a)) @ v.conj().T, a)


def test_curvature_along_an_arbitrary_phase_is_refused():
    a = np.diag([1, 2, 4 + 0j])
    gradient = ag.grad(lambda a: np.sum((la.eigh(a)[1] - np.eye(3)).imag ** 2))
    assert_refused(gradient, a, "phase")


@pytest.mark.parametrize(
    "a", [np.eye(3), similar_to(np.diag([0.0, 0, 3])), np.zeros((2, 2), complex)]
)
def test_repeated_eigenvalues_with_enough_vectors(a):
    assert_right(lambda a: np.exp(la.eigvals(a)).sum(), a, order=1)
    assert_right(np.poly, a, order=1)
    assert_refused(la.eigvals, a, "repeated")
    assert_refused(lambda a: abs(la.eig(a)[1]), a, "repeated")
    gradient = ag.grad(lambda a: np.sum(la.eigvals(a) ** 2).real)
    try:
        assert np.isnan(ag.grad(lambda a: gradient(a)[1, 0].real)(a)).any()
    except la.LinAlgError as error:
        assert "no derivative" in str(error)


def test_a_matrix_of_ones_is_not_taken_for_defective():
    for n in range(3, 7):
        assert_right(lambda a: abs(la.eigvals(a)).max(), np.ones((n, n)), order=1)
        assert_right(lambda a: np.sum(la.eig(a)[0] ** 2), np.ones((2, n, n)), order=1)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.complex128])
@pytest.mark.parametrize("n", [2, 3, 6])
def test_a_defective_matrix_is_refused_even_where_the_cotangent_is_zero(n, dtype):
    for a in (np.eye(n, k=1), np.eye(n, k=-1) + 2 * np.eye(n), similar_to(np.eye(n, k=1))):
        assert_refused(lambda a: np.sum(la.eigvals(a) ** 2), a.astype(dtype), "too few")


def test_roots():
    for p in ([1.0, -3, 2, 0], [2.0, 0, 1, 5], [1j, 2, 3], [2.0, 1], [3.0]):
        found = np.roots(ag.tensor(np.array(p), requires_grad=True))
        np.testing.assert_array_equal(found.detach().numpy(), np.roots(p), strict=True)
    assert_right(np.roots, random(6))
    # The coefficients span eight orders of magnitude. A root moves by -dp(root) / p'(root).
    p = np.poly(np.arange(1.0, 12))
    found, slopes = ag.jvp(np.roots, (p,), (np.eye(12)[-1],))
    np.testing.assert_allclose(slopes, -1 / np.polyval(np.polyder(p), found), 1e-6)
    for repeated in ([1.0, 1], [0.1, 0.1, 3], [2.0, 2, 2], [0.0, 0, 1]):
        assert_refused(np.roots, np.poly(repeated), "multiple root")
    with pytest.raises(ValueError, match="leading coefficient"):
        np.roots(ag.tensor([0.0, 1, 2], requires_grad=True))


def test_poly_of_conjugate_pairs_keeps_the_gradient_of_its_imaginary_part():
    assert_right(np.poly, np.array([1 + 2j, 1 - 2j]))
    assert_right(np.poly, random(4, 4))


@pytest.mark.parametrize("rank", range(3))
def test_det_of_a_singular_matrix(rank):
    a = complex_random(3, rank) @ complex_random(rank, 3)
    ours, exact = la.det, leibniz
    for _ in range(3):
        ours, exact = ag.grad(weighted(ours)), ag.grad(weighted(exact))
        np.testing.assert_allclose(ours(a), exact(a), atol=1e-11)


def test_a_singular_value_of_zero_has_no_phase():
    a = complex_random(3, 2) @ complex_random(2, 3)
    assert_right(lambda a: abs(la.svd(a).Vh[-1]), a, order=1)
    assert_refused(rebuilt, a * [1, 1, 0], "zero singular value")
    assert_refused(lambda a: la.slogdet(a).sign, a * [1, 1, 0], "singular")


def test_norms_are_smooth_at_a_zero_element_and_do_not_overflow():
    assert_right(la.norm, np.array([0, 3 + 4j, 1j]))
    size, direction = ag.value_and_grad(la.norm)(np.array([3e200j, 4e200]))
    np.testing.assert_allclose([size / 1e200, *direction], [5, 0.6j, 0.8])


@pytest.mark.parametrize(
    ("dtype", "tiny"), [(np.complex64, 2.0**-140), (np.complex128, 2.0**-1060)]
)
def test_the_norm_of_subnormal_numbers(dtype, tiny):
    size, direction = ag.value_and_grad(la.norm)(np.array([3j * tiny, 4 * tiny], dtype))
    np.testing.assert_allclose([float(size) / tiny, *direction], [5, 0.6j, 0.8], 1e-6)


def test_rounding_does_not_make_a_matrix_of_low_rank_defective():
    rng = np.random.default_rng(0)
    left, right = rng.normal(size=(300, 8, 2)), rng.normal(size=(300, 2, 8))
    # A third value near the zeros would make the matrix really close to a defective one.
    a = (left @ right)[la.svdvals(right @ left)[:, -1] > 0.02].astype(np.float32)
    gradient = ag.grad(lambda a: np.sum(la.eigvals(a) ** 2).real)(a)
    np.testing.assert_allclose(gradient, 2 * a.mT, atol=1e-3 * abs(a).max())
