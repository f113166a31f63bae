"""Forward hooks: functions that see, and may replace, what goes into and out of a module."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any, Self, TypeAlias

import autograd_core as ag

Module: TypeAlias = Any  # module.py imports this file, so the class cannot be imported here


class Hook:
    """One registration. The function is wrapped so that, if it is a module, it is not a child."""

    def __init__(self, function: Callable[..., Any], is_before: bool, with_kwargs: bool) -> None:
        if not callable(function):
            raise TypeError(f"a hook must be a function, not a {type(function).__name__}.")
        self.function, self.is_before, self.with_kwargs = function, is_before, with_kwargs

    def __call__(self, module: Module, args: Any, kwargs: dict[str, Any], *output: Any) -> Any:
        function = ag.keep_effects(self.function, f"a forward hook of {type(module).__name__}")
        return function(module, args, *[kwargs] * self.with_kwargs, *output)


class RemovableHandle:
    """Removes a hook, at `remove()` or at the end of a `with` block."""

    def __init__(self, module: Module | None, hook: Hook) -> None:
        self._module: Any = (lambda: None) if module is None else weakref.ref(module)
        self._hook = hook

    def remove(self) -> None:
        """Remove the hook. A second call does nothing."""
        module = self._module()
        if module is not None and module._hooks_around_forward is not None:
            module._hooks_around_forward = tuple(
                hook for hook in module._hooks_around_forward if hook is not self._hook
            )
            if not module._hooks_around_forward:
                del module._hooks_around_forward

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()

    def __reduce__(self) -> tuple[Any, ...]:
        """A model may keep its handles, and those of its copy must remove the copy's hooks."""
        return RemovableHandle, (self._module(), self._hook)


def add_hook(module: Module, hook: Hook, prepend: bool = False) -> RemovableHandle:
    others = module._hooks_around_forward or ()
    module._hooks_around_forward = (hook, *others) if prepend else (*others, hook)
    return RemovableHandle(module, hook)


def call_with_hooks(module: Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    hooks = module._hooks_around_forward  # a hook may remove itself
    for hook in hooks:
        if hook.is_before and (new := hook(module, args, kwargs)) is not None:
            if not hook.with_kwargs:
                args = new if isinstance(new, tuple) else (new,)
            elif isinstance(new, tuple) and len(new) == 2 and isinstance(new[1], dict):
                args, kwargs = new
            else:
                raise TypeError(
                    f"a pre-hook of {type(module).__name__} returned a {type(new).__name__}. With "
                    "with_kwargs=True, return None or the pair (args, kwargs)."
                )
    output = module.forward(*args, **kwargs)
    for hook in hooks:
        if not hook.is_before and (new := hook(module, args, kwargs, output)) is not None:
            output = new
    return output
