"""Finds the call that the user wrote, when code further in asks a tensor for its values."""

from __future__ import annotations

import dis
import itertools
import operator
import sys
import traceback
from collections.abc import Iterator
from types import FrameType, FunctionType, ModuleType
from typing import Any

import numpy as np

_VARIABLES = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FAST", "LOAD_DEREF")
_PREPARATIONS = ("PUSH_NULL", "KW_NAMES")


def module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def package_of(frame: FrameType) -> str:
    return module_of(frame).partition(".")[0]


def asking_frame() -> FrameType:
    """The innermost frame outside this library. It is `Caller().asker`, at far less cost."""
    frame = sys._getframe(1)
    while frame.f_back is not None and package_of(frame) == "autograd_core":
        frame = frame.f_back
    return frame


def _is_installed(frame: FrameType) -> bool:
    is_ours = package_of(frame) in ("autograd_core", "nn", "optim")
    return "-packages" in frame.f_code.co_filename and not is_ours


class Caller:
    """The code that is asking for a tensor's values.

    `asker` is the innermost frame outside this library, and `inside` has the frames of NumPy and
    SciPy from there outwards. `frame` called those, and is running `instruction`. If that is a
    call, `name` is its last word. Where it can be told, `callee` is the function that it calls, and
    `owner` the object before the last dot. `is_direct` is false if the asker called a function of
    this library, which then wanted the values.
    """

    def __init__(self) -> None:
        stack = [frame for frame, _ in traceback.walk_stack(sys._getframe(1))]
        outer = [*itertools.dropwhile(lambda x: package_of(x) == "autograd_core", stack[:-1])]
        entry = stack[max(len(stack) - len(outer) - 2, 0)]
        self.is_direct = entry.f_code.co_name in ("__array__", "__float__", "__complex__")
        self.inside = [*itertools.takewhile(lambda x: package_of(x) in ("numpy", "scipy"), outer)]
        self.asker, self.frame = [*outer, stack[-1]][0], [*outer, stack[-1]][len(self.inside)]
        self.instruction, self.name, self.owner, self.callee = _running(self.frame)
        self.is_writing = self.instruction == "STORE_SUBSCR" or self.callee is operator.setitem

    def library_call(self) -> str | None:
        """The user's call, if `frame` is in a third library, which is not the user's to change."""
        outwards = (frame for frame, _ in traceback.walk_stack(self.frame))
        frames = [*itertools.takewhile(_is_installed, outwards)]
        if not frames:
            return None
        library, user = package_of(frames[-1]), frames[-1].f_back
        name = user and package_of(user) != "autograd_core" and _running(user)[1]
        return f"{library}'s {name}()" if name else library

    def may_get_another_error(self) -> bool:
        """Whether compiled code may hide a refusal from the user. A library may expect that."""
        return self.is_writing or (self.is_direct and not _is_installed(self.frame))

    def is_casting(self) -> bool:
        """Whether the user chose the type, as in `np.int64(t)` or `np.array(t, dtype=int)`."""
        if isinstance(self.callee, type):
            return issubclass(self.callee, np.generic)
        return self.callee is np.array or self.callee is np.asarray

    def scipy_function(self) -> str | None:
        """The public name of the function or method of SciPy's that is running, if one is."""
        frames = [frame for frame in self.inside[::-1] if package_of(frame) == "scipy"]
        public = dict(_scipys_names())
        is_numpys = any(x is self.callee for x in vars(np).values())  # SciPy passes on a few
        names = [path for path, x in public.items() if x is self.callee and not is_numpys]
        names.sort(key=lambda path: not path.endswith(f".{self.name}"))  # of several aliases
        names += [f"{path}.{self.name}" for path in _names_of_object(self.owner, public)]
        names += [path for frame in frames for path in _names_of_frame(frame, public)]
        names += [".".join(module_of(frame).split(".")[:2]) for frame in frames]
        return names[0] if names else None

    def insist_on(self, error: Exception) -> None:
        """If the running instruction fails, make it fail with `error`.

        NumPy and SciPy put their own errors in place of some refusals, such as "setting an array
        element with a sequence". Only a trace function can undo that, so one is set until the
        frame's next event. Under a debugger, `error` remains the cause of theirs.
        """
        tracer, frame = sys.gettrace(), self.frame
        other = tracer
        while hasattr(getattr(other, "__self__", None), "outer"):
            other = other.__self__.outer  # type: ignore[union-attr]
        if other is not None:
            return  # it is a tracer other than those of `jit`, which give up at an error anyway
        position, local_tracer = frame.f_lasti, frame.f_trace

        def on_event(frame: FrameType, event: str, argument: Any) -> Any:
            frame.f_trace = local_tracer
            sys.settrace(tracer)
            has_failed = event == "exception" and isinstance(argument[1], Exception)
            if has_failed and frame.f_lasti == position and argument[1] is not error:
                raise error from None
            return local_tracer and local_tracer(frame, event, argument)

        frame.f_trace = on_event
        sys.settrace(tracer or (lambda *event: None))


def _running(frame: FrameType) -> tuple[str, str, Any, Any]:
    """The frame's instruction, and the name, owner and object of what it calls.

    The instructions that load `np.linalg.norm` begin at the same column as its call does.
    """
    *earlier, last = (x for x in dis.get_instructions(frame.f_code) if x.offset <= frame.f_lasti)
    opname = last.argrepr if last.argrepr == "[]" else last.opname  # Python 3.14 indexes so
    if "CALL" not in opname or not last.positions or last.positions.col_offset is None:
        return opname, "", None, None
    name, owner, callee = "", None, None
    for x in earlier:
        if not x.positions or x.positions[::2] != last.positions[::2]:
            continue
        if x.opname.startswith(_VARIABLES) and type(x.argval) is str:
            name = x.argval
            callee = {**frame.f_builtins, **frame.f_globals, **frame.f_locals}.get(name)
        elif x.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            name, owner = x.argval, callee
            callee = getattr(owner, name, None) if isinstance(owner, ModuleType | type) else None
        elif x.positions != last.positions and x.opname not in _PREPARATIONS:  # table[key](t)
            name, owner, callee = "", None, None
    return opname, name, owner, callee


def _scipys_names() -> Iterator[tuple[str, Any]]:
    """Every public name of the parts of SciPy that are imported, the least nested first."""
    modules = [x for x in list(sys.modules) if x.startswith("scipy.") and "._" not in x]
    for module in sorted(modules, key=lambda name: name.count(".")):
        members = getattr(sys.modules[module], "__dict__", {})
        for name in members.get("__all__", ()):
            if members.get(name) is not None:
                yield f"{module}.{name}", members[name]


def _names_of_object(x: Any, public: dict[str, Any]) -> list[str]:
    """The public names of an object of SciPy's, or of its class, the most exact first."""
    kind = x if isinstance(x, type) else type(x)
    if not str(kind.__module__).startswith("scipy."):
        return []
    parts = getattr(x, "__dict__", {})
    x = parts.get("dist", parts.get("_dist", x))  # of a frozen distribution
    return [
        *(path for path, known in public.items() if known is x or known is type(x)),
        *(path for path, known in public.items() if type(known) is type(x) and x is not kind),
        *(path for path, known in public.items() if any(known is base for base in kind.__mro__)),
    ]


def _names_of_frame(frame: FrameType, public: dict[str, Any]) -> Iterator[str]:
    """The public names of the method that a frame runs, its function, or one that it wraps."""
    code, variables = frame.f_code, frame.f_locals
    wrapped = [variables.get(name) for name in code.co_freevars]
    functions = [(x.__module__, x.__name__) for x in wrapped if isinstance(x, FunctionType)]
    for module, name in [(module_of(frame), code.co_name), *functions]:
        if hasattr(type(variables.get("self")), name):
            method = "" if name.startswith("_") else f".{name}"
            yield from (path + method for path in _names_of_object(variables.get("self"), public))
        start = ".".join(str(module).split(".")[:2])
        yield from (path for path in public if path.startswith(start) and path.endswith(f".{name}"))
