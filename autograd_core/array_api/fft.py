"""The standard's `fft` extension."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._numpy_api.tensor import Tensor, as_tensor
from ._creation import asarray
from ._naming import named
from ._types import DType

__all__ = """
    fft fftfreq fftn fftshift hfft ifft ifftn ifftshift ihfft irfft irfftn rfft rfftfreq rfftn
""".split()  # noqa: SIM905


def _along_one_axis(function: Any) -> Callable[..., Tensor]:
    def apply(
        x: Tensor, /, *, n: int | None = None, axis: int = -1, norm: str = "backward"
    ) -> Tensor:
        return function(as_tensor(x), n, axis, norm)

    return named(apply, function)


def _along_axes(function: Any) -> Callable[..., Tensor]:
    def apply(
        x: Tensor,
        /,
        *,
        s: Sequence[int] | None = None,
        axes: Sequence[int] | None = None,
        norm: str = "backward",
    ) -> Tensor:
        if s is not None and axes is None:  # SciPy passes this on, and means the last axes
            axes = range(-len(s), 0)
        return function(as_tensor(x), s, axes, norm)

    return named(apply, function)


def _frequencies(function: Any) -> Callable[..., Tensor]:
    def make(n: int, /, *, d: Any = 1.0, dtype: DType = None, device: str | None = None) -> Tensor:
        found = as_tensor(function(n)) / d if isinstance(d, Tensor) else function(n, d)
        return asarray(found, dtype=dtype, device=device)

    return named(make, function)


def _shift(function: Any) -> Callable[..., Tensor]:
    def apply(x: Tensor, /, *, axes: Any = None) -> Tensor:
        return function(as_tensor(x), axes)

    return named(apply, function)


fft, rfft, hfft = map(_along_one_axis, (np.fft.fft, np.fft.rfft, np.fft.hfft))
ifft, irfft, ihfft = map(_along_one_axis, (np.fft.ifft, np.fft.irfft, np.fft.ihfft))
fftn, rfftn = map(_along_axes, (np.fft.fftn, np.fft.rfftn))
ifftn, irfftn = map(_along_axes, (np.fft.ifftn, np.fft.irfftn))
fftfreq, rfftfreq = map(_frequencies, (np.fft.fftfreq, np.fft.rfftfreq))
fftshift, ifftshift = map(_shift, (np.fft.fftshift, np.fft.ifftshift))
