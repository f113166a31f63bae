from collections import OrderedDict, defaultdict, namedtuple
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import autograd_core as ag

X = np.array([0.5, -1.0, 2.0])
Pair = namedtuple("Pair", "first second")


def square(x):
    return np.sum(x * x)


def test_gradients_are_nested_like_the_argument():
    def f(p):
        assert p["counts"]["missing"] == 0
        return square(p["pair"].first) * p["pair"].second[1] + 3 * p["counts"]["a"]

    given = OrderedDict(pair=Pair(X, [1, 2.0]), counts=defaultdict(int, a=1.0), absent=None)
    found = ag.grad(f)(given)
    assert type(found) is OrderedDict and list(found) == list(given)
    assert_array_equal(found["pair"].first, 4 * X)
    assert found["pair"].second == [0, square(X)]
    assert found["counts"] == {"a": 3} and found["absent"] is None


def test_argnums_keywords_and_aux():
    def f(a, b, *, power):
        return a * b**power, {"b": b, "label": "text", "none": None}

    (value, aux), gradients = ag.value_and_grad(f, (-1, 0), has_aux=True)(2, 3, power=2)
    assert (value, gradients) == (18, (12, 9))
    assert aux == {"b": 3, "label": "text", "none": None} and type(aux["b"]) is np.float64


def test_plain_arguments_give_plain_writable_results_of_their_dtype():
    gradient = ag.grad(np.sum)(X.astype(np.float32))
    assert type(gradient) is np.ndarray and gradient.dtype == np.float32
    gradient[0] = 5
    assert_array_equal(gradient, [5, 1, 1])
    assert type(ag.grad(np.sin)(0)) is np.float64


def test_a_tensor_argument_gives_a_tensor():
    assert isinstance(ag.grad(square)(ag.tensor(X)), ag.Tensor)
    assert isinstance(ag.grad(np.multiply)(1.0, ag.tensor(2.0)), ag.Tensor)


def test_a_result_that_depends_on_a_leaf_stays_tracked_and_grad_is_untouched():
    w = ag.tensor(3.0, requires_grad=True)
    slope = ag.grad(lambda x: w**2 * x**2)
    result = slope(5.0)
    assert w.grad is None
    result.backward()
    assert w.grad.item() == 60
    with ag.no_grad():
        assert type(slope(5.0)) is np.float64 and slope(5.0) == 90


def test_no_grad_and_detach_inside_the_function_cut_the_gradient():
    def f(x):
        with ag.no_grad():
            frozen = x * x
        return x * frozen + x * x.detach().item()

    assert ag.grad(f)(3.0) == 12


def test_the_callers_array_is_safe_from_writes_in_both_directions():
    def f(x):
        x *= 2
        return square(x)

    x = X.copy()
    _, pullback = ag.vjp(f, x)
    assert_array_equal(x, X)
    x[:] = 0
    assert_array_equal(pullback(1.0)[0], 8 * X)
    assert_array_equal(pullback(2.0)[0], 16 * X)


def test_one_array_passed_twice_is_two_arguments():
    t = ag.tensor(3.0)
    assert [g.item() for g in ag.grad(lambda a, b: a * b * b, (0, 1))(t, t)] == [9, 18]


def test_a_constant_function_has_zero_gradient():
    with pytest.warns(RuntimeWarning, match="does not depend on the argument"):
        assert_array_equal(ag.grad(lambda x: 4)(X), np.zeros(3))


def test_nested_derivatives_are_not_confused():
    assert ag.grad(lambda x: x * ag.grad(lambda y: x + y)(1.0))(1.0) == 1
    assert ag.grad(lambda x: x * ag.grad(lambda y: x * y)(x))(3.0) == 6


def test_a_value_that_escapes_is_a_constant_afterwards():
    kept = []
    ag.grad(lambda x: kept.append(x * x) or x)(3.0)
    assert float(kept[0]) == 9
    assert ag.grad(lambda x: x * kept[0])(3.0) == 9


def test_vjp_of_nested_results():
    out, pullback = ag.vjp(lambda a, b: {"p": a * b, "q": (a, None)}, 2.0, X)
    assert out["q"] == (2, None)
    da, db = pullback({"q": (10.0, None), "p": np.ones(3)})
    assert da == X.sum() + 10
    assert_array_equal(db, [2, 2, 2])


def test_an_array_may_be_the_cotangent_of_a_list():
    assert ag.vjp(lambda x: [x, 2 * x], 1.0)[1](np.array([1.0, 10.0])) == (21,)


def test_threads_do_not_disturb_each_other():
    together = Barrier(2, timeout=10)

    def f(x):
        together.wait()
        y = np.sin(x)
        together.wait()
        return y

    def muted():
        with ag.no_grad():
            return ag.grad(f)(0.0)

    with ThreadPoolExecutor(2) as pool:
        first, second = pool.submit(ag.grad(ag.grad(f)), 1.0), pool.submit(muted)
        assert_allclose([first.result(), second.result()], [-np.sin(1), 1])


def test_an_error_in_the_function_leaves_nothing_running():
    with pytest.raises(ZeroDivisionError):
        ag.vmap(ag.grad(lambda x: 1 / 0))(X)
    w = ag.tensor(2.0, requires_grad=True)
    (w * w).backward()
    assert w.grad.item() == 4


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: ag.grad(np.sin)(X), ValueError, r"shape \(3,\)"),
        (lambda: ag.grad(lambda x: (x, x))(1.0), ValueError, "has_aux"),
        (lambda: ag.grad(np.sin, has_aux=True)(1.0), TypeError, r"\(value, aux\)"),
        (lambda: ag.grad(lambda x: None)(1.0), TypeError, "returned None"),
        (lambda: ag.grad(square)(np.arange(3)), TypeError, "astype"),
        (lambda: ag.grad(square)(1j), TypeError, "complex"),
        (lambda: ag.grad(square)(SimpleNamespace(w=X)), TypeError, "SimpleNamespace"),
        (lambda: ag.grad(square, 1)(X), TypeError, "missing"),
        (lambda: ag.grad(square, "x")(X), TypeError, "position"),
        (lambda: ag.grad(square, (0, -1))(X), ValueError, "twice"),
        (lambda: ag.grad(lambda x: x.item())(1.0), TypeError, "detach"),
        (lambda: ag.vjp(np.sin, X)[1](1.0), ValueError, "cotangent"),
    ],
)
def test_refusals_name_the_cause(call, error, message):
    with pytest.raises(error, match=message):
        call()
