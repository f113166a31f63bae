"""Gradient clipping."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

import autograd_core as ag

from ._arguments import setting
from ._distributed.data_parallel import averaged_gradients, shared_optimizers


def clip_grad_norm(
    params: Iterable[ag.Tensor] | ag.Tensor, max_norm: float | ag.Tensor, norm_type: float = 2.0
) -> ag.Tensor:
    """Scale all the gradients by one factor, so that their joint norm is at most `max_norm`.

    Call it between `backward` and `step`. It returns the norm before clipping, in float64. Under
    `DataParallel`, it clips the mean of the gradients of all the ranks.

    >>> w = ag.tensor([3.0, 4.0], requires_grad=True)
    >>> (w @ w / 2).backward()
    >>> clip_grad_norm([w], 1.0).item(), w.grad.numpy().round(3)
    (5.0, array([0.6, 0.8]))
    """
    found = [params] if isinstance(params, ag.Tensor) else list(params)
    if not found and isinstance(params, Iterator):
        warnings.warn(
            "clip_grad_norm got an empty or exhausted generator of parameters, and clips nothing. "
            "A generator can be read only once: pass list(model.parameters()).",
            RuntimeWarning,
            stacklevel=2,
        )
    if not all(isinstance(p, ag.Tensor) for p in found):
        raise TypeError("clip_grad_norm takes tensors. Pass model.parameters().")
    if not isinstance(max_norm, ag.Tensor) and max_norm != math.inf:  # a tensor may be traced
        max_norm = setting("max_norm", max_norm)
    if not norm_type > 0:
        raise ValueError(f"norm_type must be above 0, such as 2 or math.inf, not {norm_type}.")
    if not shared_optimizers:
        return _clip(found, max_norm, norm_type)
    with averaged_gradients(found):
        return _clip(found, max_norm, norm_type)


def _clip(found: list[ag.Tensor], max_norm: float | ag.Tensor, norm_type: float) -> ag.Tensor:
    with ag.no_grad():
        pairs = {id(p): (p, p.grad) for p in found if p.grad is not None and p.size}.values()
        # Use float64, since the gradients that most need clipping overflow float32 when squared.
        parts = [abs(g) if g.dtype.kind == "c" else g for _, g in pairs]
        norm = _norm([part.astype(np.float64) for part in parts], norm_type)
        factor = np.minimum(max_norm / (norm + 1e-6), 1.0)
        for p, g in pairs:
            p.grad = g * factor.astype(np.promote_types(g.dtype, np.float32))
    return norm


def _norm(parts: list[Any], order: float) -> Any:
    zero = ag.tensor(0.0)
    if order == math.inf:
        return np.stack([zero, *(abs(part).max() for part in parts)]).max()
    if order == 2:
        return np.sqrt(sum((np.square(part).sum() for part in parts), zero))
    return sum(((abs(part) ** order).sum() for part in parts), zero) ** (1 / order)
