"""Follows Python code as it runs, one bytecode instruction at a time, and reports to `Reads`."""

from __future__ import annotations

import gc
import random
import sys
import traceback
import types
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from .instructions import Step, steps_of
from .origins import Origin, origin_of
from .reads import Reads
from .stack import Stack, makes_a_message

_SYSTEM_SEED = random.SystemRandom.getrandbits.__code__  # NumPy's generators get theirs here too
_SEED = random.Random.seed.__code__


@contextmanager
def following(reads: Reads) -> Iterator[Follower]:
    """Report what this thread's code reads in the block. A debugger keeps getting its events."""
    follower = Follower(reads, sys.gettrace())
    # Python 3.12 sends no events for instructions unless a frame asked before `settrace`.
    sys._getframe().f_trace_opcodes = True
    # The collector would run unrelated finalizers and callbacks in the middle of the function.
    was_collecting = gc.isenabled()
    gc.disable()
    sys.settrace(follower.on_call)
    try:
        yield follower
    finally:
        if sys.gettrace() == follower.on_call:
            sys.settrace(follower.outer)
        else:
            reads.unguarded = "what ran in the debugger"
        if was_collecting:  # last, since a collection may start at once
            gc.enable()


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
        if code.co_name == "__del__" or origin is Origin.LABELS:
            origin = Origin.IGNORED
        if origin is Origin.STANDARD and id(frame.f_back) not in self.frames:
            return outer
        return _Frame(self, frame, origin, outer).on_event

    def is_printing(self) -> bool:
        """Whether `print` or a logger is running, or its arguments are being computed."""
        innermost = next(reversed(self.frames.values()), None)
        waiting = innermost.stack if innermost else ()
        return self.paused_by is not None or any(map(makes_a_message, waiting))

    def pass_on(self, tracer: Any, frame: types.FrameType, event: str, argument: Any) -> Any:
        installed = sys.gettrace()
        result = tracer(frame, event, argument)
        if sys.gettrace() is tracer:  # coverage.py installs itself again when it is called
            sys.settrace(installed)
        return result


class _Frame(Stack):
    """Receives the events of one running function."""

    def __init__(
        self, follower: Follower, frame: types.FrameType, origin: Origin, outer: Any
    ) -> None:
        super().__init__(follower.reads, origin)
        self.follower, self.outer = follower, outer
        self.outer_wants_opcodes = outer is not None and frame.f_trace_opcodes
        if origin is Origin.IGNORED:
            self.steps: dict[int, list[Step]] = {}
            follower.paused_by = self
        else:
            self.steps = steps_of(frame.f_code)
            frame.f_trace = self.on_event
            frame.f_trace_opcodes = True
            follower.frames[id(frame)] = self
            self.report(frame, [(Stack.enter, frame.f_code)])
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
            self.report(frame, [(Stack.other, None)])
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

    def pause(self) -> None:
        self.follower.paused_by = self
