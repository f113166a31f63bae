"""A copy of the top of a frame's value stack, which Python itself does not show.

It imitates only the instructions that load names, attributes and items, or that call. At any other,
all that is on the copy escapes and the copy is emptied. So an instruction that is new in some
version of Python makes the guards wider, and never narrower.
"""

from __future__ import annotations

import importlib.util
import inspect
import io
import operator
import sys
import types
from collections.abc import Iterator
from typing import Any

import numpy as np

from .lookup import MISSING, UNKNOWN
from .origins import MAY_CHANGE, Origin, is_followed, origin_of
from .places import CONTAINERS
from .reads import Reads

# The arguments of such a function go into a container, or wait in a generator.
_IS_INDIRECT = (
    inspect.CO_VARARGS | inspect.CO_VARKEYWORDS | inspect.CO_GENERATOR | inspect.CO_COROUTINE
)
_ADDS_ITEMS = frozenset({"add", "append", "appendleft", "extend"})
_READS_AN_ITEM = frozenset({"__contains__", "__getitem__", "get"})
_READS_NOTHING = (callable, id, isinstance, issubclass)
_NAMES_AN_ATTRIBUTE = (getattr, hasattr, object.__getattribute__)
_ASSIGNS_AN_ATTRIBUTE = (setattr, delattr, object.__setattr__)


class Stack:
    """Each method that takes a frame imitates one kind of instruction, and reports to `reads`."""

    def __init__(self, reads: Reads, origin: Origin) -> None:
        self.reads, self.origin = reads, origin
        self.stack: list[Any] = []
        self.awaited: types.CodeType | None = None  # the running callee, which gives the top value

    def pause(self) -> None:
        """Leave unfollowed what the next instruction calls."""
        raise NotImplementedError

    def pop(self) -> Any:
        return self.stack.pop() if self.stack else UNKNOWN

    def pop_several(self, count: int) -> list[Any]:
        start = max(len(self.stack) - count, 0)
        values = self.stack[start:]
        del self.stack[start:]
        return [UNKNOWN] * (count - len(values)) + values

    def enter(self, frame: types.FrameType, code: types.CodeType) -> None:
        self.reads.enter(
            code, frame.f_locals.get(code.co_varnames[0]) if code.co_argcount else None
        )

    def other(self, frame: types.FrameType, argument: Any) -> None:
        while self.stack:
            self.reads.escape(self.stack.pop())

    def constant(self, frame: types.FrameType, value: Any) -> None:
        self.stack.append(value)

    def discard(self, frame: types.FrameType, argument: Any) -> None:
        self.pop()

    def copy(self, frame: types.FrameType, depth: int) -> None:
        self.stack.append(self.stack[-depth] if depth <= len(self.stack) else UNKNOWN)

    def swap(self, frame: types.FrameType, depth: int) -> None:
        values = self.pop_several(depth)
        values[0], values[-1] = values[-1], values[0]
        self.stack += values

    def load_local(self, frame: types.FrameType, name: str) -> None:
        self.stack.append(frame.f_locals.get(name, UNKNOWN))

    def load_free(self, frame: types.FrameType, name: str) -> None:
        self.load_local(frame, name)
        if name in frame.f_code.co_freevars:
            value = MISSING if self.stack[-1] is UNKNOWN else self.stack[-1]
            self.reads.free_name(frame.f_code, name, value)

    def load_cell(self, frame: types.FrameType, name: str) -> None:
        """The cell goes into a new closure, whose own instructions say how its value is used."""
        self.load_free(frame, name)
        self.stack[-1] = UNKNOWN

    def store_free(self, frame: types.FrameType, name: str) -> None:
        self.reads.escape(self.pop())
        if name in frame.f_code.co_freevars:
            self.reads.free_name(frame.f_code, name, frame.f_locals.get(name, MISSING), False)

    def load_global(self, frame: types.FrameType, name: str) -> None:
        self.stack.append(self.reads.global_name(frame, name))

    def load_name(self, frame: types.FrameType, name: str) -> None:
        is_local = frame.f_locals is not frame.f_globals and name in frame.f_locals
        (self.load_local if is_local else self.load_global)(frame, name)

    def store_global(self, frame: types.FrameType, name: str) -> None:
        self.reads.escape(self.pop())
        self.reads.global_name(frame, name, is_read=False)

    def load_attribute(self, frame: types.FrameType, name: str) -> None:
        self.stack.append(self.reads.attribute(self.pop(), name))

    def use_super(self, frame: types.FrameType, argument: Any) -> None:
        if self.origin in MAY_CHANGE:
            self.reads.inherited(frame.f_locals.get(frame.f_code.co_varnames[0]))

    def store_attribute(self, frame: types.FrameType, name: str) -> None:
        self.reads.attribute(self.pop(), name, is_read=False)
        self.reads.escape(self.pop())

    def import_from(self, frame: types.FrameType, names: tuple[str, str]) -> None:
        module = importlib.util.resolve_name(names[0], frame.f_globals.get("__package__"))
        self.stack.append(self.reads.attribute(sys.modules[module], names[1]))

    def load_item(self, frame: types.FrameType, argument: Any) -> None:
        self.stack.append(self.reads.item(*self.pop_several(2)))

    def store_item(self, frame: types.FrameType, argument: Any) -> None:
        value, holder, key = self.pop_several(3)
        self.reads.item(holder, key, is_read=False)
        self.reads.escape(value)

    def contains(self, frame: types.FrameType, argument: Any) -> None:
        key, holder = self.pop_several(2)
        self.reads.escape(key)
        self.reads.item(holder, key if type(holder) is dict else UNKNOWN)
        self.stack.append(UNKNOWN)

    def build_tuple(self, frame: types.FrameType, count: int) -> None:
        parts = self.pop_several(count)
        for part in parts:
            self.reads.escape(part)
        self.stack.append(tuple(parts))

    def build_slice(self, frame: types.FrameType, count: int) -> None:
        parts = self.pop_several(count)
        for part in parts:
            self.reads.escape(part)
        is_plain = all(part is None or type(part) is int for part in parts)
        self.stack.append(slice(*parts) if is_plain else UNKNOWN)

    def compute(self, frame: types.FrameType, count: int) -> None:
        for operand in self.pop_several(count):
            self.reads.escape(operand)
        self.stack.append(UNKNOWN)

    def compare_identity(self, frame: types.FrameType, argument: Any) -> None:
        self.pop_several(2)
        self.stack.append(UNKNOWN)

    def test_truth(self, frame: types.FrameType, argument: Any) -> None:
        self.reads.size(self.pop())

    def iterate(self, frame: types.FrameType, argument: Any) -> None:
        self.note_consumed(self.stack[-1:])
        self.other(frame, None)

    def match_class(self, frame: types.FrameType, argument: Any) -> None:
        self.reads.all_attributes(self.stack[-3] if len(self.stack) > 2 else UNKNOWN)
        self.other(frame, None)

    def call(self, frame: types.FrameType, count: int) -> None:
        callee, *arguments = self.pop_several(count + 1)
        self.stack.append(self.result_of(frame, callee, arguments))

    def result_of(self, frame: types.FrameType, callee: Any, arguments: list[Any]) -> Any:
        """Note how a call uses its arguments. Only a few built-ins have a known result."""
        reads, first = self.reads, arguments[0] if arguments else UNKNOWN
        function = callee.__func__ if type(callee) is types.MethodType else callee
        owner = callee.__self__ if type(callee) is types.BuiltinMethodType else None
        if makes_a_message(callee):
            self.pause()  # even for print: a notebook's stream is Python code
            return UNKNOWN
        if type(function) is types.FunctionType:
            is_opaque = origin_of(function.__globals__) is Origin.OPAQUE
            if not is_opaque and not function.__code__.co_flags & _IS_INDIRECT:
                self.awaited = function.__code__
                return UNKNOWN
        elif _is_among(callee, _READS_NOTHING):
            return UNKNOWN
        elif callee is np.errstate:
            reads.traps_float_errors |= any(type(x) is str and x == "raise" for x in arguments)
        elif callee is super and frame.f_code.co_argcount:
            self.use_super(frame, None)
        elif callee is operator.attrgetter:
            reads.getters.update(part for name in arguments for part in name.split("."))
        elif callee is len:
            reads.size(first)
            return UNKNOWN
        elif callee is globals:
            return reads.namespace(frame.f_globals)
        elif _is_among(callee, (type, vars)) and len(arguments) == 1:
            return reads.attribute(first, "__class__" if callee is type else "__dict__")
        elif _is_among(callee, _NAMES_AN_ATTRIBUTE + _ASSIGNS_AN_ATTRIBUTE):
            return self.named_attribute(callee, *arguments)
        elif type(owner) is dict and callee.__name__ in _READS_AN_ITEM:
            reads.escape(arguments[-1])  # the default
            value = reads.item(owner, first)
            return UNKNOWN if callee.__name__ == "__contains__" else value
        elif type(owner) in CONTAINERS and callee.__name__ in _ADDS_ITEMS:
            reads.modify(owner)
            callee = None
        elif type(owner) is str or _is_among(callee, (repr, str, object.__reduce_ex__)):
            for argument in arguments:  # "{0.rate}".format(settings), or a copy of it
                reads.all_attributes(argument)
        elif owner is not None and is_followed(type(owner)):  # such as the __reduce_ex__ of a copy
            reads.all_attributes(owner)
        if type(function) is not types.FunctionType:
            self.note_consumed([owner, getattr(callee, "__self__", None), *arguments])
        for value in callee, *arguments:
            reads.escape(value)
        for name in reads.getters:
            reads.attribute(UNKNOWN, name)
        return UNKNOWN

    def named_attribute(self, callee: Any, holder: Any, name: Any, *rest: Any) -> Any:
        for value in rest:
            self.reads.escape(value)
        if type(name) is not str:
            if holder is UNKNOWN:
                self.reads.unguarded = "a computed attribute of a computed object"
            self.reads.all_attributes(holder)
            return UNKNOWN
        value = self.reads.attribute(holder, name, _is_among(callee, _NAMES_AN_ATTRIBUTE))
        return value if callee is getattr else UNKNOWN

    def note_consumed(self, values: list[Any]) -> None:
        for value in values:
            is_iterator = issubclass(type(value), Iterator)
            if is_iterator and self.reads.is_outside(value) and not isinstance(value, io.IOBase):
                self.reads.consumed = self.reads.label(value)


def makes_a_message(callee: Any) -> bool:
    function = callee.__func__ if type(callee) is types.MethodType else callee
    if type(function) is types.FunctionType:
        return origin_of(function.__globals__) is Origin.IGNORED
    return callee is print


def _is_among(value: Any, choices: tuple[Any, ...]) -> bool:
    return any(value is choice for choice in choices)
