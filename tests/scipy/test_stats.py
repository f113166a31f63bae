"""`autograd_core.scipy.stats`, against SciPy's values and derivatives found without its rules."""

import copy
import importlib
import pickle

import mpmath as mp
import numpy as np
import pytest
import scipy.stats
from numpy import inf, nan
from numpy.testing import assert_allclose

import autograd_core as ag
from autograd_core.scipy import stats

from .exact import assert_derivatives, partial

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning:autograd_core")

# For each shape, an ordinary value, then values that are extreme, at an edge or not allowed.
SHAPES = {
    **dict.fromkeys(["norm", "expon", "laplace", "cauchy"], ()),
    **dict.fromkeys(["gamma", "chi2", "lognorm"], ([2.5, 1, 2, 0.3, 80, 0, -1, nan],)),
    "t": ([2.5, 0.3, 23, 25, 1e9, inf, 0, nan],),
    "beta": ([2.5, 1, 0.3, 80, 0, 2], [1.5, 1, 0.4, 3, 1, -1]),
    "poisson": ([2.5, 0, 80, -1, nan],),
    "binom": ([7, 7, 7, 0, 90, 2.5, -1, 7], [0.3, 0, 1, 0.5, 0.01, 0.5, 0.5, 1.1]),
}
DISCRETE = ("poisson", "binom")
POINTS = np.array([-inf, -30, -1, 0, 1e-12, 0.4, 1 - 1e-9, 1, 2.5, 7, 30, 200, inf, nan])[:, None]


def methods(name):
    density = "pmf" if name in DISCRETE else "pdf"
    return [log + method for method in (density, "cdf", "sf") for log in ("", "log")]


def ordinary(name):
    """A function of what is differentiable, which gives every method's values, and a point."""
    family, shapes = getattr(stats, name), [float(values[0]) for values in SHAPES[name]]
    if name in DISCRETE:
        fixed, point = [np.array([0, 2, 5]), *shapes[:-1]], shapes[-1:]
    else:
        fixed, point = [], [np.array([0.3, 0.9, 1.5]), *shapes, 0.1, 1.7]
    return lambda *args: [getattr(family, m)(*fixed, *args) for m in methods(name)], point


@pytest.mark.parametrize("name", SHAPES)
def test_values_are_scipys(name):
    shapes = [np.array(values, float) for values in SHAPES[name]]
    moved = {"loc": 2} if name in DISCRETE else {"loc": -0.5, "scale": [[[2.0]], [[0]], [[-1]]]}
    for method in methods(name):
        for options in {}, moved:
            with np.errstate(all="ignore"):
                wanted = getattr(getattr(scipy.stats, name), method)(POINTS, *shapes, **options)
            ours = getattr(getattr(stats, name), method)
            found = ours(ag.tensor(POINTS), *map(ag.tensor, shapes), **options).numpy()
            assert (found.shape, found.dtype) == (wanted.shape, wanted.dtype)
            # SciPy gives -inf where a probability underflows. At an infinite standard variable
            # it has no one rule: a limit where a parameter is bad, or NaN for a density of 0.
            is_fair = ~((wanted == -inf) & (-inf < found) & (found < -700)) & ~np.isinf(POINTS)
            is_fair &= np.array(options.get("scale", 1)) > 0
            floor = 1e-300
            if name in DISCRETE and method in ("logcdf", "logsf"):
                # SciPy takes these from the rounded probability, and gives 0 for a bad parameter.
                is_bad = np.isnan(getattr(scipy.stats, name).sf(POINTS, *shapes, **options))
                wanted[is_bad], floor = nan, 1e-15
            assert_allclose(found[is_fair], wanted[is_fair], 2e-12, floor, err_msg=method)
            assert "scale" not in options or np.isnan(found[1:]).all()


@pytest.mark.parametrize("name", SHAPES)
def test_limits_at_infinity(name):
    shapes, x = [values[0] for values in SHAPES[name]], ag.tensor([-inf, inf])
    found = [getattr(getattr(stats, name), m)(x, *shapes).tolist() for m in methods(name)]
    assert found == [[0, 0], [-inf, -inf], [0, 1], [-inf, 0], [1, 0], [0, -inf]]


@pytest.mark.parametrize("name", SHAPES)
def test_gradients_against_differences_of_scipys_values(name):
    f, point = ordinary(name)
    jacobians = ag.jacobian(lambda *args: np.stack(f(*args)), tuple(range(len(point))))(*point)
    for place, jacobian in enumerate(jacobians):
        up, down = (f(*point[:place], point[place] + h, *point[place + 1 :]) for h in (1e-6, -1e-6))
        found = jacobian.reshape(6, 3, -1).sum(-1)
        assert_allclose(found, np.subtract(up, down) / 2e-6, rtol=1e-6, atol=1e-8)


def _t_cdf(x, df):
    return mp.betainc(df / 2, 0.5, 0, df / (df + x * x), regularized=True) / 2


def _t_pdf(x, df):
    return (1 + x * x / df) ** (-(df + 1) / 2) / mp.sqrt(df) / mp.beta(df / 2, 0.5)


TAILS = {
    stats.norm.logsf: (lambda x: mp.ncdf(-x), [(40,), (1e4,)]),
    stats.lognorm.logcdf: (lambda x, s: mp.ncdf(mp.log(x) / s), [(1e-6, 0.1)]),
    stats.t.logpdf: (_t_pdf, [(1e12, 3), (2, 23.9), (2, 24.1), (3, 1e3)]),
    stats.t.logcdf: (_t_cdf, [(-50, 1000), (-1e8, 60), (-3, 5)]),
    stats.gamma.logsf: (
        lambda x, a: mp.gammainc(a, x, regularized=True),
        [(1000, 2.5), (1e7, 0.3), (100, 2.5)],
    ),
    stats.chi2.logcdf: (
        lambda x, df: mp.gammainc(df / 2, 0, x / 2, regularized=True),
        [(1e-3, 400), (500, 3000)],
    ),
    stats.beta.logsf: (
        lambda x, a, b: mp.betainc(b, a, 0, 1 - x, regularized=True),
        [(0.9, 30, 900), (0.999, 2.5, 4)],
    ),
    lambda mu: stats.poisson.logcdf(3, mu): (
        lambda mu: mp.exp(-mu) * (1 + mu + mu**2 / 2 + mu**3 / 6),
        [(2000,)],
    ),
    lambda p: stats.binom.logsf(1998, 2000, p): (lambda p: p**1999 * (2000 - 1999 * p), [(0.1,)]),
}


@pytest.mark.parametrize("f", TAILS, ids=lambda f: f.__name__)
def test_logarithms_far_out_in_the_tails(f):
    probability, points = TAILS[f]
    places = range(len(points[0]))
    # Where a logarithm is nearly straight, its curvature is a difference of far larger terms.
    for paths, rtol in ([(), *zip(places)], 1e-11), ([(0, place) for place in places], 1e-9):
        assert_derivatives(f, lambda *x: mp.log(probability(*x)), points, paths, rtol)


def test_tails_in_closed_form():
    for f, x, value, slope in [
        (stats.laplace.logpdf, 900.0, -900 - np.log(2), -1),
        (stats.laplace.logcdf, -900.0, -900 - np.log(2), 1),
        (stats.laplace.cdf, 0.0, 0.5, 0.5),
        (stats.expon.logcdf, 1e-200, np.log(1e-200), 1e200),
        (stats.cauchy.logpdf, 1e200, -np.log(np.pi) - 2 * np.log(1e200), -2e-200),
        (stats.cauchy.logsf, 1e200, -np.log(np.pi * 1e200), -1e-200),
        (lambda x: stats.t.logcdf(x, inf), -40.0, *ag.value_and_grad(stats.norm.logcdf)(-40.0)),
    ]:
        assert_allclose(ag.value_and_grad(f)(x), [value, slope], rtol=1e-14)


@pytest.mark.parametrize("name", ["gamma", "beta", "lognorm", "expon", "poisson", "binom"])
def test_points_outside_the_support_add_nothing_to_a_gradient(name):
    shapes = [float(values[0]) for values in SHAPES[name]]
    fixed, point = (shapes[:-1], shapes[-1:]) if name in DISCRETE else ([], [*shapes, 0.1, 1.7])
    for method in methods(name):

        def total(x, args, method=method):
            return getattr(getattr(stats, name), method)(x, *fixed, *args).sum()

        gradient = ag.grad(total, 1)
        assert_allclose(gradient(np.array([1, -2, inf, -inf]), point), gradient([1], point), 1e-14)


def test_a_bad_parameter_gives_a_nan_gradient_only_where_it_is_used():
    scale = np.array([2.0, -1.0])
    assert_allclose(partial(stats.norm.logpdf, 0)(np.ones(2), 0, scale), [-0.25, nan])
    assert ag.grad(lambda x: stats.norm.logpdf(x, 0, scale)[0])(1.0) == -0.25


def test_slopes_at_the_edge_of_a_parameters_range():
    k = np.arange(4)
    assert_allclose(partial(stats.poisson.pmf, 1)(k, np.zeros(4)), [-1, 1, 0, 0])
    assert_allclose(partial(stats.poisson.pmf, 1, 1)(k, np.zeros(4)), [1, -2, 1, 0])
    assert_allclose(partial(stats.binom.pmf, 2)(k, 3, np.ones(4)), [0, 0, -3, 3])
    assert_allclose(partial(stats.binom.cdf, 2)(k, 3, np.zeros(4)), [-3, 0, 0, 0])
    assert partial(stats.binom.logpmf, 2)(0, 3, 0.0) == -3


def test_refusals():
    for position in 0, 1:
        with pytest.raises(TypeError, match="no derivative rule for its k, n or loc"):
            ag.grad(stats.binom.logpmf, position)(2.0, 5.0, 0.3)
    with pytest.raises(TypeError, match=r"norm\.pdf takes no complex"):
        stats.norm.pdf(ag.tensor(1j))
    with pytest.raises(TypeError, match=r"gamma\.pdf\(x, a, loc=0, scale=1\): missing .* 'a'"):
        stats.gamma.pdf(ag.tensor(1.0), scale=2)
    with pytest.raises(TypeError, match="gradient"):
        ag.grad(lambda mu: stats.norm(mu).ppf(0.3))(1.0)


def test_frozen_distributions_and_scipys_other_methods():
    assert ag.grad(lambda a: stats.gamma(a, scale=2).logpdf(x=3))(2.0) == pytest.approx(
        np.log(1.5) - 1 + np.euler_gamma
    )
    frozen, scipys = stats.t(3, loc=1), scipy.stats.t(3, loc=1)
    for same in frozen, copy.deepcopy(frozen), pickle.loads(pickle.dumps(frozen)):
        assert ag.grad(same.cdf)(0.3) == pytest.approx(scipys.pdf(0.3))
        assert (same.ppf(0.3), same.pdf(0.3)) == (scipys.ppf(0.3), scipys.pdf(0.3))
    assert stats.norm.rvs(random_state=1) == scipy.stats.norm.rvs(random_state=1)
    replaced = {x for x in scipy.stats.__all__ if getattr(stats, x) is not getattr(scipy.stats, x)}
    assert replaced == {*SHAPES, "dirichlet", "multivariate_normal"}
    assert importlib.import_module("autograd_core.scipy.stats.norm") is stats.norm


def test_jit_notices_a_changed_parameter_of_a_frozen_distribution():
    mean = np.zeros(2)
    frozen = stats.norm(mean)
    gradient = ag.jit(ag.grad(lambda x: frozen.logpdf(x).sum()), "numpy")
    assert gradient(np.ones(2)).tolist() == [-1, -1]
    mean[0] = 5
    assert gradient(np.ones(2)).tolist() == [4, -1]


COV = np.array([[2.0, 0.5, 0.1], [0.5, 1.0, -0.3], [0.1, -0.3, 1.5]])
MEAN, X = np.array([0.1, -0.4, 1.0]), np.sin(np.arange(12.0)).reshape(4, 3)
BASIS = np.array([[1.0, 0.0], [0.5, 2.0], [-1.0, 0.3]])
mvn = stats.multivariate_normal


@pytest.mark.parametrize("allow_singular", [False, True])
def test_multivariate_normal_has_scipys_shapes_and_values(allow_singular):
    cases = [(x, MEAN, COV) for x in (X, X[0], X[:1], X.reshape(2, 2, 3), X[:0], 0.5)]
    cases += [(X, MEAN, cov) for cov in (2, [1, 2, 3], np.tril(COV))]
    cases += [(X, None, COV), (X[0], 0.5, 2), (0.3, None, [[2]]), (X.reshape(-1, 1), [1], [2])]
    if allow_singular:
        on_and_off = np.concatenate([X[:, :2] @ BASIS.T + MEAN, X])
        cases += [(on_and_off, MEAN, BASIS @ BASIS.T), ([[1, 0, 1], [1, 1, 1]], [0] * 3, [2, 0, 1])]
    for x, mean, cov in cases:
        scipys = scipy.stats.multivariate_normal(mean, cov, allow_singular)
        ours = mvn(mean, ag.tensor(cov), allow_singular, seed=0)
        pairs = [(ours.logpdf(x), scipys.logpdf(x)), (ours.pdf(x), scipys.pdf(x))]
        pairs += [(mvn.logpdf(ag.tensor(x), mean, scipys.cov_object), scipys.logpdf(x))]
        for found, wanted in [*pairs, (ours.entropy(), scipys.entropy())]:
            assert found.shape == np.shape(wanted)
            assert_allclose(found.numpy(), wanted, rtol=1e-12)


def test_multivariate_normal_derivatives():
    def flat(basis):
        return mvn.logpdf(X[0, :2] @ basis.T + MEAN, MEAN, basis @ basis.T, allow_singular=True)

    repeated = np.eye(3) + 0.3  # equal eigenvalues are no obstacle
    for f, point in [
        (flat, BASIS),
        (lambda x: mvn.logpdf(x, x[::-1], COV), X[0]),
        (lambda cov: mvn.logpdf(X[0], MEAN, cov) + mvn.pdf(X[0], MEAN, cov[0]), repeated),
        (lambda cov: mvn.entropy(MEAN, cov), repeated),
    ]:
        ag.testing.check_grads(f, point, order=2)


def test_dirichlet():
    alpha, x = np.array([0.5, 1.0, 4.0]), np.array([[0.2, 0.5], [0.3, 0.0], [0.5, 0.5]])
    for points in x, x[:2], x[:, 0], x[:2, 0], x[:, :1]:
        found, wanted = (
            stats.dirichlet(ag.tensor(alpha)).pdf(points),
            stats.dirichlet.pdf(points, alpha),
        )
        assert found.shape == wanted.shape
        assert_allclose(found.numpy(), wanted, rtol=1e-14)
    ag.testing.check_grads(stats.dirichlet.logpdf, x[:2, 0], alpha, order=2)
    assert np.isfinite(stats.dirichlet.logpdf(ag.tensor(x.astype("f")), alpha).numpy()).all()


@pytest.mark.parametrize(
    ("f", "good", "bad", "message"),
    [
        (lambda c: mvn.logpdf(X, MEAN, c), COV, np.diag([1, 1, 1e-12]), "allow_singular"),
        (lambda c: mvn.logpdf(X, MEAN, c), [1, 1, 1], [1, 1, 0], "allow_singular"),
        (lambda c: mvn.logpdf(X, MEAN, c), COV, -COV, "positive definite"),
        (lambda c: mvn.entropy(MEAN, c), COV, -COV, "semidefinite"),
        (lambda a: stats.dirichlet.pdf([0.5], a), [1, 1], [1, 0], "alpha must be above 0"),
        (lambda x: stats.dirichlet.pdf(x, [1, 1]), [0, 1], [0.5, 0.6], "sum to 1"),
        (lambda x: stats.dirichlet.pdf(x, [1, 1]), [0.5], [1.5], "from 0 to 1"),
        (lambda x: stats.dirichlet.pdf(x, [0.5, 1]), [1], [0], "alpha is below 1"),
    ],
)
def test_what_scipy_refuses_is_refused_under_every_transform(f, good, bad, message):
    good, bad, compiled = np.array(good, float), np.array(bad, float), ag.jit(f, "numpy")
    compiled(good)
    for run in f, compiled, lambda x: ag.vmap(f)(np.stack([good, x])):
        with pytest.raises(ValueError, match=message):
            run(ag.tensor(bad))


@pytest.mark.compiled
def test_log_densities_and_their_gradients_stay_in_c():
    def total(x, a, p):
        terms = [stats.norm.logcdf(x, a, p), stats.binom.logpmf([0, 2, 9], 9, p)]
        terms += [stats.poisson.logpmf(np.floor(ag.stop_gradient(x) * 9), a)]
        terms += [mvn.logpdf(x, MEAN, COV * a), stats.dirichlet.logpdf(x / x.sum(), x * a)]
        for name in [name for name in SHAPES if name not in DISCRETE]:
            terms += [getattr(stats, name).logpdf(x, *[a] * len(SHAPES[name]), p - 0.5, a)]
        return sum(term.sum() for term in terms)

    f, point = ag.value_and_grad(total, (0, 1, 2)), (np.array([0.2, 0.5, 0.9]), 2.5, 0.3)
    compiled = ag.jit(f, backend="c")
    (value, gradients), (_, wanted) = compiled(*point), f(*point)
    assert value == pytest.approx(total(*point), rel=1e-14)
    assert_allclose(np.hstack(gradients), np.hstack(wanted), rtol=1e-13)
    ag.to_c(lambda a: np.hstack(f(a * point[0], a, a / 9)[1]), 2.5)  # it refuses a step in NumPy


def test_students_slope_by_df_keeps_its_digits_near_the_normal_distribution():
    def exact(t, df):
        return (
            1 + mp.sign(t) * mp.betainc(0.5, df / 2, 0, t * t / (df + t * t), regularized=True)
        ) / 2

    points = [(t, df) for t in (-3, 0.3, 1.5) for df in (215, 220, 1990, 2010, 1e5, 1e8, 1e12)]
    assert_derivatives(stats.t.cdf, exact, points, [(1,)], 1e-9)
    assert_derivatives(stats.t.cdf, exact, points[1::3], [(1, 0), (1, 1)], 1e-7)


def test_a_frozen_distribution_of_tensors_names_what_it_has():
    with pytest.raises(TypeError, match=r"multivariate_normal has tensors .* only logpdf, pdf"):
        stats.multivariate_normal(ag.tensor([0.0, 1.0], requires_grad=True)).rvs()
