"""`Reads`: what one run of a function read from outside, down to the attribute or item."""

from __future__ import annotations

import sys
import types
from collections import deque
from typing import Any

import numpy as np

from .._core import BaseTensor
from .escapes import MAX_ITEMS, Escapes, is_searched, is_simple_key, is_table
from .lookup import MISSING, UNKNOWN, look_up, own_attributes, stored
from .origins import MAY_CHANGE, Origin, is_followed, is_native, origin_of
from .places import (
    CONTAINERS,
    Attribute,
    Class,
    ClassAttribute,
    Item,
    Items,
    Length,
)
from .record import IMMUTABLE, is_large

_BUILT_IN_GETITEM = [kind.__getitem__ for kind in (list, dict, tuple, deque)]
_ARRAY_FACTS = frozenset({"dtype", "itemsize", "ndim", "shape", "size"})


class Reads(Escapes):
    """Has a method for each thing that running code does. `roots` are where the run starts."""

    def __init__(self, roots: list[Any], compares_arrays: bool = True) -> None:
        super().__init__(compares_arrays)
        self.consumed: str | None = None  # an outside iterator that was advanced
        self.seeds_from_system = self.traps_float_errors = self.has_handlers = False
        self._searched: dict[str, int] = {}  # how many escaped objects were searched for each name
        self.getters: set[str] = set()  # attributes that compiled code may read of any object
        self._ran: set[int] = set()  # code objects and functions
        for root in roots:
            self.escape(self._reach("an argument", root))

    def enter(self, code: types.CodeType, receiver: Any) -> None:
        """Note that `code` runs, so that a function or method that is redefined is noticed.

        `receiver` is its first argument.
        """
        for function, owner, name in self._functions.get(id(code), ()):
            if owner is not None:
                self._method(owner, name, receiver)
            elif self.reader in MAY_CHANGE and id(function) not in self._ran:
                self._ran.add(id(function))
                self._function(function)
        if id(code) not in self._ran:
            if code.co_freevars and id(code) not in self._functions:
                self.unguarded = f"the closure of {code.co_name}"
            self._ran.add(id(code))
            self.has_handlers |= bool(code.co_exceptiontable) and self.reader in MAY_CHANGE
            for inner in code.co_consts:  # closures that it makes hold what was followed already
                if type(inner) is types.CodeType:
                    self._functions.setdefault(id(inner), [])

    def global_name(self, frame: types.FrameType, name: str, is_read: bool = True) -> Any:
        namespace = frame.f_globals
        value = namespace.get(name, frame.f_builtins.get(name, UNKNOWN))
        if self.reader in MAY_CHANGE:
            module = sys.modules.get(namespace.get("__name__", ""))
            is_lasting = self.is_outside(namespace) or own_attributes(module) is namespace
            if not is_lasting and name in namespace:  # a dict that the run made for `eval`
                return value
            if is_lasting:
                self._note(Item, name, namespace, name, is_read)
        return self._reach(name, value)

    def free_name(self, code: types.CodeType, name: str, value: Any, is_read: bool = True) -> None:
        """A variable of an enclosing function. A frame does not show its cells, only `value`."""
        for function, *_ in self._functions.get(id(code), ()):
            cell = function.__closure__[code.co_freevars.index(name)]
            if Attribute(name, cell, "cell_contents").value is value and name != "__class__":
                self._note(Attribute, name, cell, "cell_contents", is_read)
                self._reach(name, value)

    def attribute(self, holder: Any, name: str, is_read: bool = True) -> Any:
        """Note `holder.name`, and give its value if that takes no code to find."""
        if holder is UNKNOWN:
            self._attribute_of_any(name, is_read)
            return UNKNOWN
        kind = type(holder)
        if issubclass(kind, IMMUTABLE) or (kind is np.ndarray and name in _ARRAY_FACTS):
            return getattr(holder, name, UNKNOWN) if kind is str else UNKNOWN
        if issubclass(kind, types.ModuleType):
            return self._module_attribute(holder, name, is_read)
        if issubclass(kind, type):
            return self._class_attribute(holder, name, is_read)
        defined, own = look_up(kind, name), own_attributes(holder)
        if not self.is_outside(holder):
            is_shared = name not in own and defined is not MISSING and is_followed(kind)
            if is_shared and self.is_outside(kind):
                self._class_attribute(kind, name)
            return stored(holder, name, defined, own)
        label = f"{kind.__name__}.{name}"
        if name == "__dict__":
            return self._reach(kind.__name__, own)
        if name == "__class__":
            if self.reader in MAY_CHANGE:
                self._note(Class, kind.__name__, holder)
            return self._reach(kind.__name__, kind)
        value = stored(holder, name, defined, own)
        if value is UNKNOWN:
            self._computed_attribute(holder, name, defined, own, is_read)
        elif type(value) is types.BuiltinMethodType and name not in own:
            return value  # calling it says how the holder is used
        elif not is_followed(kind) and not issubclass(kind, BaseTensor | types.FunctionType):
            self.escape(holder)
        elif name in own or _is_worth_a_test(defined, name):
            self._note(Attribute, label, holder, name, is_read)
        return self._reach(label, value)

    def item(self, holder: Any, key: Any, is_read: bool = True) -> Any:
        """Note `holder[key]`, and give its value if that takes no code to find."""
        kind = type(holder)
        is_plain = look_up(kind, "__getitem__") in _BUILT_IN_GETITEM
        if is_plain and is_simple_key(key) and (kind is not tuple or type(key) is int):
            if not self.is_outside(holder):
                value = Item("", holder, key).value
                return UNKNOWN if value is MISSING else value
            label = f"{self.label(holder)}[{key!r}]"
            if not is_read:
                self.modify(holder)
            place = Item(label, holder, key) if kind is tuple else None
            value = (place or self._note(Item, label, holder, key, is_read)).now()
            whole = self.places.get((Items, id(holder), None))
            if whole is not None and whole.is_read:  # the run may have put its own objects there
                self.escape(holder)
                return UNKNOWN if value is MISSING else value
            return UNKNOWN if value is MISSING else self._reach(label, value)
        self.escape(key)
        if self.is_outside(holder) and is_large(holder) and _takes_a_view(key):
            part = holder[(*key, ...) if type(key) is tuple else (key, ...)]
            self._add_array(self.label(holder), part, (id(holder), repr(key)))
        elif self.is_outside(holder) and is_table(holder) and is_read and type(key) in (str, int):
            self._table(holder, key)
        elif is_read or not is_plain:
            self.escape(holder)
        else:
            self.modify(holder)
        return UNKNOWN

    def size(self, holder: Any) -> None:
        """Note `len(holder)`, or a test of whether it is empty."""
        if type(holder) in CONTAINERS and self.is_outside(holder):
            self._note(Length, self.label(holder), holder)
        elif type(holder) is not tuple and not (type(holder) is np.ndarray and holder.size > 1):
            self.escape(holder)

    def modify(self, container: Any) -> None:
        """Note that a container is about to be written to, which is not a way of reading it."""
        if self.is_outside(container):
            kind = Length if len(container) > MAX_ITEMS else Items
            self._note(kind, self.label(container), container, None, is_read=False)

    def all_attributes(self, holder: Any) -> None:
        """Note a read of an attribute whose name is not known."""
        kind = type(holder)
        self.escape(holder)
        if not self.is_outside(holder) or issubclass(kind, BaseTensor):
            return
        if issubclass(kind, types.ModuleType) and not is_searched(holder):
            return
        own = own_attributes(holder)
        bases = holder.__mro__ if issubclass(kind, type) else kind.__mro__
        shared = [name for base in bases if is_followed(base) for name in vars(base)]
        for name in [*own, *shared]:
            if not str(name).startswith("__"):
                self.escape(self.attribute(holder, name))
        if type(own) is dict:
            self._note(Length, self.label(holder), own)

    def inherited(self, receiver: Any) -> None:
        """Note a call of `super`, whose result may give an attribute of any base class."""
        for base in type(receiver).__mro__[:-1]:
            self.escape(base)

    def namespace(self, variables: dict[str, Any]) -> dict[str, Any]:
        """Note that code got hold of a module's globals as a dict."""
        return self._reach("globals()", variables)

    def _function(self, function: Any) -> None:
        label = function.__name__
        if self.reader is Origin.USER:  # IPython's autoreload replaces these in place
            self._note(Attribute, label, function, "__code__")
            if function.__defaults__:
                self._note(Attribute, label, function, "__defaults__")
        for defaults in function.__defaults__, function.__kwdefaults__:
            self.escape(self._reach(f"a default of {label}", defaults))

    def _method(self, owner: type, name: str, receiver: Any) -> None:
        """A method of `owner` runs, perhaps through an operator or `super()`."""
        kind = type(receiver)
        if not _may_be_redefined(self.reader, name):
            return
        if self.is_outside(kind) and look_up(kind, name) is vars(owner).get(name):
            if (Attribute, id(receiver), name) in self.places:
                return
            owner = kind
            if self.reader is Origin.USER and self.is_outside(receiver):
                self._note(Class, kind.__name__, receiver)
        self._note(ClassAttribute, f"{owner.__name__}.{name}", owner, name)

    def _module_attribute(self, module: Any, name: str, is_read: bool) -> Any:
        label, own = f"{module.__name__}.{name}", vars(module)
        if name == "__dict__":
            return self.namespace(own)
        value = own.get(name, MISSING)
        if value is MISSING and origin_of(own) in (Origin.OPAQUE, Origin.FRAMEWORK):
            value = getattr(module, name, MISSING)  # these import their parts on first use
        is_ours = origin_of(own) is Origin.OPAQUE and (callable(value) or name not in own)
        if self.reader in MAY_CHANGE and not is_ours and module is not sys:
            self._note(Item, label, own, name, is_read)
        return UNKNOWN if value is MISSING else self._reach(label, value)

    def _class_attribute(self, kind: type, name: str, is_read: bool = True) -> Any:
        label, value = f"{kind.__name__}.{name}", look_up(kind, name)
        if not is_followed(kind):
            self.escape(kind)
        elif self.is_outside(kind) and (value is not MISSING or not name.startswith("__")):
            self._note(ClassAttribute, label, kind, name, is_read)
        if value is MISSING:
            return UNKNOWN
        self._reach(label, value)
        if type(value) in (types.FunctionType, types.WrapperDescriptorType):
            return value
        if hasattr(type(value), "__get__"):
            self.escape(value)
            return UNKNOWN
        return value

    def _computed_attribute(
        self, holder: Any, name: str, defined: Any, own: Any, is_read: bool
    ) -> None:
        """A property, another descriptor, or a name that is missing and may go to `__getattr__`."""
        kind = type(holder)
        if issubclass(kind, BaseTensor) and defined is not MISSING:
            return
        if type(defined) is not property or not is_followed(kind):
            self.escape(holder)
        if is_followed(kind) or issubclass(kind, BaseTensor):
            if type(own) is dict and not hasattr(type(defined), "__set__"):
                self._note(Item, f"{kind.__name__}.{name}", own, name, is_read)
            if is_read and not is_native(kind):
                self._class_attribute(kind, name)

    def _attribute_of_any(self, name: str, is_read: bool) -> None:
        start, self._searched[name] = self._searched.get(name, 0), len(self._loose)
        for holder in self._loose[start:]:
            kind = holder if issubclass(type(holder), type) else type(holder)
            if name in own_attributes(holder) or look_up(kind, name) is not MISSING:
                self.escape(self.attribute(holder, name, is_read))


def _is_worth_a_test(defined: Any, name: str) -> bool:
    is_method = type(defined) is types.FunctionType
    return not is_method or _may_be_redefined(origin_of(defined.__globals__), name)


def _may_be_redefined(origin: Origin, name: str) -> bool:
    """Whether a method of this origin is worth a test before each call."""
    if origin in (Origin.FRAMEWORK, Origin.MODULE_WALK):
        return not name.startswith("_") or name == "__call__"
    return origin in MAY_CHANGE


def _takes_a_view(key: Any) -> bool:
    parts = key if type(key) is tuple else (key,)
    return all(type(part) in (int, slice, np.int64) for part in parts)
