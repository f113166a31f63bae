"""`Tensor`, and NumPy's functions on it, each written as a composition of primitives."""

import functools
from importlib import import_module

from .dispatch import RULES
from .fast_apply import ufunc_rule


@functools.cache
def load_rules(with_scipy: bool = False) -> None:
    """Fill the dispatch table by importing every module here. A new one needs no other edit.

    This waits until a rule is first needed, so that importing the library stays quick.
    """
    import pkgutil

    from .._ops import arithmetic, elementwise, logic, transcendental  # noqa: F401

    if with_scipy:
        from .._ops import special  # noqa: F401
    for function, op in elementwise.UFUNCS.items():
        RULES.setdefault(function, ufunc_rule(function, op))
    for module in pkgutil.iter_modules(__path__):
        import_module(f".{module.name}", __name__)


RULES.load = load_rules
