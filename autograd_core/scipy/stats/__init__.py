"""`scipy.stats` with derivatives, by the parameters of a distribution as well as by its argument.

>>> import autograd_core as ag
>>> float(ag.grad(lambda mu: norm(mu, 2.0).logpdf(3.0))(1.0))
0.5
"""

import sys

import scipy.stats

from .._wrapping import scipys_own
from ._multivariate import dirichlet, multivariate_normal
from ._univariate import beta, binom, cauchy, chi2, expon, gamma, laplace, lognorm, norm, poisson, t

__getattr__, __dir__ = scipys_own(__name__)
__all__ = [
    "beta",
    "binom",
    "cauchy",
    "chi2",
    "dirichlet",
    "expon",
    "gamma",
    "laplace",
    "lognorm",
    "multivariate_normal",
    "norm",
    "poisson",
    "t",
]

# Programs for HIPS autograd import each distribution as a module.
sys.modules.update({f"{__name__}.{name}": globals()[name] for name in __all__})
__all__ += sorted({*scipy.stats.__all__} - {*__all__})
