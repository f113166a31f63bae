"""`ag.profile`: which layers and lines it names, and that it changes nothing."""

import numpy as np
import pytest

import autograd_core as ag
import nn
import optim
from autograd_core._compiler.backends.c import source

pytestmark = pytest.mark.compiled


class Net(nn.Module):
    def __init__(self):
        self.body = nn.Sequential(nn.Linear(6, 50), nn.Dropout(0.5))
        self.cell, self.head = nn.Linear(50, 50), nn.Linear(50, 3)

    def step(self, h, _):
        h = np.sort(h)
        return np.tanh(self.cell(h)), None

    def forward(self, x):
        return self.head(ag.scan(self.step, self.body(x), length=7)[0])


@pytest.mark.parametrize("listed_calls", [source._LISTED_CALLS, 0])
def test_a_training_step(listed_calls, monkeypatch):
    monkeypatch.setattr(source, "_LISTED_CALLS", listed_calls)
    ag.seed(0)
    model = Net()
    opt = optim.Adam(model.parameters())
    before, x, y = model.state_dict(), np.ones((20, 6), "f"), np.arange(20) % 3

    @ag.jit
    def step(x, y):
        opt.zero_grad()
        nn.cross_entropy(model(x), y).backward()
        opt.step()

    found = ag.profile(step, x, y=y)
    layers = {cost.name: cost for cost in found.layers}
    for name in ("body.0 (Linear)", "cell (Linear)", "head (Linear)"):
        assert layers[name].forward > 0 and layers[name].backward > 0
    (update,) = (cost for cost in found.lines if cost.name.endswith("opt.step()"))
    assert update.forward > 0 and update.backward == 0
    assert sum(cost.seconds for cost in found.layers) == pytest.approx(found.seconds)
    assert found.memory >= 7 * 20 * 50 * 4  # a state for each step of the loop

    (call,) = found.numpy_calls
    assert (call.operation, call.calls, call.is_backward) == ("argsort", 7, False)
    assert call.line.startswith("test_profile.py:") and call.line.endswith("h = np.sort(h)")
    assert "cell (Linear)" in repr(found) and "in 7 calls" in repr(found)

    drawn = ag.random.uniform()
    ag.seed(0)
    Net()
    assert drawn == ag.random.uniform()
    for key, weight in model.named_parameters():
        assert np.array_equal(weight, before[key]) and weight.grad is None


def test_memory_is_that_of_the_values_in_use_at_one_time():
    def f(x):
        gram = x @ x.T
        return (gram @ x).sum()

    found = ag.profile(f, np.ones((100, 2)))
    largest = max(found.lines, key=lambda cost: cost.memory)
    assert largest.name.endswith("gram = x @ x.T") and largest.memory == 100 * 100 * 8
    assert "never returns to NumPy" in repr(found)


def test_each_layer_has_its_backward_pass():
    model = nn.Sequential(nn.Embedding(9, 8), nn.Conv1d(4, 4, 3))
    model[0].requires_grad_(False)

    def passes():
        found = ag.profile(lambda x: model(x).sum().backward(), np.ones((16, 4), int))
        return {cost.name: cost.backward > 0 for cost in found.layers if cost.name[0] in "01"}

    model[1].bias = None  # so the filters' gradient is all of the backward pass
    assert passes() == {"0 (Embedding)": False, "1 (Conv1d)": True}
    model[0].requires_grad_(True)
    assert passes() == {"0 (Embedding)": True, "1 (Conv1d)": True}


def test_complex_operations_and_cases_left_to_lapack_are_listed():
    def f(x):
        values = np.linalg.eigvalsh(x * 1j + 1)
        return values, np.linalg.inv(x * np.inf)

    calls = ag.profile(f, np.ones((2, 2))).numpy_calls
    assert {(x.operation, x.calls) for x in calls} == {("eigvalsh", 1), ("inv", 1)}
    assert all(x.operation in x.line for x in calls)


def test_refusals():
    with pytest.raises(TypeError, match=r"ag\.profile\(step, x, y\)"):
        ag.profile(np.ones(3))
    with pytest.raises(TypeError, match="outside"):
        ag.grad(lambda x: ag.profile(np.sin, x))(1.0)
    with pytest.raises(IndexError):
        ag.profile(lambda x, i: x[i], np.ones(3), np.array(5))
