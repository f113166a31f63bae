"""The stepper plays whole updates, and leaves everything as it was."""

import copy
import random
from collections import defaultdict

import numpy as np
import pytest

import autograd_core as ag
import nn
import optim

from .graphs import leaf
from .pages import Page

X = np.random.default_rng(0).normal(size=(8, 3))
Y = np.arange(8) % 2
RULES = {
    "− 0.1 · g": lambda p: optim.SGD(p, 0.1),
    "− 0.1 · velocity": lambda p: optim.SGD(p, 0.1, 0.9, weight_decay=0.01),
    "− 0.1 · (g + 0.9 · velocity)": lambda p: optim.SGD(p, 0.1, 0.9, nesterov=True),
    "− 0.001 · corrected / (scale + 1e-8)": lambda p: optim.Adam(p, weight_decay=0.1),
    "− 0.001 · 0.01 · 0.weight": optim.AdamW,
    "− 0.01 · g / (sqrt(mean_square) + 1e-8)": optim.RMSprop,
    "− 0.01 · velocity": lambda p: optim.RMSprop(p, momentum=0.5, centered=True),
}


def updates(stepper):
    return [step for step in stepper.steps if step.phase == "update"]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("written", RULES)
def test_the_changes_are_those_of_real_training(written, dtype):
    ag.seed(0)
    model = nn.MLP([3, 4, 2], dtype=dtype)
    optimizer = RULES[written](model.parameters())
    stepper = nn.step_through(model, nn.cross_entropy, optimizer, (X, Y), batch_size=3)
    assert written in updates(stepper)[0].formula
    assert not any(step.formula.endswith("+ change") for step in updates(stepper))
    assert Page(stepper).check_equations() > 30
    shown = {(step.update, step.name): step.value for step in updates(stepper)}
    assert len(shown) == 12
    for number, rows in enumerate([slice(0, 3), slice(3, 6), slice(6, 8)], 1):
        before = model.state_dict()
        optimizer.zero_grad()
        nn.cross_entropy(model(X[rows]), Y[rows]).backward()
        optimizer.step()
        for key, x in model.state_dict().items():
            change = (x - before[key]).numpy()
            np.testing.assert_allclose(shown[number, key], change, 0, 4 * np.finfo(dtype).eps)


def test_momentum_and_each_groups_rate_are_written_out():
    a, b = leaf(1.0, "a"), leaf(1.0, "b")
    optimizer = optim.SGD([{"params": [a]}, {"params": [b], "lr": 0.5}], 0.25, 0.5)
    stepper = ag.step_through_updates(lambda: 2 * a + b, optimizer, 2)
    assert list(map(str, updates(stepper)[2:])) == [
        "a ← a − 0.25 · velocity = 0.50 + (-0.75) = -0.25",
        "b ← b − 0.5 · velocity = 0.50 + (-0.75) = -0.25",
    ]
    assert Page(stepper).steps[-2]["lines"] == ["velocity ← 0.5 · velocity + g = 1 + 2 = 3"]
    assert "lr = 0.5, momentum = 0.5" in stepper.steps[-1].note


def test_an_equation_that_the_optimizer_does_not_follow_is_not_shown():
    class Signs(optim.SGD):
        def _update(self, p, velocity, g, lr):
            p -= lr * np.sign(g)

    w = leaf(3.0, "w")
    (step,) = updates(ag.step_through_updates(lambda: w**2, Signs([w], 0.25), 1))
    assert str(step) == "w ← w + change = 3 + (-0.25) = 2.75"


class Restless(nn.Module):
    def __init__(self):
        self.layers = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Dropout(0.5))
        self.calls, self.seen, self.rng = 0, defaultdict(list), np.random.default_rng(0)

    def forward(self, x):
        self.calls += 1
        self.seen["rows"].append(len(x))
        noise = self.rng.normal() + np.random.normal() + random.random()
        return self.layers(x) + noise


def everything(model, optimizer):
    tensors = model.state_dict() | optimizer.state_dict()
    return (
        {key: x.tolist() for key, x in tensors.items()},
        [None if x.grad is None else x.grad.tolist() for x in model.parameters()],
        (model.calls, copy.deepcopy(model.seen), [x.training for x in model.modules()]),
        (ag.random.get_state(), random.getstate(), np.random.get_state()[2:]),
        (np.random.get_state()[1].tolist(), model.rng.bit_generator.state),
    )


@pytest.mark.parametrize("fails", [False, True])
def test_the_model_the_optimizer_and_the_random_streams_are_left_as_they_were(fails):
    model = Restless()
    optimizer = optim.Adam(model.parameters())
    nn.cross_entropy(model(X), Y).backward()
    optimizer.step()
    before = everything(model.eval(), optimizer)

    def loss(output, y):
        if fails and model.calls == 3:
            raise KeyboardInterrupt
        return nn.cross_entropy(output, y)

    if fails:
        with pytest.raises(KeyboardInterrupt):
            nn.step_through(model, loss, optimizer, (X, Y))
    else:
        assert "dropout(" in nn.step_through(model, loss, optimizer, (X, Y))._repr_html_()
    assert everything(model, optimizer) == before


def test_batches_from_a_loader_and_training_after_it():
    def trained(looks):
        ag.seed(0)
        model = nn.MLP([3, 4, 2])
        optimizer = optim.SGD(model.parameters(), 0.1, 0.9)
        nn.fit(model, nn.cross_entropy, optimizer, (X, Y), epochs=2, batch_size=4, progress=False)
        if looks:
            batches = [(X[:5], Y[:5]), (X[5:], Y[5:])]
            steps = nn.step_through(model, nn.cross_entropy, optimizer, batches).steps
            assert [len(step.value) for step in steps if step.name == "x"] == [5, 3, 5]
        nn.fit(model, nn.cross_entropy, optimizer, (X, Y), epochs=2, batch_size=4, progress=False)
        return [x.tolist() for x in model.parameters()]

    assert trained(True) == trained(False)


def test_a_loaders_shuffling_and_an_optimizers_own_records_are_taken_back():
    class Loader:
        def __init__(self):
            self.rng = np.random.default_rng(0)

        def __iter__(self):
            for rows in self.rng.permutation(8).reshape(2, 4):
                yield X[rows], Y[rows]

    class Recording(optim.SGD):
        def step(self):
            past[0].append(1)
            super().step()

    model, loader, past = nn.Linear(3, 2), Loader(), defaultdict(list)
    nn.step_through(model, nn.cross_entropy, Recording(model.parameters()), loader)
    assert loader.rng.random() == Loader().rng.random() and past == {}


def test_a_weight_with_the_name_of_one_of_the_optimizers_own_is_quoted():
    g = leaf(3.0, "g")
    assert updates(ag.step_through_updates(lambda: g**2, optim.SGD([g], 0.5), 1))[0].formula == (
        "“g” ← “g” − 0.5 · g"
    )


def test_bad_arguments_are_refused():
    w = leaf([1.0, 2.0])
    optimizer = optim.SGD([w])
    for error, message, args in [
        (TypeError, "takes a function", (w.sum(), optimizer)),
        (TypeError, "no optimizer", (w.sum, [w])),
        (TypeError, "no optimizer", (w.sum, optim.SGD)),
        (TypeError, "ag.jit", (ag.jit(lambda: w.sum(), backend="numpy"), optimizer)),
        (ValueError, "between 1 and 20", (w.sum, optimizer, 1000)),
        (TypeError, "one number", (lambda: w * 2, optimizer)),
        (ValueError, "none of the optimizer's parameters", (lambda: leaf(1.0) * 2, optimizer)),
    ]:
        with pytest.raises(error, match=message):
            ag.step_through_updates(*args)
