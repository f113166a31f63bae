"""Tracing drops large values, and the function cannot tell."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autograd_core as ag
from autograd_core._jit import call_scope

X = np.array([[4.0, 1.0], [1.0, 3.0]])


@pytest.fixture(autouse=True)
def every_result_is_dropped(monkeypatch):
    monkeypatch.setattr(call_scope, "_LARGE_BYTES", 1)
    monkeypatch.setattr(call_scope, "_BYTES_WITH_DATA", 0)


def test_printing_shows_the_values_that_need_no_loop(capsys):
    def f(x):
        y = 2 * x
        looped = ag.scan(lambda s, _: (s * y, None), x, length=2)[0]
        print(f"{y.sum():.1f}", y[0], looped)
        return looped

    ag.jit(f, "numpy")(X)
    assert capsys.readouterr().out.startswith(
        "18.0 tensor([8., 2.], traced by jit) tensor(not yet computed"
    )


def test_printing_calls_nothing_out():
    calls = []

    def record(x, out):
        calls.append(out.fill(1))

    ag.jit(lambda x: print(y := ag.call_out(record, 2 * x)) or y, "numpy")(X)
    assert len(calls) == 1


def factor_or_negated(x):
    x = 2 * x
    try:
        return np.linalg.cholesky(x)
    except np.linalg.LinAlgError:
        return -x


def test_a_handler_is_taken_in_every_kind_of_call():
    kept = []

    def stores(x):
        kept.append(ag.tensor(1.0))
        return factor_or_negated(x)

    assert_allclose(ag.jit(factor_or_negated, "numpy").repeat(4, -X), 2 * X)
    assert_allclose(ag.jit(factor_or_negated, "numpy", check=True)(-X), 2 * X)
    assert_allclose(ag.jit(stores, "numpy")(-X), 2 * X)


def test_a_users_function_sees_only_real_values():
    def log(x):
        if x.min() <= 0:
            raise ValueError("not positive")
        return np.log(x)

    def slope(g, out, x):
        assert isinstance(x, ag.Tensor) or x.min() > 0
        return (g / x,)

    own = ag.custom_vjp(log, slope)

    def f(x):
        try:
            return own(2 * x).sum()
        except ValueError:
            return x.sum()

    assert_allclose(ag.jit(ag.grad(f), "numpy")(X), 1 / X)
    assert_allclose(ag.jit(lambda x: ag.jvp(f, (x,), (x,))[1], "numpy")(X), 4)
    assert_allclose(ag.jit(f, "numpy")(-X), -9)


def test_operations_that_refuse_some_values_accept_placeholders():
    def f(x):
        count = (2 * x > 0).sum()
        return 2 ** (count - 1) + 8 // count + np.average(x, weights=2 * x)

    assert_allclose(ag.jit(f, "numpy")(X), 8 + 2 + 3)
    with pytest.raises(ValueError, match="negative integer powers"):
        ag.jit(f, "numpy")(-X)
