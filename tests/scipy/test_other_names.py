"""Every name that `autograd_core.scipy` does not define is SciPy's own."""

import importlib
import sys

import numpy as np
import pytest
import scipy.optimize
import scipy.sparse.linalg

import autograd_core as ag
import autograd_core.scipy as ours


def test_submodules_are_scipys():
    import autograd_core.scipy.optimize
    import autograd_core.scipy.sparse.linalg as solvers
    from autograd_core.scipy.optimize import brentq

    from autograd_core.scipy import optimize

    assert optimize is autograd_core.scipy.optimize is scipy.optimize
    assert solvers is ours.sparse.linalg is scipy.sparse.linalg and brentq is optimize.brentq
    assert (optimize.__name__, optimize.__spec__.name) == ("scipy.optimize",) * 2
    assert ours.__version__ == scipy.__version__ and "ndimage" in dir(ours)


@pytest.mark.parametrize("path", ["linalg.lapack", "signal.windows", "stats.qmc"])
def test_submodules_of_the_modules_here_are_scipys(path):
    found = importlib.import_module(f"autograd_core.scipy.{path}")
    assert found is importlib.import_module(f"scipy.{path}")


def test_modules_here_have_all_of_scipys_names():
    for name in ("fft", "integrate", "linalg", "signal", "special", "stats"):
        module = getattr(ours, name)
        assert [x for x in getattr(scipy, name).__all__ if not hasattr(module, x)] == []
    assert ours.fft is not scipy.fft and ours.fft.next_fast_len is scipy.fft.next_fast_len


def test_missing_names():
    with pytest.raises(ModuleNotFoundError, match=r"autograd_core\.scipy\.nothing"):
        importlib.import_module("autograd_core.scipy.nothing")
    assert not hasattr(ours, "nothing") and not hasattr(ours.fft, "nothing")


def test_without_scipy_the_import_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "scipy", None)
    monkeypatch.delitem(sys.modules, "autograd_core.scipy")
    with pytest.raises(ImportError, match=r"autograd-core\[scipy\]"):
        importlib.import_module("autograd_core.scipy")


def test_the_guards_of_jit_see_all_that_these_modules_read():
    matrix = np.array([[2.0, 1], [0, 3]])

    def f(x):
        solved = ours.linalg.solve(matrix, ours.fft.dct(x)) * ours.optimize.rosen(matrix[0])
        return ours.special.logsumexp(ours.special.erf(solved / 1000), b=matrix[1])

    compiled, x = ag.jit(f, "numpy"), np.array([0.3, 0.7])
    for _ in range(2):
        assert compiled(x).item() == pytest.approx(f(x))
        assert compiled._last.guard.is_complete
        matrix += 1


@pytest.mark.parametrize("transform", [ag.jit, ag.vmap])
def test_a_draw_from_scipys_own_distribution_is_noticed(transform):
    with pytest.raises(TypeError, match="draws from"):
        transform(lambda x: x + ours.stats.weibull_min.rvs(1))(np.zeros(2))
