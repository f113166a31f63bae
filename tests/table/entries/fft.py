"""Fourier transforms. They share one primitive, and tests/numpy_api/test_fft.py has the details."""

from numpy import fft

from ..entry import op

ENTRIES = [
    op(lambda a: fft.ifft(fft.fft(a) ** 2, 3, 0, "ortho"), "n M"),
    op(lambda a: fft.ihfft(fft.hfft(fft.irfft(a, axis=0), 3)), "3 N"),
    op(fft.rfft, "N m", axis=0, norm="forward"),
    op(lambda a: fft.ifftn(fft.fftn(fft.ifft2(fft.fft2(a)), axes=[0]), axes=[1]), "2 2"),
    op(lambda a: fft.irfftn(fft.rfftn(fft.irfft2(fft.rfft2(a)))), "2 2"),
    op(lambda a: (fft.fftshift(a), fft.ifftshift(a, 1)), "n m"),
]
