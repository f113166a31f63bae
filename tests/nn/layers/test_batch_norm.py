"""Batch normalization: PyTorch's numbers, and running figures under each transform."""

import copy
import pickle

import numpy as np
import pytest

import autograd_core as ag
import nn
from tests.nn.compare import check_gradients_and_jit, normal
from tests.nn.pytorch import check_like_pytorch

CASES = {
    "rows": ("BatchNorm1d", (37, 3), {}),
    "signals": ("BatchNorm1d", (1, 3, 5), {"momentum": None, "eps": 0.1}),
    "images": ("BatchNorm2d", (4, 3, 2, 5), {"momentum": 0.3}),
    "no weights": ("BatchNorm2d", (2, 3, 1, 1), {"affine": False}),
    "no bias": ("BatchNorm1d", (5, 3), {"bias": False}),
    "no figures": ("BatchNorm2d", (3, 3, 2, 2), {"track_running_stats": False}),
}


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("case", CASES)
def test_like_pytorch(request, case, training):
    name, shape, options = CASES[case]
    check_like_pytorch(
        request,
        lambda nn, dtype: getattr(nn, name)(3, **options, dtype=dtype).train(training),
        2 + normal(*shape),
        backend="c" if case in ("signals", "images") and training else None,
    )


def test_gradients_of_every_order():
    layer = nn.BatchNorm2d(2, track_running_stats=False, dtype=float)
    check_gradients_and_jit(layer, normal(18, 2, 2, 1))
    ag.testing.check_grads(layer, normal(3, 2, 2, 1), order=2)


def figures(layer):
    return [buffer.numpy() for buffer in layer.buffers()]


@pytest.mark.parametrize("compile", [lambda f: f, lambda f: ag.jit(f, "numpy")])
@pytest.mark.parametrize(
    "through",
    [
        lambda f, xs: sum(ag.checkpoint(f)(x) for x in xs),
        lambda f, xs: ag.scan(lambda total, x: (total + f(x), None), 0.0, xs)[0],
        lambda f, xs: ag.scan(lambda total, x: (total + f(x), None), 0.0, xs, checkpoint=True)[0],
    ],
)
@ag.no_grad
def test_each_batch_counts_once(through, compile):
    layer, xs = nn.BatchNorm1d(2, momentum=None, dtype=float), normal(3, 5, 2)

    def gradient(layer, through):
        return ag.grad(lambda xs: through(lambda x: (layer(x) ** 3).sum(), xs))

    plain = gradient(copy.deepcopy(layer), lambda f, xs: sum(map(f, xs)))(xs)
    np.testing.assert_allclose(compile(gradient(layer, through))(xs), plain, atol=1e-12)
    mean, variance, count = figures(layer)
    np.testing.assert_allclose(mean, xs.mean((0, 1)))
    np.testing.assert_allclose(variance, xs.var(1, ddof=1).mean(0))
    assert count == 3


@ag.no_grad
def test_vmap_refuses_to_track_and_maps_the_rest():
    layer, xs = nn.BatchNorm1d(2, dtype=float), normal(3, 5, 2)
    with pytest.raises((TypeError, ValueError), match="vmap"):
        ag.vmap(layer)(xs)
    np.testing.assert_equal(figures(layer), figures(nn.BatchNorm1d(2)))
    for other in (layer.eval(), nn.BatchNorm1d(2, track_running_stats=False, dtype=float)):
        np.testing.assert_allclose(ag.vmap(other)(xs), [other(x).numpy() for x in xs])


@pytest.mark.parametrize("shape", [(1, 2), (1, 2, 1), (0, 2)])
def test_too_few_values_change_nothing(shape):
    layer = nn.BatchNorm1d(2)
    with pytest.raises(ValueError, match=r"BatchNorm1d: .* value for each channel"):
        layer(np.ones(shape))
    np.testing.assert_equal(figures(layer), figures(nn.BatchNorm1d(2)))
    assert layer.eval()(np.ones(shape)).shape == shape


@pytest.mark.parametrize("outlier", [0, 1000])
def test_a_large_mean_leaves_the_variance_accurate(outlier):
    x = (10_000 + normal(200, 2, 3) / 10).astype(np.float32)
    x[0] += outlier
    layer = nn.BatchNorm1d(2, momentum=1)
    layer(x)
    np.testing.assert_allclose(layer.running_var, x.astype(float).var((0, 2), ddof=1), rtol=1e-5)


def test_float16_works_in_float32():
    layer, x = nn.BatchNorm1d(1, dtype=np.float16), np.tile([[100.0], [700.0]], (3000, 1))
    y = layer(x)
    assert y.dtype == layer.running_var.dtype == np.float16
    np.testing.assert_array_equal(y.numpy(), (x - 400) / 300)
    np.testing.assert_allclose(layer.running_var, 0.9 + 0.1 * x.var(ddof=1), rtol=1e-3)


def test_pickles_prints_and_resets():
    layer = nn.BatchNorm1d(2, momentum=None)
    layer(normal(4, 2))
    np.testing.assert_equal(figures(pickle.loads(pickle.dumps(layer))), figures(layer))
    assert repr(layer) == "BatchNorm1d(num_features=2, momentum=None)"
    layer.reset_running_stats()
    np.testing.assert_equal(figures(layer), figures(nn.BatchNorm1d(2)))


def test_bad_input():
    with pytest.raises(ValueError, match=r"takes \(batch, 3, height, width\).*moveaxis"):
        nn.BatchNorm2d(3)(np.ones((2, 5, 5, 3)))
    with pytest.raises(TypeError, match="complex"):
        nn.BatchNorm1d(1)(np.ones((2, 1), complex))
    with pytest.raises(ValueError, match="momentum"):
        nn.BatchNorm1d(1, momentum=2)
