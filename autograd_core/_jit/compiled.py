"""`ag.jit`: finds the compilation that fits a call in its cache, or makes one."""

from __future__ import annotations

import functools
import os
import threading
import time
import types
from collections.abc import Callable
from copy import deepcopy
from typing import Any

import numpy as np

from .._capture.places import restoring
from .._capture.silence import unnoticed
from .._compiler.program import Program
from .._core import LEAVES, state
from .._ir.tree import unflatten
from .._numpy_api.array_tensor import ArrayTensor, class_of_results
from .._numpy_api.tensor import Tensor
from .arguments import Arguments, describe
from .backstop import Backstop
from .capture import Capture, Uncompilable, warn
from .checking import checked_call
from .choose_backend import BACKENDS, prepare
from .dataclass_arguments import Policy
from .effects import HasEffects
from .fast_call import FastCall, fast_call
from .launch import NO_MATCH, Launcher
from .outside_arrays import OutsideArrays
from .pickling import renamed_for_pickle
from .trace import Listener, StaticScalars, trace_call

MAX_KEPT = 64  # compilations of one function; past this, the oldest is dropped
_WARN_AFTER = 16
_SLOW_FROM = 10_000  # operations, which take a second or more to compile
_CHUNK_SECONDS = 0.1  # how long `repeat` stays in compiled code before it checks for Ctrl-C
_ONLY_ARRAYS = frozenset({np.ndarray, ArrayTensor})
_MOST_FAST_CALLS = 4  # a call tries this many before it takes the general path


class Compiled:
    """A function under `ag.jit`.

    `backend` is what the last call ran on, and `source` its generated code; None before a call.
    A call that no program can serve runs the function itself, and its `backend` is `"eager"`.
    """

    def __init__(self, f: Callable[..., Any], backend: str | None, check: bool) -> None:
        functools.update_wrapper(self, f, updated=())
        self._function, self._wanted_backend, self._check = f, backend, check
        # The keys of calls that no one program can serve, each with a test of whether that holds.
        self._eager: dict[Any, Callable[[], bool]] = {}
        self._static: set[tuple[Any, int]] = set()  # scalar arguments whose values it needs
        self._dataclasses, self._arrays = Policy(), OutsideArrays()
        self._is_suspect = False  # it has been seen to read something that no guard sees
        self._has_advised = False
        self._backstop = Backstop()
        self._compilations = 0
        self._compiling = threading.RLock()
        self._last: Launcher | str | None = None
        self._forget()

    def _forget(self) -> None:
        self._forms: dict[Any, list[Launcher]] = {}
        self._history: list[tuple[Any, Launcher]] = []
        self._outside: dict[int, Tensor] = {}
        self._recent: list[tuple[Launcher, FastCall]] = []  # the newest first
        self._fast_calls: dict[Launcher, FastCall | None] = {}

    @property
    def backend(self) -> str | None:
        return self._last.executable.backend if isinstance(self._last, Launcher) else self._last

    @property
    def source(self) -> str | None:
        return self._last.executable.source if isinstance(self._last, Launcher) else None

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __deepcopy__(self, memo: dict[int, Any]) -> Compiled:
        return Compiled(deepcopy(self._function, memo), self._wanted_backend, self._check)

    def __reduce__(self) -> tuple[Any, ...]:
        return Compiled, (self._picklable, self._wanted_backend, self._check)

    @functools.cached_property
    def _picklable(self) -> Any:
        return renamed_for_pickle(self, self._function, "_picklable")

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if state.transforms:
            return self._function(*args, **kwargs)
        if not kwargs:
            for launcher, fast in self._recent:
                try:
                    if (result := fast(args)) is not NO_MATCH:
                        self._last = launcher
                        return result
                except Exception as error:
                    return self._handle(error, launcher, self._describe(args, kwargs))

        found, arguments = self._launcher_for(args, kwargs)
        if found is None:
            return self._function(*args, **kwargs)
        if self._check:
            try:
                return checked_call(self._function, found, arguments)
            except Exception as error:
                return self._handle(error, found, arguments)
        result = self._run(found, arguments, 1)
        if not kwargs:
            self._offer_fast_call(found, arguments)
        return result

    def _run(self, launcher: Launcher, arguments: Arguments, times: int) -> Any:
        self._backstop.calls_left -= times
        try:
            return launcher.call(arguments.data, arguments.leaves, times)
        except Exception as error:
            if times > 1:
                raise
            return self._handle(error, launcher, arguments)

    def _handle(self, error: Exception, launcher: Launcher, arguments: Arguments) -> Any:
        """Compiled code raised, and changed nothing. The function may have a handler for that."""
        has_tried = launcher.had_data and not launcher.is_reusable  # traced on this call's data
        if has_tried or launcher.calls_out or not launcher.may_handle_errors:
            raise error
        try:
            with restoring(launcher.guard.effects), unnoticed():
                scope = trace_call(self._function, arguments, needs_data=True).tracer.scope
        except Exception as raised:  # the same error at the user's line, or a handler's own
            raise raised from raised.__cause__
        once = None if scope.failure is None else self._compile(arguments, None, "")
        if once is None:
            raise error
        self._last = once
        return once.call(arguments.data, arguments.leaves, 1)

    def _offer_fast_call(self, launcher: Launcher, arguments: Arguments) -> None:
        """Generating a fast call takes time, so it waits until a compilation is used again."""
        is_plain = _ONLY_ARRAYS.issuperset(map(type, arguments.leaves))
        if not is_plain or launcher not in self._fast_calls:
            return
        if launcher.has_run:
            fast = self._fast_calls.get(launcher) or fast_call(launcher, arguments, self._backstop)
            self._fast_calls[launcher] = fast
            if fast is not None:
                others = [entry for entry in self._recent if entry[0] is not launcher]
                self._recent = [(launcher, fast), *others][:_MOST_FAST_CALLS]
        launcher.has_run = True

    def repeat(self, times: int, /, *args: Any, **kwargs: Any) -> Any:
        """Call the function `times` times with the same arguments, and give the last result.

        Where it can, the loop runs inside the compiled code. Ctrl-C is answered between steps.
        """
        if times < 1:
            raise ValueError(f"repeat needs times of 1 or more, not {times}.")
        if state.transforms or self._check:
            for _ in range(times - 1):
                self(*args, **kwargs)
            return self(*args, **kwargs)
        while times:
            steps, result = self._repeat_part(times, args, kwargs)
            times -= steps
        return result

    def _repeat_part(self, times: int, args: Any, kwargs: Any) -> tuple[int, Any]:
        """Makes as many of the calls as may run at once. Gives their number and the last result."""
        for launcher, fast in () if kwargs else self._recent:
            steps = min(times, launcher.steps_at_once(self._backstop.calls_left))
            started = time.perf_counter()
            if steps > 1 and (result := fast(args, steps)) is not NO_MATCH:
                self._last = launcher
                break
        else:
            found, arguments = self._launcher_for(args, kwargs)
            if found is None:
                return 1, self._function(*args, **kwargs)
            launcher, steps = found, min(times, found.steps_at_once(self._backstop.calls_left))
            if not kwargs and launcher.workspaces:
                self._offer_fast_call(launcher, arguments)
            started = time.perf_counter()
            result = self._run(launcher, arguments, steps)
        if self._last is launcher:  # else a handler ran, which only a single step can come to
            each = max(time.perf_counter() - started, 1e-7) / steps
            launcher.steps_per_chunk = max(int(_CHUNK_SECONDS / each), 1)
        return steps, result

    def _labelled_program(
        self, listener: Listener, args: Any, kwargs: Any
    ) -> tuple[Program, dict[int, Any]]:
        """For `ag.profile`: a program whose values know their origins, and its inputs by slot."""
        known, arguments = self._launcher_for(args, kwargs)
        if known is None:
            raise ValueError(
                f"ag.profile: {self._name()} runs eagerly on these arguments, so it has no "
                "compiled code to measure. Use Python's cProfile."
            )
        with restoring(known.guard.effects), unnoticed():
            trace = trace_call(self._function, arguments, listener)
        launcher = Launcher(trace, None)
        uses = zip(launcher.values + launcher.grads, trace.values + trace.grads, strict=True)
        given = [
            *zip(launcher.data, trace.data, strict=True),
            *((s.before, u.before) for s, u in uses),
        ]
        launcher.simplify()
        return launcher.program, {port.slot: node.value for port, node in given if port and node}

    def _launcher_for(self, args: Any, kwargs: Any) -> tuple[Launcher | None, Arguments]:
        """The compilation for this call, or None if the call must run eagerly."""
        while True:  # again, if a compilation is stale or an argument is also reached from outside
            arguments = self._describe(args, kwargs)
            key = LEAVES in state.muted, arguments.key
            launcher, reason = self._find(key)
            if launcher is not None and self._is_stale(launcher, arguments):
                continue
            if launcher is None and not (key in self._eager and self._eager[key]()):
                with self._compiling:
                    launcher = self._find(key)[0] or self._compile(arguments, key, reason)
                if launcher is None:
                    continue
            if launcher is not None and launcher.may_alias and launcher.is_aliased(arguments):
                launcher = None
            self._last = launcher or "eager"
            return launcher, arguments

    def _is_stale(self, launcher: Launcher, arguments: Arguments) -> bool:
        """Ask the backstop, if it is due. If it finds a difference, drop every compilation."""
        if not self._backstop.is_due(launcher.guard):
            return False
        try:
            difference = self._backstop.check(
                self._function, arguments, launcher.guard, launcher.fingerprint
            )
        except Exception:  # compiling again raises it where the user can see it
            self._forget()
            return True
        if difference is not None:
            self._forget()
            self._is_suspect, self._compilations = True, 0
            warn(
                f"{self._name()} now computes something else at {difference.line}, because "
                "something that it reads has changed unseen. It is compiled again, but recent "
                "calls may have used the old value. Pass that value as an argument"
            )
        return difference is not None

    def _describe(self, args: Any, kwargs: Any) -> Arguments:
        return describe(args, kwargs, self._outside, self._static, self._dataclasses, self._arrays)

    def _name(self) -> str:
        return getattr(self, "__name__", "the function")

    def _find(self, key: Any) -> tuple[Launcher | None, str]:
        reasons: list[str] = []
        for launcher in self._forms.get(key, ()):
            reason = launcher.guard.change() or launcher.mismatch()
            if reason is None:
                if reasons:  # try it first next time
                    others = [other for other in self._forms[key] if other is not launcher]
                    self._forms[key] = [launcher, *others]
                return launcher, ""
            reasons.append(reason)
        return None, reasons[0] if reasons else "a shape, a dtype or a static argument"

    def _compile(self, arguments: Arguments, key: Any, reason: str) -> Launcher | None:
        """A new compilation, or None if the call must be looked up again."""
        try:
            started = time.perf_counter()
            capture = Capture(self._function, arguments, needs_data=key is None)
            self._backstop.rest(started)
            # What the function assigned, as in model.train(), may be all that a guard was missing.
            known = self._find(key)[0]
            if known and known.fingerprint.first_difference(capture.fingerprint) is None:
                return known
            uses = capture.trace.values + capture.trace.grads
            self._outside.update((id(use.tensor), use.tensor) for use in uses)
            args, kwargs = unflatten(arguments.structure, arguments.leaves)
            wrote_a_constant = any(use.constant and use.is_written for use in uses)
            if wrote_a_constant or self._describe(args, kwargs).places != arguments.places:
                capture.undo()
                return None
            launcher = Launcher(capture.trace, class_of_results(arguments.leaves))
            launcher.may_handle_errors = capture.may_handle_errors
            launcher.had_data = capture.had_data
            del capture.trace, uses
            launcher.simplify()
            self._advise_scan(len(launcher.program.values))
            launcher.guard, launcher.is_reusable = capture.guard(self._is_suspect, self._check)
            launcher.fingerprint = capture.fingerprint
        except StaticScalars as needed:
            self._static |= {(arguments.structure, position) for position in needed.positions}
            return None
        except Exception as why:
            if self._arrays.give_way():
                self._forget()
                return None
            if not isinstance(why, Uncompilable):
                raise
            self._eager[key] = why.still_holds if isinstance(why, HasEffects) else lambda: True
            warn(f"{self._name()} runs eagerly, which is slower, because {why}")
            return None
        launcher.executable = prepare(launcher.program, self._wanted_backend)
        if key is None:
            return launcher
        if launcher.is_reusable:
            self._keep(key, launcher)
        self._compilations += 1
        if self._compilations == _WARN_AFTER:
            warn(
                f"{self._name()} has been compiled {_WARN_AFTER} times, most recently because "
                f"{reason} changed. Pass what varies as a float or as an array of fixed shape, or "
                "keep it in a tensor"
            )
        return launcher

    def _advise_scan(self, operations: int) -> None:
        if operations > _SLOW_FROM and not self._has_advised:
            self._has_advised = True
            warn(
                f"{self._name()} is slow to compile, because its Python loops were unrolled into "
                f"{operations:,} operations. A loop written with ag.scan compiles only one step"
            )

    def _keep(self, key: Any, launcher: Launcher) -> None:
        self._forms[key] = [launcher, *self._forms.get(key, ())]
        self._history.append((key, launcher))
        self._fast_calls[launcher] = None
        if len(self._history) > MAX_KEPT:
            old_key, oldest = self._history.pop(0)
            del self._fast_calls[oldest]
            self._recent = [entry for entry in self._recent if entry[0] is not oldest]
            self._forms[old_key] = [kept for kept in self._forms[old_key] if kept is not oldest]
            if not self._forms[old_key]:
                del self._forms[old_key]
            states = (s for _, kept in self._history for s in kept.values + kept.grads)
            self._outside = {id(s.tensor): s.tensor for s in states}


def jit(
    f: Callable[..., Any] | None = None, backend: str | None = None, *, check: bool = False
) -> Any:
    """Compile `f`, with any `backward` and optimizer step inside it, to fused native code.

    Arrays, tensors and floats are traced; other arguments are static, and a new value compiles
    again. `backend` is `"c"`, `"numpy"` or `"cuda"`; by default it is C, or NumPy where there is
    no compiler. With `check=True` (or `AUTOGRAD_CORE_CHECK_JIT=1`), every call also runs `f`
    eagerly and raises if the two differ, which finds at once what no guard can see.

    >>> cube = jit(lambda x: x**3, backend="numpy")
    >>> cube(np.array([1.0, 2.0])), cube.backend
    (array([1., 8.]), 'numpy')
    """
    if backend is not None and backend not in BACKENDS:
        raise ValueError(f"backend={backend!r} is not available. Use one of {BACKENDS}, or None.")
    if f is None:
        return functools.partial(jit, backend=backend, check=check)
    if not callable(f):
        raise TypeError(f"ag.jit takes a function, not a {type(f).__name__}.")
    return Compiled(f, backend, check or os.environ.get("AUTOGRAD_CORE_CHECK_JIT") == "1")
