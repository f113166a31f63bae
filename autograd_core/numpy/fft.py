"""`numpy.fft`, whose functions here also take lists of tensors."""

import numpy.fft as _numpy

from ._names import names_of as _names_of

__getattr__, __dir__, __all__ = _names_of(_numpy, __name__)
