"""Resuming restores what training changed outside a `state_dict`, and keeps the user's changes."""

import numpy as np
import pytest

import autograd_core as ag
import nn
import optim

from ..problems import classes, weights

pytestmark = pytest.mark.filterwarnings("error")
DATA = classes(16)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.ckpt"


class Net(nn.Module):
    shift = 0.0

    def __init__(self):
        self.first, self.drop, self.last = nn.Linear(4, 5), nn.Dropout(0.1), nn.Linear(5, 3)
        self.last.weight.requires_grad = False
        self.gain, self.limits, self.mask, self.squash = 1.0, (-9, 9), np.ones(5, "f"), np.tanh

    def forward(self, x):
        hidden = self.squash(self.first(x) * self.gain + self.shift) * self.mask
        return self.last(self.drop(np.clip(hidden, *self.limits)))


class Run:
    """One start of a script, with new objects."""

    changes_after = 1  # epochs

    def __init__(self, seed=0):
        ag.seed(seed)
        self.model, self.scale = Net(), ag.tensor(1.0, np.float32, requires_grad=True)
        self.optimizer = optim.AdamW([*self.model.parameters(), self.scale], 0.05)
        self.schedule = optim.ExponentialLR(self.optimizer, 0.9)

    def loss(self, output, y):
        return nn.cross_entropy(output * self.scale, y)

    def fit(self, epochs, path, change=lambda run: None):
        def callback(history):
            history.visits = getattr(history, "visits", 0) + 1
            if history.epochs == self.changes_after:
                change(self)

        options = {"schedule": self.schedule, "callbacks": callback, "compiled": False}
        problem = self.model, self.loss, self.optimizer, DATA
        history = nn.fit(*problem, epochs=epochs, checkpoint=path, **options)
        assert history.visits == history.epochs
        return self.result()

    def loop(self, epochs, path, change=lambda run: None):
        parts = {"optimizer": self.optimizer, "model": self.model, "schedule": self.schedule}
        parts["scale"] = Scale(self.scale)
        for epoch in nn.Checkpoint(path, **parts).epochs(epochs) if path else range(epochs):
            self.optimizer.zero_grad()
            self.loss(self.model(DATA[0]), DATA[1]).backward()
            self.optimizer.step()
            self.schedule.step()
            if epoch + 1 == self.changes_after:
                change(self)
        return self.result()

    def result(self):
        return weights(self.model).tolist(), self.scale.item(), self.optimizer.lr


class Scale:
    def __init__(self, tensor):
        self.tensor = tensor

    def state_dict(self):
        return {"value": self.tensor.detach()}

    @ag.no_grad
    def load_state_dict(self, state):
        self.tensor[...] = state["value"]


def setting(name, value):
    def change(run):
        *owners, attribute = name.split(".")
        for owner in owners:
            run = getattr(run, owner)
        setattr(run, attribute, value)

    return change


FREEZE = setting("model.first.weight.requires_grad", False)
THAW = setting("model.last.weight.requires_grad", True)
both_loops = pytest.mark.parametrize("train", [Run.fit, Run.loop])


@both_loops
@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("model.first.weight.requires_grad", False),
        ("model.last.weight.requires_grad", True),
        ("scale.requires_grad", False),
        ("model.drop.p", 0.5),
        ("model.drop.training", False),
        ("model.gain", np.float64(0.3)),
        ("model.gain", np.float32(0.3)),
        ("model.shift", 0.5),
        ("model.limits", (-np.inf, 0.1)),
        ("schedule.gamma", 0.5),
        ("optimizer.lr", 0.2),
        ("optimizer.weight_decay", 0.5),
    ],
)
def test_what_training_changed_is_resumed(path, train, name, value):
    change = setting(name, value)
    for seed, epochs in enumerate([1, 2, 4]):
        resumed = train(Run(seed), epochs, path, change)
    assert resumed == train(Run(), 4, None, change)


@both_loops
@pytest.mark.parametrize(("name", "value"), [("mask", np.eye(5, dtype="f")[0]), ("squash", np.sin)])
def test_what_cannot_be_restored_is_reported(path, train, name, value):
    train(Run(), 1, path, setting(f"model.{name}", value))
    with pytest.warns(RuntimeWarning, match=rf"Net\.{name} changed") as caught:
        train(Run(), 2, path)
    assert [warning.filename for warning in caught] == [__file__]


def test_the_length_of_a_cache_is_not_restored_without_the_cache(path):
    class Cached(nn.Module):
        length, table = 0, None

        def forward(self, n):
            if n != self.length:
                self.length, self.table = n, np.arange(n)
            return self.table

    model = Cached()
    for _ in nn.Checkpoint(path, model=model).epochs(1):
        model(3)
    with pytest.warns(RuntimeWarning, match=r"Cached\.table"):
        nn.Checkpoint(path, model=(model := Cached())).resume()
    assert model(3).tolist() == [0, 1, 2]


@both_loops
@pytest.mark.parametrize("change", [FREEZE, setting("model.drop.p", 0.5)])
def test_a_change_to_the_script_applies(path, train, change):
    train(Run(), 1, path)
    for epochs in 2, 3:
        change(run := Run())
        resumed = train(run, epochs, path)
    assert resumed == train(Run(), 3, None, change)


@both_loops
def test_a_script_that_no_longer_freezes_a_weight_trains_it_with_one_warning(path, train):
    train(Run(), 1, path)
    THAW(run := Run())
    with pytest.warns(RuntimeWarning, match=r"model/last\.weight will be trained"):
        train(run, 2, path)
    THAW(run := Run())
    assert train(run, 3, path) == train(Run(), 3, None, THAW)


@both_loops
def test_the_user_can_undo_what_training_changed_in_the_same_objects(path, train):
    train(run := Run(), 2, path, FREEZE)
    run.model.first.weight.requires_grad = True
    before = run.model.first.weight.numpy()
    train(run, 3, path)
    assert (run.model.first.weight.numpy() != before).all()


@pytest.mark.parametrize("new_rate", [None, 0.01])
def test_the_same_objects_resume_after_an_interrupt_in_a_callback(path, new_rate):
    def interrupt(run):
        FREEZE(run)
        raise KeyboardInterrupt

    run, whole = Run(), path.with_name("whole")
    run.changes_after = 2
    with pytest.raises(KeyboardInterrupt):
        run.fit(4, path, interrupt)
    run.optimizer.lr = new_rate or run.optimizer.lr
    resumed = run.fit(4, path, FREEZE)

    (run := Run()).fit(1, whole)
    run.changes_after, run.optimizer.lr = 2, new_rate or run.optimizer.lr
    assert resumed == run.fit(4, whole, FREEZE)


def test_the_user_can_go_back_to_the_first_rate_in_the_same_optimizer(path):
    (run := Run()).fit(2, path)
    run.optimizer.lr = 0.05
    assert run.fit(3, path)[2] == 0.05 * 0.9


@both_loops
@pytest.mark.parametrize("killed_after", [1, 2, 3, 4])
@pytest.mark.parametrize("refreezes", [False, True])
def test_a_script_in_two_stages_can_run_again(path, train, killed_after, refreezes):
    def script(path, epochs):
        train(run := Run(), min(2, epochs), path, FREEZE)
        if epochs > 2:
            THAW(run)
            run.model.first.weight.requires_grad = True
            run.changes_after = 3
            train(run, epochs, path, FREEZE if refreezes else THAW)
        return run.result()

    expected = script(path.with_name("whole"), 5)
    script(path, killed_after)
    assert script(path, 5) == expected


def test_one_save_by_hand_keeps_what_was_frozen(path):
    model, other = nn.Linear(1, 1), nn.Linear(1, 1)
    model.weight.requires_grad = False
    nn.Checkpoint(path, model=model).save(1)
    nn.Checkpoint(path, model=other).resume()
    assert [p.requires_grad for p in other.parameters()] == [False, True]


def test_a_checkpoint_that_does_not_fit_freezes_nothing(path):
    Run().fit(2, path, FREEZE)
    run = Run()
    run.model.last = nn.Linear(5, 4)
    with pytest.raises(ValueError, match="shape"):
        run.fit(3, path)
    assert run.model.first.weight.requires_grad
