"""`ag.jit`: finds the compiled form that fits a call, or makes one."""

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

from .._graph import LEAVES, state
from .._ir.tree import flatten, unflatten
from .._numpy_api.tensor import Tensor
from .arguments import Arguments, describe
from .checking import checked_call
from .choose_backend import BACKENDS, prepare
from .fast_call import MISFIT, Shortcut, no_shortcut, shortcut
from .guard import Guard, warn
from .launch import Launcher
from .trace import trace

MAX_KEPT = 64  # compiled forms of one function; the oldest is dropped
_WARN_AFTER = 16
_TURN_SECONDS = 0.1  # how long `repeat` stays in compiled code before Python gets a turn
_ONLY_ARRAYS = frozenset({np.ndarray})


class Compiled:
    """A function under `ag.jit`.

    `backend` is what the last call ran on, and `source` its generated code; None before a call.
    """

    def __init__(self, f: Callable[..., Any], backend: str | None, check: bool) -> None:
        functools.update_wrapper(self, f, updated=())
        self._function, self._wanted_backend, self._check = f, backend, check
        self._forms: dict[Any, list[Launcher]] = {}
        self._history: list[tuple[Any, Launcher]] = []
        self._outside: dict[int, Tensor] = {}
        self._compilations = 0
        self._compiling = threading.RLock()
        self._last: Launcher | None = None
        self._shortcuts: dict[Launcher, Shortcut] = {}
        self._again: Shortcut = no_shortcut  # that of the last launcher

    @property
    def backend(self) -> str | None:
        return None if self._last is None else self._last.executable.backend

    @property
    def source(self) -> str | None:
        return None if self._last is None else self._last.executable.source

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __deepcopy__(self, memo: dict[int, Any]) -> Compiled:
        return Compiled(deepcopy(self._function, memo), self._wanted_backend, self._check)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if state.transforms:
            return self._function(*args, **kwargs)
        if not kwargs and (result := self._again(args)) is not MISFIT:
            return result

        launcher = None if kwargs else self._for_plain_arrays(args)
        if launcher is not None and (result := launcher.call(args, args, 1)) is not MISFIT:
            self._expect_again(launcher, args)
            return result
        previous = self._last
        launcher, arguments = self._for_any_call(args, kwargs)
        if self._check:
            return checked_call(self._function, launcher, arguments)
        result = launcher.call(arguments.data, arguments.leaves, 1)
        is_plain = not kwargs and _ONLY_ARRAYS.issuperset(map(type, arguments.leaves))
        if launcher is previous and is_plain:
            self._expect_again(launcher, args)
        return result

    def _expect_again(self, launcher: Launcher, args: tuple[Any, ...]) -> None:
        again = self._shortcuts.get(launcher) or shortcut(launcher, flatten(args)[1])
        self._last, self._again, self._shortcuts[launcher] = launcher, again, again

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
            launcher, data, leaves = None if kwargs else self._for_plain_arrays(args), args, args
            if launcher is None or launcher.misfit():
                launcher, arguments = self._for_any_call(args, kwargs)
                data, leaves = tuple(arguments.data), tuple(arguments.leaves)
            self._last, self._again, started = launcher, no_shortcut, time.perf_counter()
            steps = min(times, launcher.steps_in_a_turn) if launcher.can_repeat else 1
            result = launcher.call(data, leaves, steps)
            each = max(time.perf_counter() - started, 1e-7) / steps
            launcher.steps_in_a_turn = max(int(_TURN_SECONDS / each), 1)
            times -= steps
        return result

    def _for_plain_arrays(self, args: tuple[Any, ...]) -> Launcher | None:
        """Arrays need no taking apart, which matters when the step itself takes a microsecond."""
        key: list[Any] = [LEAVES in state.muted]
        for arg in args:
            if type(arg) is not np.ndarray:
                return None
            key += arg.shape, arg.dtype
        for launcher in self._forms.get(tuple(key), ()):
            if launcher.guard.holds():
                return launcher
        return None

    def _for_any_call(self, args: Any, kwargs: Any) -> tuple[Launcher, Arguments]:
        while True:  # twice, if an argument turns out to be reached from outside as well
            arguments = describe(args, kwargs, self._outside)
            key = self._key(arguments, args, kwargs)
            launcher, reason = self._find(key)
            if launcher is None:
                with self._compiling:
                    launcher = self._find(key)[0] or self._compile(arguments, key, reason)
            if launcher is not None:
                self._last, self._again = launcher, no_shortcut
                return launcher, arguments

    def _key(self, arguments: Arguments, args: Any, kwargs: Any) -> Any:
        is_muted = LEAVES in state.muted
        if kwargs or self._check or not _ONLY_ARRAYS.issuperset(map(type, args)):
            return is_muted, arguments.key
        return is_muted, *(part for arg in args for part in (arg.shape, arg.dtype))

    def _find(self, key: Any) -> tuple[Launcher | None, str]:
        reasons: list[str] = []
        for launcher in self._forms.get(key, ()):
            reason = launcher.guard.change() or launcher.misfit()
            if reason is None:
                if reasons:  # try it first next time
                    others = [other for other in self._forms[key] if other is not launcher]
                    self._forms[key] = [launcher, *others]
                return launcher, ""
            reasons.append(reason)
        return None, reasons[0] if reasons else "a shape, a dtype or a static argument"

    def _compile(self, arguments: Arguments, key: Any, reason: str) -> Launcher | None:
        static = [x for x, at in zip(arguments.leaves, arguments.places, strict=True) if at is None]
        guard = Guard([self._function, *static])
        try:
            traced = trace(self._function, arguments)
        except BaseException:
            guard.undo()
            raise
        self._outside.update((id(use.tensor), use.tensor) for use in traced.values + traced.grads)
        args, kwargs = unflatten(arguments.structure, arguments.leaves)
        if describe(args, kwargs, self._outside).places != arguments.places:
            return None

        launcher = Launcher(traced, guard, any(isinstance(x, Tensor) for x in arguments.leaves))
        guard.settle(sum(v.data.nbytes for v in launcher.program.values if v.data is not None))
        is_kept = guard.is_repeatable and not traced.made_lasting_tensors
        launcher.can_repeat &= is_kept
        del traced
        launcher.executable = prepare(launcher.program, self._wanted_backend)
        if is_kept:
            self._keep(key, launcher)
        self._compilations += 1
        if self._compilations == _WARN_AFTER:
            warn(
                f"{getattr(self, '__name__', 'the function')} has been compiled {_WARN_AFTER} "
                f"times, most recently because {reason} changed. Pass what varies as a float or "
                "as an array of fixed shape, or keep it in a tensor"
            )
        return launcher

    def _keep(self, key: Any, launcher: Launcher) -> None:
        self._forms[key] = [launcher, *self._forms.get(key, ())]
        self._history.append((key, launcher))
        if len(self._history) > MAX_KEPT:
            old_key, oldest = self._history.pop(0)
            self._shortcuts.pop(oldest, None)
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
    eagerly and raises if the two differ, which finds outside values that were frozen.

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
