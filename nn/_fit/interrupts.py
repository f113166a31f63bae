"""Delays Ctrl-C at the points where it would leave the engine in the wrong mode."""

from __future__ import annotations

import _thread
import contextlib
import signal
import threading
from collections.abc import Iterator
from types import FrameType

_RETRY_SECONDS = 0.001


@contextlib.contextmanager
def safe_interrupts() -> Iterator[None]:
    """Defer an interrupt in `__enter__` or `__exit__`, where it could leave `no_grad` in force."""
    is_ours = (
        threading.current_thread() is threading.main_thread()
        and signal.getsignal(signal.SIGINT) is signal.default_int_handler
    )
    try:
        if is_ours:
            signal.signal(signal.SIGINT, _interrupt)
        yield
    finally:
        if is_ours:
            signal.signal(signal.SIGINT, signal.default_int_handler)


def _interrupt(number: int, frame: FrameType | None) -> None:
    while frame is not None:
        is_library = frame.f_globals.get("__name__", "").startswith(("autograd_core.", "nn."))
        if is_library and frame.f_code.co_name in ("__enter__", "__exit__"):
            threading.Timer(_RETRY_SECONDS, _thread.interrupt_main).start()
            return
        frame = frame.f_back
    raise KeyboardInterrupt
