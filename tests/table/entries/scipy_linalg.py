"""On plain arrays these functions are SciPy's own, so each is its own reference."""

import numpy as np

from autograd_core.scipy import linalg as la

from ..entry import between, invertible, op
from .linalg import separated, spiralling


def pivoted(shape):
    """Matrices whose rows must be exchanged, each with a clear choice of pivot."""
    return separated(shape).map(
        lambda a: np.roll(a, 1, -2) + 2 * np.roll(np.eye(*a.shape[-2:]), 1, 0)
    )


def bands(shape, upper):
    return between(shape, -1, 1).map(
        lambda ab: ab + 5 * (np.arange(ab.shape[-2]) == upper)[:, None]
    )


def sylvester(*matrices):
    """SciPy's answer does not solve the equation if a real matrix meets a complex one."""
    return la.solve_sylvester(*(x.astype(np.result_type(*matrices)) for x in matrices))


def unsigned(*args, **options):
    return [x * x.conj() for x in la.eigh(*args, **options)]


ENTRIES = [
    op(la.solve, separated("2 N N"), "N K"),
    op(la.solve, separated("3 3"), "3", assume_a="pos"),
    op(la.solve_triangular, separated("3 3"), "2 3 K", trans="C", lower=True),
    op(lambda a, b: la.cho_solve(la.cho_factor(a), b), separated("N N"), "N"),
    op(la.lu_factor, pivoted("4 2")),
    op(la.lu_factor, separated("2 M N")),
    op(lambda a, b: la.lu_solve(la.lu_factor(a), b), pivoted("3 3"), "3 K"),
    op(lambda ab, b: la.solve_banded((2, 1), ab, b), bands("4 5", 1), "5 K"),
    op(la.solve_sylvester, invertible("M M"), invertible("N N"), "M N").against(sylvester),
    op(la.expm, between("... n n", -1, 1)),
    op(la.sqrtm, spiralling("3 3")),
    op(la.block_diag, "a b", "c", ""),
    op(la.toeplitz, "m", "n"),
    op(unsigned, separated("3 3"), lower=False, subset_by_index=(1, 2)),
]
