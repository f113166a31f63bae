"""NumPy, with the idioms that it gives no hook for.

Makers such as `array`, `zeros` and `r_` give tensors, and functions take lists of tensors:

>>> import autograd_core as ag, autograd_core.numpy as np
>>> float(ag.grad(lambda x: np.mean([x, np.array([x, 1]).dot([x, x])]))(2.0))
3.0

Types, constants and `random` are NumPy's own.
"""

import sys as _sys

import numpy as _numpy

from ._names import names_of as _names_of

__getattr__, __dir__, __all__ = _names_of(_numpy, __name__)

_sys.modules[f"{__name__}.random"] = _numpy.random  # for `import autograd_core.numpy.random`
