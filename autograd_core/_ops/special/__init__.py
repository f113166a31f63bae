"""The ufuncs of `scipy.special`. This package loads when one of them first meets a tensor."""

from . import bessel, exponential, gamma, incomplete, normal  # noqa: F401
