"""SciPy's functions with derivatives. Any other name or submodule here is SciPy's own.

>>> import autograd_core.scipy as scipy
>>> scipy.optimize.__name__
'scipy.optimize'
"""

import sys
from importlib import import_module
from typing import Any

try:
    import scipy as _scipy
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        'autograd_core.scipy needs SciPy. Install it with: pip install "autograd-core[scipy]"',
        name=error.name,
    ) from error

from ._wrapping import SubmoduleFinder

sys.meta_path.insert(0, SubmoduleFinder())


def __getattr__(name: str) -> Any:
    if name in _scipy.submodules:
        return import_module(f"{__name__}.{name}")
    return getattr(_scipy, name)


def __dir__() -> list[str]:
    return dir(_scipy)
