"""The functions that bring a primitive. On plain arrays each is SciPy's, and so its own reference.

tests/scipy/test_linalg.py has those that are compositions.
"""

import numpy as np

from autograd_core.scipy import linalg as la

from ..entry import between, invertible, op
from .linalg import separated

PIVOTED = separated("3 3").map(lambda a: a[[1, 2, 0]] + 2 * np.eye(3)[[1, 2, 0]])
BANDS = between("3 3", -1, 1).map(lambda ab: ab + np.array([[0], [5], [0]]))


def lowest_state(a):
    return abs(la.eigh(a, subset_by_index=(0, 0))[1])


ENTRIES = [
    op(lambda a: la.lu_solve(la.lu_factor(a), a[0] * a[1]), PIVOTED),
    op(lambda ab, b: la.solve_banded((1, 1), ab, b), BANDS, "3"),
    op(la.expm, between("2 2", -1, 1)),
    op(la.sqrtm, invertible("2 2")),  # its rule is solve_sylvester
    op(lowest_state, separated("2 2")),
]
