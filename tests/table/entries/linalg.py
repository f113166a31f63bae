import numpy as np
from numpy import linalg as la

from autograd_core._ops.linalg import solve_triangular

from ..entry import between, invertible, nonzero, op


def separated(shape):
    """Matrices with singular values, and eigenvalues of either triangle, well apart and above 0."""

    def prepare(a):
        size = np.arange(1, a.shape[-1] + 1)
        return a + np.copysign(0.05, a) + 2 * size * np.eye(*a.shape[-2:])

    return between(shape, -0.3, 0.3).map(prepare)


def squared(f):
    """The same factors without their signs or phases, which are LAPACK's choice and may jump."""

    def unsigned(a, **options):
        return [x * x.conj() for x in f(a, **options)]

    unsigned.__name__ = f"{f.__name__}_squared"
    return unsigned


def as_complex(f):
    """Whether NumPy's results are real depends on the data. A trace's are always complex."""

    def widened(a):
        found = f(a)
        return [x + 0j for x in found] if isinstance(found, tuple) else found + 0j

    widened.__name__ = f.__name__
    return widened


def spiralling(shape):
    """Real matrices with a complex pair of eigenvalues, and one large element in each vector."""
    return between(shape, -0.2, 0.2).map(
        lambda a: a + np.array([[1, -4, 0], [1, 1, 0], [0, 0, 5]], a.dtype)
    )


def triangular(a, b, **options):
    """The primitive expects floats of one type."""
    return solve_triangular(a * 1.0, b * 1.0, **options)


ENTRIES = [
    op(la.solve, invertible("* n n"), "* n k"),
    op(la.solve, invertible("... n n"), "n"),
    op(triangular, separated("* n n"), "* n k", lower=True, unit_diagonal=False),
    op(triangular, separated("n n"), "... n k", lower=False, unit_diagonal=True),
    op(la.inv, invertible("... n n")),
    op(la.det, "... n n"),
    op(la.slogdet, between("... n n", -1, 1).map(lambda a: a - 5 * np.eye(a.shape[-1]))),
    op(la.cholesky, separated("... n n")),
    op(la.cholesky, separated("n n"), upper=True),
    op(squared(la.eigh), separated("... n n")),
    op(squared(la.eigh), separated("n n"), UPLO="U"),
    op(la.eigvalsh, separated("... n n")),
    op(la.eigvalsh, separated("n n"), UPLO="U"),
    op(squared(as_complex(la.eig)), spiralling("3 3")),
    op(as_complex(la.eigvals), separated("n n")),
    op(
        as_complex(np.roots),
        between("4", -0.1, 0.1).map(lambda p: p + np.array([2, -1, 3, 6], p.dtype)),
    ),
    op(squared(la.svd), separated("... m n"), full_matrices=False),
    op(squared(la.svd), separated("3 2")),
    op(squared(la.svd), separated("N N"), hermitian=True),
    op(la.svd, separated("m n"), compute_uv=False),
    op(la.svdvals, separated("... m n")),
    op(squared(la.qr), separated("... m n")),
    op(squared(la.qr), separated("3 2"), mode="complete"),
    op(la.qr, separated("m n"), mode="r"),
    op(la.pinv, invertible("... M N")),
    op(la.pinv, invertible("... 0 n")).without("int64", because="NumPy leaves empty ints as ints"),
    op(la.pinv, separated("3 4"), rtol=0.5),
    op(la.pinv, invertible("N N"), hermitian=True),
    op(la.lstsq, separated("M N"), "M K"),
    op(la.lstsq, separated("4 2"), "4"),
    op(la.matrix_rank, separated("... M N")),
    op(la.matrix_rank, separated("3 3"), tol=3.0),
    *(op(la.matrix_power, invertible("... n n"), n) for n in (-2, 0, 1, 5)),
    op(lambda *factors: la.multi_dot(factors), "a", "a b", "b c", "c d"),
    op(lambda *factors: la.multi_dot(factors), "a b", "b c", "c"),
    op(lambda a: la.tensorinv(a.reshape(4, 2, 2), 1), invertible("4 4")),
    op(lambda a, b: la.tensorsolve(a.reshape(4, 2, 2), b, axes=(2, 1)), invertible("4 4"), "4"),
    op(la.norm, "..."),
    op(la.norm, "a b c", axis=1, keepdims=True),
    *(op(la.norm, nonzero("a B"), p, -1) for p in (0, 1, 2, 3, 0.5, -2, np.inf, -np.inf)),
    *(op(la.norm, separated("M N"), ord=p) for p in ("fro", "nuc", 1, -1, 2, -2, np.inf, -np.inf)),
    *(op(la.norm, nonzero("A b C"), p, (2, 0), True) for p in (1, 2, np.inf)),
    op(la.vector_norm, "a b c", axis=(2, 0), keepdims=True),
    op(la.vector_norm, nonzero("A B"), ord=3),
    op(la.matrix_norm, "... m n"),
    op(la.matrix_norm, separated("... M N"), ord="nuc", keepdims=True),
    *(op(la.cond, separated("... N N"), p=p) for p in (None, -2, 1, "fro")),
]
