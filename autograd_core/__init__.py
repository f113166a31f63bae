"""Reverse-mode automatic differentiation for plain NumPy code.

>>> import numpy as np, autograd_core as ag
>>> x = ag.tensor(2.0, requires_grad=True)
>>> (np.sin(x) * x).backward()
>>> f"{x.grad:.4f}"
'0.0770'
"""

import sys
from importlib import import_module
from types import ModuleType

import lazy_loader

__version__ = "0.1.0"

# The public names are listed in __init__.pyi, and each is imported when it is first used.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

# Pickles name the module that defined each class and function when they were written.
_former = sys.modules[f"{__name__}._tensor"] = ModuleType(f"{__name__}._tensor")
_former.__getattr__ = lambda name: getattr(import_module(f"{__name__}._numpy_api.tensor"), name)
_FORMER_MODULES = (
    *("_call_out", "_functions", "_labels", "_no_grad", "_training"),
    *("_compiler.c.export", "_compiler.jit", "_explain.explain"),
)
sys.modules.update({f"{__name__}.{name}": sys.modules[__name__] for name in _FORMER_MODULES})
