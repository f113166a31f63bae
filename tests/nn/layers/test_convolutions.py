"""Convolutions, their transposes, and the layers that resize images."""

import copy
import pickle

import numpy as np
import pytest

import autograd_core as ag
import nn
from tests.nn.compare import check_gradients_and_jit, normal
from tests.nn.pytorch import check_like_pytorch

FILTERS = {
    "1d": ("Conv1d", (4, 6, 3, 2, 3, 2, 2), (2, 4, 9)),
    "1d same": ("Conv1d", (2, 3, 4, 1, "same", 1, 1, False, "reflect"), (2, 7)),
    "2d": ("Conv2d", (3, 5, (3, 2), (2, 3), (2, 1), (1, 2)), (2, 3, 6, 7)),
    "2d depthwise": ("Conv2d", (4, 4, 3, 1, 1, 1, 4, True, "circular"), (2, 4, 4, 5)),
    "2d multiplier": ("Conv2d", (2, 6, 3, 2, 2, 1, 2, True, "replicate"), (2, 4, 5)),
    "transposed": ("ConvTranspose2d", (3, 2, 4, 2, 1), (2, 3, 3, 4)),
    "transposed groups": ("ConvTranspose2d", (4, 6, (2, 3), (3, 2), (0, 2), (2, 1), 2), (4, 3, 4)),
    "transposed gaps": ("ConvTranspose2d", (2, 1, 3, (1, 2), 1, (2, 1), 1, False, 3), (1, 2, 3, 2)),
}
RESIZERS = {
    "nearest": ("Upsample", {"scale_factor": (2, 3)}, (2, 3, 2, 3)),
    "nearest size": ("Upsample", {"size": (7, 3)}, (2, 3, 5, 4)),
    "nearest fraction": ("Upsample", {"scale_factor": 1.7}, (2, 3, 6)),
    "nearest exact": ("Upsample", {"size": 4, "mode": "nearest-exact"}, (2, 3, 7)),
    "linear": ("Upsample", {"scale_factor": 2.5, "mode": "linear"}, (2, 3, 5)),
    "recomputed": (
        "Upsample",
        {"scale_factor": 2.5, "mode": "linear", "recompute_scale_factor": True},
        (2, 3, 5),
    ),
    "bilinear": ("Upsample", {"size": (3, 9), "mode": "bilinear"}, (2, 3, 7, 4)),
    "corners": (
        "Upsample",
        {"size": (1, 9), "mode": "bilinear", "align_corners": True},
        (1, 2, 3, 4),
    ),
    "trilinear": ("Upsample", {"scale_factor": 2, "mode": "trilinear"}, (1, 2, 1, 2, 3)),
    "global mean": ("AdaptiveAvgPool2d", {"output_size": 1}, (2, 3, 4, 5)),
    "even means": ("AdaptiveAvgPool2d", {"output_size": (2, None)}, (3, 4, 5)),
    "uneven means": ("AdaptiveAvgPool2d", {"output_size": (3, 7)}, (2, 3, 8, 5)),
    "overlapping maxima": ("MaxPool2d", {"kernel_size": 3, "stride": 2, "padding": 1}, (2, 6, 7)),
    "padded maxima": ("MaxPool2d", {"kernel_size": 2, "padding": 1, "ceil_mode": True}, (2, 6, 7)),
    "wide maxima": ("MaxPool2d", {"kernel_size": 5, "stride": 2}, (1, 2, 8, 7)),
    "overlapping means": ("AvgPool2d", {"kernel_size": 3, "stride": 2, "padding": 1}, (2, 6, 7)),
}


@pytest.mark.parametrize("case", FILTERS)
def test_filters_like_pytorch(request, case):
    name, args, shape = FILTERS[case]
    check_like_pytorch(
        request, lambda nn, dtype: getattr(nn, name)(*args, dtype=dtype), normal(*shape)
    )


@pytest.mark.parametrize("case", RESIZERS)
def test_resizers_like_pytorch(request, case):
    name, options, shape = RESIZERS[case]
    x = normal(*shape).round(1)  # with ties
    check_like_pytorch(request, lambda nn, dtype: getattr(nn, name)(**options), x)


def test_nearest_keeps_or_doubles_an_axis_evenly():
    """As PyTorch does, where a fractional scale factor rounds down to such a size."""
    x = normal(1, 2, 7, 5)
    np.testing.assert_array_equal(nn.Upsample(scale_factor=(2.1, 1.1))(x), x.repeat(2, 2))


def test_the_mean_of_a_large_image_keeps_its_digits():
    channels_last = np.full((1, 500, 500, 2), 0.1, np.float32)
    means = nn.AdaptiveAvgPool2d(1)(np.moveaxis(channels_last, -1, 1))
    np.testing.assert_allclose(means, 0.1, 2e-5)


@pytest.mark.parametrize("size", [(5, 4), (2, 17)])
def test_large_overlapping_windows(size):
    x = ag.tensor(normal(2, 3, 11, 23).round(), requires_grad=True)  # with ties
    places = np.arange(x.size).reshape(x.shape)
    windows = np.lib.stride_tricks.sliding_window_view(places, size, (2, 3))[:, :, ::2, ::3]
    windows = windows.reshape(*windows.shape[:4], -1)
    values = x.detach().numpy().ravel()[windows]
    np.testing.assert_allclose(nn.AvgPool2d(size, (2, 3))(x.detach()), values.mean(-1), atol=1e-12)
    nn.MaxPool2d(size, (2, 3))(x).sum().backward()
    first = np.take_along_axis(windows, values.argmax(-1, keepdims=True), -1)
    np.testing.assert_array_equal(x.grad.ravel(), np.bincount(first.ravel(), minlength=x.size))


def test_output_size_like_pytorch(request):
    check_like_pytorch(
        request,
        lambda nn, dtype: nn.ConvTranspose2d(2, 3, 3, 3, 1, dtype=dtype),
        normal(2, 2, 3, 4),
        output_size=(2, 3, 9, 11),
    )


def small_network(dtype):
    return nn.Sequential(
        nn.ConvTranspose2d(2, 3, 3, 2, 1, 1, dtype=dtype),
        nn.Upsample(scale_factor=1.5, mode="bilinear"),
        nn.AdaptiveAvgPool2d((2, 4)),
        nn.Upsample(scale_factor=2),
        nn.Flatten(2),
        nn.Conv1d(3, 2, 3, 2, dtype=dtype),
    )


def test_every_transform():
    model, x = small_network(float), normal(2, 2, 2, 3)
    check_gradients_and_jit(model, x)
    with ag.no_grad():
        ag.testing.check_grads(lambda x: model(x) ** 2, x, order=2)
        np.testing.assert_allclose(ag.vmap(model)(x[:, None])[:, 0], model(x), atol=1e-12)
        assert model(x[:0]).shape == (0, *model(x).shape[1:])
        for twin in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
            np.testing.assert_array_equal(twin(x), model(x))
    assert "conv_transpose(" in str(ag.draw(model(x)))


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_the_dtype_is_kept(dtype):
    assert small_network(dtype)(normal(2, 2, 2, 3)).dtype == dtype
    assert nn.Upsample(3)(np.ones((1, 1, 2), np.uint8)).dtype == np.uint8


def test_a_transposed_layer_starts_like_pytorchs():
    weight = nn.ConvTranspose2d(30, 80, 3, groups=2).weight.numpy()
    assert 0.99 < np.abs(weight).max() * np.sqrt(40 * 9) <= 1


def test_printing():
    assert repr(nn.Conv1d(1, 2, 3, bias=False)) == (
        "Conv1d(in_channels=1, out_channels=2, kernel_size=(3,), bias=False)"
    )
    assert "output_padding=(1, 1)" in repr(nn.ConvTranspose2d(1, 2, 3, 2, output_padding=1))
    assert repr(nn.Upsample(scale_factor=2)) == "Upsample(scale_factor=2.0)"


ones = np.ones


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: nn.Conv1d(3, 2, 3)(ones((5, 8, 3))), r"length\).*moveaxis\(x, -1, -2\)"),
        (lambda: nn.Conv1d(1, 2, (3, 3)), "kernel_size must be an integer,"),
        (lambda: nn.ConvTranspose2d(1, 2, 3, 2, 0, 2), "less than stride"),
        (lambda: nn.ConvTranspose2d(1, 2, 3, padding_mode="reflect"), "padding_mode"),
        (lambda: nn.ConvTranspose2d(1, 2, 3, 2)(ones((1, 2, 2)), (7, 5)), r"\(5, 5\) to \(6, 6\)"),
        (lambda: nn.ConvTranspose2d(1, 2, 1, 1, 1)(ones((1, 2, 2))), "leaves no result"),
        (lambda: nn.Upsample(), "either size or scale_factor"),
        (lambda: nn.Upsample(2, mode="bicubic"), "not 'bicubic'"),
        (lambda: nn.Upsample(2, align_corners=True), "align_corners"),
        (lambda: nn.Upsample(2, mode="bilinear")(ones((1, 1, 4))), r"shape \(1, 1, 4\)"),
        (lambda: nn.Upsample(scale_factor=0.1)(ones((1, 1, 4))), "leaves nothing"),
        (lambda: nn.AdaptiveAvgPool2d(0), "output_size must be 1 or more"),
        (lambda: ag.conv(ones((1, 3, 4)), ones((2, 2, 2))), "has 3 channels.*takes 2"),
        (lambda: ag.conv(ones((1, 2, 4)), ones((3, 1, 2)), groups=2), "must divide"),
        (lambda: ag.conv(ones((1, 1, 4)), ones((2, 1, 2)), ones(3)), "bias has shape"),
        (lambda: ag.conv(ones((1, 1, 4)), ones((2, 1, 5))), "does not fit"),
        (lambda: ag.conv(ones((1, 1, 4)), ones((2, 1, 2)), padding=-1), "padding must be"),
        (lambda: ag.conv(ones((1, 1, 4)), ones((2, 1, 2)), None, 2, "same"), "stride of 1"),
        (lambda: ag.conv(ones(4), ones(2)), "Give an input"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake()
