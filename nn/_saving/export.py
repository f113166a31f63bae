"""A trained network as a C file."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import autograd_core as ag

from .._arguments import Data
from .._layers.modes import Modes
from .files import FilePath, file_path, write_atomically


def export_c(
    model: Callable[..., Any], example: Data, path: FilePath, name: str = "predict"
) -> None:
    """Write one C99 file, weights included, that computes `model` in evaluation mode.

    It defines `int predict(const float *input, float *output)`, for inputs of the shape and type of
    `example`, and needs only the C library.
    """
    path = file_path(path)
    with Modes([model]) as modes:
        modes.train(False)
        source = ag.to_c(model, example, name)
    write_atomically(path, source.encode())
