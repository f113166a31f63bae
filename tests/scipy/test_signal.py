"""`scipy.signal` on tensors, against SciPy's own values and finite differences."""

import itertools
import tracemalloc

import numpy as np
import pytest
import scipy.signal
from numpy.testing import assert_allclose

import autograd_core as ag
from autograd_core.scipy import signal

MODES = ("full", "same", "valid")
rng = np.random.default_rng(0)


def sample(shape, dtype=float):
    x = 3 * rng.normal(size=shape)
    return np.asarray(x + 1j * rng.normal(size=shape) if np.dtype(dtype).kind == "c" else x, dtype)


def agrees(name, *args, **options):
    """With SciPy, also in what it refuses."""
    tensors = [ag.tensor(x) for x in args]
    try:
        expected = getattr(scipy.signal, name)(*args, **options)
    except ValueError:
        with pytest.raises(ValueError, match=name):
            getattr(signal, name)(*tensors, **options)
        return
    found = getattr(signal, name)(*tensors, **options)
    for a, b in zip(*(x if type(x) is tuple else [x] for x in (found, expected)), strict=True):
        tol = 2e-4 if b.dtype.char in "fF" else 1e-11
        assert_allclose(a.numpy(), b, tol, tol, strict=True, err_msg=f"{name} {options}")


SHAPES = [
    ((), ()),
    ((7,), (4,)),
    ((3,), (8,)),
    ((5, 4), (2, 3)),
    ((2, 3), (4, 6)),
    ((2, 5), (4, 1)),
]
SHAPES += [((3, 4, 5), (2, 1, 4)), ((3,), (2, 2))]
DTYPES = [("f8", "f8"), ("f4", "f4"), ("i8", "i8"), ("c16", "c16"), ("f4", "c8"), ("i8", "f8")]


@pytest.mark.parametrize("name", ["convolve", "correlate"])
def test_convolutions_in_n_dimensions(name):
    for shapes, mode, method in itertools.product(SHAPES, MODES, ["auto", "direct", "fft"]):
        for dtypes in DTYPES if shapes == SHAPES[3] else DTYPES[3:4]:
            agrees(name, *map(sample, shapes, dtypes), mode=mode, method=method)
    agrees(name, sample(5) > 0, sample(2) > 0)
    agrees(name, sample((70, 80)), sample((20, 30)), mode="same")
    agrees(name, sample((60, 70)), sample((7, 9)), method="direct")
    agrees(name, sample(500), sample(40), method="direct")


def test_fftconvolve():
    for shapes, mode in itertools.product([*SHAPES, ((0,), (2,))], MODES):
        agrees("fftconvolve", *map(sample, shapes), mode=mode)
    for shape, axes, mode in itertools.product([(3, 4), (1, 9), (2, 2)], [1, [-1], (1, 0)], MODES):
        agrees("fftconvolve", sample((3, 6)), sample(shape, "c16"), mode=mode, axes=axes)
        agrees("fftconvolve", sample(shape, "f4"), sample((3, 6), "f4"), mode=mode, axes=axes)


@pytest.mark.parametrize("name", ["convolve2d", "correlate2d"])
def test_boundaries_of_images(name):
    for shapes, mode, boundary in itertools.product(SHAPES[2:6], MODES, ["fill", "wrap", "symm"]):
        agrees(name, *map(sample, shapes, DTYPES[3]), mode=mode, boundary=boundary, fillvalue=1.5)
    for dtypes in DTYPES:
        agrees(name, *map(sample, SHAPES[3], dtypes), fillvalue=2)
    agrees(name, sample((3, 3), "i8"), sample((2, 2)), fillvalue=0.5)
    agrees(name, sample((3, 3)), sample((2, 2), "c16"), fillvalue=1j)


def test_lfilter():
    for nb, na, length, axis in itertools.product([1, 2, 4], [1, 3], [1, 2, 9], [0, -1]):
        dtype = ["f8", "f4", "c16"][(nb + length) % 3]
        b, a = sample(nb, dtype), sample(na, dtype) / 9 + np.eye(na, dtype=dtype)[0] * 2
        x = np.moveaxis(sample((length, 3), dtype), 0, axis)
        zi = np.moveaxis(sample((max(na, nb) - 1, 1 + 2 * (axis < 0)), dtype), 0, axis)
        agrees("lfilter", b, a, x, axis=axis)
        agrees("lfilter", b, a, x, axis=axis, zi=zi)
    agrees("lfilter", [1, 2], [2.0, 1], [1, 2, 3])
    agrees("lfilter", 2.0, 4.0, sample(3))
    agrees("lfilter", *scipy.signal.butter(4, 0.2), sample(2000))
    agrees("lfilter", [1.0], [0.0, 1.0], sample(3))
    agrees("lfilter", [1.0], [1.0, 1.0], sample(3), zi=np.ones(2))
    agrees("lfilter", np.ones((2, 2)), [1.0], sample(3))


@pytest.mark.parametrize("method", ["direct", "fft"])
def test_axes_and_dot_axes(method):
    a, v = sample((2, 5, 3, 4)), sample((3, 2, 3, 3))
    for mode, (x, y) in itertools.product(MODES, [(a, v), (a[:, :2, :, :2], v)]):
        found = signal.convolve(x, y, mode, method, axes=([1, 3], [3, 0]), dot_axes=([2], [-2]))
        assert type(found) is np.ndarray and found.shape[:2] == (2, 2)
        for i, j in np.ndindex(2, 2):
            terms = [scipy.signal.convolve(x[i, :, c], y[:, j, c].T, mode) for c in range(3)]
            assert_allclose(found[i, j], sum(terms), atol=1e-11)
    found = signal.convolve(a, v, axes=([], []), dot_axes=([2], [0]), method=method)
    assert_allclose(found, np.tensordot(a, v, ([2], [0])))
    for options in ({"axes": [1]}, {"axes": ([0], [0]), "dot_axes": ([1], [1])}, {"mode": "x"}):
        with pytest.raises(ValueError, match="convolve"):
            signal.convolve(ag.tensor(a), v, **options)


def everything(x, v, a):
    network = {"axes": ([2], [1]), "dot_axes": ([1], [0])}
    results = [
        signal.convolve2d(x, v, "same", fillvalue=a[1]),
        signal.correlate(v, x),
        signal.convolve(x.reshape(2, 2, -1), v, "valid", **network),
        signal.convolve(x, v, axes=([], []), dot_axes=([], [])),
        *signal.lfilter(v[0], a, x, zi=v[1:, :2]),
    ]
    return sum(np.sum(abs(np.sin(y / 50 + 1)) ** 2) for y in results)


@pytest.mark.parametrize("dtype", [float, complex])
def test_derivatives_agree_with_differences(dtype):
    args = sample((4, 5), dtype), sample((2, 3), dtype), sample(3, dtype) / 9 + [2, 0, 0]
    steps = [sample(x.shape, dtype) for x in args]
    both = ag.value_and_grad(everything, (0, 1, 2))
    (_, gradient), (slope, curvature) = ag.jvp(both, args, steps)
    up, down = (both(*(x + h * d for x, d in zip(args, steps, strict=True))) for h in (1e-6, -1e-6))
    assert_allclose(
        [slope, sum(map(np.vdot, gradient, steps)).real], (up[0] - down[0]) / 2e-6, 1e-6
    )
    for found, high, low in zip(curvature, up[1], down[1], strict=True):
        assert_allclose(found, (high - low) / 2e-6, 1e-5, 1e-6)


@pytest.mark.parametrize("axes", [(0, 0, 0), (0, None, None), (None, 0, None)])
def test_batches(axes):
    batches = sample((2, 4, 5)), sample((2, 2, 3)), sample((2, 3)) / 9 + [2, 0, 0]
    gradient = ag.grad(everything, (0, 1, 2))
    args = [x[1] if axis is None else x for x, axis in zip(batches, axes, strict=True)]
    found = ag.vmap(gradient, axes)(*args)
    for a, b in zip(found, gradient(*(x[1] for x in batches)), strict=True):
        assert_allclose(a[1], b, 1e-9, 1e-11)


@pytest.mark.compiled
def test_batched_and_compiled():
    batches = sample((2, 4, 43)), sample((2, 2, 3)), sample((2, 3)) / 9 + [2, 0, 0]
    gradient = ag.grad(everything, (0, 1, 2))
    for axes, backend in [((0, 0, 0), "c"), ((0, None, None), "numpy"), ((None, 0, None), "numpy")]:
        args = [x[0] if axis is None else x for x, axis in zip(batches, axes, strict=True)]
        found = ag.jit(ag.vmap(gradient, axes), backend)(*args)
        expected = gradient(*(x[int(axis == 0)] for x, axis in zip(batches, axes, strict=True)))
        for a, b in zip(found, expected, strict=True):
            assert_allclose(a[1], b, 1e-9, 1e-11)


@pytest.mark.compiled
def test_compiled():
    """These lengths leave a whole block, a small one and a rest for the C code."""

    def f(module, x, v, wide):
        pairs = [module.convolve(x, y, "valid", "direct") for y in (v, wide)]
        return *pairs, module.lfilter([1.0, 2.0], v[0] / 9 + [2, 0, 0], x)

    args = sample((3, 45)), sample((2, 3)), sample((2, 43))
    found = ag.jit(lambda *args: f(signal, *args), backend="c")(*args)
    for a, b in zip(found, f(scipy.signal, *args), strict=True):
        assert_allclose(a, b, 1e-11, 1e-11)

    def channels(x, v):
        return signal.convolve(x, v, axes=([3], [3]), dot_axes=([1], [0]))

    args = sample((2, 2, 3, 2, 5), "f4"), sample((2, 3, 2, 1, 2), "f4")
    assert_allclose(
        ag.jit(ag.vmap(channels), "c")(*args)[1], channels(args[0][1], args[1][1]), 0, 1e-4
    )


def test_memory_does_not_follow_signal_times_kernel():
    image, kernel = sample((150, 150)), sample((20, 20))
    tracemalloc.start()
    ag.grad(lambda *args: signal.convolve2d(*args).sum(), (0, 1))(image, kernel)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 25 * image.nbytes  # the windows would take 400
