"""Check derivatives against finite differences: your own rules, whole functions, or modules.

`check_grads` needs only NumPy, as does `check_exercise`, which checks a student's answer in a
notebook. `search_grads` and the strategies need Hypothesis, which comes with
`pip install "autograd-core[testing]"`.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ._check import GradientError, NothingChecked, check_grads
from ._exercise import check_exercise

if TYPE_CHECKING:
    from . import strategies
    from ._search import search_grads
    from .strategies import Graph, arrays, broadcastable_shapes, graphs, indices, shapes, tensors

__all__ = [
    "GradientError",
    "Graph",
    "NothingChecked",
    "arrays",
    "broadcastable_shapes",
    "check_exercise",
    "check_grads",
    "graphs",
    "indices",
    "search_grads",
    "shapes",
    "strategies",
    "tensors",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'autograd_core.testing' has no attribute {name!r}")
    try:
        module = import_module("._search" if name == "search_grads" else ".strategies", __name__)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f'ag.testing.{name} needs Hypothesis: pip install "autograd-core[testing]".',
            name=error.name,
        ) from error
    return module if name == "strategies" else getattr(module, name)


def __dir__() -> list[str]:
    return __all__
