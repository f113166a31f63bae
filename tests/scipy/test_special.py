"""`autograd_core.scipy.special`, against SciPy's values and mpmath's derivatives."""

import mpmath as mp
import numpy as np
import pytest
from numpy import inf, nan
from numpy.testing import assert_allclose
from scipy import special as sp

import autograd_core as ag
from autograd_core.scipy import special

from .exact import assert_derivatives, partial

A = np.array([[0.5, -inf, 800.0], [-1.0, -41.0, -inf], [-inf, -inf, -inf], [inf, 1.0, 2.0]])


@pytest.mark.parametrize("b", [None, 2, [1.0, 3.0, 0.0], [-2.0, 1.0, 0.0], [0.0, 0.0, 0.0]])
def test_logsumexp_has_scipys_values(b):
    for a in A, A[1] + 1, A[:2].astype("f"), np.arange(3), np.array([1 + 4j, 2 - 1j, 700]), 1.5:
        # SciPy leaves out a term of weight 0 only as long as the result is finite.
        counted = np.where(np.equal(b, 0) & (np.real(a) > 700), 0, a) if np.ndim(b) else a
        for options in {}, {"axis": -1, "keepdims": True}, {"axis": (0,), "return_sign": True}:
            found = special.logsumexp(ag.tensor(a), b=b, **options)
            wanted = sp.logsumexp(counted, b=b, **options)
            for x, y in zip(
                *(z if type(z) is tuple else [z] for z in (found, wanted)), strict=True
            ):
                assert (x.shape, x.dtype) == (y.shape, y.dtype)
                assert_allclose(x.numpy(), y, rtol=8 * np.finfo(y.dtype).eps)


def test_logsumexp_by_weights_of_any_sign():
    a, b = np.array([700.0, 701.0, -inf, 705.0]), np.array([1.0, -2.0, 5.0, 0.0])
    by_a, by_b = ag.grad(lambda a, b: special.logsumexp(a, b=b, return_sign=True)[0], (0, 1))(a, b)
    shares = np.exp(a - 700) / (1 - 2 * np.e)
    assert_allclose([by_a, by_b], [b * shares, shares], rtol=1e-14)
    unweighted = ag.grad(lambda a: special.logsumexp(a, b=[1, 0, 0]))
    assert unweighted(np.array([0, 1e4, inf])).tolist() == [1, 0, 0]


def test_every_other_name_is_scipys():
    replaced = {name for name in sp.__all__ if getattr(special, name) is not getattr(sp, name)}
    assert replaced == {"logsumexp", "softmax", "log_softmax", "polygamma", "multigammaln"}


def test_softmax_is_over_all_axes_by_default():
    for name in "softmax", "log_softmax":
        for axis in (), (1,):
            found = getattr(special, name)(ag.tensor(A[:2]), *axis)
            assert_allclose(found.numpy(), getattr(sp, name)(A[:2], *axis), atol=1e-17)


def test_polygamma_takes_an_array_of_orders():
    n, x = np.array([[0], [1], [4]]), np.array([-2.3, 0.4, 30.0])
    assert_allclose(special.polygamma(n, ag.tensor(x)).numpy(), sp.polygamma(n, x), rtol=1e-13)
    assert_allclose(partial(special.polygamma, 1)(n, x), sp.polygamma(n + 1, x).sum(0), rtol=1e-13)


def test_multigammaln():
    a = np.array([[1.2], [7.0]])
    assert_allclose(special.multigammaln(ag.tensor(a), 3).numpy(), sp.multigammaln(a, 3))
    assert_allclose(
        partial(special.multigammaln, 0)(a, 3), sp.psi(a) + sp.psi(a - 0.5) + sp.psi(a - 1)
    )
    with pytest.raises(ValueError, match=r"multigammaln: a must be above"):
        ag.vmap(lambda a: special.multigammaln(a, 3))(np.array([2.0, 1.0]))


def test_rgamma_is_smooth_at_the_poles_of_gamma():
    points = [(x,) for x in (0, -1, -4, -2 + 1e-9, -7.5, 0.49, 0.5, 1, 30)]
    assert_derivatives(sp.rgamma, mp.rgamma, points, [(0,), (0, 0), (0, 0, 0)], 1e-12)


def test_complex_polygamma():
    z = np.array([0.3 + 1j, -7.4 - 0.2j, 40 + 300j, -0.4 + 1e-3j])
    for n in 1, 5:
        wanted = [complex(mp.polygamma(n, x)) for x in z]
        assert_allclose(special.polygamma(n, ag.tensor(z)).numpy(), wanted, rtol=1e-13)


@pytest.mark.parametrize("name", ["jv", "yn", "kn", "ive", "kve", "polygamma"])
def test_a_derivative_by_the_order_is_refused(name):
    with pytest.raises(TypeError, match=f"special.{name} has no derivative rule for the order"):
        ag.grad(getattr(special, name))(2.0, 1.5)


def test_incomplete_functions_by_their_shapes():
    # Each is tried on both sides of the place where it changes from one tail to the other.
    points = [(a, x) for a in (0.05, 4.5, 900) for x in (0.7 * a, a + 0.99, a + 1.01, 1.3 * a + 30)]
    upper = lambda a, x: mp.gammainc(a, x, regularized=True)  # noqa: E731
    assert_derivatives(sp.gammaincc, upper, points, [(0,)], 1e-12)
    assert_derivatives(sp.gammaincc, upper, points[:8], [(0, 0), (0, 1)], 1e-11)
    shapes = [(0.05, 300, 0.0034), (70, 0.05, 0.985), (2, 3.5, 0.4)]
    points = [(a, b, x * k) for a, b, x in shapes for k in (0.1, 0.98, 1.01)]
    lower = lambda a, b, x: mp.betainc(a, b, 0, x, regularized=True)  # noqa: E731
    assert_derivatives(sp.betainc, lower, points, [(0,), (1,), (0, 1), (0, 2)], 1e-11)


def test_incomplete_functions_at_the_ends_and_the_middle():
    x = np.array([0, inf])
    assert not partial(sp.gammainc, 0)(2.0, x) and not partial(sp.gammainc, 1)(2.0, x).any()
    assert partial(sp.gammainc, 1, 1)(2.0, 0.0) == 1  # it starts as x * x / 2
    assert not partial(sp.betainc, 0)(2.0, 3.0, np.array([0.0, 1.0]))
    assert partial(sp.betainc, 2, 2)(1.0, 2.0, 1.0) == pytest.approx(-2)  # it is 1 - (1 - x) ** 2
    assert partial(sp.stdtr, 0, 1)(3.0, 0.0) == pytest.approx(partial(sp.stdtr, 1, 0)(3.0, 0.0))


@pytest.mark.compiled
def test_c_forms_against_mpmath_and_at_scipys_edges():
    exact = {
        sp.gammaln: lambda x: mp.loggamma(x).real,
        sp.psi: mp.digamma,
        sp.erfcx: lambda x: mp.erfc(x) * mp.exp(x * x) if x > -26 else inf,
        sp.log_ndtr: lambda x: mp.log(mp.ncdf(x)) if x < 0 else mp.log1p(-mp.ncdf(-x)),
        lambda x: special.polygamma(3, x): lambda x: mp.polygamma(3, x),
        lambda x: sp.betaln(x, 2.0): lambda x: -mp.log(abs(x * (x + 1))),
    }
    points = [*np.arange(-1.83, 12, 0.37), 1 + 1e-9, 2 - 1e-9, 1.4616321449, 1e-30, 3e5, -40.3]
    edges = np.array([0, 1, 2, -1, -2, inf, nan])
    compiled = ag.jit(lambda x: [f(x) for f in exact], backend="c")
    results = compiled(np.array([*points, *edges]))
    with mp.workdps(40), np.errstate(all="ignore"):
        for (f, reference), found in zip(exact.items(), results, strict=True):
            wanted = [*(float(reference(mp.mpf(x))) for x in points), *f(edges)]
            assert_allclose(found, wanted, rtol=2e-14)
