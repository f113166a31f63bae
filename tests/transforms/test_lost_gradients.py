"""A gradient that vanishes draws a warning, and a true zero does not."""

import functools

import numpy as np
import pytest

import autograd_core as ag

pytestmark = pytest.mark.filterwarnings("error")

TRANSFORMS = [
    ag.grad,
    ag.value_and_grad,
    ag.jacobian,
    ag.hessian,
    lambda f: lambda x: ag.vjp(f, x),
    lambda f: lambda x: ag.jvp(f, (x,), (1.0,)),
    lambda f: ag.grad(ag.grad(ag.grad(f))),
]


def bisection(a, is_above=lambda x, a: x**2 > a):
    low, high = 0.0, 2.0
    for _ in range(12):
        middle = (low + high) / 2
        low, high = (low, middle) if is_above(middle, a) else (middle, high)
    return low


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize(
    "f",
    [
        bisection,
        lambda a: bisection(a, lambda x, a: ag.grad(lambda x: x**3 / 3 - a * x)(x) > 0),
        lambda a: 3.0,
        lambda a: a.detach() ** 2,
        lambda a: np.mean(a * np.arange(4) > 3),
        lambda a: np.arange(4.0)[int(np.argmin(abs(np.arange(4) - a)))],
    ],
)
def test_an_independent_result_warns_once_at_the_users_line(f, transform):
    with pytest.warns(RuntimeWarning, match="does not depend on the argument") as seen:
        transform(f)(2.0)
    assert [warning.filename for warning in seen] == [__file__]


def test_it_warns_under_jit_and_vmap():
    slope = ag.grad(lambda x: np.where(x > 1, 1.0, 0.0))
    for f, x in [(ag.jit(slope, "numpy"), 2.0), (ag.vmap(slope), np.ones(2))]:
        with pytest.warns(RuntimeWarning, match="does not depend"):
            assert not f(x).any()


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize(
    "f",
    [
        lambda x: 3 * x,
        np.floor,
        lambda x: 0 * x + bisection(x),
        lambda x: max(0.0, 1 - x),
        lambda x: np.inf if np.any(x * np.ones(3) > 1) else x,
        lambda x: x * ag.grad(lambda y: y + x)(1.0),
        lambda x: ag.grad(lambda y: y + x)(1.0),
    ],
)
def test_a_true_zero_is_silent(f, transform):
    transform(f)(2.0)  # a warning is an error here


def test_unused_and_empty_arguments_are_silent():
    assert ag.grad(lambda x, y: 2 * x, argnums=(0, 1))(1.0, 1.0) == (2, 0)
    assert ag.grad(lambda x: sum(x))(np.zeros(0)).shape == (0,)
    assert not ag.hessian(np.sum)(np.ones(3)).any()
    ag.testing.check_grads(lambda x: 2 * x, np.ones(2), order=3)
    ag.testing.check_grads(lambda x: np.zeros_like(x), np.ones(2), order=2)


@pytest.mark.parametrize("kind", [float, np.float64])
def test_a_differentiated_key_finds_its_number_and_warns(kind):
    slope = ag.grad(lambda t: t * {kind(0.1): 2}.get(t, 1))
    assert slope(kind(0.2)) == 1
    with pytest.warns(RuntimeWarning, match="key of a dict"):
        assert slope(kind(0.1)) == 2


def test_a_cache_never_gives_another_numbers_gradient():
    square = functools.cache(lambda t: t * t)
    slope = ag.grad(lambda t: square(t) + square(t) + (t == 3.0))
    assert [slope(3.0), slope(3.0)] == [12, 12]
    with pytest.warns(RuntimeWarning, match="cache"):
        assert ag.grad(lambda a, b: square(a) + square(b), (0, 1))(2.0, 2.0) == (4, 4)


def test_a_float_argument_is_still_a_tensor():
    def f(t):
        assert isinstance(t, ag.Tensor) and t.shape == () and t.dtype == np.float64
        return t.sum() * t.detach().item() * (t > 0).astype(float) + t.reshape(1)[0]

    assert ag.grad(f)(3.0) == ag.grad(f)(3) == 4
