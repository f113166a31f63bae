"""`numpy.linalg`, whose functions here also take lists of tensors."""

import numpy.linalg as _numpy

from ._names import names_of as _names_of

__getattr__, __dir__, __all__ = _names_of(_numpy, __name__)
