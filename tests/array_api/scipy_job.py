"""Run with SCIPY_ARRAY_API=1, which SciPy reads when it is imported."""

import re
import warnings
from pathlib import Path

import numpy as np
import pytest
import scipy.fft
from scipy import integrate, optimize, signal, special, stats
from scipy.optimize import elementwise

import autograd_core as ag
import autograd_core.array_api as xp
import autograd_core.scipy as ours

FUNCTIONS = [
    special.erf,
    special.gammaln,
    lambda x: special.xlogy(x, x[::-1]),
    lambda x: special.chdtr(3, x),
    lambda x: special.logsumexp(x, b=x**2),
    special.softmax,
    special.log_softmax,
    stats.zscore,
    lambda x: abs(scipy.fft.fft(x)),
    lambda x: scipy.fft.irfft(scipy.fft.rfftn(x, s=[6]) ** 2),
    integrate.trapezoid,
    lambda x: integrate.cumulative_simpson(x**2, dx=0.5),
    lambda x: integrate.cumulative_trapezoid(x, x**2),
    lambda x: signal.fftconvolve(x, x[:3]),
    optimize.rosen,
]
# From SciPy 1.18 on, these branch on whether their input holds a NaN, and so cannot be traced.
STATISTICS = [lambda x: stats.moment(x, order=3), stats.skew, stats.gmean, stats.entropy]
if np.lib.NumpyVersion(scipy.__version__) < "1.18.0":
    FUNCTIONS += STATISTICS


def loss(x):
    results = [np.ravel(f(x)) for f in FUNCTIONS]
    return np.stack([np.sum(y * np.cos(1.0 + np.arange(y.size))) for y in results])


def main():
    warnings.simplefilter("error")
    x, later, direction = np.random.default_rng(0).uniform(0.2, 0.9, (3, 7))

    def check(derivative, x):
        value, slope = derivative(x)
        np.testing.assert_allclose(value, loss(x), 1e-12)
        expected = (loss(x + 1e-6 * direction) - loss(x - 1e-6 * direction)) / 2e-6
        np.testing.assert_allclose(slope, expected, 1e-6)

    def derivative(x):
        return ag.jvp(loss, (x,), (direction,))

    compiled = ag.jit(derivative, "numpy")
    check(derivative, x)
    check(compiled, x)
    check(compiled, later)
    for f in STATISTICS:
        ag.testing.check_grads(f, x)

    # SciPy's logsumexp treats ties and weights of 0 apart.
    tied, weights = np.zeros(2), xp.asarray([1.0, 3.0])
    np.testing.assert_allclose(ag.hessian(special.logsumexp)(tied), [[0.25, -0.25], [-0.25, 0.25]])
    by_terms = ag.grad(lambda a: special.logsumexp(a, b=-weights, return_sign=True)[0])
    np.testing.assert_allclose(by_terms(tied), [0.25, 0.75])
    by_weights = ag.grad(lambda b: special.logsumexp(xp.zeros(2), b=b))
    np.testing.assert_allclose(by_weights(np.array([4.0, 0.0])), [0.25, 0.25])

    # Plain arrays may stand beside tensors, in either order.
    for xlogy in (special.xlogy, ours.special.xlogy):
        np.testing.assert_allclose(ag.grad(lambda y, f=xlogy: f(x, y).sum())(later), x / later)
    ag.testing.check_grads(lambda y: stats.pearsonr(y, x).statistic, later)
    assert special.zeta(xp.asarray(2.0), xp.asarray(1.0)).item() == pytest.approx(np.pi**2 / 6)

    t = ag.tensor(x, requires_grad=True)
    with pytest.raises(TypeError, match=r"^scipy\.special\.sici .*custom_vjp"):
        special.sici(t)
    with pytest.raises(TypeError, match=r"^scipy\.fft\.dct .*autograd_core\.scipy\.fft\.dct"):
        scipy.fft.dct(t)
    with pytest.raises(TypeError, match=r"^scipy\.optimize\.elementwise\.find_root .*ag\.root"):
        elementwise.find_root(lambda x, a: x * x - a, (xp.zeros(7), xp.ones(7)), args=(t,))

    ag.testing.check_grads(lambda cutoff: signal.firwin(5, cutoff), x[:1])
    area = ag.grad(lambda ends: integrate.tanhsinh(xp.exp, 0.0, ends).integral.sum())
    np.testing.assert_allclose(area(x[:2]), np.exp(x[:2]))
    with pytest.raises(TypeError, match=r"^scipy\.integrate\.tanhsinh .*special case"):
        area(np.array([0.0, 1.0]))


def run_the_manuals_example():
    """Its fence says `py`, so that the test of all pages does not run it without the variable."""
    page = (Path(__file__).parents[2] / "docs/array_api.md").read_text(encoding="utf-8")
    (code,) = re.findall(r"^```py\n(.*?)^```", page, re.MULTILINE | re.DOTALL)
    exec(code, {})


if __name__ == "__main__":
    main()
    run_the_manuals_example()
