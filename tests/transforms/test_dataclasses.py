import functools
import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pytest

import autograd_core as ag
from autograd_core.testing import GradientError, check_grads

pytestmark = pytest.mark.filterwarnings("error")
X = np.array([1.0, 2.0, 3.0])


@dataclass(frozen=True)
class Params:
    w: Any
    b: float = 1  # an int that is declared a float
    power: int = 2
    name: str = "model"
    act: Any = np.positive

    @functools.cached_property
    def total(self):
        return np.sum(self.w)


@dataclass(eq=False)
class Config:
    table: Any = None
    rate: float = 4.0
    log: list = field(default_factory=list)


def loss(p, x=X):
    assert type(p.power) is int
    return p.b * np.sum(p.act(p.w * x) ** p.power)


# What follows held when every dataclass was left whole.


def test_a_shared_argument_of_vmap_is_the_object_itself():
    config = Config(X)
    config.log.append(config)

    def f(x, c):
        assert c is config and c.table is X
        c.rate = math.sqrt(c.rate)
        return x * c.rate

    assert list(ag.vmap(f, (0, None))(X, config)) == [2, 4, 6] and config.rate == 2


def test_an_argument_that_is_not_differentiated_does_not_make_results_tensors():
    config = Config(ag.tensor(X))
    assert type(ag.grad(lambda x, c: x @ c.table)(X, config)) is np.ndarray
    assert type(ag.vmap(lambda x, c: x * c.table, (0, None))(X, config)) is np.ndarray


def test_an_aux_result_is_the_object_itself():
    config = Config()

    def f(x):
        config.table = 2 * x
        return x @ x, config

    _, aux = ag.grad(f, has_aux=True)(X)
    assert aux is config and list(aux.table.numpy()) == [2, 4, 6]


def test_a_setting_of_a_users_operation_is_left_whole():
    config = Config(ag.tensor(X, requires_grad=True))

    def forward(x, c):
        assert c is config
        return x * c.table.detach().numpy()

    custom = ag.custom_vjp(forward, lambda g, out, x, c: (forward(g, c), None))
    assert list(custom(X, config)) == [1, 4, 9]
    assert list(ag.grad(lambda x: custom(x, config).sum())(X)) == [1, 2, 3]
    primitive = ag.Primitive("scaled", lambda x, by: x * by.table.detach().numpy())
    assert list(primitive(X, by=config)) == [1, 4, 9]


def test_the_tools_take_a_configuration_as_a_constant():
    def f(x, c):
        return np.log(x * math.sqrt(c.rate))

    check_grads(f, X, Config())
    assert ag.explain_nan(f, X, Config(X)) is None
    assert "log gave -inf" in ag.explain_nan(f, X - 1, Config(X))


# And this is what taking them apart adds.


def test_gradients_and_what_rides_along():
    slope = ag.grad(loss)(Params(X))
    assert type(slope.w) is np.ndarray and list(slope.w) == list(2 * X**3)
    assert (slope.b, slope.power, slope.name, slope.act) == (98, 2, "model", np.positive)
    assert isinstance(ag.grad(loss)(Params(ag.tensor(X))).w, ag.Tensor)


def test_a_cached_property_is_computed_again():
    params = Params(X)
    assert params.total == 6
    assert list(ag.grad(lambda p: p.total**2)(params).w) == [12, 12, 12]


def test_both_modes_and_second_derivatives():
    def f(p):
        return replace(p, w=p.b * p.w**2)

    out, pullback = ag.vjp(f, Params(X))
    (pulled,) = pullback(Params(np.ones(3), 10.0))
    assert list(out.w) == [1, 4, 9] and list(pulled.w) == [2, 4, 6] and pulled.b == 24
    for tangent in Params(np.ones(3), 1.0, name="other"), {"w": np.ones(3), "b": 1.0}:
        pushed = ag.jvp(f, (Params(X),), (tangent,))[1]
        assert list(pushed.w) == [3, 8, 15] and (pushed.b, pushed.name) == (1, "model")
    np.testing.assert_array_equal(ag.jacobian(f)(Params(X)).w.w, np.diag(2 * X))
    second = ag.hessian(loss)(Params(X))
    np.testing.assert_array_equal(second.w.w, np.diag(2 * X**2))
    assert list(second.b.w) == list(2 * X**3) and second.power == second.w.power == 2
    with pytest.raises(ValueError, match=r"a Params or a dict with \['w', 'b'\], got a Config"):
        pullback(Config())


def test_aux_is_converted_beside_a_differentiated_dataclass():
    _, aux = ag.grad(lambda p: (loss(p), Config(2 * p.w)), has_aux=True)(Params(X))
    assert type(aux.table) is np.ndarray and list(aux.table) == [2, 4, 6]


def test_what_cannot_be_differentiated_is_refused():
    with pytest.raises(TypeError, match="floating-point"):
        ag.grad(loss)(Params(np.arange(3)))
    with pytest.raises(TypeError, match="holds no float"):
        ag.grad(lambda c: 1.0)(Config("a", None))


def test_vmap():
    rows = np.outer([1.0, 2.0], X)
    assert list(ag.vmap(loss)(Params(rows))) == [98, 392]
    for axes in Params(None, 0), {"w": None, "b": 0}:
        assert list(ag.vmap(loss, (axes,))(Params(X, X))) == [98, 196, 294]
    each = ag.vmap(ag.grad(loss), (None, 0))(Params(X), rows)
    assert list(each.b) == [98, 392] and (each.power, each.name) == (2, "model")
    out = ag.vmap(lambda x: Params(x, 2.0), out_axes=Params(1, None))(rows)
    assert out.w.shape == (3, 2) and out.b == 2
    with pytest.raises(ValueError, match=r"argument 0\.w has 2 examples but argument 0\.b has 3"):
        ag.vmap(loss)(Params(rows, X))


def test_an_example_may_index_a_shared_dataclass():
    pick = ag.vmap(lambda c, i: c.table[i], (None, 0))
    for f in pick, ag.jit(pick, "numpy"):
        assert list(f(Config(X), np.array([2, 0]))) == [3, 1]


def test_vmap_refuses_a_generator_in_a_dataclass():
    with pytest.raises(TypeError, match="same numbers"):
        ag.vmap(lambda p: p.w + p.act.normal())(Params(X, act=np.random.default_rng(0)))


def test_custom_vjp_uses_its_own_rule():
    custom = ag.custom_vjp(
        lambda p: Config(p.w * p.b), lambda g, out, p: (replace(p, w=7 * g.table, b=None),)
    )
    slope = ag.grad(lambda p: custom(p).table.sum())(Params(X))
    assert list(slope.w) == [7, 7, 7] and slope.b == 0


def test_check_grads():
    check_grads(lambda p, x: Config(loss(p, x)), Params(X, 0.5), X, order=2)
    check_grads(lambda c: c.rate**3, Config())
    wrong = ag.custom_vjp(np.square, lambda g, out, x: (g * x,))
    with pytest.raises(GradientError, match=r"argument 0 \(p\)\.w"):
        check_grads(lambda p, x: wrong(p.w) * x, Params(X), X)
    with pytest.warns(RuntimeWarning, match="dataclasses as constants"):
        check_grads(lambda x, c: x * np.asarray(c.table), X, Config(X))


def test_explain_nan():
    text = ag.explain_nan(lambda p: Config(np.log(p.w)), Params(X - 1))
    assert "result.table" in text and "argument 0.w" in text


def test_the_state_of_a_loop():
    def last(p):
        def step(p, x):
            return replace(p, w=p.act(p.w * x), power=p.power + 1), Config(p.w.sum())

        return ag.scan(step, p, np.array([2.0, 3.0]))

    for f in last, ag.jit(last, "numpy"):
        p, seen = f(Params(X))
        assert list(p.w) == [6, 12, 18] and (p.power, p.name) == (4, "model")
        assert list(seen.table) == [6, 12]
    assert list(ag.grad(lambda p: last(p)[0].w.sum())(Params(X)).w) == [6, 6, 6]


def test_a_static_field_cannot_vary_in_a_loop_or_between_branches():
    def renamed(p):
        return replace(p, name="other")

    def either(p):
        return ag.cond(p.w[0] > 0, renamed, lambda p: p, p)

    for f in lambda p: ag.scan(lambda p, _: (renamed(p), None), p, length=2), either:
        for g in f, ag.jit(f, "numpy"):
            with pytest.raises(TypeError, match=r"\.name is '"):
                g(Params(X))


def test_jacobian_leaves_other_dataclasses_as_they_are():
    config = Config(ag.tensor(X))
    found, aux = ag.jacobian(lambda x, c: (x * c.table, c), has_aux=True)(X, config)
    assert type(found) is np.ndarray and aux is config


def test_a_checked_call_may_return_constant_dataclasses():
    config = Config()
    f = ag.jit(lambda x, c: (Params(2 * x), c, Params(np.ones(2))), "numpy", check=True)
    out, same, made = f(X, config)
    assert list(out.w) == [2, 4, 6] and same is config and list(made.w) == [1, 1]
