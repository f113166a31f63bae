"""A call that would lose a gradient is named in the error, with the one fix that applies."""

import math
import sys

import numpy as np
import pytest
import scipy.fft
import scipy.fftpack
import scipy.sparse.linalg
from scipy import integrate, interpolate, linalg, ndimage, optimize, sparse, special, stats
from scipy.optimize import brentq

import autograd_core as ag
import autograd_core.scipy as ours

X, A = np.array([1.3, 2.1, 2.9]), np.eye(3)
IMPORT = "import autograd_core.numpy as np"
FIXES = (IMPORT, "ag.custom_vjp", "ag.root", "ag.fixed_point", "ag.sparse", "autograd_core.scipy.")


def written(key, value):
    plain = np.zeros(3)
    plain[key] = value
    return plain


def equation(a):
    return lambda x: x * x - a


def bowl(a):
    return lambda x: np.sum(np.cosh(x - a))


CASES = [
    (lambda t: np.array([t[0], t[1]]), "np.array", IMPORT),
    (lambda t: np.asarray(t), "np.asarray", IMPORT),
    (lambda t: np.mean([t[0], t[1]]), "np.mean", IMPORT),
    (lambda t: np.linalg.norm([t[0], t[1]]), "np.linalg.norm", IMPORT),
    (lambda t: np.r_[t, 1], "conversion", IMPORT),
    (lambda t: np.float64(t), "np.float64", "t.astype(np.float64)"),
    (
        lambda t: np.polynomial.legendre.legfit(X, t, 1),
        "np.polynomial.legendre.legfit",
        "ag.custom_vjp",
    ),
    (lambda t: np.vectorize(abs)(t), "conversion", "ag.custom_vjp"),
    (lambda t: written(0, t[0]), "writing into a plain array", IMPORT),
    (lambda t: written(..., t), "writing into a plain array", IMPORT),
    (lambda t: A.dot(t), "A.dot(t)", IMPORT),
    (lambda t: math.sin(t[0]), "math.sin", "np.sin"),
    (lambda t: math.lgamma(t[0]), "math.lgamma", "scipy.special.gammaln"),
    (lambda t: float(t[0]), "float()", "the tensor itself"),
    (lambda t: np.from_dlpack(t), "export through DLPack", "the tensor itself"),
    (lambda t: sparse.csr_array(A) @ t, "a SciPy sparse matrix", "ag.sparse"),
    (lambda t: sparse.csr_matrix(A).dot(t), "a SciPy sparse matrix", "ag.sparse"),
    (lambda t: t @ sparse.csr_array(A), "a SciPy sparse matrix", "ag.sparse"),
    (lambda t: scipy.fft.dct(t), "scipy.fft.dct", "autograd_core.scipy.fft.dct"),
    (lambda t: [scipy.fft.fft][0](t), "scipy.fft.fft", "autograd_core.scipy.fft.fft"),
    (special.logsumexp, "scipy.special.logsumexp", "autograd_core.scipy.special.logsumexp"),
    (
        lambda t: stats.norm(t).logpdf(0),
        "scipy.stats.norm.logpdf",
        "autograd_core.scipy.stats.norm",
    ),
    (lambda t: ours.stats.t.expect(args=[t[0]]), "scipy.stats.t.expect", "ag.custom_vjp"),
    (lambda t: linalg.expm(t * A), "scipy.linalg.expm", "autograd_core.scipy.linalg.expm"),
    (lambda t: linalg.toeplitz(t), "scipy.linalg.toeplitz", "autograd_core.scipy.linalg.toeplitz"),
    (
        lambda t: integrate.solve_ivp(lambda s, y: -t * y, (0, 1), X),
        "scipy.integrate.solve_ivp",
        "autograd_core.scipy.integrate.odeint",
    ),
    (lambda t: special.erf([t[0], t[1]]), "scipy.special.erf", "np.stack"),
    (lambda t: special.struve(0, t), "scipy.special.struve", "ag.custom_vjp"),
    (lambda t: linalg.logm(t * A), "scipy.linalg.logm", "ag.custom_vjp"),
    (lambda t: linalg.circulant(t), "scipy.linalg.circulant", "ag.custom_vjp"),
    (lambda t: stats.weibull_min(t).pdf(1), "scipy.stats.weibull_min.pdf", "ag.custom_vjp"),
    (lambda t: stats.gaussian_kde(t), "scipy.stats.gaussian_kde", "ag.custom_vjp"),
    (lambda t: interpolate.CubicSpline(X, X)(t), "scipy.interpolate.CubicSpline", "ag.custom_vjp"),
    (lambda t: ndimage.gaussian_filter(t, 1), "scipy.ndimage.gaussian_filter", "ag.custom_vjp"),
    (lambda t: integrate.quad(equation(t[0]), 0, 1), "scipy.integrate.quad", "ag.custom_vjp"),
    (lambda t: brentq(equation(t[0]), 0, 3), "scipy.optimize.brentq", "ag.root"),
    (lambda t: brentq(equation(2), 0, t[2]), "scipy.optimize.brentq", "ag.root"),
    (lambda t: optimize.bisect(equation(t[0]), 0, 3), "scipy.optimize.bisect", "ag.root"),
    (lambda t: optimize.newton(equation(t[0]), 1), "scipy.optimize.newton", "ag.root"),
    (lambda t: optimize.fsolve(equation(t), X), "scipy.optimize.fsolve", "ag.root"),
    (lambda t: optimize.golden(bowl(t[0])), "scipy.optimize.golden", "ag.root(ag.grad"),
    (lambda t: optimize.minimize_scalar(bowl(t[0])), "scipy.optimize.minimize_scalar", "ag.root"),
    (lambda t: optimize.minimize(bowl(t), X), "scipy.optimize.minimize", "ag.root(ag.grad"),
    (
        lambda t: optimize.fixed_point(lambda x: np.cos(x) / t[0], 1),
        "scipy.optimize.fixed_point",
        "ag.fixed_point",
    ),
]
WAYS = {
    "backward": lambda f: f(ag.tensor(X, requires_grad=True)),
    "grad": lambda f: ag.grad(f)(X),
    "jit": lambda f: ag.jit(f, "numpy")(X),
    "vmap": lambda f: ag.vmap(f)(X[None]),
}


@pytest.fixture
def no_debugger():
    """Under a debugger or coverage.py, some refusals are only the cause of another error."""
    tracer = sys.gettrace()
    sys.settrace(None)
    yield
    sys.settrace(tracer)


@pytest.mark.parametrize(("f", "call", "fix"), CASES, ids=[case[1] for case in CASES])
def test_the_error_names_the_call_and_one_fix(f, call, fix, no_debugger):
    for way in WAYS.values():
        with pytest.raises(TypeError) as caught:
            way(f)
        message = str(caught.value)
        assert message.startswith(f"{call} ") and fix in message
        assert [other for other in FIXES if other in message and other not in fix] == []
        assert sys.gettrace() is None


def test_a_function_that_is_passed_on_is_named_too():
    with pytest.raises(TypeError, match=r"^scipy\.linalg\.logm "):
        ag.jacobian(linalg.logm)(A)


def test_a_scalar_argument_reaches_a_solver():
    with pytest.raises(TypeError, match=r"^scipy\.optimize\.brentq .*ag\.root"):
        ag.grad(lambda a: brentq(lambda x, a: x * x - a, 0, 3, args=(a,)))(2.0)


def test_the_fixes_for_solvers_work():
    def by_brentq(a):
        return ag.root(equation(a), 1.0, solve=lambda f, x0: brentq(f, 0, 3))

    assert ag.grad(by_brentq)(4.0) == pytest.approx(0.25)
    assert ag.grad(lambda a: ag.root(ag.grad(bowl(a**2)), 1.0))(1.5) == pytest.approx(3)


def test_solvers_still_take_tensors_with_no_gradient_to_lose():
    a = ag.tensor(4.0, requires_grad=True)
    assert brentq(lambda x, a: (x * x - a).detach(), 0, 3, args=(a,)) == pytest.approx(2)
    assert optimize.golden(ag.jit(bowl(a), "numpy")) == pytest.approx(4)
    with ag.no_grad():
        assert brentq(equation(a), 0, 3) == pytest.approx(2)


def test_a_later_error_is_left_alone(no_debugger):
    try:
        written(0, ag.tensor(1.0, requires_grad=True))
    except TypeError:
        with pytest.raises(IndexError):
            written(3, 1.0)
    else:
        pytest.fail("the write was accepted")


def test_a_debugger_keeps_its_trace_function(no_debugger):
    def debugger(frame, event, argument):
        return None

    sys.settrace(debugger)
    with pytest.raises(ValueError) as caught:
        written(0, ag.tensor(1.0, requires_grad=True))
    assert sys.gettrace() is debugger and IMPORT in str(caught.value.__cause__)


def test_only_a_cast_that_is_asked_for_gives_integers():
    def f(t):
        return t[np.int64(t) - 1].sum() + np.asarray(t, dtype=int).sum()

    assert ag.grad(f)(X).tolist() == [1, 2, 0]
    with pytest.raises(TypeError, match=IMPORT):
        np.zeros(3, int)[:] = ag.tensor(X, requires_grad=True)


def test_tensors_have_no_strides():
    assert not hasattr(ag.tensor(X), "strides")


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (lambda t: np.array([t[0], t[1]], dtype=float), rf"^np\.array .*{IMPORT}"),
        (lambda t: np.fromiter(t, float), rf"^np\.fromiter .*{IMPORT}"),
        (lambda t: np.max(X, initial=t[0]), rf"^np\.max .*{IMPORT}"),
        (lambda t: np.nditer(t), r"^np\.nditer .*ag\.custom_vjp"),
        (lambda t: np.linalg.norm(t, t[0]), r"^np\.linalg\.norm .*pass a plain value"),
        (lambda t: linalg.blas.dscal(t[0], X), r"^dscal\(\) .*ag\.custom_vjp"),
        (lambda t: stats.skew(t), r"^scipy\.stats\.skew .*SCIPY_ARRAY_API=1"),
        (lambda t: scipy.fftpack.fft(t), r"^scipy\.fftpack\.fft .*ag\.custom_vjp"),
        (lambda t: sparse.linalg.cg(t * A, X), r"^scipy\.sparse\.linalg\.cg .*ag\.custom_vjp"),
    ],
)
def test_the_fix_suits_the_call(f, message, no_debugger):
    with pytest.raises(TypeError, match=message):
        ag.grad(f)(X)
    assert sys.gettrace() is None


def test_a_refusal_is_not_hidden_in_nested_traces(no_debugger):
    def loop(y):
        return ag.scan(lambda y, _: (written(0, y[1]), None), y, length=2)

    with pytest.raises(TypeError, match=IMPORT):
        ag.jit(loop, "numpy")(X)
    assert sys.gettrace() is None


def test_the_call_of_an_installed_library_is_named():
    library = {"__name__": "fitting.metrics"}
    source = "def score(x): return check(x)\ndef check(x): return float(x) if x > 0 else 0.0"
    exec(compile(source, "site-packages/fitting/metrics.py", "exec"), library)
    score = library["score"]
    with pytest.raises(TypeError, match=r"^fitting's score\(\) .*ag\.custom_vjp"):
        ag.grad(lambda x: score(x))(1.0)
    with pytest.raises(TypeError, match=r"^In fitting's score\(\), `if`.*outside ag\.jit"):
        ag.jit(lambda x: score(x), "numpy")(np.ones(()))


@pytest.mark.parametrize(
    ("f", "at", "call"),
    [
        (lambda b: integrate.quad(np.exp, 0, b)[0], 0.0, "integrate.quad"),
        (lambda b: integrate.quad(np.exp, np.float64(1), b)[0], 1.0, "integrate.quad"),
        (lambda p: linalg.norm(X, p), 2.0, "linalg.norm"),
        (lambda p: linalg.fractional_matrix_power(A + 1, p).sum(), 1.0, "linalg.fractional"),
        (lambda p: stats.yeojohnson(X, p).sum(), 0.0, "stats.yeojohnson"),
    ],
)
def test_a_special_case_of_scipys_does_not_give_a_gradient_of_zero(f, at, call):
    assert abs(f(at + 1e-3) - f(at)) > 1e-5
    for kind in (float, np.float64, np.array):
        with pytest.raises(TypeError, match=rf"^scipy\.{call}.* special case"):
            ag.grad(f)(kind(at))


def test_special_cases_are_taken_where_no_gradient_is_lost():
    end = ag.tensor(0.0, requires_grad=True)
    assert integrate.quad(np.exp, 0, end.detach())[0] == 0
    with ag.no_grad():
        assert integrate.quad(np.exp, 0, end)[0] == 0
    assert ag.grad(lambda x: 3 * x if x == 0 else x)(0.0) == 3


def test_iterative_solvers_take_a_constant_tensor():
    matrix = ag.tensor(np.triu(A + X))
    np.testing.assert_allclose(matrix.numpy() @ sparse.linalg.lsqr(matrix, X)[0], X)
    assert not hasattr(matrix, "matvec")
