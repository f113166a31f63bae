"""float16 is for storing values. Its squares and sums overflow, so the work is done in float32."""

from __future__ import annotations

import numpy as np

from .._arguments import Data


def widened(x: Data) -> Data:
    """A float16 tensor as float32, and any other as it is.

    Whatever it is combined with is promoted too, so gradients are also summed in float32.
    """
    return x.astype(np.float32) if x.dtype.char == "e" else x
