"""`autograd_core.scipy.fft`, against SciPy's own values and the Jacobians that those give."""

import inspect
import itertools

import numpy as np
import pytest
import scipy.fft
from numpy.testing import assert_allclose

import autograd_core as ag
from autograd_core.scipy import fft

from ..numpy_api.test_fft import NORMS, check_linear, draw

FOURIER = ["fft", "ifft", "rfft", "irfft", "hfft", "ihfft"]
TRIGONOMETRIC = ["dct", "idct", "dst", "idst"]


def check(name, x, *args, **options):
    """On an array, ours is SciPy's own function."""
    check_linear(lambda x: getattr(fft, name)(x, *args, **options), x)


@pytest.mark.parametrize("name", FOURIER)
def test_fourier_transforms(name):
    x = draw((2, 3, 3), name not in ("rfft", "ihfft"))
    check(name, x, 5, 1, "ortho", workers=2)
    check(f"{name}2", x, norm="forward")
    check(f"{name}n", x)
    check(f"{name}n", x, (3, -1))
    check(f"{name}n", x, 4, 0)


@pytest.mark.parametrize("name", TRIGONOMETRIC)
@pytest.mark.parametrize("type", [1, 2, 3, 4])
def test_cosine_and_sine_transforms(name, type):
    for norm, orthogonalize in itertools.product(NORMS[1:], [None, False, True]):
        check(name, draw((5,), False), type, norm=norm, orthogonalize=orthogonalize)
    for n in 1 + (type == 1), 4, 7:
        check(name, draw((4, 2), False), type, n, 0)
    check(name, draw((2,), True), type, norm="ortho")
    check(f"{name}n", draw((2, 2, 3), False), type, (4, 2), (2, 0), "ortho")


@pytest.mark.parametrize("dtype", ["i4", "f2", "f4", "c8"])
def test_types_are_scipys(dtype):
    x = np.arange(6).astype(dtype)
    for function in fft.ifft, fft.irfft, fft.dct, fft.idct, fft.dstn:
        assert_allclose(function(ag.tensor(x)).numpy(), function(x), atol=1e-5, strict=True)


def test_parameters_are_scipys():
    names = [kind + end for kind in FOURIER for end in ("", "2", "n")]
    for name in names + [kind + end for kind in TRIGONOMETRIC for end in ("", "n")]:
        ours, theirs = (inspect.signature(getattr(x, name)).parameters for x in (fft, scipy.fft))
        assert [(x.name, x.default) for x in ours.values()] == [
            (x.name, x.default) for x in theirs.values()
        ]
    assert fft.next_fast_len is scipy.fft.next_fast_len


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: fft.dct(x, 5), ValueError, "dct: type must be"),
        (lambda x: fft.idct(x, 1, 1), ValueError, "idct of type 1 needs more points"),
        (lambda x: fft.dst(x, 1, 0), ValueError, "dst of type 1 needs more points"),
        (lambda x: fft.dct(x, norm="unit"), ValueError, "dct: norm must be"),
        (lambda x: fft.dct(1j * x, orthogonalize=True), ValueError, "orthogonalize"),
        (lambda x: fft.fftn(x, axes=(0, -2)), ValueError, "repeated axis .*fftn"),
        (lambda x: fft.fftn(x, (2, 2), 0), ValueError, "fftn: s has 2 lengths"),
        (lambda x: fft.rfft(1j * x), TypeError, "scipy.fft.rfft takes real"),
        (lambda x: fft.fft(x, plan=1), NotImplementedError, "plan"),
    ],
)
def test_errors_name_the_call(call, error, message):
    with pytest.raises(error, match=message):
        call(ag.tensor(np.ones((2, 3))))
