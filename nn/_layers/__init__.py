"""`Module`, and the layers built on it. Old pickles look up the names below in this package."""

from .linear import Linear
from .sequential import MLP, Function, Sequential

__all__ = ["MLP", "Function", "Linear", "Sequential"]
