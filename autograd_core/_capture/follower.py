"""Follows Python code as it runs, one bytecode instruction at a time, and reports to `Reads`.

Python does not show its value stack, so a `_Frame` keeps a copy of the top of it. It imitates only
the instructions that load names, attributes and items, or that call. At any other, all that is on
the copy escapes and the copy is emptied. So an instruction that is new in some version of Python
makes the guards wider, and never narrower.
"""

from __future__ import annotations

import dis
import functools
import gc
import importlib.util
import inspect
import io
import operator
import random
import sys
import traceback
import types
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from .lookup import MISSING, UNKNOWN
from .origins import MAY_CHANGE, Origin, is_followed, origin_of
from .places import CONTAINERS
from .reads import Reads

Step = tuple[Callable[..., None], Any]

# The arguments of such a function go into a container, or wait in a generator.
_IS_INDIRECT = (
    inspect.CO_VARARGS | inspect.CO_VARKEYWORDS | inspect.CO_GENERATOR | inspect.CO_COROUTINE
)
_ADDS_ITEMS = frozenset({"add", "append", "appendleft", "extend"})
_READS_AN_ITEM = frozenset({"__contains__", "__getitem__", "get"})
_READS_NOTHING = (callable, id, isinstance, issubclass)
_NAMES_AN_ATTRIBUTE = (getattr, hasattr, object.__getattribute__)
_ASSIGNS_AN_ATTRIBUTE = (setattr, delattr, object.__setattr__)
_SYSTEM_SEED = random.SystemRandom.getrandbits.__code__  # NumPy's generators get theirs here too
_SEED = random.Random.seed.__code__


@contextmanager
def following(reads: Reads) -> Iterator[Follower]:
    """Report what this thread's code reads in the block. A debugger keeps getting its events."""
    follower = Follower(reads, sys.gettrace())
    # Python 3.12 sends no events for instructions unless a frame asked before `settrace`.
    sys._getframe().f_trace_opcodes = True
    sys.settrace(follower.on_call)
    try:
        yield follower
    finally:
        if sys.gettrace() == follower.on_call:
            sys.settrace(follower.outer)
        else:
            reads.unguarded = "what ran in the debugger"


def unfollowed(walk: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Call a walk over a graph, which runs three times as fast if it need not be followed."""
    tracer = sys.gettrace()
    follower = getattr(tracer, "__self__", None)
    if type(follower) is not Follower or follower.has_users_rules or follower.outer is not None:
        return walk(*args, **kwargs)
    sys.settrace(None)
    try:
        return walk(*args, **kwargs)
    finally:
        sys.settrace(tracer)


class Follower:
    def __init__(self, reads: Reads, outer: Any) -> None:
        self.reads, self.outer = reads, outer
        self.has_users_rules = True  # whether a graph may hold operations that the user defined
        self.paused_by: _Frame | None = None  # what this frame calls now is not followed
        self.frames: dict[int, _Frame] = {}
        self._opaque: set[int] = set()  # the globals of modules that are not followed

    def on_call(self, frame: types.FrameType, event: str, argument: Any) -> Any:
        outer = self.outer and self.pass_on(self.outer, frame, event, argument)
        if id(frame.f_globals) in self._opaque or self.paused_by is not None:
            return outer
        origin = origin_of(frame.f_globals)
        if origin is Origin.OPAQUE:
            self._opaque.add(id(frame.f_globals))
            return outer
        code = frame.f_code
        if code is _SYSTEM_SEED or (code is _SEED and frame.f_locals["a"] is None):
            self.reads.seeds_from_system = True
            self.reads.unguarded = "a new random generator"
        if code.co_name == "set_trace":  # pdb takes over the running frames, and wants only lines
            for running, _ in traceback.walk_stack(frame):
                running.f_trace_opcodes, running.f_trace_lines = False, True
        if code.co_name == "__del__" or any(code is _code_of(x) for x in gc.callbacks):
            origin = Origin.IGNORED  # the garbage collector runs these at any time
        if origin is Origin.STANDARD and id(frame.f_back) not in self.frames:
            return outer
        return _Frame(self, frame, origin, outer).on_event

    def is_printing(self) -> bool:
        """Whether `print` or a logger is running, or its arguments are being computed."""
        innermost = next(reversed(self.frames.values()), None)
        waiting = innermost.stack if innermost else ()
        return self.paused_by is not None or any(map(_makes_a_message, waiting))

    def pass_on(self, tracer: Any, frame: types.FrameType, event: str, argument: Any) -> Any:
        installed = sys.gettrace()
        result = tracer(frame, event, argument)
        if sys.gettrace() is tracer:  # coverage.py installs itself again when it is called
            sys.settrace(installed)
        return result


class _Frame:
    """One running function. Each method with an `argument` imitates a kind of instruction."""

    def __init__(
        self, follower: Follower, frame: types.FrameType, origin: Origin, outer: Any
    ) -> None:
        self.follower, self.reads, self.origin, self.outer = follower, follower.reads, origin, outer
        self.stack: list[Any] = []
        self.awaited: types.CodeType | None = None  # the running callee, which gives the top value
        self.outer_wants_opcodes = outer is not None and frame.f_trace_opcodes
        if origin is Origin.IGNORED:
            self.steps: dict[int, list[Step]] = {}
            follower.paused_by = self
        else:
            self.steps = _steps(frame.f_code)
            frame.f_trace = self.on_event
            frame.f_trace_opcodes = True
            follower.frames[id(frame)] = self
            self.report(frame, [(_Frame.enter, frame.f_code)])
        frame.f_trace_lines = outer is not None

    def on_event(self, frame: types.FrameType, event: str, argument: Any) -> Any:
        follower = self.follower
        if self.outer is not None and (event != "opcode" or self.outer_wants_opcodes):
            self.outer = follower.pass_on(self.outer, frame, event, argument) or self.outer
        if follower.paused_by is self and (event == "return" or self.origin is not Origin.IGNORED):
            follower.paused_by = None
        if event == "opcode":
            if steps := self.steps.get(frame.f_lasti):
                self.report(frame, steps)
        elif event != "line":
            self.report(frame, [(_Frame.other, None)])
            if event == "return":
                follower.frames.pop(id(frame), None)
                caller = follower.frames.get(id(frame.f_back))
                if caller is not None and caller.awaited is frame.f_code:
                    caller.stack[-1], caller.awaited = argument, None
        return self.on_event

    def report(self, frame: types.FrameType, steps: list[Step]) -> None:
        self.reads.reader, self.awaited = self.origin, None
        try:
            for step, argument in steps:
                step(self, frame, argument)
        except Exception as error:  # an odd object must not break the user's call
            self.reads.unguarded = f"an object that raised {type(error).__name__}"
            self.stack.clear()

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
        if _makes_a_message(callee):
            self.follower.paused_by = self  # even for print: a notebook's stream is Python code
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


def _code_of(function: Any) -> Any:
    return getattr(function, "__code__", None)


def _makes_a_message(callee: Any) -> bool:
    function = callee.__func__ if type(callee) is types.MethodType else callee
    if type(function) is types.FunctionType:
        return origin_of(function.__globals__) is Origin.IGNORED
    return callee is print


def _is_among(value: Any, choices: tuple[Any, ...]) -> bool:
    return any(value is choice for choice in choices)


# The instructions of Python 3.11 and later, by what is done for them with their own argument.
_BY_NAME: dict[str, Callable[..., None]] = {
    name: step
    for names, step in {
        "LOAD_CONST LOAD_SMALL_INT": _Frame.constant,
        "LOAD_FAST LOAD_FAST_CHECK LOAD_FAST_BORROW": _Frame.load_local,
        "STORE_FAST POP_TOP": _Frame.discard,
        "POP_JUMP_IF_NONE POP_JUMP_FORWARD_IF_NONE": _Frame.discard,
        "POP_JUMP_IF_NOT_NONE POP_JUMP_FORWARD_IF_NOT_NONE": _Frame.discard,
        "POP_JUMP_IF_FALSE POP_JUMP_FORWARD_IF_FALSE": _Frame.test_truth,
        "POP_JUMP_IF_TRUE POP_JUMP_FORWARD_IF_TRUE": _Frame.test_truth,
        "LOAD_DEREF": _Frame.load_free,
        "LOAD_CLOSURE": _Frame.load_cell,
        "STORE_DEREF": _Frame.store_free,
        "LOAD_GLOBAL": _Frame.load_global,
        "STORE_GLOBAL": _Frame.store_global,
        "LOAD_NAME": _Frame.load_name,
        "LOAD_ATTR LOAD_METHOD": _Frame.load_attribute,
        "STORE_ATTR": _Frame.store_attribute,
        "BINARY_SUBSCR": _Frame.load_item,
        "STORE_SUBSCR": _Frame.store_item,
        "CONTAINS_OP": _Frame.contains,
        "IS_OP": _Frame.compare_identity,
        "BUILD_TUPLE": _Frame.build_tuple,
        "BUILD_SLICE": _Frame.build_slice,
        "COPY": _Frame.copy,
        "SWAP": _Frame.swap,
        "GET_ITER": _Frame.iterate,
        "MATCH_CLASS": _Frame.match_class,
        "CALL": _Frame.call,
    }.items()
    for name in names.split()
}
# These leave the values on the stack alone. The copy has no entry for the NULL beside a callee.
_NO_EFFECT = frozenset(
    [
        "KW_NAMES",
        "JUMP_BACKWARD",
        "JUMP_FORWARD",
        "NOP",
        "NOT_TAKEN",
        "PRECALL",
        "PUSH_NULL",
        "RESUME",
    ]
)
_GIVES_ONE_VALUE = (*("BINARY_OP", "BUILD_", "COMPARE_OP", "CONVERT_VALUE", "FORMAT_", "UNARY_"),)
_COMBINED = ("LOAD_FAST_LOAD_FAST", "LOAD_FAST_BORROW_LOAD_FAST_BORROW")


@functools.lru_cache(maxsize=4096)
def _steps(code: types.CodeType) -> dict[int, list[Step]]:
    """What to do before the instruction at each offset."""
    table: dict[int, list[Step]] = {}
    constants: deque[Any] = deque([0, 0], maxlen=2)
    cells = code.co_freevars + code.co_cellvars
    module, start = "", None
    postponed: list[Step] = []
    for instruction in dis.get_instructions(code):
        name, argument = instruction.opname, instruction.argval
        start = instruction.offset if start is None else start
        if name == "EXTENDED_ARG":  # its event stands for the instruction that it is a prefix of
            continue
        steps, postponed = postponed, []
        if name == "BINARY_OP" and instruction.argrepr == "[]":
            steps.append((_Frame.load_item, None))
        elif name in _BY_NAME:
            steps.append((_BY_NAME[name], argument))
            constants.append(argument)
        elif name.startswith(_GIVES_ONE_VALUE):
            taken = 1 - dis.stack_effect(instruction.opcode, instruction.arg)
            steps.append((_Frame.compute, taken))
        elif name == "BINARY_SLICE":
            steps += (_Frame.build_slice, 2), (_Frame.load_item, None)
        elif name == "TO_BOOL":
            steps += (_Frame.test_truth, None), (_Frame.constant, UNKNOWN)
        elif name == "CALL_KW":
            steps += (_Frame.discard, None), (_Frame.call, argument)
        elif name in _COMBINED:
            steps += [(_Frame.load_local, variable) for variable in argument]
        elif name == "STORE_FAST_LOAD_FAST":  # the load may be of what is not yet stored
            steps.append((_Frame.discard, None))
            postponed = [(_Frame.load_local, argument[1])]
        elif name == "LOAD_SUPER_ATTR":
            steps += (
                (_Frame.use_super, None),
                (_Frame.compute, 3),
                (_Frame.load_attribute, argument),
            )
        elif name == "IMPORT_FROM":
            steps += (_Frame.other, None), (_Frame.import_from, (module, argument))
        elif name not in _NO_EFFECT:
            module = "." * constants[0] + argument if name == "IMPORT_NAME" else module
            steps.append((_Frame.other, None))
        # From Python 3.13 on, a cell is loaded as a local variable is.
        table[start] = [
            (_Frame.load_cell if step is _Frame.load_local and x in cells else step, x)
            for step, x in steps
        ]
        start = None
    return table
