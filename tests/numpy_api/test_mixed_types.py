"""Calls in which the types or the values of the operands decide the type or shape of the result."""

import numpy as np
import pytest

import autograd_core as ag

LARGE = [2**60 + 1, 2**60 + 2]
CALLS = {
    "isin of unsigned": (lambda x: np.isin(x, [*LARGE, -1]), np.uint64([*LARGE, 2**64 - 1, 2**60])),
    "isin of signed": (
        lambda x: np.isin(x, np.uint64([*LARGE, 2**64 - 1]), invert=True),
        np.int64([*LARGE, -1, 2**60]),
    ),
    "union1d": (lambda x: np.union1d(x, 2.5), np.float32([1, 3])),
    "union1d, number first": (lambda x: np.union1d(2.5, x), np.float32([1, 3])),
    "setxor1d": (lambda x: np.setxor1d(x, 2.5), np.float32([1, 3])),
    "setxor1d of unique": (lambda x: np.setxor1d(x, 0.1, True), np.float32([1, 0.1])),
    "polymul": (lambda p: np.polymul(p, p), np.array([0.0, 1, 2])),
    "polymul of zero": (lambda p: np.polymul(p, [1, 2]), np.zeros(2)),
    "polydiv": (lambda p: np.polydiv(p, [1, 0, 1])[1], np.array([1.0, 0, 1, 5])),
    "clip to wide bounds": (lambda x: np.clip(x, -300, 300), np.int8([1, -128])),
}


@pytest.mark.parametrize("name", CALLS)
def test_like_numpy(name):
    f, x = CALLS[name]
    np.testing.assert_array_equal(f(ag.tensor(x)).numpy(), f(x), strict=True)


@pytest.mark.parametrize("bounds", [(300, None), (None, -300)])
def test_clip_refuses_a_bound_that_no_element_can_meet(bounds):
    with pytest.raises(OverflowError, match="300"):
        np.clip(ag.tensor([1], np.int8), *bounds)


@pytest.mark.parametrize("bias", [0.5, 2, np.float64(0.5)])
def test_affine_types_its_bias_as_the_sum_does(bias):
    x = np.ones((2, 2), np.float32)
    np.testing.assert_array_equal(ag.affine(x, x, bias).numpy(), x @ x.T + bias, strict=True)


@pytest.mark.parametrize(
    "run", [lambda f: f, ag.jit, lambda f: lambda *args: ag.vmap(f)(*(x[None] for x in args))[0]]
)
def test_the_gradient_of_a_broadcast_vecdot_takes_zero_times_inf_as_zero(run):
    w = np.array([1.0, 2.0])
    first_row = ag.grad(lambda w, x: np.vecdot(w, x)[0])
    roots = ag.grad(lambda w, x: np.sqrt(np.vecdot(x, w)).sum())
    with np.errstate(all="ignore"):
        assert run(first_row)(w, np.array([[3, 4], [np.inf, np.nan]])).tolist() == [3, 4]
        assert run(first_row)(w, np.array([[np.inf, 4], [1, np.inf]])).tolist() == [np.inf, 4]
        assert run(roots)(w, np.array([[0.0, 0.0], [2.0, 1.0]])).tolist() == [0.5, 0.25]
