"""What `fit` keeps in its checkpoint, and how it tells that one belongs to this run."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

import optim

from .._history import History
from .._layers.module import Module
from .._saving.checkpoint import START_AFRESH, Checkpoint, has_state
from .._saving.files import FilePath
from .data import Dataset
from .epoch import Epoch
from .strategy import has_groups

Settings = dict[str, Any]


class FitCheckpoint:
    """A `Checkpoint` of the model, the optimizer, the history and the `extras` that have state."""

    def __init__(self, path: FilePath, epoch: Epoch, extras: dict[str, Any]) -> None:
        self._strategy = strategy = epoch.trainer.strategy
        self._optimizer, self._schedule = strategy.optimizer, extras["schedule"]
        self._data = [data for data in (epoch.data, epoch.validation) if data is not None]
        self._shapes = [epoch.trainer.training.shapes, epoch.trainer.evaluation.shapes]
        rows, chosen = epoch.data.describe()
        rules = [x for x in (strategy.update_rule(), self._schedule) if x is not None]
        # If any of these changes, the saved history no longer describes the run.
        self._setup = {
            "training rows": rows,
            "validation rows": 0 if epoch.validation is None else epoch.validation.describe()[0],
            "metrics": sorted(epoch.metrics),
            "chosen rows (a checksum)": chosen,
            "layers": [type(layer).__name__ for layer in epoch.layers],
            "update rules": [type(rule).__name__ for rule in rules],
        }
        if self._schedule is not None and not has_state(self._schedule):
            raise TypeError("to be resumed, a schedule needs state_dict and load_state_dict.")
        self._run: dict[str, Any] = {}
        parts: dict[str, Any] = {**strategy.modules()}
        owned = {id(parameter) for module in parts.values() for parameter in module.parameters()}
        parts["loose"] = LooseParameters(
            lambda: [p for p in strategy.optimizer.params if id(p) not in owned]
        )
        parts["optimizer"] = self._optimizer
        parts |= {name: part for name, part in extras.items() if has_state(part)}
        self._file = Checkpoint(path, **parts, fit=self._run)

    def resume(self) -> History:
        """Restore the saved run and return its history, which is empty if there is no file."""
        samples = [x.fingerprint() for x in self._data] if self._strategy.group.rank == 0 else []
        given = self._settings()
        self._this_call = {"setup": self._setup, "data": samples, "settings": given}
        saved = self._file._read()
        if saved is None:
            return History()
        run = saved.notes["fit"]
        for name, value in self._setup.items():
            if run["setup"][name] != value:
                hint = "To draw the same folds, call ag.seed first. " * name.startswith("chosen")
                raise ValueError(
                    f"{self._file.path} is from another run: its {name} were "
                    f"{run['setup'][name]}, and now they are {value}. {hint}{START_AFRESH}"
                )
        if run["data"] != samples:
            message = f"nn.fit resumes {self._file.path}, which was run on other data."
            self._strategy.warn(f"{message} {START_AFRESH}")
        is_new_schedule = (
            self._schedule is not None and self._schedule.state_dict().get("step") == 0
        )
        for message in self._file._restore(saved):
            self._strategy.warn(message)
        self._keep_new_settings(given, run["settings"], is_new_schedule)
        for policy, state in zip(self._shapes, run.get("shapes", ()), strict=False):
            policy.restore(state)
        history = History()
        vars(history).update(run["history"])  # with any attributes that a callback gave it
        return history

    def _settings(self) -> Settings:
        """The learning rates and the other hyperparameters, as JSON values."""
        rule = self._strategy.update_rule()
        if not isinstance(rule, optim.Optimizer):
            return {"lr": np.asarray(rule.lr).tolist()}
        # A subclass's own state_dict may hold other things.
        values, others = optim.Optimizer.state_dict(rule), {*rule.state_tensors(), "group_sizes"}
        settings = {name: x.tolist() for name, x in values.items() if name not in others}
        return settings if has_groups(rule) else settings | {"lr": np.asarray(rule.lr).tolist()}

    def _keep_new_settings(self, given: Settings, first: Settings, is_new_schedule: bool) -> None:
        """Apply the settings that the user changed: see `Attributes` for the rule."""
        saved = self._settings()
        # A group that was added during the run has no first settings, and takes those saved.
        old = given | (self._file._attributes.ahead.get("optimizer", first) or saved)
        new = {name: x for name, x in given.items() if x not in (old[name], saved[name])}
        self._this_call["settings"] = first | new
        rates = [name for name in new if name.rpartition(".")[2] == "lr" and first.get(name)]
        if rates and is_new_schedule:  # the whole schedule is scaled
            state = self._schedule.state_dict()
            for name in rates:
                factor, keys = new.pop(name) / first[name], (name, f"{name[:-2]}initial_lr")
                state = state | {key: factor * state[key] for key in keys if key in state}
            self._schedule.load_state_dict(state)
        if not has_groups(self._strategy.update_rule()):
            self._optimizer.lr = new.pop("lr", self._optimizer.lr)
        if new:
            self._optimizer.load_state_dict(self._optimizer.state_dict() | new)

    def close(self) -> None:
        """Call this however `fit` ends: an interrupt may come between a change and its save."""
        self._file._attributes.leave(optimizer=self._settings())

    def save(self, history: History) -> None:
        self._run.update(self._this_call, history=vars(history))
        if not all(isinstance(data, Dataset) for data in self._data):
            self._run["shapes"] = [policy.saved() for policy in self._shapes]
        self._file.save(history.epochs)


class LooseParameters(Module):
    """Trained tensors that no module owns, as when the model is a plain function."""

    def __init__(self, tensors: Callable[[], list[Any]]) -> None:
        self._tensors = tensors  # a callback may add more to the optimizer

    def _state(self) -> dict[str, Any]:
        return {str(i): tensor for i, tensor in enumerate(self._tensors())}
