"""What training may change outside any `state_dict`: frozen weights, modes and layers' settings."""

from __future__ import annotations

import json
import weakref
import zlib
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

import autograd_core as ag
import optim

from .._layers.module import Module
from .._layers.parameter import Stored

# The key of each object, the name of each of its attributes, and that attribute's value as text.
Described: TypeAlias = dict[str, dict[str, str]]

_PLAIN = (bool, int, float, str, type(None))
_UNKNOWN = "?"  # begins the text of a value that can be recognised but not restored

# By the id of an object, and the path of a checkpoint: how often this process has resumed it.
_resumes: dict[int, Counter[Path]] = {}


class Attributes:
    """Records the attributes of a checkpoint's parts, at the start of the run and at each save.

    An attribute that is as it was at the start takes its saved value: the same script is running
    again, and training had changed it. Any other value is the user's new choice, and stays.

    An object that has been resumed more often than when the file was written is `ahead` of it,
    as in a script's second call of `fit`. It has lost nothing, so all of its values stay.
    """

    def __init__(self, path: Path, parts: Mapping[str, Any]) -> None:
        self._path, self._parts = path.resolve(), parts
        self._first, self._is_started = self.describe(), False
        self.ahead: set[str] = set()

    def describe(self) -> Described:
        return {key: _described(owner) for key, owner in self._owners().items()}

    def record(self) -> dict[str, Any]:
        """What the file keeps: the first values, those that differ now, and counts of resumes."""
        changed, resumes = {}, {}
        for key, owner in self._owners().items():
            now, first = _described(owner), self._first.get(key, {})
            if not self._is_started and now == _FROZEN:  # saved by hand, so it must stay frozen
                first = self._first[key] = _TRAINED
            if found := {name: text for name, text in now.items() if text != first.get(name)}:
                changed[key] = found
            counts = _resumes_of(owner)
            if counts.setdefault(self._path, 1) > 1:
                resumes[key] = counts[self._path]
        return {"first": self._first, "changed": changed, "resumes": resumes}

    def restore(self, given: Described, record: Mapping[str, Any]) -> list[str]:
        """Apply a `record`, and give warnings. `given` describes the parts before they loaded.

        The record is empty if there is no file yet, or it is of version 1.
        """
        self._first, self._is_started, self.ahead = {}, True, set()
        lost, thawed = [], []
        for key, owner in self._owners().items():
            counts, mine = _resumes_of(owner), given.get(key, {})
            counts[self._path] += 1
            old = first = record.get("first", {}).get(key, mine)
            saved = first | record.get("changed", {}).get(key, {})
            if counts[self._path] > record.get("resumes", {}).get(key, 1):
                old = saved
                self.ahead.add(key)
            new = {n: text for n, text in mine.items() if text not in (old.get(n), saved.get(n))}
            self._first[key] = first | new
            if key not in self.ahead and new == _TRAINED:
                thawed.append(key)
            now = _described(owner)
            wanted = [n for n, x in saved.items() if mine.get(n) == old.get(n) != x != now.get(n)]
            # Its numbers may describe what cannot be restored, such as the length of a cache.
            is_whole = not any(saved[name].startswith(_UNKNOWN) for name in wanted)
            for name in wanted:
                if is_whole or name == "training":
                    setattr(owner, name, _value(saved[name]))
                else:
                    lost.append(f"{type(owner).__name__}.{name}")
        return self._warnings(lost, thawed)

    def _warnings(self, lost: list[str], thawed: list[str]) -> list[str]:
        messages = {
            f"{', '.join(dict.fromkeys(lost))} changed in the run that {self._path} holds, and "
            "cannot be restored. If the model needs such state, keep it in an nn.Buffer.": lost,
            f"{', '.join(thawed)} will be trained, but the run that {self._path} holds began with "
            "them frozen. To keep them so, set requires_grad = False before resuming.": thawed,
        }
        return [message for message, names in messages.items() if names]

    def _owners(self) -> dict[str, Any]:
        found: dict[int, tuple[str, Any]] = {}
        for name, part in sorted(self._parts.items(), key=lambda x: not isinstance(x[1], Module)):
            members: list[tuple[Any, Any]] = []
            if isinstance(part, Module):
                members = [*part.named_modules(), *part._state().items()]
            elif isinstance(part, optim.Schedule | optim.Optimizer):
                members = [("", part), *enumerate(getattr(part, "params", ()))]
            for key, member in members:
                found.setdefault(id(member), (f"{name}/{key}".removesuffix("/"), member))
        return dict(found.values())


def _resumes_of(owner: Any) -> Counter[Path]:
    if id(owner) not in _resumes:  # a tensor cannot be the key of a WeakKeyDictionary
        _resumes[id(owner)] = Counter()
        weakref.finalize(owner, _resumes.pop, id(owner))
    return _resumes[id(owner)]


def _described(owner: Any) -> dict[str, str]:
    if isinstance(owner, ag.Tensor):
        return {"requires_grad": _text(owner.is_leaf)}
    if not isinstance(owner, Module | optim.Schedule):
        return {}  # an optimizer's settings are in its state_dict
    mode = {"training": owner.training} if isinstance(owner, Module) else {}
    return {name: _text(value) for name, value in (vars(owner) | mode).items()}


def _text(value: Any, depth: int = 0) -> str:
    if type(value) in _PLAIN:
        return repr(value) if depth else f"python {json.dumps(value)}"
    if type(value) is tuple and all(type(item) in _PLAIN for item in value):
        return f"tuple {json.dumps(value)}"
    if isinstance(value, np.generic) and type(value.item()) in (bool, int, float):
        return f"{value.dtype} {json.dumps(value.item())}"
    kind = getattr(value, "__qualname__", None) if callable(value) else None
    contents = b""
    if isinstance(value, ag.Tensor) and not isinstance(value, Stored):
        contents = value.numpy().tobytes()
    elif isinstance(value, np.ndarray) and not value.dtype.hasobject:
        contents = value.tobytes()
    elif isinstance(value, list | tuple | dict) and depth < 2:
        items = value.values() if isinstance(value, dict) else value
        contents = "".join(_text(item, depth + 1) for item in items).encode()
    return f"{_UNKNOWN}{kind or type(value).__name__} {zlib.crc32(contents):x}"


def _value(text: str) -> Any:
    kind, _, rest = text.partition(" ")
    value = json.loads(rest)
    if kind == "python":
        return value
    return tuple(value) if kind == "tuple" else np.dtype(kind).type(value)


_FROZEN, _TRAINED = ({"requires_grad": _text(flag)} for flag in (False, True))
