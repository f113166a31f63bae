"""First and second derivatives of elementwise functions, against mpmath, over the float range."""

import itertools
from functools import cache

import mpmath as mp
import numpy as np
import pytest

import autograd_core as ag

from .exact import NUMPY, SCIPY, derivative, sp

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

FUNCTIONS = NUMPY | SCIPY
# Relative error, in units of the type's eps. Where more is allowed, rounding the input by one
# unit already moves the result by as much: x for exp(x), x * x for exp(-x * x), and so on.
ULPS = 32
GAUSSIAN = (sp.erf, sp.erfc, sp.erfcinv, sp.ndtr, sp.log_ndtr, sp.ndtri)
ILL_CONDITIONED = dict.fromkeys(
    [np.power, np.arctan2, np.i0, sp.i0, sp.i1, sp.kl_div, *GAUSSIAN], 700
)
# These rules lose some digits to cancellation, as docs/derivatives.md says.
CANCELLING = {sp.erfcx: 5000, sp.i0e: 1000, sp.beta: 200, sp.j0: 64, sp.j1: 64}


def paths(arity):
    return [path for order in (1, 2) for path in itertools.product(range(arity), repeat=order)]


@cache
def reference(f, dtype):
    """Points where the value is finite, as columns, and each derivative there."""
    exact, points = FUNCTIONS[f]
    rows = np.array(points(dtype), dtype)
    rows = rows[np.isfinite(f(*rows.T))]
    if f is np.power:  # its slope by y is built on the value, so that must not underflow either
        rows = rows[f(*rows.T) >= np.finfo(dtype).tiny]
    places = range(rows.shape[1])
    return list(rows.T.copy()), [
        np.array([derivative(exact, row, [path.count(i) for i in places]) for row in rows.tolist()])
        for path in paths(len(places))
    ]


def partials(f, columns):
    def by(f, position):
        return ag.grad(lambda *args: f(*args).sum(), position)

    firsts = [by(f, position) for position in range(len(columns))]
    seconds = [by(first, position) for first in firsts for position in range(len(columns))]
    return [partial(*columns) for partial in firsts + seconds]


def assert_accurate(f, dtype, found):
    columns, exact = reference(f, dtype)
    limits = np.finfo(dtype)
    rtol = (ILL_CONDITIONED | CANCELLING).get(f, ULPS) * float(limits.eps)
    assert len(columns[0]) >= 6
    for path, got, wanted in zip(paths(len(columns)), found, exact, strict=True):
        assert got.dtype == dtype
        label = f"{f.__name__} by arguments {path}"
        np.testing.assert_allclose(got, wanted.astype(dtype), rtol, limits.tiny, False, label)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("f", FUNCTIONS, ids=lambda f: f.__name__)
def test_eager(f, dtype):
    assert_accurate(f, dtype, partials(f, reference(f, dtype)[0]))


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("family", [NUMPY, SCIPY], ids=["numpy", "scipy"])
def test_compiled(family, dtype):
    def everything(inputs):
        return [(f(*xs), partials(f, xs)) for f, xs in zip(family, inputs, strict=True)]

    inputs = [reference(f, dtype)[0] for f in family]
    results = ag.jit(everything, backend="c")(inputs)
    limits = np.finfo(dtype)
    for f, columns, (value, found) in zip(family, inputs, results, strict=True):
        rtol = ILL_CONDITIONED.get(f, ULPS) * limits.eps
        wanted = f(*columns)
        if f in (sp.gammaln, sp.psi, sp.betaln):  # SciPy loses digits near zeros and poles
            with mp.workdps(60):
                rows = np.transpose(columns).tolist()
                wanted = [float(family[f][0](*map(mp.mpf, row))) for row in rows]
        atol = 2 * limits.eps if f is sp.betaln else limits.tiny  # its terms cancel near a zero
        np.testing.assert_allclose(value, wanted, rtol, atol, err_msg=f.__name__)
        assert_accurate(f, dtype, found)


@pytest.mark.parametrize(
    "f", [np.sinc, np.i0, sp.exprel, sp.erfcx, sp.psi], ids=lambda f: f.__name__
)
def test_fourth_derivative(f):
    fourth = ag.grad(ag.grad(ag.grad(ag.grad(f))))
    for x in (-2.4, 1e-3, 0.6, 0.7, 2.1, 9.5):
        with mp.workdps(60):
            wanted = float(mp.diff(FUNCTIONS[f][0], x, 4))
        assert fourth(x) == pytest.approx(wanted, rel=1e-11)
