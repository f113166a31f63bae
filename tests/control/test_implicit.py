"""`fixed_point` and `root`, against equations whose solutions are known."""

import ctypes
import tracemalloc
from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize

import autograd_core as ag
from autograd_core._compiler.backends.c.build import library
from autograd_core._transforms.implicit import iteration

LARGE = 100  # too many unknowns for a dense Jacobian


def brentq(f, x0):
    return optimize.brentq(f, -0.1, 9, xtol=1e-15)


SQUARE_ROOTS = {
    "dense": lambda a, x0=1.0: ag.fixed_point(lambda x: (x + a / x) / 2, x0),
    "iterated": lambda a, x0=1.0: ag.fixed_point(
        lambda x: (x + a / x) / 2, x0 * np.ones(LARGE)
    ).mean(),
    "newton": lambda a, x0=1.0: ag.root(lambda x: x * x - a, x0),
    "brentq": lambda a, x0=1.0: ag.root(lambda x: x * x - a, x0, solve=brentq),
}
each_solver = pytest.mark.parametrize("sqrt", SQUARE_ROOTS.values(), ids=SQUARE_ROOTS)


@each_solver
def test_every_order_in_both_modes(sqrt):
    def forward(f):
        return lambda a: ag.jvp(f, (a,), (1.0,))[1]

    grad = ag.grad
    assert_allclose([sqrt(4.0), grad(sqrt)(4.0), forward(sqrt)(4.0)], [2, 1 / 4, 1 / 4], 1e-13)
    seconds = [a(b(sqrt))(4.0) for a in (grad, forward) for b in (grad, forward)]
    assert_allclose(seconds, -1 / 32, 1e-12)
    assert_allclose(grad(grad(grad(sqrt)))(4.0), 3 / 256, 1e-12)


@each_solver
def test_the_derivative_ignores_the_first_guess(sqrt):
    for x0 in (2.0, 3.0):
        assert_allclose(ag.grad(sqrt, (0, 1))(4.0, x0), [0.25, 0], 1e-13)


@each_solver
def test_inside_and_around_vmap_and_scan(sqrt):
    a = np.array([0.25, 4.0, 9.0])
    assert_allclose(ag.vmap(ag.grad(sqrt))(a), a**-0.5 / 2, 1e-12)
    assert_allclose(ag.grad(lambda a: ag.vmap(sqrt)(a).sum())(a), a**-0.5 / 2, 1e-12)
    twice = lambda a: ag.scan(lambda a, _: (sqrt(a), None), a, length=2)[0]  # noqa: E731
    assert_allclose(ag.grad(twice)(16.0), 1 / 32, 1e-12)


def test_a_scan_inside_the_function():
    def rate(target):  # at which 1 grows to the target in three steps
        grown = lambda r: ag.scan(lambda y, _: (y * r, None), 1.0, length=3)[0]  # noqa: E731
        return ag.root(lambda r: grown(r) - target, 1.0)

    assert_allclose(ag.value_and_grad(rate)(8.0), [2, 1 / 12], 1e-13)


def test_compiled_with_errors_that_leave_the_weights_whole():
    w = ag.tensor([4.0, 4.0, 4.0, 4.0], requires_grad=True)

    @ag.jit(backend="c")
    def step(shift):
        w.grad = None
        sum(f(a) for f, a in zip(SQUARE_ROOTS.values(), w + shift, strict=True)).backward()
        with ag.no_grad():
            w[...] -= w.grad

    step(np.zeros(4))
    step(np.full(4, 5.25))
    assert_allclose(w.numpy(), 4 - 1 / 4 - 1 / 6, 1e-13)
    before = w.tolist()
    with pytest.raises(ValueError, match=r"ag.root did not converge.*the residual is \d"):
        step(np.array([0, 0, -5.0, 0]))
    with pytest.raises(ValueError, match=r"the residual is (nan|inf)"):
        step(np.array([0, np.nan, 0, 0]))
    with pytest.raises(ValueError, match="singular"):
        step(np.array([0, 0, -before[2], 0]))
    assert w.tolist() == before


def test_exported_to_c():
    def slopes(a):
        return ag.grad(lambda a: SQUARE_ROOTS["dense"](a[0]) + SQUARE_ROOTS["newton"](a[1]))(a)

    run, out = library(ag.to_c(slopes, np.ones(2), name="slopes"))["slopes"], np.zeros(2)

    def call(*a):
        return run(*(x.ctypes.data_as(ctypes.c_void_p) for x in (np.array(a), out)))

    assert call(4.0, 9.0) == 0
    assert_allclose(out, [1 / 4, 1 / 6], 1e-13)
    assert call(4.0, -1.0) == 1


@pytest.mark.parametrize("n", [3, LARGE])
def test_a_coupled_system_has_the_derivatives_of_long_unrolling(n):
    rng = np.random.default_rng(0)
    w, b, v = rng.normal(size=(n, n)) * 0.4 / n**0.5, rng.normal(size=n), rng.normal(size=n)

    def unrolled(f, x):
        return ag.scan(lambda x, _: (f(x), None), x, length=80)[0]

    def derivatives(solver):
        loss = lambda w, b: v @ solver(lambda x: np.tanh(w @ x + b), np.zeros(n))  # noqa: E731
        return np.concatenate(sum(ag.jvp(ag.grad(loss, (0, 1)), (w, b), (w.T, v)), ()), None)

    expected = derivatives(unrolled)
    assert_allclose(derivatives(ag.fixed_point), expected, 1e-9, 1e-12)
    by_newton = derivatives(lambda f, x0: ag.root(lambda x: f(x) - x, x0))
    assert_allclose(by_newton, expected, 1e-9, 1e-12)


@dataclass
class Point:
    x: float
    rest: dict
    label: str = "p"


def test_containers():
    def f(a, b):
        start = Point(1, {"y": np.ones(2)})
        fixed = ag.fixed_point(lambda p: Point(a + p.x / 2, {"y": p.x * b}), start)
        found = ag.root(lambda p: [p.rest["y"] - p.x * b, p.x - 2 * a], start)
        assert fixed.label == found.label == "p"
        return fixed.rest["y"].sum() + found.rest["y"].sum()

    by_a, by_b = ag.grad(f, (0, 1))(3.0, np.array([1.0, 2.0]))
    assert_allclose([by_a, *by_b], 12, 1e-13)
    assert ag.fixed_point(np.cos, np.zeros((0, 2))).shape == (0, 2)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("scale", [1e-15, 1, 1e15])
def test_the_default_tolerance_suits_every_scale(dtype, scale):
    scale, rtol = dtype(scale), 8 * np.finfo(dtype).eps
    omega = 0.5671432904097838  # x = exp(-x)
    for solver in (
        lambda s: ag.fixed_point(lambda x: s * np.exp(-x / s), 0.0),
        lambda s: ag.root(lambda x: s * np.exp(-x / s) - x, 0.0),
    ):
        found = ag.value_and_grad(solver)(scale)
        assert found[0].dtype == found[1].dtype == dtype
        assert_allclose(found, [omega * scale, omega], rtol)


def test_solutions_at_zero_or_far_from_it():
    assert abs(ag.fixed_point(lambda x: 0.9 * x, 1.0)) < 1e-40
    assert_allclose(ag.fixed_point(lambda x: x / 2 + 1e-30, 1.0), 2e-30, 1e-14)
    assert_allclose(ag.root(lambda x: np.exp(x) - 1 - 1e-14, 0.0), 1e-14, atol=3e-16)
    assert abs(ag.root(np.arctan, 10.0)) < 1e-30  # whole Newton steps would diverge
    found = ag.value_and_grad(lambda a: ag.root(lambda x: (x - 1e9) ** 2 - a, 2e9))(1.0)
    assert_allclose(found, [1e9 + 1, 0.5], 1e-15)


def test_a_badly_scaled_system():
    units, weights = np.array([1e12, 1e-12]), np.array([1e-20, 1e20])

    def f(a):
        def equations(x):
            u, v = x / units
            return weights * np.stack([u * v - a, u - v**3])

        return ag.root(equations, units) / units

    assert_allclose(ag.jacobian(f)(16.0), [3 / 8, 1 / 32], 1e-13)
    rates = np.array([0.1, 0.9])
    assert_allclose(ag.fixed_point(lambda x: units + rates * (x - units), 0 * units), units, 1e-14)


@pytest.mark.parametrize("n", [1, LARGE])
def test_a_slow_map_does_not_stop_early(n):
    def f(a, x0=0.0, **options):
        return ag.fixed_point(lambda x: 0.98 * x + 0.02 * a, np.full(n, x0), **options).mean()

    assert_allclose(ag.value_and_grad(f)(1.0, tol=1e-3), 1, 1e-3)
    assert_allclose(ag.value_and_grad(f)(1.0, x0=1.0, max_steps=1), 1, 1e-13)
    with pytest.raises(ValueError, match="did not converge"):
        ag.fixed_point(lambda x: x + 1e-9 * (2 - x), np.ones(n), tol=1e-6, max_steps=100)


def test_a_fast_part_does_not_hide_a_slow_one():
    def f(rate, x0, **options):
        turn = np.array([[0.6, 0.8], [-0.8, 0.6]])
        matrix = turn @ np.diag([0.1, rate]) @ turn.T
        return ag.fixed_point(lambda x: matrix @ (x - 1) + 1, x0 * np.ones(2), **options)

    assert_allclose(f(0.995, 0.0, tol=0.01, max_steps=2000), 1, 0.01)
    with pytest.raises(ValueError, match="did not converge"):
        f(1 - 1e-12, 2.0, max_steps=100)


@pytest.mark.parametrize(
    ("call", "residual"),
    [
        (lambda: ag.fixed_point(lambda x: x + 3.5, 0.0, max_steps=50), "3.5"),
        (lambda: ag.fixed_point(lambda x: 1e-20 - x, 0.0, max_steps=50), "1e-20"),
        (lambda: ag.fixed_point(np.cos, 0.0, max_steps=0), "1"),
        (lambda: ag.fixed_point(np.log, 0.5), "(nan|inf)"),
        (lambda: ag.fixed_point(np.exp, 0.5), "(nan|inf)"),
        (lambda: ag.root(lambda x: x * x + 1, 0.5, max_steps=20), r"\d"),
        (lambda: ag.root(lambda x: (x - 1e9) ** 2 + 1, 0.0, max_steps=50), r"\d"),
        (lambda: ag.root(np.exp, 0.0, max_steps=20), "2.06e-09"),
        (lambda: ag.root(np.log, -1.0), "(nan|inf)"),
        (lambda: ag.root(lambda x: 1e-20 * (x - 3), 1.0, solve=lambda f, x0: x0), "2e-20"),
        (lambda: ag.root(lambda x: 1 / (x * x - 2), 1.0, solve=brentq), r"\d"),
        (lambda: ag.root(lambda x: np.sign(x * x - 2), 1.0, solve=brentq), "1"),
        (lambda: ag.vmap(SQUARE_ROOTS["dense"])(np.array([4.0, np.nan])), "(nan|inf)"),
    ],
)
def test_no_convergence_is_an_error_with_the_residual(call, residual):
    with pytest.raises(ValueError, match=f"did not converge.*the residual is {residual}"):
        call()


RANK_TWO = np.arange(1, 10).reshape(3, 3) / 10


@pytest.mark.parametrize(
    "solution",
    [
        lambda a: ag.root(lambda x: x**2 - a, 1.0),
        lambda a: ag.root(lambda x: x**2 - a, 0.0),
        lambda a: ag.root(lambda x: x**2 - a, 1.0, tol=1e-3, max_steps=20),
        lambda a: ag.root(lambda x: x**3 - a.astype(np.float32), 1.0),
        lambda a: ag.root(lambda x: x**3 - a, 1.0, solve=lambda f, x0: 1e-12),
        lambda a: ag.root(lambda x: x * x - 2 * x + 1 - a, 3.0),
        lambda a: ag.root(lambda x: x**3 - 3 * x * x + 3 * x - 1 - a, 2.3),
        lambda a: ag.root(lambda x: np.tanh(x) - 1 - a, 0.0),
        lambda a: ag.root(lambda x: [x[0] + x[1] - 2, (x[0] - x[1]) ** 2 - a], np.r_[0.0, 3]),
        lambda a: ag.root(lambda x: RANK_TWO @ x - a, np.zeros(3)),
        lambda a: ag.fixed_point(lambda x: x + a, 1.0),
        lambda a: ag.fixed_point(lambda x: x * (0.1 + 0.2) / 0.3 + a, 0.0),
        lambda a: ag.fixed_point(lambda x: x + a, np.ones(LARGE), max_steps=100)[0] * 0,
    ],
)
def test_a_singular_jacobian_has_a_value_but_no_derivative(solution, monkeypatch):
    monkeypatch.setattr(iteration, "_FEWEST_LINEAR_STEPS", 0)
    a = ag.tensor(0.0, requires_grad=True)
    found = solution(a).sum()
    with pytest.raises(ValueError, match="singular"):
        found.backward()


def test_a_kink_at_the_solution_is_not_singular():
    found = ag.grad(lambda a: ag.root(lambda x: x + 9 * ag.relu(x - 1) - a, 0.0))(1.0)
    assert found == 1  # the slope of relu at 0 is 0


@pytest.mark.parametrize("solve", [optimize.fsolve, optimize.root])
@pytest.mark.parametrize("shape", [(), (2, 2)])
def test_scipys_solvers_see_plain_arrays(solve, shape):
    a = ag.tensor(np.full(shape, 8.0), requires_grad=True)
    found = ag.root(lambda x: x**3 - a, np.ones(shape), solve=solve)
    found.sum().backward()
    assert_allclose([found.numpy(), a.grad.numpy()], [np.full(shape, y) for y in (2, 1 / 12)], 1e-7)


def test_every_step_gets_the_same_random_draws():
    ag.seed(0)
    first, second = (ag.random.uniform(size=3).numpy() for _ in range(2))
    ag.seed(0)
    assert_allclose(
        ag.fixed_point(lambda x: x / 2 + ag.random.uniform(size=3), 0 * first), 2 * first
    )
    assert_allclose(ag.random.uniform(size=3).numpy(), second)


def test_memory_is_a_few_states_however_many_steps_it_takes():
    a = np.linspace(1, 2, 10_000)

    def peak(rate):
        tracemalloc.start()
        try:
            found = ag.grad(lambda a: ag.fixed_point(lambda x: rate * x + a, 0 * a).sum())(a)
            assert_allclose(found, 1 / (1 - rate), 1e-13)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(0.7) < 1.5 * peak(0.1) < 100 * a.nbytes


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: ag.fixed_point(1.0, np.cos), TypeError, "its function first"),
        (lambda: ag.fixed_point(np.cos, 1.0, tol=-1), ValueError, "tol must be"),
        (lambda: ag.fixed_point(np.cos, 1.0, max_steps=1.5), TypeError, "max_steps must be"),
        (lambda: ag.fixed_point(np.cos, "x"), TypeError, "x0 is a str"),
        (lambda: ag.fixed_point(lambda x: x[:1], np.ones(2)), ValueError, r"shape \(2,\)"),
        (lambda: ag.fixed_point(lambda x: np.random.rand() * x, 1.0), TypeError, "np.random"),
        (lambda: ag.root(np.sum, np.ones(2)), ValueError, "one equation for each unknown"),
        (lambda: ag.root(lambda x: x == 1, 1.0), TypeError, "a - b"),
        (lambda: ag.root(np.sin, 1.0, solve="brentq"), TypeError, "solve must be a function"),
        (lambda: ag.root(np.sin, 1.0, solve=lambda f, x0: None), TypeError, "Return the root"),
        (lambda: ag.root(np.sin, 1.0, solve=lambda f, x0: [0, 0]), ValueError, "has 2 numbers"),
    ],
)
def test_mistakes_are_named(call, error, message):
    with pytest.raises(error, match=message):
        call()
