"""Elementwise rules at kinks, poles, infinities and NaN, and softmax at its extremes."""

import itertools
import subprocess
import sys

import mpmath as mp
import numpy as np
import pytest
from scipy import special as sp

import autograd_core as ag

from .exact import NUMPY, SCIPY

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

inf, nan = np.inf, np.nan
EDGES = [0.0, -0.0, 1.0, -1.0, 2.5, -2.5, 1e300, -1e300, 1e-300, inf, -inf, nan]
PIECEWISE = [np.abs, np.sign, np.floor, np.maximum, np.minimum, np.fmax, np.fmin, np.copysign]
PIECEWISE += [np.heaviside, np.remainder, np.fmod, np.floor_divide, np.nextafter, ag.relu]
FUNCTIONS = [*NUMPY, *SCIPY, *PIECEWISE]

SLOPES = [
    (np.abs, [0.0], [0]),
    (np.hypot, [0.0, 0.0], [0, 0]),
    (np.hypot, [-inf, 2.0], [-1, 0]),
    (np.hypot, [1.5e308, 1.5e308], [1 / np.sqrt(2)] * 2),
    (np.hypot, [5e-324, 5e-324], [1 / np.sqrt(2)] * 2),
    (np.arctan2, [1.0, inf], [0, 0]),
    (np.arctan2, [0.0, 0.0], [nan, nan]),
    (np.maximum, [inf, inf], [0.5, 0.5]),
    (np.maximum, [nan, 1.0], [nan, nan]),
    (np.fmax, [nan, 1.0], [0, 1]),
    (np.heaviside, [0.0, 0.5], [0, 1]),
    (np.power, [0.0, 2.5], [0, 0]),
    (np.power, [-2.0, 3.0], [12, nan]),
    (np.sqrt, [-0.0], [inf]),
    (np.log, [-0.0], [inf]),
    (np.log, [-1.0], [nan]),
    (np.log1p, [-2.0], [nan]),
    (np.arctanh, [2.0], [nan]),
    (np.arcsin, [-1.0], [inf]),
    (np.tanh, [inf], [0]),
    (np.arctan, [-inf], [0]),
    (np.logaddexp, [-inf, 1.0], [0, 1]),
    (np.logaddexp2, [1.0, inf], [0, 1]),
    (ag.relu, [nan], [nan]),
    (ag.softplus, [-inf], [0]),
    (lambda x: np.sqrt(ag.relu(x)), [-1.0], [0]),
    (lambda x, y: np.logaddexp(np.logaddexp(x, x), y), [-inf, 1.0], [0, 1]),
    (sp.xlogy, [0.0, 0.0], [-inf, 0]),
    (sp.xlog1py, [0.0, -1.0], [-inf, 0]),
    (sp.boxcox, [0.0, 2.0], [0, 0.25]),
    (sp.boxcox1p, [0.0, 0.0], [1, 0]),
    (sp.logit, [2.0], [nan]),
    (sp.entr, [0.0], [inf]),
    (sp.log_ndtr, [inf], [0]),
    (sp.exprel, [0.0], [0.5]),
    (lambda x: sp.gammainc(1.0, x), [0.0], [1]),
]


def edges(f):
    rows = list(itertools.product(EDGES, repeat=getattr(f, "nin", 1)))
    if f is sp.betaln:  # for two huge arguments, SciPy's value loses digits or is NaN
        rows = [row for row in rows if not (1e300 in row and row[0] >= 1e300 <= row[1])]
    return list(np.array(rows).T.copy())


def gradients(f, *columns):
    return ag.grad(lambda *xs: f(*xs).sum(), tuple(range(len(columns))))(*columns)


@pytest.mark.parametrize(("f", "point", "slopes"), SLOPES)
def test_slope(f, point, slopes):
    np.testing.assert_array_equal(gradients(f, *point), slopes)
    for tangent, slope in zip(np.eye(len(point)), slopes, strict=True):
        np.testing.assert_array_equal(ag.jvp(f, point, list(tangent))[1], slope)


@pytest.mark.parametrize("f", FUNCTIONS, ids=lambda f: f.__name__)
def test_an_unselected_element_gets_zero_at_both_orders(f):
    def masked(*xs):
        return np.where(np.zeros(xs[0].shape, bool), f(*xs), 0)

    columns = edges(f)
    assert not np.any(gradients(masked, *columns))
    assert not np.any(gradients(lambda *xs: sum(gradients(masked, *xs)), *columns))
    assert not np.any(ag.jvp(f, columns, [np.zeros_like(x) for x in columns])[1])


@pytest.mark.parametrize("f", [*NUMPY, *SCIPY], ids=lambda f: f.__name__)
def test_nan_gives_a_nan_slope_and_nothing_gives_nothing(f):
    arity = getattr(f, "nin", 1)
    if f not in (np.deg2rad, np.rad2deg):  # linear, so the slope does not look at the input
        assert np.isnan(gradients(f, *[nan] * arity)).all()
    for gradient in gradients(f, *[np.zeros((0, 2), np.float32)] * arity):
        assert (gradient.shape, gradient.dtype) == ((0, 2), np.float32)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_compiled_code_agrees_at_the_edges(dtype):
    def everything(inputs):
        return [[f(*xs), *gradients(f, *xs)] for f, xs in zip(FUNCTIONS, inputs, strict=True)]

    inputs = [[x.astype(dtype) for x in edges(f)] for f in FUNCTIONS]
    compiled, limits = ag.jit(everything, backend="c")(inputs), np.finfo(dtype)
    for f, found, wanted in zip(FUNCTIONS, compiled, everything(inputs), strict=True):
        np.testing.assert_allclose(found, wanted, 64 * limits.eps, limits.tiny, err_msg=f.__name__)


@pytest.mark.parametrize("row", [[50.0, 0.0, -1.0], [-700.0, -710.0, -760.0], [3.0, 3.0, -40.0]])
def test_softmax_family_against_closed_forms(row):
    with mp.workdps(100):
        p = [mp.exp(x) / mp.fsum(map(mp.exp, row)) for x in row]
        of_log = np.array([[(i == j) - p[j] for j in range(3)] for i in range(3)])
        of_softmax = (np.array(p)[:, None] * of_log).astype(float)
    x, close = np.array(row), lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-13)
    close(ag.jacobian(ag.log_softmax)(x), of_log.astype(float))
    close(ag.jacobian(ag.softmax)(x), of_softmax)
    close(ag.hessian(ag.logsumexp)(x), of_softmax)
    close(ag.hessian(lambda x: -ag.log_softmax(x)[0])(x), of_softmax)
    close(ag.jvp(ag.softmax, (x,), (np.eye(3)[0],))[1], of_softmax[:, 0])


@pytest.mark.parametrize("axis", [0, -1, (0, 2), (), None])
@pytest.mark.parametrize("shape", [(2, 3, 4), (0, 3, 2), (2, 3, 0)])
def test_softmax_family_over_any_axes(shape, axis):
    x = np.random.default_rng(0).normal(size=shape)
    total = np.exp(x).sum(axis=axis, keepdims=True)
    for data in (x, ag.tensor(x)):
        found = ag.logsumexp(data, axis, keepdims=True)
        np.testing.assert_allclose(found, np.log(total), strict=True)
        np.testing.assert_allclose(ag.softmax(data, axis), np.exp(x) / total, strict=True)
    np.testing.assert_allclose(ag.grad(lambda x: ag.logsumexp(x, axis).sum())(x), np.exp(x) / total)


def test_an_argument_without_a_rule_is_refused():
    with pytest.raises(TypeError, match=r"scipy\.special\.jv has no derivative rule for the order"):
        ag.grad(sp.jv)(2.0, 1.0)
    with pytest.raises(TypeError, match=r"scipy\.special\.struve .*custom_vjp"):
        sp.struve(1, ag.tensor(1.0))


def test_scipy_rules_load_only_when_needed():
    program = (
        "import sys, autograd_core as ag; assert 'scipy' not in sys.modules;"
        "from scipy.special import expit; assert ag.grad(expit)(0.0) == 0.25"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
