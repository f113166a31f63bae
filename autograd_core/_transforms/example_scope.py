"""The scope of a `vmap`, which `backward` and random draws must know about."""

from .._core import Array
from .._ir.tracing import TracingScope


class ExampleScope(TracingScope):
    """It numbers the examples, so that each can draw its own random values."""

    def __init__(self, count: int) -> None:
        super().__init__("vmap", has_data=count > 0)
        self.count = count
        self.number: Array = None  # a mapped uint64 scalar, set by vmap

    def check_backward(self) -> None:
        raise TypeError("backward cannot run under ag.vmap. Use ag.vmap(ag.grad(f)).")
