"""The places where outside values are kept. Each remembers what it held, and can test for that."""

from __future__ import annotations

import contextlib
import operator
import types
from collections import OrderedDict, deque
from collections.abc import Callable, Iterable, Iterator
from keyword import iskeyword
from numbers import Number
from typing import Any, TypeAlias

import numpy as np

from .lookup import MISSING, look_up

ATOMS = (int, float, complex, str, bytes, type(None), np.number, np.bool_)
CONTAINERS = (list, dict, set, deque)
_UNROLLED_ITEMS = 16  # up to this many, a test for each item is quicker than a loop

Namer: TypeAlias = Callable[[Any], str]  # gives the name of an object in generated source


class Place:
    """`key` in `holder`. It `is_read` unless the function only assigns to it.

    It `is_ours` if the user's code may have written to it. No other place is ever restored, since
    a change there is the work of another package or thread.
    """

    def __init__(self, label: str, holder: Any, key: Any = None) -> None:
        self.label, self.holder, self.key = label, holder, key
        self.is_read, self.is_ours = True, False
        self.value = self.now()

    def now(self) -> Any:
        """What it holds, or MISSING."""
        try:
            return self._get()
        except Exception:  # it was deleted, or now runs code that fails
            return MISSING

    def has_changed(self) -> bool:
        return not _is_same(self.now(), self.value)

    def test(self, name: Namer) -> str:
        """A quick expression that is true only if it has not changed. It may raise if it has."""
        return f"not {name(self.has_changed)}()"

    def restore(self, value: Any) -> None:
        """Put back an earlier result of `now`, if the holder allows it."""
        if not _is_same(self.now(), value):
            with contextlib.suppress(Exception):
                self._put(value)

    def _get(self) -> Any:
        raise NotImplementedError

    def _put(self, value: Any) -> None:
        raise NotImplementedError


class Attribute(Place):
    """An attribute that is stored and not computed, a method, or the contents of a closure cell."""

    def _get(self) -> Any:
        return getattr(self.holder, self.key)

    def _put(self, value: Any) -> None:
        if value is MISSING:
            delattr(self.holder, self.key)
        else:
            setattr(self.holder, self.key, value)

    def test(self, name: Namer) -> str:
        if self.value is MISSING or not _can_be_spelled(self.key):
            return super().test(name)
        relation = "==" if type(self.value) is types.MethodType else "is"
        return f"{name(self.holder)}.{self.key} {relation} {name(self.value)}"


class ClassAttribute(Attribute):
    """What a class or its bases define under a name. No descriptor is run to find it."""

    def _get(self) -> Any:
        return look_up(self.holder, self.key)

    def test(self, name: Namer) -> str:
        kind = type(self.value)
        if kind in (types.FunctionType, property) or not hasattr(kind, "__get__"):
            return super().test(name)
        return Place.test(self, name)


class Class(Place):
    """The class of an object."""

    def _get(self) -> Any:
        return type(self.holder)

    def test(self, name: Namer) -> str:
        return f"type({name(self.holder)}) is {name(self.value)}"


class Item(Place):
    """One entry of a dict, which includes a module's globals, or of a sequence."""

    def _get(self) -> Any:
        if issubclass(type(self.holder), dict):
            return dict.get(self.holder, self.key, MISSING)  # a defaultdict must not grow
        return self.holder[self.key]

    def _put(self, value: Any) -> None:
        if value is MISSING:
            del self.holder[self.key]
        else:
            self.holder[self.key] = value

    def test(self, name: Namer) -> str:
        holder, key, kind = name(self.holder), name(self.key), type(self.holder)
        if self.value is MISSING:
            return f"{key} not in {holder}" if kind is dict else super().test(name)
        if hasattr(kind, "__missing__"):
            return f"{name(dict.get)}({holder}, {key}) is {name(self.value)}"
        return f"{holder}[{key}] is {name(self.value)}"


class Length(Place):
    def _get(self) -> Any:
        return _base(self.holder).__len__(self.holder)

    def _put(self, value: Any) -> None:
        del self.holder[value:]

    def test(self, name: Namer) -> str:
        return f"len({name(self.holder)}) == {self.value}"


class Items(Place):
    """All that a container holds, in order. For a dict that is its keys and then its values."""

    def _get(self) -> Any:
        return items_of(self.holder)

    def _put(self, value: Any) -> None:
        holder, half = self.holder, len(value) // 2
        holder.clear()
        if isinstance(holder, dict):
            for key, item in zip(value[:half], value[half:], strict=True):
                holder[key] = item
        else:
            holder.update(value) if isinstance(holder, set) else holder.extend(value)

    def test(self, name: Namer) -> str:
        holder, kind, items = name(self.holder), type(self.holder), self.value
        if kind is set:
            return f"{holder} == {name(frozenset(items))}"
        if kind is list and len(items) <= _UNROLLED_ITEMS:
            each = [f"{holder}[{i}] is {name(item)}" for i, item in enumerate(items)]
            return " and ".join([f"len({holder}) == {len(items)}", *each])
        keys = items[: len(items) // 2]
        if kind is dict and len(keys) <= _UNROLLED_ITEMS and all(type(x) is str for x in keys):
            pairs = zip(keys, items[len(keys) :], strict=True)
            each = [f"{holder}[{name(key)}] is {name(item)}" for key, item in pairs]
            has_order = len(keys) > 1
            same_keys = (
                f"tuple({holder}) == {name(keys)}" if has_order else f"len({holder}) == {len(keys)}"
            )
            return " and ".join([same_keys, *each])
        return f"{name(_are_identical)}({name(items_of)}({holder}), {name(items)})"


class Content(Place):
    """The elements of an array."""

    def _get(self) -> Any:
        return self.holder.tobytes()

    def _put(self, value: Any) -> None:
        self.holder[...] = np.frombuffer(value, self.holder.dtype).reshape(self.holder.shape)

    def test(self, name: Namer) -> str:
        if self.holder.flags.c_contiguous and self.holder.dtype.kind in "biufc":
            return f"{name(self.value.startswith)}({name(self.holder)})"  # compares with no copy
        return super().test(name)


class Table(Place):
    """The values and labels of a pandas frame or series, or of the column `key`."""

    def _get(self) -> Any:
        values = np.asarray(self.holder if self.key is None else self.holder[self.key])
        content = repr(values.tolist()) if values.dtype.hasobject else values.tobytes()
        return content, *self.holder.axes  # labels are replaced, never changed


def is_numeric_state(place: Place) -> bool:
    """Whether the user's own code keeps a number or an array here, and reads it."""
    is_number = isinstance(place.value, Number) and type(place.value) is not bool
    is_numeric = isinstance(place, Content) or (is_number and place.key is not None)
    return is_numeric and place.is_ours and place.is_read


@contextlib.contextmanager
def restoring(places: Iterable[Place]) -> Iterator[None]:
    """After the block, put back what the user's code keeps in these places."""
    before = [(place, place.now()) for place in places if place.is_ours]
    try:
        yield
    finally:
        for place, value in reversed(before):
            place.restore(value)


def items_of(container: Any) -> tuple[Any, ...]:
    kind = type(container)
    if issubclass(kind, dict):
        base: Any = OrderedDict if issubclass(kind, OrderedDict) else dict
        return (*base.keys(container), *base.values(container))
    return tuple(_base(container).__iter__(container))


def _base(container: Any) -> Any:
    """The built-in class of a container, whose methods run none of a subclass's code."""
    return next(base for base in (*CONTAINERS, tuple) if issubclass(type(container), base))


def _can_be_spelled(name: str) -> bool:
    return name.isascii() and name.isidentifier() and not iskeyword(name)


def _are_identical(now: tuple[Any, ...], then: tuple[Any, ...]) -> bool:
    return len(now) == len(then) and all(map(operator.is_, now, then))


def _is_same(now: Any, then: Any) -> bool:
    """Identity, or equality for values that cannot change. 0.0 and -0.0 differ, as do 1 and 1.0."""
    kind = type(now)
    if now is then or kind is not type(then):
        return now is then
    if kind is tuple:
        return len(now) == len(then) and all(map(_is_same, now, then))
    if kind in (int, str, bytes, range, types.MethodType):
        return bool(now == then)
    return issubclass(kind, ATOMS) and repr(now) == repr(then)
