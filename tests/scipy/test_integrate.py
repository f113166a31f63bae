"""`odeint`, against closed forms and SciPy at a tight tolerance."""

import math

import numpy as np
import pytest
import scipy.integrate
import scipy.optimize
from numpy.testing import assert_allclose

import autograd_core as ag
from autograd_core.scipy import integrate
from autograd_core.scipy.integrate import odeint


def close(found, expected, tol=1e-6):
    assert_allclose(np.asarray(found), expected, rtol=tol, atol=tol)


def pendulum(y, t, damping=0.1):
    return [y[1], -damping * y[1] - np.sin(y[0]) + 0.3 * np.cos(t)]


@pytest.mark.parametrize(
    ("func", "y0", "t", "options"),
    [
        (pendulum, [2, 0], np.linspace(0, 5, 7), {"args": (0.3,)}),
        (pendulum, [2, 0], [3, 2, 2, 0], {"h0": -0.01, "hmax": 0.5}),
        (lambda t, y: t - y, 1, range(3), {"tfirst": True, "tcrit": [0.5]}),
        (lambda y, t: math.cos(t) if t < 1 else -y[0], 0.0, [0, 0, 0.7, 2], {}),
        (lambda y, t: np.array([y[1], -y[0]]), (1, 0), [0, 1], {"Dfun": lambda y, t: np.eye(2)}),
        (pendulum, [2, 0], [1.0], {}),
        (pendulum, [2, 0], [1.0, 1.0], {}),
    ],
)
def test_values_are_scipys(func, y0, t, options):
    found = odeint(func, y0, t, **options)
    expected = scipy.integrate.odeint(func, y0, t, rtol=1e-12, atol=1e-12, **options)
    assert type(found) is np.ndarray
    assert_allclose(found, expected, atol=1e-7, strict=True)


def test_the_options_steer_the_steps():
    def times(**options):
        seen = []
        odeint(lambda y, t: seen.append(t) or -y, 1.0, [0, 2], **options)
        return np.unique(seen)

    assert len(times(rtol=1e-3, atol=1e-3)) < len(times()) < len(times(rtol=1e-11, atol=[1e-11]))
    assert np.diff(times(hmax=0.02)).max() <= 0.02
    assert 0.0123 in times(h0=0.0123) and 0.77 in times(tcrit=[0.77]) and times().max() == 2
    assert integrate.quad is scipy.integrate.quad


def decay(y0, t, rates, outside):
    """With its closed form, which is also the oracle for every derivative."""

    def func(y, t, rates):
        slope = np.zeros_like(y)
        slope[0], slope[1] = -rates["a"] * y[0], -rates["b"][0] * outside * t * y[1]
        return slope

    powers = np.stack(
        [rates["a"] * (t - t[0]), rates["b"][0] * outside * (t**2 - t[0] ** 2) / 2], 1
    )
    weights = np.arange(1.0, 2 * len(t) + 1).reshape(-1, 2)
    return [(weights * y**2).sum() for y in (odeint(func, y0, t, (rates,)), y0 * np.exp(-powers))]


def flat(x, part):
    return decay(x[:2], x[2:6], {"a": x[6], "b": [x[7]]}, x[8])[part]


POINT = np.array([1.0, -2.0, 0.2, 0.5, 0.5, 1.5, 0.7, 0.4, 1.3])


def test_derivatives_by_everything_in_both_modes():
    v = np.linspace(1, 2, 9)

    def derivatives(part):
        gradient = ag.grad(lambda x: flat(x, part))
        return [*ag.jvp(lambda x: flat(x, part), (POINT,), (v,)), *ag.jvp(gradient, (POINT,), (v,))]

    for found, expected in zip(derivatives(0), derivatives(1), strict=True):
        close(found, expected, 1e-5)


@pytest.mark.compiled
def test_compiled_gradients_of_a_batch():
    points = np.stack([POINT, POINT * [1, 1, -1, -1, -2, -1, 3, 1, 1]])
    found, expected = (ag.vmap(ag.value_and_grad(lambda x, n=n: flat(x, n))) for n in (0, 1))
    compiled = ag.jit(found, backend="c")
    for a, b in zip(compiled(points), expected(points), strict=True):
        close(a, b)
    with pytest.raises(ValueError, match="monotonically"):
        compiled(points * [1, 1, 1, 9, 1, 1, 1, 1, 1])


def test_gradients_of_a_batch_whose_examples_take_their_own_steps():
    def solution(rate, t):
        return odeint(lambda y, t: -rate * np.cos(9 * t) * y, 1.0, t, mxstep=50)[1:].sum()

    def exact(rate, t):
        return np.exp(-rate * (np.sin(9 * t[1:]) - np.sin(9 * t[0])) / 9).sum()

    batch = np.array([1.0, 0.0]), np.array([[0.1, 0.1, 0.2], [0.3, 0.2, -0.2]])  # one rests
    found, expected = (ag.vmap(ag.grad(f, (0, 1)))(*batch) for f in (solution, exact))
    for a, b in zip(found, expected, strict=True):
        close(a, b)


def test_a_python_function_may_fill_one_tensor_again_and_again():
    slope = ag.tensor(np.zeros(2))

    def func(y, t, k):
        slope[0], slope[1] = y[1], -k * y[0] if t >= 0 else 0
        return slope

    found = ag.grad(lambda k: odeint(func, [1, 0], [0, 0.5], (k,))[-1, 0])(1.0)
    close(found, -np.sin(0.5) / 4)


def test_steps_resolve_the_gradient_after_a_singular_start():
    u = scipy.optimize.brentq(lambda u: u - np.log1p(u) - 0.5, 1, 2)  # the root of y(1)
    found = ag.grad(lambda a: odeint(lambda y, t: a + np.sqrt(y), 0.0, [0, 1.0])[-1, 0])(1.0)
    close(found, 2 * ((1 + u) * np.log1p(u) - u))


@pytest.mark.parametrize("wrap", [lambda f: f, lambda f: ag.jit(f, "numpy")])
def test_steps_resolve_the_gradient_where_the_solution_rests(wrap):
    def swing(y0):
        return odeint(lambda y, t: [y[1], -25 * np.sin(y[0])], y0, [0, 1.0])[-1, 0]

    def driven(a):
        return odeint(lambda y, t: a * np.cos(10 * t) - y, 0.0, [0, 1.0])[-1, 0]

    close(wrap(ag.grad(swing))(np.zeros(2)), [np.cos(5), np.sin(5) / 5])
    close(wrap(ag.grad(driven))(0.0), (np.cos(10) + 10 * np.sin(10) - np.exp(-1)) / 101)


def test_steps_resolve_a_second_derivative_where_the_first_rests():
    def f(a):
        return odeint(lambda y, t: a * a * np.cos(10 * t), 0.0, [0, 2.0])[-1, 0]

    close(ag.grad(ag.grad(f))(0.0), np.sin(20) / 5)


def test_a_python_branch_finds_its_own_parameters():
    rates = ag.tensor([0.0, 0.0], requires_grad=True)
    first = rates[:1]

    def func(y, t):
        if t < 0.1:
            return 0.0
        return first * math.cos(10 * t) if t < 0.6 else rates[1]

    odeint(func, 0.0, [0, 1.0], hmax=0.2, rtol=1e-5, atol=1e-5)[-1, 0].backward()
    close(rates.grad, [(np.sin(6) - np.sin(1)) / 10, 0.4], 1e-4)
    with pytest.raises(TypeError, match=r"ag\.cond"):
        ag.jit(lambda y0: odeint(func, y0, [0, 1.0]))(0.0)


def test_a_jump_in_the_slope_costs_no_accuracy():
    for c in np.linspace(0.3, 2, 5):
        found = odeint(lambda y, t, c=c: 1.0 if t < c else -y[0], 0.0, [0, 3.0])
        close(found[-1], c * np.exp(c - 3), 1e-7)


@pytest.mark.compiled
def test_gradients_of_decaying_and_chaotic_systems():
    """Solving either backwards in time would not find the way back."""

    def func(y, t, r):
        lorenz = [10 * (y[1] - y[0]), y[0] * (r - y[2]) - y[1], y[0] * y[1] - 8 / 3 * y[2]]
        return [*lorenz, r - 50 * y[3]]

    def with_tangent(z, t):  # the variational equation, by a complex step
        slope = np.array(func(z[:4] + 1e-30j * z[4:], t, 28 + 1e-30j))
        return [*slope.real, *slope.imag * 1e30]

    start, t = [1.0, 1.0, 20.0, 1.0], [0, 5.0]
    expected = scipy.integrate.odeint(
        with_tangent, [*start, 0, 0, 0, 0], t, rtol=1e-12, atol=1e-12, mxstep=10**5
    )
    found = ag.jit(ag.grad(lambda r: odeint(func, start, t, (r,))[-1] @ [1, 0, 0, 100]))(28.0)
    close(found, expected[-1, 4:] @ [1, 0, 0, 100], 1e-5)


def test_float32_and_complex_solutions():
    y0 = np.ones(2, np.float32)
    value, pullback = ag.vjp(lambda y: odeint(lambda y, t: -y * t, y, [0, 1.0])[-1], y0)
    assert value.dtype == pullback(y0)[0].dtype == np.float32
    close(pullback(y0)[0], [np.exp(-0.5)] * 2, 1e-5)
    close(ag.grad(lambda w: odeint(lambda y, t: 1j * w * y, 1, [0, 1])[1, 0].real)(2.0), -np.sin(2))


def test_evaluations_follow_steps_plus_outputs():
    def count(end, outputs):
        seen = []
        odeint(lambda y, t: seen.append(t) or pendulum(y, t), [2, 0], np.linspace(0, end, outputs))
        return len(seen)

    assert count(20, 200) <= count(20, 2) + 6 * 200


@pytest.mark.parametrize("wrap", [lambda f: f, lambda f: ag.jit(f, "numpy")])
@pytest.mark.parametrize(
    ("func", "options", "message"),
    [
        (lambda y, t: y * y, {}, "t = 1: the solution grows without bound"),
        (lambda y, t: np.sqrt(0.5 - t + 0 * y), {}, "t = 0.5: .* NaN"),
        (lambda y, t: -1e6 * (y - np.cos(t)), {}, r"t = 0.000\d+: the system is stiff"),
        (lambda y, t: -np.sign(y), {}, "t = 1: .* keeps switching"),
        (lambda y, t: np.cos(50 * t), {"mxstep": 20}, "mxstep=20 steps .* Raise mxstep"),
        (lambda y, t: np.cos(50 * t), {"hmin": 0.1}, "t = 0: .* hmin=0.1"),
    ],
)
def test_failures_give_the_time_and_the_cause(wrap, func, options, message):
    with pytest.raises(ValueError, match=message):
        wrap(lambda y0: odeint(func, y0, [0, 10.0], rtol=1e-5, **options))(1.0)


@pytest.mark.compiled
def test_a_compiled_failure_names_the_time_of_that_call():
    solve = ag.jit(lambda y0, k, t: odeint(lambda y, t: y * y - k * y, y0, t), backend="c")
    t = np.arange(3.0)
    close(solve(0.25, 0.0, t), [[1 / 4], [1 / 3], [1 / 2]])
    for args, message in [
        ((0.8, 0.0, t), r"t = 1\.25: .* without bound"),
        ((0.8, np.nan, t), "t = 0: .* NaN"),
        ((0.8, 1e7, t), "stiff"),
        ((0.8, 1.0, t % 2), "monotonically"),
    ]:
        with pytest.raises(ValueError, match=message):
            solve(*args)


def test_a_mildly_stiff_system_with_a_jump_is_solved():
    close(odeint(lambda y, t: -500 * (y - (t > 2)), 1.0, [0, 2.5])[-1], 1)


def test_a_rule_with_no_forward_mode_warns_that_only_the_solution_steers():
    sine = ag.custom_vjp(np.sin, lambda g, out, x: (np.asarray(g) * np.cos(np.asarray(x)),))
    with pytest.warns(RuntimeWarning, match="hmax"):
        slope = ag.grad(lambda y0: odeint(lambda y, t: sine(y), y0, [0, 1.0])[1, 0])(1.0)
    close(slope, np.sin(2 * np.arctan(np.e * np.tan(0.5))) / np.sin(1))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"full_output": True}, "full_output"),
        ({"args": 2.0}, "must be a tuple"),
        ({"t": 1.0}, "vector"),
        ({"t": [0, 2, 1]}, "monotonically"),
        ({"t": [0, np.inf]}, "finite"),
        ({"rtol": -1}, "negative"),
        ({"atol": [1, 2, 3]}, "one for each"),
        ({"hmax": -1}, "hmax"),
        ({"func": lambda y, t: y[:1]}, r"shape \(1,\)"),
        ({"func": lambda y, t: None}, "None"),
    ],
)
def test_bad_arguments(change, message):
    with pytest.raises((TypeError, ValueError), match=message):
        odeint(**{"func": pendulum, "y0": [1, 0], "t": [0, 1]} | change)


def test_a_pole_of_the_slope_ends_the_search_early():
    """The solution reaches 0 at t = 0.5, and would then cross it again in every step."""
    with pytest.raises(ValueError, match=r"t = 0\.5: .* has a pole"):
        odeint(lambda y, t: -1 / y, 1.0, [0, 5.0], mxstep=2000)


def test_a_sensitivity_that_overflows_first_does_not_count_as_stiffness():
    with pytest.raises(ValueError, match=r"t = \d+.*: the solution grows without bound"):
        ag.grad(lambda k: odeint(lambda y, t: k * y, 1e290, [0, 100.0])[-1, 0])(1.0)


def test_hmax_and_tcrit_may_be_traced():
    def area(centre, hmax, tcrit):
        def pulse(y, t):
            return np.exp(-((t - centre) ** 2) * 400)

        return odeint(pulse, 0.0, [0, 20.0], rtol=1e-5, hmax=hmax, tcrit=tcrit)[-1, 0]

    areas = ag.vmap(area)(np.full(3, 15.0), np.array([0, 0.2, 0]), np.array([0, 0, 15.0]))
    close(areas, np.sqrt(np.pi / 400) * np.array([0, 1, 1]), 1e-5)  # unaided, it misses the pulse
    with pytest.raises(TypeError, match="h0 cannot be traced"):
        ag.jit(lambda h0: odeint(pendulum, [1, 0], [0, 1], h0=h0), "numpy")(0.1)


@pytest.mark.parametrize("y0", [{"place": 1.0}, (np.ones(2), np.ones(3))])
def test_a_state_in_several_parts_is_told_to_join_them(y0):
    with pytest.raises((TypeError, ValueError), match="odeint: y0 must be one array"):
        odeint(pendulum, y0, [0, 1])
