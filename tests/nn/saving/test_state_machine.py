"""Random sequences of fit, freeze, thaw, save, load and resume, against a reference in NumPy."""

import contextlib
import copy
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule
from numpy.testing import assert_allclose, assert_array_equal

import autograd_core as ag
import nn
import optim

from .reference import BATCH, Reference, X, Y, gradients

RULES = {
    "SGD": lambda p, lr: optim.SGD(p, lr, momentum=0.9, weight_decay=0.1),
    "Adam": lambda p, lr: optim.Adam(p, lr, eps=1e-3, weight_decay=0.1),
    "AdamW": lambda p, lr: optim.AdamW(p, lr, eps=1e-3, weight_decay=0.1),
    "RMSprop": lambda p, lr: optim.RMSprop(p, lr, alpha=0.9, eps=1e-3),
}
SCHEDULES = {
    "none": lambda optimizer: None,
    "step": lambda optimizer: optim.StepLR(optimizer, 2, 0.8),
    "exponential": lambda optimizer: optim.ExponentialLR(optimizer, 0.8),
    "plateau": lambda optimizer: optim.ReduceLROnPlateau(optimizer, factor=0.8, patience=0),
}
# To change a setting is to freeze or thaw that weight, or to switch between two gains.
names = st.sampled_from(["first", "shift", "gain"])
plans = st.lists(st.sets(names), min_size=1, max_size=2)  # what a callback changes after each epoch


def other(name, value):
    return 1.5 - value if name == "gain" else not value


class Net(nn.Module):
    def __init__(self, is_tied):
        def drawn(*shape):
            return nn.Parameter(ag.random.normal(size=shape, dtype=np.float64))

        self.first, self.shift, self.bias = drawn(2, 2), drawn(2), drawn(2)
        self.last = self.first if is_tied else drawn(2, 2)
        self.steps, self.gain = nn.Buffer(0), 1.0

    def forward(self, x, noise=None):
        if noise is None:
            self.steps = self.steps + 1
            noise = ag.random.uniform(0.5, 1.5, x.shape, dtype=np.float64)
        return (
            np.tanh(x @ self.first.T + self.shift) * self.gain * noise
        ) @ self.last.T + self.bias

    def weights(self):
        return {name: parameter.numpy() for name, parameter in self.named_parameters()}

    def settings(self):
        return {"gain": self.gain} | {name: p.requires_grad for name, p in self.named_parameters()}

    def change(self, name):
        owner, attribute = (self, name) if name == "gain" else (vars(self)[name], "requires_grad")
        setattr(owner, attribute, other(name, getattr(owner, attribute)))


class Killed(Exception):
    pass


class Training(RuleBasedStateMachine):
    """`now` is what the objects must hold, and `saved` is what the checkpoint must hold."""

    def __init__(self):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory()
        self.checkpoint, self.file = (Path(self.folder.name, name) for name in ("run", "weights"))
        self.saved = self.saved_weights = None
        self.script, self.script_lr = {}, 0.02  # how the script sets the run up
        self.starts = 0

    def teardown(self):
        self.folder.cleanup()

    @initialize(
        kind=st.sampled_from(list(RULES)),
        schedule=st.sampled_from(list(SCHEDULES)),
        is_tied=st.booleans(),
        compiled=st.sampled_from([False, False, True]),
    )
    def begin(self, kind, schedule, is_tied, compiled):
        self.kinds, self.is_tied, self.compiled = (kind, schedule), is_tied, compiled
        self.restart()

    def restart(self):
        """Run the script again in a new process, where everything is drawn from another seed."""
        self.starts += 1
        ag.seed(self.starts)
        self.model = model = Net(self.is_tied)
        for name, value in self.script.items():
            if model.settings()[name] != value:
                model.change(name)
        self.optimizer = RULES[self.kinds[0]](model.parameters(), self.script_lr)
        self.schedule = SCHEDULES[self.kinds[1]](self.optimizer)
        state = model.weights(), model.settings(), self.script_lr, ag.random.get_state()
        self.now, self.wrote_checkpoint = Reference(*self.kinds, *state), False

    def train(self, plan, checkpoint, is_killed=False):
        """Run `nn.fit` for as many more epochs as `plan` has, and check each as it ends."""
        done = len(self.now.losses)
        before = None if self.saved else self.model.weights()

        def callback(history):
            nonlocal before
            self.now.epoch()
            assert_allclose(history.train_loss, self.now.losses, rtol=1e-7)
            for name, values in (before or self.saved_exactly).items():
                if not self.now.settings[name]:
                    assert_array_equal(self.model.weights()[name], values)
            for name in sorted(plan[history.epochs - done - 1]):
                self.change(name)
            self.objects_match_the_reference()
            if is_killed and history.epochs == done + len(plan):
                raise Killed
            before = self.model.weights()
            if checkpoint:
                self.saved, self.saved_exactly = copy.deepcopy(self.now), before
                self.wrote_checkpoint = True

        options = {"batch_size": BATCH, "shuffle": False, "compiled": self.compiled}
        options |= {"schedule": self.schedule, "callbacks": callback, "checkpoint": checkpoint}
        with warnings.catch_warnings(record=True, action="always") as caught:
            problem = self.model, nn.mse_loss, self.optimizer, (X, Y)
            with pytest.raises(Killed) if is_killed else contextlib.nullcontext():
                history = nn.fit(*problem, epochs=done + len(plan), **options)
                assert history.epochs == done + len(plan)
                assert (history.backend != "eager") == self.compiled
        return [str(warning.message) for warning in caught]

    @rule(plan=plans, then=st.sampled_from(["restart", "be killed", "go on"]))
    def fit_or_resume(self, plan, then):
        given, is_thawed = self.now.settings, False
        if self.saved is None:
            self.script, self.script_lr, self.now.losses = dict(given), self.now.lr, []
        else:
            self.now = copy.deepcopy(self.saved)
            unchanged = self.saved.settings if self.wrote_checkpoint else self.script
            script = dict(self.script)
            for name, value in given.items():
                if value not in (unchanged[name], self.saved.settings[name]):  # the user's choice
                    script[name] = self.now.settings[name] = value
                    is_thawed |= value is True and not self.wrote_checkpoint
            if then != "be killed" or len(plan) > 1:  # otherwise the file never learns of it
                self.script = script
        warned = self.train(plan, self.checkpoint, is_killed=then == "be killed")
        assert ["will be trained" in message for message in warned] == [True] * is_thawed
        if then != "go on":
            self.restart()

    @precondition(lambda self: self.saved is None)
    @rule(plan=plans)
    def fit_without_a_checkpoint(self, plan):
        self.now.losses = []
        assert not self.train(plan, None)

    @rule(name=names)
    def change(self, name):
        self.model.change(name)
        self.now.settings[name] = other(name, self.now.settings[name])

    @rule()
    def save(self):
        nn.save(self.model, self.file)
        self.saved_weights = copy.deepcopy(self.now)

    def files(self):
        both = (self.file, self.saved_weights), (self.checkpoint, self.saved)
        return [(path, state) for path, state in both if state is not None]

    def loaded(self, state):
        self.now.weights, self.now.steps = dict(state.weights), state.steps

    @precondition(files)
    @rule(data=st.data())
    def load(self, data):
        path, state = self.files()[data.draw(st.integers(0, len(self.files()) - 1))]
        nn.load(self.model, path)
        self.loaded(state)

    @precondition(files)
    @rule(data=st.data(), bit=st.integers(0, 7))
    def load_a_damaged_file(self, data, bit):
        path, state = self.files()[data.draw(st.integers(0, len(self.files()) - 1))]
        whole, before = path.read_bytes(), self.model.weights()
        damaged = bytearray(whole)
        damaged[-data.draw(st.integers(1, len(whole)))] ^= 1 << bit
        path.write_bytes(damaged)
        try:
            if path == self.checkpoint:
                problem = self.model, nn.mse_loss, self.optimizer, (X, Y)
                with pytest.raises(ValueError, match=path.name):
                    nn.fit(*problem, epochs=0, schedule=self.schedule, checkpoint=path)
            nn.load(self.model, path)
        except ValueError:
            np.testing.assert_equal(self.model.weights(), before)
        else:  # only a flip in the name of the checksum is harmless
            assert damaged[-8 * len(before) :] == whole[-8 * len(before) :]
            self.loaded(state)
        assert path.read_bytes() == damaged
        path.write_bytes(whole)

    @rule(fault=st.sampled_from(["untied", "shape", "fraction"]))
    def load_weights_that_do_not_fit(self, fault):
        source, path = copy.deepcopy(self.model), self.file.with_name("misfit")
        source.shift = nn.Parameter(source.shift.numpy() + 1)
        if fault == "untied" and self.is_tied:
            source.last = nn.Parameter(source.first.numpy() + 1)
        elif fault == "fraction":
            source.steps = nn.Buffer(2.5)
        else:
            source.last = nn.Parameter(np.zeros((2, 3)))
        nn.save(source, path)
        with pytest.raises(ValueError, match="left unchanged"):
            nn.load(self.model, path)

    @rule()
    def load_inside_grad(self):
        def loss(weights):
            self.model.load_state_dict(weights, strict=False)
            return nn.mse_loss(self.model(X, noise=1.0), Y)

        self.now.weights = {name: -values for name, values in self.now.weights.items()}
        found = ag.grad(loss)(self.now.weights)
        expected = gradients(self.now.weights, self.is_tied, X, Y, self.now.settings["gain"])[1]
        for name, gradient in expected.items():
            assert_allclose(ag.as_tensor(found[name]).numpy(), gradient, rtol=1e-9, atol=1e-12)

    @invariant()
    def objects_match_the_reference(self):
        now, model = self.now, self.model
        assert (model.settings(), model.steps.item()) == (now.settings, now.steps)
        assert (ag.random.get_state(), self.optimizer.lr) == (now.stream, pytest.approx(now.lr))
        for name, values in model.weights().items():
            assert_allclose(values, now.weights[name], rtol=1e-7, atol=1e-9)


TestTraining = Training.TestCase
TestTraining.settings = settings(stateful_step_count=25)
