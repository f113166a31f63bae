"""`no_grad`."""

from __future__ import annotations

import functools
import inspect
import threading
from collections.abc import Callable, Generator
from typing import Any

from .._core import gradient_scopes, muting


class _OpenBlocks(threading.local):
    """A `no_grad` object can be entered again, and by several threads, so it keeps no state."""

    blocks: tuple[muting, ...] = ()


_open = _OpenBlocks()


class _NoGrad:
    def __enter__(self) -> None:
        _open.blocks += (muting(gradient_scopes()),)
        _open.blocks[-1].__enter__()

    def __exit__(self, *exception: object) -> None:
        _open.blocks[-1].__exit__()
        _open.blocks = _open.blocks[:-1]

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any, **kwargs: Any) -> Any:
            with self:
                return function(*args, **kwargs)

        def generate(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
            steps, sent = function(*args, **kwargs), None
            while True:
                try:
                    with self:  # but not while the caller has the item
                        item = steps.send(sent)
                except StopIteration as stop:
                    return stop.value
                sent = yield item

        return functools.wraps(function)(
            generate if inspect.isgeneratorfunction(function) else call
        )


def no_grad(function: Callable[..., Any] | None = None) -> Any:
    """Record no gradients in this thread. A context manager, and a decorator.

    A transform that starts inside the block still differentiates its own arguments.

    >>> import autograd_core as ag
    >>> w = ag.tensor([1.0, 2.0], requires_grad=True)
    >>> with ag.no_grad():
    ...     w -= 0.5
    >>> w.tolist(), w.is_leaf
    ([0.5, 1.5], True)
    """
    return _NoGrad() if function is None else _NoGrad()(function)
