"""Finds the Python values that a function may read from outside its arguments.

From the function it follows closures, globals, containers and attributes, but only attributes
whose names occur in the code that it has met.
"""

from __future__ import annotations

import dis
import functools
import random
import sys
import types
from collections import deque
from collections.abc import Callable, Iterator
from itertools import pairwise
from operator import getitem
from typing import Any, NamedTuple

import numpy as np

from .._numpy_api.tensor import Tensor

MAX_ITEMS = 1000  # of a longer container, only the length is watched
MAX_PLACES = 50_000

ATOMS = (int, float, str, bytes, type(None), np.generic)
MISSING = object()

_NOT_FOLLOWED = sys.stdlib_module_names - {"__main__"} | {
    "autograd_core",
    "lazy_loader",
    "numpy",
    "scipy",
}
_NEVER_REDEFINED = ("nn", "optim")
_IMPLICIT = ("__call__", "__getitem__", "__iter__", "__len__", "__getattr__", "__enter__")
_PROBES = frozenset({"getattr", "hasattr"})
_WRAPPERS = (types.MethodType, types.BuiltinMethodType, functools.partial, property)
_WRAPPED_PARTS = ("__func__", "__self__", "func", "args", "keywords", "fget")


class Place(NamedTuple):
    """Somewhere that a value is kept, as `get(holder, key)`, and what was there."""

    label: str
    get: Callable[[Any, Any], Any]
    holder: Any
    key: Any
    value: Any

    def now(self) -> Any:
        try:
            return self.get(self.holder, self.key)
        except (LookupError, AttributeError, ValueError):  # deleted, or an empty closure cell
            return MISSING


class _Table:
    """A pandas frame or series, watched by its content as an array is."""

    def __init__(self, table: Any) -> None:
        self.table, self.nbytes = table, 8 * table.size

    def tobytes(self) -> bytes:
        values, labels = self.table.to_numpy(), list(getattr(self.table, "columns", ()))
        content = repr(values.tolist()).encode() if values.dtype.hasobject else values.tobytes()
        return repr(labels).encode() + content


class CapturedValues:
    """Everything reachable from `roots`, as it is now."""

    def __init__(self, roots: list[Any]) -> None:
        self.places: dict[tuple[int, Any], Place] = {}
        self.containers: list[tuple[str, Any, int]] = []
        self.arrays: list[tuple[str, Any]] = []
        self.generators: list[Any] = [random]
        self.iterators: list[str] = []
        self.makes_generator = False
        self.names: set[str] = set(_IMPLICIT)
        self._waiting: dict[str, list[Any]] = {}  # objects, by attribute names not yet met
        self._instances: list[tuple[str, dict[str, Any]]] = []
        self._tests_for_attributes = False
        self._pending = [("an argument", root) for root in roots]
        seen: dict[int, Any] = {}
        while self._pending and not self.is_truncated:
            label, found = self._pending.pop()
            if not isinstance(found, (*ATOMS, Tensor)) and id(found) not in seen:
                seen[id(found)] = found
                self._visit(label, found)
        if self._tests_for_attributes:  # so one that is added later matters
            self.containers += [(label, own, len(own)) for label, own in self._instances]
        if "numpy.random" in sys.modules or "random" in self.names:
            self.generators.append(np.random)

    @property
    def is_truncated(self) -> bool:
        return len(self.places) > MAX_PLACES

    def _visit(self, label: str, found: Any) -> None:
        if isinstance(found, np.ndarray):
            self.arrays.append((label, found))
        elif isinstance(found, types.FunctionType):
            self._function(found)
        elif isinstance(found, (*_WRAPPERS, staticmethod, classmethod)):
            self._pending += [(label, getattr(found, part, None)) for part in _WRAPPED_PARTS]
        elif isinstance(found, types.ModuleType):
            self._attributes(found, list(vars(found)) if _is_followed(found.__name__) else [])
        elif isinstance(found, type):
            self._attributes(found, _class_names(found))
        elif _is_generator(found):
            self.generators.append(found)
        elif _package(type(found)) == "pandas" and {"size", "to_numpy"} <= {*dir(found)}:
            self.arrays.append((label, _Table(found)))
        elif _package(type(found)) == "scipy":  # its code is not read, so any attribute may matter
            for name in list(getattr(found, "__dict__", ())):
                self._watch(Place(f"{label}.{name}", getitem, vars(found), name, None))
        else:
            self._object(label, found)

    def _function(self, function: types.FunctionType) -> None:
        module = function.__globals__.get("__name__", "")
        for name, cell in zip(
            function.__code__.co_freevars, function.__closure__ or (), strict=True
        ):
            place = Place(name, getattr, cell, "cell_contents", None)
            if _is_followed(module):
                self._watch(place, compare=name != "__class__")
            elif callable(place.now()):  # a decorator or a transform, around what matters
                self._watch(place, compare=False)
        if not _is_followed(module):
            return
        self._pending += [
            ("a default", function.__defaults__),
            ("a default", function.__kwdefaults__),
        ]
        may_change = module.partition(".")[0] not in _NEVER_REDEFINED
        codes = [function.__code__]
        for code in codes:
            codes += [const for const in code.co_consts if isinstance(const, types.CodeType)]
            self.makes_generator |= may_change and _calls_unseeded_generator(code)
            self._tests_for_attributes |= may_change and not _PROBES.isdisjoint(code.co_names)
            for name in _global_names(code) if may_change else code.co_names:
                if name in function.__globals__:
                    self._watch(Place(name, getitem, function.__globals__, name, None), may_change)
            for name in (*code.co_names, *(c for c in code.co_consts if isinstance(c, str))):
                self.names.add(name)
                for holder in self._waiting.pop(name, ()):
                    self._attribute(holder, name)

    def _object(self, label: str, found: Any) -> None:
        if isinstance(found, tuple):
            self._pending += [(label, item) for item in found[:MAX_PLACES]]
        elif isinstance(found, list | deque | dict | set):
            self.containers.append((label, found, len(found)))
            if len(found) <= MAX_ITEMS and not isinstance(found, set):
                for key in list(found) if isinstance(found, dict) else range(len(found)):
                    self._watch(Place(f"{label}[{key!r}]", getitem, found, key, None))
        elif isinstance(found, Iterator):
            self.iterators.append(label)
        kind, own = type(found), getattr(found, "__dict__", {})
        self._pending += [(label, own.get(name)) for name in ("__wrapped__", "_user_functions")]
        if _is_followed(kind.__module__) or kind.__name__.endswith("Namespace"):
            self._attributes(found, [*own, *_class_names(kind)])
            if _package(kind) not in _NEVER_REDEFINED:
                self._instances.append((label, own))

    def _attributes(self, holder: Any, names: list[str]) -> None:
        for name in dict.fromkeys(names):
            if name in self.names:
                self._attribute(holder, name)
            else:
                self._waiting.setdefault(name, []).append(holder)

    def _attribute(self, holder: Any, name: str) -> None:
        kind = holder if isinstance(holder, type) else type(holder)
        defined = [base.__dict__[name] for base in kind.__mro__ if name in base.__dict__]
        if defined and hasattr(defined[0], "__get__"):  # a method or property: code, not a value
            self._pending += [(name, method) for method in defined]
            is_slot = isinstance(defined[0], types.MemberDescriptorType)
            if holder is kind or not (is_slot or name in getattr(holder, "__dict__", ())):
                return
        owner = holder.__name__ if isinstance(holder, type | types.ModuleType) else kind.__name__
        may_change = owner.partition(".")[0] not in _NEVER_REDEFINED
        self._watch(Place(f"{owner}.{name}", getattr, holder, name, None), may_change)

    def _watch(self, place: Place, compare: bool = True) -> None:
        value = place.now()
        self._pending.append((place.label, value))
        if compare and value is not MISSING and not isinstance(value, types.ModuleType):
            self.places[id(place.holder), place.key] = place._replace(value=value)


@functools.lru_cache(maxsize=1024)
def _global_names(code: types.CodeType) -> tuple[str, ...]:
    return tuple(i.argval for i in dis.get_instructions(code) if i.opname == "LOAD_GLOBAL")


def _calls_unseeded_generator(code: types.CodeType) -> bool:
    if "default_rng" not in code.co_names:
        return False
    steps = (i for i in dis.get_instructions(code) if i.opname not in ("PUSH_NULL", "PRECALL"))
    return any(
        a.argval == "default_rng" and (b.opname, b.arg) == ("CALL", 0) for a, b in pairwise(steps)
    )


def _class_names(kind: type) -> list[str]:
    followed = (base for base in kind.__mro__ if _is_followed(base.__module__))
    return [
        name for base in followed for name in vars(base) if name not in ("__dict__", "__init__")
    ]


def _package(kind: type) -> str:
    return str(kind.__module__).partition(".")[0]


def _is_followed(module: Any) -> bool:
    return str(module).partition(".")[0] not in _NOT_FOLLOWED


def _is_generator(found: Any) -> bool:
    return type(found) is random.Random or (
        str(type(found).__module__).startswith("numpy.random")
        and isinstance(found, np.random.Generator | np.random.RandomState)
    )


def random_state(generator: Any) -> Any:
    if hasattr(generator, "getstate"):
        return generator.getstate()
    is_modern = hasattr(generator, "bit_generator") and generator is not np.random
    return _comparable(generator.bit_generator.state if is_modern else generator.get_state(False))


def _comparable(state: Any) -> Any:
    if isinstance(state, dict):
        return {key: _comparable(item) for key, item in state.items()}
    return state.tobytes() if isinstance(state, np.ndarray) else state
