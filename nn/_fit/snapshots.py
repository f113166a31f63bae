"""Copies of the weights that `fit` can go back to, and a check for state that they miss."""

from __future__ import annotations

import math
import zlib
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

import autograd_core as ag

from .._layers.module import Module
from .._layers.parameter import Stored
from .progress import warn


class Snapshot:
    """Copies of tensors. Keeping `detach()`es would stop compiled code from reusing its buffers."""

    def __init__(self, tensors: Iterable[ag.Tensor]) -> None:
        self._copies = [(tensor, tensor.numpy()) for tensor in tensors]

    def restore(self) -> None:
        with ag.no_grad():
            for tensor, values in self._copies:
                tensor[...] = values

    def overflowed_since(self, earlier: Snapshot) -> bool:
        """Whether a number that was finite in `earlier` is now infinite or NaN."""
        return any(
            (np.isfinite(before) > np.isfinite(now)).any()
            for (_, now), (_, before) in zip(self._copies, earlier._copies, strict=True)
            if not math.isfinite(np.vdot(now, now).real)  # a quick test that most tensors pass
        )


class BestWeights:
    """The weights after the best epoch so far."""

    def __init__(self, tensors: list[ag.Tensor]) -> None:
        self._tensors = tensors
        self._values: dict[str, Any] = {}

    def keep(self) -> None:
        self._values = {str(i): tensor.numpy() for i, tensor in enumerate(self._tensors)}

    def extend(self, tensors: list[ag.Tensor]) -> None:
        """Follow a longer list. The new tensors have not been trained since the best epoch."""
        added = range(len(self._tensors), len(tensors)) if self._values else ()
        self._values |= {str(i): tensors[i].numpy() for i in added}
        self._tensors = tensors

    def restore(self) -> None:
        with ag.no_grad():
            for key, values in self._values.items():
                self._tensors[int(key)][...] = values

    def state_dict(self) -> dict[str, Any]:
        return self._values

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        shapes = {str(i): tensor.shape for i, tensor in enumerate(self._tensors)}
        if state and {key: np.shape(values) for key, values in state.items()} != shapes:
            raise ValueError("these are not the weights of this model and optimizer.")
        self._values = dict(state)


class UnsavedState:
    """Watches the arrays in modules that are neither parameters nor buffers, so are not saved."""

    def __init__(self, roots: Iterable[Module]) -> None:
        self._before = [
            (module, name, _checksum(value))
            for root in roots
            for module in root.modules()
            for name, value in vars(module).items()
            if isinstance(value, np.ndarray | ag.Tensor) and not isinstance(value, Stored)
        ]

    def warn_of_changes(self) -> None:
        for module, name, checksum in self._before:
            if _checksum(getattr(module, name, None)) != checksum:
                warn(
                    f"{type(module).__name__}.{name} changes in training, but checkpoints and "
                    "early stopping do not keep it. If the model needs it, make it an nn.Buffer."
                )


def _checksum(value: Any) -> int:
    array = np.asarray(value.detach() if isinstance(value, ag.Tensor) else value)
    return zlib.crc32(array.tobytes())
