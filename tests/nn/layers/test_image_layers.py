import numpy as np
import pytest
from scipy import ndimage, signal

import autograd_core as ag
import nn

from ..compare import check_gradients_and_jit, normal

F64 = {"dtype": np.float64}


@pytest.mark.parametrize(
    ("stride", "padding", "dilation", "groups"),
    [((1, 1), (0, 0), (1, 1), 1), ((2, 3), (1, 2), (1, 1), 2), ((1, 2), (2, 0), (2, 3), 4)],
)
def test_convolution_is_scipys_correlation(stride, padding, dilation, groups):
    layer, x = nn.Conv2d(4, 8, (3, 2), stride, padding, dilation, groups, **F64), normal(2, 4, 7, 8)
    padded = np.pad(x, [(0, 0), (0, 0), *((p, p) for p in padding)])
    spread = np.zeros((8, 4 // groups, 2 * dilation[0] + 1, dilation[1] + 1))
    spread[..., :: dilation[0], :: dilation[1]] = layer.weight.numpy()
    y = layer(x).numpy()
    for n, out in np.ndindex(2, 8):
        seen = np.split(padded[n], groups)[out // (8 // groups)]
        full = signal.correlate(seen, spread[out], "valid")[0] + layer.bias[out].item()
        np.testing.assert_allclose(y[n, out], full[:: stride[0], :: stride[1]], atol=1e-12)
    np.testing.assert_allclose(layer(x[0]).numpy(), y[0], atol=1e-12)


@pytest.mark.parametrize(
    ("ours", "scipys"),
    [("zeros", "constant"), ("reflect", "mirror"), ("replicate", "nearest"), ("circular", "wrap")],
)
def test_same_padding_puts_an_odd_extra_last(ours, scipys):
    layer = nn.Conv2d(1, 1, (3, 4), padding="same", bias=False, padding_mode=ours, **F64)
    x = normal(5, 6)
    wanted = ndimage.correlate(x, layer.weight.numpy()[0, 0], mode=scipys, origin=(0, -1))
    np.testing.assert_allclose(layer(x[None]).numpy()[0], wanted, atol=1e-12)


def test_local_filters_and_their_transpose():
    layer, x = nn.LocallyConnected2d(2, 3, (7, 5), 3, stride=2, **F64), normal(4, 2, 7, 5)
    y, weight, bias = layer(x).numpy(), layer.weight.numpy(), layer.bias.numpy()
    assert y.shape == (4, 3, 3, 2)
    for i, j in np.ndindex(3, 2):
        patch = x[..., 2 * i : 2 * i + 3, 2 * j : 2 * j + 3]
        wanted = np.einsum("nchw,ochw->no", patch, weight[i, j]) + bias[:, i, j]
        np.testing.assert_allclose(y[..., i, j], wanted, atol=1e-12)
    h = normal(*y.shape, seed=3)
    assert (layer.decode(h) * x).sum().item() == pytest.approx(((y - bias) * h).sum())
    check_gradients_and_jit(layer, x, lambda x: layer.decode(layer(x)))


def test_each_window_is_reconstructed_by_its_own_filters():
    layer, x = nn.LocallyConnected2d(2, 3, (5, 3), 3, 2, padding=1, **F64), normal(4, 2, 5, 3)
    padded, wanted = np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)]), 0
    for i, j in np.ndindex(3, 2):
        patch = padded[..., 2 * i : 2 * i + 3, 2 * j : 2 * j + 3].reshape(4, -1)
        filters = layer.weight.numpy()[i, j].reshape(3, -1)
        wanted += np.square(patch @ filters.T @ filters - patch).sum(axis=1)
    np.testing.assert_allclose(layer.reconstruction_error(x).numpy(), wanted, rtol=1e-12)
    assert layer.reconstruction_error(x[0]).numpy() == pytest.approx(wanted[0])
    check_gradients_and_jit(layer, x, lambda x: layer.reconstruction_error(x + layer.bias.sum()))


@pytest.mark.parametrize(
    ("kind", "summary"),
    [(nn.MaxPool2d, np.max), (nn.AvgPool2d, np.mean), (nn.L2Pool2d, np.linalg.norm)],
)
def test_pools_sum_up_each_window(kind, summary):
    x = normal(2, 3, 7, 6)
    y = kind((3, 2), stride=2)(x).numpy()
    assert y.shape == (2, 3, 3, 3)
    for n, c, i, j in np.ndindex(y.shape):
        window = x[n, c, 2 * i : 2 * i + 3, 2 * j : 2 * j + 2]
        assert y[n, c, i, j] == pytest.approx(summary(window))


def test_edges_of_pools():
    x = -np.arange(1.0, 5.0).reshape(1, 1, 4)
    assert nn.MaxPool2d((1, 2), padding=(0, 1))(x).tolist() == [[[-1, -2, -4]]]
    assert nn.MaxPool2d((1, 3), ceil_mode=True)(x).tolist() == [[[-1, -4]]]
    assert nn.AvgPool2d((1, 3), ceil_mode=True)(x).tolist() == [[[-2, -4]]]
    assert nn.AvgPool2d((1, 2), padding=(0, 1))(x).tolist() == [[[-0.5, -2.5, -2]]]
    inside = nn.AvgPool2d((1, 2), padding=(0, 1), count_include_pad=False)
    assert inside(x).tolist() == [[[-1, -2.5, -4]]]
    assert np.isnan(nn.MaxPool2d(2)([[[1, np.nan], [3, 2]]]).item())


@pytest.mark.parametrize("wrap", [lambda f: f, ag.jit])
def test_the_first_of_tied_maxima_gets_the_gradient(wrap):
    x = np.array([[[0.0, 1, 0, 0], [1, 1, 0, 0]]])
    gradient = wrap(ag.grad(lambda x: nn.MaxPool2d(2)(x).sum()))(x)
    np.testing.assert_array_equal(gradient, [[[0, 1, 1, 0], [0, 0, 0, 0]]])


@pytest.mark.parametrize("layer", [nn.L2Pool2d(2), nn.LocalContrastNorm(3)])
def test_blank_images_have_gradient_zero(layer):
    gradient = ag.grad(lambda x: np.square(layer(x)).sum())(np.zeros((1, 2, 4, 4)))
    np.testing.assert_array_equal(gradient, 0)


def test_local_contrast_normalisation():
    x = normal(3, 6, 7) * np.linspace(0, 1, 7) ** 4

    def local_mean(images):
        planes = images.mean(0), np.ones((6, 7))
        return np.divide(
            *(ndimage.gaussian_filter(p, 1.5, mode="constant", radius=2) for p in planes)
        )

    v = x - local_mean(x)
    wanted = v / np.maximum(0.05, np.sqrt(local_mean(v**2)))
    np.testing.assert_allclose(nn.LocalContrastNorm(5, 1.5, 0.05)(x).numpy(), wanted, atol=1e-12)


IMAGE_LAYERS = [
    lambda **dtype: nn.Conv2d(2, 3, 3, **dtype),
    lambda **dtype: nn.Conv2d(2, 4, (2, 3), 2, 1, (2, 1), 2, **dtype),
    lambda **dtype: nn.LocallyConnected2d(2, 3, (6, 7), 3, 2, 1, **dtype),
    lambda **dtype: nn.MaxPool2d(3, 2, 1, ceil_mode=True),
    lambda **dtype: nn.AvgPool2d(3, 2, 1),
    lambda **dtype: nn.L2Pool2d(3, 1),
    lambda **dtype: nn.LocalContrastNorm(3),
]


@pytest.mark.parametrize("make", IMAGE_LAYERS)
def test_gradients_jit_vmap_and_dtype(make):
    layer, x = make(**F64), normal(3, 2, 6, 7)
    check_gradients_and_jit(layer, x)
    with ag.no_grad():
        np.testing.assert_allclose(ag.vmap(layer)(x), layer(x), atol=1e-12)
    assert make()(x.astype(np.float32)).dtype == np.float32
    assert layer(x[:0]).shape == (0, *layer(x).shape[1:])


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: nn.Conv2d(1, 2, 3)(np.ones((5, 8, 8))), r"x\[:, None\]"),
        (lambda: nn.Conv2d(3, 2, 3)(np.ones((5, 8, 8, 3))), "channels come last"),
        (lambda: nn.Conv2d(1, 2, 3)(np.ones((1, 2, 8))), "does not fit"),
        (lambda: nn.Conv2d(3, 2, 3, groups=2), "must divide"),
        (lambda: nn.Conv2d(1, 2, 3, 2, "same"), "stride of 1"),
        (lambda: nn.Conv2d(1, 2, 0), "kernel_size must be 1 or more"),
        (lambda: nn.MaxPool2d(2, padding=2), "at most half"),
        (lambda: nn.LocalContrastNorm(4), "odd"),
        (lambda: nn.LocallyConnected2d(1, 1, 8, 3)(np.ones((1, 9, 9))), "input_size"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake()
