"""A dataclass is a state or a batch where that works, and else a static argument."""

import dataclasses
import functools
import math
import weakref
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pytest

import autograd_core as ag
import nn
import optim

pytestmark = pytest.mark.filterwarnings("error")
jit = functools.partial(ag.jit, backend="numpy")
X = np.array([1.0, 2.0, 3.0])


@dataclass(frozen=True, slots=True)
class State:
    x: Any
    dt: float = 0.5
    name: str = "run"
    order: int = 2

    def moved(self):
        return replace(self, x=self.x + self.dt * self.x**self.order / 100)


@dataclass(eq=False)
class Config:
    table: Any
    rate: float = 2.0
    log: list = field(default_factory=list)


@dataclass(frozen=True)
class Settings:
    rate: float = 4.0
    size: int = 2


def assert_like_eager(f, state, *args, compilations=1, **options):
    compiled, expected = ag.jit(f, **{"backend": "numpy"} | options), state
    for _ in range(5):
        state, expected = compiled(state, *args), f(expected, *args)
        assert type(state) is type(expected)
        for got, wanted in zip(*map(_fields, (state, expected)), strict=True):
            assert type(got) is type(wanted)
            assert getattr(got, "dtype", None) == getattr(wanted, "dtype", None)
            assert got == wanted if type(got) is str else np.allclose(got, wanted, rtol=1e-6)
    assert compiled._compilations == compilations and compiled.backend != "eager"


def _fields(record):
    return [getattr(record, each.name) for each in dataclasses.fields(record)]


# What follows held when every dataclass was a static argument.


@pytest.mark.parametrize(
    "f",
    [
        lambda x, c: x * math.sqrt(c.rate) + c.table,
        lambda x, c: x * c.table if c.rate > 2.5 else -x,
        lambda x, c: x if c.table[0] > 1.5 else -x,
        lambda x, c: x[c.table > 1.5],
        lambda x, c: x * np.asarray(c.table) * float(c.table.sum()),
        lambda x, c: x * c.table if isinstance(c.table, np.ndarray) else x,
        lambda x, c: x * c.table if type(c.table) is np.ndarray else x,
        lambda x, c: x * len(f"{c.rate}") + c.table,
        lambda x, c: x * dataclasses.asdict(c)["rate"] + c.table,
    ],
)
def test_fields_may_steer_python_and_may_change(f):
    compiled, config = jit(f), Config(X.copy())
    for change in range(4):
        np.testing.assert_array_equal(compiled(X, config), f(X, config))
        assert compiled.backend == "numpy"
        config.rate += 0.75
        config.table[0] += 0.75
        config = replace(config) if change == 2 else config


def test_a_refusal_that_the_function_catches_does_not_change_its_branch():
    def f(x, config):
        try:
            return x * float(config.table[1])
        except TypeError:
            return x

    assert list(jit(f)(X, Config(X))) == [2, 4, 6]


def test_single_numbers_stay_static():
    def f(x, settings):
        return x[: settings.size] * (type(settings.rate) is float), settings

    settings = Settings()
    out, same = jit(f)(X, settings)
    assert list(out) == [1, 2] and same is settings


@pytest.mark.parametrize("first", [0, 1])
def test_identity(first):
    usual, other = configs = Config(X), Config(X)
    scales, by_id, weak = {usual: 2}, {id(usual): 2}, weakref.WeakKeyDictionary({usual: 2})
    for scale in (
        lambda c: 2 if c is usual else 1,
        lambda c: scales.get(c, 1),
        lambda c: by_id.get(id(c), 1),
        lambda c: weak.get(c, 1),
    ):
        f = jit(lambda c, x, scale=scale: x * c.table[0] * scale(c))
        f(configs[first], 1.0)
        assert [f(usual, 1.0), f(other, 1.0), f(usual, 1.0)] == [2, 1, 2]
    same = jit(lambda a, b, x: x * a.table[0] * (a is b))
    assert [same(usual, usual, 1.0), same(usual, other, 1.0)] == [1, 0]


def test_the_function_may_change_it():
    def f(x, config):
        config.log.append("ran")
        config.rate = 5.0
        return x * config.table

    config = Config(X)
    assert list(jit(f)(X, config)) == [1, 4, 9]
    assert config.rate == 5 and config.log == ["ran"] and config.table is X


def test_one_with_a_cycle_or_with_odd_arrays():
    config = Config(X, log=[np.array(["a", "bc"]), np.ma.array([1.0, 2.0], mask=[0, 1])])
    f = jit(lambda x, c: (x * c.table * len(c.log[0][1]) + c.log[1].sum(), c.rate))
    assert list(f(X, config)[0]) == [3, 9, 19]
    config.log.append(config)
    assert list(f(X, config)[0]) == [3, 9, 19]
    assert jit(lambda x, c: (x, c))(X, config)[1] is config


def test_one_that_holds_a_model_or_tensors():
    def step(trainer, x):
        model, optimizer, data = trainer.log
        optimizer.zero_grad()
        loss = (model(x * data) ** 2).sum()
        loss.backward()
        optimizer.step()
        return loss

    losses = []
    for f in step, jit(step):
        ag.random.seed(0)
        model = nn.Linear(3, 1)
        trainer = Config(None, log=[model, optim.SGD(model.parameters(), 0.01), X])
        losses.append([f(trainer, np.ones((1, 3), np.float32)).item() for _ in range(4)])
    np.testing.assert_allclose(*losses, rtol=1e-5)
    assert losses[0][-1] < losses[0][0]

    config = Config(ag.tensor(X))
    assert type(jit(lambda x, c: x * c.table)(X, config)) is np.ndarray


def test_a_module_that_is_a_dataclass():
    @dataclass(eq=False)
    class Scale(nn.Module):
        table: Any

        def forward(self, x):
            return x * self.table

    module = Scale(X)
    out, same = jit(lambda m, x: (m(x), m))(module, X)
    assert list(out) == [1, 4, 9] and same is module


def test_changes_to_its_class_and_to_objects_in_it_are_seen():
    @dataclass
    class Scaled:
        table: Any
        settings: Any
        scale = 1.0

        def applied(self, x):
            return x * self.table[0] * self.scale * self.settings.rate

    f, scaled = jit(Scaled.applied), Scaled(X, Config(None))
    assert f(scaled, 1.0) == 2
    Scaled.scale = 3.0
    assert f(scaled, 1.0) == 6
    scaled.settings.rate = 1.0
    assert f(scaled, 1.0) == 3


def test_a_setting_of_a_users_operation():
    scaled = ag.Primitive("scaled", lambda x, by: x * by.table * by.rate)
    assert list(jit(lambda x, c: scaled(x, by=c))(X, Config(X))) == [2, 8, 18]


# And this is what taking them apart adds.


@pytest.mark.parametrize(
    "state",
    [State(X), State(X.astype(np.float32)), State(1.0), State(ag.tensor(X))],
    ids=["array", "float32", "float", "tensor"],
)
def test_a_state_compiles_once(state):
    assert_like_eager(State.moved, state)


@pytest.mark.compiled
def test_a_state_in_c():
    assert_like_eager(lambda s: replace(s.moved(), dt=s.dt / 2), State(X), backend="c", check=True)


def test_a_state_whose_float_steers_python_compiles_once():
    assert_like_eager(lambda s: s.moved() if s.dt > 0 else s, State(X))


def test_a_state_compiles_once_beside_a_configuration_that_must_stay_whole():
    def step(state, config):
        moved = state.moved() if config.table[0] > 0 else state
        return replace(moved, dt=state.dt * 0.9)

    assert_like_eager(step, State(X), Config(X))


def test_a_state_compiles_once_beside_another_from_outside():
    goal = State(2 * X)
    assert_like_eager(lambda s: replace(s, x=(s.x + goal.x) / 2), State(X))


def test_a_call_that_fails_leaves_no_mark():
    f = jit(lambda batch, x: batch.table @ x)
    with pytest.raises(ValueError):
        f(Config(X), np.ones(2))
    assert [f(Config(X * n), X) for n in range(4)] == [0, 14, 28, 42]
    assert f._compilations == 1


def test_static_fields_compile_again():
    f = jit(lambda s: s.x**s.order * len(s.name))
    states = State(X), State(X, order=3), State(X, name="a"), State(2 * X)
    assert [f(state)[1] for state in states] == [12, 24, 4, 48]
    assert f._compilations == 3


def test_nested_results_and_writes_in_place():
    def f(config, x):
        config.table += x
        return {"state": State(Config(2 * x, log=["a", x.sum()]), name=np.sin)}

    config, compiled = Config(np.zeros(3)), jit(f)
    first, second = compiled(config, X)["state"], compiled(config, 2 * X)["state"]
    assert list(config.table) == [3, 6, 9] and first.name is np.sin
    assert list(first.x.table) == [2, 4, 6] and second.x.log == ["a", 12]


def test_gradient_descent_on_a_dataclass():
    def descend(state):
        slope = ag.grad(lambda s: s.dt * np.sum(s.x**s.order))(state)
        return replace(state, x=state.x - 0.1 * slope.x)

    assert_like_eager(descend, State(X))


def test_constant_results_are_not_shared_between_calls():
    start = jit(lambda: Config(np.zeros(2)))
    start().table += 1
    assert list(start().table) == [0, 0]


def test_the_fast_path_sees_what_the_general_path_does():
    usual = State(X, dt=None)

    def f(a, b):
        return a.x**a.order * len(a.name) + b.x + 100 * (a is usual) + 1000 * (a is b)

    compiled, plain = jit(f), replace(usual)
    for other in usual, plain, replace(usual, order=3), replace(usual, name="a"):
        for _ in range(3):
            compiled(replace(usual), plain)
        assert compiled._recent
        assert list(compiled(other, plain)) == list(f(other, plain))


def test_assigning_a_traced_value_to_a_field_names_the_fix():
    def f(config, x):
        config.table = config.table + x

    with pytest.raises(TypeError, match=r"dataclasses\.replace"):
        jit(f)(Config(X), X)
