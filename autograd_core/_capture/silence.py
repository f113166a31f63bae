"""Keeps a run of the user's code that the user did not ask for from printing."""

import contextlib
import sys
import threading
from collections.abc import Iterator
from typing import Any

import numpy as np


class _Muted:
    """A stream that passes on all that is written to it, except by one thread."""

    def __init__(self, stream: Any) -> None:
        self.stream = stream
        self.thread: int | None = threading.get_ident()

    def write(self, text: str) -> int:
        return len(text) if threading.get_ident() == self.thread else self.stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)


@contextlib.contextmanager
def unnoticed() -> Iterator[None]:
    """Keep a trace that the user did not ask for from printing."""
    sys.stdout = muted = _Muted(sys.stdout)
    try:
        with np.errstate(all="ignore"):
            yield
    finally:
        muted.thread = None
        if sys.stdout is muted:  # another thread may have put its own stream in front
            sys.stdout = muted.stream
