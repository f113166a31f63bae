"""What no guard can see is found by tracing again, which leaves no mark of its own."""

import functools
import os
import random
import time
import types
import uuid
import warnings

import numpy as np
import pytest
from scipy import stats

import autograd_core as ag
import nn
import optim
from autograd_core._jit import backstop

jit = functools.partial(ag.jit, backend="numpy")
ONE = np.ones(1)


def in_a_file(tmp_path):
    path = tmp_path / "gain.txt"
    return lambda: float(path.read_text()), lambda value: path.write_text(str(value))


def in_a_numpy_file(tmp_path):
    path = tmp_path / "gain.npy"
    return lambda: np.load(path), lambda value: np.save(path, value)


def in_a_large_array(tmp_path):
    table = np.zeros(500_000)
    return table.max, lambda value: table.__setitem__(1234, value)


def in_a_long_list(tmp_path):
    table = [0.0] * 20_000
    return lambda: max(table), lambda value: table.__setitem__(1234, value)


def behind_a_cache(tmp_path):
    settings = functools.cache(lambda: types.SimpleNamespace(gain=0.0))
    return lambda: settings().gain, lambda value: setattr(settings(), "gain", value)


@pytest.mark.parametrize(
    "hide", [in_a_file, in_a_numpy_file, in_a_large_array, in_a_long_list, behind_a_cache]
)
@pytest.mark.parametrize("calls_before", [1, 1000, 2500])
def test_a_hidden_change_is_found_within_1000_calls(hide, calls_before, tmp_path, monkeypatch):
    monkeypatch.setattr(backstop, "_REST", 1e12)  # so that only the count of calls matters
    get, put = hide(tmp_path)

    def f(x):
        y = x + 0
        y = y * get()
        return y + 0

    put(1.0)
    compiled = jit(f)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert [compiled(ONE) for _ in range(calls_before)][-1] == 1
    put(3.0)
    line = rf"test_backstop.py, line {f.__code__.co_firstlineno + 2} \(`y = y \* get\(\)`\)"
    with pytest.warns(RuntimeWarning, match=line) as seen:
        assert [compiled(ONE) for _ in range(1000)][-1] == 3
    assert [warning.filename for warning in seen] == [__file__]
    assert compiled.backend == "numpy"


def test_calls_of_several_shapes_count_together(tmp_path, monkeypatch):
    monkeypatch.setattr(backstop, "_REST", 1e12)
    get, put = in_a_file(tmp_path)
    compiled, arguments = jit(lambda x: x[0] * get()), [np.ones(n) for n in range(1, 11)]
    put(1.0)
    assert set(map(compiled, arguments)) == {1}
    put(3.0)
    with pytest.warns(RuntimeWarning, match="computes something else"):
        assert [compiled(x) for x in arguments * 100][-1] == 3
    assert set(map(compiled, arguments)) == {3}


def test_a_call_after_a_pause_is_checked(tmp_path):
    get, put = in_a_file(tmp_path)
    compiled = jit(lambda x: x * get())
    put(1.0)
    assert [compiled(ONE) for _ in range(4)][-1] == 1
    put(3.0)
    compiled._backstop.rests_until = time.perf_counter()
    with pytest.warns(RuntimeWarning, match="computes something else"):
        assert compiled(ONE) == 3


def test_steps_of_repeat_count_as_calls(tmp_path, backend):
    (get, put), total = in_a_file(tmp_path), ag.tensor(0.0)
    step = ag.jit(lambda: np.add(total, get(), out=total), backend)
    put(0.0)
    step.repeat(5000)
    put(1.0)
    with pytest.warns(RuntimeWarning, match="computes something else"):
        step.repeat(5000)
    assert 4000 <= total.item() <= 5000


def test_a_guard_that_seems_complete_is_checked_too():
    class Hiding(float):
        pass

    box = Hiding()
    box.gain = 1.0
    compiled = jit(lambda x: x * box.gain)
    compiled(ONE)
    assert compiled._last.guard.is_complete
    box.gain = 2.0
    with pytest.warns(RuntimeWarning, match="computes something else"):
        assert [compiled(ONE) for _ in range(1000)][-1] == 2


def test_an_error_that_the_function_now_raises_is_shown(tmp_path):
    get, put = in_a_file(tmp_path)
    put(1.0)
    compiled = jit(lambda x: x * get())
    compiled(ONE)
    (tmp_path / "gain.txt").unlink()
    with pytest.raises(FileNotFoundError):
        for _ in range(1000):
            compiled(ONE)


def test_tracing_again_leaves_no_mark(backend, monkeypatch, capsys):
    def train():
        ag.seed(0)
        model = nn.Sequential(nn.Linear(2, 4), nn.Dropout(0.5), nn.Linear(4, 1))
        opt, log = optim.Adam(model.parameters()), []

        def step(x):
            print("tracing", os.getpid() > 0)
            log.append("traced")
            opt.zero_grad()
            model(x).sum().backward()
            opt.step()

        compiled = ag.jit(step, backend)
        for _ in range(30):
            compiled(np.ones((3, 2), "f"))
        assert (log, capsys.readouterr().out) == (["traced"], "tracing True\n")
        return [(p.tolist(), p.grad.tolist()) for p in model.parameters()], ag.random.get_state()

    usual = train()
    traces, trace_call = [], backstop.trace_call
    monkeypatch.setattr(backstop, "CALLS_BETWEEN_CHECKS", 5)
    monkeypatch.setattr(backstop, "trace_call", lambda *a: traces.append(1) or trace_call(*a))
    assert train() == usual
    assert len(traces) >= 5


NOISE = {
    "default_rng()": lambda: np.random.default_rng().normal(),
    "default_rng(None)": lambda rng=None: np.random.default_rng(rng).normal(),
    "Generator(PCG64())": lambda: np.random.Generator(np.random.PCG64()).normal(),
    "RandomState()": lambda: np.random.RandomState().normal(),
    "Random()": lambda: random.Random().random(),
    "SystemRandom()": lambda: random.SystemRandom().getrandbits(50),
    "qmc": lambda: stats.qmc.Sobol(1).random(1).item(),
}
CHANGING = {
    **NOISE,
    "spawn": lambda parent=np.random.default_rng(0): parent.spawn(1)[0].normal(),  # noqa: B008
    "clock": lambda: time.perf_counter_ns() % 2**40,
    "uuid": lambda: uuid.uuid4().int % 2**50,
}


@pytest.mark.parametrize("name", CHANGING)
def test_what_differs_in_each_run_is_not_frozen(name):
    draw = CHANGING[name]
    compiled = jit(lambda x: x + draw())
    with pytest.warns(RuntimeWarning, match=r"runs eagerly.*ag\.random"):
        first = compiled(ONE).item()
    assert len({first, *(compiled(ONE).item() for _ in range(3))}) == 4
    assert compiled.backend == "eager"


@pytest.mark.parametrize("name", NOISE)
def test_vmap_reports_one_draw_for_all_examples(name):
    with pytest.warns(RuntimeWarning, match="one draw") as seen:
        ag.vmap(lambda x: x + NOISE[name]())(np.zeros(2))
    assert seen[0].filename == __file__


@pytest.mark.filterwarnings("error")
def test_a_seeded_or_unused_generator_compiles():
    def f(x, noise=0):
        rng = np.random.default_rng()
        return x + np.random.default_rng(0).normal() + (rng.normal() if noise else 0)

    compiled = jit(f)
    assert (compiled(ONE), compiled.backend) == (f(ONE), "numpy")


def test_python_state_that_matters_is_right():
    count = 0

    def f(x):
        nonlocal count
        count += 1
        return x * count

    compiled = jit(f)
    with pytest.warns(RuntimeWarning, match="changes count"):
        assert [compiled(1.0) for _ in range(3)] == [1, 2, 3]
