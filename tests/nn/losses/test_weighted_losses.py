import functools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

import autograd_core as ag
import nn

from ..compare import normal

LOGITS, LABELS, CLASSES = normal(4, 3), np.array([2, 0, 1, 2]), np.array([0.5, 0.0, 3.0])
SOFT = special.softmax(normal(4, 3, seed=1), 1)
bce = nn.binary_cross_entropy_with_logits


@pytest.mark.parametrize("wrap", [lambda f: f, ag.jit])
@pytest.mark.parametrize(
    ("loss", "target", "options"),
    [
        (nn.mse_loss, SOFT, {}),
        (nn.l1_loss, SOFT, {"reduction": "sum"}),
        (nn.binary_cross_entropy_with_logits, SOFT, {"pos_weight": CLASSES}),
        (nn.cross_entropy, LABELS, {}),
        (nn.cross_entropy, LABELS, {"weight": CLASSES, "label_smoothing": 0.2}),
        (nn.cross_entropy, SOFT, {"weight": CLASSES}),
    ],
)
def test_a_sample_weight_counts_a_row_that_many_times(loss, target, options, wrap):
    counts = np.array([2, 0, 1, 3])
    rows = np.repeat(np.arange(4), counts)
    weighted = wrap(ag.value_and_grad(lambda z, w: loss(z, target, sample_weight=w, **options)))
    wanted = ag.value_and_grad(lambda z: loss(z[rows], target[rows], **options))(LOGITS)
    for got, expected in zip(weighted(LOGITS, counts), wanted, strict=True):
        assert_allclose(got, expected, atol=1e-14)
    value, gradient = weighted(LOGITS, 0 * counts)
    assert value == 0 and not gradient.any()
    with pytest.raises(ValueError, match="sample_weight at position 1 is negative"):
        weighted(LOGITS, counts - 1)


def test_class_weights_and_smoothing():
    one_hot, options = np.eye(3)[LABELS], {"weight": CLASSES, "label_smoothing": 0.3}
    each = -((0.7 * one_hot + 0.1) * CLASSES * special.log_softmax(LOGITS, 1)).sum(1)
    assert_allclose(nn.cross_entropy(LOGITS, LABELS, "none", **options), each)
    assert_allclose(nn.cross_entropy(LOGITS, LABELS, **options), each.sum() / CLASSES[LABELS].sum())
    assert_allclose(nn.cross_entropy(LOGITS, one_hot, **options), each.mean())
    assert_allclose(nn.cross_entropy(LOGITS.T[None], LABELS[None], "none", **options)[0], each)
    assert nn.cross_entropy(LOGITS.astype(np.float32), LABELS, **options).dtype == np.float32


def test_binary_weights_and_smoothing():
    p, t, rows = special.expit(LOGITS), 0.8 * SOFT + 0.1, np.arange(4.0)[:, None]
    wanted = -(rows * (CLASSES * t * np.log(p) + (1 - t) * np.log1p(-p))).mean()
    options = {"weight": rows, "pos_weight": CLASSES, "label_smoothing": 0.2}
    assert_allclose(nn.binary_cross_entropy_with_logits(LOGITS, SOFT, **options), wanted)


def test_weight_zero_silences_an_infinite_loss():
    loss = nn.cross_entropy([[0.0, 0.0], [0.0, -np.inf]], [0, 1], sample_weight=[1, 0])
    assert loss.item() == pytest.approx(np.log(2))


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("wrap", [lambda f: f, ag.jit])
@pytest.mark.parametrize(
    ("loss", "target"),
    [
        (nn.mse_loss, SOFT),
        (nn.l1_loss, SOFT),
        (functools.partial(bce, pos_weight=CLASSES, label_smoothing=0.1), SOFT),
        (functools.partial(nn.cross_entropy, weight=CLASSES, label_smoothing=0.1), SOFT),
        (functools.partial(nn.cross_entropy, weight=CLASSES), LABELS),
        (nn.heads.Bernoulli(1, 3, dtype=float).loss, SOFT),
        (nn.heads.Categorical(1, 3, dtype=float).loss, SOFT),
        (nn.heads.Categorical(1, 3, dtype=float).loss, LABELS),
        (nn.heads.Gaussian(1, 3, std=2, dtype=float).loss, SOFT),
        (nn.heads.GaussianMixture(1, 1, 1, dtype=float).loss, SOFT[:, 0]),
    ],
)
def test_weight_zero_hides_whatever_its_row_holds(loss, target, wrap):
    rows = np.array([2.0, 0, 1, 3])
    both = wrap(ag.value_and_grad(lambda z, t: loss(z, t, sample_weight=rows)))
    value, gradient = both(LOGITS, target)
    for missing in np.nan, np.inf, -np.inf, -100:
        z, t = LOGITS.copy(), target.copy()
        z[1], t[1] = missing, missing if t.dtype == float else -100
        for found in both(z, target), both(LOGITS, t), both(z, t):
            assert_allclose(found[0], value, rtol=1e-14)
            assert_allclose(found[1], gradient, rtol=1e-14)


def test_weights_of_elements_and_classes_hide_nan_only_where_they_are_0():
    holed = np.where(CLASSES > 0, SOFT, np.nan)
    for loss in bce, nn.cross_entropy:
        assert loss(LOGITS, holed, weight=CLASSES) == loss(LOGITS, SOFT, weight=CLASSES)
        assert np.isnan(loss(LOGITS, holed, weight=CLASSES + 1))
        assert np.isnan(loss(LOGITS, holed, sample_weight=[1, 0, 0, 0]))


@pytest.mark.parametrize(
    ("loss", "options", "message"),
    [
        (nn.mse_loss, {"sample_weight": [1, 1, 1]}, "for each example"),
        (nn.cross_entropy, {"weight": [1, 1, 1, 1]}, "for each class"),
        (nn.cross_entropy, {"weight": [1, np.nan, 1]}, "not finite"),
        (nn.cross_entropy, {"label_smoothing": 2}, "from 0 to 1"),
        (nn.binary_cross_entropy_with_logits, {"pos_weight": [1, 1]}, "for each output"),
    ],
)
def test_mistakes_are_named(loss, options, message):
    with pytest.raises(ValueError, match=message):
        loss(LOGITS, SOFT, **options)
