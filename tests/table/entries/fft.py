"""Fourier transforms."""

import numpy as np

from ..entry import op

ENTRIES = [
    op(np.fft.fft, "n M"),
    op(np.fft.ifft, "n m", 3, 0, norm="ortho"),
    op(np.fft.rfft, "N m", axis=0, norm="forward"),
    op(np.fft.irfft, "n 3"),
    op(np.fft.hfft, "N", 5),
    op(np.fft.ihfft, "N", 4),
    op(lambda a: (np.fft.fft2(a), np.fft.ifft2(a, (2, 3))), "N M"),
    op(lambda a: np.fft.irfft2(np.fft.rfft2(a) ** 2, a.shape), "N M"),
    op(lambda a: (np.fft.fftn(a, axes=(0, 0)), np.fft.ifftn(a)), "N M"),
    op(lambda a: np.fft.irfftn(np.fft.rfftn(a, (3, 4), (1, 0)), axes=(0, 1)), "N M"),
    op(lambda a: (np.fft.fftshift(a), np.fft.ifftshift(a, 1)), "n m"),
]
