"""What a function reads from outside is followed or refused, never frozen silently."""

import dataclasses
import functools
import itertools
import random
import time
import types
from collections import deque

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats

import autograd_core as ag
import nn

jit = functools.partial(ag.jit, backend="numpy")
SCALE = 2.0


def scaled(x):
    return x * SCALE


def test_closures_and_globals(monkeypatch):
    shift = 1
    f = jit(lambda x: ag.grad(scaled)(x) + shift)
    assert f(1.0) == 3
    shift = 2
    assert f(1.0) == 4
    monkeypatch.setitem(globals(), "SCALE", 5.0)
    assert f(1.0) == 7


@dataclasses.dataclass(slots=True)
class Slotted:
    rate: float


class Defaulted:
    rate = 1.0

    @property
    def doubled(self):
        return 2 * self.rate


@pytest.mark.parametrize(
    "make", [lambda: Slotted(1.0), Defaulted, lambda: types.SimpleNamespace(rate=1.0)]
)
def test_attributes(make):
    settings = {"nested": [make()]}
    f = jit(lambda x: x * settings["nested"][0].rate)
    assert f(3.0) == 3
    settings["nested"][0].rate = 2.0
    assert f(3.0) == 6
    settings["nested"] = [Slotted(4.0)]
    assert f(3.0) == 12


def test_properties_and_static_arguments():
    settings, f = Defaulted(), jit(lambda x, settings: x * settings.doubled)
    assert f(1.0, settings) == 2
    settings.rate = 3.0
    assert f(1.0, settings) == 6


@pytest.mark.parametrize("size", [3, 300_000])
def test_an_array_changed_in_place(size):
    table = np.arange(float(size))
    f = jit(lambda x: (x * (2 * table))[-1])
    assert f(1.0) == 2 * (size - 1)
    table[-1] = 7
    assert f(1.0) == 14


def test_train_and_eval_each_compile_once():
    traces = []

    class Moody(nn.Module):
        def forward(self, x):
            traces.append(self.training)
            return x + 1 if self.training else x - 1

    model = nn.Sequential(Moody())
    f = jit(lambda x: model(x))
    assert [(model.train(mode), float(f(0.0)))[1] for mode in (True, False) * 2] == [1, -1] * 2
    assert traces == [True, False]
    model.append(Moody())
    assert float(f(0.0)) == 0


def test_what_the_code_never_names_costs_no_compilation():
    traces, run = [], types.SimpleNamespace(rate=2.0, counted=0)
    f = jit(lambda x: (traces.append(1), x * run.rate)[1])
    for run.counted in range(3):
        assert f(1.0) == 2
    assert len(traces) == 1


def test_other_random_generators_are_refused():
    modern, legacy = np.random.default_rng(0), np.random.RandomState(0)
    draws = [
        lambda: np.random.rand(),
        lambda: random.random(),
        modern.normal,
        lambda: legacy.rand(),
    ]
    for draw in draws:
        with pytest.raises(TypeError, match=r"ag\.random"):
            jit(lambda x, draw=draw: x + draw())(1.0)
    with pytest.warns(RuntimeWarning, match=r"ag\.random"):
        jit(lambda x: x + np.random.default_rng().normal())(1.0)
    seeded = jit(lambda x: x + np.random.default_rng(0).normal())
    assert seeded(0.0) == np.random.default_rng(0).normal()


def test_an_iterator_is_refused():
    numbers = itertools.count()
    with pytest.raises(TypeError, match="next"):
        jit(lambda x: x + next(numbers))(1.0)


def test_a_python_counter_draws_a_warning():
    state = types.SimpleNamespace(calls=0)

    def f(x):
        state.calls += 1
        return x

    compiled = jit(f)
    with pytest.warns(RuntimeWarning, match=r"changes SimpleNamespace\.calls"):
        assert [compiled(1.0) for _ in range(1100)] == [1] * 1100
    assert (state.calls, compiled.backend) == (1, "numpy")


def test_set_up_on_the_first_call_is_followed():
    holder = types.SimpleNamespace(mask=None)

    def f(x):
        if holder.mask is None:
            holder.mask = ag.tensor(1.0)
            return x
        return x + holder.mask

    compiled = jit(f)
    assert [compiled(1.0), compiled(1.0)] == [1, 2]
    holder.mask[...] = 5.0
    assert compiled(1.0) == 6


def test_storing_a_traced_tensor_is_refused():
    kept, holder = [], types.SimpleNamespace(mean=np.zeros(2), calls=0)

    def f(x):
        kept.append(x * 2)
        holder.mean, holder.calls, holder.new = holder.mean + x, holder.calls + 1, x

    with pytest.raises(TypeError, match="stored a tensor"):
        jit(f)(1.0)
    assert (kept, holder.mean.tolist(), holder.calls) == ([], [0, 0], 0)
    assert not hasattr(holder, "new")


def test_the_checking_mode_finds_the_rest():
    total = ag.tensor(0.0)

    def timed(x):
        total[...] = total + x * (time.perf_counter_ns() % 1000003)

    checked = jit(timed, check=True)
    with pytest.raises(ValueError, match="differs between the compiled and the eager call"):
        for _ in range(5):
            checked(1.0)
    honest = jit(lambda x: np.sin(x).sum(), check=True)
    assert [honest(np.zeros(2)), honest(np.zeros(2))] == [0, 0]


def test_tables_sparse_matrices_and_queues():
    frame = pd.DataFrame({"a": [1.0, 2.0], "name": ["x", "y"]})
    series, matrix, queue = pd.Series([1.0, 2.0]), sparse.eye(2).tocsr(), deque([1.0], 2)

    def f(x):
        return x * frame["a"].to_numpy() * series.to_numpy() @ matrix.toarray() * queue[-1]

    compiled = jit(f)
    changes = [
        lambda: None,
        lambda: frame.__setitem__("a", [4.0, 5.0]),
        lambda: series.__setitem__(0, 7.0),
        lambda: matrix.data.__imul__(2),
        lambda: queue.append(3.0),
        lambda: queue.append(5.0),  # which leaves it as long as it was
    ]
    for change in changes:
        change()
        assert compiled(1.0).tolist() == compiled(1.0).tolist() == f(1.0).tolist()
    assert compiled._compilations == len(changes)


def test_an_attribute_that_was_missing():
    settings = types.SimpleNamespace()
    f = jit(lambda x: x * getattr(settings, "rate", 1.0))
    assert f(2.0) == 2
    settings.rate = 3.0
    assert f(2.0) == 6


def test_samplers_of_scipy_do_not_repeat_silently():
    normal, sobol = stats.norm(), stats.qmc.Sobol(1, seed=0)
    normal.random_state = np.random.default_rng(0)
    for transform in jit, ag.vmap:
        with pytest.raises(TypeError, match="draws from"):
            transform(lambda x: x + normal.rvs())(np.zeros(2))
    with pytest.warns(RuntimeWarning, match="changes sobol"):
        jit(lambda x: x * sobol.random(1))(1.0)
    with pytest.warns(RuntimeWarning, match="one draw"):
        ag.vmap(lambda x: x + np.random.default_rng().normal())(np.zeros(2))
