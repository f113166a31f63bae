"""Layers, losses and data sets: a tiny neural-network framework on `autograd_core`.

>>> import nn
>>> model = nn.MLP([2, 8, 3])
>>> loss = nn.cross_entropy(model([[0.5, -1.0], [2.0, 0.0]]), [0, 2])
>>> loss.backward()
>>> model[0].weight.grad.shape
(8, 2)
"""

import lazy_loader

from . import _moved  # noqa: F401  (lets old pickles open)

# The public names are listed in __init__.pyi. Each is imported when it is first used.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
