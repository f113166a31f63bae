"""`ag.fused`: a compiled call gives what the plain function gives, or else is not compiled."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import autograd_core as ag
from autograd_core._core import ancestors
from autograd_core._jit import fused as fused_module
from autograd_core._jit.compiled_call import CompiledCall

pytestmark = pytest.mark.compiled
RNG = np.random.default_rng(0)
X, W = RNG.normal(size=(4, 5, 6)), RNG.normal(size=6)


@pytest.fixture(autouse=True)
def small_calls_are_compiled(monkeypatch):
    monkeypatch.setattr(fused_module, "_COMPILED_FROM", 100)


def tracked(x):
    return ag.tensor(x, requires_grad=True)


def is_compiled(y):
    return any(isinstance(x.op, CompiledCall) for x in ancestors([y._node], lambda x: True))


def normalized(x, w, power=2):
    mean = x.mean(0)
    return np.tanh(x - mean) ** power * w, {"mean": ag.stop_gradient(mean)}


FUSED = ag.fused(normalized)


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 0, 1)])
def test_values_layouts_and_gradients_are_the_plain_functions(order):
    found = []
    for f in (FUSED, normalized):
        x, w = tracked(X.transpose(order).copy()), tracked(W)
        y, more = f(x.transpose(np.argsort(order)), w)
        assert is_compiled(y) == (f is FUSED) and not more["mean"].requires_grad
        (y**3).sum().backward()
        y.sum().backward()
        found.append([np.array(y._node.value.strides), y, more["mean"], x.grad, w.grad])
    for ours, plain in zip(*found, strict=True):
        assert_allclose(ag.as_tensor(ours).numpy(), ag.as_tensor(plain).numpy(), atol=1e-13)


@pytest.mark.parametrize(
    "transform",
    [
        lambda f: ag.grad(f)(W),
        lambda f: ag.grad(lambda w: (ag.grad(f)(w) ** 2).sum())(W),
        lambda f: ag.jvp(f, (W,), (W[::-1],))[1],
        lambda f: ag.hessian(f)(W),
        lambda f: ag.jacobian(lambda w: f(w) * w)(W),
        lambda f: ag.vmap(ag.grad(f))(np.stack([W, -W])),
        lambda f: ag.jit(ag.grad(f), "numpy")(W),
    ],
)
def test_every_transform_agrees(transform):
    ours, plain = (transform(lambda w, f=f: (f(X, w)[0] ** 3).sum()) for f in (FUSED, normalized))
    assert_allclose(ours, plain, rtol=1e-11)


def test_a_loop_and_an_unused_result():
    def recurrence(xs, w):
        return ag.scan(lambda h, x: (np.tanh(h * w + x), h), np.zeros((5, 6)), xs)

    f = ag.fused(recurrence)
    assert is_compiled(f(X, tracked(W))[0])
    for place in (0, 1):
        ours, plain = (ag.grad(lambda w, f=f: f(X, w)[place].sum())(W) for f in (f, recurrence))  # noqa: B023
        assert_allclose(ours, plain, rtol=1e-12)


def test_settings_and_outside_numbers_are_followed():
    outside = {"gain": 2.0}
    f = ag.fused(lambda x, shift: x * outside["gain"] + shift)
    for gain, shift in [(2.0, 1), (3.0, 1), (3.0, 0.5)]:
        outside["gain"] = gain
        y = f(tracked(X), shift)
        assert is_compiled(y)
        assert_allclose(y.numpy(), X * gain + shift)


def test_what_is_not_a_function_of_its_arguments_runs_in_every_call():
    weight, calls, rng = tracked(W), [], np.random.default_rng(1)

    def counts(x):
        calls.append(1)
        return x * len(calls)

    def writes(x):
        x[0] = 0
        return x * 2

    for f in [
        lambda x: x * weight,
        lambda x: x * ag.random.normal(size=6),
        lambda x: x * 2 if x.sum() > 0 else -x,
        lambda x: x[1:],
        lambda x: (y := np.sin(x), y.T),
        lambda x: print("seen") or x * 2,
        lambda x: (x * 2, "text"),
        counts,
        writes,
    ]:
        found = []
        for each in (ag.fused(f), f):
            ag.seed(0)
            calls.clear()
            results = [each(tracked(X) * sign) for sign in (1, -1)]
            results = [y[0] if isinstance(y, tuple) else y for y in results]
            assert not any(map(is_compiled, results))
            found.append([y.numpy() for y in results])
        assert_array_equal(*found)

    noisy = ag.fused(lambda x: x + rng.normal())
    assert (noisy(tracked(X)) != noisy(tracked(X))).all()


def test_errors_are_the_plain_functions():
    f = ag.fused(lambda x, rows: x[rows] * 2)
    assert is_compiled(f(tracked(X), np.array([0, 3])))
    with pytest.raises(IndexError, match="7"):
        f(tracked(X), np.array([0, 7]))
    with pytest.raises(ValueError, match="broadcast"):
        FUSED(tracked(X), W[:4])
    with pytest.raises(TypeError, match=r"ag\.fused takes a function"):
        ag.fused(3)


def test_small_untracked_and_switched_off_calls_are_not_compiled(monkeypatch):
    assert not is_compiled(FUSED(tracked(X[:1]), W)[0])
    with ag.no_grad():
        assert not is_compiled(FUSED(tracked(X), W)[0])
    with monkeypatch.context() as patch:
        patch.setenv("AUTOGRAD_CORE_FUSED", "0")
        assert not is_compiled(FUSED(tracked(X), tracked(W))[0])
    monkeypatch.setenv("CC", "no-such-compiler")
    assert_allclose(ag.fused(np.sin)(tracked(X)).numpy(), np.sin(X))


def test_a_small_call_is_compiled_if_the_function_asks():
    f = ag.fused(lambda x: x * x, also_if=lambda x: len(x) > 3)
    assert [is_compiled(f(tracked(W[:n]))) for n in (3, 4)] == [False, True]


def test_changing_shapes_compile_only_a_few_times(monkeypatch):
    monkeypatch.setattr(fused_module, "_FIRST_FORMS", 2)
    f = ag.fused(lambda x: x * x)
    for _ in range(2):
        found = [is_compiled(f(tracked(np.ones(n)) * 1)) for n in range(100, 105)]
        assert found == [True, True, False, False, False]


@pytest.mark.parametrize(
    ("call", "count"),
    [
        (lambda f, n: f(tracked(X), 1 / n), 2),
        (lambda f, n: f(tracked(np.ones(100 + n)), 2), 2),
        (lambda f, n: f(tracked(X), n), 3),
    ],
)
def test_changing_settings_and_leaves_compile_only_a_few_times(call, count, monkeypatch):
    monkeypatch.setattr(fused_module, "_FIRST_FORMS", 2)
    monkeypatch.setattr(fused_module, "_FIRST_FORMS_IN_ALL", 3)
    f = ag.fused(lambda x, gain: x * gain)
    assert sum(is_compiled(call(f, n)) for n in range(1, 9)) == count


def test_a_function_may_ask_which_arguments_are_one_or_tracked():
    f = ag.fused(lambda x, y: x * y * (2 if x is y else 3) * (1 if y.requires_grad else 5))
    for make, factor, slope in [(lambda x: x, 2, 4), (lambda x: x.detach(), 15, 15)]:
        x = tracked(X)
        y = f(x, make(x))
        y.sum().backward()
        assert is_compiled(y)
        assert_allclose(y.numpy(), factor * X * X)
        assert_allclose(x.grad.numpy(), slope * X)


def test_what_is_not_used_spoils_no_gradient_and_gets_none():
    f = ag.fused(lambda x, w, gain: (x * gain.detach(), x @ w))
    x, gain = tracked(X), tracked(W)
    used, _ = f(x, np.full((6, 2), np.inf), gain)
    used.sum().backward()
    assert is_compiled(used) and gain.grad is None
    assert_array_equal(x.grad.numpy(), np.broadcast_to(W, X.shape))


def test_a_broadcast_argument_gives_a_result_in_row_major_order():
    y = ag.fused(lambda x: x * x)(np.broadcast_to(tracked(X[..., :1]), X.shape))
    assert is_compiled(y)
    y.reshape(-1)[0] = 7
    assert y[0, 0, 0] == 7


def test_the_tools_see_inside():
    root = ag.fused(lambda x: np.sqrt(x - 1), "root")
    y = root(tracked(np.abs(X) + 2))
    assert is_compiled(y)
    assert "root" in ag.draw(y.sum()).source
    assert "root" in str(ag.step_through(y.sum()))
    assert "sqrt" in str(ag.explain_nan(lambda x: root(x).sum(), X))
