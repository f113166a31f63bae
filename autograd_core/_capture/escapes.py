"""What counts as read when an outside object *escapes*: all of it.

It escapes when it goes where its use cannot be followed, such as into NumPy or a new list.
"""

from __future__ import annotations

import enum
import functools
import gc
import threading
import types
import weakref
from collections import OrderedDict, defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from .._core import BaseTensor
from .lookup import own_attributes
from .origins import MAY_CHANGE, Origin, is_followed, is_native, is_pure, origin_of, origin_of_class
from .places import (
    ATOMS,
    CONTAINERS,
    Attribute,
    Item,
    Items,
    Length,
    Table,
    items_of,
)
from .record import MAX_PLACES, SMALL_ARRAY_BYTES, Record

MAX_ITEMS = 10_000  # of a longer container, only the length and the items named are compared

_WRAPPERS = (
    *(types.MethodType, types.MethodWrapperType, types.MappingProxyType, functools.partial),
    *(property, staticmethod, classmethod, frozenset),
    *map(type, ({}.keys(), {}.values(), {}.items())),
)
_ALWAYS_FOLLOWED = frozenset({types.MethodType, types.BuiltinMethodType, types.ModuleType})
_TRANSPARENT = (object, types.SimpleNamespace, threading.local, OrderedDict, defaultdict, tuple)


class Escapes(Record):
    def __init__(self, compares_arrays: bool) -> None:
        super().__init__(compares_arrays)
        self._escaped: set[int] = set()
        self._loose: list[Any] = []  # escaped objects: any unknown value may be one of them

    def escape(self, value: Any) -> None:
        """Note that `value`, and all that it holds, may be read in any way."""
        if id(value) not in self._outside and type(value) not in _ALWAYS_FOLLOWED:
            return
        pending = [value]
        while pending:
            found = pending.pop()
            kind = type(found)
            if kind in (types.MethodType, types.BuiltinMethodType) and not self.is_outside(found):
                pending.append(found.__self__)
            elif issubclass(kind, types.ModuleType):
                pending += self._open(self._reach(found.__name__, found))
            elif self.is_outside(found):
                pending += self._open(found)

    def _open(self, found: Any) -> list[Any]:
        """Note a read of all of an outside object. Gives the values inside it."""
        if id(found) in self._escaped:
            return []
        kind, label = type(found), self.label(found)
        if self.reader is Origin.MODULE_WALK and issubclass(kind, (*CONTAINERS, tuple)):
            return self._members(found)
        self._escaped.add(id(found))
        inside: Any = []
        if issubclass(kind, np.ndarray):
            self._add_array(label, found.view(np.ndarray), (id(found),))
            inside = [vars(found)] if hasattr(found, "_mask") else []
            inside += found.ravel()[:MAX_ITEMS].tolist() if found.dtype == object else []
        elif issubclass(kind, (*CONTAINERS, tuple)):
            inside = self._items(found)
            if not is_native(kind):
                inside = [*inside, *self._instance(found)]
        elif issubclass(kind, _WRAPPERS):
            inside = [x for x in gc.get_referents(found) if x is not kind]
        elif issubclass(kind, types.ModuleType):
            self._loose += [found] if is_searched(found) else []
        elif issubclass(kind, type):
            self._loose += [found] if is_followed(found) else []
            self._check_class(found)
        elif kind is types.BuiltinFunctionType:
            owner = found.__self__
            is_method = owner is not None and not isinstance(owner, types.ModuleType)
            inside = [owner] if is_method else self._check(found.__module__, found.__name__)
        elif kind is weakref.ref:
            inside = [found()]
        elif kind is types.FunctionType:
            if origin_of(found.__globals__) is Origin.OPAQUE:
                self._check(found.__globals__["__name__"], found.__name__)
                cells = [Attribute("", x, "cell_contents").value for x in found.__closure__ or ()]
                inside = [x for x in cells if callable(x)]  # such as the function under ag.grad
        else:
            inside = self._instance(found)
        return [self._reach(label, x) for x in inside]

    def _instance(self, found: Any) -> Any:
        kind, own = type(found), own_attributes(found)
        package = str(kind.__module__).partition(".")[0]
        if issubclass(kind, BaseTensor):  # the tracer follows its value
            self._loose += [found] if own else []
        elif package == "autograd_core":
            parts = [x for part in own.values() for x in (part if type(part) is tuple else [part])]
            return [x for x in parts if callable(x)]
        elif is_table(found):
            self._table(found)
        elif issubclass(kind, Iterator):
            self.unguarded = self.label(found)
        elif origin_of_class(kind) is not Origin.IGNORED:
            self._check_class(kind)
            if package in ("numpy", "scipy") and callable(found):  # perhaps a compiled function
                self._check(getattr(found, "__module__", package), getattr(found, "__name__", ""))
            if is_followed(kind):
                self._loose.append(found)
            elif package != "pandas":
                slots = [x for x in gc.get_referents(found) if issubclass(type(x), np.ndarray)]
                return [own, *slots] if own else slots
        return []

    def _table(self, table: Any, column: Any = None) -> None:
        self.generators.add_numpys_global()
        label, size = self.label(table), 8 * (table.size if column is None else len(table))
        if size > SMALL_ARRAY_BYTES:
            self.large.append((size, functools.partial(Table, label, table, column)))
        elif self._compares_arrays:
            self._note(Table, label, table, column)

    def _items(self, container: Any) -> tuple[Any, ...]:
        label, items = self.label(container), items_of(container)
        is_long = len(items) > MAX_ITEMS * (2 if issubclass(type(container), dict) else 1)
        if not issubclass(type(container), tuple):
            place = self._note(Length if is_long else Items, label, container)
            items = items if is_long else place.value  # without what the run has added since
        if is_long:
            self.unguarded = label
        return items[:MAX_PLACES]

    def _members(self, container: Any) -> list[Any]:
        """Note only the items that could be or hold a layer, so that a log in a model is free."""
        kind, label = type(container), self.label(container)
        pairs = dict.items(container) if issubclass(kind, dict) else enumerate(container)
        members = {
            key: x for key, x in pairs if x is None or not issubclass(type(x), (*ATOMS, np.ndarray))
        }
        if (members or not container) and not issubclass(kind, tuple):
            self._note(Length, label, container)
            for key in members if is_simple_key(tuple(members)) and kind is not set else ():
                self._note(Item, f"{label}[{key!r}]", container, key)
        found = [self._reach(label, x) for x in members.values()]
        return [x for x in found if not issubclass(type(x), (*CONTAINERS, tuple))]

    def _check(self, module: Any, name: Any) -> list[Any]:
        if str(module).startswith(("scipy", "pandas")):
            self.generators.add_numpys_global()
        if not is_pure(module, name):
            self.unguarded = f"{module}.{name}"
        return []

    def _check_class(self, kind: type) -> None:
        for base in kind.__mro__:
            if base not in _TRANSPARENT and (is_native(base) or not is_followed(base)):
                self._check(base.__module__, base.__name__)


def is_table(value: Any) -> bool:
    kind = type(value)
    return kind.__name__ in ("DataFrame", "Series") and kind.__module__.startswith("pandas")


def is_searched(module: Any) -> bool:
    return origin_of(vars(module)) in MAY_CHANGE


def is_simple_key(key: Any) -> bool:
    if type(key) is tuple:
        return all(map(is_simple_key, key))
    return issubclass(type(key), (*ATOMS, enum.Enum, type))
