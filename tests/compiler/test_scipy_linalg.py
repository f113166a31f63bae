"""The kernels for `expm` and `solve_banded`, and their complex forms, against SciPy."""

import numpy as np
import pytest

import autograd_core as ag
from autograd_core.scipy import linalg as la

from ..ops.test_complex_linalg import complex_random
from ..ops.test_linalg import random
from .support import assert_same
from .test_linalg import in_numpy  # noqa: F401

# ruff: noqa: F811


def with_pullback(f):
    def both(*arrays):
        out, pullback = ag.vjp(f, *arrays)
        return [out, *pullback(np.cos(out))]

    return both


def test_expm_scales_each_matrix_of_a_stack_on_its_own(in_numpy):
    a = random(9, 3, 3) * np.array([0, 1e-9, 0.1, 0.3, 1, 2, 5, 9, 20])[:, None, None]
    a, e = a - a.mT - np.eye(3) * (a != 0), random(3, 3)
    compiled = ag.jit(lambda a, e: [la.expm(a[4]), ag.vjp(la.expm, a)[1](e + 0 * a)[0]], "c")
    found = compiled(a, e)
    np.testing.assert_allclose(found[0], la.expm(a[4]), atol=1e-15)
    np.testing.assert_allclose(found[1], [la.expm_frechet(x.T, e)[1] for x in a], atol=1e-13)
    assert not in_numpy
    a[4] = [[1, 1e12, 0], [0, 2, 0], [0, 0, -1]]
    np.testing.assert_allclose(compiled(a, e)[0], la.expm(a[4]), 1e-14)


def test_banded_systems_pivot_and_leave_errors_to_scipy(in_numpy):
    def solve(ab, b):
        return la.solve_banded((2, 1), ab, b, check_finite=False)

    ab, b = random(2, 4, 8), random(8, 3)
    ab[:, 0, 1::2] += 5  # well conditioned, once each pair of rows is exchanged
    ab[:, 2, ::2] += 5
    ab[:, 1, 0] = 0
    ab[:, 0, 0] = ab[:, 3, -2:] = ab[:, 2, -1] = np.nan  # the corners are not read
    compiled = ag.jit(with_pullback(solve), "c")
    assert_same(compiled(ab, b), with_pullback(solve)(ab, b))
    assert not in_numpy
    with pytest.raises(np.linalg.LinAlgError, match="singular"):
        compiled(0 * ab, b)


def test_complex_forms_and_lu_solve_stay_in_c(in_numpy):
    def everything(a, ab, factors):
        solved = la.solve_banded((0, 2), ab, a), la.lu_solve(factors, a.real, trans=1)
        return [la.expm(a), la.cholesky(a), *solved]

    a = complex_random(3, 3) + 4 * np.eye(3)
    arrays = a, complex_random(3, 3, seed=1), la.lu_factor(a.real[[1, 2, 0]])
    assert_same(ag.jit(everything, "c")(*arrays), everything(*arrays))
    assert not in_numpy
