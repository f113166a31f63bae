"""`np.fft` on tensors. A transform is linear, so NumPy's own gives its whole Jacobian."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autograd_core as ag

NORMS = [None, "backward", "ortho", "forward"]


def draw(shape, is_complex, seed=0):
    re, im = np.random.default_rng(seed).normal(size=(2, *shape))
    return re + 1j * im if is_complex else re


def check_linear(function, x):
    """The value and both derivatives of a linear function that takes arrays and tensors."""
    expected = function(x)
    found, pullback = ag.vjp(function, x)
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    assert_allclose(found, expected, atol=1e-12)

    g = draw(expected.shape, np.iscomplexobj(expected), 1)
    adjoint = np.zeros_like(x)
    for unit, place in itertools.product([1, 1j][: 1 + np.iscomplexobj(x)], np.ndindex(x.shape)):
        basis = np.zeros_like(x)
        basis[place] = unit
        adjoint[place] += unit * np.vdot(g, function(basis)).real
    assert_allclose(pullback(g)[0], adjoint, atol=1e-12)
    assert_allclose(ag.jvp(function, (x,), (x[::-1],))[1], function(x[::-1]), atol=1e-12)


@pytest.mark.parametrize("name", ["fft", "ifft", "rfft", "irfft", "hfft", "ihfft"])
def test_one_axis(name):
    function, norms = getattr(np.fft, name), itertools.cycle(NORMS)
    kinds = [False] if name in ("rfft", "ihfft") else [False, True]
    for n, axis, is_complex in itertools.product([None, 1, 2, 3, 4, 7, 10], [0, -1], kinds):
        settings = {"n": n, "axis": axis, "norm": NORMS[(n or 0) % 4] if axis else next(norms)}
        check_linear(lambda x, own=settings: function(x, **own), draw((3, 4), is_complex))


@pytest.mark.parametrize("name", ["fft", "ifft", "rfft", "irfft"])
def test_several_axes(name):
    x = draw((2, 3, 4), name != "rfft")
    check_linear(getattr(np.fft, f"{name}2"), x)
    for settings in [
        {},
        {"axes": (2, 0), "norm": "ortho"},
        {"axes": (-1, 1, 2)},
        {"s": (3, 5), "axes": (1, -2), "norm": "forward"},
        {"s": (-1, 2, 5), "axes": (0, 2, 1)},
    ]:
        check_linear(lambda x, own=settings: getattr(np.fft, f"{name}n")(x, **own), x)


@pytest.mark.parametrize("shift", [np.fft.fftshift, np.fft.ifftshift])
def test_shifts(shift):
    for axes in None, 0, (-1,), (0, 0, 1), ():
        check_linear(lambda x, axes=axes: shift(x, axes), draw((3, 4), True))


@pytest.mark.parametrize("dtype", ["?", "i1", "i8", "f2", "f4", "c8"])
def test_types_are_numpys(dtype):
    x = np.arange(5).astype(dtype)
    for function in np.fft.fft, np.fft.irfft, np.fft.hfft:
        np.testing.assert_array_equal(function(ag.tensor(x)).numpy(), function(x), strict=True)


def test_float32_has_a_float32_gradient():
    x = draw((7,), False).astype(np.float32)
    gradient = ag.grad(lambda x: np.sum(np.abs(np.fft.fft(x, norm="ortho")) ** 2))(x)
    assert gradient.dtype == np.float32
    assert_allclose(gradient, 2 * x, atol=1e-5)  # by Parseval's theorem


def test_out_by_name_and_by_position():
    def both(x):
        a, b = np.zeros_like(x, complex), np.zeros_like(x, complex)
        assert np.fft.fft(x, out=a) is a
        assert np.fft.ifftn(x, None, None, None, b) is b
        return a + 2 * b

    check_linear(both, draw((2, 3), False))


@pytest.mark.parametrize(
    "call",
    [
        lambda x: np.fft.fft(x, 0),
        lambda x: np.fft.fft(x, 2.5),
        lambda x: np.fft.ifft(x[:, :0]),
        lambda x: np.fft.irfft(x[:, :1]),
        lambda x: np.fft.fft(x, axis=2),
        lambda x: np.fft.fft(x[0, 0]),
        lambda x: np.fft.fft2(x[0]),
        lambda x: np.fft.hfft(x, norm="unit"),
        lambda x: np.fft.rfft(1j * x),
        lambda x: np.fft.fftn(x, (2,), (0, 1)),
        lambda x: np.fft.fftshift(x, 2),
        lambda x: np.fft.fft(x, out=np.zeros_like(x)),
        lambda x: np.fft.fft(x, out=np.zeros_like(x[0], complex)),
    ],
)
def test_errors_are_of_numpys_kind(call):
    x = np.ones((2, 3))
    with pytest.raises((TypeError, ValueError, IndexError)) as numpys:
        call(x)
    with pytest.raises(tuple({TypeError, ValueError, IndexError} & {*numpys.type.__mro__})):
        call(ag.tensor(x))


def test_what_numpy_deprecates_warns_at_the_users_line():
    x = draw((3, 4), False)
    with pytest.warns(DeprecationWarning, match="s without axes") as caught:
        found = np.fft.rfftn(ag.tensor(x), (5,))
    assert caught[0].filename == __file__
    assert_allclose(found.numpy(), np.fft.rfft(x, 5))
