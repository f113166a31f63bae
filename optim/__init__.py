"""Update rules for gradient descent. Their numbers equal PyTorch's.

>>> import autograd_core as ag, optim
>>> w = ag.tensor(3.0, requires_grad=True)
>>> opt = optim.SGD([w], lr=0.25)
>>> (w**2).backward()
>>> opt.step()
>>> w.item()
1.5
"""

from . import _moved  # noqa: F401  (lets old pickles open)
from ._clipping import clip_grad_norm
from ._distributed import launcher as _launcher
from ._distributed.data_parallel import DataParallel
from ._distributed.group import ProcessGroup
from ._optimizer import Optimizer
from ._rules import SGD, Adam, AdamW, RMSprop
from ._schedules import (
    CosineAnnealingLR,
    ExponentialLR,
    LambdaLR,
    LinearLR,
    MultiStepLR,
    ReduceLROnPlateau,
    Schedule,
    StepLR,
)

__all__ = [
    "SGD",
    "Adam",
    "AdamW",
    "CosineAnnealingLR",
    "DataParallel",
    "ExponentialLR",
    "LambdaLR",
    "LinearLR",
    "MultiStepLR",
    "Optimizer",
    "ProcessGroup",
    "RMSprop",
    "ReduceLROnPlateau",
    "Schedule",
    "StepLR",
    "clip_grad_norm",
]

_launcher.prepare()
