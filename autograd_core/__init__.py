"""Reverse-mode automatic differentiation for plain NumPy code.

>>> import numpy as np, autograd_core as ag
>>> x = ag.tensor(2.0, requires_grad=True)
>>> (np.sin(x) * x).backward()
>>> f"{x.grad:.4f}"
'0.0770'
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ._numpy_api.tensor import Tensor, as_tensor, tensor  # isort: skip  (the heart loads first)

from . import random
from ._numpy_api.labels import cluster, composite
from ._numpy_api.network import affine, softmax_loss, update
from ._numpy_api.stable_functions import (
    check_range,
    log_softmax,
    logsumexp,
    relu,
    sigmoid,
    softmax,
    softplus,
    stop_gradient,
)
from ._transforms.grad import grad, value_and_grad, vjp
from ._transforms.no_grad import no_grad
from .random import seed

if TYPE_CHECKING:
    from . import testing
    from ._compiler.backends.c.export import to_c
    from ._debug import explain_nan
    from ._jit.compiled import jit
    from ._transforms.call_out import call_out
    from ._transforms.custom import custom_vjp
    from ._transforms.jacobian import hessian, jacobian
    from ._transforms.jvp import jvp
    from ._transforms.vmap import vmap
    from ._viz.drawing import draw
    from ._viz.stepper import step_through

# These load on first use, so that importing the library stays quick.
_LAZY = {
    "call_out": "._transforms.call_out",
    "custom_vjp": "._transforms.custom",
    "draw": "._viz.drawing",
    "explain_nan": "._debug",
    "hessian": "._transforms.jacobian",
    "jacobian": "._transforms.jacobian",
    "jit": "._jit.compiled",
    "jvp": "._transforms.jvp",
    "step_through": "._viz.stepper",
    "to_c": "._compiler.backends.c.export",
    "vmap": "._transforms.vmap",
}

__version__ = "0.1.0"

__all__ = [
    "Tensor",
    "affine",
    "as_tensor",
    "call_out",
    "check_range",
    "cluster",
    "composite",
    "custom_vjp",
    "draw",
    "explain_nan",
    "grad",
    "hessian",
    "jacobian",
    "jit",
    "jvp",
    "log_softmax",
    "logsumexp",
    "no_grad",
    "random",
    "relu",
    "seed",
    "sigmoid",
    "softmax",
    "softmax_loss",
    "softplus",
    "step_through",
    "stop_gradient",
    "tensor",
    "testing",
    "to_c",
    "update",
    "value_and_grad",
    "vjp",
    "vmap",
]


def __getattr__(name: str) -> Any:
    if name == "testing":
        return import_module(".testing", __name__)
    if name not in _LAZY:
        raise AttributeError(f"module 'autograd_core' has no attribute {name!r}")
    globals()[name] = found = getattr(import_module(_LAZY[name], __name__), name)
    return found


def __dir__() -> list[str]:
    return __all__
